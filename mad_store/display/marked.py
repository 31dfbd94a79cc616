"""Running text with marked words. Without colour, a line of carets under them does the marking."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from mad_store.display.terminal import coloured, has_style, paint
from mad_store.schemas.spelling import printable

Piece = tuple[str, str]
"""Text, and its style."""

_CARETS = {"answer": "^", "removed": "-", "added": "+", "found": "~"}
_SPACES = re.compile(" *")
_Span = tuple[int, int, str]


class Line(NamedTuple):
    text: str
    cells: int
    """Its width, which colours do not add to."""


def length(text: str) -> int:
    """The cells that a text fills."""
    if text.isascii() or max(text) < "\u0300":
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def highlighted(pieces: Sequence[Piece], search: str | None) -> list[Piece]:
    """Mark each place where the pieces hold a text, in any letter case."""
    if not search:
        return list(pieces)
    whole = "".join(text for text, _ in pieces)
    found = deque(match.span() for match in re.finditer(re.escape(search), whole, re.IGNORECASE))
    marked, done = [], 0
    for text, style in pieces:
        end = done + len(text)
        while found and found[0][0] < end:
            start, stop = max(found[0][0], done), min(found[0][1], end)
            marked += [(whole[done:start], style), (whole[start:stop], "found")]
            done = stop
            if found[0][1] > end:
                break
            found.popleft()
        marked.append((whole[done:end], style))
        done = end
    return marked


def _lines(pieces: Iterable[Piece]) -> Iterator[tuple[str, deque[_Span]]]:
    """The text's own lines, each with the spans that have a style."""
    parts, size, spans = list[str](), 0, deque[_Span]()
    for piece, style in pieces:
        for place, part in enumerate(printable(piece).replace("\t", "    ").split("\n")):
            if place:
                yield "".join(parts), spans
                parts, size, spans = [], 0, deque()
            if style and part:
                spans.append((size, size + len(part), style))
            parts.append(part)
            size += len(part)
    yield "".join(parts), spans


def _stretches(line: str, width: int) -> Iterator[tuple[int, int]]:
    """Where a line's parts start and stop. It breaks at a space, or within a word that is too long."""
    start = 0
    while True:
        fitting = line[start : start + width]
        while (excess := length(fitting) - width) > 0:
            fitting = fitting[: -excess // 2]
        stop = start + len(fitting)
        if line[stop : stop + 1].strip() and (words := fitting.rpartition(" ")[0]).strip():
            stop = start + len(words)
        yield start, stop
        spaces = _SPACES.match(line, stop)
        if not spaces or (start := spaces.end()) == len(line):
            return


def flow(pieces: Iterable[Piece], width: int) -> Iterator[Line]:
    """Wrap text, and paint it."""
    underlined = not coloured()
    for line, spans in _lines(pieces):
        if not spans and len(line) <= width and line.isascii():  # Most lines, and they need no work.
            yield Line(plain := line.rstrip(), len(plain))
            continue
        for first, last in _stretches(line, max(width, 2)):
            plain, painted, carets, done = line[first:last].rstrip(), "", "", 0
            while spans and spans[0][0] < last:
                start, stop, style = spans[0]
                marked = plain[(start := max(start - first, 0)) : max(stop - first, 0)]
                painted += plain[done:start] + paint(marked, style)
                if underlined and style in _CARETS and marked.strip():
                    carets = carets.ljust(length(plain[:start])) + _CARETS[style] * length(marked)
                done = start + len(marked)
                if stop > last:
                    break
                spans.popleft()
            yield Line(painted + plain[done:], length(plain))
            if carets:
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


def is_rule(line: str) -> bool:
    """Whether `rule` painted this line."""
    return has_style(line, "heading")


def beside(left: Iterable[Line], right: Iterable[Line], half: int, gutter: str = " │ ") -> Iterator[str]:
    """Two columns of lines, the first `half` cells wide."""
    for one, other in zip_longest(left, right, fillvalue=Line("", 0)):
        yield (one.text + " " * (half - one.cells) + paint(gutter, "dim") + other.text).rstrip()
