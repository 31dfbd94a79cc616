"""A contrast's numbers, which are those of the command named beside them, and their plain words."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mad_store.analysis.sql import identifier, literal
from mad_store.db.handle import fetch_all
from mad_store.display.commands import command
from mad_store.display.notes import collected, silenced
from mad_store.report.contrasts import Contrast
from mad_store.report.runs import Run, optional
from mad_store.report.selectors import selector
from mad_store.schemas import spelling

if TYPE_CHECKING:
    from mad_store.store import Store

Row = dict[str, Any]
_LEVEL = 0.05
_MOST_SLICES = 60


class Slices(NamedTuple):
    key: str
    rows: list[Row]
    command: str
    each: bool = False
    """Every row has its own command, and this is the first row's."""


class Finding(NamedTuple):
    contrast: Contrast
    row: Row
    """That of `compare`. Or it is that of `diff` or `effect`, under `compare`'s names."""
    command: str
    options: Mapping[str, Any]
    cells: list[Row]
    """The pairs of runs."""
    slices: list[Slices]
    notes: list[str]

    @property
    def title(self) -> str:
        metric = f"{self.options['metric']}: " if "metric" in self.options else ""
        return f"{metric}{self.contrast.words_b} against {self.contrast.words_a}"

    @property
    def verdict(self) -> str:
        a, b, p, delta = self.contrast.words_a, self.contrast.words_b, self.row["p"], self.row["delta"]
        if p is None:
            return f"{self.title}, untested"
        if "metric" in self.options:
            often = f"{'not clearly ' * (p >= _LEVEL)}followed {'less' if delta < 0 else 'more'} often"
            return f"in {b}, the edited answer was {often} than in {a}"
        if p < _LEVEL:
            return f"{b} {'beat' if delta > 0 else 'did worse than'} {a}"
        return f"{b} did not {'clearly ' * (delta > 0)}beat {a}"

    @property
    def price(self) -> str | None:
        """What B spent, against A. Two rules on the same turns would hide what a judge's turn cost."""
        if "rule_a" in self.options:
            return None
        for unit in ("tokens", "generations"):
            if (a := self.row.get(f"{unit}_a")) and (b := self.row.get(f"{unit}_b")):
                ratio = f"{b / a:.1f}" if b >= 1.1 * a else f"{b / a:.2f}"
                return f"at {'the same' if a == b else f'{ratio} times the'} {unit}"
        return None


def points(difference: float) -> str:
    return spelling.points(difference).replace("-", "−")


def off_scale(row: Row) -> bool:
    return row["ci_low"] is not None and (row["ci_low"] < -1 or row["ci_high"] > 1)


def interval(row: Row) -> str | None:
    """One without width would read as certainty."""
    if row["ci_low"] is None or row["ci_low"] == row["ci_high"]:
        return None
    return (
        f"{points(row['ci_low'])} to {points(row['ci_high'])}"
        + ", wider than the scale of ±100" * off_scale(row)
    )


def short_p(p: float) -> str:
    """Two digits, unless those would not tell on which side of the level it lies."""
    return f"{p:#.2g}" if p >= 0.001 and float(f"{p:.2g}") != _LEVEL else spelling.p_value(p)


def _slice(key: str, value: object, where: str | None) -> str:
    name, text = identifier(key), literal(value) if isinstance(value, str) else value
    return f"({where}) AND " * bool(where) + (f"{name} IS NULL" if value is None else f"{name} = {text}")


def find(
    store: Store, contrast: Contrast, stored: Sequence[Run], by: Sequence[str], shared: Mapping[str, Any]
) -> Finding:
    """`shared` has the options that the whole report is made under."""
    sides = [selector(store, runs, stored) for runs in (contrast.a, contrast.b)]
    options, notes = {**contrast.options, **shared}, dict[str, None]()
    paired = {"pair": list(contrast.pair), **options}

    def over_problems(where: str | None) -> tuple[Row, str]:
        """A fork's repeats, or one pair of runs, leave `compare` no teams to test over."""
        if contrast.effect:
            asked = {**shared, "metric": options.get("metric", "accuracy"), "where": where}
            [row] = fetch_all(store.effect(sides[1], **asked))
            return row | {"cells": len(cells)}, command("effect", sides[1:], asked)
        names, asked = [cells[0]["run_a"], cells[0]["run_b"]], options | {"where": where}
        [row] = fetch_all(store.diff(*names, **asked))
        means = {"mean_a": row["accuracy_a"], "mean_b": row["accuracy_b"]}
        return row | means | {"cells": 1, "problems": row["paired"]}, command("diff", names, asked)

    with collected(notes, logging.INFO, alone=True):
        cells = fetch_all(store.compare(*sides, by_cell=True, **paired))
        if alone := contrast.effect or not cells[1:]:
            row, typed = over_problems(shared.get("where"))
        else:
            [row], typed = fetch_all(store.compare(*sides, **paired)), command("compare", sides, paired)
    slices = []
    for key in dict.fromkeys([*["task"] * (len({run["task"] for run in contrast.b}) > 1), *by]):
        with optional(f"{contrast.words_b} by {key}"), silenced():
            rows = fetch_all(store.compare(*sides, by=[key], **paired))
            if len(rows) > _MOST_SLICES:
                notes[f"Only the first {_MOST_SLICES} of {len(rows):,} values of {key} are listed."] = None
            if not (rows := rows[:_MOST_SLICES])[1:]:
                continue
            if alone and key not in contrast.b[0]["tags"]:
                tested = [over_problems(_slice(key, one[key], shared.get("where"))) for one in rows]
                rows = [found | {key: one[key]} for one, (found, _) in zip(rows, tested, strict=True)]
                slices.append(Slices(key, rows, tested[0][1], each=True))
            else:
                slices.append(Slices(key, rows, command("compare", sides, paired | {"by": key})))
    return Finding(contrast, row, typed, options, cells, slices, list(notes))
