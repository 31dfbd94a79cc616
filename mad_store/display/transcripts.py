"""The screen of `mad diff --problem`: two transcripts side by side, aligned by round and seat."""

from collections.abc import Iterator, Sequence

from mad_store.analysis.wording import changed_words
from mad_store.display.grid import Turn, with_previous
from mad_store.display.marked import Piece, beside, flow, paragraph, rule
from mad_store.display.replay import body, outcome, parts, speaker

Block = tuple[list[Piece], list[Piece]]
"""What stands on the left and on the right, from the same line down."""

_SHORT = 240
"""A turn that both sides share is folded if it has more characters than this."""


def _said(turn: Turn | None) -> object:
    return turn and (turn["completion"], turn["reasoning"], turn["answer"])


def _texts(a: Turn | None, b: Turn | None, *, full: bool) -> list[Block]:
    if a and b and a["completion"] != b["completion"]:
        (before_a, said_a, after_a), (before_b, said_b, after_b) = parts(a, full=full), parts(b, full=full)
        visible = ["".join(text for text, _ in said) for said in (said_a, said_b)]
        if all(visible) and (blocks := changed_words(*visible)):
            return [
                *_reasoning(before_a, before_b),
                *(
                    (
                        [(text, "removed" if changed else "") for text, changed in left],
                        [(text, "added" if changed else "") for text, changed in right],
                    )
                    for left, right in blocks
                ),
                *_reasoning(after_a, after_b),
            ]
    return [(body(a, full=full) if a else [], body(b, full=full) if b else [])]


def _reasoning(a: str, b: str) -> list[Block]:
    return [([(a + "\n", "dim")], [(b + "\n", "dim")])] if a or b else []


def _heading(side: str, before: Turn | None, turn: Turn | None) -> list[Piece]:
    if turn is None:
        return [(f"{side} has no such turn", "dim")]
    return [(side, "bold"), (f" {speaker(turn)}\n", "dim"), *outcome(before, turn)]


def transcripts(a: Sequence[Turn], b: Sequence[Turn], width: int, *, full: bool) -> Iterator[str]:
    left, right = (
        {(t["round"], t["agent"]): (before, t) for before, t in with_previous(side)} for side in (a, b)
    )
    half = (width - 3) // 2
    parted = False
    for round, agent in sorted(left | right):
        (before_a, one), (before_b, other) = (
            side.get((round, agent), (None, None)) for side in (left, right)
        )
        same = _said(one) == _said(other)
        first = not (same or parted)
        parted |= first
        yield ""
        note = " · the same in A and B" if same else " · ▶ A and B part here" if first else ""
        yield from rule(f"round {round} · seat {agent}{note}", width, "═" if first else "─")
        if same and one:
            yield from paragraph(outcome(before_a, one), width, "  ")
            if full or len(one["completion"]) <= _SHORT:
                yield from ("", *paragraph(body(one, full=full), width, "  "))
            continue
        headings = _heading("A", before_a, one), _heading("B", before_b, other)
        for block in (headings, ([], []), *_texts(one, other, full=full)):
            yield from beside(flow(block[0], half), flow(block[1], half), half)
    if not parted:
        yield from ("", "The transcripts are the same." + ("" if full else " --full unfolds long turns."))
