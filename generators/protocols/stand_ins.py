"""Turns that stand in for a model's in a rehearsal. Each carries a mark that shows where its text ends up."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Literal

from mad_store.schemas.events import ProblemPosed, TurnRef, TurnTaken

Mood = Literal["divided", "silent", "agreed"]
MOODS: Sequence[Mood] = ("divided", "silent", "agreed")
"""Stand-ins that all differ, that give no answer, and that all give the gold. One of them ends last."""

_MARK = re.compile(r"73104(\d{4})(\d{4})(\d{4})")


def marked_in(text: str) -> set[tuple[int, ...]]:
    """The agent, round and step of each stand-in that has left its mark in a text."""
    return {tuple(map(int, parts)) for parts in _MARK.findall(text)}


class _Letter(str):
    """An option's letter, which shows whose it was once it is put into a text."""

    mark: str

    def __format__(self, spec: str) -> str:
        return str(self)

    def __str__(self) -> str:
        return f"{self[0]} {self.mark}"

    def __radd__(self, other: str) -> str:
        return other + str(self)


def _mark(turn: TurnRef) -> str:
    return f"73104{turn.agent:04}{turn.round:04}{turn.step:04}"


def stand_in(turn: TurnRef, problem: ProblemPosed, mood: Mood, words: int = 1) -> TurnTaken:
    answer: str | None = _mark(turn)
    if mood != "divided":
        answer = None if mood == "silent" else problem.gold or ("A" if problem.choices else "1")
    elif problem.choices:
        answer = letter = _Letter(ascii_uppercase[(turn.agent + turn.round) % len(problem.choices)])
        letter.mark = _mark(turn)
    return TurnTaken(
        run=problem.run,
        problem=problem.problem,
        problem_key=problem.problem_key,
        agent=turn.agent,
        round=turn.round,
        step=turn.step,
        answer=answer,
        correct=None if problem.gold is None else answer == problem.gold,
        confidence={"divided": 0.5, "silent": 0.01, "agreed": 0.99}[mood],
        parser="",
        unaided=False,
        empty=False,
        words=words,
        completion=f"Draft {_mark(turn)}:{' word' * words}" + (f"\nAnswer: {answer[:]}" if answer else ""),
    )
