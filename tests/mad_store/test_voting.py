"""The voting and dynamics commands, as users type them."""

import re

import pytest

from mad_store.analysis.voting.rules import RULES
from mad_store.generators.recording.events import Problem
from tests.plain_loops import assert_rows
from tests.random_stores import fill, written_run

JSON = ("--format", "json")


@pytest.fixture
def small(store):
    problems = {"p": ("A", "ABB", "ABC"), "q": ("B", "A--", "ABB"), "r": ("A", "BBA", "---")}
    return fill(store, [written_run("debate", "debate", ["a", "b", "c"], problems)])


def test_the_table_names_its_rule_and_shows_what_a_tie_gave_seat_0(small, mad):
    header, _, row = mad("vote").out.splitlines()
    shown = dict(zip(header.split(), row.split(), strict=True))
    assert shown.items() >= {"rule": "plurality", "accuracy": "66.7%", "accuracy_split": "44.4%"}.items()
    assert "accuracy_split" not in mad("vote", "--round", 1).out


def test_help_lists_every_rule(mad):
    assert all(re.search(rf" {name}[ (]", mad("vote", "--help").out) for name in RULES)


def test_totals_within_a_billionth_tie(store, mad):
    fill(store, [written_run("run", "sample", ["a", "b"], {"p": ("A", "AB")})])
    for step, expected in (("9e-10", {"answer": "A", "tie": True}), ("2e-9", {"answer": "B", "tie": False})):
        assert_rows(mad("vote", "--weight", f"1 + agent * {step}", "--by-problem", *JSON).rows, [expected])


def test_only_an_answer_with_a_ballot_wins_though_all_weights_are_negative(store, mad):
    fill(store, [written_run("run", "sample", ["a"] * 4, {"p": ("A", "-BBA")})])
    assert_rows(mad("vote", "--weight", "-1", "--by-problem", *JSON).rows, [{"answer": "A", "correct": True}])


def test_numbers_of_earlier_parsers_join_within_the_tolerance_and_no_further(store, mad):
    problems = {
        "near": ("3.3333", ["5", "3.33333", "3.3333"]),
        "edge": ("2", ["5", "2", "2.0001"]),
        "apart": ("2", ["5", "2", "2.00011"]),
        "huge": ("2", ["0.12345", "12345678901234567890", "12345678901234567891"]),
    }
    for name, parser in (("old", "mad-2"), ("new", None)):
        fill(store, [written_run(name, "sample", ["a"] * 3, problems, parser=parser)])
    assert mad("vote", "new", *JSON).rows[0]["ties"] == 4
    winners = {row["problem"]: row["answer"] for row in mad("vote", "old", "--by-problem", *JSON).rows}
    assert winners == {"near": "3.33333", "edge": "2", "apart": "5", "huge": "0.12345"}


def test_texts_that_differ_in_spacing_are_one_answer(store, mad):
    rounds = ["x", "x + 1", "x+1"], ["x", "x+1", "x + 1"]
    with store.record("words", models=["a"] * 3, rounds=2) as recorder:
        recorder.problem("p", gold="x + 1")
        for round, answers in enumerate(rounds, 1):
            for agent, answer in enumerate(answers):
                recorder.turn("p", agent, round, f"Answer: {answer}")
    [vote] = mad("vote", "--format", "json").rows
    assert (vote["correct"], vote["ties"]) == (1, 0)


