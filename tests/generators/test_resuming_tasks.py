"""Runs that release 0.2.0 began on files that are now read in another way."""

import shutil
from pathlib import Path

import pytest

from mad_store import Store
from mad_store.schemas.errors import MadError
from tests import old_tasks, released
from tests.scripted import script

# Of the runs as that release finishes them.
PINNED = {
    "test.jsonl": {"test-debate-2x2-small-9b5572": "2d9d7d9f72cf"},
    "dev.jsonl": {"dev-debate-2x2-small-8c9a45": "63ac5af42c11"},
    "aime.jsonl": {"aime-debate-2x2-small-7654a9": "99a8c60fcae9"},
    "read.jsonl": {"read-debate-2x2-small-ca4022": "03d859d0a79d"},
}


@pytest.fixture
def begun(tmp_path, monkeypatch):
    script(monkeypatch)
    return Store(shutil.copytree(Path(old_tasks.__file__).with_name("stores") / "tasks.mad", tmp_path / "s"))


@pytest.mark.parametrize("file", PINNED)
def test_they_resume_as_they_began(file, begun, tmp_path, caplog):
    runs = old_tasks.run(begun, file, tmp_path).run.to_list()
    assert {run: released.digest(begun, run) for run in runs} == PINNED[file]
    assert ("without its passages" in caplog.text) == (file == "read.jsonl")


def test_a_changed_file_is_still_refused(begun, tmp_path, monkeypatch):
    rows = [row | {"answer": not row["answer"]} for row in old_tasks.FILES["dev.jsonl"]]
    monkeypatch.setitem(old_tasks.FILES, "dev.jsonl", rows)
    with pytest.raises(MadError, match="other problems"):
        old_tasks.run(begun, "dev.jsonl", tmp_path)


def test_an_old_reading_is_told_where_questions_are_in_latex(begun, tmp_path, caplog):
    for file in PINNED:
        old_tasks.run(begun, file, tmp_path)
    begun.vote().execute()
    [note] = [message for message in caplog.messages if "graded by its spelling" in message]
    assert [file for file, [run] in PINNED.items() if run in note] == ["aime.jsonl"]
