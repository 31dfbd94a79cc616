import pytest
from scipy import stats

from tests.debates import record


@pytest.mark.parametrize(("problems", "passes"), [(2, True), (20, False)])
def test_a_table_never_cuts_an_interval_and_says_when_one_passes_the_scale(mad, store, problems, passes):
    right = [1, 0] * (problems // 2)
    record(store, "r", {str(n): [[2 - one] * 2] for n, one in enumerate(right)})
    low, high = stats.t.interval(0.95, problems - 1, 0.5, stats.sem(right))
    result = mad("measure", "--metric", "turn_accuracy")
    assert f"{low:.1%} {high:.1%}" in " ".join(result.out.split())
    assert ("passes 0% or 100%" in result.err) == passes