def test_a_rule_from_a_file_beside_one_in_sql(small, mad, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("def accuracy(ballots):\n    return ballots.model == 'b'\n")
    rows = mad(
        "vote", "--rule", f"{file}:accuracy", "--rule", "Majority", "--weight", "agent = 0", *JSON
    ).rows
    expected = [("own accuracy", 1, -1 / 3), ("majority", 1, -1 / 3), ("weight(agent = 0)", 1, -1 / 3)]
    assert_rows(rows, [dict(zip(("rule", "correct", "delta"), row, strict=True)) for row in expected])


def test_runs_with_nothing_to_score_keep_their_rows(store, mad):
    essay = written_run("essay", "sample", ["a"], {"p": (None, "-")})
    essay.problems = [Problem(id="p", question="Ada Lovelace", reference="A mathematician.")]
    blind = written_run("blind", "sample", ["a"], {"p": (None, "A")})
    begun = written_run("begun", "debate", ["a", "a"], {"p": ("A", "AA", "A")}, complete=False)
    fill(store, [essay, blind, begun])
    nothing = {"correct": None, "accuracy": None}
    expected = [
        {"run": "begun", "problems": 0, "left_out": 1, "note": None, **nothing},
        {"run": "blind", "problems": 1, "no_gold": 1, **nothing},
        {"run": "essay", "problems": 0, "note": "no vote applies to essays", **nothing},
    ]
    assert_rows(mad("vote", *JSON).rows, expected)
    for command in ("rounds", "flips", "audit", "cost", "curve", "stopping"):
        assert {row["run"] for row in mad(command, *JSON).rows} == {"begun", "blind", "essay"}
    assert mad("audit", "essay", "--strict").code == 0


def test_unknown_overflow_fails_a_strict_audit(store, mad):
    run = written_run("run", "sample", ["a", "b"], {"p": ("A", "AB")})
    run.turns[0].overflow = None
    fill(store, [run])
    assert_rows(mad("audit", *JSON).rows, [{"overflowed": None, "unknown": 1, "passed": False}])
    assert mad("audit", "--strict").code == 1


def test_a_voter_without_skill_is_an_error_that_names_calibrate(store, mad):
    problems = {"p": ("A", "AB"), "q": ("A", "AB")}
    one = written_run("one", "sample", ["a", "b"], {"p": ("A", "BA")})
    other = written_run("other", "sample", ["a", "b"], {"z": ("A", "BA")})
    fill(store, [written_run("seq", "sequential", ["a", "b"], problems), one, other])
    for extra in ([], ["--calibrate", "one"]):
        result = mad("vote", "seq", "--rule", "accuracy", *extra)
        assert result.code == 2 and "--calibrate" in result.err
    for extra in (["--calibrate", "one", "--in-sample"], ["--calibrate", "other"]):
        assert_rows(mad("vote", "seq", "--rule", "accuracy", *extra, *JSON).rows, [{"correct": 0, "ties": 0}])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["vote", "--rule", "mode"], "Use one of: plurality"),
        (["vote", "--rule", "confidence"], "its confidence is not recorded"),
        (["vote", "--round", "3"], "rounds 1 to 2"),
        (["vote", "--round", "0"], "rounds 1 to 2"),
        (["vote", "--options", "1"], "at least 2"),
        (["vote", "--weight", ""], "not a single expression"),
        (["vote", "--weight", "1 +"], "not valid SQL"),
        (["vote", "--weight", "1; select 2"], "not a single expression"),
        (["vote", "--weight", "(select 1)"], "not a single expression"),
        (["vote", "--weight", "confidense"], "Try: confidence"),
        (["vote", "--weight", "sum(agent)"], "cannot be computed"),
        (["vote", "--weight", "unnest([1, 2])"], "not a single expression"),
        (["vote", "--weight", "model"], "cannot be computed"),
        (["vote", "--weight", "ln(agent)"], "cannot be computed"),
        (["vote", "--weight", "1 / agent"], "comes to inf"),
        (["rounds", "--rule", "majority", "--weight", "1"], "takes one rule"),
        (["vote", "--weight", "write_log('x')"], "not valid SQL"),
        (["vote", "--rule", "at-least"], "Write it as at-least(SHARE)"),
        (["vote", "--rule", "at-least(60)"], "at most 1"),
        (["vote", "--rule", "best-of(reward)"], 'No label "reward"'),
        (["vote", "--rule", "judge"], "there is none in debate"),
        (["vote", "--calibrate", "debate"], "--calibrate has no bearing on the rule plurality"),
        (["vote", "--rule", "log-odds", "--options", "4"], "--options has no bearing"),
        (["vote", "--round", "1", "--round", "2"], "given twice"),
        (["vote", "--where", "levl > 1"], 'no column "levl"'),
        (["vote", "--where", "false"], "keeps no problem"),
        (["vote", "--where", "true) or (true"], "not valid SQL"),
        (["vote", "--where", "true; copy (select 1) to 'x.csv'"], "not a single expression"),
        (["vote", "--where", "exists (from 'x.csv')"], "not a single expression"),
        (["vote", "--where", "question > 3"], "cannot be computed"),
        (["stopping", "--lead", "2"], "--lead has no bearing"),
        (["curve", "--k", "two"], "whole numbers"),
        (["stopping", "--agreement", "50"], "a share of the seats"),
        (["flips", "--by", "task"], "--by takes round"),
        (["influence"], "no solo run"),
        (["assemble", "--name", "x", "--model", "d"], "They hold: a, b, c"),
    ],
    ids=str,
)
def test_bad_input_gets_its_cause(small, mad, words, message):
    result = mad(*words)
    assert result.code == 2 and message in result.err, result.err


@pytest.mark.parametrize(
    ("body", "message"),
    [("return max(ballot.answer for ballot in ballots)", "line 2"), ("return ballots.answer", "not numbers")],
)
def test_a_faulty_python_rule_is_told_what_a_rule_is(small, mad, tmp_path, body, message):
    (tmp_path / "mine.py").write_text(f"def rule(ballots):\n    {body}\n")
    result = mad("vote", "--rule", f"{tmp_path}/mine.py:rule")
    assert result.code == 2 and message in result.err and "returns each one's weight" in result.err


@pytest.mark.shared
def test_the_published_accuracies_of_real_debates(data, mad):
    mad("import", *(data / "debates" / "slm_multiagent_debate").glob("gsm_Qwen3-0.6B_*.json"))
    assert [row["accuracy"] for row in mad("vote", *JSON).rows] == [0.85, 0.85, 0.9]
