"""A request's messages. What it saw is noted as they are built, so the two cannot differ."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

import msgspec

from mad_store.generators.answers.reasoning import shown
from mad_store.generators.protocols.distractors import distractor, gold
from mad_store.generators.protocols.table import Quote, Reads, Request, Text, Turn
from mad_store.generators.recording.sight import in_order
from mad_store.schemas.errors import MadError, near
from mad_store.schemas.events import ProblemPosed, TurnRef
from mad_store.schemas.prompts import Message, Part, prompt_hash, referred

Piece = str | tuple[str, Part]
"""Literal text, or stored text with the reference to it."""

Values = Mapping[str, Any]

PEER = "Agent {agent} wrote:\n{text}"

_PLACEHOLDER = re.compile(r"\{(\w+|meta\.[^{}]+)\}")


@lru_cache(maxsize=1024)
def _split(template: str) -> list[tuple[str, str | None]]:
    """Each stretch of literal text, with the placeholder that follows it."""
    pieces = _PLACEHOLDER.split(template)
    return list(zip(pieces[::2], [*pieces[1::2], None], strict=True))


class Wording(msgspec.Struct):
    """How a run puts its prompts."""

    templates: Callable[[int], Mapping[str, str]]
    """Those in force in a round."""
    personas: Sequence[str | None] = ()
    """Each seat's persona prompt."""
    share_reasoning: bool = False
    withholds: Callable[[Request, Turn], bool] = lambda request, turn: False
    """Whether a request gets the `silence` text in place of a peer's turn."""


