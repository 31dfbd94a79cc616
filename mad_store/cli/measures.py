"""`mad measure`, and the flags that go with a metric."""

import logging
from typing import Any

from mad_store import ops
from mad_store.cli.flags import RUNS, SOLO, Flag, command
from mad_store.db.handle import fetch_all
from mad_store.display.output import EXACT, Format, emit
from mad_store.schemas import spelling
from mad_store.store import Store

logger = logging.getLogger(__name__)

METRIC_HELP = "A metric that `mad measure --help` lists, or FILE.py:FUNCTION."
OF_METRIC = (
    SOLO,
    Flag("--side MODEL", "Whose influence to measure. Default: the strong side's."),
    Flag("--judge MODEL", "For precision and recall, use these judges alone.", list[str], "judges"),
)


@command(
    RUNS,
    Flag("--metric METRIC", f"{METRIC_HELP} Repeat for more. Default: accuracy.", list[str]),
    Flag(
        "--by COLS",
        "Tags, columns of runs, meta keys or round; for a metric of turns also agent, model, persona, "
        "role or a label. Default: run.",
        list[str],
    ),
    *OF_METRIC,
    listing=lambda: ("Metrics", ops.measuring.METRICS),
)
def measure(store: Store, format: Format, **given: Any) -> None:
    """Average any metric by any column, with its interval.

    The mean is of the last round, unless round is in --by. The interval allows for problems that recur.

    \b
    Examples:
      mad measure --by arm,subject
      mad measure arm=debate --metric turn_accuracy --metric entropy --by round
      mad measure --metric mine.py:hedges --by model --where "level >= 4"
    """
    found = store.measure(**given)
    rows = fetch_all(found)
    if format in EXACT:
        return emit(rows, format)
    numbers, shares = ("value", "ci_low", "ci_high", "chance"), [row for row in rows if is_share(row)]
    shown = [name for name in found.columns if name != "unit"]
    bounded = [row for row in rows if row["unit"] == "share" and row["ci_low"] is not None]
    if any(
        0 <= row["value"] <= 1 and (row["ci_low"] < -1e-9 or row["ci_high"] > 1 + 1e-9) for row in bounded
    ):
        logger.info(
            "An interval passes 0% or 100%: its row has too few problems for a t interval to fit the scale."
        )
    if len(shares) in (0, len(rows)):
        return emit(rows, format, columns=shown, percent=numbers if shares else ())
    for row in rows:  # One column holds several units.
        spell = spelling.percent if is_share(row) else "{:,.2f}".format
        row |= {name: spell(row[name]) for name in numbers if row.get(name) is not None}
    return emit(rows, format, columns=shown)


def is_share(row: dict[str, Any]) -> bool:
    return row["unit"] in ("share", "difference of shares")
