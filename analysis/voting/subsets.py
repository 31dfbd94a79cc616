"""The mean score over all subsets of k ballots: by counting where a rule allows, or else by trying them."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from math import ceil, comb

import numpy as np

from mad_store.analysis.frames import Column, Frame, changes, sums
from mad_store.analysis.scope import Scope
from mad_store.analysis.voting.deciding import EQUAL, decide, tally
from mad_store.analysis.voting.weighing import Rule, parts_of, weigh
from mad_store.schemas.errors import MadError

_ALL = 1_000
"""Up to so many subsets of a problem are all voted on."""
_ERROR = 0.0005
"""The standard error of an accuracy from sampled subsets, so that it is within 0.2 points."""
_PILOT = 20_000
"""The subsets of a run that show how many more are needed."""
_AT_ONCE = 2**18
_MOST = 64
"""The ballots of one problem past which counting takes longer than sampling."""


def means(
    scope: Scope, rule: Rule, ballots: Frame, sizes: np.ndarray, ks: Sequence[int]
) -> Iterator[np.ndarray]:
    """For each k, each problem's mean score."""
    ties, run = scope.options.ties or "split", ballots["run"][np.cumsum(sizes) - sizes]
    if rule.ceiling:
        yield from _any_right(sums(ballots["vote"], ballots["correct"], len(sizes)), sizes, ks)
        return
    if not (rule.windowed or "seats" in rule.reads):
        ballots = weigh(scope, rule, ballots)
    counted = np.full((len(ks), len(sizes)), np.nan)
    if ties != "first" and not rule.windowed and set(rule.reads) <= {"seats"}:
        trial = ballots.take(np.full(len(ks), (ballots["answer"] >= 0).argmax())).add(seats=np.array(ks))
        trial = weigh(scope, rule, trial)
        if not any(part in trial for part in ("_weight", "_only", "_best")):
            quotas = np.nan_to_num(trial["_quota"]) if "_quota" in trial else np.ones(len(ks))
            counted = _most_ballots(ballots, sizes, ks, quotas, split=ties == "split")
    for k, scores in zip(ks, counted, strict=True):
        if (left := np.isnan(scores) & (sizes >= k)).any():
            rest = ballots.take(left[ballots["vote"]])
            scores[left] = _Subsets(scope, rule, rest, sizes[left], k).means(run[left])
        yield scores


