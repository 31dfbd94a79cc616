"""The exact best team, by branch and bound over whole batches of partial teams."""

import numpy as np

from mad_store.generators.personas.objectives import Objective, Partial, settled
from mad_store.schemas.errors import MadError

MAX_STEPS = 10**8
"""Partial teams times personas in the pool that one search may examine: a few seconds."""

_BATCH_VALUES = 2**18  # Floats in one batch's factors, to stay in the processor's cache.
_SCORING = 10  # Steps per scored team. A search that scores many is skipping few, and should end early.
_TWIN = 1e-11  # Distances that differ by a smaller share differ by rounding alone.


def best_team(objective: Objective, size: int, distinct: np.ndarray) -> np.ndarray:
    """The members of the highest-scoring team, ascending. Of tied teams, the first in lexicographic order.

    `distinct` marks the personas that repeat no earlier one. Only they can improve on the first team.
    """
    count = len(objective.cosines)
    search = _Search(objective, size, distinct)
    # Any gain of `empty` or more is a true bound. These put the least typical personas first, and the
    # many branches that go without them then fail early.
    gains = objective.empty + 1 - objective.cosines.mean(axis=0, keepdims=True)
    empty = Partial(np.array([objective.empty]), gains, np.empty((1, 0, count)))
    search.branch(empty, np.zeros((1, count), dtype=bool), distinct[None], size)
    return np.flatnonzero(search.best)


def _twins(cosines: np.ndarray, distinct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each persona's previous and last twin, or itself. Twins are equally far from every other persona."""
    previous, last = np.arange(len(cosines)), np.arange(len(cosines))
    totals = cosines[:, distinct].sum(axis=1)
    for one in np.flatnonzero(distinct):
        alike = distinct & (np.abs(totals - totals[one]) < _TWIN * len(cosines))
        for other in np.unique(last[:one][alike[:one]]):
            same = ~distinct | (np.abs(cosines[one] - cosines[other]) < _TWIN * (1 - cosines[one]))
            if np.delete(same, [one, other]).all():
                previous[one], last[last == other] = other, one
                break
    return previous, last


class _Search:
    def __init__(self, objective: Objective, size: int, distinct: np.ndarray) -> None:
        self.objective, self.size, self.count = objective, size, len(objective.cosines)
        self.previous, self.last = _twins(objective.cosines, distinct)
        self.batch = max(1, _BATCH_VALUES // (size * self.count))
        self.steps = 0
        self.best = np.arange(self.count) < size
        self.score = settled(objective.scores(np.arange(size)[None]))[0]

    def branch(self, teams: Partial, members: np.ndarray, free: np.ndarray, seats: int) -> None:
        """Fill `seats` more seats of each team from its `free` personas.

        With those ranked by gain, a branch takes one and gives up all that rank higher. So each team is met
        once, and the gains that follow in the ranking bound the branch before it is computed.

        Teams that differ only in twins tie, so twins share a gain and take their seats in pool order.
        """
        gains = np.where(free, teams.gains[:, self.last], -np.inf)
        order = np.argsort(-gains, axis=1, kind="stable")
        bounds = settled(self.objective.bounds(teams.score, np.take_along_axis(gains, order, axis=1), seats))
        parents, places = np.nonzero((bounds >= self.score) & (bounds > -np.inf))
        picks = order[parents, places]
        in_turn = (self.previous[picks] == picks) | members[parents, self.previous[picks]]
        parents, places, picks = parents[in_turn], places[in_turn], picks[in_turn]
        bounds = bounds[parents, places]
        promising = np.argsort(-bounds, kind="stable")
        ranks = np.empty_like(order)
        np.put_along_axis(ranks, order, np.arange(self.count), axis=1)
        for start in range(0, len(promising), self.batch):
            batch = promising[start : start + self.batch]
            batch = batch[bounds[batch] >= self.score]
            if not batch.size:
                return
            self._spend(batch.size)
            parent, place = parents[batch], places[batch, None]
            seated = members[parent] | (ranks[parent] == place)
            rest = free[parent] & (ranks[parent] > place)
            kept = bounds[batch] > self.score
            tied = ~kept  # Worth a visit only if their first team comes before the best one.
            kept[tied] = self._earlier(seated[tied] | (rest[tied] & (rest[tied].cumsum(axis=1) < seats)))
            if not kept.any():
                continue
            if seats == 1:
                self._offer(seated[kept])
            else:
                grown = self.objective.seat(teams.rows(parent[kept]), picks[batch[kept]])
                self.branch(grown, seated[kept], rest[kept], seats - 1)

    def _earlier(self, teams: np.ndarray) -> np.ndarray:
        """Whether each team holds the first persona in which it differs from the best one."""
        differs = teams != self.best
        return (teams & differs)[np.arange(len(teams)), differs.argmax(axis=1)]

    def _offer(self, complete: np.ndarray) -> None:
        self._spend(_SCORING * len(complete))
        teams = np.nonzero(np.vstack([self.best, complete]))[1].reshape(-1, self.size)
        scores = settled(self.objective.scores(teams))
        self.score = scores.max()
        self.best = np.isin(np.arange(self.count), min(teams[scores == self.score].tolist()))

    def _spend(self, teams: int) -> None:
        self.steps += teams * self.count
        if self.steps > MAX_STEPS:
            raise MadError(
                f"The exact search for {self.size} of {self.count} personas passed its limit of "
                f"{MAX_STEPS // self.count:,} partial sets. Ask for a smaller set, or use a smaller pool."
            )
