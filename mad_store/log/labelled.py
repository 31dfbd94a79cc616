"""Labels as columns of a part of `turns`.

A join would cost every query, since DuckDB keeps one whose columns nobody reads. So a part is served as a
Parquet file with more columns than it has on disk: its footer points to stretches past the real bytes, and a
stretch is filled from the labels when something reads it.
"""

from __future__ import annotations

import bisect
import hashlib
import io
import itertools
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from mad_store.log.manifest import Label, Part
from mad_store.log.snapshot import Snapshot

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

_KEY = ["run", "problem", "round", "agent", "step"]
_GAP = 2**18  # DuckDB looks for the footer by reading up to this much, which must fill no label.

# A footer is in Thrift's compact protocol. These find its lists of columns, by the mark of a list of structs
# and what parts.encode puts first. The byte FC is in no UTF-8 text, so no stored name can imitate them.
_NUMBER = rb"[\x80-\xff]*[\x00-\x7f]"
_LIST = rb"\x19\xfc(%s)" % _NUMBER
_SCHEMA = re.compile(_LIST + rb"(.{1,4}\x06schema\x15)(%s)\x00" % _NUMBER, re.DOTALL)
_ROW_GROUP = re.compile(_LIST + rb"(?=\x26.{8,24}?\x19\x18\x03run\x15.\x16(%s))" % _NUMBER, re.DOTALL)
_SORT_ORDERS = re.compile(_LIST + rb"(?=(?:.\x00\x00)+\x00\Z)", re.DOTALL)


