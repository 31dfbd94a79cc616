import itertools
import math
import random
from statistics import mean

import pytest

from mad_store import Store
from mad_store.schemas.errors import MadError
from tests import plain_loops as plain
from tests.plain_loops import assert_rows, default_rule, rows_of, tokens
from tests.random_stores import fill, random_runs, written_run


def over_subsets(run, k, rule, ties):
    """The row for k, from a vote on every subset."""
    scores, spent = [], []
    inferred = plain.dawid_skene(run, 1, 10) if rule == "dawid-skene" else None
    for problem in (problem for problem in run.problems if plain.last_round(run, problem)):
        turns = [turn for turn in plain.turns_of(run, problem) if turn.unaided]
        weights = plain.weigher(rule, run, problem, inferred=inferred)
        weights = {turn.agent: weights(turn) for turn in turns if turn.answer}
        if subsets := list(itertools.combinations(turns, k)):
            votes = (
                plain.decide(one, k, problem, rule, ties, lambda t, w=weights: w[t.agent]) for one in subsets
            )
            scores.append(plain.average(vote["score"] for vote in votes))
            spent.append(tokens(turns) and mean(map(tokens, subsets)))
    row = {"run": run.name, "k": k, "problems": len(scores), "accuracy": plain.average(scores)}
    return scores and row | {"tokens": None if None in spent else float(mean(spent))}


@pytest.fixture(scope="module")
def lettered(tmp_path_factory):
    """Without near numbers, which a ballot outside a subset could chain."""
    runs = random_runs(6)
    for turn in (turn for run in runs for turn in run.turns if turn.answer in ("3.33333", "7.0001")):
        turn.answer, turn.correct = "99", turn.correct and False
    return fill(Store(tmp_path_factory.mktemp("curves") / "runs.mad"), runs), runs


@pytest.mark.parametrize(
    ("rule", "ties"),
    [
        *((rule, None) for rule in (None, "oracle", "at-least(0.5)", "confidence", "best-of(confidence)")),
        *((rule, None) for rule in ("log-odds", "dawid-skene")),
        ("plurality", "wrong"),
        ("majority", "first"),
        ("plurality", "first"),
    ],
)
def test_a_curve_is_the_mean_over_all_subsets(lettered, rule, ties):
    store, runs = lettered
    runs = [run for run in runs if run.name in ("debate", "sample") or rule in (None, "oracle")]
    expected = [
        row
        for run in runs
        for k in range(1, 7)
        if (row := over_subsets(run, k, rule or default_rule(run), ties or "split"))
    ]
    assert_rows(store.curve([run.name for run in runs], rule=rule, ties=ties), expected)


@pytest.mark.parametrize("by", [["run", "problem"], "problem_key"])
def test_a_rule_with_a_window_sees_only_the_subset(lettered, by):
    store, runs = lettered

    def most_confident(ballots):
        top = ballots.confidence.max(where=ballots.answer.notnull()).over(group_by=by)
        return ballots.confidence == top

    def by_window(run, k):
        def score(subset):
            parsed = [turn for turn in subset if turn.answer]
            top = [turn for turn in parsed if turn.confidence == max(one.confidence for one in parsed)]
            return plain.decide(top, k, problem, "plurality", "split")["score"]

        scores = []
        for problem in run.problems:
            scores.append(plain.average(map(score, itertools.combinations(plain.turns_of(run, problem), k))))
        return {"accuracy": plain.average(scores)}

    [run] = [run for run in runs if run.name == "sample"]
    assert_rows(store.curve("sample", rule=most_confident, k=[1, 3]), [by_window(run, k) for k in (1, 3)])


def test_a_rule_that_reads_other_problems_has_no_curve(lettered):
    store, _ = lettered

    def relative(by):
        def rule(ballots):
            rows = ballots.to_pandas()
            return rows.confidence / rows.groupby(by).confidence.transform("sum")

        return rule

    for rule in ({"rule": relative("model")}, {"weight": "confidence / sum(confidence) OVER ()"}):
        with pytest.raises(MadError, match="other problems"):
            store.curve("sample", k=[3], **rule)
    rows = rows_of(store.curve("sample", k=[3], rule=[relative("vote"), "confidence"]))
    assert rows[0]["accuracy"] == pytest.approx(rows[1]["accuracy"])


def test_sampled_subsets_are_within_a_fifth_of_a_point_and_pass_at_k_is_exact(store):
    rng = random.Random(2)
    problems = {str(n): ("A", "".join(rng.choices("AABCD-", k=30))) for n in range(12)}
    fill(store, [written_run("run", "sample", ["m"] * 30, problems)])
    rows = rows_of(store.curve(rule=["plurality", "oracle"], weight="1", k=[4, 9]))
    exact, ceiling, sampled = ([row["accuracy"] for row in rows[place : place + 2]] for place in (0, 2, 4))
    assert sampled == pytest.approx(exact, abs=0.002) and sampled != exact
    wrong = [30 - answers.count("A") for _, answers in problems.values()]
    assert ceiling == pytest.approx(
        [mean(1 - math.comb(n, k) / math.comb(30, k) for n in wrong) for k in (4, 9)]
    )


def test_the_last_point_is_the_vote_with_its_interval(lettered):
    store, _ = lettered
    [vote] = rows_of(store.vote("sample"))
    expected = {name: vote[name] for name in ("accuracy", "ci_low", "ci_high")}
    assert_rows(store.curve("sample", k=[6, 40], ties="first"), [expected])
    with pytest.raises(MadError, match="so many unaided seats"):
        store.curve("sample", k=[40])


@pytest.mark.shared
def test_qwens_published_figure(data, store):
    names = {"completion": "response", "problem": "idx", "gold": "gt", "answer": "pred", "correct": "score"}
    store.import_(sorted((data / "completions" / "qwen_math").glob("*.jsonl")), columns=names)
    assert_rows(store.curve(k=[8], rule="plurality", ties="first"), [{"accuracy": 0.93}])
