"""The commands that explain what a debate did, what it lost and what it cost."""

import logging
from typing import Any

import typer

from mad_store.cli.flags import BY_PROBLEM, RUNS, SOLO, Flag, command, items
from mad_store.display.caveats import CAVEATS, show
from mad_store.display.output import Format, emit
from mad_store.schemas.errors import some
from mad_store.store import Store

logger = logging.getLogger(__name__)

_BY = Flag(
    "--by COLS",
    "Split each run by round, seat, model, persona, side, role, a label or a meta key.",
    list[str],
    read=items,
)


@command(RUNS, SOLO, _BY, BY_PROBLEM._replace(help="List the flips."))
def flips(store: Store, format: Format, **given: Any) -> None:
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
    result = store.flips(**given)
    if given["by_problem"]:
        shown = ("run", "problem", "agent", "round", "before", "after", "kind", "toward_majority")
        emit(result, format, columns=shown)
    else:
        keys = result.columns[: result.columns.index("pairs")]
        counts = ("pairs", "corrective", "harmful", "neutral", "wrong_first", "overturned", "overturn_rate")
        if_any = ("changed", "corrective_rate", "harmful_rate", "unparsed", "toward_majority", "left_out")
        spare = ("corrective_rate", "harmful_rate", "overturn_rate", "toward_majority")
        show(result, format, (*keys, *counts), if_any, spare)


@command(RUNS)
def rounds(store: Store, format: Format, **given: Any) -> None:
    """Show accuracy and agreement round by round.

    unanimous is the share of problems on which all seats give one parsed answer.

    \b
    Examples:
      mad rounds debate
      mad rounds protocol=sequential --rule plurality
    """
    show(
        store.rounds(**given), format, ("run", "rule", "round", "problems", "accuracy", "unanimous"), CAVEATS
    )


@command(RUNS, SOLO, Flag("--adoption", "Show which seat adopted whose answer. Needs no solo runs.", bool))
def influence(store: Store, format: Format, **given: Any) -> None:
    """Show whose answer prevailed.

    A side is a model with a persona. A problem is eligible when the final majority answer is the standalone
    answer of exactly one side, which has won it. words is the side's mean justification length.

    \b
    Examples:
      mad influence protocol=sequential
      mad influence wws --solo 'solo-*'
      mad influence debate --adoption
    """
    result = store.influence(**given)
    if given["adoption"]:
        show(result, format, ("run", "agent", "source", "disagreed", "adopted", "adoption"))
    else:
        always = ("run", "model", "seats", "eligible", "won", "influence", "standalone", "words")
        show(result, format, always, ("persona", *CAVEATS))


@command(RUNS, SOLO)
def rescue(store: Store, format: Format, **given: Any) -> None:
    """Compare each team with its best member alone.

    rescue is the team's accuracy minus its best model's solo accuracy, on the same problems. gap is the best
    model's solo accuracy minus the worst's.

    \b
    Examples:
      mad rescue arm=debate
      mad rescue trio --rule log-odds --solo 'solo-*'
    """
    always = ("run", "rule", "problems", "accuracy", "best_model", "best_solo", "rescue", "gap")
    show(store.rescue(**given), format, always, CAVEATS)


@command(
    RUNS,
    Flag(
        "--strict", "Exit with 1 on overflowed, truncated, empty or missing turns, or unknown overflow.", bool
    ),
    Flag("--by-round", "A row per round.", bool),
)
def audit(store: Store, format: Format, strict: bool, **given: Any) -> None:
    """Count the turns that were cut off or gave no answer.

    It also gives the accuracy on the problems that lost no turn to the window or the cap, the window that the
    run needed, and arms whose caps or budgets differ. The counts overlap.

    \b
    Examples:
      mad audit
      mad audit arm=debate --by-round --strict
    """
    always = ("run", "round", "turns", "overflowed", "truncated", "unparsed", "empty", "rule", "accuracy")
    if_any = ("missing", "accuracy_unaffected", "ended_early", "context", "window_needed", "mismatch")
    rows = show(store.audit(**given), format, always, (*if_any, *CAVEATS), spare=("rule", "context"))
    if unknown := {row["run"] for row in rows if row["unknown"]}:
        logger.info(f"The source does not say which turns overflowed in {some(unknown)}.")
    if strict and (failed := {row["run"] for row in rows if not row["passed"]}):
        logger.warning(f"Failed the audit: {some(failed)}.")
        raise typer.Exit(1)


@command(
    RUNS,
    Flag("--baseline RUN", "Add costs per problem as multiples of this run's."),
    _BY,
    BY_PROBLEM,
    without=["parser"],
)
def cost(store: Store, format: Format, **given: Any) -> None:
    """Count generations, tokens and seconds.

    A turn that runs share counts in each. A total over unknown values is unknown. words is the mean length of
    a turn outside its reasoning block.

    \b
    Examples:
      mad cost --baseline solo
      mad cost wws --by side
      mad cost judged --by role
    """
    result = store.cost(**given)
    emit(result, format, columns=[name for name in result.columns if name not in ("problem_key", "tokens")])
