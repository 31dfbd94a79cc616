"""`mad compare`, `trend`, `fit` and `summary`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from mad_store import ops
from mad_store.cli.flags import RUNS, Flag, command, items
from mad_store.cli.measures import METRIC_HELP, OF_METRIC, is_share
from mad_store.cli.reading import MATCH
from mad_store.db.handle import Handle, fetch_all
from mad_store.display.output import EXACT, Format, emit
from mad_store.store import Store

Row = dict[str, Any]

_BY = Flag("--by COLS", "A row for each value of these tags, columns or meta keys.", list[str], read=items)
_DATA = Flag("--data FILE", "Read this CSV or Parquet file, a row per cell, in place of the store.", Path)
_OF_CELLS = (
    Flag("--metric METRIC", f"{METRIC_HELP} With --data, any column."),
    Flag("--prefer max:COL", "Of two runs for one cell, take that with the max: or min: COL."),
    _DATA,
    *OF_METRIC,
)


@command(
    Flag("A", "The baseline's runs: a glob or key=value[,key=value]."),
    Flag("B", "The runs to compare with them."),
    Flag("--pair COLS", "Cells that agree on these tags or columns are paired.", list[str], read=items),
    _BY,
    Flag("--cluster COL", "Cells with one value of this are not independent."),
    Flag("--bootstrap", "Add the papers' interval, from 10,000 resamples of cells or clusters.", bool),
    Flag("--by-cell", "List the pairs of cells and test nothing.", bool),
    MATCH,
    *_OF_CELLS,
)
def compare(store: Store, format: Format, **given: Any) -> None:
    """Test the difference between two arms over paired cells.

    delta is B minus A. Its interval and p allow for cells that share problems or turns. The papers' tests
    stand beside them. detectable is the smallest difference that the test would find 80% of the time.

    \b
    Examples:
      mad compare arm=control arm=debate --pair team --by task
      mad compare arm=debate arm=debate --round-a 1 --pair team,task --cluster team
      mad compare arm=control arm=debate --pair team --by subject --where "level >= 4"
      mad compare order=W-W-S order=S-W-W --pair team,task --metric influence
      mad compare arm=solo arm=debate --pair model --by task --data accuracy.csv
    """
    rows = fetch_all(store.compare(**given))
    rate, keys = (
        is_share(rows[0]),
        list(dict.fromkeys(given.get("by", []) + given["pair"] * given["by_cell"])),
    )
    title = "{metric}: {b} minus {a}".format_map(given) + rate * ", in points"
    if given["by_cell"]:
        return _emit_sections(rows, format, keys, {title: ("mean_a", "mean_b", "delta")}, rate=rate)
    tests = ("p_t", "p_wilcoxon", "p_sign", "boot_low", "boot_high")
    budget = ("generations_a", "generations_b", "tokens_a", "tokens_b", "detectable")
    sections = {
        title: ("cells", "mean_a", "mean_b", "delta", "ci_low", "ci_high", "p", "p_holm"),
        "Over cells, as in the papers": ("wins", "ties", "losses", *tests),
        "Power" if "data" in given else "Budget and power": budget,
        "Turns lost": ("overflow_a", "overflow_b", "truncated_a", "truncated_b"),
        "On the problems where neither arm lost a turn": ("unaffected", "delta_unaffected"),
    }
    return _emit_sections(rows, format, keys, sections, rate=rate)


@command(
    Flag("COL", "A tag or column of numbers, such as rung or rounds.", name="over"),
    RUNS,
    Flag("--within COLS", "Cells that agree on these are one stratum.", list[str]),
    _BY,
    *_OF_CELLS,
)
def trend(store: Store, format: Format, **given: Any) -> None:
    """Test whether a metric rises with an ordered tag.

    rho is the mean of the strata's Spearman correlations. Its interval and p are a t test over the strata.

    \b
    Examples:
      mad trend rung --within model --by task
      mad trend rounds arm=debate --within team,task --metric tokens
    """
    shown = ("strata", "constant", "rising", "falling", "rho", "ci_low", "ci_high", "p", "p_holm", "p_sign")
    title = "Spearman correlation of {metric} with {over}".format_map(given)
    _emit_sections(fetch_all(store.trend(**given)), format, given.get("by", []), {title: shown}, rate=False)


@command(
    Flag("FORMULA", "An lme4 formula, in quotes."),
    RUNS,
    Flag(
        "--family",
        "Default: binomial for the store's correct and flips, else gaussian.",
        Literal["gaussian", "binomial"],
    ),
    Flag(
        "--level",
        "What a row is. Default: the coarsest unit that has every variable.",
        Literal["cell", "problem", "turn"],
    ),
    _DATA,
    *OF_METRIC,
)
def fit(store: Store, format: Format, formula: str, **given: Any) -> None:
    """Fit a mixed-effects model, as lme4 would.

    Variables are tags, columns of runs, meta keys, labels and metrics. Rates are fractions. Text is a factor
    whose first level in sorted order is the reference; factor(NAME) makes one of numbers.

    \b
    Examples:
      mad fit "accuracy ~ arm + (1|model) + (1|task)"
      mad fit "influence ~ order * gap + (1|team) + (1|task)" protocol=sequential
      mad fit "correct ~ arm + (1|problem) + (1|model)" --family binomial
      mad fit "Reaction ~ Days + (Days|Subject)" --data sleepstudy.csv
    """
    # Not Store.fit: to wrap these rows in a table it imports Ibis, which a fit of --data does not need.
    rows = ops.fitting.fit(Handle(store.path), formula, **given)
    _emit_sections(rows, format, ["term"], {formula: ("estimate", "se", "df", "p", "note")}, rate=False)


@command(
    RUNS,
    Flag("--rows COL", "The tag, column or meta key that gives the rows."),
    Flag("--columns COL", "The one whose values are the arms. Default: arm, else protocol."),
    Flag("--arms VALUES", "The arms to show, the baseline first. Default: solo, the rest.", list[str]),
    Flag("--pair COLS", "What pairs the arms' cells. Default: team, else model.", list[str]),
    Flag("--bootstrap", "Take the stars from the papers' interval, not from mad compare's.", bool),
    *_OF_CELLS,
)
def summary(store: Store, format: Format, rows: str, **given: Any) -> None:
    """Tabulate tasks by arms, with the best in bold.

    A star marks an arm whose 95% interval against the baseline excludes zero. json and csv have a row for
    each entry, with that interval.

    \b
    Examples:
      mad summary --arms solo,debate,control --format latex
      mad summary arm=debate --columns rounds
      mad summary --data accuracy.csv --bootstrap
    """
    entries = fetch_all(store.summary(rows=rows, **given))
    if format in EXACT:
        return emit(entries, format)
    (_, arm, _, metric, *_), rate = entries[0], is_share(entries[0])
    widest = Counter(entry[rows] for entry in entries).most_common(1)[0][0]  # It has the arms in their order.
    names = list(dict.fromkeys(entry[arm] for entry in sorted(entries, key=lambda e: e[rows] != widest)))
    scale, places = (100, 1) if rate else (1, 1 if max(abs(e[metric]) for e in entries) > 1 else 3)
    table: dict[str, Row] = {}
    for entry in entries:
        line = table.setdefault(entry[rows], {rows: entry[rows], **dict.fromkeys(names)})
        star = "*" if entry["significant"] else " " * (format == "table")
        line[entry[arm]] = f"{round(entry[metric], 9) * scale:,.{places}f}{star}"
    best = {(entry[rows], entry[arm]) for entry in entries if entry["best"]}
    title = f"Mean {metric}{rate * ' (%)'}. * marks a 95% interval against {names[0]} that excludes zero."
    return emit(
        list(table.values()),
        format,
        title=title,
        bold=lambda row: [n for n in names if (row[rows], n) in best],
    )


def _emit_sections(
    rows: list[Row], format: Format, keys: Sequence[str], sections: Mapping[str, Sequence[str]], *, rate: bool
) -> None:
    """A table for each section that has something to show. `json` and `csv` carry them all in one."""
    if format in EXACT:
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
