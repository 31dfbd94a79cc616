"""How right and how united a round is."""

from __future__ import annotations

from typing import TYPE_CHECKING

import ibis
from ibis import Table, _

from mad_store.analysis.measures.metrics import READING, SHARE, VOTING, metric
from mad_store.analysis.outcomes import frame, outcomes

if TYPE_CHECKING:
    from mad_store.analysis.frames import Frame
    from mad_store.analysis.scope import Scope


def _of_votes(scope: Scope, name: str) -> Frame:
    votes = frame(scope, "problem_key", name)
    return votes.add(value=votes.columns[name])


@metric(unit=SHARE, options=VOTING)
def accuracy(scope: Scope) -> Frame:
    """The vote's credit on each problem."""
    return _of_votes(scope, "score")


@metric(options=READING)
def turn_accuracy(scope: Scope) -> Table:
    """Whether each ballot is right. An edited turn says nothing of its model."""
    return scope.ballots.filter(~_.edited).mutate(value=_.correct)


@metric(unit=SHARE, options=READING)
def unanimity(scope: Scope) -> Frame:
    """Whether all debaters give one parsed answer."""
    votes = frame(scope, "problem_key", "agreeing", "seats")
    return votes.add(value=votes["agreeing"] == votes["seats"])


@metric(unit="bits", lower_is_better=True, options=READING)
def entropy(scope: Scope) -> Frame:
    """The entropy of the parsed answers."""
    return _of_votes(scope, "entropy")


def scored(scope: Scope, votes: Table, *, by_round: bool = False, **more: ibis.Value) -> Table:
    """A row for every run, or run and round, from votes that have score, split, tie and affected."""
    keys, options = ["run", "round"] if by_round else ["run"], scope.options
    found = votes.aggregate(
        by=keys,
        problems=_.count(),
        accuracy=_.score.mean(),
        accuracy_split=_.split.mean(),
        **more,
        ties=_.tie.sum(),
        affected=_.affected.sum(),
    )
    asked = ibis.literal(scope.rules[0].name) if options.rule or options.weight else _.rule
    runs = scope.runs.select("run", "rounds", rule=asked, posed="problems")
    if by_round:
        runs = runs.mutate(round=ibis.range(1, runs.rounds + 1).unnest())
    rows = runs.left_join(found, keys)
    return rows.select(
        *("run", "rule", *keys[1:]),
        problems=_.problems.fill_null(0),
        **{name: name for name in ("accuracy", "accuracy_split", *more)},
        ties=_.ties.fill_null(0),
        left_out=_.posed - _.problems.fill_null(0),
        affected="affected",
    )


SCORES = ("score", "split", "tie", "affected")


def rounds(scope: Scope) -> Table:
    votes = outcomes(scope, *SCORES, "agreeing", "seats", round="each")
    return scope.keep(
        scored(scope, votes, by_round=True, unanimous=(_.agreeing.fill_null(0) == _.seats).mean()).order_by(
            "run", "round"
        )
    )
