"""The one reader of users' tables: CSV with any common separator, JSON Lines, a JSON array or Parquet."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mad_store.generators.inputs import cells
from mad_store.generators.inputs.columns import shows_decimal_comma, typed_column
from mad_store.generators.inputs.files import WrongKindError, head, json_records, lines
from mad_store.schemas.errors import MadError
from mad_store.schemas.limits import MAX_LINE

if TYPE_CHECKING:
    import pyarrow as pa

Rows = Iterator[tuple[int, dict[str, Any]]]

_JSON = re.compile(rb'\{\s*["}]|\[\s*[{\[\]]')
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_TITLE_ROWS = 30
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def table_kind(path: Path) -> str:
    """`parquet`, `json` or `csv`, by content."""
    start = head(path)
    if start.startswith(_ARCHIVES):
        raise WrongKindError(
            f"{path} is a workbook or an archive. Save the sheet as CSV UTF-8, or unpack it."
        )
    if start.startswith(_COMPRESSED):
        raise WrongKindError(f"{path} is compressed. Unpack it first.")
    if not start:
        raise WrongKindError(f"{path} is empty. Check that it was written to the end.")
    if start.startswith(b"PAR1"):
        return "parquet"
    return "json" if _JSON.match(start) or path.suffix.lower() in {".json", ".jsonl"} else "csv"


def read_rows(path: Path | str, expect: Sequence[str] = ()) -> Rows:
    """Each row that is not empty, with the number that a spreadsheet or an editor shows for it.

    `expect` names columns that the caller knows. They find the header under any title rows, and come back
    in the caller's spelling. A CSV cell is text, and `""` if blank; `cells` reads it as a value.
    """
    path = Path(path)
    reader = {"parquet": _parquet_rows, "json": _json_rows, "csv": _csv_rows}[table_kind(path)]
    return reader(path, tuple(expect))


def has_decimal_commas(path: Path, expect: Sequence[str] = ()) -> bool:
    """Spreadsheets separate cells with semicolons where the comma is the decimal sign."""
    return table_kind(path) == "csv" and _find_header(path, tuple(expect))[0] == ";"


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


@lru_cache(maxsize=256)
def _names(path: Path, header: tuple[str, ...], expect: tuple[str, ...]) -> tuple[str, ...]:
    known = {plain_name(name): name for name in expect}
    given = [name.strip() for name in header]
    names = [name if name in expect else known.get(plain_name(name), name) for name in given]
    if any(name != spelt and name not in given for name, spelt in zip(names, given, strict=True)):
        # Capitals and spaces are this header's style, so they mean nothing in its other names either.
        names = [name if name in expect else "_".join(name.lower().split()) for name in names]
    seen: set[str] = set()
    for name in filter(None, names):
        if name in seen:
            raise MadError(f'{path} has two columns named "{name}". Rename or remove one.')
        seen.add(name)
    return tuple(names)


def _json_rows(path: Path, expect: tuple[str, ...]) -> Rows:
    header: tuple[str, ...] = ()
    names = header
    for number, record in json_records(path):
        if not isinstance(record, dict):
            raise MadError(f"{path}, row {number} is not a JSON object. Write each row as {{column: value}}.")
        if (keys := tuple(record)) != header:
            header, names = keys, _names(path, keys, expect)
        if record:
            yield number, record if names == header else dict(zip(names, record.values(), strict=True))


def _parquet_rows(path: Path, expect: tuple[str, ...]) -> Rows:
    from mad_store.generators.inputs.parquet import read_parquet

    header, rows = read_parquet(path)
    names = _names(path, header, expect)
    for number, row in enumerate(rows, 1):
        if row.count(None) < len(row):
            yield number, dict(zip(names, row, strict=True))


def _find_header(path: Path, expect: tuple[str, ...]) -> tuple[str, int]:
    """The separator and the header's row: where most expected names are, else what fits most rows."""
    sample = list(islice(lines(path), 20 * _TITLE_ROWS))
    found = {
        separator: _header_with(separator, sample, set(map(plain_name, expect))) for separator in ",;\t|"
    }
    separator = max(found, key=lambda separator: found[separator][0])
    return separator, found[separator][1]


