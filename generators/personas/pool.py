"""The built-in pools of personas, and the user's own."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from mad_store.generators.inputs import files, tabular
from mad_store.schemas.errors import MadError

POOLS = ("moderate", "extreme")
MAX_PERSONAS = 1_000
MAX_DESCRIPTION = 4_000

_NAMES = ("name", "callsign", "persona", "id")
_TEXTS = ("description", "prompt", "text", "persona")
_LAYOUT = 'Give the file a header with the columns "name" and "description".'

_Entries = Iterator[tuple[int, Any, Any]]
"""The row's number, the name if there is one, and the description."""


class Persona(Struct, frozen=True):
    name: str
    description: str

    @property
    def prompt(self) -> str:
        return f"You are {self.description}."


def named(name: str) -> Persona | None:
    """The built-in persona of this name."""
    return next((persona for pool in POOLS for persona in load_pool(pool) if persona.name == name), None)


def load_pool(pool: str | Path) -> tuple[Persona, ...]:
    """A built-in pool, or a file: a table, a mapping of names to descriptions, or a description per line."""
    path = Path(__file__).with_name(f"{pool}.toml") if pool in POOLS else Path(pool)
    if not path.exists():
        raise MadError(f'There is no pool "{pool}". Choose {" or ".join(POOLS)}, or give the path of a file.')
    found: dict[str, tuple[int, Persona]] = {}
    for row, name, text in _entries(path):
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_DESCRIPTION:
            raise MadError(
                f"{path}, row {row} needs a description of 1 to {MAX_DESCRIPTION:,} characters. "
                'Write the words that follow "You are", or remove the row.'
            )
        description = re.sub(r"(?i)^you are ", "", " ".join(text.split())).removesuffix(".")
        name = ("" if name is None else str(name).strip()) or description
        if name in found:
            raise MadError(
                f'{path}, row {row} repeats "{name}" from row {found[name][0]}. Rename or remove one.'
            )
        if len(found) == MAX_PERSONAS:
            raise MadError(
                f"{path} has more personas than the limit of {MAX_PERSONAS:,}. Use a smaller pool."
            )
        found[name] = row, Persona(name, description)
    if not found:
        raise MadError(f"{path} holds no personas. Add a row for each.")
    return tuple(persona for _, persona in found.values())


def _entries(path: Path) -> _Entries:
    if path.suffix.lower() == ".toml":
        return _mapping(files.read_toml(path, 'Write a line name = "description" for each.'))
    kind = tabular.table_kind(path)
    if kind == "json":
        records = list(islice(files.json_records(path), MAX_PERSONAS + 1))
        match records:
            case [(_, dict(mapping))] if not any(key.lower() in _TEXTS for key in mapping):
                return _mapping(mapping)
            case [(_, str()), *_]:
                return ((row, None, text) for row, text in records)
    if kind == "csv":
        start = map(_header_columns, islice(files.lines(path), 30))
        row, columns = next(((row, columns) for row, columns in enumerate(start, 1) if columns), (0, 0))
        if not columns or (columns == 1 and path.suffix.lower() != ".csv"):
            return _lines(path, after=row)
    return _table(path)


def _header_columns(line: str) -> int:
    """How many columns a line names. A description is no header for mentioning "text" between commas."""
    cells = [re.findall(r"\w+", cell) for cell in re.split(r"[,;\t|]", line.strip().lower())]
    return len(cells) if max(map(len, cells)) <= 3 and any(" ".join(cell) in _TEXTS for cell in cells) else 0


def _mapping(mapping: dict[str, Any]) -> _Entries:
    return ((row, name, text) for row, (name, text) in enumerate(mapping.items(), 1))


def _table(path: Path) -> _Entries:
    for row, cells in tabular.read_rows(path, _NAMES + _TEXTS):
        text = next((column for column in _TEXTS if column in cells), None)
        if text is None:
            raise MadError(f"{path}, row {row} has no description. {_LAYOUT}")
        yield (
            row,
            next((cells[column] for column in _NAMES if column in cells and column != text), None),
            cells[text],
        )


def _lines(path: Path, *, after: int) -> _Entries:
    """With no header of several columns, commas belong to the text, and only a tab can follow a name."""
    width = None
    for row, line in enumerate(files.lines(path), 1):
        if row <= after or not line.strip() or line.startswith("#"):
            continue
        *name, text = cells = line.strip().split("\t")
        width = width or len(cells)
        # A description of one word is a header that we do not know, and a .csv file may hide a column.
        if len(cells) != min(width, 2) or len(text.split()) < 2 or path.suffix.lower() == ".csv":
            raise MadError(f"{path}, row {row}: cannot tell which text is the description. {_LAYOUT}")
        yield row, name[0] if name else None, text
