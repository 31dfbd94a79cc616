"""One model under several labels of a study, such as with thinking and without, counts as several models."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.scope import Scope


def twins(*scopes: Scope) -> set[str]:
    """The models that these scopes, taken together, seat under several labels."""
    labels = {label for scope in scopes for run in scope.facts.values() for label in run.arms or () if label}
    if len(labels) < 2:
        return set()
    query = "SELECT DISTINCT model, label FROM seats WHERE label IS NOT NULL"
    labelled = {(row["model"], row["label"]) for scope in scopes for row in scope.rows(scope.sql(query))}
    models = [model for model, _ in labelled]
    return {model for model in models if models.count(model) > 1}


def told_apart(rows: Table, scope: Scope, models: Collection[str]) -> Table:
    """Rows of a scope's seats or turns, with each of these models called `MODEL [LABEL]`."""
    if not models:
        return rows
    seats = scope.seats.filter(scope.seats.model.isin(sorted(models)))
    seats = seats.select("run", "agent", "model", twin=seats.model + " [" + seats.label + "]").view()
    joined = rows.left_join(seats, ["run", "agent", "model"])
    return joined.mutate(model=joined.twin.coalesce(joined.model)).select(*rows.columns)
