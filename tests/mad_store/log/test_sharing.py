"""Several writers, compactors and readers on one store."""

import contextlib
import errno
import os
import time

import pytest

from mad_store import MadError, Store
from mad_store.db.handle import Handle
from mad_store.log import manifest, owners, snapshot, staging
from tests.transcripts import expected, fill, recording, stored, write


def test_a_successor_stops_the_writer_before_it(store):
    with pytest.raises(MadError, match="took over run"), recording(store, "run") as old:
        turns = fill(old, "run", [0], text=lambda *_: "old")
        first = next(turns)
        old.flush()
        rest = write(Store(store.path), "run", [0])
        next(turns)
        old.flush()
    assert stored(store) == {first: "old"} | expected(rest)


@pytest.mark.parametrize(
    ("scope", "shard", "fenced"),
    [("turns", (1, 2), False), ("judge", (0, 2), False), ("turns", (0, 2), True), ("turns", (1, 3), True)],
)
def test_only_claims_that_can_overlap_fence(store, scope, shard, fenced):
    write(store, "run")
    with (
        Handle(store.path).writer([], ["run"], shard=(0, 2)),
        Handle(store.path).writer([], ["run"], scope=scope, shard=shard),
    ):
        assert len(manifest.load(store.path).journals) == (1 if fenced else 2)


def test_compaction_leaves_a_live_writer_alone(store):
    with recording(store, "run") as recorder:
        keys = [key for key in fill(recorder, "run", [0]) if store.compact() is not None]
    assert stored(store) == expected(keys)


def test_another_machines_writer_is_gone_only_after_a_long_silence(tmp_path):
    assert not owners.is_gone("elsewhere-1", tmp_path, 600)
    os.utime(tmp_path, (time.time() - 700,) * 2)
    assert owners.is_gone("elsewhere-1", tmp_path, 600)
    assert not owners.is_gone(owners.me(), tmp_path, 600)


def test_a_stalled_writer_cannot_publish_a_freed_number(store, monkeypatch):
    write(store, "first")
    link = os.link

    def stall(draft, target):
        monkeypatch.setattr(os, "link", link)
        for name in "abc":
            write(Store(store.path), name)
        assert not target.exists()
        link(draft, target)

    monkeypatch.setattr(os, "link", stall)
    store.tag("first", {"late": "yes"})
    assert store.scope("late=yes").names == ["first"]
    assert store.scope().names == ["a", "b", "c", "first"]


def test_a_lazy_table_outlives_a_compaction_and_a_selection_keeps_its_runs(store):
    write(store, "a")
    everything, selected = store.turns.count(), store.scope().turns.count()
    other = Store(store.path)
    write(other, "b")
    other.compact()
    assert (everything.execute(), selected.execute()) == (24, 12)


def test_small_files_are_compacted_unasked(store):
    keys = [key for run in range(20) for key in write(store, f"run-{run}", [0])]
    assert len(list(store.path.glob("data/turns-*"))) < 8
    assert stored(store) == expected(keys)


def test_writers_that_stay_open_leave_few_files(store):
    with contextlib.ExitStack() as open_writers:
        for place in range(30):
            open_writers.enter_context(recording(store, f"run{place}"))
        listed = manifest.load(store.path)
        assert len(listed.journals) == 30
        assert sum(part.table == "runs" for part in listed.parts) < 8
        assert store.runs().count().execute() == 30


def test_a_store_that_cannot_be_written_is_named(store, monkeypatch):
    write(store, "run")

    def refuse(path, *_):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(OSError, match="nothing can be stored here") as caught:
        store.tag("run", {"late": "yes"})
    assert caught.value.filename == str(store.path)


def test_large_retired_files_wait_out_the_grace_period(store, monkeypatch):
    monkeypatch.setattr(staging, "SMALL", 0)
    monkeypatch.setattr(snapshot, "SMALL", 0)
    write(store, "a")
    write(store, "b")
    reading = Handle(store.path).events("turns", ["a", "b"])
    store.compact()
    assert len(list(reading)) == 24
    later = time.time() + staging.GRACE + 1
    monkeypatch.setattr(time, "time", lambda: later)
    store.compact()
    assert len(list(store.path.glob("data/turns-*"))) == 1


def test_a_folder_of_the_users_is_not_made_a_store(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(MadError, match="not a store"):
        write(Store(tmp_path), "run")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_link_that_succeeded_but_reports_failure_is_not_made_twice(store, monkeypatch):
    """NFS repeats a call whose reply was lost. Meanwhile the next commit has pruned the draft."""
    write(store, "first")
    link = os.link

    def repeat(draft, target):
        monkeypatch.setattr(os, "link", link)
        link(draft, target)
        manifest.commit(store.path, lambda listed: listed)
        link(draft, target)

    monkeypatch.setattr(os, "link", repeat)
    store.tag("first", {"late": "yes"})
    assert store.verify().count().execute() == 0


def test_a_filesystem_without_hard_links_is_named_as_the_cause(store, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(MadError, match="hard links"):
        write(store, "run")


def test_a_file_managers_litter_does_not_stop_a_compaction(store):
    keys = write(store, "run")
    for folder in ("", "data", "journals", "manifests", "staging"):
        (store.path / folder / ".DS_Store").touch()
    store.compact()
    assert stored(store) == expected(keys)


def test_a_writer_loads_no_journal_of_another_run(store):
    with recording(store, "busy") as recorder:
        next(fill(recorder, "busy", [0]))
        recorder.flush()
        other = Store(store.path)
        write(other, "quiet")
        assert "busy" not in other._handle.log._last.counts("turns")
        assert len(stored(other)) == 13
