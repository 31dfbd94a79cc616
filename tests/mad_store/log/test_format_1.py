"""A store that release 0.1.0 wrote. It is never regenerated: every later release must open it whole."""

import shutil
from pathlib import Path

import pytest

from mad_store import Store
from mad_store.db.handle import fetch_all
from tests.transcripts import expected, stored, text, write


@pytest.fixture
def old(tmp_path):
    return Store(shutil.copytree(Path(__file__).parents[2] / "stores" / "format-1.mad", tmp_path / "old"))


def rows(store, query):
    return [tuple(row.values()) for row in fetch_all(store.sql(query))]


@pytest.mark.parametrize("compacted", [False, True])
def test_every_event_is_there(old, compacted):
    if compacted:
        old.compact()
    assert old.verify().count().execute() == 0
    assert rows(old, "SELECT run, status, turns, team, tags FROM runs ORDER BY run") == [
        ("crashed", "partial", 3, "m", {"arm": "debate"}),
        ("debate", "complete", 8, "m", {"arm": "debate", "note": "naïve"}),
        ("ensemble", "complete", 3, "a+a+b", {}),
        ("essay", "complete", 1, "a", {}),
        ("samples", "complete", 3, "a+a+b", {}),
    ]
    columns = (
        "persona, temperature, answer, correct, overflow, truncated, prompt_tokens, reasoning, confidence"
    )
    assert rows(old, f"SELECT {columns} FROM turns WHERE run = 'samples' ORDER BY agent") == [
        (None, 0.5, "A", True, False, False, 12, "Not the Sun.", 0.5),
        ("a sceptic", 1.0, None, False, False, True, 15, None, None),
        (None, 1.0, None, False, True, False, 70, None, None),
    ]
    assert rows(old, "SELECT question, choices, gold, meta FROM problems WHERE kind = 'choice'") == [
        ("Which is a planet?", ["Mars", "Sun"], "A", {"subject": "sky"})
    ]
    assert rows(old, "SELECT judge, claim, label FROM verdicts") == [
        ("j", "Mars is a red planet", "supported")
    ]
    assert rows(old, "SELECT DISTINCT parser, answer FROM turns WHERE run = 'debate'") == [("threes", "3")]
    assert old.vote("debate", parser="mad-1").correct.to_list() == [0]
    assert fetch_all(old.retract()) == [{"run": "withdrawn", "reason": "a pilot"}]
    [*_, last] = old.show("debate", "1", prompts=True).messages.to_list()
    heard = [text("debate", "1", agent, 1) for agent in (0, 1)]
    assert list(last) == [{"role": "user", "content": "\n".join(["Think again.", *heard])}]


def test_its_crashed_run_resumes_and_pairs_with_new_ones(old):
    assert write(old, "crashed", [0]) == [("crashed", "0", 1, 2)]
    keys = write(old, "new", range(2))
    assert stored(old).items() >= expected(keys).items()
    assert old.diff("debate", "new").paired.to_list() == [2]
