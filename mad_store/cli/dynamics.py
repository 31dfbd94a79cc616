"""The commands that explain what a debate did, what it lost and what it cost."""

import logging
from typing import Annotated, Any

import typer

from mad_store.cli.measures import SoloOption
from mad_store.cli.options import (
    FormatOption,
    RunsArgument,
    StoreOption,
    columns,
    flags,
    open_store,
)
from mad_store.display.caveats import CAVEATS, show
from mad_store.display.output import emit
from mad_store.schemas.errors import some

log = logging.getLogger(__name__)

ByOption = Annotated[
    list[str] | None,
    typer.Option(
        "--by",
        metavar="COLS",
        help="Split each run by round, seat, model, persona, side, role, a label or a meta key.",
    ),
]


@flags("where", "parser")
def flips(
    runs: RunsArgument = None,
    solo: SoloOption = None,
    by: ByOption = None,
    by_problem: Annotated[bool, typer.Option("--by-problem", help="List the flips.")] = False,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Count the agents that changed their answer, and how.

    A flip compares an agent's first round with its last: corrective ends right, harmful ends wrong,
    neutral is wrong both times. A sequential debate starts from its solo runs' answers. overturned counts
    the wrong first-round votes that ended right.

    \b
    Examples:
      mad flips protocol=debate
      mad flips debate --by round
      mad flips debate --by-problem
    """
    result = open_store(store).flips(runs, solo=solo, by=columns(by), by_problem=by_problem, **options)
    if by_problem:
        shown = ("run", "problem", "agent", "round", "before", "after", "kind", "toward_majority")
        emit(result, format, columns=shown)
    else:
        counts = ("pairs", "corrective", "harmful", "neutral", "wrong_first", "overturned")
        if_any = ("changed", "corrective_rate", "harmful_rate", "unparsed", "toward_majority", "left_out")
        spare = ("corrective_rate", "harmful_rate", "overturn_rate", "toward_majority")
        show(
            result,
            format,
            (*result.columns[: result.columns.index("pairs")], *counts, "overturn_rate"),
            if_any,
            spare=spare,
        )


@flags(without=("round",))
def rounds(
    runs: RunsArgument = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Show accuracy and agreement round by round.

    unanimous is the share of problems on which all seats give one parsed answer.

    \b
    Examples:
      mad rounds debate
      mad rounds protocol=sequential --rule plurality
    """
    result = open_store(store).rounds(runs, **options)
    show(result, format, ("run", "rule", "round", "problems", "accuracy", "unanimous"), CAVEATS)


@flags("where", "parser")
def influence(
    runs: RunsArgument = None,
    solo: SoloOption = None,
    adoption: Annotated[
        bool, typer.Option("--adoption", help="Show which seat adopted whose answer. Needs no solo runs.")
    ] = False,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Show whose answer prevailed.

    A side is a model with a persona. A problem is eligible when the final majority answer is the standalone
    answer of exactly one side, which has won it. words is the side's mean justification length.

    \b
    Examples:
      mad influence protocol=sequential
      mad influence wws --solo 'solo-*'
      mad influence debate --adoption
    """
    result = open_store(store).influence(runs, solo=solo, adoption=adoption, **options)
    if adoption:
        always = ["run", "agent", "source", "disagreed", "adopted", "adoption"]
    else:
        always = ["run", "model", "seats", "eligible", "won", "influence", "standalone", "words"]
    show(result, format, always, () if adoption else ("persona", *CAVEATS))


@flags()
def rescue(
    runs: RunsArgument = None,
    solo: SoloOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Compare each team with its best member alone.

    rescue is the team's accuracy minus its best model's solo accuracy, on the same problems. gap is the best
    model's solo accuracy minus the worst's.

    \b
    Examples:
      mad rescue arm=debate
      mad rescue trio --rule log-odds --solo 'solo-*'
    """
    result = open_store(store).rescue(runs, solo=solo, **options)
    always = ("run", "rule", "problems", "accuracy", "best_model", "best_solo", "rescue", "gap")
    show(result, format, always, CAVEATS)


@flags("where", "parser")
def audit(
    runs: RunsArgument = None,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict",
            help="Exit with 1 on overflowed, truncated, empty or missing turns, or unknown overflow.",
        ),
    ] = False,
    by_round: Annotated[bool, typer.Option("--by-round", help="A row per round.")] = False,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Find the turns lost to the window, the cap or the parser.

    It also gives the accuracy on the problems that lost no turn to the window or the cap, the window that the
    run needed, and arms whose caps or budgets differ. The counts overlap.

    \b
    Examples:
      mad audit
      mad audit arm=debate --by-round --strict
    """
    result = open_store(store).audit(runs, by_round=by_round, **options)
    always = ("run", "round", "turns", "overflowed", "truncated", "unparsed", "empty", "rule", "accuracy")
    if_any = (
        "missing",
        "accuracy_unaffected",
        "ended_early",
        "context",
        "window_needed",
        "mismatch",
        *CAVEATS,
    )
    rows = show(result, format, always, if_any, spare=("rule", "context"))
    if unknown := {row["run"] for row in rows if row["unknown"]}:
        log.info(f"The source does not say which turns overflowed in {some(unknown)}.")
    if strict and (failed := {row["run"] for row in rows if not row["passed"]}):
        log.warning(f"Failed the audit: {some(failed)}.")
        raise typer.Exit(1)


@flags("where")
def cost(
    runs: RunsArgument = None,
    baseline: Annotated[
        str | None,
        typer.Option("--baseline", metavar="RUN", help="Add costs per problem as multiples of this run's."),
    ] = None,
    by: ByOption = None,
    by_problem: Annotated[bool, typer.Option("--by-problem", help="A row per problem.")] = False,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Count generations, tokens and seconds.

    A turn that runs share counts in each. A total over unknown values is unknown. words is the mean length of
    a turn outside its reasoning block.

    \b
    Examples:
      mad cost --baseline solo
      mad cost wws --by side
      mad cost judged --by role
    """
    result = open_store(store).cost(runs, by=columns(by), baseline=baseline, by_problem=by_problem, **options)
    emit(result, format, columns=[name for name in result.columns if name not in ("problem_key", "tokens")])
