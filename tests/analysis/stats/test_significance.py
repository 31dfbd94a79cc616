import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from mad_store.analysis.stats import significance
from mad_store.analysis.stats.comparison import compare_group
from tests.statistics_data import simulated_pairs


@pytest.mark.parametrize("size", [2, 5, 320])
def test_without_clusters_the_headline_is_the_paired_t(size):
    differences = np.random.default_rng(size).normal(0.4, 2, size)
    reference = stats.ttest_1samp(differences, 0)
    found = significance.one_way(differences)
    assert found[:3] == pytest.approx((*reference.confidence_interval(), reference.pvalue))


@pytest.mark.parametrize("size", [2, 5, 9, 13, 14, 20, 50, 51, 400])
@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_wilcoxons_test_is_scipys_with_ties_and_zeros_too(size, decimals):
    differences = np.random.default_rng(size).normal(0.2, 1, size).round(decimals)
    assert significance.wilcoxon(differences) == pytest.approx(stats.wilcoxon(differences).pvalue, rel=1e-9)


def test_holm_skips_untested_groups():
    rows = [{"p": p} for p in (0.04, None, 0.01, 0.03)]
    significance.add_holm(rows)
    assert [row.get("p_holm") for row in rows] == pytest.approx([0.06, None, 0.03, 0.06])


@pytest.mark.parametrize("problems", [30, 100, 1000])
@pytest.mark.parametrize("changed", [0, 2, 6, 12, 30])
def test_mcnemar_finds_its_detectable_difference_at_least_four_times_in_five(changed, problems):
    delta = significance.mcnemar_detectable(changed, problems)
    rate, moved = max(changed / problems, delta), np.arange(problems + 1)
    rejects = stats.binom.sf(stats.binom.isf(0.025, moved, 0.5), moved, (rate + delta) / (2 * rate))
    assert 0.799 < stats.binom.pmf(moved, problems, rate) @ rejects < 0.95


@given(st.integers(0, 1000), st.sampled_from([1, 3]), st.floats(0, 1), st.floats(0, 1))
def test_two_way_variance_is_built_from_statsmodels_sandwiches(seed, per_cluster, by_cell, by_problem):
    draw = np.random.default_rng(seed)
    cells, problems = np.indices((12, 9)).reshape(2, -1)
    kept = draw.random(len(cells)) < 0.8
    cells, problems = cells[kept], problems[kept]
    assume(len(set(cells)) == 12 and len(set(problems)) == 9)
    y = by_cell * draw.normal(size=12)[cells] + by_problem * draw.normal(size=9)[problems]
    y, clusters = y + draw.normal(size=len(y)), cells // per_cluster
    model = sm.WLS(y, np.ones(len(y)), weights=1 / np.bincount(cells)[cells])
    fits = [
        model.fit(cov_type="cluster", cov_kwds={"groups": g})
        for g in (clusters, problems, clusters * 9 + problems)
    ]
    first, second, both = (fit.bse[0] ** 2 for fit in fits)
    se, mean = max(first + second - both, first, second) ** 0.5, fits[0].params[0]
    df = min(12 // per_cluster, 9) - 1
    found = significance.two_way(y, cells, clusters, problems)
    assert found.p == pytest.approx(2 * stats.t.sf(abs(mean) / se, df))
    assert (found.ci_low, found.ci_high) == pytest.approx(stats.t.interval(0.95, df, mean, se))


def test_the_detectable_difference_is_found_four_times_in_five():
    differences = np.random.default_rng(1).normal(size=23)
    shift = significance.one_way(differences).detectable / stats.sem(differences)
    assert stats.nct.sf(stats.t.isf(0.025, 22), 22, shift) == pytest.approx(0.8, abs=0.005)


def test_the_bootstrap_is_scipys_and_ignores_the_order_of_rows():
    draw = np.random.default_rng(2)
    values, clusters = draw.exponential(size=120), draw.integers(0, 30, 120)
    clusters = significance.codes(clusters.tolist())
    sums, sizes = np.bincount(clusters, values), np.bincount(clusters)
    reference = stats.bootstrap(
        (sums, sizes), lambda s, n, axis: s.sum(axis) / n.sum(axis), paired=True, method="percentile", rng=0
    )
    found = significance.bootstrap(values, clusters)
    assert found == pytest.approx(tuple(reference.confidence_interval), abs=0.01)
    order = draw.permutation(120)
    assert significance.bootstrap(values[order], significance.codes(clusters[order].tolist())) == found
    assert significance.bootstrap(values[order]) == significance.bootstrap(values)


@pytest.mark.parametrize("share_turns", [False, True])
def test_the_default_interval_covers_the_truth_where_one_over_cells_does_not(share_turns):
    studies = [simulated_pairs(seed, share_turns=share_turns) for seed in range(500)]
    default = [compare_group(pairs, range(40)) for pairs in studies]
    over_cells = [stats.ttest_rel(*zip(*(pair.means for pair in one.pairs), strict=True)) for one in studies]
    assert 0.93 <= np.mean([row["ci_low"] <= 0 <= row["ci_high"] for row in default]) <= 0.98
    assert np.mean([test.pvalue >= 0.05 for test in over_cells]) < 0.9
    assert (compare_group(studies[0], range(40), over_cells=True)["p_t"] is None) == share_turns
