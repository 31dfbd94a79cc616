"""Answers that are one although their texts differ.

Texts that differ only in spacing are one answer. So are numbers within 1e-4 of each other, unless they were
read by a built-in parser that gives exact keys.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING

import numpy as np

from mad_store.analysis.frames import Column, changes
from mad_store.analysis.scope import Scope

if TYPE_CHECKING:
    from ibis.expr.types import BooleanValue, StringValue

_EXACT = r"^mad-([3-9]|\d\d)"
_FINE = r"\.....| "
"""Four or more decimals, or a space. Of two different texts that are one answer, one has."""
_NEAR = Decimal("1e-4")


class Equality:
    """In a query: whether two stored answers of a run are one. False if either is NULL."""

    def __init__(self, scope: Scope, *others: Scope) -> None:
        fine = f"""SELECT run, bool_or(NOT coalesce(regexp_matches(parser, '{_EXACT}'), false)) AS loose
            FROM turns WHERE answer LIKE '%.____%' OR answer LIKE '% %' GROUP BY run"""
        found = [row for each in (scope, *others) for row in each.rows(fine)]
        self.plain = not found
        """Equal answers have equal texts."""
        self._loose = [row["run"] for row in found if row["loose"]]
        self._always = bool({*self._loose} & {run for other in others for run in other.names})

    def __call__(self, run: StringValue, a: StringValue, b: StringValue) -> BooleanValue:
        if self.plain:
            return (a == b).fill_null(False)
        loose = self._always or (bool(self._loose) and run.isin(self._loose))
        gap = (a.try_cast("decimal(36, 12)") - b.try_cast("decimal(36, 12)")).abs()
        alike = (a.replace(" ", "") == b.replace(" ", "")) | ((gap <= 1e-4) & loose).fill_null(False)
        fine = a.like(["%.____%", "% %"]) | b.like(["%.____%", "% %"])
        return fine.ifelse(alike, a == b).fill_null(False)


def any_fine(texts: Sequence[str]) -> bool:
    """False if these answers are equal only where their texts are."""
    return any(map(re.compile(_FINE, re.DOTALL).search, texts))


def _number(text: str) -> Decimal | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return number if number.is_finite() and number.adjusted() < 24 else None


def choices(vote: np.ndarray, answer: Column, parser: Column) -> np.ndarray:
    """Codes that are equal, within a vote, for equal answers. A chain of near numbers is one answer."""
    texts = answer.texts or ()
    bare = Column.of_texts(text.replace(" ", "") for text in texts)
    choice = np.append(bare.values, np.int32(-1))[answer.values]
    numbers = [_number(text) for text in bare.texts or ()]
    ranked = sorted((number, code) for code, number in enumerate(numbers) if number is not None)
    rank = np.full(len(numbers) + 1, -1)
    rank[[code for _, code in ranked]] = np.arange(len(ranked))
    inexact = np.array([not re.search(_EXACT, name) for name in (*(parser.texts or ()), "")])
    rows = np.flatnonzero((rank[choice] >= 0) & inexact[parser.values])
    if not len(rows):
        return choice
    rows = rows[np.lexsort((rank[choice[rows]], vote[rows]))]
    ranks, reach, far = rank[choice[rows]], np.zeros(len(ranked), int), 0
    for place, (number, _) in enumerate(ranked):  # The highest rank that is near each.
        while far + 1 < len(ranked) and ranked[far + 1][0] - number <= _NEAR:
            far += 1
        reach[place] = far
    fine = np.array([any_fine([text]) for text in texts])[answer.values[rows]]
    opens = changes(vote[rows])
    opens[1:] |= (ranks[1:] != ranks[:-1]) & ((ranks[1:] > reach[ranks[:-1]]) | ~(fine[1:] | fine[:-1]))
    choice[rows] = choice[rows[opens]][np.cumsum(opens) - 1]
    return choice
