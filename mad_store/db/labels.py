"""Labels as columns of `turns`, in the order of each part's rows.

SQL gets them from a function of a row's place. A join would cost every query, since DuckDB keeps one whose
columns nobody reads.
"""

from __future__ import annotations

import bisect
import itertools
import logging
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from mad_store.analysis.frames import Column, Frame, changes, matches
from mad_store.analysis.sql import identifier
from mad_store.db import arrow, parts
from mad_store.log.manifest import Part
from mad_store.log.snapshot import Snapshot

if TYPE_CHECKING:
    import duckdb

logger = logging.getLogger(__name__)

_KINDS = {"number": "DOUBLE", "text": "VARCHAR"}


class _Span(NamedTuple):
    """Some rows of a part of `labels`."""

    file: int
    start: int
    stop: int


class Labels:
    """One snapshot's labels."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._turns = snapshot, snapshot.counts("turns")
        self._columns: dict[tuple[str, str], pa.Array] = {}
        self._spans: dict[str, dict[str, list[_Span]]] = {}
        self._untold = {name: label.model for name, label in snapshot.labels.items()}
        self._edges = cache(
            lambda file: parts.group_edges(parts.opened(snapshot, snapshot.parts["labels"][file]))
        )
        # The next part of turns often needs the same row groups.
        self._group = lru_cache(maxsize=8)(partial(_group, snapshot))

    def _find(self, name: str) -> dict[str, list[_Span]]:
        """By run, where a label's rows lie."""
        if name not in self._spans:
            spans = defaultdict(list)
            for place, part in enumerate(self._snapshot.parts["labels"]):
                counts: Counter[tuple[str, str]] = Counter()
                for label in part.labels:
                    counts.update({(run, label.name): rows for run, rows in label.runs.items()})
                first = 0
                for (run, other), rows in sorted(counts.items()):
                    if other == name:
                        spans[run].append(_Span(place, first, first + rows))
                    first += rows
            self._spans[name] = spans
        return self._spans[name]

    def column(self, part: Part, name: str) -> pa.Array:
        """A label's value for each row of a part of `turns`."""
        if (part.name, name) not in self._columns:
            self._columns[part.name, name] = self._aligned(part, name)
        return self._columns[part.name, name]

    def _aligned(self, part: Part, name: str) -> pa.Array:
        found, field = self._find(name), self._snapshot.labels[name].type or "text"
        spans = {run: found[run] for run in part.runs if run in found}
        # Every query that reads a label comes here, so no result can show one without saying who made it.
        if spans and (model := self._untold.pop(name, None)):
            logger.info("%s is model-labelled, by %s.", name, model)
        # Labels sort as turns do, so those of a run that is labelled throughout need no key.
        loose = dict.fromkeys(
            run
            for run, held in spans.items()
            if not [one.stop - one.start for one in held] == [part.runs[run]] == [self._turns[run]]
        )
        matched, first, pieces = self._matched(part, list(loose), name, field) if loose else None, 0, []
        for run, size in part.runs.items():
            if run not in spans:
                pieces.append(pa.nulls(size, pa.float64() if field == "number" else pa.string()))
            elif matched is not None and run in loose:
                pieces.append(matched.slice(first, size))
                first += size
            else:
                pieces += [chunk for rows in self._read(spans[run], field) for chunk in rows[0].chunks]
        return pa.concat_arrays(pieces)

    def _matched(self, part: Part, runs: Sequence[str], name: str, field: str) -> pa.Array:
        """A label's value for the part's turns of some runs, found by key."""
        key = ["problem", "round", "agent", "step"]
        held = [self._find(name)[run] for run in runs]
        sizes = [sum(one.stop - one.start for one in spans) for spans in held]
        rows = pa.concat_tables(self._read(itertools.chain(*held), *key, field)).combine_chunks()
        labels = arrow.from_arrow(rows.select(key)).add(run=np.repeat(np.arange(len(runs)), sizes))
        codes = {run: code for code, run in enumerate(runs)}
        turns = Frame.concat(list(parts.rows(self._snapshot, part, codes, key)))
        return _taken(rows[field].chunk(0), matches(turns, labels, ["run", *key]))

    def _read(self, spans: Iterable[_Span], *columns: str) -> Iterator[pa.Table]:
        for file, start, stop in spans:
            edges = self._edges(file)
            for group in range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop)):
                first = max(start, edges[group])
                yield self._group(file, group, columns).slice(first - edges[group], stop - first)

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


def _taken(values: pa.Array, rows: np.ndarray) -> pa.Array:
    """Row -1 is NULL. Numbers go by NumPy, since PyArrow's `take` imports for a tenth of a vote's time."""
    if pa.types.is_string(values.type):
        return values.take(arrow.array(Column.of_numbers(rows, rows >= 0)))
    numbers = arrow.column(values).take(rows)
    return arrow.array(Column(numbers.values, numbers.mask() & (rows >= 0)))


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
