"""The exact mean score over all subsets of k ballots, for the rules where counting them beats trying them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import comb

import numpy as np

from mad_store.analysis.frames import Frame, sums
from mad_store.analysis.voting.deciding import EQUAL, tally

_MOST = 64
"""The ballots of one problem past which counting takes longer than sampling."""


def any_right(right: np.ndarray, sizes: np.ndarray, ks: Sequence[int]) -> np.ndarray:
    """pass@k, as `[k, problem]`."""
    kinds, kind = np.unique(np.column_stack([sizes, right]), axis=0, return_inverse=True)
    shares = [[1 - comb(n - c, k) / comb(n, k) if k <= n else np.nan for n, c in kinds.tolist()] for k in ks]
    return np.array(shares)[:, kind.ravel()]


def most_ballots(
    ballots: Frame, sizes: np.ndarray, ks: Sequence[int], quotas: np.ndarray, *, split: bool
) -> np.ndarray:
    """Under plurality with a quota for each k, as `[k, problem]`. NaN for a problem that must be sampled."""
    answers = tally(ballots["vote"], ballots["choice"], ballots["choice"] >= 0)
    right = sums(
        np.repeat(np.arange(len(answers.sizes)), answers.sizes),
        ballots["correct"][answers.rows],
        len(answers.sizes),
    )
    # Problems are alike if their answers have the same numbers of ballots.
    marks = np.random.default_rng(0).integers(0, 2**63, 3 * (int(sizes.max()) + 1), np.uint64).reshape(3, -1)
    mark = marks[2, sizes]
    np.add.at(mark, answers.vote, marks[(right > 0).astype(int), answers.sizes])
    countable = sizes <= _MOST
    countable[answers.vote[(right > 0) & (right < answers.sizes)]] = (
        False  # A source graded one answer two ways.
    )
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
