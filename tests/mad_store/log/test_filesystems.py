"""NFS, macOS, and a store that a group shares."""

import errno
import fcntl
import itertools
import os
import re
import stat
import time
from pathlib import Path

import pytest

from mad_store import MadError, Store
from mad_store.log import manifest, snapshot
from tests.transcripts import expected, fill, recording, stored, write


@pytest.mark.parametrize(("owner", "call"), [(Path, "open"), (os, "listdir"), (os, "link"), (Path, "unlink")])
def test_a_stale_handle_is_tried_again(store, monkeypatch, owner, call):
    keys = write(store, "first")
    real, turns = getattr(owner, call), {}

    def stale(path, *args, **options):
        old = str(path).startswith(str(store.path)) and args[:1] != ("xb",)
        if old and next(turns.setdefault(path, itertools.cycle([True, False]))):
            raise OSError(errno.ESTALE, "Stale file handle", str(path))
        return real(path, *args, **options)

    monkeypatch.setattr(owner, call, stale)
    monkeypatch.setattr(snapshot, "SMALL", 0)
    keys += write(store, "second", [0])
    store.compact()
    assert stored(store.path) == expected(keys)
    assert turns


@pytest.mark.parametrize("supported", [True, False])
def test_macos_is_asked_to_empty_the_drives_cache(store, monkeypatch, supported):
    asked = {"full": 0, "plain": 0}

    def full(_, command):
        assert command == 51
        asked["full"] += 1
        if not supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full)
    monkeypatch.setattr(os, "fsync", lambda _: asked.update(plain=asked["plain"] + 1))
    write(store, "run", [0])
    assert asked["full"] > 5
    assert asked["plain"] == (0 if supported else asked["full"])


@pytest.mark.parametrize(("folder", "rights"), [(0o2770, 0o060), (0o755, 0)])
def test_a_store_in_a_groups_folder_is_the_groups_under_any_umask(tmp_path, folder, rights):
    tmp_path.chmod(folder)
    store, before = Store(tmp_path / "runs.mad"), os.umask(0o077)
    try:
        write(store, "sealed")
        with recording(store, "live") as recorder:
            list(fill(recorder, "live", [0]))
            modes = {path: path.stat().st_mode for path in tmp_path.rglob("*")}
    finally:
        os.umask(before)
    assert {mode & 0o077 for mode in modes.values() if stat.S_ISREG(mode)} == {rights}
    assert {mode & 0o077 for mode in modes.values() if stat.S_ISDIR(mode)} == {rights and 0o070}


@pytest.mark.parametrize("paused", ["compaction", "sealing"])
def test_a_write_that_is_paused_for_days_destroys_nothing(store, monkeypatch, paused):
    """It sleeps just before it publishes, and a writer on another machine clears its files away."""
    keys = write(store, "a") + write(store, "b")
    link, now, known = os.link, time.time, {path.stem for path in store.path.glob("data/*")}

    def sleep(draft, target):
        if set(re.findall(r"turns-\w+", draft.read_text())) - known:
            monkeypatch.setattr(os, "link", link)
            with monkeypatch.context() as elsewhere:
                elsewhere.setattr(time, "time", lambda: now() + 2 * 86400)
                elsewhere.setattr("mad_store.log.owners._host", lambda: "elsewhere")
                elsewhere.setattr("mad_store.log.compaction.seal_abandoned", lambda _: None)
                Store(store.path).tag("a", {"late": "yes"})
        link(draft, target)

    if paused == "compaction":
        monkeypatch.setattr(os, "link", sleep)
        with pytest.raises((MadError, OSError), match="paused"):
            store.compact()
    else:
        with recording(store, "c") as recorder:
            keys += fill(recorder, "c", [0])
            monkeypatch.setattr(os, "link", sleep)
        assert manifest.load(store.path).journals
    assert stored(store) == expected(keys)
    assert store.verify().count().execute() == 0
