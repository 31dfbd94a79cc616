"""`released_runs.json` holds the names and digests that release 0.2.0 gave. It is never regenerated."""

import json
import shutil
import subprocess
import sys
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


LATER_RELEASE = """
import importlib.util, pathlib, re, sys, pytest

spec = importlib.util.find_spec("mad_store.schemas.events")
assert spec.name not in sys.modules
events = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
source = pathlib.Path(spec.origin).read_text()
for name in ("Seat", "RunStarted", "TurnTaken"):
    field = f'\\n    new_{name.lower()}: Annotated[int, doc("New.")] = 7\\n'
    source, found = re.subn(rf"(?s)(class {name}\\(.*?)\\n\\n\\n", rf"\\1{field}\\n\\n", source, count=1)
    assert found
exec(source, vars(events))
assert events.Seat().new_seat == 7

from mad_store.generators.protocols import prompts

prompts.TEMPLATES["new"] = prompts.KNOWN["new"] = "A new template."
sys.exit(pytest.main(["-qx", "-p", "no:cacheprovider", sys.argv[1]]))
"""


def test_they_resume_after_a_new_template_seat_field_and_turn_column():
    test = f"{__file__}::{test_runs_that_the_release_left_half_done_resume.__name__}"
    done = subprocess.run([sys.executable, "-c", LATER_RELEASE, test], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_reading_keeps_the_format_and_writing_raises_it(begun):
    def stated():
        return json.loads((begun.path / "store.json").read_text())["format"]

    begun.vote().execute()
    assert stated() == 1
    begun.tag("*", {"seen": "yes"})
    assert stated() == 2
