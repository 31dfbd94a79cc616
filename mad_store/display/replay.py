"""The screen of `mad show`: each problem's question, its grid of answers, then its turns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from mad_store.display.grid import LEGEND, LOSS_LEGEND, Turn, flip, grid, judged, loss, with_previous
from mad_store.display.marked import Piece, paragraph, rule
from mad_store.generators import answers
from mad_store.generators.answers.reasoning import shown

READABLE = 120
"""Longer lines of prose are hard to follow, however wide the terminal."""
_FOLD = 240
_INDENT = "  "
_FLIPS = {"↑": "corrective flip", "↓": "harmful flip", "~": "changed"}
_LOSSES = {"overflow": "overflow: the window was too small", "truncated": "truncated: the cap ended the text"}


def question(turn: Turn, width: int) -> Iterator[str]:
    gold = "" if turn["gold"] is None else f" · gold {turn['gold']}"
    yield from rule(f"problem {turn['problem']}{gold}", width, "━")
    options = [f"({chr(ord('A') + place)}) {text}" for place, text in enumerate(turn["choices"] or ())]
    for text in filter(None, [turn["question"], *options]):
        yield from paragraph([(text.strip(), "")], min(width, READABLE))


def speaker(turn: Turn) -> str:
    """A persona without a name is its whole text, of which the start must do."""
    persona = " ".join((turn["persona"] or "").split())
    return " · ".join(filter(None, (turn["model"], persona if len(persona) <= 40 else persona[:39] + "…")))


def outcome(before: Turn | None, turn: Turn) -> list[Piece]:
    """What was read from a turn, and what befell it."""
    pieces: list[Piece] = []
    if turn["kind"] != "essay":
        answer = judged(turn["answer"], turn["correct"], whole=True)
        pieces = [("no answer", "yellow")] if turn["answer"] is None else [("answer ", "bold"), answer]
    if before and (mark := flip(before, turn)):
        pieces.append((f" · {mark} {_FLIPS[mark]} from {before['answer'] or 'no answer'}", "bold"))
    if loss(turn):
        pieces.append((" · " * bool(pieces) + _LOSSES[loss(turn)], "yellow"))
    if turn["completion_tokens"] is not None:
        pieces.append((" · " * bool(pieces) + f"{turn['completion_tokens']:,} tokens", "dim"))
    return pieces


def folded(reasoning: str, *, full: bool) -> str:
    if full or len(reasoning) <= 2 * _FOLD:
        return reasoning
    opening = " ".join(reasoning[:_FOLD].split()[:-1])
    hidden = len(reasoning.split()) - len(opening.split())
    return f"{opening} … [{hidden:,} more words of reasoning; --full shows them]"


def parts(turn: Turn, *, full: bool) -> tuple[str, list[Piece], str]:
    """The reasoning before a turn's visible text, that text with its answer marked, and any after it."""
    completion = turn["completion"]
    reading = answers.parse(
        completion, turn["kind"], turn["choices"], cut_off=bool(loss(turn)), has_gold=turn["gold"] is not None
    )
    # Where another parser found its answer is not known, unless ours finds the same.
    span = reading.span if reading.span and reading.answer == turn["answer"] else (0, 0)
    said: list[Piece] = []
    thoughts, done = [], 0
    for start, stop in shown(completion):
        if text := completion[start:stop].strip():
            start = completion.index(text, start)
            stop = start + len(text)
            thoughts.append(completion[done:start].strip())
            if said:
                said.append((f"\n{folded(thoughts[-1], full=full)}\n", "dim"))
            first, last = (min(max(place, start), stop) for place in span)
            said += (
                (completion[start:first], ""),
                (completion[first:last], "answer"),
                (completion[last:stop], ""),
            )
            done = stop
    thoughts.append(completion[done:].strip())
    before = f"{turn['reasoning'] or ''}\n{thoughts[0]}".strip()
    return folded(before, full=full), said, folded(thoughts[-1], full=full) if said else ""


def body(turn: Turn, *, full: bool) -> list[Piece]:
    before, said, after = parts(turn, full=full)
    if not (before or turn["completion"].strip()):
        return [("(empty)", "dim")]
    gap = "\n\n" if said else ""
    return [(before and before + gap, "dim"), *said, (after and gap + after, "dim")]


def _prompt(turn: Turn, width: int) -> Iterator[str]:
    if turn["messages"] is None:
        yield from paragraph([("The source did not record this prompt.", "dim")], width, _INDENT)
    for message in turn["messages"] or ():
        yield from paragraph([(f"{message['role']}:", "bold")], width, _INDENT + "> ")
        yield from paragraph([(message["content"], "dim")], width, _INDENT + ">   ")
    yield ""


def _problem(turns: Sequence[Turn], width: int, *, full: bool, brief: bool) -> Iterator[str]:
    prose = min(width, READABLE)
    yield ""
    yield from question(turns[0], prose)
    if turns[0]["kind"] != "essay":
        yield ""
        yield from (_INDENT + line.text for line in grid(turns, width - len(_INDENT)))
    for before, turn in () if brief else with_previous(turns):
        yield ""
        place = f"round {turn['round']} · seat {turn['agent']}"
        yield from rule(" · ".join(filter(None, (place, speaker(turn)))), prose)
        if "messages" in turn:
            yield from _prompt(turn, prose)
        if result := outcome(before, turn):
            yield from (*paragraph(result, prose, _INDENT), "")
        yield from paragraph(body(turn, full=full), prose, _INDENT)


def replay(turns: Iterable[Turn], width: int, *, full: bool, brief: bool) -> Iterator[str]:
    for place, (_, group) in enumerate(groupby(turns, itemgetter("problem"))):
        problem = list(group)
        if not place:
            yield from paragraph([(problem[0]["run"], "bold")], width)
            if problem[0]["kind"] != "essay":
                yield from paragraph([(f"{LEGEND}\n{LOSS_LEGEND}", "dim")], width)
        yield from _problem(problem, width, full=full, brief=brief)
