"""`released_runs.json` holds the names and digests that release 0.2.0 gave. It is never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from mad_store import Store
from tests import released
from tests.scripted import script

PINNED = json.loads(Path(__file__).with_name("released_runs.json").read_text())


@pytest.fixture
def begun(tmp_path):
    return Store(shutil.copytree(Path(__file__).parents[1] / "stores" / "begun.mad", tmp_path / "begun"))


def digests(store, case, folder):
    return {run: released.digest(store, run) for run in released.start(store, case, folder).run.to_list()}


@pytest.mark.parametrize("case", PINNED)
def test_names_seeds_and_prompts_are_those_of_the_release(case, store, tmp_path, monkeypatch):
    script(monkeypatch)
    assert digests(store, case, tmp_path) == PINNED[case]


def test_runs_that_the_release_left_half_done_resume(begun, tmp_path, monkeypatch):
    engine = script(monkeypatch)
    before = begun.turns.filter(lambda turn: turn.origin.isnull()).count().execute()
    assert {case: digests(begun, case, tmp_path) for case in PINNED} == PINNED
    after = begun.turns.filter(lambda turn: turn.origin.isnull()).count().execute()
    assert 0 < len(engine.sent) == after - before
    assert set(begun.runs().status.to_list()) == {"complete"}
    assert begun.verify().count().execute() == 0


def test_reading_keeps_the_format_and_writing_raises_it(begun):
    def stated():
        return json.loads((begun.path / "store.json").read_text())["format"]

    begun.vote().execute()
    assert stated() == 1
    begun.tag("*", {"seen": "yes"})
    assert stated() == 2
