"""Rows as NumPy columns, with text as codes: the form in which votes are counted."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Column(NamedTuple):
    values: np.ndarray
    """Codes into `texts` where there are texts, with -1 for NULL. Otherwise NULL holds 0 or False."""
    known: np.ndarray | None = None
    """Which numbers are not NULL. None if all are known."""
    texts: Sequence[str] | None = None

    @classmethod
    def of_texts(cls, texts: Iterable[str | None]) -> Column:
        codes: dict[str, int] = {}
        values = [-1 if text is None else codes.setdefault(text, len(codes)) for text in texts]
        return cls(np.array(values, np.int32), texts=list(codes))

    @classmethod
    def of_numbers(cls, values: np.ndarray, known: np.ndarray) -> Column:
        return cls(values) if known.all() else cls(np.where(known, values, values.dtype.type(0)), known)

    @classmethod
    def of_floats(cls, values: np.ndarray) -> Column:
        return cls.of_numbers(values, ~np.isnan(values))

    @classmethod
    def concat(cls, columns: Sequence[Column]) -> Column:
        if len(columns) == 1:
            return columns[0]
        if columns[0].texts is not None:
            return cls._concat_texts(columns)
        values = np.concatenate([column.values for column in columns])
        if all(column.known is None or column.known.all() for column in columns):
            return cls(values)
        return cls(values, np.concatenate([column.mask() for column in columns]))

    @classmethod
    def _concat_texts(cls, columns: Sequence[Column]) -> Column:
        """The first column's texts keep their codes."""
        texts = next((column.texts for column in columns if column.texts), ())
        codes: dict[str, int] = {}
        pieces = []
        for values, _, own in columns:
            if own and own is not texts and own != texts:
                codes = codes or dict(zip(texts, itertools.count()))
                codes.update(zip(itertools.filterfalse(codes.__contains__, own), itertools.count(len(codes))))
                values = np.array([*map(codes.__getitem__, own), -1], np.int32).take(values)
            pieces.append(values)
        return cls(np.concatenate(pieces), texts=list(codes) or texts)

    def mask(self) -> np.ndarray:
        if self.texts is not None:
            return self.values >= 0
        return np.ones(len(self.values), bool) if self.known is None else self.known

    def take(self, rows: np.ndarray | slice) -> Column:
        return Column(self.values[rows], None if self.known is None else self.known[rows], self.texts)

    def coded_as(self, texts: Sequence[str]) -> Column:
        """The same texts, with their places in this list as codes."""
        return Column.concat([Column(self.values[:0], texts=texts), self])

    def trimmed(self) -> Column:
        """Without the texts that no row has."""
        if self.texts is None:
            return self
        used = np.bincount(self.values + 1, minlength=len(self.texts) + 1)[1:] > 0
        codes = np.append(used.cumsum() - 1, -1).astype(np.int32)
        return Column(codes[self.values], texts=list(itertools.compress(self.texts, used.tolist())))

    def ranks(self) -> np.ndarray:
        """Numbers that sort as the values do."""
        if self.texts is None:
            return self.values
        order = sorted(range(len(self.texts)), key=self.texts.__getitem__)
        return np.append(np.argsort(order), -1).astype(np.int32)[self.values]

    def tolist(self) -> list[Any]:
        pairs = zip(self.values.tolist(), self.mask().tolist(), strict=True)
        return [None if not known else self.texts[value] if self.texts else value for value, known in pairs]


