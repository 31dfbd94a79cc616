"""A list with one line to a row. It may clip, since the current row is shown whole below it."""

from collections.abc import Sequence
from typing import NamedTuple

from mad_store.display.marked import Piece, flow, length
from mad_store.display.terminal import paint
from mad_store.schemas.spelling import printable

_GAP = "  "


class Column(NamedTuple):
    name: str
    cells: Sequence[Piece]
    right: bool = False
    least: int | None = None
    """The width to which it may be clipped, if it may."""


def _clipped(text: str, size: int) -> str:
    """Names differ at both ends, so they lose their middle. Prose loses its end."""
    if " " in text or length(text) != len(text):
        return next(flow([(text, "")], size - 1)).text + "…"
    return text[: size // 2] + "…" + text[len(text) - (size - 1) // 2 :]


def fitted(columns: Sequence[Column], width: int) -> tuple[str, list[str]]:
    """The heading and the rows. Columns get their room from the left, and are left out when there is none."""
    texts = [
        {text: printable(" ".join(text.split("\n"))).expandtabs(1) for text, _ in c.cells} for c in columns
    ]
    wanted = [
        max(map(length, [column.name, *own.values()])) for column, own in zip(columns, texts, strict=True)
    ]
    sizes, room = dict[int, int](), width + len(_GAP)
    for place, column in enumerate(columns):
        size = min(wanted[place], column.least or wanted[place])
        if any(texts[place]) and (size + len(_GAP) <= room or not sizes):
            sizes[place] = size
            room -= size + len(_GAP)
    for place in sizes:
        more = max(min(wanted[place] - sizes[place], room), 0)
        sizes[place] += more
        room -= more

    def padded(text: str, place: int) -> str:
        text = text if length(text) <= sizes[place] else _clipped(text, sizes[place])
        space = " " * (sizes[place] - length(text))
        return space + text if columns[place].right else text + space

    def cells(place: int) -> list[str]:
        own = columns[place].cells
        drawn = {(text, style): paint(padded(texts[place][text], place), style) for text, style in set(own)}
        return [drawn[cell] for cell in own]

    heading = _GAP.join(padded(columns[place].name, place) for place in sizes)
    return paint(heading, "dim"), list(map(_GAP.join, zip(*map(cells, sizes), strict=True)))
