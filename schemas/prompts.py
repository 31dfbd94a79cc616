"""Prompts by reference. A debate prompt is mostly text that the store already holds.

A stored prompt is a JSON list of `[role, part, …]`. A part is literal text, `0` for the question,
`[agent, round]` for a completion on the same problem, or `[agent, round, start, stop]` for a slice of one.
A seat's later turns in one round have their step after the round.
Replay therefore depends on no protocol's code, and imported prompts replay like generated ones.
"""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TypedDict

import msgspec


class Message(TypedDict):
    role: str
    content: str


Completions = Mapping[tuple[int, ...], str]
"""One problem's completions, by `place`."""

_Reference = int | tuple[int, ...]
Part = str | _Reference
FENCE = "```"
"""What Du et al.'s prompts, and the many that follow them, put on each side of a quotation."""

_SHORTEST = 24  # A shorter text costs less than a reference to it.


def place(agent: int, round: int, step: int = 0) -> tuple[int, ...]:
    """How a prompt refers to a turn."""
    return (agent, round, step) if step else (agent, round)


def referred(reference: Sequence[int]) -> tuple[tuple[int, ...], slice]:
    """The `place` of the turn that a reference quotes, and the part of its completion."""
    if len(reference) < 4:
        return tuple(reference), slice(None)
    return tuple(reference[:-2]), slice(*reference[-2:])


def prompt_hash(messages: Sequence[Message]) -> str:
    pairs = [(message["role"], message["content"]) for message in messages]
    return hashlib.sha256(msgspec.json.encode(pairs)).hexdigest()[:16]


@lru_cache(maxsize=64)
def _forms(turn: tuple[int, ...], text: str) -> Sequence[tuple[str, _Reference]]:
    """A completion, and what peers are usually shown of it: the text after its reasoning block, stripped."""
    shown, stop = text.rpartition("</think>")[2].strip(), len(text.rstrip())
    return [(text, turn), (shown, (*turn, stop - len(shown), stop))][: 1 + (len(shown) < len(text))]


def pack(
    messages: Sequence[Message],
    question: str | None,
    earlier: Completions,
    *,
    agent: int | None = None,
    shortest: int = _SHORTEST,
) -> str:
    """Replace each quotation of the question or of an earlier completion with a reference.

    Turns that have one text take its quotations in their order, and `agent`'s own take the assistant's.
    With `agent`, a text below `shortest` counts too where it is a whole message, or stands between fences.
    """
    alike: dict[str, list[_Reference]] = {question: [0]} if question and len(question) >= _SHORTEST else {}
    longest = max((len(message["content"]) for message in messages), default=0)
    for turn, whole in earlier.items():
        for text, reference in _forms(turn, whole):
            if (shortest if agent is None else 1) <= len(text) <= longest:
                alike.setdefault(text, []).append(reference)

    def take(references: list[_Reference], role: str) -> _Reference:
        if len(references) == 1:
            return references[0]
        own = role == "assistant"
        fitting = (
            at for at, one in enumerate(references) if isinstance(one, tuple) and (one[0] == agent) == own
        )
        return references.pop(next(fitting, 0))

    texts = sorted(alike, key=len, reverse=True)
    packed = []
    for message in messages:
        parts: list[Part] = [message["content"]]
        for text in texts:
            fence = FENCE if len(text) < shortest and text != message["content"] else ""
            if (quoted := fence + text + fence) in message["content"]:
                unsplit, parts = parts, []
                for part in unsplit:
                    first, *rest = part.split(quoted) if isinstance(part, str) else [part]
                    parts.append(first)
                    for literal in rest:
                        parts[-1] = f"{parts[-1]}{fence}"
                        parts += [take(alike[text], message["role"]), f"{fence}{literal}"]
        packed.append([message["role"], *(part for part in parts if part != "")])
    return msgspec.json.encode(packed).decode()


def unpack(prompt: str, question: str | None, completions: Completions) -> list[Message]:
    """Rebuild the messages. A reference to a turn that is not there is a KeyError."""

    def text(part: str | int | list[int]) -> str:
        if isinstance(part, list):
            turn, span = referred(part)
            return completions[turn][span]
        return part if isinstance(part, str) else question or ""

    return [
        {"role": role, "content": "".join(map(text, parts))} for role, *parts in msgspec.json.decode(prompt)
    ]
