"""`lme4_fits.csv` is the output of benchmarks/lme4.R (lme4 1.1.31, TOLPWRSS=1e-13) on `observations()`."""

import csv
from itertools import groupby
from pathlib import Path

import pytest

from mad_store.db.handle import fetch_all
from mad_store.schemas.errors import MadError
from tests.statistics_data import easy_task, observations, write_csv


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def fits(rows):
    return [list(terms) for _, terms in groupby(rows, key=lambda row: row["formula"])]


def assert_matches(found, expected, rel):
    assert [row["term"] for row in found] == [row["term"] for row in expected]
    for name in ("estimate", "se", "df"):
        numbers = [pytest.approx(float(row[name]), rel=rel) if row[name] else None for row in expected]
        assert [row[name] for row in found] == numbers, name


@pytest.fixture
def fit(store, tmp_path):
    def run(formula, rows=None, **options):
        return fetch_all(
            store.fit(formula, data=write_csv(tmp_path / "t.csv", rows or observations()), **options)
        )

    return run


@pytest.mark.parametrize(
    "expected", fits(read(Path(__file__).with_name("lme4_fits.csv"))), ids=lambda rows: rows[0]["formula"]
)
def test_terms_and_numbers_are_lme4s(fit, expected):
    assert_matches(fit(expected[0]["formula"], family=expected[0]["family"]), expected, rel=1e-3)


@pytest.mark.shared
def test_lme4s_own_examples(mad, data):
    for expected in fits(read(data / "statistics/expected_fits.csv")):
        file, formula, family = (expected[0][name] for name in ("data", "formula", "family"))
        done = mad(
            "fit", formula, "--data", data / "statistics" / file, "--family", family, "--format", "json"
        )
        assert_matches(done.rows, expected, rel=0.005)
        for found, row in zip(done.rows, expected, strict=True):
            assert found["p"] == (pytest.approx(float(row["p"]), rel=0.01, abs=1e-4) if row["p"] else None)
        assert (
            ("singular" in done.err) == (done.rows[0]["note"] == "singular fit") == (file == "Dyestuff2.csv")
        )


def test_without_random_effects_it_is_rs_lm_and_glm(fit):
    gap = fit("y ~ arm + gap")[3]
    assert (gap["estimate"], gap["se"], gap["df"]) == pytest.approx((0.5996705, 0.0694181, 696), rel=1e-5)
    tokens = fit("right ~ arm + tokens", family="binomial")[3]
    assert (tokens["estimate"], tokens["p"]) == pytest.approx((0.0001244073, 1.61172e-3), rel=1e-4)


def test_units_odd_names_and_numbers_as_factors(fit):
    plain = fit("y ~ order + gap + (gap|team)")
    rows = [
        {
            "My Y": r["y"] * 1e6,
            "k": 10 if r["order"] == "W-W-S" else 9,
            "gap": r["gap"] * 1e4,
            "if": r["team"],
        }
        for r in observations()
    ]
    found = fit("`my y` ~ factor(k) + gap + (gap|if)", rows)
    assert [row["term"] for row in found[:5]] == ["Intercept", "k[10]", "gap", "sd(if)", "sd(if: gap)"]
    scales = [1e6, 1e6, 100, 1e6, 100, 1e6]
    expected = [row["estimate"] * scale for row, scale in zip(plain, scales, strict=True)]
    assert [row["estimate"] for row in found] == pytest.approx(expected, rel=1e-4)


def test_rows_with_missing_values_are_left_out_and_counted(fit, caplog):
    rows = observations()
    holed = [rows[0] | {"y": "NA"}, rows[1] | {"team": ""}, *rows[2:]]
    assert fit("y ~ arm + (1|team)", holed) == fit("y ~ arm + (1|team)", rows[2:])
    assert "1 of 700 rows that have no y" in caplog.text and "1 of 700 rows that have no team" in caplog.text


@pytest.mark.parametrize("formula", ["right ~ arm + (1|team)", "right ~ arm"])
def test_a_level_that_is_always_right_gives_no_p(fit, caplog, formula):
    rows = [row | {"right": 1} if row["arm"] == "a.1" else row for row in observations()]
    found = fit(formula, rows, family="binomial")
    assert {(row["p"], row["se"], row["note"]) for row in found} == {(None, None, "not converged")}
    assert "did not converge" in caplog.text


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ arms + (1|team)", {}, 'no column "arms". Nearest: arm'),
        ("arm ~ gap", {}, 'column "arm" holds'),
        ("y ~ arm + (1|team)", {"y": 3}, "no variance"),
        ("y ~ arm + (1|team)", {"arm": "solo"}, '"arm" is solo in every row'),
        ("y ~ arm + (1|team)", {"team": "t"}, "team has one level"),
        ("y ~ arm + (1|team)", {"team": ""}, 'value for "team"'),
        ("twin ~ gap + (1|team)", {}, "exactly"),
        ("y ~ arm + (arm * order|gap)", {}, "Too few rows"),
        ("y ~ factor(gap) * team", {}, "more than 1,000 coefficients"),
        ("y ~ y + arm", {}, "both sides"),
        ("y", {}, "must start with one variable"),
        ("y ~ arm +", {}, "is missing"),
        ("y ~ (1|team", {}, "is missing"),
        ("y ~ 0", {}, "no term"),
        ("y ~ arm + 1|team", {}, "needs parentheses"),
        ("y ~ arm + (1|team) + (1|team)", {}, "repeats"),
        ("y ~ log(gap)", {}, "only function"),
        ("y ~ gap^2", {}, "no meaning"),
        ("y ~ print('arm')", {}, "no meaning"),
        ("y ~ " + "(" * 400 + "arm" + ")" * 400, {}, "Cannot read"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_fitted_says_why(fit, formula, change, message):
    with pytest.raises(MadError, match=message):
        fit(formula, [row | change for row in observations()])


def test_a_slip_in_a_column_of_numbers_does_not_make_it_a_factor(fit):
    rows = observations()
    with pytest.raises(MadError, match=r'"gap" holds "O\.3"'):
        fit("y ~ gap + (1|team)", [rows[0] | {"gap": "O.3"}, *rows[1:]])


def test_a_binomial_fit_refuses_rates(fit):
    with pytest.raises(MadError, match="needs a response of 0 and 1"):
        fit("y ~ arm + (1|team)", family="binomial")


def test_a_task_that_is_mostly_solved_converges_to_lme4s_numbers(fit):
    found = fit("correct ~ arm + (1|problem) + (1|model)", easy_task(), family="binomial")
    estimates = [3.40494, 0.465482, -0.586436, 2.02396, 0.524532]
    assert [row["estimate"] for row in found] == pytest.approx(estimates, rel=1e-3)
    assert [row["se"] for row in found[:3]] == pytest.approx([0.550115, 0.36762, 0.33072], rel=1e-3)
