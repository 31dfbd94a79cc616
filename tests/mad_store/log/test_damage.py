"""Damage gives an error or the same result, never another result."""

import json
import random
import shutil

import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from mad_store import DamageError, MadError, Store
from mad_store.db.handle import Handle, fetch_all
from mad_store.log import journal, manifest, owners, snapshot
from tests.transcripts import expected, fill, recording, stored, write


@pytest.fixture
def crashed(store, tmp_path):
    """A sealed run, and a live one of four frames."""
    write(store, "sealed")
    with recording(store, "live") as recorder:
        for _ in fill(recorder, "live", [0]):
            recorder.flush()
        return shutil.copytree(store.path, tmp_path / "crashed")


def everything(path):
    store = Store(path)
    return stored(store), fetch_all(store.scope().runs), fetch_all(store.problems.order_by("question"))


def files(path):
    return sorted(file for file in path.rglob("*") if file.is_file())


def test_a_journal_cut_anywhere_leaves_a_readable_prefix(crashed):
    [path] = crashed.glob("journals/*")
    whole, counts = path.read_bytes(), []
    for size in sorted({*range(0, len(whole), 50), *range(30), *range(len(whole) - 30, len(whole) + 1)}):
        path.write_bytes(whole[:size])
        counts.append(len(journal.read([path]).get("turns", ())))
        if size % 6000 == 0:
            order = [("live", "0", 0, 1), ("live", "0", 1, 1), ("live", "0", 0, 2), ("live", "0", 1, 2)]
            assert {key for key in stored(crashed) if key[0] == "live"} == set(order[: counts[-1]])
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3, 4}


def test_a_flipped_bit_never_changes_a_result(crashed):
    chance, right, refused = random.Random(0), everything(crashed), 0
    for file in files(crashed) * 3:
        whole = file.read_bytes()
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        file.write_bytes(damaged)
        try:
            assert everything(crashed) == right
        except MadError:
            refused += 1
        file.write_bytes(whole)
    assert refused > 20


def test_a_missing_file_is_named_or_not_needed(crashed):
    right, unneeded = everything(crashed), set()
    for file in files(crashed):
        whole = file.read_bytes()
        file.unlink()
        try:
            assert everything(crashed) == right
            unneeded.add(file)
        except DamageError as error:
            assert file.name in str(error)
        file.write_bytes(whole)
    assert unneeded == {files(crashed / "manifests")[0]}


def test_data_without_a_manifest_is_not_an_empty_store(crashed):
    shutil.rmtree(crashed / "manifests")
    (crashed / "store.json").unlink()
    with pytest.raises(DamageError, match="manifests"):
        write(Store(crashed), "more")


def test_verify_names_the_file_and_its_runs(crashed, mad):
    assert mad("verify", "--store", crashed, "--format", "json").rows == []
    [turns], [live] = crashed.glob("data/turns-*"), crashed.glob("journals/*")
    for file in (turns, live):
        file.write_bytes(file.read_bytes().replace(b"\0\0", b"\0\1", 1))
    result = mad("verify", "--store", crashed, "--format", "json")
    assert result.code == 1
    assert {row["file"]: row["runs"] for row in json.loads(result.out)} == {
        f"data/{turns.name}": ["sealed"],
        f"journals/{live.name}": ["live"],
    }


def test_verify_finds_repeated_keys_and_wrong_hashes(store):
    write(store, "run", range(2))
    turns = list(Handle(store.path).events("turns", ["run"]))
    with Handle(store.path).writer([], ["run"]) as writer:
        writer.append(turns[0])
        writer.append(replace(turns[-1], round=3, prompt_hash="0" * 16))
    assert sorted(store.verify().fault.to_list()) == [
        'problem "0" has two turns for one agent and round',
        'problem "1" has a prompt that does not match its hash (agent 1, round 3)',
    ]


@pytest.mark.parametrize("prompts", [True, False])
def test_verify_finds_each_broken_reference_with_or_without_prompts(store, prompts):
    write(store, "sound", range(3))
    [start], problems, turns = (
        [replace(event, run="run") for event in Handle(store.path).events(table, ["sound"])]
        for table in ("runs", "problems", "turns")
    )
    turns = turns if prompts else [replace(turn, prompt=None) for turn in turns]
    Handle(store.path).ingest([start, *problems[:2]])
    with Handle(store.path).writer([], ["run"]) as writer:
        for event in (problems[0], *turns[1:], turns[len(turns) // 2]):
            writer.append(event)
    found = fetch_all(store.verify())
    assert {run for row in found for run in row["runs"]} == {"run"}
    assert {row["fault"].partition(" (agent")[0] for row in found} == {
        "the key ('run', '0') is stored twice",
        'problem "1" has two turns for one agent and round',
        'problem "2" has turns but was not posed',
        *['problem "0" has a prompt that quotes a missing turn'] * prompts,
    }


def test_a_query_checks_the_columns_that_it_reads_and_not_the_text(store, monkeypatch):
    monkeypatch.setattr(snapshot, "SMALL", 0)
    chance = random.Random(0)
    write(store, "run", text=lambda *_: chance.randbytes(60_000).hex() + " Answer: 3")
    [path] = store.path.glob("data/turns-*")
    group = pq.read_metadata(path).row_group(0)
    content = bytearray(path.read_bytes())
    content[group.column(group.num_columns - 1).data_page_offset + 100] ^= 1
    path.write_bytes(content)
    assert store.turns.correct.sum().execute() == 12
    with pytest.raises(DamageError, match=path.name):
        store.turns.completion.length().sum().execute()


@pytest.mark.parametrize("name", ["store.json", "manifests/*.json"])
def test_a_newer_format_is_refused_by_name(store, mad, name):
    write(store, "run")
    for file in store.path.glob(name):
        file.write_text(file.read_text().replace('"format":2', '"format":3'))
    result = mad("compact")
    assert result.code == 2
    assert "format 3" in result.err


def test_reading_writes_nothing(crashed):
    before = {file: file.stat().st_mtime_ns for file in (crashed, *crashed.rglob("*"))}
    assert stored(crashed) == expected(stored(crashed))
    assert len(stored(crashed)) == 16
    assert Store(crashed).verify().count().execute() == 0
    assert {file: file.stat().st_mtime_ns for file in (crashed, *crashed.rglob("*"))} == before


def test_a_copy_that_stopped_between_two_manifests_is_not_an_older_store(store):
    write(store, "run")
    store.retract("run")
    max(store.path.glob("manifests/*")).unlink()
    (store.path / "store.json").unlink()
    with pytest.raises(DamageError, match=r"store\.json is missing"):
        stored(store.path)
    assert store.verify().file.to_list() == ["store.json"]


def test_a_half_copied_store_is_not_written_to(crashed, store, monkeypatch):
    monkeypatch.setattr(owners, "is_gone", lambda *_: True)
    next(crashed.glob("journals/*")).unlink()
    before = files(crashed)
    with pytest.raises(DamageError, match="incomplete"):
        Store(crashed).merge(store.path)
    assert files(crashed) == before


def test_a_manifest_cannot_name_a_file_outside_the_store(store, tmp_path):
    write(store, "run")
    (tmp_path / "notes.txt").touch()
    manifest.commit(store.path, lambda listed: replace(listed, retired={"../notes.txt": 0.0}))
    with pytest.raises(DamageError, match="manifests"):
        store.tag("run", {"k": "v"})
    assert (tmp_path / "notes.txt").exists()
