"""A journal's bytes: `mark (length crc body mark)*`, where a body is Arrow IPC streams.

The length (64 bits) and the body's CRC32 are little-endian. Each stream names its `table` in its schema's
metadata. The mark is the 10 bytes that the file's name spells in hex, and is written only after the frame
before it is on disk. So a bad frame with no mark after it is a torn tail, which nobody was told is safe,
and any other is damage.
"""

import itertools
import os
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from mad_store.log import files
from mad_store.schemas.errors import DamageError
from mad_store.schemas.events import Event
from mad_store.schemas.tables import TABLE_OF, conform, schema, to_arrow

_HEADER = struct.Struct("<QI")


def _mark(path: Path) -> bytes:
    return bytes.fromhex(path.stem)


def by_table(events: Iterable[Event]) -> dict[str, pa.Table]:
    grouped = defaultdict(list)
    for event in events:
        grouped[TABLE_OF[type(event)]].append(event)
    return {table: to_arrow(table, group) for table, group in grouped.items()}


class Appender:
    """The writing end of a journal. It keeps what it wrote, since an older copy may replace the file."""

    def __init__(self, path: Path) -> None:
        self.path, self.content = path, bytearray(_mark(path))

    def append(self, events: Iterable[Event]) -> None:
        """Add one frame and wait for the disk."""
        sink = pa.BufferOutputStream()
        for table, rows in by_table(events).items():
            with pa.ipc.new_stream(sink, rows.schema.with_metadata({"table": table})) as stream:
                stream.write_table(rows)
        body = sink.getvalue()
        self._write(_HEADER.pack(len(body), zlib.crc32(body)) + body.to_pybytes() if body.size else b"")

    @files.patient
    def _write(self, frame: bytes) -> None:
        # Not "ab", which would bring back a journal that a successor sealed.
        with self.path.open("r+b") as file:
            start = file.seek(min(file.seek(0, os.SEEK_END), len(self.content)))
            file.write(self.content[start:] + frame)
            file.flush()
            if frame or start < len(self.content):
                files.flush(file.fileno())
            closing = _mark(self.path) if frame else b""
            file.write(closing)
        self.content += frame + closing


class Damaged(DamageError):
    def __init__(self, path: Path, offset: int) -> None:
        super().__init__(path, offset)
        self.path, self.offset = path, offset

    def __str__(self) -> str:
        return (
            f"{self.path} is damaged after byte {self.offset}. Restore it from a copy, or cut it "
            "there with `truncate -s` and resume its runs; `mad verify` names them."
        )


def _frames(path: Path) -> Iterator[bytes]:
    """The body of each whole frame so far."""
    content, mark, position = files.read(path), _mark(path), 0
    while len(content) >= (start := position + len(mark) + _HEADER.size):
        length, crc = _HEADER.unpack_from(content, start - _HEADER.size)
        body = content[start : start + length]  # A copy, since Arrow wants its buffers aligned.
        if not (content.startswith(mark, position) and 0 < length == len(body) and zlib.crc32(body) == crc):
            if content.find(mark, position + 1) < 0:
                return
            raise Damaged(path, position)
        yield body
        position = start + length


def read(paths: Iterable[Path]) -> dict[str, pa.Table]:
    """The rows of some journals, by table."""
    batches: defaultdict[str, list[pa.RecordBatch]] = defaultdict(list)
    for body in itertools.chain.from_iterable(map(_frames, paths)):
        source = pa.BufferReader(body)
        while source.tell() < len(body):
            stream = pa.ipc.open_stream(source)
            table = stream.schema.metadata[b"table"].decode()
            batches[table].extend(conform(table, batch) for batch in stream)
    return {table: pa.Table.from_batches(rows, schema(table)) for table, rows in batches.items()}
