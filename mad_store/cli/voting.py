"""The commands that vote."""

from typing import Annotated, Any

import typer

from mad_store.cli.options import (
    FormatOption,
    RunsArgument,
    StoreOption,
    TagOption,
    columns,
    flags,
    open_store,
    pairs,
)
from mad_store.display.caveats import CAVEATS, show
from mad_store.display.output import emit
from mad_store.schemas.errors import MadError

ByProblemOption = Annotated[bool, typer.Option("--by-problem", help="A row per problem.")]
_INTERVAL = ("ci_low", "ci_high")


@flags(several=True)
def vote(
    runs: RunsArgument = None,
    by_problem: ByProblemOption = False,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Vote again on stored turns, under any rule.

    Several rules stand side by side, each with its paired difference from the run's default. What
    "Beyond Symmetric Agents" calls majority vote is the rule plurality, not majority.

    \b
    Examples:
      mad vote
      mad vote 'gsm8k-*' --rule plurality --rule log-odds --calibrate protocol=sample
      mad vote debate --weight '1 / completion_tokens' --by-problem
    """
    result = open_store(store).vote(runs, by_problem=by_problem, **options)
    if by_problem:
        emit(result, format, columns=("run", "rule", "problem", "answer", "correct", "tie", "affected"))
    else:
        always = (
            "run",
            "rule",
            "problems",
            "correct",
            "accuracy",
            *_INTERVAL,
            "ties",
            "delta",
            "fixed",
            "broken",
        )
        if_any = (*CAVEATS, "note", *(["round"] if options["round"] else []))
        show(result, format, always, if_any, spare=(*_INTERVAL, "correct", "fixed", "broken", "undecided"))


def _sizes(texts: list[str] | None) -> list[int]:
    try:
        return [int(size) for size in columns(texts)]
    except ValueError:
        raise MadError(f'--k takes whole numbers, such as 1,3,9, not "{",".join(texts or ())}".') from None


@flags(
    without=["round"],
    several=True,
    ties="How to settle a tie. Default: split, so that the seating decides nothing.",
)
def curve(
    runs: RunsArgument = None,
    k: Annotated[
        list[str] | None,
        typer.Option(
            "--k", metavar="K,…", help="The numbers of samples. Default: 1 to 16, powers of 2, and all."
        ),
    ] = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Show accuracy against the number of samples and tokens.

    Row k is the mean vote over all subsets of k unaided seats. Tokens are per problem.

    \b
    Examples:
      mad curve protocol=sample
      mad curve control --k 1,3,9 --rule plurality --rule oracle --rule 'best-of(reward)'
    """
    result = open_store(store).curve(runs, k=_sizes(k), **options)
    show(result, format, ("run", "rule", "k", "problems", "accuracy", *_INTERVAL, "tokens"), CAVEATS)


@flags("where", "parser", "ties")
def stopping(
    runs: RunsArgument = None,
    lead: Annotated[
        int | None,
        typer.Option("--lead", metavar="N", help="Also stop sampling once an answer is N ballots ahead."),
    ] = None,
    agreement: Annotated[
        float,
        typer.Option("--agreement", metavar="SHARE", help="Stop a debate once this share of seats agree."),
    ] = 1.0,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Show what stopping at a settled vote would have saved.

    Sampling stops when no other answer can catch up, a debate when its seats agree, and a solo run when it
    repeats its answer. delta is the accuracy gained or lost against the full run.

    \b
    Examples:
      mad stopping
      mad stopping protocol=sample --lead 2
    """
    result = open_store(store).stopping(runs, lead=lead, agreement=agreement, **options)
    always = ("run", "rule", "problems", "accuracy", "delta", "generations_saved", "tokens_saved")
    show(result, format, always, CAVEATS)


def assemble(
    name: Annotated[str, typer.Option("--name", metavar="RUN", help="The ensemble's name.")],
    runs: RunsArgument = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model", metavar="M", help="A member. Repeat to fill the seats in turn. Default: all found."
        ),
    ] = None,
    agents: Annotated[int | None, typer.Option("--agents", metavar="N", help="The number of seats.")] = None,
    like: Annotated[
        str | None,
        typer.Option("--like", metavar="RUN", help="Match this debate's roster, budget and problems."),
    ] = None,
    tag: TagOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Make an ensemble from stored unaided turns.

    Each seat borrows a different draw from RUNS. Only the definition is stored, and the ensemble then serves
    wherever a run does.

    \b
    Examples:
      mad assemble protocol=sample --name trio --model A --model B --model C --agents 9
      mad assemble --like team-17 --name team-17-control --tag arm=ensemble
    """
    seats = open_store(store).assemble(
        runs, name=name, models=model or (), agents=agents, like=like, tags=pairs("--tag", tag)
    )
    show(seats, format, [name for name in seats.columns if name != "persona"], ["persona"])
