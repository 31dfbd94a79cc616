"""Any metric by any column, against plain loops and statsmodels."""

import math
import random
from collections import Counter, defaultdict
from itertools import product
from statistics import fmean

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from mad_store import MadError, Store, metric
from tests.statistics_data import plurality_is_right, random_answers, record, rows

SKILL = {"m0": 0.3, "m1": 0.5, "m2": 0.7}
META = {key: {"subject": ("maths", "law")[key % 2], "level": str(key % 3 * 5)} for key in range(20)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    draw, store, said = random.Random(1), Store(tmp_path_factory.mktemp("measure") / "s.mad"), {}
    for (model, skill), (arm, seats, rounds) in product(SKILL.items(), [("control", 5, 1), ("debate", 3, 3)]):
        said[arm, model] = random_answers(draw, [skill] * seats, rounds=rounds)
        record(
            store, f"{arm}-{model}", said[arm, model], models=[model] * seats, meta=META, tags={"arm": arm}
        )
    return store, said


def clustered(points):
    """statsmodels' interval for the mean of (problem, value) points."""
    problems, values = zip(*points, strict=True)
    fit = sm.OLS(np.array(values, float), np.ones(len(values))).fit(
        cov_type="cluster", cov_kwds={"groups": np.array(problems)}, use_t=True
    )
    return pytest.approx((fit.params[0], *fit.conf_int()[0]))


def interval(row):
    return row["value"], row["ci_low"], row["ci_high"]


def entropy(letters):
    return -sum(n / len(letters) * math.log2(n / len(letters)) for n in Counter(letters).values())


def test_one_runs_accuracy_has_wilsons_interval(study):
    store, said = study
    for row in rows(store.measure()):
        right = sum(plurality_is_right(r[-1]) for r in said[tuple(row["run"].split("-"))].values())
        assert (row["metric"], row["problems"], row["unit"]) == ("accuracy", 20, "share")
        assert interval(row) == pytest.approx((right / 20, *proportion_confint(right, 20, method="wilson")))


def test_a_groups_interval_is_clustered_by_problem(study):
    store, said = study
    found = rows(store.measure(by="arm,subject", where="level >= 5"))
    assert [(row["arm"], row["subject"]) for row in found] == [
        *product(("control", "debate"), ("law", "maths"))
    ]
    for row in found:
        points = [
            (key, plurality_is_right(rounds[-1]))
            for model in SKILL
            for key, rounds in said[row["arm"], model].items()
            if META[key]["subject"] == row["subject"] and key % 3
        ]
        assert (row["problems"], interval(row)) == (len(points), clustered(points))


@pytest.mark.parametrize("by", ["arm", "round"])
def test_metrics_of_a_round(study, by):
    store, said = study
    of_letters = {
        "turn_accuracy": lambda letters: [letter == "A" for letter in letters],
        "unanimity": lambda letters: [len(set(letters)) == 1],
        "entropy": lambda letters: [entropy(letters)],
    }
    found = rows(store.measure("arm=debate", metric=list(of_letters), by=by))
    assert len(found) == (9 if by == "round" else 3)
    for row in found:
        points = [
            (key, value)
            for model in SKILL
            for key, rounds in said["debate", model].items()
            for value in of_letters[row["metric"]](rounds[row.get("round", 3) - 1])
        ]
        assert (row["problems"], interval(row)) == (60, clustered(points))


def test_a_metric_of_turns_splits_by_seat_and_numbers_sort_as_numbers(study):
    store, said = study
    found = rows(store.measure("debate-m1", metric="turn_accuracy", by=["agent", "level"], round=2))
    assert [(row["agent"], row["level"]) for row in found] == [*product(range(3), (0, 5, 10))]
    for row in found:
        own = [r[1][row["agent"]] for key, r in said["debate", "m1"].items() if key % 3 * 5 == row["level"]]
        assert row["value"] == pytest.approx(own.count("A") / len(own))


def test_tokens_by_round_are_the_totals_so_far(study):
    found = rows(study[0].measure("debate-m0", metric="tokens", by="round"))
    assert [row["value"] for row in found] == [45, 45 + 75, 45 + 75 + 105]


def outnumbered(answers, round):
    """Each turn whose two peers held one answer against it: its problem, that answer, and its own."""
    for (key, rounds), agent in product(answers.items(), range(3)):
        before = rounds[round - 2]
        if len(peers := set(before[:agent] + before[agent + 1 :])) == 1 and before[agent] not in peers:
            yield key, peers.pop(), rounds[round - 1][agent]


def test_conformity_stands_beside_the_share_that_unaided_draws_would_give(study):
    store, said = study
    for row in rows(store.measure("debate-m1", metric="conformity", by="round")):
        turns = list(outnumbered(said["debate", "m1"], row["round"]))
        draws = {key: said["control", "m1"][key][0] for key in META}
        if row["round"] == 3:  # In round 2, the debate's own draws are what made the majority.
            draws = {key: draws[key] + said["debate", "m1"][key][0] for key in META}
        assert row["value"] == pytest.approx(fmean(theirs == own for _, theirs, own in turns))
        assert row["chance"] == pytest.approx(fmean(draws[k].count(x) / len(draws[k]) for k, x, _ in turns))


def test_agents_that_ignore_each_other_conform_as_often_as_chance_says(store):
    draw = random.Random(0)
    answers = {key: random_answers(draw, [draw.random()] * 3, rounds=3, problems=1)[0] for key in range(1200)}
    record(store, "deaf", answers)
    [row] = rows(store.measure(metric="conformity"))
    assert row["ci_low"] > 0.35 and row["chance"] == pytest.approx(row["value"], abs=0.05)


def second_seat(scope):
    turns = scope.turns.filter(scope.turns.agent == 1)
    return turns.answer == "B"


def test_a_users_metric_works_wherever_ours_do(study, mad, tmp_path):
    store, said = study
    a, b = (
        np.array([[r[-1][1] == "B" for r in said[arm, model].values()] for model in SKILL], float)
        for arm in ("control", "debate")
    )
    d = b - a
    by_cell, by_problem, by_both = (stats.sem(x) ** 2 for x in (d.mean(axis=1), d.mean(axis=0), d.ravel()))
    se = max(by_cell + by_problem - by_both, by_cell, by_problem) ** 0.5
    [row] = rows(store.compare("arm=control", "arm=debate", pair="model", metric=second_seat))
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(stats.t.interval(0.95, 2, d.mean(), se))
    assert rows(store.summary(metric=second_seat))[1]["second_seat"] == pytest.approx(b.mean())

    (tmp_path / "mine.py").write_text(
        "def says(scope, letter='B'):\n    return scope.ballots.answer == letter\n"
    )
    spec, shared = f"{tmp_path}/mine.py:says", ["--store", store.path, "--format", "json"]
    [ours, theirs] = mad(
        "measure", "debate-m0", "--metric", "turn_accuracy", "--metric", f"{spec}(A)", *shared
    ).rows
    assert (theirs["metric"], interval(theirs)) == ("says(A)", interval(ours))
    fits = [mad("fit", f"`{name}` ~ arm", *shared).rows for name in ("turn_accuracy", f"{spec}(A)")]
    assert fits[0] == fits[1]
    assert (
        mad("trend", "round", "arm=debate", "--within", "model", "--metric", spec, *shared).rows[0]["cells"]
        == 9
    )


def test_a_users_metric_of_votes_takes_the_votes_options_and_gets_no_p_from_the_gold(study):
    @metric(unit="points")
    def doubled(scope):
        return scope.outcomes.score * 2

    options = {"pair": "model", "rule": "oracle"}
    ours, theirs = (
        rows(study[0].compare("arm=control", "arm=debate", metric=m, **options))[0]
        for m in ("accuracy", doubled)
    )
    assert (theirs["delta"], theirs["unit"], theirs["p"]) == (
        pytest.approx(2 * ours["delta"]),
        "points",
        None,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "tokens", "round": 99}, "no round 99"),
        ({"metric": "tokens", "rule": "majority"}, "--rule has no bearing on --metric tokens"),
        ({"metric": second_seat, "ties": "split"}, "--ties has no bearing"),
        ({"solo": "x"}, "--solo has no bearing"),
        ({"by": "round", "round": 1}, "Keep one"),
        ({"by": "agent"}, 'accuracy has no value per turn, so it cannot be split by "agent"'),
        ({"by": "subjct"}, "Nearest: subject"),
        ({"metric": "acuracy"}, 'no metric "acuracy"'),
        ({"metric": lambda scope: scope.turns.answer}, "must be numbers"),
        ({"metric": lambda scope: 3}, "must return a column"),
        ({"metric": lambda scope: scope.turns.nothing}, r"AttributeError.*test_measure.py, line \d+"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(study, options, message):
    with pytest.raises(MadError, match=message):
        study[0].measure(**options)


@pytest.mark.parametrize("key", ["split", "score", "origin"])
def test_a_meta_key_is_not_taken_for_a_column_of_its_name(store, key):
    record(store, "a", {1: ["AA", "AB"], 2: ["BA", "BB"]}, meta={1: {key: "dev"}, 2: {key: "test"}})
    found = rows(store.measure(metric=[lambda scope: scope.outcomes.score, "turn_accuracy"], by=key))
    assert [(row[key], row["value"]) for row in found] == [("dev", 1), ("dev", 0.5), ("test", 0), ("test", 0)]
    for table in (store.flips(by=key), store.cost(by=key)):
        assert [row[key] for row in rows(table)] == ["dev", "test"]


def test_a_column_that_is_a_tag_in_one_run_and_meta_in_another_is_one_column(store):
    record(store, "mixed", {1: ["A"], 2: ["B"]}, meta=META)
    record(store, "single", {3: ["B"], 5: ["B"]}, tags={"subject": "law"})
    assert [(r["subject"], r["problems"]) for r in rows(store.measure(by="subject"))] == [
        ("law", 3),
        ("maths", 1),
    ]
    for runs, kept in ((None, [1, 2]), ("single", [2])):
        assert [row["problems"] for row in rows(store.vote(runs, where="subject = 'law'"))] == kept


@pytest.mark.parametrize("tag", ["kind", "gold"])
def test_a_tag_that_some_runs_lack_is_no_column_of_problems(store, tag):
    record(store, "solo", {1: ["B"], 2: ["B"]})
    for name, last in (("pair", "B"), ("triple", "A")):
        record(store, name, {1: ["A"], 2: [last]}, tags={tag: name})
    compared = rows(store.compare("solo", ["pair", "triple"], pair="model", by=tag))
    assert [(row[tag], row["delta"]) for row in compared] == [("pair", 0.5), ("triple", 1)]
    assert [row[tag] for row in rows(store.measure(by=tag))] == ["pair", "triple", None]


def test_a_meta_key_called_kind_is_the_users_own(store):
    record(store, "run", {1: ["A"], 2: ["B"]}, meta={1: {"kind": "easy"}, 2: {"kind": "hard"}})
    assert [(row["kind"], row["value"]) for row in rows(store.measure(by="kind"))] == [
        ("easy", 1),
        ("hard", 0),
    ]
    assert rows(store.vote(where="kind <> 'hard'"))[0]["accuracy"] == 1


def test_a_meta_key_with_a_taken_name_is_reached_through_meta(store, caplog):
    meta = {1: {"source": "aime", "words": "few"}, 2: {"source": "amc", "words": "many"}}
    record(store, "run", {1: ["A"], 2: ["B"]}, meta=meta)
    assert len(rows(store.measure(by="source"))) == 1 and "write meta.source" in caplog.text
    found = rows(store.measure(by="meta.source"))
    assert [(row["meta.source"], row["value"]) for row in found] == [("aime", 1), ("amc", 0)]
    assert [row["meta.words"] for row in rows(store.cost(by="meta.words"))] == ["few", "many"]
    with pytest.raises(MadError, match=r"write meta\.words"):
        store.cost(by="words")


def test_a_fit_of_a_rule_that_reads_the_gold_has_no_p(study, caplog):
    found = rows(study[0].fit("accuracy ~ arm", rule="oracle"))
    assert found[1]["estimate"] is not None and {row["p"] for row in found} == {None}
    assert "No p: the rule reads the gold" in caplog.text


def test_meta_keys_split_comparisons_and_summaries_as_where_would(study):
    store, arms = study[0], ("arm=control", "arm=debate")
    entries = {
        entry["subject"]: entry for entry in rows(store.summary(rows="subject")) if entry["arm"] == "debate"
    }
    for row in rows(store.compare(*arms, pair="model", by="subject")):
        [alone] = rows(store.compare(*arms, pair="model", where=f"subject = '{row['subject']}'"))
        assert {name: row[name] for name in alone} == pytest.approx(alone | {"p_holm": row["p_holm"]})
        assert (row["problems"], row["generations_b"]) == (10, 270)
        assert entries[row["subject"]]["ci_low"] == pytest.approx(row["ci_low"])


def test_a_side_at_one_round_serves_every_round_of_the_other(study):
    store, arms = study[0], ("arm=control", "arm=debate")
    for row in rows(store.compare(*arms, pair="model", by="round", round_a=1)):
        [alone] = rows(store.compare(*arms, pair="model", round_b=row["round"]))
        assert (row["p"], row["tokens_b"]) == pytest.approx((alone["p"], alone["tokens_b"]))


def test_a_formula_takes_meta_keys_and_rounds(study):
    store, said = study
    points = defaultdict(list)
    for model in SKILL:
        for key, rounds in said["debate", model].items():
            points["level"].append((key % 3 * 5, plurality_is_right(rounds[-1])))
        for round in range(3):
            right = [plurality_is_right(r[round]) for r in said["debate", model].values()]
            points["round"].append((round + 1, fmean(right)))
    for name, observed in points.items():
        line = stats.linregress(*np.array(observed, float).T)
        _, slope, _ = rows(store.fit(f"accuracy ~ {name}", "arm=debate"))
        assert (slope["estimate"], slope["p"]) == pytest.approx((line.slope, line.pvalue), rel=1e-4)


@pytest.mark.parametrize("command", ["flips", "rounds", "audit", "cost", "influence"])
def test_where_gives_the_result_of_a_run_of_those_problems(study, store, command):
    own = {key: rounds for key, rounds in study[1]["debate", "m1"].items() if key % 2}
    record(store, "debate-m1", own, models=["m1"] * 3)
    options = {"adoption": True} if command == "influence" else {}
    narrowed = getattr(study[0], command)("debate-m1", where="subject = 'law'", **options)
    assert rows(narrowed) == rows(getattr(store, command)(**options))
