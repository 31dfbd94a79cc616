"""A run as Du et al.'s JSON, for the scripts that read it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from string import ascii_uppercase
from typing import IO

import msgspec

from mad_store.generators.importers.export_turns import StoredRun
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ProblemPosed, TurnTaken
from mad_store.schemas.prompts import Completions, Message, unpack

OPENING = b"{ \t \n"
"""The layout has no room for a mark but its white space, which tells an export from someone's own debates."""


def write_du(file: IO[bytes], run: StoredRun) -> None:
    start = run.record.start
    keys: set[str] = set()
    file.write(OPENING)
    for id, group in groupby(run.turns, key=lambda turn: turn.problem):
        problem, turns = run.problems[id], list(group)
        if not all(turn.ballot for turn in turns):
            raise MadError(
                f'Run "{start.run}" has turns that are no ballots, such as a judge\'s, '
                "which Du et al.'s layout cannot show. Export with --to turns."
            )
        key = _question(problem)
        while key in keys:  # A repeated question stays a key of its own, and reads the same.
            key += " "
        talks = [list(_conversation(problem, turns, agent)) for agent in range(start.agents)]
        gold = f"#### {problem.gold}" if problem.kind == "number" else problem.gold
        entry = talks if problem.kind == "essay" else [talks, gold]
        file.write((b",\n" if keys else b"") + msgspec.json.encode({key: entry})[1:-1])
        keys.add(key)
    file.write(b"}\n")


def _question(problem: ProblemPosed) -> str:
    options = (
        f"{label}) {option}" for label, option in zip(ascii_uppercase, problem.choices or (), strict=False)
    )
    return (problem.question or problem.problem) + (": " + ", ".join(options) if problem.choices else "")


def _conversation(problem: ProblemPosed, turns: Sequence[TurnTaken], agent: int) -> Iterator[Message]:
    """Every assistant message counts as a turn there, so a prompt gives only what follows its last one."""
    completions: Completions = {(turn.agent, turn.round): turn.completion for turn in turns}
    for round, turn in enumerate((turn for turn in turns if turn.agent == agent), 1):
        if turn.round != round:
            raise MadError(
                f'Run "{turn.run}", problem "{turn.problem}": agent {agent} has no round {round}, '
                "which Du et al.'s layout cannot show. Export with --to turns."
            )
        asked = [Message(role="user", content=_question(problem) if round == 1 else "")]
        prompt = asked if turn.prompt is None else unpack(turn.prompt, problem.question, completions)
        last = max(
            (place for place, message in enumerate(prompt) if message["role"] == "assistant"), default=-1
        )
        for place, message in enumerate(prompt):
            if round == 1 if message["role"] == "system" else place > last:
                yield message
        yield Message(role="assistant", content=turn.completion)
