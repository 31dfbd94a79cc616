"""Two transcripts side by side, aligned by round, seat and step."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from mad_store.display.grid import Turn, with_previous
from mad_store.display.marked import Line, Piece, beside, flow, highlighted, length, paragraph, rule
from mad_store.display.turns import Look, Place, body, in_order, outcome, parts, place, prompt, speaker, title
from mad_store.display.word_changes import changed_words
from mad_store.schemas.spelling import counted

Block = tuple[list[Piece], list[Piece]]
"""What stands on the left and on the right, from the same line down."""

PARTING = "▶ A and B part here"
_SHORT = 240
"""A turn that both sides share is folded if it has more characters than this."""


def _said(turn: Turn | None) -> object:
    return turn and (turn["completion"], turn["reasoning"], turn["answer"], turn.get("messages"))


def _texts(a: Turn | None, b: Turn | None, look: Look) -> list[Block]:
    if a and b and a["completion"] != b["completion"]:
        (before_a, said_a, after_a), (before_b, said_b, after_b) = parts(a, look), parts(b, look)
        visible = ["".join(text for text, _ in said) for said in (said_a, said_b)]
        if all(visible) and (blocks := changed_words(*visible)):
            changes = [
                (
                    [(text, "removed" if changed else "") for text, changed in left],
                    [(text, "added" if changed else "") for text, changed in right],
                )
                for left, right in blocks
            ]
            return [
                (highlighted(left, look.search), highlighted(right, look.search))
                for left, right in (*_reasoning(before_a, before_b), *changes, *_reasoning(after_a, after_b))
            ]
    return [(body(a, look) if a else [], body(b, look) if b else [])]


def _reasoning(a: str, b: str) -> list[Block]:
    return [([(a + "\n", "dim")], [(b + "\n", "dim")])] if a or b else []


def _heading(side: str, before: Turn | None, turn: Turn | None, look: Look) -> list[Piece]:
    if turn is None:
        return [(f"{side} has no such turn", "dim")]
    return [(side, "bold"), (f" {speaker(turn)}\n", "dim"), *outcome(before, turn, look)]


def _prompt(turn: Turn | None, width: int, look: Look) -> Iterator[Line]:
    for margin, pieces in prompt(turn, look) if turn else ():
        for line in flow(pieces, width - len(margin)):
            yield Line(margin + line.text, length(margin) + line.cells)


def transcripts(a: Sequence[Turn], b: Sequence[Turn], width: int, look: Look) -> Iterator[str]:
    """Unless all is asked for, they open at the first turn that differs."""
    left, right = (
        {place(turn): (before, turn) for before, turn in with_previous(in_order(side))} for side in (a, b)
    )
    places = sorted(left | right, key=lambda at: at[0])

    def both(at: Place) -> list[tuple[Turn | None, Turn | None]]:
        return [side.get(at, (None, None)) for side in (left, right)]

    def alike(at: Place) -> bool:
        (_, one), (_, other) = both(at)
        return _said(one) == _said(other)

    shared = len(list(takewhile(alike, places)))
    skipped = 0 if look.full or look.search or shared == len(places) else shared
    if skipped:
        note = f"Before they part, A and B share {counted(skipped, 'turn')}; {look.unfold} shows all."
        yield from ("", *paragraph([(note, "dim")], width))
    half = (width - 3) // 2
    for number, at in enumerate(places[skipped:], skipped):
        (before_a, one), (before_b, other) = both(at)
        heading = title(one or other or {})
        yield ""
        if one and alike(at):
            yield from rule(f"{heading} · the same in A and B", width)
            yield from ("  " + line.text for line in _prompt(one, width - 2, look))
            yield from paragraph(outcome(before_a, one, look), width, "  ")
            sought = look.finds(one["completion"]) or look.finds(one["reasoning"])
            if look.full or sought or len(one["completion"]) <= _SHORT:
                yield from ("", *paragraph(body(one, look), width, "  "))
            continue
        yield from rule(f"{heading} · {PARTING}", width, "═") if number == shared else rule(heading, width)
        yield from beside(_prompt(one, half, look), _prompt(other, half, look), half)
        headings = _heading("A", before_a, one, look), _heading("B", before_b, other, look)
        for block in (headings, ([], []), *_texts(one, other, look)):
            yield from beside(flow(block[0], half), flow(block[1], half), half)
    if shared == len(places):
        yield from (
            "",
            "The transcripts are the same." + f" {look.unfold} unfolds long turns." * (not look.full),
        )
