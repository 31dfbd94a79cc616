"""Reading a sealed part through its checksums. DuckDB ignores Parquet's own."""

import bisect
import io
import zlib
from pathlib import Path

from mad_store.log import files
from mad_store.log.manifest import Part
from mad_store.schemas.errors import DamageError, some


class CheckedFile(io.RawIOBase):
    """Hands out no byte before its segment has passed its CRC, and reads no other segment."""

    def __init__(self, root: Path, part: Part, content: bytes | None = None) -> None:
        self._path, self._part, self._content = root / part.name, part, content
        self._position = self._start = 0
        self._segment = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._part.size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        stop = self._part.size if size is None or size < 0 else min(self._position + size, self._part.size)
        pieces = []
        while self._position < stop:
            if not self._start <= self._position < self._start + len(self._segment):
                self._load()
            pieces.append(memoryview(self._segment)[self._position - self._start : stop - self._start])
            self._position += len(pieces[-1])
        return b"".join(pieces)

    def _load(self) -> None:
        segments = self._part.segments
        index = bisect.bisect_right(segments, self._position, key=lambda segment: segment[0])
        start, (end, crc) = segments[index - 1][0] if index else 0, segments[index]
        try:
            if self._content is None:
                segment = files.read(self._path, start, end - start)
            else:
                segment = self._content[start:end]
        except FileNotFoundError:
            raise self._damage("is missing") from None
        if zlib.crc32(segment) != crc:
            raise self._damage(f"fails its checksum in bytes {start} to {end}")
        self._start, self._segment = start, segment

    def _damage(self, cause: str) -> DamageError:
        return DamageError(
            f"{self._path} {cause}. It holds {self._part.table} of {some(self._part.runs)}. "
            "Restore it from a copy; `mad verify` lists every fault."
        )
