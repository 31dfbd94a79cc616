"""A stored turn as a labeller sees it: with its problem, and with what it saw."""

import itertools
import string
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.turn_rows import Key
from mad_store.schemas.events import ProblemPosed, TurnParsed, TurnTaken
from mad_store.schemas.prompts import Message, place, unpack

Value = float | str | None


def key(event: Any) -> Key:
    return event.problem, event.round, event.agent, event.step


class Turn:
    """The columns of `turns` and of `problems` are its attributes. `run` is the run that first drew it."""

    def __init__(self, turn: TurnTaken, problem: ProblemPosed, transcript: dict[Key, TurnTaken]) -> None:
        self._turn, self._problem, self._transcript = turn, problem, transcript
        self.run = turn.origin or turn.run

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        for event in (self._turn, self._problem):
            if name in event.__struct_fields__:
                return getattr(event, name)
        raise AttributeError(
            f"a turn has no {name}. It has completion, text, question, gold, messages and more"
        )

    def __repr__(self) -> str:
        return f'run "{self._turn.run}", problem "{self.problem}", agent {self.agent}, round {self.round}'

    @property
    def text(self) -> str:
        """The completion without its reasoning block."""
        return answers.visible(self._turn.completion)

    @property
    def statement(self) -> str:
        """The problem: its passage, question and options."""
        problem = self._problem
        options = (
            f"({letter}) {text}"
            for letter, text in zip(string.ascii_uppercase, problem.choices or (), strict=False)
        )
        return "\n".join(filter(None, [problem.passage, problem.question, *options]))

    @property
    def messages(self) -> list[Message]:
        """The prompt. Where none is stored, the problem as one message."""
        if not self._turn.prompt:
            return [{"role": "user", "content": self.statement}]
        said = {place(one.agent, one.round, one.step): one.completion for one in self._transcript.values()}
        return unpack(self._turn.prompt, self._problem.question, said)

    @property
    def saw(self) -> list["Turn"]:
        """The turns in its prompt. Where that is not known, those of earlier rounds."""
        turn = self._turn
        if turn.saw is None:
            seen = [one for one in self._transcript.values() if one.round < turn.round]
            seen = [one for one in seen if one.agent == turn.agent or not turn.unaided]
        else:
            keys = ((turn.problem, one.round, one.agent, one.step) for one in turn.saw)
            seen = [self._transcript[one] for one in sorted(keys) if one in self._transcript]
        return [Turn(one, self._problem, self._transcript) for one in seen]

    def identity(self) -> object:
        """What a turn has in common with its copies."""
        turn, problem = self._turn, self._problem
        said = turn.completion, turn.prompt_hash, turn.answer
        return self.run, key(turn), said, problem.problem_key, problem.gold


def in_context(
    problems: Iterable[ProblemPosed], turns: Iterable[TurnTaken], parses: Iterable[TurnParsed]
) -> Iterator[Turn]:
    """One run's turns, with their answers as `parses` read them."""
    posed = {problem.problem: problem for problem in problems}
    read = {key(parse): {"answer": parse.answer, "correct": parse.correct} for parse in parses}
    for name, group in itertools.groupby(turns, key=lambda turn: turn.problem):
        transcript = {key(turn): replace(turn, **read.get(key(turn), {})) if read else turn for turn in group}
        yield from (Turn(turn, posed[name], transcript) for turn in transcript.values())
