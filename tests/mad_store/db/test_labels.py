"""Labels as columns of turns, against a dict."""

import random
import shutil
from pathlib import Path

import pytest

from mad_store import Store
from mad_store.db.handle import Handle, fetch_all
from mad_store.log import parts
from mad_store.log.staging import Stage
from mad_store.schemas.events import ProblemPosed, RunStarted, Seat, TurnLabelled, TurnTaken

KEY = ("run", "problem", "round", "agent", "step")
NAMES = {"file_index": "number", "filename": "text", "whole": "number"}  # Two that DuckDB has a use for.


def transcript(run, chance):
    seats = (Seat(model="m"),) * 11
    yield RunStarted(
        run=run,
        task="t",
        protocol="debate",
        agents=11,
        rounds=2,
        seats=seats,
        irregular=True,
        rule="plurality",
    )
    for position, problem in enumerate(chance.sample(["1", "10", "9", "é", "Z", "😀", "～"], 3)):
        yield ProblemPosed(run=run, problem=problem, position=position, problem_key=problem, kind="number")
        for round, agent, step in sorted({tuple(map(chance.randrange, (2, 11, 2))) for _ in range(12)}):
            place = {"round": round + 1, "agent": agent, "step": step, "problem_key": problem}
            facts = {"parser": "p", "ballot": not step, "unaided": True, "empty": False, "words": 1}
            yield TurnTaken(run=run, problem=problem, completion="1", **place, **facts)


def seal(store, events):
    with Stage(store.path) as stage:
        stage.add(events)
        stage.commit(lambda listed: listed)


def check(store, keys, labels):
    """By SQL, and as votes read them."""
    expected = {key: tuple(labels[name].get(key) for name in NAMES) for key in keys}
    own = store.sql("FROM turns WHERE run != 'ensemble'")
    rows = [tuple(row.values()) for row in fetch_all(own.select(*KEY, *NAMES))]
    assert {row[:5]: row[5:] for row in rows} == expected
    high = fetch_all(own.filter(own.agent == 1, own.file_index > 0.5).select("whole"))
    wanted = [row[2] for key, row in expected.items() if key[3] == 1 and (row[0] or 0) > 0.5]
    assert sorted(map(str, wanted)) == sorted(str(row["whole"]) for row in high)
    frame = Handle(store.path).scope({key[0] for key in keys}).read(*KEY[1:], *NAMES)
    rows = [frame.row(place) for place in range(len(frame))]
    assert {tuple(map(row.get, KEY)): tuple(map(row.get, NAMES)) for row in rows} == expected


def test_whole_partial_and_scattered_labels_meet_their_turns(store, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_GROUP", 1500)  # Several row groups in each file.
    chance = random.Random(0)
    shutil.copytree(Path(__file__).parents[2] / "stores" / "format-1.mad", store.path)
    events = [event for run in ("b", "B", "é", "a") for event in transcript(run, chance)]
    late = [event for event in events if event.run in "bé" and getattr(event, "agent", 0) > 5]
    seal(store, [event for event in events if event not in late])
    seal(store, late)
    handle = Handle(store.path)
    keys = [
        tuple(getattr(turn, name) for name in KEY) for turn in handle.events("turns", handle.scope().names)
    ]
    labels = {
        "file_index": {key: chance.random() for key in chance.sample(keys, len(keys) // 2)},
        "filename": {key: chance.choice([None, "", "é" * chance.randrange(999)]) for key in keys[9:]},
        "whole": {key: chance.random() for key in keys if key[0] != "B"},
    }
    partial, texts, whole = (
        [
            TurnLabelled(**dict(zip(KEY, key, strict=True)), name=name, source="f", **{field: value})
            for key, value in labels[name].items()
        ]
        for name, field in NAMES.items()
    )
    seal(store, partial[::3] + whole)
    seal(store, texts[:40] + partial[1::3])
    with handle.writer((), sorted(handle.counts("runs")), scope="label:any") as writer:
        before = Handle(store.path).scope(["a", "b"]).turns
        for event in texts[40:] + partial[2::3]:
            writer.append(event)
        writer.flush()
        check(store, keys, labels)
    earlier = [event.number for event in partial[::3] + partial[1::3] if event.run in ("a", "b")]
    assert before.file_index.sum().execute() == pytest.approx(sum(earlier))
    store.compact()
    check(store, keys, labels)
    merged = Store(tmp_path / "merged.mad")
    merged.merge(store.path, rename={"a": "zz"})

    def moved(key):
        return ("zz", *key[1:]) if key[0] == "a" else key

    labels = {name: {moved(key): value for key, value in labels[name].items()} for name in labels}
    check(merged, list(map(moved, keys)), labels)
    assert merged.verify().count().execute() == 0
