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
    """Most ballots."""
    return Count()


def majority(ballots: Table) -> Count:
    """More than half of all seats."""
    return Count(quota=ballots.seats // 2 + 1)


def unanimous(ballots: Table) -> Count:
    """All seats."""
    return Count(quota=ballots.seats)


def at_least(ballots: Table, share: float | str) -> Count:
    """Most ballots, if they are at least that share of the seats."""
    try:
        fraction = float(Fraction(str(share)))
    except (ValueError, ZeroDivisionError):
        fraction = 0
    if not 0 < fraction <= 1:
        raise MadError(f"SHARE is above 0 and at most 1, such as 0.6 or 2/3, not {share}.")
    return Count(quota=fraction * ballots.seats)


def accuracy(ballots: Table) -> NumericValue:
    """Weigh a ballot by its voter's chance of being right."""
    return ballots.skill


def _log_odds(p: NumericValue) -> NumericValue:
    p = p.clip(0.02, 0.98)
    return (p / (1 - p)).ln()


def log_odds(ballots: Table) -> NumericValue:
    """Weigh a ballot by its voter's log-odds of being right."""
    return _log_odds(ballots.skill)


def log_odds_multiclass(ballots: Table) -> NumericValue:
    """Log-odds against each single wrong option, so that any voter above chance counts for its answer."""
    return _log_odds(ballots.skill) + (ballots.options - 1).ln()


def dawid_skene(ballots: Table) -> NumericValue:
    """The same, with skill inferred from how the voters agree, and so without golds."""
    return _log_odds(ballots.inferred) + (ballots.options - 1).ln()


def confidence(ballots: Table) -> NumericValue:
    """Weigh a ballot by its tokens' probabilities."""
    return ballots.confidence


def best_of(ballots: Table, label: str) -> Count:
    """The ballot with the highest label."""
    numeric = {name.lower(): name for name, kind in ballots.schema().items() if kind.is_numeric()}
    if str(label).lower() not in numeric:
        raise MadError(
            f'No label "{label}" holds numbers. Near columns: {near(str(label), numeric.values())}.'
        )
    return Count(best=ballots[numeric[str(label).lower()]])


def all_rounds(ballots: Table) -> Count:
    """Most ballots over all rounds so far."""
    return Count(only=ballots["round"] <= ballots.voted)


def judge(turns: Table) -> Count:
    """The judge's last word, and plurality in a round without one."""
    judging = turns.role == JUDGE
    moment = turns["round"] * 2**20 + turns.step
    verdict = judging & (moment == moment.max(where=judging).over(group_by=["vote", "agent"]))
    return Count(only=judging.any().over(group_by="vote").ifelse(verdict, turns.ballot))


def oracle(ballots: Table) -> Count:
    """Count the right ballots alone."""
    return Count(only=ballots.correct)


RULES: dict[str, Callable[..., Any]] = {
    rule.__name__.replace("_", "-"): rule
    for rule in (
        *(plurality, majority, unanimous, at_least),
        *(accuracy, log_odds, log_odds_multiclass, dawid_skene, confidence, best_of),
        *(all_rounds, judge, oracle),
    )
}
