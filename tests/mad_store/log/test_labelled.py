"""A part of turns with its labels as columns, against a dict."""

import random
import shutil
from pathlib import Path

import duckdb
import pytest

from mad_store import Store
from mad_store.log import parts
from mad_store.log.snapshot import Log
from mad_store.log.staging import Stage
from mad_store.schemas.events import TurnLabelled
from tests.transcripts import write


@pytest.mark.parametrize("release", ["0.1.0", "this"])
def test_whole_partial_and_scattered_labels_meet_their_turns(store, tmp_path, monkeypatch, release):
    monkeypatch.setattr(parts, "_GROUP", 2000)  # Several row groups in each file.
    if release == "this":
        for run in "abcd":
            write(store, run)
        store.compact()
    else:
        shutil.copytree(Path(__file__).parents[2] / "stores" / "format-1.mad", store.path)
    chance, before = random.Random(0), Log(store.path).snapshot()
    keys = [(one.run, one.problem, one.agent, one.round) for one in before.events("turns", before.runs())]
    scores = {key: chance.random() for key in keys if key[0] != keys[-1][0]}
    notes = {key: "é" * chance.randrange(3000) for key in chance.sample(keys, len(keys) // 2)}
    events = [
        TurnLabelled(**dict(zip(("run", "problem", "agent", "round"), key, strict=True)), **label, source="f")
        for name, field, values in (("score", "number", scores), ("note", "text", notes))
        for key, value in values.items()
        for label in [{"name": name, field: value}]
    ]
    for some in (events[:3], events[3:]):
        with Stage(store.path) as stage:
            stage.add(some)
            stage.commit(lambda listed: listed)
    snapshot, rows = Log(store.path).snapshot(), []
    for place, part in enumerate(snapshot.parts["turns"]):
        (tmp_path / f"{place}.parquet").write_bytes(snapshot.labelled[part.name].open().read())
    rows = duckdb.read_parquet(f"{tmp_path}/*.parquet", union_by_name=True)
    found = {row[:4]: row[4:] for row in rows.select("run, problem, agent, round, score, note").fetchall()}
    assert found == {key: (scores.get(key), notes.get(key)) for key in keys}
    assert Store(store.path).verify().count().execute() == 0
