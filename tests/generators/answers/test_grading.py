"""Grading as users meet it: in imports, with their own kinds, and in stores of release 0.2.0."""

import json
import shutil
from pathlib import Path

import pytest

from mad_store import Store
from mad_store.generators.answers import kinds
from mad_store.schemas.errors import MadError
from tests import old_maths

CASES = Path(__file__).with_name("cases")


def column(store, query):
    return store.sql(query).to_pandas().iloc[:, 0].tolist()


def test_every_verdict(store):
    store.import_(CASES / "verdicts.jsonl")
    rows = map(json.loads, (CASES / "verdicts.jsonl").read_text().split("\n")[:-1])
    right = {row["problem"] for row in rows if row["expected"]}
    assert set(column(store, "SELECT problem FROM turns WHERE correct")) == right


def test_equal_answers_vote_together_whatever_the_gold(store):
    for name in ("equivalent_votes", "gold_leak", "gold_spacing", "roots_gold"):
        store.import_(CASES / f"{name}.jsonl")
    votes = "SELECT problem FROM votes WHERE run = 'equivalent_votes' AND correct ORDER BY 1"
    assert column(store, votes) == ["deg", "dfrac", "half", "yes"]
    assert (
        column(store, "SELECT answer FROM votes WHERE run LIKE '%gold-%' OR run = 'no-gold'")
        == ["2*sqrt(3)"] * 3
    )
    assert column(store, "SELECT correct FROM turns WHERE run = 'roots_gold'") == [True]
    assert store.diff("a", "b").to_pandas().paired.tolist() == [1]


ANAGRAM = "def letters(text):\n    return ''.join(sorted(text.lower()))\n"


def test_an_own_kind_grades_and_its_store_opens_without_it(mad, store, tmp_path, monkeypatch):
    (file := tmp_path / "mine.py").write_text(ANAGRAM)
    with store.record("a", protocol="sample", models=["m"] * 3, rounds=1) as run:
        run.problem("p", question="An anagram of listen?", gold="Silent", kind=f"{file}:letters")
        for agent, word in enumerate(("lentil", "enlist", "Tinsel")):
            run.turn("p", agent, 1, f"The answer is {word}.")
    hidden = file.rename(tmp_path / "gone.py")
    for name in kinds.KINDS.keys() - kinds.BUILT_IN.keys():
        monkeypatch.delitem(kinds.KINDS, name)
    assert mad("vote", "--by-problem", "--format", "json").rows[0]["answer"] == "eilnst"
    assert "Tinsel" in mad("show", "a", "p").out
    kept = mad("reparse", "--format", "json")
    assert (kept.rows[0]["changed"], "--kind FILE.py:NAME" in kept.err) == (0, True)
    assert mad("reparse", "--kind", "exact", "--format", "json").rows[0]["accuracy"] == 0
    assert mad("reparse", "--kind", f"{hidden}:letters", "--format", "json").rows[0]["accuracy"] == 1


def test_a_kind_that_fails_names_the_text(store):
    with store.record("a", protocol="sample", models=["m"], rounds=1) as run:
        run.problem("p", gold="5", kind=int)
        with pytest.raises(MadError, match='int failed on "five": ValueError'):
            run.turn("p", 0, 1, "Answer: five")


@pytest.fixture
def old(store):
    shutil.copytree(Path(old_maths.__file__).with_name("stores") / "maths.mad", store.path)
    return Store(store.path)


def test_an_old_reading_of_maths_is_told_until_it_is_read_again(mad, old):
    before = mad("vote", "--format", "json")
    assert (before.rows[0]["correct"], "graded by its spelling" in before.err) == (3, True)
    assert "2 of the golds" in mad("reparse").err
    assert column(old, "SELECT DISTINCT correct = (agent > 0) FROM turns") == [True]
    after = mad("vote", "--format", "json")
    assert (after.rows[0]["correct"], after.err) == (len(old_maths.PROBLEMS), "")
    assert mad("vote", "--parser", "mad-2", "--format", "json").rows == before.rows


def test_old_golds_resume_and_pair(old):
    old_maths.record(old, "old", turns=False)
    old_maths.record(old, "new")
    golds = old.scope("new").problems.to_pandas().set_index("gold").gold_text
    assert golds["1/3"] == r"\frac{1}{3}"
    assert old.diff("old", "new").to_pandas().paired.tolist() == [len(old_maths.PROBLEMS)]
    with old.record("old", protocol="sample", models=["m"] * 3, rounds=1) as run, pytest.raises(MadError):
        run.problem("tiny", question="What is the tiny?", gold="1/129")


def test_golds_that_differ_in_spacing_pair(store):
    for name, gold in {"a": "New York", "b": "newyork"}.items():
        with store.record(name, protocol="sample", models=["m"], rounds=1) as run:
            run.problem("p", question="Where?", gold=gold)
            run.turn("p", 0, 1, "Answer: NEW YORK")
    assert store.diff("a", "b").to_pandas().delta.tolist() == [0]
