"""Running text with marked words. Without colour, a line of carets under them does the marking."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Span, Text

from mad_store.display.terminal import coloured, paint
from mad_store.schemas.spelling import printable

Piece = tuple[str, str]
"""Text, and its style."""

_CARETS = {"answer": "^", "removed": "-", "added": "+"}


class Line(NamedTuple):
    text: str
    cells: int
    """Its width, which colours do not add to."""


@cache
def _console() -> Console:
    return Console()


def _lines(pieces: Iterable[Piece]) -> Iterator[tuple[str, list[Span]]]:
    """The text's own lines, each with the spans that have a style."""
    line, spans = "", list[Span]()
    for piece, style in pieces:
        for place, part in enumerate(printable(piece).split("\n")):
            if place:
                yield line, spans
                line, spans = "", []
            if style and part:
                spans.append(Span(len(line), len(line) + len(part), style))
            line += part
    yield line, spans


def _wrapped(pieces: Iterable[Piece], width: int) -> Iterator[tuple[str, list[Span]]]:
    """Rich only finds the breaks: a Text is never read as markup. Most lines need none, and skip its cost."""
    for line, spans in _lines(pieces):
        if "\t" not in line and cell_len(line) <= width:
            yield line, spans
        else:
            parts = Text(line, spans=spans).wrap(_console(), width, tab_size=4)
            yield from ((part.plain, sorted(part.spans)) for part in parts)


def flow(pieces: Iterable[Piece], width: int) -> Iterator[Line]:
    """Wrap text, and paint it."""
    for line, spans in _wrapped(pieces, max(width, 2)):
        plain, painted, carets, done = line.rstrip(), "", "", 0
        for start, stop, style in spans:
            marked = plain[start:stop]
            painted += plain[done:start] + paint(marked, str(style))
            if style in _CARETS and marked.strip():
                carets = carets.ljust(cell_len(plain[:start])) + _CARETS[str(style)] * cell_len(marked)
            done = stop
        yield Line(painted + plain[done:], cell_len(plain))
        if carets and not coloured():
            yield Line(carets, len(carets))


def paragraph(pieces: Iterable[Piece], width: int, indent: str = "") -> list[str]:
    return [(indent + line.text).rstrip() for line in flow(pieces, width - len(indent))]


def rule(label: str, width: int, stroke: str = "─") -> list[str]:
    """A heading, drawn out to the width."""
    *first, last = flow([(f"{stroke * 2} {label}", "heading")], width)
    return [
        *(line.text for line in first),
        f"{last.text} {paint(stroke * (width - last.cells - 1), 'dim')}".rstrip(),
    ]


def beside(left: Iterable[Line], right: Iterable[Line], half: int, gutter: str = " │ ") -> Iterator[str]:
    """Two columns of lines, the first `half` cells wide."""
    for one, other in zip_longest(left, right, fillvalue=Line("", 0)):
        yield (one.text + " " * (half - one.cells) + paint(gutter, "dim") + other.text).rstrip()