def _header_with(separator: str, sample: list[str], known: set[str]) -> tuple[tuple[int, ...], int]:
    """How well a separator fits, and the header's row. A title has fewer cells than the header."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(sample, delimiter=separator, skipinitialspace=True), _TITLE_ROWS))
    best: tuple[int, ...] = ()
    fit, start, widest = (0, 0, 0), 1, 0
    for place, row in enumerate(rows):
        names = [cell for cell in row if cell.strip()]
        hits = len(known.intersection(plain_name(name) for name in names if len(name) < 100))
        if len(names) <= widest and hits < 2:
            continue
        widest = max(widest, len(names))
        alike = sum(len(other) == len(row) for other in rows[place:]) if len(names) > 1 else 0
        hits *= len(names) > 1
        worded = len(names) > 1 and not any(re.fullmatch(r"[-+\d.,\s]+", name) for name in names)
        # A row with a stray separator is wider too, but no other row is like it.
        if (score := (hits, worded, alike > 1, len(names) * worded)) > best:
            best, fit, start = score, (hits, alike, len(names)), place + 1
    return fit, start


def read_cells(path: Path | str, separator: str | None = None) -> Iterator[tuple[int, list[str]]]:
    """Each row of a CSV file that is not empty, the header included: for files that have none."""
    path = Path(path)
    separator = separator or _find_header(path, ())[0]
    # People type a space after the separator; if the first row does, it is layout and not text.
    padded = f"{separator} " in (first := next(lines(path), "")) and not re.search(f"[{separator}]\\S", first)
    number = 0
    try:
        reader = csv.reader(lines(path), delimiter=separator, strict=True, skipinitialspace=padded)
        for number, row in enumerate(reader, 1):
            if any(map(str.strip, row)):
                yield number, row
    except csv.Error as error:
        raise MadError(
            f"{path}, row {number + 1} has a quote that is not closed, or text after one that is ({error}). "
            'Check whether the file was cut off; a quote inside a quoted cell is written "".'
        ) from None


def _ends_in_mid_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read() not in b"\r\n"


def _csv_rows(path: Path, expect: tuple[str, ...]) -> Rows:
    separator, start = _find_header(path, expect)
    header: list[str] = []
    names: tuple[str, ...] = ()
    row = header
    for number, row in read_cells(path, separator):
        if number == start:
            header, names = row, _names(path, tuple(row), expect)
            width = max(place for place, name in enumerate(names, 1) if name)
        elif number > start and row != header:  # Files that were joined repeat their header.
            if len(row) > width and any(map(str.strip, row[width:])):
                raise MadError(
                    f"{path}, row {number} has more cells than the header's {width}. "
                    f"Put quotes around each cell that holds {separator!r}, or name every column."
                )
            found = dict(zip(names, row if len(row) >= width else row + [""] * width, strict=False))
            found.pop("", None)  # A data frame's index, or a sheet's margin.
            yield number, found
    if names and _TOTAL.fullmatch(row[0].strip()) and not all(row[:width]):
        raise MadError(f'{path}, row {number} is a "{row[0].strip()}" row, not an observation. Remove it.')
    if names and len(row) < width and _ends_in_mid_line(path):
        raise MadError(f"{path}, row {number} ends after {len(row)} of {width} cells. Was the file cut off?")


def read_table(path: Path | str, expect: Sequence[str] = ()) -> "pa.Table":
    """A whole table with its own column names. A column is numeric or boolean if all its cells are."""
    import pyarrow as pa

    found = read_rows(path, expect)
    numbers: list[int] = []
    columns: dict[str, list[Any]] = {}
    # A few rows at a time: holding them all has the garbage collector take longer than the reading.
    while batch := list(islice(found, 200)):
        places, rows = zip(*batch, strict=True)
        for name in dict.fromkeys(chain(columns, *rows)):
            if name not in columns:
                columns[name] = [None] * len(numbers)
            columns[name] += [row.get(name) for row in rows]
        numbers += places
    if not numbers:
        raise MadError(f"{path} has no rows. Check that it holds a header and a row per observation.")
    for name, column in columns.items():
        if set(map(type, column)) != {str}:
            columns[name] = list(map(cells.verbatim, column))
    # One cell such as 0,5 settles what 1,250 is: in its column, and in all of a file of semicolons.
    commas = {name for name, column in columns.items() if shows_decimal_comma(column)}
    if commas and has_decimal_commas(Path(path), expect):
        commas = set(columns)
    typed = {}
    for name, column in columns.items():
        typed[name], stray = typed_column(column, commas=name in commas)
        if stray:
            fault = f'{path}, row {numbers[column.index(stray.cell)]}: column "{name}" {stray.cause}.'
            if stray.ambiguous:
                raise MadError(fault)
            logging.getLogger(__name__).warning("%s Until then the column is text.", fault)
    return pa.table(typed)
