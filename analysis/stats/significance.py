"""Tests and 95% intervals for a mean of paired differences.

They are computed from `scipy.special`, since `scipy.stats` takes longer to import than most commands take.
"""

import math
from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from mad_store.analysis.stats.values import Floats

OVER_CELLS = ("p_t", "p_wilcoxon", "p_sign")
RESAMPLES = 10_000
POWER = 0.8
_SEED = 42
_BATCH = 500
_FEWEST_FOR_MCNEMAR = 6  # Five problems that all move one way give p = 0.0625.


class Inference(NamedTuple):
    """What the data say of a mean: all None if they can say nothing."""

    ci_low: float | None = None
    ci_high: float | None = None
    p: float | None = None
    detectable: float | None = None
    """The smallest true difference that a 5% test would find 80% of the time."""


def rounded(differences: ArrayLike) -> Floats:
    """Float noise would otherwise break ties and make zeros count."""
    return np.round(np.asarray(differences, dtype=float), 9) + 0.0


def codes(labels: Sequence[Hashable]) -> NDArray[np.intp]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], dtype=np.intp)


def t_test(estimate: float, se: float, df: float) -> Inference:
    reach, margin = (float(t) * se for t in special.stdtrit(df, [0.975, POWER]))
    p = 2 * float(special.stdtr(df, -abs(estimate) / se))
    return Inference(estimate - reach, estimate + reach, p, reach + margin)


def _test_mean(mean: float, variance: float, df: int) -> Inference:
    se = math.sqrt(variance)
    return Inference() if df < 1 or se < 1e-10 * max(1, abs(mean)) else t_test(mean, se, df)


def _clustered(errors: Floats, clusters: NDArray[np.intp]) -> tuple[float, int]:
    """The sandwich variance of a mean, and the number of clusters."""
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], errors)
    return float(sums @ sums) * len(sums) / max(len(sums) - 1, 1), len(sums)


def one_way(differences: Floats, clusters: NDArray[np.intp] | None = None) -> Inference:
    """The paired t test, cluster-robust if there are clusters."""
    mean = float(differences.mean())
    errors = (differences - mean) / len(differences)
    variance, count = _clustered(errors, np.arange(len(errors)) if clusters is None else clusters)
    return _test_mean(mean, variance, count - 1)


def two_way(
    differences: Floats, cells: NDArray[np.intp], clusters: NDArray[np.intp], problems: NDArray[np.intp]
) -> Inference:
    """Test the mean over cells, robust to dependence within a cluster and within a problem.

    Each array has an entry per cell and problem. Cells count equally, whatever their number of problems.
    """
    sizes = np.bincount(cells)
    weights = 1 / (len(sizes) * sizes[cells])
    mean = float(weights @ differences)
    errors = weights * (differences - mean)
    by_cluster, cluster_count = _clustered(errors, clusters)
    by_problem, problem_count = _clustered(errors, problems)
    by_both, _ = _clustered(errors, clusters * (problems.max() + 1) + problems)
    variance = max(by_cluster + by_problem - by_both, by_cluster, by_problem)
    return _test_mean(mean, variance, min(cluster_count, problem_count) - 1)


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided binomial test. On problems fixed and broken it is McNemar's."""
    tail = special.bdtr(min(wins, losses), wins + losses, 0.5)
    return min(1.0, 2 * float(tail))


def doubled_ranks(values: Floats) -> NDArray[np.intp]:
    """Twice the ranks, so that the mean rank of equal values is a whole number."""
    ordered = np.sort(values)
    return ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") + 1


def wilcoxon(differences: Floats) -> float:
    """The signed-rank test, as SciPy's defaults give it: exact up to 50 values, or 13 with ties or zeros."""
    moved = differences[differences != 0]
    ranks = doubled_ranks(np.abs(moved))
    if len(differences) > (50 if len(set(ranks)) == len(differences) else 13):
        return 2 * float(special.ndtr(-abs(ranks @ np.sign(moved)) / np.linalg.norm(ranks)))
    chances = np.ones(1)  # Of each sum of the positive ranks, were every sign the toss of a coin.
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    smaller = min(ranks[moved > 0].sum(), ranks[moved < 0].sum())
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def over_cells(differences: Floats) -> dict[str, float | None]:
    """The papers' tests."""
    return {
        "p_t": one_way(differences).p,
        "p_wilcoxon": wilcoxon(differences),
        "p_sign": sign_test(int((differences > 0).sum()), int((differences < 0).sum())),
    }


def mcnemar_detectable(changed: int, problems: int) -> float | None:
    """The smallest true difference that McNemar's test would find 80% of the time, if any."""
    if problems < _FEWEST_FOR_MCNEMAR:
        return None
    # The normal approximation, and one problem more because the exact test moves in whole problems.
    usual = (special.ndtri([0.975, POWER]).sum() * math.sqrt(changed) + 1) / problems
    # However few changed, the difference must be large enough to change six problems that often.
    least = special.betaincinv(_FEWEST_FOR_MCNEMAR, problems - _FEWEST_FOR_MCNEMAR + 1, POWER)
    return min(1.0, float(max(usual, least)))


def bootstrap(differences: Floats, clusters: NDArray[np.intp] | None = None) -> tuple[float, float]:
    """The percentile interval of the mean, resampling differences or whole clusters.

    It draws how often each distinct value recurs, so neither the order of the rows nor their number matters.
    """
    clusters = np.arange(len(differences)) if clusters is None else clusters
    units = np.column_stack([rounded(np.bincount(clusters, differences)), np.bincount(clusters)])
    distinct, counts = np.unique(units, axis=0, return_counts=True)
    random = np.random.default_rng(_SEED)
    batches = (
        random.multinomial(len(units), counts / len(units), _BATCH) for _ in range(RESAMPLES // _BATCH)
    )
    sums, sizes = np.concatenate([batch @ distinct for batch in batches]).T
    low, high = np.quantile(sums / sizes, [0.025, 0.975])
    return float(low), float(high)


def add_holm(rows: Sequence[dict[str, Any]]) -> None:
    """Where there are several rows, set `p_holm`: Holm's adjustment over those that have a `p`."""
    tested = sorted((row for row in rows if row["p"] is not None), key=lambda row: row["p"])
    if len(rows) > 1:  # statsmodels has this too, but takes longer to import than a comparison to run.
        adjusted = accumulate((row["p"] * (len(tested) - place) for place, row in enumerate(tested)), max)
        for row, p in zip(tested, adjusted, strict=True):
            row["p_holm"] = min(p, 1.0)
