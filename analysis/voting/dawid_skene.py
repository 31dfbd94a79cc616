"""Skill without golds, by EM on the one-coin model of Dawid and Skene.

A voter is right with probability p, and otherwise picks evenly among the problem's other `options`.
"""

import numpy as np

from mad_store.analysis.frames import Column, Frame, changes, groups, highest
from mad_store.analysis.voting.deciding import Tally, tally
from mad_store.analysis.voting.skill import VOTER

_STEPS, _SETTLED = 200, 1e-6


def inferred(ballots: Frame, pool: np.ndarray) -> Column:
    """The p of each ballot's voter. The ballots of one `pool` learn together, and stop by themselves."""
    voters, found = groups(ballots.add(pool=pool), ["pool", *VOTER, *["_setup"] * ("_setup" in ballots)])
    p, pool_of = np.full(len(found), np.nan), found["pool"]
    rows = _distinct_votes(ballots.select("vote", "choice", "options").add(voter=voters), len(p))
    steps = 0
    while len(rows):
        answers = tally(rows["vote"], rows["choice"], np.ones(len(rows), bool))
        model = _Model(rows, answers, len(p))
        active = model.cast > 0
        # The model is made anew once the pools that have settled hold half of its ballots.
        while 2 * model.cast[active].sum() > model.cast.sum():
            new = model.credit(p if steps else None)[active].clip(0.02, 0.98)
            change = np.nan_to_num(np.abs(new - p[active]), nan=1)
            settled = highest(pool_of[active], change, int(pool_of.max()) + 1, 0) < _SETTLED
            p[active], steps = new, steps + 1
            active &= ~settled[pool_of] & (steps < _STEPS)
        rows = rows.take(active[rows["voter"]])
    return Column.of_floats(p).take(voters)


def _distinct_votes(ballots: Frame, voters: int) -> Frame:
    """The parsed ballots of one vote for all in which the same voters agree, and the `times` it occurs."""
    answers = tally(ballots["vote"], ballots["choice"], ballots["choice"] >= 0)
    if not len(answers.rows):
        return ballots.take(slice(0))
    marks = np.random.default_rng(0).integers(0, 2**64, voters, np.uint64)
    camps = np.add.reduceat(marks[ballots["voter"][answers.rows]], answers.starts)
    camps *= camps ^ camps >> np.uint64(32)  # Not linear, so that their sum tells who stood with whom.
    starts = np.flatnonzero(changes(answers.vote))
    votes = np.add.reduceat(camps, starts) + ballots["options"][answers.first[starts]].astype(np.uint64)
    _, first, counts = np.unique(votes, return_index=True, return_counts=True)
    times = np.zeros(int(ballots["vote"][-1]) + 1)
    times[answers.vote[starts[first]]] = counts
    rows = ballots.take((times > 0)[ballots["vote"]] & (ballots["choice"] >= 0))
    return rows.add(times=times[rows["vote"]])


class _Model:
    """Votes in the form in which one step of EM is a few sums over their answers."""

    def __init__(self, rows: Frame, answers: Tally, voters: int) -> None:
        self.voter = rows["voter"][answers.rows]
        self.answer = np.repeat(np.arange(len(answers.sizes)), answers.sizes)
        self.sizes, self.times = answers.sizes, rows["times"][answers.first]
        self.vote = np.cumsum(changes(answers.vote)) - 1
        options = rows["options"][answers.first]
        self.head_start = answers.sizes * np.log(options - 1)
        self.unvoted = np.maximum(options[changes(self.vote)] - np.bincount(self.vote), 0)
        self.cast = np.bincount(self.voter, self.times[self.answer], voters)

    def credit(self, p: np.ndarray | None) -> np.ndarray:
        """Each voter's mean chance of being right: under `p`, or else by its answer's share of ballots."""
        if p is None:
            belief = self.sizes / np.bincount(self.vote, self.sizes)[self.vote]
        else:
            odds = np.bincount(self.answer, np.log(p / (1 - p))[self.voter]) + self.head_start
            top = highest(self.vote, odds, len(self.unvoted), -np.inf)
            top = np.where(self.unvoted > 0, np.maximum(top, 0), top)
            likely = np.exp(odds - top[self.vote])
            total = np.bincount(self.vote, likely) + self.unvoted * np.exp(-np.maximum(top, 0))
            belief = likely / total[self.vote]
        right = np.bincount(self.voter, (belief * self.times)[self.answer], len(self.cast))
        return right / np.maximum(self.cast, 1)
