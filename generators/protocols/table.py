"""What a protocol is written against: a table that makes requests, and the turns that come back."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from random import Random
from typing import Any, NamedTuple

from mad_store.generators import answers
from mad_store.generators.protocols.distractors import distractor
from mad_store.generators.seeds import draw_seed
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import DEBATER, ProblemPosed, TurnRef, TurnTaken
from mad_store.schemas.limits import MAX_AGENTS
from mad_store.schemas.prompts import place


@dataclass(slots=True)
class Reads:
    """What a protocol has looked at, and so may have acted on."""

    turns: dict[TurnRef, TurnTaken] = field(default_factory=dict)
    problem: bool = False
    facts: bool = False
    """A prompt held the gold, a distractor or some of the meta, which another problem may lack."""


@dataclass(slots=True)
class Text:
    """A template with what fills it. It is filled in late, so that each quotation stays a reference."""

    template: str | None
    sees: Sequence[Turn] = ()
    each: str = "peer"
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Request:
    """A turn to be taken."""

    agent: int
    round: int
    text: Text
    role: str
    ballot: bool
    after: Turn | None = None
    system: str | None = None
    passage: bool = True
    unaided: bool | None = None
    scripted: bool = False
    function: Callable[..., object] | None = None
    step: int = 0
    yielded: bool = False
    stored: Sequence[tuple[str, Sequence[str | int | Quote]]] | None = None
    """A stored prompt to send again: each message's role and parts."""

    @property
    def place(self) -> TurnRef:
        return TurnRef(self.agent, self.round, self.step)


class Turn:
    """A turn that was taken. To quote it, pass the turn itself to `ask`, and not its `text`."""

    def __init__(self, request: Request, event: TurnTaken, reads: Reads, *, alone: bool) -> None:
        self.agent, self.round, self.step = request.agent, request.round, request.step
        self.role, self.ballot, self.place = request.role, request.ballot, request.place
        self.request, self.event, self._reads = request, event, reads
        self.alone = alone
        """Nothing reached it but the question and its own seat's drafts."""
        self.key, self.visible = place(self.agent, self.round, self.step), answers.visible(event.completion)

    def _read(self) -> TurnTaken:
        self._reads.turns[self.place] = self.event
        return self.event

    @property
    def text(self) -> str:
        """What it says outside any reasoning block."""
        self._read()
        return self.visible

    @property
    def answer(self) -> str | None:
        """None if it gives none. Answers that mean the same are equal."""
        return self._read().answer

    @property
    def correct(self) -> bool | None:
        return self._read().correct

    @property
    def confidence(self) -> float | None:
        """The geometric mean of its tokens' probabilities, if the engine gives them."""
        return self._read().confidence

    def __repr__(self) -> str:
        return f"<turn of agent {self.agent}, round {self.round}: {self.visible[:60]!r}>"


class Quote(NamedTuple):
    """A stored prompt's reference to a turn, whose completion `was` this when the prompt was sent."""

    turn: Turn
    was: str
    reference: tuple[int, ...]


Turns = Generator[Request | Sequence[Request], Any, None]
"""What calling a protocol gives. It is sent a turn for a request, and a list of turns for a list."""


