"""What an importer is given, and what it finds."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from mad_store.generators.recording.events import Problem
from mad_store.schemas.events import Event
from mad_store.schemas.prompts import Message

SOURCE = "source"
"""The parser's name for the source's own reading."""


class Claim(NamedTuple):
    """A source's own reading of a turn. Without a verdict, its answer is compared with the gold."""

    answer: str | None
    """Blank if the source found none, and None if it does not say."""
    correct: bool | None = None


class Turn(Struct, gc=False):
    agent: int
    round: int
    completion: str
    facts: dict[str, Any] = {}
    """Further fields of TurnTaken. `saw` and `unaided` are worked out unless they are here."""
    messages: Sequence[Message] | None = None
    claims: dict[str, Claim] = {}
    """The source's readings, by parser."""
    endorsed: str | None = None
    """The text that holds the turn's answer, if that is not the completion."""
    step: int = 0
    labels: dict[str, float | str] = {}


class Transcript(NamedTuple):
    problem: Problem
    turns: list[Turn]


class Notes:
    """What users should know about one file. A note that recurs is said once, with its count."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[int, str]] = Counter()

    def say(self, note: str, count: int = 1) -> None:
        self.counts[logging.INFO, note] += count

    def warn(self, note: str, count: int = 1) -> None:
        self.counts[logging.WARNING, note] += count

    def __iter__(self) -> Iterator[tuple[int, str]]:
        """Each note's logging level and text, in which `{n turn}` becomes `1 turn` or `2 turns`."""
        for (level, note), count in (+self.counts).items():
            yield level, re.sub(r"\{n (\w+)\}", rf"{count:,} \1{'' if count == 1 else 's'}", note)


class Source(Struct, kw_only=True):
    """One file, and what the user says of its runs."""

    path: Path
    name: str
    """The name of a run that the file does not name."""
    named: bool = False
    """Whether the user gave that name."""
    protocol: str | None = None
    task: str | None = None
    kind: str | None = None
    """A name from `answers.declare`."""
    models: Sequence[str] = ()
    personas: Sequence[str] = ()
    tags: Mapping[str, object] = {}
    columns: Mapping[str, str] = {}
    """Which of a table's columns holds each of ours. A blank leaves the column of that name out."""
    reserved: Sequence[str] = ()
    """The names that no tag may take."""
    references: Mapping[str, str] = {}
    """The texts that essays are judged against, by question."""
    scratch: Path | None = None
    """Where a large file may be sorted."""
    assembled: Callable[[str], bool] = lambda run: False
    """Whether the store holds an assembled ensemble of this name."""
    notes: Notes


class Format(NamedTuple):
    description: str
    recognises: Callable[[Path, bytes], bool]
    """(the file, its first bytes) -> whether it is of this format."""
    read: Callable[[Source], Iterator[Event]]


def only(values: Iterable[Any]) -> Any:
    """The value that all share, or else None."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
