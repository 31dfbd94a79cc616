"""Real processes, killed or starved of disk."""

import itertools
import multiprocessing
import os
import random
import resource
import signal
import time

import pytest

from mad_store import MadError, Store
from mad_store.log import compaction, writer
from tests.transcripts import expected, fill, recording, stored, text, write


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [__name__, "pandas", "mad_store.log.merging", "mad_store.generators.recording.recorder"]
    )
    return context


def churn(path, run, pipe, openings=None):
    """Append, rotate, seal and compact without pause, and report each acknowledged turn."""
    writer._FULL, compaction._FAN_IN = 30_000, 3
    store = Store(path)
    pipe.send([])
    for _ in range(openings) if openings else itertools.count():
        with recording(store, run) as recorder:
            turns = fill(recorder, run, itertools.count())
            for size in (1, 3, 2, 5, 1, 2):
                keys = list(itertools.islice(turns, size))
                recorder.flush()
                pipe.send(keys)


def drain(pipe):
    keys = []
    while True:
        try:
            keys += pipe.recv()
        except (EOFError, OSError):
            return keys


def start(processes, target, *args, **options):
    ours, theirs = processes.Pipe(duplex=False)
    child = processes.Process(target=target, args=(*args, theirs), kwargs=options)
    child.start()
    theirs.close()
    return child, ours


def test_kills_at_any_moment_lose_and_duplicate_nothing(store, processes):
    chance = random.Random(0)
    acknowledged = write(store, "first")
    for kill in range(24):
        child, pipe = start(processes, churn, store.path, f"run-{kill % 4}")
        pipe.recv()
        time.sleep(chance.uniform(0, 0.25))
        os.kill(child.pid, signal.SIGKILL)
        acknowledged += drain(pipe)
        child.join()
        assert child.exitcode == -signal.SIGKILL
    turns = stored(store)
    assert len(acknowledged) == len(set(acknowledged)) > 20
    assert turns.keys() >= set(acknowledged)
    assert turns == expected(turns)
    assert store.verify().count().execute() == 0
    store.compact()
    assert stored(store) == turns
    assert not list(store.path.glob("staging/*"))


def test_four_writers_beside_a_compactor_and_a_reader(store, processes):
    children = [start(processes, churn, store.path, f"run-{place}", openings=3) for place in range(4)]
    acknowledged = [key for _, pipe in children for _ in range(2) for key in pipe.recv()]
    seen = {}
    while any(child.is_alive() for child, _ in children):
        store.compact()
        now = stored(store)
        assert now.items() >= seen.items()
        seen = now
    acknowledged += [key for _, pipe in children for key in drain(pipe)]
    assert [child.exitcode for child, _ in children] == [0] * 4
    assert len(acknowledged) == 4 * 3 * 14
    assert stored(store) == expected(acknowledged)


def starve(path, pipe, limit):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    with pytest.raises((MadError, OSError), match="too large"), recording(Store(path), "run") as recorder:
        for key in fill(recorder, "run", itertools.count()):
            recorder.flush()
            pipe.send([key])


@pytest.mark.parametrize("limit", [5, 3_000, 20_000])
def test_a_full_disk_keeps_what_was_acknowledged_and_resumes(store, processes, limit):
    before = write(store, "first")
    child, pipe = start(processes, starve, store.path, limit=limit)
    acknowledged = drain(pipe)
    child.join()
    assert child.exitcode == 0
    assert stored(store).keys() >= {*before, *acknowledged}
    resumed = write(store, "run", range(10))
    assert not set(resumed) & set(acknowledged)
    assert len(stored(store)) == len(before) + 40


def linger(path, pipe):
    with recording(Store(path), "run") as recorder:
        pipe.send([next(fill(recorder, "run", [0]))])
        time.sleep(60)


def test_a_turn_reaches_the_disk_without_a_flush(store, processes):
    child, pipe = start(processes, linger, store.path)
    [key] = pipe.recv()
    while not stored(store):
        assert child.is_alive()
    child.kill()
    child.join()
    assert stored(store) == {key: text(*key)}
