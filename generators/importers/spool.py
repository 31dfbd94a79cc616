"""A table's rows, grouped by run and problem. They wait on disk, and memory holds only their places."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

import msgspec

from mad_store.generators.importers.rows import Row

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Row).decode


def natural(text: str) -> tuple[str, str]:
    """Sorts q2 before q10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text


class Spool:
    """One run's rows in a file that all runs share."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.places: dict[str, array[int]] = defaultdict(lambda: array("q"))
        """The start and the size of each of a problem's rows, in turn."""

    def add(self, row: Row, start: int) -> int:
        """Write a row where the file ends, at `start`, and say where it ends now."""
        size = self.file.write(_encode(row))
        self.places[row.problem].extend((start, size))
        return start + size

    def __iter__(self) -> Iterator[list[Row]]:
        """Each problem's rows, in an order of problems that does not depend on the order of the file."""
        for problem in sorted(self.places, key=natural):
            yield [*map(self._read, self.places[problem][::2], self.places[problem][1::2])]

    def _read(self, start: int, size: int) -> Row:
        self.file.seek(start)
        return _decode(self.file.read(size))
