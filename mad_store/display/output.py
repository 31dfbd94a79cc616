"""A result in each --format."""

from __future__ import annotations

import csv
import io
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from mad_store.db.handle import fetch
from mad_store.display import cells, layout, terminal
from mad_store.display.cells import Column
from mad_store.display.escaping import for_latex, for_markdown, for_spreadsheet, printable_json
from mad_store.schemas import spelling
from mad_store.schemas.spelling import printable

if TYPE_CHECKING:
    from ibis import Table

Format = Literal["table", "json", "csv", "markdown", "latex"]
EXACT = ("json", "csv")
"""The formats that programs read: every column, and nothing rounded."""

Row = Mapping[str, Any]
_CHUNK = 10_000
_CHUNK_CHARACTERS = 4_000_000
# NumPy's scalars have tolist. NaN and infinity, which JSON lacks, become null.
_ENCODER = msgspec.json.Encoder(enc_hook=lambda value: value.tolist(), decimal_format="number")


def emit(
    result: Table | Iterable[Row],
    format: Format,
    *,
    percent: Collection[str] = (),
    points: Collection[str] = (),
    columns: Sequence[str] | None = None,
    spare: Collection[str] = (),
    title: str | None = None,
    bold: Callable[[Row], Collection[str]] | None = None,
) -> None:
    """Print an Ibis table or rows, streaming them.

    `json` and `csv` are exact and carry every column. The other options shape the formats that people read:
    `percent` and `points` name the columns that hold rates and their differences, `columns` those to show,
    `spare` those that a narrow terminal may go without, and `bold` gives the columns to stress in a row.
    """
    names, chunks = _chunks(result)
    if format == "json":
        return terminal.write(_json(chunks))
    if format == "csv":
        return terminal.write(_csv(names or columns or (), chunks))
    shown = [name for name in columns or names if name in names or not names]
    units = dict.fromkeys(percent, spelling.percent) | dict.fromkeys(points, spelling.points)

    def formatted(rows: Sequence[Row]) -> list[Column]:
        stressed = [bold(row) for row in rows] if bold else []
        return [
            cells.column(name, [row.get(name) for row in rows], units.get(name))._replace(
                styles={place: "bold" for place, marked in enumerate(stressed) if name in marked}
            )
            for name in shown
        ]

    renderers: dict[str, Callable[..., Iterator[str]]] = {
        "table": partial(_table, spare=spare),
        "markdown": _markdown,
        "latex": _latex,
    }
    lines = renderers[format](map(formatted, chunks), printable(title or "")) if shown else ()
    return terminal.page(lines) if format == "table" else terminal.write(lines)


def _chunks(result: Table | Iterable[Row]) -> tuple[list[str], Iterator[list[Row]]]:
    """The column names and at least one chunk. The first is fetched now: a failed query prints nothing."""
    names = list(getattr(result, "columns", ()))
    if names:
        result = fetch(result)
    rows = iter(result)
    first = _chunk(rows)
    later = iter(lambda: _chunk(rows), [])
    return names or list(dict.fromkeys(chain.from_iterable(first))), chain([first], later)


def _chunk(rows: Iterator[Row]) -> list[Row]:
    """Many short rows, or a few long ones. One row in 20 is measured."""
    chunk: list[Row] = []
    size = 0
    while len(chunk) < _CHUNK and size < _CHUNK_CHARACTERS and (more := list(islice(rows, 20))):
        chunk += more
        size += len(str(list(more[0].values()))) * len(more)
    return chunk


def _encode(value: Any) -> str:
    return _ENCODER.encode(value).decode()


def _json(chunks: Iterable[list[Row]]) -> Iterator[str]:
    held = ""
    for rows in chunks:
        if held:
            yield held + ","
        held = ("" if held else "[") + printable_json(",\n".join(map(_encode, rows)))
    yield held + "]"


def _csv(names: Sequence[str], chunks: Iterable[list[Row]]) -> Iterator[str]:
    def field(value: Any) -> Any:
        if isinstance(value, float):
            return value if value == value else None
        if isinstance(value, str):
            return for_spreadsheet(value)
        if isinstance(value, dict | list | tuple):
            return printable_json(_encode(value))
        if isinstance(value, bool | bytes):
            return for_spreadsheet(cells.plain(value))
        return value

    def fields(values: list[Any]) -> Iterable[Any]:
        if set(map(type, values)) - {type(None)} in ({str}, {int}, {bool}):  # These repeat.
            return map({value: field(value) for value in set(values)}.__getitem__, values)
        return map(field, values)

    heading: list[Row] = [{name: name for name in names}]
    for rows in chain([heading], chunks) if names else ():
        if rows:
            text, columns = io.StringIO(), (fields([row.get(name) for row in rows]) for name in names)
            csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
            yield text.getvalue()[:-1]


def _table(chunks: Iterable[list[Column]], title: str, spare: Collection[str]) -> Iterator[str]:
    width = terminal.width(in_pipe=sys.maxsize)  # A pipe gets a line per row, for grep.
    if title:
        yield from (terminal.paint(line, "bold") for line in layout.wrap(title, width))
    for place, columns in enumerate(chunks):
        if place:
            yield ""
        yield from layout.table(columns, width, spare)


def _escaped(columns: Sequence[Column], escape: Callable[[str], str], bold: str) -> Iterator[tuple[str, ...]]:
    def one(column: Column) -> list[str]:
        return [
            bold % escape(cell) if row in column.styles and cell else escape(cell)
            for row, cell in enumerate(column.cells)
        ]

    return zip(*map(one, columns), strict=True)


def _markdown(chunks: Iterable[list[Column]], title: str) -> Iterator[str]:
    if title:
        yield from (f"**{for_markdown(title)}**", "")
    for place, columns in enumerate(chunks):
        heading = [
            [for_markdown(column.name) for column in columns],
            ["---:" if column.numeric else "---" for column in columns],
        ]
        for row in chain(() if place else heading, _escaped(columns, for_markdown, "**%s**")):
            yield f"| {' | '.join(row)} |"


def _latex(chunks: Iterable[list[Column]], title: str) -> Iterator[str]:
    if title:
        yield f"% {for_latex(title)}"
    for place, columns in enumerate(chunks):
        if not place:
            yield r"\begin{tabular}{" + "".join("r" if column.numeric else "l" for column in columns) + "}"
            yield from (
                r"\toprule",
                " & ".join(for_latex(column.name) for column in columns) + r" \\",
                r"\midrule",
            )
        yield from (" & ".join(row) + r" \\" for row in _escaped(columns, for_latex, r"\textbf{%s}"))
    yield from (r"\bottomrule", r"\end{tabular}")
