"""Labels from a file with a row per turn."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from mad_store.generators.inputs import cells, tabular
from mad_store.generators.inputs.columns import shows_decimal_comma, typed_column
from mad_store.generators.labelling.turns import Value
from mad_store.generators.turn_rows import Key, blank, key_of, no_turn, shown
from mad_store.schemas.errors import MadError, near

_PLACE = ("run", "problem", "agent", "round", "step")


class LabelFile:
    """`only` is the run that rows belong to if they name none. `type` is that of the label so far."""

    def __init__(self, path: Path, name: str, only: str | None, type: str | None) -> None:
        self.path, self._name = path, name
        self.runs: defaultdict[str, list[tuple[Key, int, int]]] = defaultdict(list)
        """Each row's turn, its number, and its place in the column."""
        column: list[str | None] = []
        headers: dict[str, None] = {}
        for number, row in tabular.read_rows(path, (*_PLACE, name)):
            if name not in headers:
                headers |= dict.fromkeys(row)
            try:
                if not (run := cells.label(row["run"]) if "run" in row else only):
                    raise blank("run")
                self.runs[run].append((key_of(row), number, len(column)))
            except ValueError as error:
                raise self.fault(number, str(error)) from None
            column.append(cells.verbatim(row.get(name)))
        if name not in headers:
            found = f'no column "{name}". It has: {near(name, headers, 10)}' if column else "no rows"
            raise MadError(f"{path} has {found}. It needs run, problem, agent, round and the label's --name.")
        self._values = self._typed(column, type)
        first = next((value for value in self._values if value is not None), None)
        self.type = None if first is None else "text" if isinstance(first, str) else "number"

    def _typed(self, column: list[str | None], type: str | None) -> list[Value]:
        if type == "text":
            return list(map(cells.text, column))
        values, stray = typed_column(column, commas=shows_decimal_comma(column))
        if stray:
            index = column.index(stray.cell)
            [number] = (number for rows in self.runs.values() for _, number, at in rows if at == index)
            raise self.fault(number, f'column "{self._name}" {stray.cause}')
        if any(isinstance(value, str) for value in values):
            return self._typed(column, "text")
        return [None if value is None else float(value) for value in values]

    def fault(self, number: int, cause: str) -> MadError:
        return MadError(f"{self.path}, row {number}: {cause}. Nothing was stored.")

    def labels(
        self, run: str, turns: Collection[Key], stored: dict[Key, Value]
    ) -> Iterator[tuple[Key, Value]]:
        """A run's values by turn, each once, and checked against the turns and labels that it has."""
        seen: dict[Key, tuple[Value, int]] = {}
        for key, number, at in self.runs[run]:
            value = self._values[at]
            first, where = seen.setdefault(key, (value, number))
            if key not in turns:
                raise self.fault(number, no_turn(run, key, {turn[0] for turn in turns}))
            if first != value:
                raise self.fault(number, f"{shown(key)} has another value in row {where}. Keep one")
            if value is not None and stored.get(key, value) != value:
                cause = f'{shown(key)} of run "{run}" has the {self._name} {stored[key]!r}, not {value!r}'
                raise self.fault(number, f"{cause}. A label is never replaced: give these another --name")
            if where == number:
                yield key, value
