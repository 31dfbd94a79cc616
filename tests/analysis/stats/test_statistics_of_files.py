"""compare, summary and trend with --data."""

import csv
import random

import numpy as np
import pytest
from scipy import stats

from tests.statistics_data import write_csv

SOLO, DEBATE = [61.0, 70.5, 48.0, 90.0, 55.5, 80.0], [64.0, 70.5, 55.0, 89.0, 60.0, 86.5]


def cells(arm, values, **columns):
    return [{"model": f"m{n}", "arm": arm, **columns, "accuracy": value} for n, value in enumerate(values)]


@pytest.fixture
def run(mad, tmp_path):
    return lambda rows, *args: mad(
        *args, "--data", write_csv(tmp_path / "cells.csv", rows), "--format", "json"
    )


@pytest.fixture
def compare(run):
    return lambda rows, *flags: run(rows, "compare", "arm=solo", "arm=debate", "--pair", "model", *flags)


@pytest.mark.shared
def test_the_papers_comparisons(mad, data):
    file = data / "statistics/per_model_accuracy.csv"
    for row in csv.DictReader((data / "statistics/expected_comparisons.csv").read_text().splitlines()):
        arms = f"arm={row.pop('a')}", f"arm={row.pop('b')}"
        found = mad(
            "compare", *arms, "--pair", "model", "--by", "task", "--data", file, "--format", "json"
        ).rows
        [found] = (group for group in found if group["task"] == row["task"])
        for name in ("cells", "delta", "p_t", "p_wilcoxon", "p_sign"):
            assert found[name] == pytest.approx(float(row[name]), rel=1e-6), (arms, row, name)
        assert found["p"] == found["p_t"]


@pytest.mark.shared
def test_the_papers_table_1(mad, data):
    flags = [
        "--arms",
        "solo,debate,sc9,persona",
        "--bootstrap",
        "--data",
        data / "statistics/per_model_accuracy.csv",
    ]
    latex = mad("summary", *flags, "--format", "latex").out.replace("{*}", "*")
    for line in (
        r"math & 91.2 & \textbf{91.5} & 90.6 & 90.0 \\",
        r"gsm8k & 87.9 & \textbf{91.2*} & 91.0* & 88.5 \\",
        r"mmlu & 69.9 & 76.5* & \textbf{76.8*} & 75.2* \\",
        r"csqa & 72.6 & 78.3* & \textbf{80.6*} & 73.9 \\",
        r"Mean & 80.4 & 84.4* & \textbf{84.8*} & 81.9 \\",
    ):
        assert line in latex


def test_a_file_needs_no_store_keeps_its_units_and_its_order_does_not_matter(compare, store):
    rows = cells("solo", SOLO) + cells("debate", DEBATE)
    [found] = compare(rows, "--bootstrap").rows
    assert (found["delta"], found["p"]) == pytest.approx((20 / 6, stats.ttest_rel(DEBATE, SOLO).pvalue))
    assert (found["wins"], found["ties"], found["losses"], found["p_holm"]) == (4, 1, 1, None)
    random.Random(0).shuffle(rows)
    assert compare(rows, "--bootstrap").rows == [found]
    assert not store.path.exists()


def test_float_noise_breaks_no_tie(compare):
    solo, debate = [0.1, 0.2, 0.7, 0.4, 0.3, 0.1 + 0.2], [0.2, 0.3, 0.6, 0.6, 0.6, 0.3]
    [found] = compare(cells("solo", solo) + cells("debate", debate)).rows
    assert (found["ties"], found["p_wilcoxon"]) == (
        1,
        pytest.approx(stats.wilcoxon([1, 1, -1, 2, 3, 0]).pvalue),
    )


def test_a_side_without_the_by_column_serves_every_group(compare):
    rows = (
        cells("solo", SOLO, rung="") + cells("debate", DEBATE, rung=10) + cells("debate", SOLO[::-1], rung=9)
    )
    found = compare(rows, "--by", "rung").rows
    assert [(row["rung"], row["cells"], row["delta"]) for row in found] == [
        (9, 6, 0),
        (10, 6, pytest.approx(20 / 6)),
    ]
    assert found[1]["p_holm"] == pytest.approx(2 * found[1]["p"])


def test_cells_without_a_partner_or_a_value_are_reported(compare):
    done = compare(cells("solo", ["NA", *SOLO[1:]]) + cells("debate", DEBATE[:5]))
    assert (done.rows[0]["cells"], done.rows[0]["unpaired"], done.rows[0]["delta"]) == (4, 1, 10.5 / 4)
    assert "want of a partner" in done.err and "without a value for accuracy" in done.err


def test_two_candidates_are_an_error_unless_one_is_preferred(compare):
    rows = (
        cells("solo", SOLO, context=4096)
        + cells("debate", [1], context=4096)
        + cells("debate", DEBATE, context=32768)
    )
    done = compare(rows)
    assert done.code == 2 and "model=m0" in done.err and "context (4096 → 32768)" in done.err
    assert compare(rows, "--prefer", "max:context").rows[0]["delta"] == pytest.approx(20 / 6)
    assert compare(rows, "--prefer", "min:context").rows[0]["delta"] == pytest.approx(-43 / 6)
    assert compare(rows + cells("debate", [2], context=32768), "--prefer", "max:context").code == 2


