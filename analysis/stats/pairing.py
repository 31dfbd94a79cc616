"""How the cells of two arms find their partners, and the problems on which partners are compared."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from mad_store.analysis.stats.settings import as_numbers, as_text, differences, in_words
from mad_store.analysis.stats.values import Floats, Problems, Row, Source, average, common
from mad_store.schemas.errors import MadError, listed, near

log = logging.getLogger(__name__)

Key = tuple[Any, ...]
_UNITS = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9}


class Arm(NamedTuple):
    """Some cells of a source."""

    source: Source
    names: Sequence[str]

    def column(self, name: str) -> list[Any]:
        return [self.source.cells[cell][name] for cell in self.names]

    def grouped(self, columns: Sequence[str]) -> dict[Key, "Arm"]:
        """The cells that agree on the columns, in order of their values."""
        found = defaultdict(list)
        for cell in self.names:
            found[key_of(self.source.cells[cell], columns)].append(cell)
        return {key: Arm(self.source, found[key]) for key in sorted(found, key=in_order)}

    def keeping(self, keep: Callable[[str], bool], fault: str) -> "Arm":
        """Leave out the other cells, and name them."""
        warn_about([cell for cell in self.names if not keep(cell)], fault)
        return Arm(self.source, list(filter(keep, self.names)))


class Pair(NamedTuple):
    a: str
    b: str
    group: Key = ()


class Matched(NamedTuple):
    """Two cells' values, on the problems that both have if they can be paired on problems."""

    a: str
    b: str
    group: Key
    problems: Problems
    values: tuple[Floats, Floats]
    means: tuple[float, float]
    uneven: bool
    """A problem that counts in one cell's value is not compared."""


def key_of(cell: Row, columns: Iterable[str]) -> Key:
    return tuple(map(cell.get, columns))


def in_order(key: Key) -> Key:
    """Sorts keys with missing values last."""
    return tuple((value is None, isinstance(value, str), value) for value in key)


def label(columns: Iterable[str], key: Key) -> str:
    return ", ".join(f"{name}={as_text(value)}" for name, value in zip(columns, key, strict=True))


def check_columns(columns: Sequence[str], arms: Iterable[Arm], flag: str) -> None:
    for source, cells in arms:
        if not cells:
            raise MadError("The selection has no cell with a value. Choose another --metric, or other runs.")
        for name in columns:
            if name not in source.cells[cells[0]]:
                nearest = near(name, {*source.cells[cells[0]], *source.finer()} - {name})
                raise MadError(f'{flag}: there is no column or tag "{name}". Nearest: {nearest}.')


def warn_about(cells: Sequence[str], fault: str, kind: str = "cell") -> None:
    if cells:
        log.warning("%s %s%s %s: %s.", f"{len(cells):,}", kind, "s" * (len(cells) > 1), fault, listed(cells))


def _preference(prefer: str, arm: Arm) -> tuple[Callable[..., Any], str]:
    way, _, column = (part.strip() for part in prefer.partition(":"))
    if way not in ("max", "min") or not column:
        raise MadError(f'--prefer takes max:COLUMN or min:COLUMN, not "{prefer}".')
    check_columns([column], [arm], "--prefer")
    return max if way == "max" else min, column