class Frame:
    """Named columns of one length. `frame[name]` is a column's values or codes."""

    def __init__(self, columns: Mapping[str, Column | np.ndarray] | None = None) -> None:
        self.columns = {
            name: one if isinstance(one, Column) else Column(one) for name, one in (columns or {}).items()
        }

    @classmethod
    def of(cls, lists: Mapping[str, Any]) -> Frame:
        """From lists or arrays, in which NaN and None are NULL."""

        def column(values: np.ndarray) -> Column:
            if values.dtype.kind in "OU" and all(isinstance(one, str | None) for one in values.tolist()):
                return Column.of_texts(values.tolist())
            return Column.of_floats(values) if values.dtype.kind == "f" else Column(values)

        return cls({name: column(np.asarray(values)) for name, values in lists.items()})

    @classmethod
    def concat(cls, frames: Sequence[Frame]) -> Frame:
        return cls({name: Column.concat([one.columns[name] for one in frames]) for name in frames[0].columns})

    def __len__(self) -> int:
        return next((len(column.values) for column in self.columns.values()), 0)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name].values

    def known(self, name: str) -> np.ndarray:
        return self.columns[name].mask()

    def texts(self, name: str) -> Sequence[str]:
        return self.columns[name].texts or ()

    def numbers(self, name: str) -> np.ndarray:
        """As floats, with NaN for NULL."""
        values, known, _ = self.columns[name]
        return values.astype(float, copy=False) if known is None else np.where(known, values, np.nan)

    def array(self, name: str) -> np.ndarray:
        """Text as objects, and numbers as floats if any is NULL."""
        values, known, texts = self.columns[name]
        if texts is not None:
            return np.array([*texts, None], object)[values]
        return values if known is None else self.numbers(name)

    def row(self, place: int) -> dict[str, Any]:
        return {name: one.tolist()[0] for name, one in self.take(slice(place, place + 1)).columns.items()}

    def select(self, *names: str) -> Frame:
        return Frame({name: self.columns[name] for name in names})

    def take(self, rows: np.ndarray | slice) -> Frame:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        return Frame({name: column.take(rows) for name, column in self.columns.items()})

    def add(self, **columns: Column | np.ndarray) -> Frame:
        return Frame({**self.columns, **columns})


def changes(*columns: np.ndarray) -> np.ndarray:
    """Which rows differ from the one before in any column. The first does."""
    changed = np.ones(len(columns[0]), bool)
    np.not_equal(columns[0][1:], columns[0][:-1], out=changed[1:])
    for column in columns[1:]:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers from each start up to its stop, and which range each is from."""
    sizes = stops - starts
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(owner)) + (stops - np.cumsum(sizes))[owner], owner


def _key(columns: Iterable[Column], rows: int) -> tuple[np.ndarray, int]:
    """Equal numbers for equal rows, all below the count returned. NULL equals NULL."""
    key, size, most = np.zeros(rows, np.int64), 1, max(4 * rows, 2**16)
    for values, known, _ in columns:
        if values.dtype.kind not in "bi" or values.min(initial=0) < -1 or values.max(initial=0) > most:
            values = np.unique(values, return_inverse=True)[1]
        width = int(values.max(initial=0)) + 3
        key *= width
        key += values + 2 if known is None else (values + 2) * known
        size *= width
        if size > most:
            distinct, key = np.unique(key, return_inverse=True)
            size = len(distinct)
    return key, size


def groups(rows: Frame, names: Sequence[str]) -> tuple[np.ndarray, Frame]:
    """Each row's group, numbered from 0, and each group's values of these columns."""
    key, size = _key((rows.columns[name] for name in names), len(rows))
    member = np.full(size, -1)
    member[key] = np.arange(len(key))
    return (np.cumsum(member >= 0) - 1)[key], rows.select(*names).take(member[member >= 0])


def keys(left: Frame, right: Frame, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, int]:
    """Number the rows of two frames so that equal rows get equal numbers, all below the count returned."""
    both = (Column.concat([left.columns[name], right.columns[name]]) for name in names)
    key, size = _key(both, len(left) + len(right))
    return key[: len(left)], key[len(left) :], size


def matches(left: Frame, right: Frame, names: Sequence[str]) -> np.ndarray:
    """For each row of `left`, the row of `right` that has its values, or -1."""
    if not len(right):
        return np.full(len(left), -1)
    ours, theirs, size = keys(left, right, names)
    rows = np.full(size, -1)
    rows[theirs] = np.arange(len(theirs))
    return rows[ours]


def sums(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """The sum in each group. Flags and whole numbers give whole numbers."""
    if values.dtype == bool and np.count_nonzero(values) < len(values) // 4:
        return np.bincount(groups[values], minlength=size)
    found = np.bincount(groups, values, size)
    return found.astype(float if values.dtype.kind == "f" else np.int64, copy=False)


def highest(groups: np.ndarray, values: np.ndarray, size: int, least: float) -> np.ndarray:
    top = np.full(size, least, values.dtype)
    np.maximum.at(top, groups, values)
    return top


def ratio(above: np.ndarray, below: np.ndarray) -> Column:
    """NULL where `below` is 0, or either is NaN."""
    with np.errstate(all="ignore"):
        values = above / below
    return Column.of_numbers(values, np.isfinite(values))
