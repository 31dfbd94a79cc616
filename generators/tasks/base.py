"""What a task is, and what a file's layout must say to become one."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from mad_store.generators.inputs import cells
from mad_store.generators.recording.events import Problem
from mad_store.schemas.errors import MadError

Row = Mapping[str, Any]
"""One row of a task file. Column names are in lower case, with underscores for spaces."""


class Task(NamedTuple):
    name: str
    problems: list[Problem]
    """In the seed's order, so that a smaller limit gives a prefix."""
    role: str
    """The system prompt that sets an agent to this kind of work."""
    settings: dict[str, str]


class Layout(NamedTuple):
    """A benchmark as its makers ship it."""

    name: str
    role: str
    columns: str
    """The columns that tell this layout from the others, with spaces between."""
    read: Callable[[Row, int], Problem]
    """Reads a row, given the problem seed. An empty id stands for the row's place, from 0."""
    hub: tuple[str, str] | None = None
    """The data set and the file on the Hugging Face hub. A `*` stands for several files."""
    sign: Callable[[Row], bool] = bool
    """A further test of the first row, where the columns alone are too common."""


def lot(*parts: object) -> int:
    """A random 256-bit number that depends on `parts` alone: `random` may change between Python versions."""
    return int.from_bytes(hashlib.sha256(msgspec.json.encode(parts)).digest())


def options(cell: Any) -> tuple[str, ...]:
    """The options' texts, from a list or from labelled entries."""
    if isinstance(cell, dict):
        cell = cell["text"] if "text" in cell else [cell[label] for label in sorted(cell)]
    elif isinstance(cell, list) and all(isinstance(entry, dict) for entry in cell):
        cell = [entry["text"] for entry in cell]
    try:
        return tuple(option.strip() for option in cells.texts(cell) or ())
    except ValueError as error:
        raise MadError(f"The column of options {error}.") from None


def meta(row: Row, *columns: str) -> dict[str, str]:
    return {column: cells.stripped(row[column]) for column in columns if cells.stripped(row.get(column))}