class _Subsets:
    """Votes among k of each problem's ballots, taken one by one."""

    def __init__(self, scope: Scope, rule: Rule, ballots: Frame, sizes: np.ndarray, k: int) -> None:
        self.scope, self.rule, self.sizes, self.k = scope, rule, sizes, k
        self.starts, self.spans_problems = np.cumsum(sizes) - sizes, rule.spans_problems
        self.ballots = ballots.add(seats=np.full(len(ballots), k))
        if not rule.windowed:
            weighed = weigh(scope, rule, self.ballots) if "seats" in rule.reads else ballots
            parts = (name for name in weighed.columns if name.startswith("_"))
            self.ballots = weighed.select("answer", "choice", "correct", *parts)

    def _scores(self, problems: np.ndarray, seats: np.ndarray) -> np.ndarray:
        """The mean score of each problem over its subsets, given as `seats[problem, subset]`."""
        rows = self.starts[problems, None, None] + seats
        count = len(problems) * seats.shape[1]
        chosen = self.ballots.take(rows.ravel()).add(vote=np.repeat(np.arange(count), self.k))
        if self.rule.windowed:
            chosen = weigh(self.scope, self.rule, self._apart(chosen))
        ties = None if self.rule.ceiling else self.scope.options.ties or "split"
        return decide(chosen, count, ties)["score"].reshape(len(problems), -1).mean(axis=1)

    def _apart(self, chosen: Frame) -> Frame:
        """Add the rule's parts. Each subset is a problem of its own, so the rule sees no other ballot."""
        for name in {"problem", "problem_key"}.intersection(chosen.columns):
            ids = chosen.take(slice(None, None, self.k)).array(name)
            apart = [f"{problem}#{vote}" for vote, problem in enumerate(ids)]
            chosen = chosen.add(**{name: Column(chosen["vote"], texts=apart)})
        parts = parts_of(self.rule, chosen)
        if self.spans_problems is None:  # Then a subset must be weighed the same when it is alone.
            self.spans_problems = any(
                not np.allclose(alone[name], parts[name][rows], equal_nan=True)
                for rows in (slice(self.k), slice(-self.k, None))
                for alone in [parts_of(self.rule, chosen.take(rows))]
                for name in parts.columns
            )
        if self.spans_problems:
            raise MadError(
                f"The rule {self.rule.name} weighs a ballot by those of other problems, and in a curve it "
                "may see one subset alone. Group it by `vote`, or store its weights with `mad label`."
            )
        return chosen.add(**parts.columns)

    def every(self, problems: np.ndarray, n: int) -> np.ndarray:
        seats = np.array([list(itertools.combinations(range(n), self.k))])
        return np.concatenate([self._scores(some, seats) for some in _chunks(problems, seats.size)])

    def sampled(self, problems: np.ndarray, n: int) -> np.ndarray:
        """Each shuffle of a problem's seats is cut into subsets."""
        chance, each = np.random.default_rng([n, self.k]), n // self.k

        def shuffled(times: int) -> np.ndarray:
            found = []
            for some in _chunks(np.repeat(problems, times), n):
                seats = chance.permuted(np.tile(np.arange(n, dtype=np.int16), (len(some), 1)), axis=1)
                seats = seats[:, : each * self.k].reshape(len(some), each, self.k)
                found.append(
                    self._scores(some, np.sort(seats) if self.scope.options.ties == "first" else seats)
                )
            return np.concatenate(found).reshape(len(problems), times)

        scores = shuffled(max(16, _PILOT // (each * len(problems))))
        needed = ceil(scores.var(axis=1, ddof=1).sum() / (len(problems) * _ERROR) ** 2)
        if needed > scores.shape[1]:
            scores = np.hstack([scores, shuffled(needed - scores.shape[1])])
        return scores.mean(axis=1)

    def means(self, run: np.ndarray) -> np.ndarray:
        """Each problem's mean score."""
        found = np.zeros(len(self.sizes))
        hopeless = ~np.logical_or.reduceat(self.ballots["correct"], self.starts)
        for n in np.unique(self.sizes).tolist():
            problems = np.flatnonzero((self.sizes == n) & ~hopeless)
            if len(problems) and comb(n, self.k) <= _ALL:
                found[problems] = self.every(problems, n)
            elif len(problems):  # Run by run, so that a run's curve does not depend on the others.
                for own in np.split(problems, np.flatnonzero(changes(run[problems]))[1:]):
                    found[own] = self.sampled(own, n)
        return found


def _chunks(problems: np.ndarray, ballots: int) -> list[np.ndarray]:
    step = max(1, _AT_ONCE // ballots)
    return [problems[start : start + step] for start in range(0, len(problems), step)]


def _any_right(right: np.ndarray, sizes: np.ndarray, ks: Sequence[int]) -> np.ndarray:
    """pass@k, as `[k, problem]`."""
    kinds, kind = np.unique(np.column_stack([sizes, right]), axis=0, return_inverse=True)
    shares = [[1 - comb(n - c, k) / comb(n, k) if k <= n else np.nan for n, c in kinds.tolist()] for k in ks]
    return np.array(shares)[:, kind.ravel()]


def _most_ballots(
    ballots: Frame, sizes: np.ndarray, ks: Sequence[int], quotas: np.ndarray, *, split: bool
) -> np.ndarray:
    """Under plurality with a quota for each k, as `[k, problem]`. NaN for a problem that must be sampled."""
    answers = tally(ballots["vote"], ballots["choice"], ballots["choice"] >= 0)
    right = np.add.reduceat(ballots["correct"][answers.rows], answers.starts)
    # Problems are alike if their answers have the same numbers of ballots.
    marks = np.random.default_rng(0).integers(0, 2**63, 3 * (int(sizes.max()) + 1), np.uint64).reshape(3, -1)
    mark = marks[2, sizes]
    np.add.at(mark, answers.vote, marks[(right > 0).astype(int), answers.sizes])
    countable = sizes <= _MOST
    graded_two_ways = (right > 0) & (right < answers.sizes)
    countable[answers.vote[graded_two_ways]] = False
    problems = np.flatnonzero(countable)
    _, first, kind = np.unique(mark[problems], return_index=True, return_inverse=True)
    edges = np.searchsorted(answers.vote, np.arange(len(sizes) + 1))
    found = np.full((len(ks), len(sizes)), np.nan)
    shares = np.full((len(first), len(ks)), np.nan)
    at, least = np.array(ks), np.ceil(quotas - EQUAL).astype(int)
    for place, problem in enumerate(problems[first]):
        own, n = slice(edges[problem], edges[problem + 1]), int(sizes[problem])
        counts, wins = answers.sizes[own].tolist(), np.zeros((n + 2, n + 1))
        for one in np.flatnonzero(right[own]):
            wins += _wins(counts[one], counts[:one] + counts[one + 1 :], n, split)
        reached = np.cumsum(wins[::-1], axis=0)[::-1]
        fits = at <= n
        shares[place, fits] = reached[least[fits].clip(0, n + 1), at[fits]] / _binomials(n)[at[fits]]
    found[:, problems] = shares[kind].T
    return found


@cache
def _binomials(n: int) -> np.ndarray:
    return np.array([comb(n, k) for k in range(n + 1)], float)


def _wins(own: int, rivals: Sequence[int], n: int, split: bool) -> np.ndarray:
    """`[m, k]`: the subsets of k ballots in which an answer has m of its `own` and wins, a tie by its share.

    The subsets of the other ballots are the terms of a polynomial, with a power for each size. Each rival
    that draws level moves a term n + 1 powers on.
    """
    wins = np.zeros((n + 2, n + 1))
    for m in range(1, own + 1):
        threats = [count for count in rivals if count >= m]
        ways = _binomials(n - own - sum(threats))
        for count in threats:
            below = np.convolve(ways, _binomials(count)[:m])
            ways, before = np.zeros(len(ways) + m + n + 1), ways
            ways[: len(below)] = below
            ways[m + n + 1 :] += before * _binomials(count)[m] * split
        ways = np.append(ways, np.zeros(-len(ways) % (n + 1))).reshape(-1, n + 1)
        wins[m, m:] = _binomials(own)[m] * (1 / np.arange(1, len(ways) + 1) @ ways)[: n + 1 - m]
    return wins