def _encoded(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _encoded(number >> 7)


def _decoded(content: bytes) -> int:
    return sum((byte & 127) << 7 * place for place, byte in enumerate(content))


class _Stretch(NamedTuple):
    """Room for one label of one row group."""

    label: Label
    first: int
    rows: int
    start: int
    size: int

    def metadata(self) -> bytes:
        kind, name = _declaration(self.label)
        # Signed numbers are doubled. The encoding is plain, and there is no compression.
        counts = b"".join(b"\x16" + _encoded(2 * count) for count in (self.rows, self.size, self.size))
        return b"\x26\x00\x1c%s\x19\x15\x00\x19%s\x15\x00%s\x26%s\x00\x00" % (
            *(kind, name, counts),
            _encoded(2 * self.start),
        )


def _declaration(label: Label) -> tuple[bytes, bytes]:
    """Its physical type, DOUBLE or BYTE_ARRAY, and its name."""
    name = label.name.encode()
    return b"\x15\x0a" if label.type == "number" else b"\x15\x0c", b"\x18" + _encoded(len(name)) + name


def _element(label: Label) -> bytes:
    """Its entry in the schema: optional, and UTF-8 unless it is a number."""
    kind, name = _declaration(label)
    return kind + b"\x25\x02" + name + (b"" if label.type == "number" else b"\x25\x00") + b"\x00"


class LabelledPart:
    """A part of `turns` with the labels of its runs. Its name changes with them, for the sake of caches."""

    def __init__(self, snapshot: Snapshot, part: Part) -> None:
        self.snapshot, self.part = snapshot, part
        self.labels = [one for one in snapshot.labels.values() if not one.runs.keys().isdisjoint(part.runs)]
        self._columns: dict[str, pa.Array] = {}
        sources = "".join(source.name for source in snapshot.parts["labels"])
        self.name = part.name + (
            f".{hashlib.sha256(sources.encode()).hexdigest()[:16]}" if self.labels else ""
        )

    @property
    def size(self) -> int:
        return self.layout[1] + len(self.layout[2]) if self.labels else self.part.size

    def open(self) -> Any:
        return _File(self) if self.labels else self.snapshot.open(self.part)

    @cached_property
    def layout(self) -> tuple[list[_Stretch], int, bytes]:
        """The stretches, where the new footer starts, and that footer."""
        file = self.snapshot.open(self.part)
        file.seek(-8, io.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        file.seek(-8 - length, io.SEEK_END)
        footer = file.read(length)
        stretches: list[_Stretch] = []
        end, done = self.part.size + _GAP, 0

        def longer(match: re.Match[bytes]) -> bytes:
            return b"\x19\xfc" + _encoded(_decoded(match[1]) + len(self.labels))

        def schema(match: re.Match[bytes]) -> bytes:
            children = _encoded(_decoded(match[3]) + 2 * len(self.labels))
            return longer(match) + match[2] + children + b"\x00" + b"".join(map(_element, self.labels))

        def row_group(match: re.Match[bytes]) -> bytes:
            nonlocal end, done
            rows = _decoded(match[2]) // 2
            for label in self.labels:
                size = 1024 + 9 * rows + min(rows * label.widest, label.size)
                stretches.append(_Stretch(label, done, rows, end, size))
                end += size
            done += rows
            return longer(match) + b"".join(one.metadata() for one in stretches[-len(self.labels) :])

        footer = _SORT_ORDERS.sub(lambda match: longer(match) + b"\x1c\x00\x00" * len(self.labels), footer)
        footer, schemas = _SCHEMA.subn(schema, _ROW_GROUP.sub(row_group, footer), count=1)
        if not schemas or done != sum(self.part.runs.values()):
            raise ValueError(f"The footer of {self.part.name} has an unknown form.")
        return stretches, end + _GAP, footer + len(footer).to_bytes(4, "little") + b"PAR1"

    def column(self, name: str) -> pa.Array:
        """A label's value for each row of the part."""
        if name not in self._columns:
            self._columns[name] = _column(self.snapshot, self.part, name)
        return self._columns[name]

    def filled(self, stretch: _Stretch) -> bytes:
        import pyarrow as pa
        import pyarrow.parquet as pq

        values = self.column(stretch.label.name).slice(stretch.first, stretch.rows)
        sink = pa.BufferOutputStream()
        plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        pq.write_table(pa.Table.from_arrays([values], ["label"]), sink, store_schema=False, **plain)
        return sink.getvalue()[4 : 4 + stretch.size].to_pybytes()


class _File(io.RawIOBase):
    def __init__(self, source: LabelledPart) -> None:
        self._source, self._real, self._position = source, source.snapshot.open(source.part), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        start, source = self._position, self._source
        self._position = stop = source.size if size is None or size < 0 else min(start + size, source.size)
        self._real.seek(start)
        real = self._real.read(stop - start)
        if stop <= source.part.size:
            return real
        stretches, end, footer = source.layout
        wanted = (one for one in stretches if one.start < stop and start < one.start + one.size)
        pieces, at = [real], start + len(real)
        for offset, content in (*((one.start, source.filled(one)) for one in wanted), (end, footer)):
            gap = max(0, min(offset, stop) - at)
            pieces += [bytes(gap), content[max(0, at - offset) : max(0, stop - offset)]]
            at += gap + len(pieces[-1])
        return b"".join(pieces)


class _Span(NamedTuple):
    """Some rows of a part."""

    file: str
    first: int
    rows: int


def _parquet(snapshot: Snapshot, part: Part) -> pq.ParquetFile:
    import pyarrow.parquet as pq

    return pq.ParquetFile(snapshot.open(part), read_dictionary=_KEY[:2], pre_buffer=False)


class _Reader:
    """Reads spans of labels. It keeps the last row groups, which the next part of turns often needs too."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.told: dict[str, Part] = {}
        self.turns = snapshot.counts("turns")
        self.spans: defaultdict[tuple[str, str], list[_Span]] = defaultdict(list)
        """By run and label."""
        for part in snapshot.parts["labels"]:
            counts: Counter[tuple[str, str]] = Counter()
            for label in part.labels:
                counts.update({(run, label.name): rows for run, rows in label.runs.items()})
            first = 0
            for key, rows in sorted(counts.items()):
                self.spans[key].append(_Span(part.name, first, rows))
                first += rows
        self._snapshot, self._parts = snapshot, {part.name: part for part in snapshot.parts["labels"]}
        self._edges, self._group = cache(self._find_edges), lru_cache(maxsize=8)(self._read_group)

    def _find_edges(self, file: str) -> list[int]:
        metadata = _parquet(self._snapshot, self._parts[file]).metadata
        return [
            0,
            *itertools.accumulate(metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)),
        ]

    def _read_group(self, file: str, group: int, *columns: str) -> pa.Table:
        return _parquet(self._snapshot, self._parts[file]).read_row_group(
            group, list(columns), use_threads=False
        )

    def rows(self, span: _Span, *columns: str) -> Iterator[pa.Table]:
        edges, stop = self._edges(span.file), span.first + span.rows
        for group in range(bisect.bisect_right(edges, span.first) - 1, bisect.bisect_left(edges, stop)):
            start = max(span.first, edges[group])
            yield self._group(span.file, group, *columns).slice(start - edges[group], stop - start)


_reader = lru_cache(maxsize=1)(_Reader)


def _column(snapshot: Snapshot, part: Part, name: str) -> pa.Array:
    import pyarrow as pa

    field = snapshot.labels[name].type or "text"
    reader = _reader(snapshot)
    # Every query that reads a label comes here, so no result can show one without saying who made it.
    if (model := snapshot.labels[name].model) and reader.told.setdefault(name, part) is part:
        logging.getLogger(__name__).info("%s is model-labelled, by %s.", name, model)
    held = {run: reader.spans.get((run, name), []) for run in part.runs}
    # Labels sort as turns do, so those of a whole run that is labelled throughout are in place already.
    whole = {
        run
        for run, spans in held.items()
        if [one.rows for one in spans] == [reader.turns[run]] == [part.runs[run]]
    }
    loose = (span for run in part.runs if run not in whole for span in held[run])
    if rest := [rows for span in loose for rows in reader.rows(span, *_KEY, field)]:
        matched = _matched(
            _parquet(snapshot, part).read(_KEY, use_threads=False), pa.concat_tables(rest), field
        )
    else:
        matched = pa.nulls(sum(part.runs.values()), pa.float64() if field == "number" else pa.string())
    chunks, first = [], 0
    for run, size in part.runs.items():
        if run in whole:
            chunks += [chunk for rows in reader.rows(held[run][0], field) for chunk in rows[field].chunks]
        else:
            chunks.append(matched.slice(first, size))
        first += size
    return pa.concat_arrays(chunks)


def _matched(turns: pa.Table, labels: pa.Table, field: str) -> pa.Array:
    """Match labels to turns by one number that stands for the whole key."""
    import pyarrow as pa
    import pyarrow.compute as pc

    sides = [rows.combine_chunks().to_batches()[0] for rows in (turns, labels)]
    # Format 1 has no steps, so every turn in it has the first.
    zeros = [pc.subtract(rows["round"], rows["round"]) for rows in sides]
    numbers, one = zeros, pc.count(zeros[0][:1])  # A Python number would have PyArrow import pandas.
    for key in _KEY:
        codes = [
            rows[key] if key in rows.column_names else zero for rows, zero in zip(sides, zeros, strict=True)
        ]
        if pa.types.is_dictionary(codes[0].type):
            known = codes[0].dictionary
            codes = [
                pc.index_in(side.dictionary, known).cast(pa.int64()).take(side.indices) for side in codes
            ]
        most = pc.max_element_wise(*map(pc.max, codes))
        if numbers is zeros:
            numbers = codes
        elif most.as_py():
            radix = pc.add(most, one)
            numbers = [
                pc.add(pc.multiply_checked(n, radix), code) for n, code in zip(numbers, codes, strict=True)
            ]
    return sides[1][field].take(pc.index_in(numbers[0], numbers[1]))
