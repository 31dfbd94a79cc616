"""`--data FILE`: a table that takes the place of the store."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mad_store.analysis.selectors import select
from mad_store.analysis.stats.pairing import Arm
from mad_store.analysis.stats.settings import Settings, as_text
from mad_store.analysis.stats.values import Source, Values
from mad_store.generators.inputs.cells import number
from mad_store.generators.inputs.tabular import read_table
from mad_store.schemas.errors import MadError, near
from mad_store.schemas.functions import several

if TYPE_CHECKING:
    from mad_store.analysis.options import Selectors


class DataFile:
    def __init__(
        self, path: str | os.PathLike[str], names: Iterable[str], selectors: Sequence[Selectors]
    ) -> None:
        """`names` are the columns that will be asked for, which the file may spell in another case."""
        self.path = os.fspath(path)
        terms = (term for each in selectors for selector in several(each) for term in selector.split(","))
        asked = [*names, *(term.partition("=")[0].strip() for term in terms if "=" in term)]
        self.columns: dict[str, list[Any]] = read_table(self.path, asked).to_pydict()

    def column(self, name: str) -> list[Any]:
        if name not in self.columns:
            raise MadError(f'{self.path} has no column "{name}". Nearest: {near(name, self.columns)}.')
        return self.columns[name]

    def require_numbers(self, name: str, *, unless_words: bool = False) -> None:
        """With `unless_words`, a column that is mostly words passes: it is a factor, not a typing slip."""
        texts, faults = Counter(cell for cell in self.column(name) if isinstance(cell, str)), []
        for text, count in texts.items():
            try:
                number(text)
            except ValueError as error:
                faults += [error] * count
        if unless_words and not 0 < len(faults) < texts.total() / 10:
            return
        if texts:
            fault = next(iter(faults), f'holds numbers written like ids, such as "{min(texts)}". Retype them')
            other = f", or write factor({name})" if unless_words else ""
            raise MadError(f'{self.path}: column "{name}" {fault}{other}.')

    def select(self, selectors: Selectors) -> list[int]:
        """The places of the rows that any `column=value[,column=value]` matches. A bare name is a `run`."""

        def values(name: str) -> dict[str, str]:
            cells = enumerate(self.column(name))
            return {str(place): as_text(value) for place, value in cells if value is not None}

        places = range(len(next(iter(self.columns.values()))))
        chosen: set[str] = set()
        for selector in several(selectors):
            if "=" not in selector and "run" not in self.columns:
                holder = next((name for name, cells in self.columns.items() if selector in cells), "COLUMN")
                raise MadError(f'"{selector}" names no column of {self.path}. Write {holder}={selector}.')
            try:
                terms = selector if "=" in selector else f"run={selector}"
                chosen.update(select([terms], list(map(str, places)), values))
            except MadError as error:
                reason = str(error).partition(" Near names:")[0]
                raise MadError(reason.replace("No run ", f"No row of {self.path} ", 1)) from None
        return sorted(map(int, chosen)) if selectors else list(places)


class FileSource(Source):
    """A file's rows as cells, and one of its columns as their values."""

    def __init__(self, file: DataFile, metric: str) -> None:
        file.require_numbers(metric)
        self.file, self.metric, self.cells = file, metric, {}
        runs = Counter(file.columns.get("run", ()))
        for place, values in enumerate(zip(*file.columns.values(), strict=True), 1):
            row = dict(zip(file.columns, values, strict=True))
            words = "/".join([text for text in values if isinstance(text, str)][:4])
            named = row.get("run") is not None and runs[row["run"]] == 1
            self.cells[as_text(row["run"]) if named else f"data row {place} ({words:.80})"] = row
        known = {name: float(row[metric]) for name, row in self.cells.items() if row[metric] is not None}
        numbers = np.array(list(known.values()))
        self.values = Values(list(known), [1] * len(known), np.zeros(len(known), np.int64), value=numbers)

    def arm(self, selectors: Selectors) -> Arm:
        names = list(self.cells)
        return Arm(self, [names[place] for place in self.file.select(selectors)])

    def settings(self, cell: str) -> Settings:
        return {
            name: as_text(v) for name, v in self.cells[cell].items() if name != self.metric and v is not None
        }
