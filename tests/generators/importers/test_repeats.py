"""`released/` holds a table, the store that release 0.2.0 made of it, and that release's export."""

import shutil
from pathlib import Path

import pytest

from mad_store.db.handle import Handle
from tests.generators.importers.found import read

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def old(store):
    shutil.copytree(RELEASED / "runs.mad", store.path)
    return {path: path.read_bytes() for path in store.path.rglob("*") if path.is_file()}


@pytest.mark.parametrize("file", ["table.jsonl", "export.csv"])
def test_the_same_file_adds_nothing(mad, store, old, file):
    result = mad("import", RELEASED / file, "--format", "json")
    assert [row["added"] for row in result.rows] == [False]
    assert {path: path.read_bytes() for path in store.path.rglob("*") if path.is_file()} == old
    assert ("without labels" in result.err) == (file == "table.jsonl")


@pytest.mark.parametrize(("was", "now"), [('"gold": "Yes"', '"gold": "No"'), ("So,", "Thus,")])
def test_a_file_that_changed_is_refused(mad, old, tmp_path, was, now):
    (tmp_path / "table.jsonl").write_text((RELEASED / "table.jsonl").read_text().replace(was, now))
    result = mad("import", tmp_path / "table.jsonl")
    assert result.code == 2 and "differs" in result.err


def test_its_export_comes_back_as_it_was_stored(store, old):
    found = read(RELEASED / "export.csv")
    for table in ("problems", "turns", "parses"):
        assert getattr(found, table) == list(Handle(store.path).events(table, ["table"]))