def _sizes(values: Sequence[Any]) -> Callable[[Any], Any] | None:
    """A sort key that reads the numbers in texts: 16k is more than 4096, and 0.32.0 than 0.9.1."""
    if not isinstance(values[0], str):
        return None
    if numbers := as_numbers(values):
        return numbers.get
    found = [re.fullmatch(r"(?i)(\d*\.?\d+) ?([kmb]?)", text) for text in values]
    if all(found) and any(size[2] for size in found if size):
        return {size[0]: float(size[1]) * _UNITS[size[2].lower()] for size in found if size}.get
    return lambda text: [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", text))]


def one_each(arm: Arm, columns: Sequence[str], *, prefer: str | None, place: str) -> Arm:
    """One cell for each value of the columns. Two that `prefer` does not tell apart are an error."""
    pick, column = _preference(prefer, arm) if prefer else (None, "")
    if len(arm.names) == 1:
        return arm
    chosen: list[str] = []
    for key, rivals in arm.grouped(columns).items():
        names = rivals.names
        if pick and (values := [value for value in rivals.column(column) if value is not None]):
            best = pick(values, key=_sizes(values))
            names = [name for name, value in zip(names, rivals.column(column), strict=True) if value == best]
        if len(names) > 1:
            first, *others = map(arm.source.settings, names)
            differing = in_words(differences([first] * len(others), others))
            raise MadError(
                f"{place} has {len(names):,} candidates for the cell {label(columns, key)}".rstrip()
                + f": {listed(names)}.\n"
                + (f"They differ in: {differing}.\n" if differing else "Their settings are the same.\n")
                + "Select fewer, tell them apart with one more column, or pick one with --prefer max:COLUMN."
            )
        chosen += names
    return Arm(arm.source, chosen)


def _lacks(side: Arm, other: Arm, column: str) -> bool:
    """A baseline's `personas=none` is a lack too, unless the other side has such cells to pair with."""
    own, theirs = set(side.column(column)), set(other.column(column))
    return own == {None} or (own == {"none"} and not theirs & {"none", None})


def pair_cells(
    a: Arm, b: Arm, *, pair: Sequence[str], by: Sequence[str], prefer: str | None = None
) -> tuple[list[Pair], list[tuple[str, Key]]]:
    """The pairs, in the order of their groups, and the cells left without a partner, with their groups."""
    held = [[name for name in by if not _lacks(side, other, name)] for side, other in ((a, b), (b, a))]
    # A side that lacks a `by` column is not matched on it, and so serves every group.
    shared = [*pair, *(name for name in held[0] if name in held[1] and name not in pair)]
    unique = [list(dict.fromkeys([*shared, *names])) for names in held]
    firsts, seconds = a.grouped(shared), b.grouped(shared)
    pairs = []
    for key in (key for key in firsts if key in seconds):
        ones = one_each(firsts[key], unique[0], prefer=prefer, place="A").names
        others = one_each(seconds[key], unique[1], prefer=prefer, place="B").names
        for one in ones:
            for other in others:
                cells = b.source.cells[other], a.source.cells[one]
                pairs.append(Pair(one, other, tuple(cells[name in held[0]][name] for name in by)))
    alone = [
        (cell, key_of(arm.source.cells[cell], by))
        for side, other_side in ((firsts, seconds), (seconds, firsts))
        for key, arm in side.items()
        if key not in other_side
        for cell in arm.names
    ]
    return sorted(pairs, key=lambda one: in_order(one.group)), alone


def match(a: Source, b: Source, pair: Pair) -> Matched | None:
    """None if a cell has no value, or the two have no problem in common."""
    ours, theirs = a.values.problems(pair.a), b.values.problems(pair.b)
    both = common(ours, theirs)
    values = a.values.of(pair.a, both if a.paired else None), b.values.of(pair.b, both if a.paired else None)
    if not (len(values[0]) and len(values[1])):
        return None
    uneven = a.paired and len(both) < max(len(ours), len(theirs))
    return Matched(*pair, both, values, (average(values[0]), average(values[1])), uneven)


def clusters_of(a: Source, b: Source, pairs: Iterable[Matched], column: str) -> list[Hashable]:
    found = []
    for pair in pairs:
        values = {a.cells[pair.a][column], b.cells[pair.b][column]} - {None}
        if len(values) != 1:
            fault = "disagree on" if values else "both lack"
            raise MadError(
                f'--cluster: {pair.a} and {pair.b} {fault} "{column}". '
                "Cluster by a column that has one value for each pair of cells."
            )
        found.append(values.pop())
    return found
