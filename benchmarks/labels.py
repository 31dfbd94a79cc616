"""Votes that read a label and votes that do not, on the paper-sized grid with a reward for every turn."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import grid
from benchmarks.measure import WORK, Row, process, timed_row
from mad_store.log.snapshot import Log
from mad_store.log.staging import Stage
from mad_store.schemas.tables import conform


def labelled(plain: Path) -> Path:
    """The same store with `reward` on every turn, and `final` on those of each run's last round."""
    path = WORK / f"labelled-{plain.name}"
    if not path.exists():
        shutil.copytree(plain, draft := path.with_suffix(".draft"), copy_function=os.link)
        snapshot, chance = Log(draft).snapshot(), np.random.default_rng(0)
        last = {start.run: start.rounds for start in snapshot.events("runs", snapshot.runs())}
        with Stage(draft) as stage:
            for name in ("reward", "final"):
                for part in snapshot.parts["turns"]:
                    keys = ["run", "problem", "agent", "round"]
                    rows = pq.ParquetFile(snapshot.open(part)).read(keys)
                    if name == "final":
                        rounds = np.repeat([last[run] for run in part.runs], list(part.runs.values()))
                        rows = rows.filter(rows["round"].to_numpy() == rounds)
                    rows = rows.append_column("number", pa.array(chance.random(len(rows))))
                    for column, value in (("name", name), ("source", "file")):
                        rows = rows.append_column(column, pa.repeat(value, len(rows)))
                    stage.add_rows("labels", (conform("labels", batch) for batch in rows.to_batches()))
            stage.commit(lambda listed: listed)
        draft.rename(path)
    return path


def run() -> Iterator[Row]:
    plain = grid.store(grid.PAPER)
    vote = [grid.MAD, "vote", "--format", "csv", "--store"]
    bare, unread = (process([*vote, path]) for path in (plain, labelled(plain)))
    assert bare.result == unread.result
    yield timed_row("`mad vote` beside two labels", unread, "the store without labels", bare)
    for flags in (["--weight", "reward"], ["--rule", "best-of(reward)"], ["--weight", "final"]):
        ours = process([*vote, labelled(plain), *flags])
        yield timed_row(f"`mad vote {' '.join(flags)}`", ours, "the plain vote", unread, within=1.5)
