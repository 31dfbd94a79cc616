"""How far two labels agree."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mad_store.analysis.measures.columns import names_in
from mad_store.analysis.stats.agreement import kappa
from mad_store.db.handle import Handle, Selectors
from mad_store.schemas.errors import MadError, near, some

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)


def agreement(handle: Handle, a: str, b: str, runs: Selectors, *, by: str | Sequence[str]) -> Table:
    scope, labels = handle.scope(runs), handle.log.snapshot().labels
    for name in {a, b} - labels.keys():
        raise MadError(
            f'There is no label "{name}". Labels: {near(name, labels) or "none"}. `mad label` adds one.'
        )
    by = names_in(by)
    labelled = [run for run in scope.names if run in labels[a].runs or run in labels[b].runs]
    # Other runs have these labels only on turns that they borrow, which count once anyway.
    turns = (scope.other(labelled) if runs is None and labelled and "run" not in by else scope).turns
    for name in set(by).difference(turns.columns):
        raise MadError(
            f'--by takes columns of turns, and "{name}" is none. Near: {near(name, turns.columns)}.'
        )
    # Two sources may write one category as Yes and yes, or as 1.0 and 1.
    sides = {
        side: turns[name].cast("string").lower().strip().re_replace(r"^(-?\d+)\.0$", r"\1")
        for side, name in (("_first", a), ("_second", b))
    }
    rows = turns.select(*dict.fromkeys([*by, "problem_key", "draw"]), **sides)
    rows = rows.filter(rows._first.notnull() | rows._second.notnull()).distinct()
    pairs = handle.rows(rows.select(*sides).drop_null().distinct())
    if not pairs:
        raise MadError(
            f"No turn of {some(scope.names)} has both {a} and {b}. Label the same turns with each."
        )
    seen = [{pair[side] for pair in pairs} for side in sides]
    for name, values in zip((a, b), seen, strict=True):
        if labels[name].type == "number" and len(values) > 20:
            raise MadError(f"{name} has {len(values):,} different numbers, and kappa compares categories.")
    if seen[0].isdisjoint(seen[1]):
        logger.warning("They share no value: %s has %s, and %s has %s.", a, some(seen[0]), b, some(seen[1]))
    result = kappa(rows, "_first", "_second", by).rename(unpaired="unparsed")
    return scope.keep(result.order_by(by) if by else result)
