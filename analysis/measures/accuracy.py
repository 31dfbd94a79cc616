"""How right and how united a round is."""

from ibis import Table, _

from mad_store.analysis.frames import Frame
from mad_store.analysis.measures.metrics import READING, SHARE, VOTING, metric
from mad_store.analysis.outcomes import frame
from mad_store.analysis.scope import Scope
from mad_store.analysis.voting.accuracy import SCORES, totals
from mad_store.analysis.voting.choosing import assigned


def _of_votes(scope: Scope, name: str) -> Frame:
    votes = frame(scope, "problem_key", name)
    return votes.add(value=votes.columns[name])


@metric(unit=SHARE, options=VOTING)
def accuracy(scope: Scope) -> Frame:
    """Per problem: whether the vote is right."""
    return _of_votes(scope, "score")


@metric(options=READING)
def turn_accuracy(scope: Scope) -> Table:
    """Per turn: whether a debater's ballot is right.

    Turns that a fork edited are left out.
    """
    return scope.ballots.filter(~_.edited).mutate(value=_.correct)


@metric(unit=SHARE, options=READING)
def unanimity(scope: Scope) -> Frame:
    """Per problem: whether all debaters give the same parsed answer."""
    votes = frame(scope, "problem_key", "agreeing", "seats")
    return votes.add(value=votes["agreeing"] == votes["seats"])


@metric(unit="bits", lower_is_better=True, options=READING)
def entropy(scope: Scope) -> Frame:
    """Per problem: the entropy of the round's parsed answers, in bits."""
    return _of_votes(scope, "entropy")


def rounds(scope: Scope) -> Table:
    votes = frame(scope, *SCORES, "agreeing", "seats", round="each")
    votes = votes.add(unanimous=votes["agreeing"] == votes["seats"])
    return scope.table(totals(scope, assigned(scope), votes, "unanimous", by_round=True))
