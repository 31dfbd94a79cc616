"""The columns of a table that say something else of each turn."""

import re
from collections.abc import Collection, Iterable

from mad_store.generators.importers.base import Notes
from mad_store.generators.importers.rows import Row, read_other
from mad_store.generators.inputs import cells
from mad_store.schemas.columns import label_name_fault
from mad_store.schemas.events import TurnLabelled

_AS_NUMBER = {"true": "1", "false": "0", "inf": "", "-inf": "", "Infinity": "", "-Infinity": ""}
_ID = re.compile(r"0\d+|\d{16,}(?<!0000)")  # With those zeros, it is a float such as 1e30.


def _number(text: str) -> float | None:
    if _ID.fullmatch(text):
        raise ValueError("is an id")
    return cells.number(_AS_NUMBER.get(text, text))


def shows(text: str | None, label: TurnLabelled) -> bool:
    """Whether a cell still holds the label that was exported into it."""
    if label.number is None:
        return text == read_other(label.text)
    try:
        return text is not None and cells.number(text) == label.number
    except ValueError:
        return False


class Labels:
    """A label holds numbers if every cell of its column in the file is one."""

    def __init__(self, notes: Notes) -> None:
        self.notes = notes
        self.texts: dict[str, tuple[int, str]] = {}
        """Each column's first cell that is no number, and its row."""
        self.numbers: set[str] = set()
        self.names: dict[str, str] = {}

    def add(self, row: Row) -> None:
        for column, text in row.others.items():
            if column not in self.texts:
                try:
                    _number(text)
                    self.numbers.add(column)
                except ValueError:
                    self.texts[column] = row.number, text

    def declare(self, columns: Iterable[str]) -> None:
        for column in sorted(set(columns) - self.names.keys()):
            name = re.sub(r"[^A-Za-z0-9_]+", "_", column).strip("_")[:50]
            name = f"source_{name}" if label_name_fault(name) else name
            if name.lower() in map(str.lower, self.names.values()):
                name += f"_{len(self.names)}"
            self.names[column] = name
            renamed = "" if name == column else f" as {name}"
            self.notes.say(f"column {cells.quoted(column)} is a label of each turn{renamed}.")
            if column in self.numbers and column in self.texts:
                row, text = self.texts[column]
                self.notes.warn(f"label {name} is text, since row {row} holds {cells.quoted(text)}.")

    def of(self, row: Row, columns: Collection[str]) -> dict[str, float | str]:
        values = {
            self.names.get(column, column): text if column in self.texts else _number(text)
            for column, text in row.others.items()
            if column in columns
        }
        return {name: value for name, value in values.items() if value is not None}
