"""Whether two stored answers are one, as the vote would take them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ibis.expr.types import BooleanValue, StringValue

from mad_store.analysis.numbers import loose, same

if TYPE_CHECKING:
    from mad_store.analysis.scope import Scope


class Equality:
    """Texts that differ in spacing are one answer, and so are an early parser's near numbers."""

    def __init__(self, scope: Scope, *others: Scope) -> None:
        found = []
        for turns in (each.turns for each in (scope, *others)):
            turns = turns.filter(turns.answer.like(["%.____%", "% %"]))
            found += scope.rows(turns.group_by("run").aggregate(loose=loose(turns.parser).any()))
        self.plain = not found
        """Equal answers have equal texts."""
        self._loose = [row["run"] for row in found if row["loose"]]
        self._always = bool({*self._loose} & {run for other in others for run in other.names})

    def __call__(self, run: StringValue, a: StringValue, b: StringValue) -> BooleanValue:
        """False if either answer is NULL."""
        near = self._always or (bool(self._loose) and run.isin(self._loose))
        return (a == b if self.plain else same(a, b, near)).fill_null(False)
