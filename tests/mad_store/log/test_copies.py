"""One copy of a store put over another."""

import itertools
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from mad_store import DamageError, MadError, Store
from mad_store.log import divergence, manifest, owners
from mad_store.log.snapshot import Log
from tests.transcripts import expected, fill, recording, stored, text, write

STORES = Path(__file__).parents[2] / "stores"


def copy(source, target):
    shutil.copytree(source.path, target.path, dirs_exist_ok=True)


@pytest.fixture
def laptop(store, tmp_path):
    """A copy of `store`, taken when that held one run."""
    write(store, "old")
    copy(store, laptop := Store(tmp_path / "laptop"))
    return laptop


def level(a, b, lead=0):
    """Commit nothing until `a` is `lead` manifests ahead of `b`."""
    while gap := manifest.newest(a.path) - manifest.newest(b.path) - lead:
        manifest.commit((b if gap > 0 else a).path, lambda listed: listed)


def united(store):
    with pytest.raises(DamageError, match="two histories"):
        stored(store)
    store.merge()
    assert store.verify().count().execute() == 0
    assert {f"data/{path.name}" for path in store.path.glob("data/*")} <= manifest.load(store.path).names()
    return stored(store)


def unlike(*key):
    return "On second thought:\n" + text(*key)


@pytest.mark.parametrize("lead", [-5, -1, 0, 1, 5])
def test_both_histories_are_kept_and_one_command_unites_them(store, laptop, mad, lead):
    keys = [*stored(store), *write(store, "cluster"), *write(laptop, "laptop")]
    laptop.tag("old", {"seen": "yes"})
    (store if lead % 2 else laptop).compact()
    level(store, laptop, lead)
    copy(laptop, store)
    for path in store.path.rglob("*"):
        os.utime(path, (time.time() - 10 * 86400,) * 2)
    before = set(store.path.rglob("*"))
    for command in (["runs"], ["tag", "old", "--tag", "k=v"], ["compact"]):
        result = mad(*command)
        assert (result.code, "mad merge" in result.err) == (2, True)
    assert mad("verify").code == 1
    assert set(store.path.rglob("*")) == before
    assert united(store) == expected(keys)
    assert store.runs("seen=yes").run.to_list() == ["old"]
    copy(laptop, store)
    assert mad("merge", "--format", "json").rows == []
    assert stored(store) == expected(keys)


def test_copies_that_release_0_2_0_made_are_united(store):
    """Each gained a run. Their manifests had one number, so only the files tell of one."""
    shutil.copytree(STORES / "overwritten.mad", store.path)
    assert united(store) == expected(
        itertools.product(["old", "cluster", "laptop"], ["0"], range(2), range(1, 3))
    )


@pytest.mark.parametrize("lead", [0, 3])
def test_git_pull_with_conflicts_and_deleted_files(store, tmp_path, lead):
    def git(side, *args):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        alone = {"GIT_CONFIG_GLOBAL": os.devnull, "PATH": os.environ["PATH"]}
        subprocess.run(["git", *who, "-C", side.path, *args], capture_output=True, env=alone, check=False)

    def commit(side):
        git(side, "add", "-A")
        git(side, "commit", "-m", "Add runs")

    keys = write(store, "old")
    git(store, "init")
    commit(store)
    copy(store, laptop := Store(tmp_path / "laptop"))
    keys += write(store, "cluster") + write(laptop, "laptop")
    laptop.compact()
    level(store, laptop, lead)
    commit(store)
    commit(laptop)
    git(store, "pull", "--no-rebase", laptop.path)
    assert united(store) == expected(keys)