def test_clusters_of_equal_size_give_the_t_test_of_their_means(compare):
    rows = [row | {"vendor": n % 3} for n, row in enumerate(cells("solo", SOLO) + cells("debate", DEBATE))]
    [found] = compare(rows, "--cluster", "vendor").rows
    means = np.subtract(DEBATE, SOLO).reshape(2, 3).mean(axis=0)
    assert found["p"] == pytest.approx(stats.ttest_1samp(means, 0).pvalue)
    assert found["p_t"] == pytest.approx(stats.ttest_rel(DEBATE, SOLO).pvalue)


@pytest.mark.parametrize(
    ("debate", "reason"),
    [([70], "too few cells"), (SOLO, "no variance"), ([v + 0.1 for v in SOLO], "no variance")],
)
def test_nothing_to_test_gives_no_p_and_says_why(compare, debate, reason):
    done = compare(cells("solo", SOLO) + cells("debate", debate), "--bootstrap")
    [found] = done.rows
    assert reason in found["note"] and reason in done.err.lower()
    assert {
        found[name] for name in ("p", "p_t", "p_wilcoxon", "p_sign", "ci_low", "boot_low", "detectable")
    } == {None}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--by", "tusk"], 'no column or tag "tusk". Nearest: task'),
        (["--metric", "acuracy"], 'no column "acuracy". Nearest: accuracy'),
        (["--metric", "model"], "not a number"),
        (["--by", "arm"], "No cell of A has a partner"),
        (["--cluster", "arm"], "disagree"),
        (["--prefer", "task"], "max:COLUMN"),
        (["--rule", "majority"], "--rule has no bearing"),
    ],
)
def test_bad_flags_name_their_cause(compare, flags, message):
    done = compare(cells("solo", SOLO, task="t") + cells("debate", DEBATE, task="t"), *flags)
    assert done.code == 2 and message in done.err


def test_selectors_that_match_nothing_say_what_would(run):
    rows = cells("solo", SOLO) + cells("debate", DEBATE)
    assert "Write arm=solo" in run(rows, "compare", "solo", "debate", "--pair", "model").err
    assert "include: debate" in run(rows, "compare", "arm=solo", "arm=debat", "--pair", "model").err


def test_a_trend_is_the_mean_of_scipys_spearman_within_strata(run):
    scores = np.random.default_rng(0).integers(0, 4, (7, 11)) + np.arange(11) // 4
    scores[0] = 5
    rows = [row for rung in range(11) for row in cells("ladder", scores[:, rung], rung=rung)]
    [found] = run(rows, "trend", "rung", "--within", "model").rows
    rhos = [stats.spearmanr(range(11), model).statistic for model in scores[1:]]
    assert (found["strata"], found["constant"]) == (6, 1)
    assert (found["rho"], found["p"]) == pytest.approx((np.mean(rhos), stats.ttest_1samp(rhos, 0).pvalue))
    [one] = run(rows, "trend", "rung", "model=m1", "--within", "model").rows
    assert (one["rho"], one["p"], one["note"]) == (pytest.approx(rhos[0]), None, "too few strata for a test")
    assert "needs numbers" in run(rows, "trend", "arm", "--within", "model").err


def test_the_overall_mean_takes_only_the_tasks_that_every_arm_has(run):
    rows = (
        cells("debate", DEBATE, task="a") + cells("solo", SOLO, task="b") + cells("debate", DEBATE, task="b")
    )
    done = run([*rows, *cells("solo", [10, 20], task="c"), *cells("debate", [30], task="c")], "summary")
    assert [(row["task"], row["arm"], row["accuracy"], row["best"]) for row in done.rows] == [
        ("a", "debate", pytest.approx(425 / 6), False),
        ("b", "solo", 67.5, False),
        ("b", "debate", pytest.approx(425 / 6), True),
        ("c", "solo", 15, False),
        ("c", "debate", 30, True),
        ("Mean", "solo", (67.5 + 15) / 2, False),
        ("Mean", "debate", pytest.approx((425 / 6 + 30) / 2), True),
    ]
    assert done.rows[2]["significant"] == (stats.ttest_rel(DEBATE, SOLO).pvalue < 0.05)
    assert "1 cell in the means but, for want of a partner" in done.err and "Not every arm has a," in done.err


def test_a_baseline_without_personas_serves_every_persona(compare):
    rows = cells("solo", SOLO, personas="none") + cells("debate", DEBATE, personas="x")
    found = compare(rows + cells("debate", SOLO, personas="y"), "--by", "personas").rows
    assert [(row["personas"], row["wins"]) for row in found] == [("x", 4), ("y", 0)]


def test_a_sheet_as_people_save_it_gives_the_same_result(compare, mad, tmp_path):
    rows = cells("solo", SOLO) + cells("debate", DEBATE)
    lines = [f"{row['model']};{row['arm']};{row['accuracy']}".replace(".", ",") for row in rows]
    (tmp_path / "sheet.csv").write_text("\r\n".join(["Results", "", "Model;ARM;Accuracy", *lines, ";;"]))
    flags = ["--pair", "model", "--data", tmp_path / "sheet.csv", "--format", "json"]
    assert mad("compare", "arm=solo", "arm=debate", *flags).rows == compare(rows).rows


def test_a_summary_never_overwrites_its_metric(run):
    done = run(cells("solo", SOLO, task="t", delta=3), "summary", "--metric", "delta")
    assert done.code == 2 and "of its own" in done.err
