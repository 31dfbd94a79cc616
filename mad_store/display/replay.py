"""The screen of `mad show`: each problem's question, its grid of answers, then its turns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from mad_store.display import grid
from mad_store.display.grid import Turn
from mad_store.display.marked import highlighted, paragraph, rule
from mad_store.display.turns import Look, body, in_order, outcome, prompt, speaker, title

READABLE = 120
"""Longer lines of prose are hard to follow, however wide the terminal."""
_INDENT = "  "


def asked(turn: Turn) -> str:
    """The passage, the question, then its options."""
    options = [f"({chr(ord('A') + place)}) {text}" for place, text in enumerate(turn["choices"] or ())]
    return "\n".join(text.strip() for text in [turn["passage"], turn["question"], *options] if text)


def question(turn: Turn, width: int, look: Look) -> Iterator[str]:
    gold = "" if turn["gold"] is None else f" · gold {turn['gold']}"
    yield from rule(f"problem {turn['problem']}{gold}", width, "━")
    if text := asked(turn):
        yield from paragraph(highlighted([(text, "")], look.search), min(width, READABLE))


def answers(turns: Sequence[Turn], width: int) -> list[str]:
    room = width - len(_INDENT)
    lines = [] if turns[0]["kind"] == "essay" else grid.drawn(grid.rows(turns, room), room)
    return [_INDENT + line.text for line in lines]


def problem(turns: Sequence[Turn], width: int, look: Look, *, brief: bool = False) -> Iterator[str]:
    prose = min(width, READABLE)
    yield from question(turns[0], prose, look)
    if lines := answers(turns, width):
        yield from ("", *lines)
    for before, turn in () if brief else grid.with_previous(in_order(turns)):
        yield ""
        yield from rule(" · ".join(filter(None, (title(turn), speaker(turn)))), prose)
        for margin, pieces in prompt(turn, look):
            yield from paragraph(pieces, prose, _INDENT + margin)
        yield from [""] * ("messages" in turn)
        if result := outcome(before, turn, look):
            yield from (*paragraph(result, prose, _INDENT), "")
        yield from paragraph(body(turn, look), prose, _INDENT)


def replay(turns: Iterable[Turn], width: int, look: Look, *, brief: bool) -> Iterator[str]:
    for place, (_, group) in enumerate(groupby(turns, itemgetter("problem"))):
        own = list(group)
        if not place:
            yield from paragraph([(own[0]["run"], "bold")], width)
            if own[0]["kind"] != "essay":
                yield from paragraph([(grid.legend(own), "dim")], width)
        yield ""
        yield from problem(own, width, look, brief=brief)
