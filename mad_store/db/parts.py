"""Columns of turns straight from a snapshot's parts, which hold them in order and with text as codes."""

import bisect
import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np
from pyarrow._parquet import ParquetReader  # pyarrow.parquet also imports every cloud filesystem.

from mad_store.analysis.frames import Column, Frame, ranges
from mad_store.db import arrow
from mad_store.log.manifest import Part
from mad_store.log.snapshot import Snapshot
from mad_store.schemas.events import TurnTaken
from mad_store.schemas.tables import default, fields, sql_type

_DTYPES = {"VARCHAR": np.int32, "BIGINT": np.int64, "DOUBLE": np.float64, "BOOLEAN": np.bool_}
READABLE = {field.name: field for field in fields(TurnTaken) if sql_type(field.type) in _DTYPES}

_ORDER = ("problem", "round", "agent", "step")


def _absent(snapshot: Snapshot, name: str, size: int) -> Column:
    """A column that an older file lacks, or a label that no turn has."""
    if name in READABLE:
        kind, value = sql_type(READABLE[name].type), default(READABLE[name])
    else:
        kind, value = "DOUBLE" if snapshot.labels[name].type == "number" else "VARCHAR", None
    if kind == "VARCHAR":
        return Column.of_texts([value]).take(np.zeros(size, np.intp))
    return Column(np.full(size, value or 0, _DTYPES[kind]), np.zeros(size, bool) if value is None else None)


def _rows(snapshot: Snapshot, part: Part, runs: dict[str, int], columns: Sequence[str]) -> Frame:
    """One part's rows of some runs. Other row groups are not read."""
    file, source = ParquetReader(), snapshot.open(part)
    file.open(source)
    leaves = {path[0]: place for place, path in enumerate(file.column_paths)}
    stored = [leaves[name] for name in columns if name in leaves]
    file.open(source, metadata=file.metadata, read_dictionary=stored, pre_buffer=False)
    ends = zip(part.runs.items(), itertools.accumulate(part.runs.values()), strict=True)
    codes, starts, stops = np.array([(runs[run], end - n, end) for (run, n), end in ends if run in runs]).T
    sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
    edges = [0, *itertools.accumulate(sizes)]
    groups = range(bisect.bisect_right(edges, starts[0]) - 1, bisect.bisect_left(edges, stops[-1]))
    table = file.read_row_groups(list(groups), stored, use_threads=False)
    frame = arrow.from_arrow(table.slice(starts[0] - edges[groups[0]], stops[-1] - starts[0]))
    labelled = snapshot.labelled[part.name]
    for name in {label.name for label in labelled.labels}.intersection(columns):
        frame = frame.add(**{name: arrow.column(labelled.column(name)[starts[0] : stops[-1]])})
    if (starts[1:] != stops[:-1]).any():
        frame = frame.take(ranges(starts - starts[0], stops - starts[0])[0])
    run = np.repeat(codes.astype(np.int32), stops - starts)
    return frame.add(
        run=run, **{name: _absent(snapshot, name, len(run)) for name in columns if name not in frame}
    )


def read(snapshot: Snapshot, parts: Sequence[Part], names: Sequence[str], columns: Sequence[str]) -> Frame:
    """The turns of some runs in the order of their key, from the parts that hold them."""
    runs = {name: code for code, name in enumerate(names)}
    holders = Counter(run for part in parts for run in part.runs.keys() & runs.keys())
    scattered = [runs[run] for run, count in holders.items() if count > 1]
    wanted = [name for name in dict.fromkeys((*columns, *_ORDER * bool(scattered))) if name != "run"]
    none = Frame({name: _absent(snapshot, name, 0) for name in wanted}).add(run=np.zeros(0, np.int32))
    pieces = sorted((_rows(snapshot, part, runs, wanted) for part in parts), key=lambda rows: rows["run"][0])
    frame = Frame.concat([none, *pieces])
    if (frame["run"][1:] < frame["run"][:-1]).any():
        frame = frame.take(np.argsort(frame["run"], kind="stable"))
    if scattered:
        _merge(frame, np.array(sorted(scattered)))
    return frame.add(run=Column(frame["run"], texts=names))


def _merge(frame: Frame, runs: np.ndarray) -> None:
    """Sort, in place, the rows of the runs that several parts hold."""
    rows, owner = ranges(*np.searchsorted(frame["run"], np.array([runs, runs + 1], np.int32)))
    ranks = np.argsort(np.argsort(np.array(frame.texts("problem"), object)))
    key = [owner, ranks[frame["problem"][rows]], *(frame[name][rows] for name in _ORDER[1:])]
    order = rows[np.lexsort(key[::-1])]
    for values, known, _ in frame.columns.values():
        values[rows] = values[order]
        if known is not None:
            known[rows] = known[order]