def test_a_mirror_that_only_fell_behind_is_no_second_history(store, laptop, monkeypatch):
    keys = list(stored(store))
    with recording(store, "live") as recorder:
        for key in fill(recorder, "live", [0]):
            recorder.flush()
            keys.append(key)
            copy(store, laptop)
    store.compact()
    copy(store, laptop)
    with monkeypatch.context() as patch:
        patch.setattr(divergence, "needed", None)  # The manifest knows the leftovers, so none is read.
        assert stored(laptop) == expected(keys)
    manifest.commit(laptop.path, lambda listed: replace(listed, superseded=""))  # As 0.2.0 wrote it.
    assert stored(laptop) == expected(keys)
    laptop.compact()
    assert len(list(laptop.path.glob("[dj]*/*"))) == len(manifest.load(laptop.path).parts)


@pytest.mark.parametrize("lead", [-3, 3])
@pytest.mark.parametrize("sealed", [False, True])
def test_a_journal_that_went_on_in_one_copy(store, tmp_path, monkeypatch, lead, sealed):
    laptop, cluster = Store(tmp_path / "laptop"), Store(tmp_path / "cluster")
    with recording(store, "live") as recorder:
        keys = list(fill(recorder, "live", [0]))
        recorder.flush()
        copy(store, laptop)
        keys += fill(recorder, "live", [1])
        recorder.flush()
        copy(store, cluster)
    monkeypatch.setattr(owners, "is_gone", lambda *_: sealed)
    keys += write(laptop, "laptop")
    cluster = cluster if sealed else store
    level(cluster, laptop, lead)
    copy(cluster, laptop)
    assert united(laptop) == expected(keys)


def test_a_writer_mends_a_journal_that_an_older_copy_replaced(store, tmp_path):
    laptop = Store(tmp_path / "laptop")
    with recording(store, "live") as recorder:
        keys = list(fill(recorder, "live", [0]))
        recorder.flush()
        copy(store, laptop)
        keys += fill(recorder, "live", [1])
        recorder.flush()
        copy(laptop, store)
    assert stored(store) == expected(keys)


def test_a_running_writer_deletes_nothing_of_the_other_history(store, laptop):
    keys = [*stored(store), *write(laptop, "laptop")]
    level(store, laptop, 5)
    with recording(store, "live") as recorder:
        copy(laptop, store)
        keys += fill(recorder, "live", [0])
    assert united(store) == expected(keys)


def test_two_runs_of_one_name_are_both_kept(store, laptop, mad):
    ours, theirs = write(store, "pilot"), write(laptop, "pilot", text=unlike)
    level(store, laptop, 3)
    copy(laptop, store)
    assert '"pilot-2"' in mad("merge").err
    turns = stored(store)
    assert turns.items() >= expected(ours).items()
    assert {key[1:]: said for key, said in turns.items() if key[0] == "pilot-2"} == {
        key[1:]: unlike(*key) for key in theirs
    }
    assert store.verify().count().execute() == 0


def test_a_run_that_both_copies_resumed_keeps_its_common_start_as_copies(store, tmp_path):
    with recording(store, "run") as recorder:
        common = list(itertools.islice(fill(recorder, "run", range(2)), 6))
    copy(store, laptop := Store(tmp_path / "laptop"))
    write(store, "run", range(2))
    theirs = write(laptop, "run", range(2), text=unlike)
    level(store, laptop, 3)
    copy(laptop, store)
    united(store)
    turns = list(Log(store.path).snapshot().events("turns", ["run-2"]))
    assert [(turn.completion, turn.origin) for turn in turns] == [
        *((text(*key), "run") for key in common),
        *((unlike(*key), None) for key in theirs),
    ]


@pytest.mark.parametrize("harm", ["cut", "missing"])
def test_a_copy_that_stopped_half_way_is_not_united(store, laptop, harm):
    keys = [*stored(store), *write(laptop, "laptop")]
    level(store, laptop, 3)
    known = set(store.path.glob("data/*"))
    copy(laptop, store)
    [path] = set(store.path.glob("data/runs-*")) - known
    path.write_bytes(path.read_bytes()[:100]) if harm == "cut" else path.unlink()
    with pytest.raises(MadError, match="Copy it again"):
        store.merge()
    copy(laptop, store)
    assert united(store) == expected(keys)
