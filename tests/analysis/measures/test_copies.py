"""A mean over runs that hold copies of each other's turns."""

import random
from statistics import fmean

import pytest
from scipy import stats

from mad_store import Store, metric
from tests.statistics_data import add_run, plurality_is_right, random_answers, rows


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """A parent and two forks, which copy its first round, and its first seat's second."""
    store, draw = Store(tmp_path_factory.mktemp("copies") / "s.mad"), random.Random(5)
    said = {"parent": random_answers(draw, [0.2] * 3, rounds=2)}
    add_run(store, "parent", said["parent"], tags={"arm": "a"})

    def origin(agent, round):
        return {"origin": "parent"} if round == 1 or agent == 0 else {}

    for name, arm in (("fork", "a"), ("control", "b")):
        new = random_answers(draw, [0.8] * 2)
        said[name] = {key: [first, last[0] + new[key][0]] for key, (first, last) in said["parent"].items()}
        add_run(store, name, said[name], tags={"arm": arm}, facts=origin)
    said["other"] = random_answers(draw, [0.9] * 3, rounds=2)
    add_run(store, "other", said["other"], tags={"arm": "a"})
    return store, said


@pytest.mark.parametrize("by", ["task,round", "arm,round"])
def test_a_copied_turn_counts_once_in_each_group_that_holds_it(family, by):
    store, said = family
    for row in rows(store.measure(metric=["turn_accuracy", "accuracy"], by=by)):
        runs = {"a": ["parent", "fork", "other"], "b": ["control"], None: list(said)}[row.get("arm")]
        round, by_problem = row["round"], []
        for key in range(20):
            distinct = {}
            for run in runs:
                letters, first = said[run][key][round - 1], "other" if run == "other" else "parent"
                if row["metric"] == "accuracy":
                    distinct[first if round == 1 else run] = plurality_is_right(letters)
                else:
                    for agent, letter in enumerate(letters):
                        distinct[first if round == 1 or agent == 0 else run, agent] = letter == "A"
            by_problem.append(fmean(distinct.values()))
        assert (row["problems"], row["value"]) == (20 * len(runs), pytest.approx(fmean(by_problem)))
        if len(runs) > 1:
            interval = stats.ttest_1samp(by_problem, 0).confidence_interval()
            assert (row["ci_low"], row["ci_high"]) == pytest.approx(interval)


@pytest.mark.parametrize("name", ["unanimity", "flip_rate", "conformity", "words"])
def test_a_whole_copy_changes_no_mean(store, name):
    said = {run: random_answers(random.Random(run), [0.5] * 3, rounds=2) for run in ("first", "second")}
    for run, answers in said.items():
        add_run(store, run, answers)
    add_run(store, "third", said["first"], facts=lambda *_: {"origin": "first"})
    [alone], [pooled] = (rows(store.measure(runs, metric=name, by="task")) for runs in (list(said), None))
    assert pooled == pytest.approx(alone | {"problems": pooled["problems"]})


def test_turns_that_are_no_ballots_are_not_taken_for_copies(store):
    def drafts(scope):
        return scope.sql("SELECT run, problem, agent, round, correct AS value FROM turns WHERE NOT ballot")

    def drafting(agent, round):
        return {"ballot": agent == 0} | ({"origin": "gone"} if agent == 0 else {})

    add_run(store, "one", {1: ["AA"], 2: ["AB"]}, facts=drafting)
    add_run(store, "other", {1: ["AA"]}, facts=drafting)
    assert rows(store.measure(metric=drafts, by="task"))[0]["value"] == pytest.approx(2 / 3)


def test_a_copy_costs_in_full_in_every_run(store):
    add_run(store, "small", {1: ["A"]})
    add_run(store, "copy", {1: ["A"]}, facts=lambda *_: {"origin": "small"})
    add_run(store, "large", {1: ["AAAA"]})
    assert rows(store.measure(metric="generations", by="task"))[0]["value"] == (1 + 1 + 4) / 3


def test_a_metric_of_whole_runs_counts_a_copied_run_once(family):
    @metric(options=("round",))
    def right(scope):
        return scope.sql("SELECT run, avg(correct::INT) AS value FROM turns WHERE round = 1 GROUP BY run")

    store, said = family
    shares = [fmean(first.count("A") / 3 for first, _ in said[run].values()) for run in ("parent", "other")]
    assert rows(store.measure(metric=right, by="task", round=1))[0]["value"] == pytest.approx(fmean(shares))
