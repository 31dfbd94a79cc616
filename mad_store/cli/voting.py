"""The commands that vote."""

from typing import Any

from mad_store.cli.flags import BY_PROBLEM, RUNS, SHARED, TAG, Flag, command, items
from mad_store.display.caveats import CAVEATS, show
from mad_store.display.output import Format, emit
from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import usage
from mad_store.store import Store

_RULES = SHARED["rule"]._replace(help=f"{SHARED['rule'].help} Repeat to compare.", kind=list[str])
_INTERVAL = ("ci_low", "ci_high")


def _rules() -> tuple[str, dict[str, Any]]:
    from mad_store.analysis.voting.rules import RULES

    return "Rules", {usage(name, rule): rule for name, rule in RULES.items()}


@command(RUNS, BY_PROBLEM, _RULES, listing=_rules)
def vote(store: Store, format: Format, **given: Any) -> None:
    """Vote again on stored turns, under any rule.

    With several rules, each row also has its paired difference from the run's default. What
    "Beyond Symmetric Agents" calls majority vote is the rule plurality, not majority.

    \b
    Examples:
      mad vote
      mad vote 'gsm8k-*' --rule plurality --rule log-odds --calibrate protocol=sample
      mad vote debate --weight '1 / completion_tokens' --by-problem
    """
    result = store.vote(**given)
    if given["by_problem"]:
        emit(result, format, columns=("run", "rule", "problem", "answer", "correct", "tie", "affected"))
    else:
        counts = ("correct", "fixed", "broken")
        always = ("run", "rule", "problems", "accuracy", *_INTERVAL, "ties", "delta", *counts)
        if_any = (*CAVEATS, "note", *(["round"] if "round" in given else []))
        show(result, format, always, if_any, spare=(*_INTERVAL, *counts, "undecided"))


def _sizes(flag: str, texts: list[str]) -> list[int]:
    try:
        return [int(size) for size in items(flag, texts)]
    except ValueError:
        raise MadError(f'{flag} takes whole numbers, such as 1,3,9, not "{",".join(texts)}".') from None


@command(
    RUNS,
    Flag(
        "--k K,…", "The numbers of samples. Default: 1 to 16, powers of 2, and all.", list[str], read=_sizes
    ),
    _RULES,
    SHARED["ties"]._replace(help="How to settle a tie. Default: split, so that the seating decides nothing."),
)
def curve(store: Store, format: Format, **given: Any) -> None:
    """Show accuracy against the number of samples and tokens.

    Row k is the mean vote over all subsets of k unaided seats. Tokens are per problem.

    \b
    Examples:
      mad curve protocol=sample
      mad curve control --k 1,3,9 --rule plurality --rule oracle --rule 'best-of(reward)'
    """
    always = ("run", "rule", "k", "problems", "accuracy", *_INTERVAL, "tokens")
    show(store.curve(**given), format, always, CAVEATS)


@command(
    RUNS,
    Flag("--lead N", "Also stop sampling once an answer is N ballots ahead.", int),
    Flag("--agreement SHARE", "Stop a debate once this share of seats agree.", float),
)
def stopping(store: Store, format: Format, **given: Any) -> None:
    """Show what stopping at a settled vote would have saved.

    Sampling stops when no other answer can catch up, a debate when its seats agree, and a solo run when it
    repeats its answer. delta is the accuracy gained or lost against the full run.

    \b
    Examples:
      mad stopping
      mad stopping protocol=sample --lead 2
    """
    always = ("run", "rule", "problems", "accuracy", "delta", "generations_saved", "tokens_saved")
    show(store.stopping(**given), format, always, CAVEATS)


@command(
    RUNS,
    Flag("--name RUN", "The ensemble's name."),
    Flag("--model M", "A member. Repeat to fill the seats in turn. Default: all found.", list[str], "models"),
    Flag("--agents N", "The number of seats.", int),
    Flag("--like RUN", "Match this debate's models, budget and problems."),
    TAG,
)
def assemble(store: Store, format: Format, **given: Any) -> None:
    """Make an ensemble from stored unaided turns.

    Each seat borrows a different draw from RUNS. Only the definition is stored, and the ensemble then serves
    wherever a run does.

    \b
    Examples:
      mad assemble protocol=sample --name trio --model A --model B --model C --agents 9
      mad assemble --like team-17 --name team-17-control --tag arm=ensemble
    """
    seats = store.assemble(**given)
    show(seats, format, [name for name in seats.columns if name != "persona"], ["persona"])
