"""What an importer is given, and what it finds."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from mad_store.generators.recording.events import Problem
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event
from mad_store.schemas.prompts import Message

SOURCE = "source"
"""The parser's name for the source's own reading."""

_PRIVATE_KEY = re.compile(r"(key|token|secret|password|credentials?|auth\w*ion|path|dir|file|url)$")
_PRIVATE_VALUE = re.compile(r"^(/|~|\.\.?/|[A-Za-z]:[/\\]|sk-|hf_|Bearer )|://")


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


def with_default(claims: Mapping[str, Claim]) -> dict[str, Claim]:
    """Name the readings of a source's scorers: the first is `source`, and each of several `source:NAME`."""
    named = {f"{SOURCE}:{name}": claim for name, claim in claims.items() if len(claims) > 1}
    return {SOURCE: next(iter(claims.values())), **named} if claims else {}


def any_of(targets: Sequence[str], meta: Mapping[str, str]) -> dict[str, Any]:
    """The fields of a problem whose source accepts any of these answers."""
    listed = {"targets": msgspec.json.encode(targets).decode()} if targets[1:] else {}
    return {"gold": targets[0].strip() or None, "also": tuple(targets[1:]), "meta": {**meta, **listed}}


def shaped(value: object, kind: Any, place: object) -> Any:
    """Check decoded JSON against the layout of a format."""
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise MadError(
            f"{place} is not laid out as its format should be: {error}. "
            "Correct it, name the format with --from, or write it as a turns table."
        ) from None


def has_keys(start: bytes, *keys: str) -> bool:
    """Whether the start of a JSON file has all these keys. Text cannot match, as its quotes are escaped."""
    return start[:1] in (b"{", b"[") and all(
        re.search(rb'[^\\]"%b"\s*:' % key.encode(), start) for key in keys
    )


def without_path(name: str | None) -> str | None:
    """A model's or a data set's name. Of a path on someone's machine, only the last part."""
    if name and re.search(r"(^|/)(/|~|\.\.?/|[A-Za-z]:)|\\", name):
        return re.split(r"[/\\]", name.partition("?")[0].rstrip("/\\"))[-1]
    return name


def plain_meta(facts: Mapping[str, Any]) -> dict[str, str]:
    """The short facts of a problem, without anything that may be a credential or a path."""
    return {
        key: str(value)
        for key, value in facts.items()
        if isinstance(value, str | int | float)
        and 0 < len(str(value)) <= 200
        and not _PRIVATE_KEY.search(key.lower())
        and not _PRIVATE_VALUE.search(str(value))
    }
