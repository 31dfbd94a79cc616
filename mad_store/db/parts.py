"""Columns of turns straight from a snapshot's parts, which hold them in order and with text as codes."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyarrow._parquet import ParquetReader  # pyarrow.parquet also imports every cloud filesystem.

from mad_store.analysis.frames import Column, Frame, ranges
from mad_store.db import arrow
from mad_store.log.manifest import Part
from mad_store.log.snapshot import Snapshot
from mad_store.schemas.events import TurnTaken
from mad_store.schemas.tables import default, fields, sql_type

if TYPE_CHECKING:
    from mad_store.db.labels import Labels

_DTYPES = {"VARCHAR": np.int32, "BIGINT": np.int64, "DOUBLE": np.float64, "BOOLEAN": np.bool_}
_LARGE = 2_000_000  # Arrow would keep the memory of so many turns for a next read.
READABLE = {field.name: field for field in fields(TurnTaken) if sql_type(field.type) in _DTYPES}


def _absent(snapshot: Snapshot, name: str, size: int) -> Column:
    """A column that an older file lacks, or a label of no turns."""
    if name in READABLE:
        kind, value = sql_type(READABLE[name].type), default(READABLE[name])
    else:
        kind, value = "DOUBLE" if snapshot.labels[name].type == "number" else "VARCHAR", None
    if kind == "VARCHAR":
        return Column.of_texts([value]).take(np.zeros(size, np.intp))
    return Column(np.full(size, value or 0, _DTYPES[kind]), np.zeros(size, bool) if value is None else None)


def opened(snapshot: Snapshot, part: Part, coded: Sequence[str] = ()) -> ParquetReader:
    """The texts of the `coded` columns are read as codes."""
    file, source = ParquetReader(), snapshot.open(part)
    file.open(source)
    places = [place for place, path in enumerate(file.column_paths) if path[0] in coded]
    file.open(source, metadata=file.metadata, read_dictionary=places, pre_buffer=False)
    return file


def group_edges(file: ParquetReader) -> list[int]:
    sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
    return [0, *itertools.accumulate(sizes)]


def rows(
    snapshot: Snapshot, part: Part, runs: dict[str, int], columns: Sequence[str], labels: Labels | None = None
) -> Iterator[Frame]:
    """One part's rows of some runs, a row group at a time. Other row groups are not read."""
    file = opened(snapshot, part, columns)
    stored = [place for place, path in enumerate(file.column_paths) if path[0] in columns]
    added = {name: labels.column(part, name) for name in columns if labels and name in snapshot.labels}
    codes = np.array([runs.get(run, -1) for run in part.runs], np.int32).repeat(list(part.runs.values()))
    for group, (start, stop) in enumerate(itertools.pairwise(group_edges(file))):
        if not len(wanted := np.flatnonzero(codes[start:stop] >= 0)):
            continue
        frame = arrow.from_arrow(file.read_row_group(group, stored, use_threads=False))
        frame = frame.add(**{name: arrow.column(values[start:stop]) for name, values in added.items()})
        absent = {name: _absent(snapshot, name, stop - start) for name in columns if name not in frame}
        together = wanted[-1] - wanted[0] == len(wanted) - 1
        frame = frame.add(run=codes[start:stop], **absent)
        frame = frame.take(slice(wanted[0], wanted[-1] + 1) if together else wanted)
        if len(wanted) < (stop - start) / 4:  # Most of its texts may then be those of other runs.
            frame = Frame({name: column.trimmed() for name, column in frame.columns.items()})
        yield frame


def read(
    snapshot: Snapshot,
    parts: Sequence[Part],
    names: Sequence[str],
    columns: Sequence[str],
    key: Sequence[str],
    labels: Labels | None,
) -> Frame:
    """The turns of some runs, from the parts that hold them, in order of run and then of `key`."""
    runs = {name: code for code, name in enumerate(names)}
    holders = Counter(run for part in parts for run in part.runs.keys() & runs.keys())
    scattered = [runs[run] for run, count in holders.items() if count > 1]
    wanted = [name for name in dict.fromkeys([*columns, *(key if scattered else ())]) if name != "run"]
    none = Frame({name: _absent(snapshot, name, 0) for name in wanted}).add(run=np.zeros(0, np.int32))
    in_order = sorted(parts, key=lambda part: next(iter(part.runs)))
    frame = Frame.concat(
        [none, *(one for part in in_order for one in rows(snapshot, part, runs, wanted, labels))]
    )
    if len(frame) > _LARGE:
        pa.default_memory_pool().release_unused()
    if (frame["run"][1:] < frame["run"][:-1]).any():
        frame = frame.take(np.argsort(frame["run"], kind="stable"))
    if scattered:
        _merge(frame, np.array(sorted(scattered)), key)
    return frame.add(run=Column(frame["run"], texts=names))


def _merge(frame: Frame, runs: np.ndarray, key: Sequence[str]) -> None:
    """Sort, in place, the rows of the runs that several parts hold."""
    rows, owner = ranges(*np.searchsorted(frame["run"], np.array([runs, runs + 1], np.int32)))
    levels = [owner, *(frame.columns[name].take(rows).ranks() for name in key)]
    order = rows[np.ravel_multi_index(levels, [level.max() + 1 for level in levels]).argsort(kind="stable")]
    for values, known, _ in frame.columns.values():
        values[rows] = values[order]
        if known is not None:
            known[rows] = known[order]
