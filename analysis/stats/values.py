"""The long table that every statistic starts from: a metric's value for each cell and problem.

A cell is a run, the part of a run that has one value of a finer column, or a row of a data file.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mad_store.analysis.stats.settings import Settings

Row = dict[str, Any]
Cells = dict[str, Row]
"""Each cell's tags and columns, by its name. None is no value."""
Floats = NDArray[np.float64]
Problems = NDArray[np.int64]
"""A number for each problem, the same in every run."""


class Values:
    """Columns of numbers, with a row per cell and problem, sorted by both. NaN is unknown."""

    def __init__(
        self, cells: Sequence[str], sizes: Sequence[int], problem: Problems, **columns: Floats
    ) -> None:
        """The rows come cell by cell, and `sizes` counts each one's."""
        ends = np.cumsum([0, *sizes]).tolist()
        self.spans = {cell: slice(*span) for cell, span in zip(cells, pairwise(ends), strict=True)}
        order = np.arange(len(problem))
        for span in self.spans.values():
            order[span] = problem[span].argsort() + span.start
        self.problem = problem[order]
        self.columns = {name: column.take(order, axis=0) for name, column in columns.items()}

    def __contains__(self, cell: str) -> bool:
        return cell in self.spans

    def problems(self, cell: str) -> Problems:
        return self.problem[self.spans.get(cell, slice(0))]

    def of(self, cell: str, problems: Problems | None = None, column: str = "value") -> Floats:
        """A cell's values: all, or those of the `problems` that it has."""
        values, own = self.columns[column][self.spans.get(cell, slice(0))], self.problems(cell)
        if problems is None or same(own, problems):
            return values
        return values[np.isin(own, problems, assume_unique=True)]

    def mean(self, cell: str) -> float:
        return average(self.of(cell))


def same(a: Problems, b: Problems) -> bool:
    return a.tobytes() == b.tobytes()  # On short arrays, a tenth of the time of np.array_equal.


def common(a: Problems, b: Problems) -> Problems:
    return a if same(a, b) else np.intersect1d(a, b, assume_unique=True)


def average(values: Floats) -> float:
    return float(values.sum()) / len(values)


class Source:
    """Where values come from. Runs can tell all of this; a data file has only cells and values."""

    cells: Cells
    values: Values
    paired = False
    """Two cells can be compared problem by problem."""
    parts: Sequence[str] = ()
    """The columns that split a run into several cells."""

    def finer(self) -> Sequence[str]:
        """The columns that could."""
        return ()

    def run(self, cell: str) -> str:
        return cell

    def unit(self, cell: str, columns: Sequence[str]) -> tuple[Any, ...]:
        """The cell's values of these columns. The parts of a run are not independent, so get the same."""
        return tuple(self.cells[cell].get(name) for name in columns if name not in self.parts)

    def measure(self, cells: Collection[str]) -> None:
        """See that `values` holds those of the cells that have a value."""

    def settings(self, cell: str) -> Settings:
        raise NotImplementedError

    def usage(self, cell: str) -> tuple[Problems, Floats] | None:
        """The cell's problems, and for each a row of the counts that `USAGE` names."""
        return None

    def draws(self, cell: str) -> Collection[str]:
        """With a problem, each names turns that the cell holds, whichever runs have a copy."""
        return ()

    def doubt(self, *, pooled: bool = False) -> str | None:
        """Why no test of these values is honest, if none is. `pooled` tests do not cluster by cell."""
        return None


USAGE = ("generations", "prompt_tokens", "completion_tokens", "overflow", "truncated", "affected")


def share_turns(units: Iterable[tuple[Hashable, Source, str]]) -> bool:
    """Whether a turn counts in two different units. Each cell comes with the unit that it belongs to."""
    holders = defaultdict(set)
    for held in units:
        for draw in held[1].draws(held[2]):
            holders[draw].add(held)
    for sharers in {frozenset(sharers) for sharers in holders.values() if len(sharers) > 1}:
        by_unit = defaultdict(list)
        for unit, source, cell in sharers:
            # Values that cannot be paired do not tell which problems were posed, so those count as the same.
            by_unit[unit].append(source.values.problems(cell) if source.paired else np.zeros(1, np.int64))
        if len(by_unit) > 1:
            counted = np.concatenate([np.unique(np.concatenate(own)) for own in by_unit.values()])
            if len(np.unique(counted)) < len(counted):
                return True
    return False
