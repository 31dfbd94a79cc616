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
_SHORTEST = 24  # A shorter text costs less than a reference to it.


def place(agent: int, round: int, step: int = 0) -> tuple[int, ...]:
    """How a prompt refers to a turn."""
    return (agent, round, step) if step else (agent, round)


def prompt_hash(messages: Sequence[Message]) -> str:
    pairs = [(message["role"], message["content"]) for message in messages]
    return hashlib.sha256(msgspec.json.encode(pairs)).hexdigest()[:16]


@lru_cache(maxsize=64)
def _forms(turn: tuple[int, ...], text: str) -> Sequence[tuple[str, _Reference]]:
    """A completion, and what peers are usually shown of it: the text after its reasoning block, stripped."""
    shown, stop = text.rpartition("</think>")[2].strip(), len(text.rstrip())
    return [(text, turn), (shown, (*turn, stop - len(shown), stop))][: 1 + (len(shown) < len(text))]


def pack(messages: Sequence[Message], question: str | None, earlier: Completions) -> str:
    """Replace each quotation of the question or of an earlier completion with a reference."""
    forms = [(question or "", 0), *(form for turn, text in earlier.items() for form in _forms(turn, text))]
    longest = max((len(message["content"]) for message in messages), default=0)
    quotable = [form for form in forms if _SHORTEST <= len(form[0]) <= longest]
    quotable.sort(key=lambda form: -len(form[0]))
    packed = []
    for message in messages:
        parts: list[str | _Reference] = [message["content"]]
        for text, reference in quotable:
            for at in range(len(parts) - 1, -1, -1):
                part = parts[at]
                if isinstance(part, str) and text in part:
                    pieces = [piece for literal in part.split(text) for piece in (reference, literal)]
                    parts[at : at + 1] = pieces[1:]
        packed.append([message["role"], *(part for part in parts if part != "")])
    return msgspec.json.encode(packed).decode()


def unpack(prompt: str, question: str | None, completions: Completions) -> list[Message]:
    """Rebuild the messages. A reference to a turn that is not there is a KeyError."""

    def text(part: str | int | list[int]) -> str:
        if isinstance(part, list):
            if len(part) < 4:
                return completions[tuple(part)]
            return completions[tuple(part[:-2])][part[-2] : part[-1]]
        return part if isinstance(part, str) else question or ""

    return [
        {"role": role, "content": "".join(map(text, parts))} for role, *parts in msgspec.json.decode(prompt)
    ]
