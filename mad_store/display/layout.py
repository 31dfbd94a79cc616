"""Columns of text fitted to a width. Nothing is ever cut: a table that is too wide changes its shape.

Rich's Table would take seconds over a few thousand rows, and fits a width only by narrowing its columns.
"""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from itertools import product, zip_longest

from mad_store.display.cells import Column
from mad_store.display.marked import flow, length
from mad_store.display.terminal import paint

_GAP = "  "
_PROSE = (28, 100)
"""The least and the most width for a column of running text."""
_NAME = 250
"""Text without spaces is a name up to this length, and stays on one line."""
_BLOCK = 40
"""Rows in one panel, so that a row's other columns are never far away."""


def wrap(text: str, width: int, indent: str = "") -> list[str]:
    """Break text at spaces, keeping its own line breaks."""
    lines = []
    for line in text.expandtabs(4).split("\n"):
        if length(line) <= width:
            lines.append(line)
        elif length(line) == len(line) < 2000:
            lines += textwrap.wrap(line, width, subsequent_indent=indent, break_on_hyphens=False)
        else:  # textwrap knows no wide characters, and is quadratic in a word's length.
            lines += (part.text for part in flow([(line, "")], width))
    return lines or [""]


class _Sized:
    """A column, the width that it would like, and the least in which it is still easy to read."""

    def __init__(self, column: Column) -> None:
        self.column = column
        distinct = set(column.cells)
        whole = "".join(distinct)
        self.simple = "\n" not in whole and "\t" not in whole
        lines = distinct if self.simple else set("\n".join(distinct).expandtabs(4).split("\n"))
        self.cells = max(map(length, lines), default=0)
        self.least = self.cells
        if self.cells > _PROSE[0] and (" " in whole or self.cells > _NAME):
            word = max((length(word) for line in lines for word in line.split()), default=0)
            self.least = max(_PROSE[0], word if word <= 2 * _PROSE[0] else 0)
        self.least = max(self.least, *map(length, column.name.replace("_", " ").split()), 1)
        self.most = max(self.least, min(max(self.cells, length(column.name)), _PROSE[1]))

    def heading(self, width: int) -> list[str]:
        name = self.column.name
        return wrap(name if length(name) <= width else name.replace("_", " "), width)

    def pad(self, text: str, width: int) -> str:
        spaces = " " * (width - length(text))
        return spaces + text if self.column.numeric else text + spaces

    def body(self, width: int, rows: range) -> list[str]:
        """Each row's cell, padded; a cell of several lines holds newlines."""
        cells = self.column.cells[rows.start : rows.stop]
        if self.simple and self.cells <= width:
            padded = {cell: self.pad(cell, width) for cell in set(cells)}
        else:
            padded = {
                cell: "\n".join(self.pad(line, width) for line in wrap(cell, width)) for cell in set(cells)
            }
        body = [padded[cell] for cell in cells]
        for place, row in enumerate(rows if self.column.styles else ()):
            if style := self.column.styles.get(row):
                body[place] = "\n".join(paint(line, style) for line in body[place].split("\n"))
        return body


def _needs(columns: Sequence[_Sized]) -> int:
    return sum(sized.least + len(_GAP) for sized in columns) - len(_GAP)


