"""A protocol's definition: its function, what it declares, and the options that a run gives it."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from mad_store.generators.fingerprints import fingerprint
from mad_store.generators.protocols.table import Table, Turn, Turns
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import JUDGE

F = TypeVar("F", bound=Callable[..., Turns])

OPTION, SOURCE, DIGEST = "protocol.", "protocol_source", "protocol_digest"
"""In a run's settings: the prefix of each option, and where a user's protocol is and what it was."""
BYTES = "protocol_source_sha256"
"""The hash of that file, which is run again unasked only while it is the same."""


def file_hash(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


@dataclass(frozen=True)
class Defaults:
    agents: int = 3
    rounds: int = 3
    rule: str | None = None
    temperature: float | None = 1.0
    fixed: bool = False
    templates: Mapping[str, str] = field(default_factory=dict)


def protocol(
    function: Any = None,
    /,
    *,
    agents: int = 3,
    rounds: int = 3,
    rule: str | None = None,
    temperature: float | None = 1.0,
    fixed: bool = False,
    templates: Mapping[str, str] | None = None,
) -> Callable[[F], F]:
    """Declare what a run of this protocol has unless the user says otherwise. A protocol can do without.

    `rule` is the run's default voting rule: by default `judge` if it has one, else `plurality`. A
    `temperature` of None spreads the seats. `fixed` means that it works with `agents` debaters and no other
    number. `templates` are prompts by name, which runs record and studies can replace.
    """
    if not all(isinstance(count, int) and count >= 1 for count in (agents, rounds)):
        raise MadError(
            f"A protocol's agents and rounds are whole numbers from 1, not {agents!r} and {rounds!r}"
        )

    def declare(function: F) -> F:
        vars(function)["defaults"] = Defaults(agents, rounds, rule, temperature, fixed, templates or {})
        return function

    return declare(function) if function else declare


@dataclass(frozen=True, eq=False)
class Protocol:
    """A protocol as one run has it."""

    name: str
    """A user's own has its file's name before a colon, so that it never passes for one of ours."""
    function: Callable[..., Turns]
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those that differ from the function's defaults."""
    judged: bool = False
    """It gains a judge, unless it has one."""
    built_in: bool = True

    @property
    def defaults(self) -> Defaults:
        return getattr(self.function, "defaults", Defaults())

    @property
    def file(self) -> str:
        return inspect.unwrap(self.function).__code__.co_filename

    @property
    def settings(self) -> dict[str, str]:
        """Its options, as a run records them."""
        options = dict(sorted(self.options.items())) | ({JUDGE: True} if self.judged else {})
        return {
            OPTION + key: msgspec.json.encode(value, order="sorted").decode()
            for key, value in options.items()
        }

    @cached_property
    def origin(self) -> dict[str, str]:
        """What a run records of a user's own, to tell it from any other and to load it again."""
        if self.built_in:
            return {}
        function, found = self.function, {DIGEST: fingerprint(self.function, caches=False)[:16]}
        # A script is never loaded again, since that would run all of it.
        importable = function.__qualname__ == function.__name__ and function.__module__ != "__main__"
        if importable and Path(self.file).is_file():
            found |= {SOURCE: f"{self.file}:{function.__name__}", BYTES: file_hash(self.file)}
        return found

    def start(self, table: Table) -> Turns:
        turns = self.function(table, **self.options)
        if not inspect.isgenerator(turns):
            raise MadError("A protocol yields its requests, as in `turn = yield table.ask(0, 1)`")
        if isinstance((yield from turns), str | Turn):
            raise MadError(
                "It returns an answer, which no vote would read. To decide in code, take "
                'judge = table.seat("judge", scripted=True), and end with `yield table.say(judge, …)`'
            )
        if self.judged and all(role != JUDGE for role, _ in table.further):
            yield from judge(table)


def judge(table: Table) -> Turns:
    """One more seat decides, having seen the debaters' last ballots in a seeded order."""
    ballots = [turn for turn in table.turns if turn.ballot]
    last = [turn for turn in ballots if turn.round == ballots[-1].round]
    round = max((turn.round for turn in table.turns), default=1)
    yield table.ask(table.seat(JUDGE), round, "judge", sees=last, each="unnamed", shuffle=True)