class Prompt:
    """A request, filled in. Templates are filled in one pass, so braces in a question or a turn stay text."""

    def __init__(self, request: Request, reads: Reads, problem: ProblemPosed, wording: Wording) -> None:
        self.request, self.reads, self._problem, self._wording = request, reads, problem, wording
        self.seen: dict[Turn, None] = {}
        self.unfilled: list[str] = []
        """The words in braces that were left as they are."""
        self._told = self._formatted = False
        self._hash = ""
        self._templates = wording.templates(request.round)
        if request.function:
            self.seen, self.pieces = dict.fromkeys(request.text.sees), []
        elif request.stored is not None:
            self.pieces = [
                (role, [piece for part in parts for piece in self._again(part)])
                for role, parts in request.stored
            ]
        elif request.scripted:
            self.pieces = [("user", self._text(request.text))]
        else:
            self.pieces = self._conversation()

    @property
    def messages(self) -> list[Message]:
        """They are put together when they are sent, so that a waiting prompt is small."""
        messages = self._joined()
        self._hash = self._hash or prompt_hash(messages)
        return messages

    def _joined(self) -> list[Message]:
        return [
            {"role": role, "content": "".join([one if isinstance(one, str) else one[0] for one in pieces])}
            for role, pieces in self.pieces
        ]

    @property
    def hash(self) -> str | None:
        if self.request.scripted:
            return None
        self._hash = self._hash or prompt_hash(self._joined())
        return self._hash

    @property
    def packed(self) -> str:
        """As it is stored."""
        packed = []
        for role, pieces in self.pieces:
            parts: list[Part] = [role]
            literal = ""
            for piece in pieces:
                if isinstance(piece, str):
                    literal += piece
                else:
                    parts += (literal, piece[1]) if literal else (piece[1],)
                    literal = ""
            packed.append([*parts, literal] if literal else parts)
        return msgspec.json.encode(packed).decode()

    @property
    def saw(self) -> tuple[TurnRef, ...]:
        return tuple(sorted([turn.place for turn in self.seen], key=in_order))

    @property
    def alone(self) -> bool:
        own = (self.request.agent, self.request.round)
        return not self._told and all(turn.alone and (turn.agent, turn.round) == own for turn in self.seen)

    @property
    def unaided(self) -> bool:
        stated = self.request.unaided
        return self.request.ballot and self.alone if stated is None else stated and not self._told

    def _conversation(self) -> list[tuple[str, list[Piece]]]:
        chain = [self.request]
        while chain[-1].after:
            chain.append(chain[-1].after.request)
        messages: list[tuple[str, list[Piece]]] = []
        example = False
        for request in reversed(chain):
            if request.after:
                messages.append(("assistant", self._said(request.after)))
            if request.text.template is None:
                messages += self._usual(request, opening=not request.after)
            else:
                self._templates = self._wording.templates(request.round)
                messages.append(("user", self._text(request.text, named=True)))
            example = example if request.after else self._formatted
        return [*self._opening(chain, example=example), *messages]

    def _usual(self, request: Request, *, opening: bool) -> Iterator[tuple[str, list[Piece]]]:
        """One growing conversation: before each of the seat's own turns come the peers' that it answered."""
        text, self._formatted = request.text, True
        rest = [turn for turn in text.sees if turn.agent != request.agent]
        for own in [*(turn for turn in text.sees if turn.agent == request.agent), None]:
            peers = [] if own else rest
            if own and (answered := set(own.request.text.sees)):
                peers, rest = [t for t in rest if t in answered], [t for t in rest if t not in answered]
            names = ("join", "update") if peers else ("first", "recheck")
            self._templates = self._wording.templates((own or request).round)
            yield "user", self._text(Text(names[not opening], peers, text.each, text.values))
            if own:
                yield "assistant", self._said(own)
            opening = False

    def _opening(self, chain: Sequence[Request], *, example: bool) -> Iterator[tuple[str, list[Piece]]]:
        """The system prompt; and the worked example, if the first message asks for an answer in its form."""
        self._templates = templates = self._wording.templates(chain[-1].round)
        agent, personas = self.request.agent, self._wording.personas
        own = [Text(one.system, values=one.text.values) for one in chain if one.system][:1]
        persona = personas[agent] if agent < len(personas) else None
        stated = "\n\n".join(filter(None, (templates["role"], persona)))
        if system := self._value([stated, *own] if own else stated):
            yield "system", system
        if templates["example_question"] and example:
            yield "user", self._fill(templates["first"], {"question": templates["example_question"]})
            yield "assistant", [templates["example_response"]]

    def _text(self, text: Text, *, named: bool = False) -> list[Piece]:
        """Turns that the template has no place for come before it."""
        template = self._template(text.template or "", named)
        peers = self._quoted(text.sees, text.each) if text.sees else []
        if text.sees and ("{peers}" not in template or "peers" in text.values):
            return [*peers, "\n\n" * bool(peers), *self._fill(template, text.values)]
        return self._fill(template, text.values, peers)

    def _template(self, text: str, named: bool) -> str:
        if named and text.isidentifier() and text not in self._templates:
            raise MadError(f'There is no template "{text}". Near names: {near(text, self._templates)}')
        return self._templates.get(text, text)

    def _fill(self, template: str, values: Values, peers: list[Piece] | None = None) -> list[Piece]:
        pieces: list[Piece] = []
        for literal, name in _split(template):
            pieces.append(literal)
            if name is None:
                break
            if name == "peers" and peers is not None and name not in values:
                pieces += peers
            elif name in values:
                pieces += self._value(values[name])
            else:
                pieces += self._of_problem(name)
        return pieces

    def _value(self, value: object) -> list[Piece]:
        if isinstance(value, str):
            return [str(value)] if value else []
        if isinstance(value, Turn):
            return self._heard(value)
        if isinstance(value, Text):
            return self._text(value)
        if isinstance(value, Request):
            raise MadError("A prompt was given a request. It becomes a turn when it is yielded")
        if isinstance(value, list | tuple):
            return _paragraphs(
                [self._quoted([one], "peer") if isinstance(one, Turn) else self._value(one) for one in value]
            )
        return [str(value)]

    def _of_problem(self, name: str) -> list[Piece]:
        problem, templates = self._problem, self._templates
        if name == "question":
            passage = problem.passage if self.request.passage else None
            pieces: list[Piece] = [passage, "\n\n"] if passage else []
            pieces += [(problem.question, 0)] if problem.question else []
            for letter, text in zip(ascii_uppercase, problem.choices or (), strict=False):
                pieces += ["\n", *self._fill(templates["option"], {"letter": letter, "text": text})]
            return pieces
        if name == "format":
            self._formatted = True
            return [templates.get(f"format_{problem.kind}", templates["format_text"])]
        if name in ("gold", "distractor"):
            self._told = self.reads.facts = True
            return [gold(problem) if name == "gold" else distractor(problem)]
        if name.startswith("meta."):
            self.reads.facts = True
            key, meta = name.removeprefix("meta."), problem.meta
            if key not in meta:
                raise MadError(f'The problem has no "{key}" in its meta. It has: {", ".join(meta) or "none"}')
            return [meta[key]]
        self.unfilled.append(name)
        return [f"{{{name}}}"]

    def _quoted(self, turns: Sequence[Turn], each: str) -> list[Piece]:
        template = self._template(each, named=True)
        return _paragraphs([self._one(turn, template, number) for number, turn in enumerate(turns, 1)])

    def _one(self, turn: Turn, template: str, number: int) -> list[Piece]:
        if template == PEER:  # Nearly every quotation, so worth a short way.
            return [f"Agent {turn.agent + 1} wrote:\n", *self._heard(turn)]
        event = turn.event
        values = {
            "number": number,
            "agent": turn.agent + 1,
            "round": turn.round,
            "role": turn.role,
            "text": turn,
        }
        if self._wording.withholds(self.request, turn):
            facts = dict.fromkeys(("answer", "confidence"), self._templates["silence"])
        else:
            self._note(turn)
            sure = "unknown" if event.confidence is None else f"{event.confidence:.0%}"
            facts = {"answer": event.answer or self._templates["silence"], "confidence": sure}
        return self._fill(template, values | facts) if template else []

    def _heard(self, turn: Turn) -> list[Piece]:
        event = turn.event
        if self._wording.withholds(self.request, turn):
            return [self._templates["silence"]]
        if self._wording.share_reasoning and (event.reasoning or event.completion):
            self._note(turn)
            whole: Piece = (event.completion, turn.key)
            return [event.reasoning or "", "\n\n" * bool(event.reasoning and event.completion), whole]
        return self._said(turn)

    def _said(self, turn: Turn) -> list[Piece]:
        """Its visible text. One that has none is still referred to, so that an edit can reach its readers."""
        self._note(turn)
        whole, visible, key = turn.event.completion, turn.visible, turn.key
        if not visible:
            return [("", (*key, 0, 0)), self._templates["silence"]]
        if len(visible) == len(whole):
            return [(whole, key)]
        if (start := whole.rfind(visible)) >= 0:
            return [(visible, (*key, start, start + len(visible)))]
        pieces: list[Piece] = []
        for begin, end in shown(whole):
            if text := whole[begin:end].strip():
                start = whole.index(text, begin)
                pieces += ["\n" * bool(pieces), (text, (*key, start, start + len(text)))]
        return pieces

    def _again(self, part: str | int | Quote) -> list[Piece]:
        if not isinstance(part, Quote):
            return [part if isinstance(part, str) else (self._problem.question or "", 0)]
        turn, was, reference = part
        if turn.event.completion != was or self._wording.withholds(self.request, turn):
            return self._heard(turn)
        self._note(turn)
        return [(was[referred(reference)[1]], reference)]

    def _note(self, turn: Turn) -> None:
        if turn.round > self.request.round:
            raise MadError(f"A turn of round {self.request.round} cannot see one of round {turn.round}")
        self.seen[turn] = None


def _paragraphs(items: Sequence[list[Piece]]) -> list[Piece]:
    return [piece for item in items if item for piece in ("\n\n", *item)][1:]