class Table:
    """One problem and its seats."""

    def __init__(self, problem: ProblemPosed, agents: int, rounds: int, chance: str) -> None:
        self.debaters = range(agents)
        """The seats that cast ballots."""
        self.rounds = range(1, rounds + 1)
        self.further: list[tuple[str, bool]] = []
        """The role of each other seat, and whether it is scripted."""
        self.reads = Reads()
        self._problem, self._chance = problem, chance
        self._turns: list[Turn] = []

    @property
    def turns(self) -> list[Turn]:
        """Every turn so far, in the order in which they were asked for."""
        return list(self._turns)

    @property
    def problem(self) -> ProblemPosed:
        """It has `question`, `choices`, `gold` and `meta`."""
        self.reads.problem = True
        return self._problem

    @cached_property
    def distractor(self) -> str:
        """A wrong answer, the same in every run on this problem."""
        return distractor(self.problem)

    @cached_property
    def random(self) -> Random:
        """The only source of chance that resuming can repeat."""
        return Random(draw_seed(self._chance, self.problem.problem_key))

    def seat(self, role: str, *, scripted: bool = False) -> int:
        """Add a seat that casts no ballot. A scripted one has no model, and speaks by `say`."""
        if len(self.debaters) + len(self.further) >= MAX_AGENTS:
            raise MadError(f"It has taken {MAX_AGENTS:,} seats. Call table.seat once for each, at its top")
        self.further.append((_checked_role(role), scripted))
        return len(self.debaters) + len(self.further) - 1

    def text(self, template: str, sees: Iterable[Turn] = (), *, each: str = "peer", **values: Any) -> Text:
        """A piece of a prompt, to pass as a value to `ask`."""
        return Text(template, _checked_turns(sees), each, values)

    def ask(
        self,
        seat: int,
        round: int,
        /,
        prompt: str | None = None,
        *,
        sees: Iterable[Turn] = (),
        each: str = "peer",
        shuffle: bool = False,
        after: Turn | None = None,
        system: str | None = None,
        passage: bool = True,
        role: str | None = None,
        ballot: bool | None = None,
        unaided: bool | None = None,
        **values: Any,
    ) -> Request:
        """A request for a model's turn. `prompt`, `each` and `system` are templates, or their names.

        `{peers}` stands for the turns that it `sees`, each put into `each`; `shuffle` puts each round's in a
        seeded order. Without a `prompt` it gets the usual conversation, in which its own turns are the
        assistant's. `after` goes on from an earlier turn's conversation. Without `passage`, `{question}`
        leaves out the text that the question is about. `values` fill further placeholders.
        """
        seen = _checked_turns(sees)
        if shuffle:
            key = (self._chance, self._problem.problem_key, int(seat), int(round), len(self._turns))
            Random(draw_seed(*key)).shuffle(seen)
            seen.sort(key=lambda turn: turn.round)
        request = self._request(seat, round, Text(prompt, seen, each, values), role, ballot)
        if seat not in self.debaters and self.further[seat - len(self.debaters)][1]:
            raise MadError(f"Seat {seat} is scripted, so it has no model to ask. Use table.say")
        if after is not None and (_checked_turns([after])[0].agent != seat or after.request.scripted):
            raise MadError("`after` takes a turn that this seat was asked for. Give any other in `sees`")
        request.after, request.system, request.passage, request.unaided = after, system, passage, unaided
        return request

    def say(
        self,
        seat: int,
        round: int,
        script: str | Callable[..., object],
        /,
        *,
        sees: Iterable[Turn] = (),
        role: str | None = None,
        ballot: bool | None = None,
        **values: Any,
    ) -> Request:
        """A request for a turn that no model makes: a template's text, or what `script(*sees)` returns.

        A function is called once. Resuming takes its turn from the store, and a dry run never calls it.
        """
        template, function = (None, script) if callable(script) else (script, None)
        text = Text(template, _checked_turns(sees), values=values)
        request = self._request(seat, round, text, role, ballot)
        request.scripted, request.function, request.unaided = True, function, False
        return request

    def agreed(self, turns: Iterable[Turn]) -> bool:
        """Whether these turns all give one answer. A turn with none agrees with nothing."""
        given = {turn.answer for turn in turns}
        return len(given) == 1 and None not in given

    def _request(self, seat: int, round: int, text: Text, role: str | None, ballot: bool | None) -> Request:
        debater = seat in self.debaters
        if not (isinstance(seat, Integral) and 0 <= seat < len(self.debaters) + len(self.further)):
            raise MadError(
                f"There is no seat {seat!r}: the debaters are 0 to {len(self.debaters) - 1}. "
                'Ask for more --agents, or add a seat that casts no ballot, as in table.seat("judge")'
            )
        if not (isinstance(round, Integral) and round in self.rounds):
            raise MadError(
                f"There is no round {round!r}: the run has rounds 1 to {len(self.rounds)}. "
                "Loop over table.rounds, or ask for more --rounds"
            )
        if ballot and not debater:
            raise MadError(f"Only debaters cast ballots, and seat {seat} is none")
        if not isinstance(text.template, str | None):
            raise MadError(f"A prompt is a template's text or name, not a {type(text.template).__name__}")
        usual = DEBATER if debater else self.further[seat - len(self.debaters)][0]
        role, ballot = _checked_role(role) if role else usual, debater if ballot is None else bool(ballot)
        return Request(int(seat), int(round), text, role, ballot)


def _checked_role(role: str) -> str:
    if not (isinstance(role, str) and role.strip()):
        raise MadError(f'A role is a word, such as "judge", and not {role!r}')
    return role.lower()


def _checked_turns(turns: Iterable[Turn]) -> list[Turn]:
    listed: list[Any] = [turns] if isinstance(turns, Turn | Request | str) else list(turns)
    for turn in listed:
        if not isinstance(turn, Turn):
            hint = ". A request becomes a turn when it is yielded" * isinstance(turn, Request)
            raise MadError(f"A prompt can see turns, but was given a {type(turn).__name__}{hint}")
    return listed
