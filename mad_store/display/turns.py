"""One turn as it is read: who spoke, what was made of it, and its text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mad_store.display.cells import plain
from mad_store.display.grid import Turn, flip, judged, loss
from mad_store.display.marked import Piece, highlighted
from mad_store.generators import answers
from mad_store.generators.answers.reasoning import shown
from mad_store.schemas.events import DEBATER

_FOLD = 240
_FLIPS = {"↑": "corrective flip", "↓": "harmful flip", "~": "changed"}
_LOSSES = {"overflow": "overflow: the window was too small", "truncated": "truncated: the cap ended the text"}

Place = tuple[int, int, int]
"""A turn's round, seat and step."""


class Look(NamedTuple):
    """How much of a transcript is shown."""

    full: bool = False
    """Fold nothing."""
    labels: bool = True
    search: str | None = None
    """A text to mark, and never to fold away."""
    unfold: str | None = "--full"
    """What the reader can give for the rest of a folded text."""

    def finds(self, text: str | None) -> bool:
        return bool(self.search and text and self.search.lower() in text.lower())


def place(turn: Turn) -> Place:
    return turn["round"], turn["agent"], turn["step"]


def in_order(turns: Sequence[Turn]) -> list[Turn]:
    """A problem's turns, each after those that it saw."""
    waiting, ordered = {place(turn): turn for turn in turns}, []
    for first in turns:
        stack = [waiting.pop(place(first))] if place(first) in waiting else []
        while stack:
            if seen := [at for at in map(place, stack[-1]["saw"] or ()) if at in waiting]:
                stack.append(waiting.pop(min(seen)))
            else:
                ordered.append(stack.pop())
    return ordered


def title(turn: Turn) -> str:
    role = "seat" if turn["role"] == DEBATER else turn["role"]
    return f"round {turn['round']} · {role} {turn['agent']}" + f" · step {turn['step']}" * bool(turn["step"])


def speaker(turn: Turn) -> str:
    """A persona without a name is its whole text, of which the start must do."""
    persona = " ".join((turn["persona"] or "").split())
    return " · ".join(filter(None, (turn["model"], persona if len(persona) <= 40 else persona[:39] + "…")))


def _facts(before: Turn | None, turn: Turn) -> Iterator[list[Piece]]:
    if turn["answer"] is not None:
        yield [("answer ", "bold"), judged(turn["answer"], turn["correct"], whole=True)]
    elif turn["ballot"] and turn["kind"] != "essay":
        yield [("no answer", "yellow")]
    if before and (mark := flip(before, turn)):
        yield [(f"{mark} {_FLIPS[mark]} from {before['answer'] or 'no answer'}", "bold")]
    if turn["role"] == DEBATER and not turn["ballot"]:
        yield [("not a ballot", "dim")]
    if turn["edited"]:
        yield [("edited: the model did not write this here", "yellow")]
    elif turn["origin"]:
        yield [(f"copied from {turn['origin']}", "dim")]
    elif turn["forked"]:
        yield [("new in this fork", "bold")]
    if loss(turn):
        yield [(_LOSSES[loss(turn)], "yellow")]
    if turn["completion_tokens"] is not None:
        yield [(f"{turn['completion_tokens']:,} tokens", "dim")]


def outcome(before: Turn | None, turn: Turn, look: Look) -> list[Piece]:
    """What was read from a turn and what befell it, then a line for each label."""
    pieces = [piece for fact in _facts(before, turn) for piece in [(" · ", "dim"), *fact]][1:]
    for name, model in (turn["labels"] or {}).items() if look.labels else ():
        if (value := turn[name]) is not None:
            text = f"{value:.6g}" if isinstance(value, float) else plain(value)
            pieces += [("\n" * bool(pieces) + f"{name}: ", "bold"), (text, "")]
            pieces += [(f" (model-labelled, by {model})", "dim")] * bool(model)
    return pieces


def _folded(reasoning: str, look: Look) -> str:
    if look.full or len(reasoning) <= 2 * _FOLD or look.finds(reasoning):
        return reasoning
    opening = " ".join(reasoning[:_FOLD].split()[:-1])
    hidden = len(reasoning.split()) - len(opening.split())
    way = f"; {look.unfold} shows them" if look.unfold else ""
    return f"{opening} … [{hidden:,} more words of reasoning{way}]"


def parts(turn: Turn, look: Look) -> tuple[str, list[Piece], str]:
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
                said.append((f"\n{_folded(thoughts[-1], look)}\n", "dim"))
            first, last = (min(max(edge, start), stop) for edge in span)
            said += (
                (completion[start:first], ""),
                (completion[first:last], "answer"),
                (completion[last:stop], ""),
            )
            done = stop
    thoughts.append(completion[done:].strip())
    before = f"{turn['reasoning'] or ''}\n{thoughts[0]}".strip()
    return _folded(before, look), said, _folded(thoughts[-1], look) if said else ""


def body(turn: Turn, look: Look) -> list[Piece]:
    before, said, after = parts(turn, look)
    if not (before or turn["completion"].strip()):
        return [("(empty)", "dim")]
    gap = "\n\n" if said else ""
    pieces = [(before and before + gap, "dim"), *said, (after and gap + after, "dim")]
    return highlighted(pieces, look.search)


def prompt(turn: Turn, look: Look) -> Iterator[tuple[str, list[Piece]]]:
    """The parts of a turn's prompt, if it was asked for, each with its margin."""
    if "messages" in turn and turn["messages"] is None:
        yield "", [("The source did not record this prompt.", "dim")]
    for message in turn.get("messages") or ():
        yield "> ", [(f"{message['role']}:", "bold")]
        yield ">   ", highlighted([(message["content"], "dim")], look.search)
