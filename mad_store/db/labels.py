"""Labels as columns of `turns`, in the order of each part's rows.

SQL gets them from a function of a row's place. A join would cost every query, since DuckDB keeps one whose
columns nobody reads.
"""

from __future__ import annotations

import logging
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mad_store.analysis.frames import Column, Frame, changes, matches, ranges
from mad_store.analysis.views import identifier
from mad_store.db import arrow, parts
from mad_store.log.manifest import Part
from mad_store.log.snapshot import Snapshot

if TYPE_CHECKING:
    import duckdb

logger = logging.getLogger(__name__)

_KEY = ("problem", "round", "agent", "step")
_KINDS = {"number": "DOUBLE", "text": "VARCHAR"}


class Labels:
    """One snapshot's labels."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._turns = snapshot, snapshot.counts("turns")
        self._columns: dict[tuple[str, str], pa.Array] = {}
        self._spans: dict[str, dict[str, list[tuple[int, int, int]]]] = {}
        self._untold = {name: label.model for name, label in snapshot.labels.items()}
        # The next part of turns often needs the same row groups.
        self._group = lru_cache(maxsize=8)(partial(_group, snapshot))

    def _find(self, name: str) -> dict[str, list[tuple[int, int, int]]]:
        """By run, where a label's rows lie: the part, the first row and the one past the last."""
        if name not in self._spans:
            spans = defaultdict(list)
            for place, part in enumerate(self._snapshot.parts["labels"]):
                counts: Counter[tuple[str, str]] = Counter()
                for label in part.labels:
                    counts.update({(run, label.name): rows for run, rows in label.runs.items()})
                first = 0
                for (run, other), rows in sorted(counts.items()):
                    if other == name:
                        spans[run].append((place, first, first + rows))
                    first += rows
            self._spans[name] = spans
        return self._spans[name]

    def column(self, part: Part, name: str) -> pa.Array:
        """A label's value for each row of a part of `turns`."""
        if (part.name, name) not in self._columns:
            self._columns[part.name, name] = self._aligned(part, name)
        return self._columns[part.name, name]

    def _aligned(self, part: Part, name: str) -> pa.Array:
        snapshot, found = self._snapshot, self._find(name)
        field = snapshot.labels[name].type or "text"
        spans = [(*span, code) for code, run in enumerate(part.runs) for span in found.get(run, ())]
        edges = np.cumsum([0, *part.runs.values()])
        if not spans:
            return pa.nulls(edges[-1], pa.float64() if field == "number" else pa.string())
        # Every query that reads a label comes here, so no result can show one without saying who made it.
        if model := self._untold.pop(name, None):
            logger.info("%s is model-labelled, by %s.", name, model)
        files, starts, stops, runs = np.array(sorted(spans)).T
        # Labels sort as turns do, so those of a run that is labelled throughout need no key.
        sizes, totals = np.diff(edges)[runs], np.array([self._turns[run] for run in part.runs])[runs]
        whole = (stops - starts == sizes) & (sizes == totals)
        source, span = np.full(edges[-1], -1), np.repeat(np.arange(len(runs)), stops - starts)
        source[ranges(edges[runs[whole]], edges[runs[whole] + 1])[0]] = np.flatnonzero(whole[span])
        if len(loose := np.flatnonzero(~whole[span])):
            read = self._read(files[~whole], starts[~whole], stops[~whole], *_KEY)
            labels = Frame.concat([arrow.from_arrow(rows) for rows in read]).add(run=runs[span[loose]])
            codes, names = np.unique(runs[~whole]), list(part.runs)
            turns = Frame.concat(list(parts.rows(snapshot, part, {names[at]: at for at in codes}, _KEY)))
            places = matches(turns, labels, ("run", *_KEY))
            source[ranges(edges[codes], edges[codes + 1])[0]] = np.append(loose, -1)[places]
        values = [chunk for rows in self._read(files, starts, stops, field) for chunk in rows[field].chunks]
        return pa.concat_arrays(values).take(arrow.array(Column.of_numbers(source, source >= 0)))

    def _read(
        self, files: np.ndarray, starts: np.ndarray, stops: np.ndarray, *columns: str
    ) -> Iterator[pa.Table]:
        """Some columns of the rows in these spans, which are in order."""
        for file in np.unique(files).tolist():
            rows = ranges(starts[files == file], stops[files == file])[0]
            edges = parts.group_edges(parts.opened(self._snapshot, self._snapshot.parts["labels"][file]))
            for group, some in enumerate(np.split(rows, np.searchsorted(rows, edges[1:-1]))):
                if len(some):
                    yield self._group(file, group, columns).take(arrow.array(Column(some - edges[group])))

    def sql(self, scanned: Sequence[Part]) -> str:
        """Every label, as columns of a SELECT from these parts under the alias `scanned`."""
        places = {part.name: place for place, part in enumerate(self._snapshot.parts["turns"])}
        file = f"{[places[part.name] for part in scanned]}[scanned.file_index::BIGINT + 1]"
        row = f"{file}, scanned.file_row_number"
        return ", ".join(
            (f"mad_{kind}({id(self)}, {place}, {row})" if scanned else f"NULL::{_KINDS[kind]}")
            + f" AS {identifier(label.name)}"
            for place, label in enumerate(self._snapshot.labels.values())
            for kind in [label.type or "text"]
        )

    def at(self, name: int, files: np.ndarray, rows: pa.Array) -> pa.Array:
        """The values of the label at that place in some rows of the parts of `turns`."""
        label, turns = list(self._snapshot.labels)[name], self._snapshot.parts["turns"]
        starts = np.flatnonzero(changes(files)).tolist()
        return pa.concat_arrays(
            [
                self.column(turns[files[start]], label).take(rows[start:stop])
                for start, stop in zip(starts, [*starts[1:], len(files)], strict=True)
            ]
        )


def _group(snapshot: Snapshot, file: int, group: int, columns: Sequence[str]) -> pa.Table:
    reader = parts.opened(snapshot, snapshot.parts["labels"][file], ["problem"])
    places = [place for place, path in enumerate(reader.column_paths) if path[0] in columns]
    return reader.read_row_group(group, places, use_threads=False)


class Functions:
    """`mad_number` and `mad_text`, which give SQL the labels of every snapshot that is still in use."""

    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        known: weakref.WeakValueDictionary[int, Labels] = weakref.WeakValueDictionary()

        def look_up(owner: Any, name: Any, files: Any, rows: Any) -> pa.Array:
            places = arrow.column(files.combine_chunks()).values
            return known[owner[0].as_py()].at(name[0].as_py(), places, rows.combine_chunks())

        self._known, self._owner = known, con.cursor()  # The functions last as long as their connection.
        for name, kind in _KINDS.items():
            options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
            self._owner.create_function(f"mad_{name}", look_up, ["BIGINT"] * 4, kind, **options)

    def add(self, snapshot: Snapshot) -> Labels:
        labels = Labels(snapshot)
        self._known[id(labels)] = labels
        return labels
