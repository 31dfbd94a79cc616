"""The voting rules. Each is one function from the Ibis table of ballots to their weights, or to a `Count`.

The table holds the ballots of the voted round. A rule that reads `voted` also gets those of earlier rounds,
and one that reads `ballot` also gets the turns that are no ballots.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

from mad_store.schemas.errors import MadError, near
from mad_store.schemas.events import JUDGE

if TYPE_CHECKING:
    from ibis import Table
    from ibis.expr.types import NumericValue

_STATED = r"(?is).*\bconfidence(?:[ _]level| score)?(?: is| of)?[\s:=*_\"]*(\d*\.?\d+) ?(?:(%)|/ ?(\d+))?"


class Count(NamedTuple):
    """How ballots count. Each part is an expression over the ballots, or a constant."""

    weight: Any = None
    """What a ballot adds to its answer's total. Default: 1."""
    quota: Any = None
    """The least total that can win."""
    only: Any = None
    """Whether a ballot counts at all."""
    best: Any = None
    """Only the ballots with a vote's highest value stand, and their answers tie."""


def plurality(ballots: Table) -> Count:
    """The answer with the most ballots wins.

    This is what "Beyond Symmetric Agents" calls majority vote.
    """
    return Count()


def majority(ballots: Table) -> Count:
    """An answer needs ballots from more than half of all debaters.

    This is the rule of "When Order Matters".
    """
    return Count(quota=ballots.seats // 2 + 1)


def unanimous(ballots: Table) -> Count:
    """An answer needs ballots from all debaters."""
    return Count(quota=ballots.seats)


def at_least(ballots: Table, share: float | str) -> Count:
    """The answer with the most ballots wins if at least SHARE of the debaters gave it.

    Write the share as `0.6` or `2/3`.
    """
    try:
        fraction = float(Fraction(str(share)))
    except (ValueError, ZeroDivisionError):
        fraction = 0
    if not 0 < fraction <= 1:
        raise MadError(f"SHARE is above 0 and at most 1, such as 0.6 or 2/3, not {share}.")
    return Count(quota=fraction * ballots.seats)


def accuracy(ballots: Table) -> NumericValue:
    """Each ballot weighs p, the share of its voter's unaided turns that are right."""
    return ballots.skill


def _log_odds(p: NumericValue) -> NumericValue:
    p = p.clip(0.02, 0.98)
    return (p / (1 - p)).ln()


def log_odds(ballots: Table) -> NumericValue:
    """Each ballot weighs log(p / (1 - p)).

    p is first clipped to between 0.02 and 0.98. A voter below 50% counts against its answer.
    """
    return _log_odds(ballots.skill)


def log_odds_multiclass(ballots: Table) -> NumericValue:
    """Each ballot weighs log(p (K - 1) / (1 - p)), where the problem has K options.

    p is clipped in the same way. If the problem lists no options, K is `--options`, by default 10.
    """
    return _log_odds(ballots.skill) + (ballots.options - 1).ln()


def dawid_skene(ballots: Table) -> NumericValue:
    """As `log-odds-multiclass`, but p is estimated without gold answers."""
    return _log_odds(ballots.inferred) + (ballots.options - 1).ln()


def confidence(ballots: Table) -> NumericValue:
    """Each ballot weighs the geometric mean of its tokens' probabilities.

    A ballot whose turn has no stored `confidence` is an error.
    """
    return ballots.confidence


def stated_confidence(ballots: Table) -> NumericValue:
    """Each ballot weighs by the confidence that its turn states last, as in ReConcile.

    A confidence of 1 weighs 1. From 0.9 it weighs 0.8, from 0.8 it weighs 0.5, and above 0.6 it weighs 0.3.
    Any other, or none, weighs 0.1. It may be written as 0.9, 90% or 9/10.
    """
    import ibis

    said = ballots.completion.re_replace("(?s).*</think>", "")
    number, percent, scale = (said.re_extract(_STATED, group) for group in (1, 2, 3))
    sure = number.try_cast(float) / (percent == "").ifelse(scale.try_cast(float).fill_null(1), 100)
    sure = (sure <= 1).ifelse(sure, 0)
    return ibis.cases((sure == 1, 1), (sure >= 0.9, 0.8), (sure >= 0.8, 0.5), (sure > 0.6, 0.3), else_=0.1)


def best_of(ballots: Table, label: str) -> Count:
    """The ballot with the highest value of a label wins, such as a reward model's score.

    Ballots without the label are ignored, and a run without any is an error.
    """
    numeric = {name.lower(): name for name, kind in ballots.schema().items() if kind.is_numeric()}
    if str(label).lower() not in numeric:
        raise MadError(
            f'No label "{label}" holds numbers. Near columns: {near(str(label), numeric.values())}.'
        )
    return Count(best=ballots[numeric[str(label).lower()]])


def all_rounds(ballots: Table) -> Count:
    """The answer with the most ballots wins, counting every round so far."""
    return Count(only=ballots["round"] <= ballots.voted)


def judge(turns: Table) -> Count:
    """The judge's answer wins.

    If the judge gave none, nothing wins. A round in which no judge speaks is decided by `plurality`.
    """
    judging = turns.role == JUDGE
    moment = turns["round"] * 2**20 + turns.step
    verdict = judging & (moment == moment.max(where=judging).over(group_by=["vote", "agent"]))
    return Count(only=judging.any().over(group_by="vote").ifelse(verdict, turns.ballot))


def oracle(ballots: Table) -> Count:
    """The vote is right if any ballot is.

    It reads the gold, so it shows the best that any rule could do.
    """
    return Count(only=ballots.correct)


RULES: dict[str, Callable[..., Any]] = {
    rule.__name__.replace("_", "-"): rule
    for rule in (
        *(plurality, majority, unanimous, at_least),
        *(accuracy, log_odds, log_odds_multiclass, dawid_skene),
        *(confidence, stated_confidence, best_of, all_rounds, judge, oracle),
    )
}
