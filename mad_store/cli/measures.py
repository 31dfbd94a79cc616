"""mad measure, and the options and tables that it shares with compare, trend, fit and summary."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from mad_store.cli.options import Format, FormatOption, RunsArgument, StoreOption, flags, open_store

log = logging.getLogger(__name__)

Row = dict[str, Any]


def option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


_METRIC = "A metric that `mad measure --help` lists, or FILE.py:FUNCTION."
ByOption = Annotated[
    list[str] | None, option("--by", "COLS", "A row for each value of these tags, columns or meta keys.")
]
MetricOption = Annotated[str, option("--metric", "METRIC", f"{_METRIC} With --data, any column.")]
PreferOption = Annotated[
    str | None,
    option("--prefer", "max:COL", "Of two runs for one cell, take that with the max: or min: COL."),
]
DataOption = Annotated[
    Path | None,
    option("--data", "FILE", "Read this CSV or Parquet file, a row per cell, in place of the store."),
]
SoloOption = Annotated[
    list[str] | None,
    option("--solo", "RUNS", "The solo runs for standalone answers. Default: found in the store."),
]
SideOption = Annotated[
    str | None, option("--side", "MODEL", "Whose influence to measure. Default: the strong side's.")
]
JudgesOption = Annotated[
    list[str] | None, option("--judge", "MODEL", "For precision and recall, use these judges alone.")
]


@flags()
def measure(
    runs: RunsArgument = None,
    metric: Annotated[
        list[str] | None, option("--metric", "METRIC", f"{_METRIC} Repeat for more. Default: accuracy.")
    ] = None,
    by: Annotated[
        list[str] | None,
        option(
            "--by",
            "COLS",
            "Tags, columns of runs, meta keys or round; for a metric of turns also agent, model, persona, "
            "role or a label. Default: run.",
        ),
    ] = None,
    solo: SoloOption = None,
    side: SideOption = None,
    judges: JudgesOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Average any metric by any column, with its interval.

    The mean is of the last round, unless round is in --by. The interval allows for problems that recur.

    \b
    Examples:
      mad measure --by arm,subject
      mad measure arm=debate --metric turn_accuracy --metric entropy --by round
      mad measure --metric mine.py:hedges --by model --where "level >= 4"
    """
    from mad_store.display.output import emit
    from mad_store.schemas import spelling

    found = open_store(store).measure(
        runs, metric=metric or "accuracy", by=by, solo=solo, side=side, judges=judges, **options
    )
    rows = rows_of(found)
    if format in ("json", "csv"):
        return emit(rows, format)
    numbers, shares = ("value", "ci_low", "ci_high", "chance"), [row for row in rows if is_share(row)]
    shown = [name for name in found.columns if name != "unit"]
    bounded = [row for row in rows if row["unit"] == "share" and row["ci_low"] is not None]
    if any(
        0 <= row["value"] <= 1 and (row["ci_low"] < -1e-9 or row["ci_high"] > 1 + 1e-9) for row in bounded
    ):
        log.info(
            "An interval passes 0% or 100%: its row has too few problems for a t interval to fit the scale."
        )
    if len(shares) in (0, len(rows)):
        return emit(rows, format, columns=shown, percent=numbers if shares else ())
    for row in rows:  # One column holds several units.
        spell = spelling.percent if is_share(row) else "{:,.2f}".format
        row |= {name: spell(row[name]) for name in numbers if row.get(name) is not None}
    return emit(rows, format, columns=shown)


def rows_of(table: Any) -> list[Row]:
    from mad_store.db.handle import fetch_all

    return fetch_all(table)


def is_share(row: Row) -> bool:
    return row["unit"] in ("share", "difference of shares")


def emit_sections(
    rows: list[Row], format: Format, keys: Sequence[str], sections: Mapping[str, Sequence[str]], *, rate: bool
) -> None:
    """A table for each section that has something to show. `json` and `csv` carry them all in one."""
    from mad_store.display.output import emit

    if format in ("json", "csv"):
        return emit(rows, format)
    shares = ["overflow_a", "overflow_b", "truncated_a", "truncated_b"] + rate * ["mean_a", "mean_b"]
    points = rate * ["delta", "ci_low", "ci_high", "detectable", "boot_low", "boot_high", "delta_unaffected"]
    for place, (title, names) in enumerate(sections.items()):
        known = [name for name in names if any(row.get(name) is not None for row in rows)]
        if known:
            print(end="\n" * bool(place))
            shown = [
                name for name in names if name in known or name in ("p", *shares, "tokens_a", "tokens_b")
            ]
            emit(rows, format, columns=[*keys, *shown], percent=shares, points=points, title=title)
    return None
