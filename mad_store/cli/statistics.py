"""mad compare, trend, fit and summary."""

from collections import Counter
from typing import Annotated, Any, Literal

import typer

from mad_store.cli import measures
from mad_store.cli.measures import Row, emit_sections, is_share, option, rows_of
from mad_store.cli.options import FormatOption, RunsArgument, StoreOption, flags, open_store
from mad_store.cli.options import columns as split


@flags(sides=True)
def compare(
    a: Annotated[
        str, typer.Argument(metavar="A", help="The baseline's runs: a glob or key=value[,key=value].")
    ],
    b: Annotated[str, typer.Argument(metavar="B", help="The runs to compare with them.")],
    pair: Annotated[
        list[str], option("--pair", "COLS", "Cells that agree on these tags or columns are paired.")
    ],
    by: measures.ByOption = None,
    cluster: Annotated[
        str | None, option("--cluster", "COL", "Cells with one value of this are not independent.")
    ] = None,
    metric: measures.MetricOption = "accuracy",
    prefer: measures.PreferOption = None,
    bootstrap: Annotated[
        bool,
        typer.Option(
            "--bootstrap", help="Add the papers' interval, from 10,000 resamples of cells or clusters."
        ),
    ] = False,
    by_cell: Annotated[
        bool, typer.Option("--by-cell", help="List the pairs of cells and test nothing.")
    ] = False,
    match: Annotated[
        Literal["question", "id"] | None,
        typer.Option("--match", help="Pair problems by their question (the default) or by their id."),
    ] = None,
    data: measures.DataOption = None,
    solo: measures.SoloOption = None,
    side: measures.SideOption = None,
    judges: measures.JudgesOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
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
    rows = rows_of(
        open_store(store).compare(
            a,
            b,
            pair=pair,
            by=by,
            cluster=cluster,
            metric=metric,
            prefer=prefer,
            bootstrap=bootstrap,
            by_cell=by_cell,
            match=match,
            data=data,
            solo=solo,
            side=side,
            judges=judges,
            **options,
        )
    )
    rate, keys = is_share(rows[0]), list(dict.fromkeys(split(by) + split(pair) * by_cell))
    title = f"{metric}: {b} minus {a}" + rate * ", in points"
    if by_cell:
        return emit_sections(rows, format, keys, {title: ("mean_a", "mean_b", "delta")}, rate=rate)
    tests = ("p_t", "p_wilcoxon", "p_sign", "boot_low", "boot_high")
    budget = ("generations_a", "generations_b", "tokens_a", "tokens_b", "detectable")
    sections = {
        title: ("cells", "mean_a", "mean_b", "delta", "ci_low", "ci_high", "p", "p_holm"),
        "Over cells, as in the papers": ("wins", "ties", "losses", *tests),
        "Power" if data else "Budget and power": budget,
        "Turns lost": ("overflow_a", "overflow_b", "truncated_a", "truncated_b"),
        "On the problems where neither arm lost a turn": ("unaffected", "delta_unaffected"),
    }
    return emit_sections(rows, format, keys, sections, rate=rate)


@flags()
def trend(
    over: Annotated[
        str, typer.Argument(metavar="COL", help="A tag or column of numbers, such as rung or rounds.")
    ],
    runs: RunsArgument = None,
    *,
    within: Annotated[list[str], option("--within", "COLS", "Cells that agree on these are one stratum.")],
    by: measures.ByOption = None,
    metric: measures.MetricOption = "accuracy",
    prefer: measures.PreferOption = None,
    data: measures.DataOption = None,
    solo: measures.SoloOption = None,
    side: measures.SideOption = None,
    judges: measures.JudgesOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Test whether a metric rises with an ordered tag.

    rho is the mean of the strata's Spearman correlations. Its interval and p are a t test over the strata.

    \b
    Examples:
      mad trend rung --within model --by task
      mad trend rounds arm=debate --within team,task --metric tokens
    """
    rows = rows_of(
        open_store(store).trend(
            over,
            runs,
            within=within,
            by=by,
            metric=metric,
            prefer=prefer,
            data=data,
            solo=solo,
            side=side,
            judges=judges,
            **options,
        )
    )
    shown = ("strata", "constant", "rising", "falling", "rho", "ci_low", "ci_high", "p", "p_holm", "p_sign")
    title = f"Spearman correlation of {metric} with {over}"
    emit_sections(rows, format, split(by), {title: shown}, rate=False)


@flags()
def fit(
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help="An lme4 formula, in quotes.")],
    runs: RunsArgument = None,
    family: Annotated[
        Literal["gaussian", "binomial"] | None,
        typer.Option("--family", help="Default: binomial for the store's correct and flips, else gaussian."),
    ] = None,
    level: Annotated[
        Literal["cell", "problem", "turn"] | None,
        typer.Option("--level", help="What a row is. Default: the coarsest unit that has every variable."),
    ] = None,
    data: measures.DataOption = None,
    solo: measures.SoloOption = None,
    side: measures.SideOption = None,
    judges: measures.JudgesOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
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
    from mad_store.db.handle import Handle
    from mad_store.ops import fitting

    rows = fitting.fit(
        Handle(store),
        formula,
        runs,
        family=family,
        level=level,
        data=data,
        solo=solo,
        side=side,
        judges=judges,
        **options,
    )
    emit_sections(rows, format, ["term"], {formula: ("estimate", "se", "df", "p", "note")}, rate=False)


@flags()
def summary(
    runs: RunsArgument = None,
    rows: Annotated[str, option("--rows", "COL", "The tag, column or meta key down the side.")] = "task",
    columns: Annotated[
        str | None,
        option("--columns", "COL", "The one whose values are the arms. Default: arm, else protocol."),
    ] = None,
    arms: Annotated[
        list[str] | None,
        option("--arms", "VALUES", "The arms to show, the baseline first. Default: solo, the rest."),
    ] = None,
    pair: Annotated[
        list[str] | None, option("--pair", "COLS", "What pairs the arms' cells. Default: team, else model.")
    ] = None,
    metric: measures.MetricOption = "accuracy",
    prefer: measures.PreferOption = None,
    bootstrap: Annotated[
        bool,
        typer.Option("--bootstrap", help="Take the stars from the papers' interval, not from mad compare's."),
    ] = False,
    data: measures.DataOption = None,
    solo: measures.SoloOption = None,
    side: measures.SideOption = None,
    judges: measures.JudgesOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Tabulate tasks by arms, with the best in bold.

    A star marks an arm whose 95% interval against the baseline excludes zero. json and csv have a row for
    each entry, with that interval.

    \b
    Examples:
      mad summary --arms solo,debate,control --format latex
      mad summary arm=debate --columns rounds
      mad summary --data accuracy.csv --bootstrap
    """
    from mad_store.display.output import emit

    entries = rows_of(
        open_store(store).summary(
            runs,
            rows=rows,
            columns=columns,
            arms=arms,
            pair=pair,
            metric=metric,
            prefer=prefer,
            bootstrap=bootstrap,
            data=data,
            solo=solo,
            side=side,
            judges=judges,
            **options,
        )
    )
    if format in ("json", "csv"):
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
