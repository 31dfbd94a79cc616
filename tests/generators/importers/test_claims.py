"""Whose verdicts count: ours, or the source's."""

from pathlib import Path

import pytest

from tests.generators.importers.formats import inspect_sample, vote_round, write_eval, write_jsonl
from tests.generators.importers.found import column, read

CASES = Path(__file__).with_name("cases")


def graded(problem, verdicts, **more):
    return [
        {
            "problem": problem,
            "agent": agent,
            "round": 1,
            "completion": f"def f(): return {name}",
            "correct": verdict,
        }
        | more
        for agent, (name, verdict) in enumerate(verdicts.items())
    ]


def test_without_golds_the_verdicts_score_and_the_table_says_whose(mad, tmp_path):
    rows = graded("p", {"x": "Wrong", "y": "Correct"}) + graded("q", {"x": True, "y": False})
    mad("import", write_jsonl(tmp_path / "t.jsonl", rows))
    result = mad("vote", "--ties", "first", "--format", "json")
    assert (result.rows[0]["problems"], result.rows[0]["correct"]) == (2, 1) and "source's" in result.err
    assert mad("sql", "select sum(correct::int) as n from turns", "--format", "json").rows == [{"n": 2}]


@pytest.mark.parametrize("more", [{}, {"answer": None}])
def test_right_and_wrong_turns_alike_are_ballots(tmp_path, more):
    found = read(write_jsonl(tmp_path / "t.jsonl", graded("p", {"x": False, "y": True}, **more)))
    assert len(set(column(found.parses, "answer")) - {None}) == 2


def test_beside_a_gold_the_verdict_is_kept_and_not_in_force(tmp_path):
    rows = graded("p", {"x": True}, completion="Answer: 3", gold=4)
    found = read(write_jsonl(tmp_path / "t.jsonl", rows))
    assert (found.parser, found.turns[0].correct, found.tags) == (None, False, {})
    assert column(found.parses, "parser", "answer", "correct") == [("source", "3", True)]
    found = read(write_jsonl(tmp_path / "t.jsonl", rows + graded("q", {"x": True})))
    assert [parse.problem for parse in found.parses if parse.parser == found.parser] == ["q"]


@pytest.mark.parametrize(
    ("scorer", "value", "parser"),
    [("match", "C", None), ("model_graded_qa", "C", "source"), ("verify", 1, "source"), ("f1", 0.4, None)],
)
def test_inspect_scorers_that_golds_cannot_repeat(tmp_path, scorer, value, parser):
    sample = inspect_sample(1, "About four.", scores={scorer: {"value": value, "answer": "About four."}})
    assert read(write_eval(tmp_path / "l.eval", [sample])).parser == parser


@pytest.mark.parametrize(("metric", "parser"), [("exact_match", None), ("pass@1", "source"), ("f1", None)])
def test_lm_eval_metrics_that_golds_cannot_repeat(tmp_path, metric, parser):
    line = {"doc_id": 0, "doc": {}, "target": "check(f)", "resps": [["pass"]], "filtered_resps": ["pass"]}
    found = read(write_jsonl(tmp_path / "s.jsonl", [line | {"metrics": [metric], metric: 1.0}]))
    assert (found.parser, found.parses[0].correct) == (parser, metric != "f1")


@pytest.mark.parametrize(("gold", "parser"), [(371.8, "source"), (372.0, None)])
def test_debate_or_votes_rounded_golds(tmp_path, gold, parser):
    found = read(write_jsonl(tmp_path / "h.jsonl", [{"0": vote_round(["It is 371.75"], [gold], gold)}]))
    assert (found.parser, found.parses[0].correct) == (parser, True)


@pytest.mark.parametrize(
    ("file", "golds", "correct"),
    [
        ("samples_interval.jsonl", ["[2,5]", "[3,6]", "(1,4)"], [True, False, True]),
        ("samples_soltarget.jsonl", ["2"], [True]),
        ("inspect_multi.json", ["A,C", "A,D"], [False, True]),
    ],
)
def test_targets_are_read_whole(file, golds, correct):
    found = read(CASES / file)
    assert [problem.gold.replace(" ", "") for problem in found.problems] == golds
    assert column(found.turns, "correct") == correct


def test_a_gold_with_a_comma_imports(tmp_path):
    rows = graded("p", {"x": None}, completion=r"\boxed{1, -2}", gold="-2,1")
    assert column(read(write_jsonl(tmp_path / "t.jsonl", rows)).turns, "correct") == [True]