def _widths(columns: Sequence[_Sized], width: int) -> list[int]:
    """Share the spare room, first among the columns that lack least."""
    widths = [sized.least for sized in columns]
    spare = max(width - _needs(columns), 0)
    order = sorted(range(len(columns)), key=lambda place: columns[place].most - columns[place].least)
    for done, place in enumerate(order):
        sized = columns[place]
        wanted = sized.most - sized.least
        if sized.cells > sized.least:
            wanted = min(wanted, spare // (len(order) - done))
        if wanted <= spare:
            widths[place] += wanted
            spare -= wanted
    return widths


def _beside(cells: Sequence[str], sizes: Sequence[int]) -> list[str]:
    return [
        _GAP.join(part or " " * size for part, size in zip(parts, sizes, strict=True))
        for parts in zip_longest(*(cell.split("\n") for cell in cells))
    ]


def _grid(columns: Sequence[_Sized], width: int, rows: range, key: _Sized | None = None) -> Iterator[str]:
    """A plain table. With a `key`, that goes in the margin, or on a line of its own where it is too long."""
    labels = [key.column.name, *key.column.cells[rows.start : rows.stop]] if key else []
    room = width - _needs(columns) - len(_GAP)
    fitting = [size for size in map(length, labels) if size <= room]
    margin = " " * (max(fitting, default=0) + len(_GAP)) if key else ""
    sizes = _widths(columns, width - len(margin))

    def labelled(place: int, lines: list[str]) -> list[str]:
        label, lines = labels[place] if key else "", [(margin + line).rstrip() for line in lines]
        if key and (length(label) > room or "\n" in label):
            if place > 1 and label == labels[place - 1]:  # One line heads all its rows.
                return lines
            return [*(wrap(label, width) if len(label.split()) > 1 else [label] * bool(label)), *lines]
        if label:
            at = 0 if place else -1  # Headings stand on their last line.
            lines[at] = label + lines[at][length(label) :]
        return lines

    headings = [sized.heading(size)[::-1] for sized, size in zip(columns, sizes, strict=True)]
    lines = [
        _GAP.join(map(_Sized.pad, columns, parts, sizes)) for parts in zip_longest(*headings, fillvalue="")
    ][::-1]
    yield from (paint(line, "bold") for line in labelled(0, lines))
    rules = [len(margin) - len(_GAP), *sizes] if key else sizes
    yield paint(_GAP.join("─" * size for size in rules), "dim")
    bodies = [sized.body(size, rows) for sized, size in zip(columns, sizes, strict=True)]
    for place, cells in enumerate(zip(*bodies, strict=True), 1):
        line = _GAP.join(cells)
        if key or "\n" in line:
            yield from labelled(place, _beside(cells, sizes))
        else:
            yield line.rstrip()


def _record(columns: Sequence[Column], width: int) -> Iterator[str]:
    """One row, a line per column."""
    margin = max(length(column.name) for column in columns) + len(_GAP)
    for column in columns:
        cell, name = column.cells[0], column.name
        first, *rest = wrap(cell, max(width - margin, _PROSE[0])) if len(cell.split()) > 1 else [cell.strip()]
        if margin + length(first) > width:
            yield from (paint(name, "bold"), first)
        else:
            yield (paint(name, "bold") + " " * (margin - length(name)) + first).rstrip()
        yield from ((" " * margin + line).rstrip() for line in rest)


def _panels(columns: Sequence[_Sized], width: int) -> list[list[_Sized]]:
    panels: list[list[_Sized]] = [[]]
    for sized in columns:
        if panels[-1] and _needs([*panels[-1], sized]) > width:
            panels.append([])
        panels[-1].append(sized)
    return panels


def table(columns: Sequence[Column], width: int, spare: Collection[str] = ()) -> Iterator[str]:
    """The lines of the first shape that fits.

    A plain table; one row as a list; a table without the columns that never vary; long cells of the first
    column on lines of their own; that without `spare` columns; panels that each repeat the first column.
    """
    rows = range(len(columns[0].cells))
    sized = [_Sized(column) for column in columns]
    if _needs(sized) > width and len(rows) == 1:
        yield from _record(columns, width)
        return
    same = [one for one in sized if one.simple and len(set(one.column.cells)) == 1 and not one.column.styles]
    varied = [one for one in sized if one not in same]
    worth_it = same and varied and (_needs(varied) <= width or not _fits_but_first(sized, width))
    if _needs(sized) > width and worth_it:
        facts = ", ".join(f"{one.column.name}={one.column.cells[0]}" for one in same)
        yield from wrap(f"In each row below: {facts}", width, _GAP)
        sized = varied
    needed = [one for one in sized if one.column.name not in spare]
    if not _in_one_panel(sized, width) and _in_one_panel(needed, width):
        hidden = ", ".join(one.column.name for one in sized if one not in needed)
        yield from wrap(f"With more width: {hidden}", width, _GAP)
        sized = needed
    key, *rest = sized
    if _needs(sized) <= width or not rest:
        yield from _grid(sized, width, rows)
    elif _in_one_panel(sized, width):
        yield from _grid(rest, width, rows, key)
    else:
        panels = _panels(rest, width - len(_GAP) - (key.least if key.least <= width // 2 else 0))
        for start, panel in product(range(0, len(rows) or 1, _BLOCK), panels):
            if start or panel is not panels[0]:
                yield ""
            yield from _grid(panel, width, rows[start : start + _BLOCK], key)


def _fits_but_first(columns: Sequence[_Sized], width: int) -> bool:
    return _needs(columns[1:]) + len(_GAP) <= width


def _in_one_panel(columns: Sequence[_Sized], width: int) -> bool:
    """Short cells of the first column are not worth a line each."""
    return _needs(columns) <= width or (_fits_but_first(columns, width) and columns[0].least > _PROSE[0] // 2)


def span(column: Column) -> int:
    """The room that a column takes if nothing in it is wrapped."""
    return max(map(length, {column.name, *column.cells})) + len(_GAP)
