"""One model under several settings, such as with thinking and without, counts as several models."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from mad_store.analysis.scope import Scope

if TYPE_CHECKING:
    from ibis import Table

# What is not known is NULL, and no difference: an import's settings, the engine options of release 0.2.0,
# the alias of a run from flags, and a checkpoint's own quantisation, which only a local engine finds.
_SETTINGS = """
    WITH seated AS (
        SELECT seats.*, if(engine IS NOT NULL OR options IS NOT NULL, '', NULL) AS blank,
            coalesce(engine NOT LIKE '%server%', false) AS loaded
        FROM seats JOIN runs USING (run) WHERE seats.model IS NOT NULL
    )
    SELECT DISTINCT model, label, options, coalesce(template_options, blank) AS template,
        coalesce(quantization, if(loaded, blank, NULL)) AS found,
        if(loaded, NULL, coalesce(quantization, blank)) AS stated
    FROM seated"""

# A seat goes by its alias. Its settings are spelt out if it has none, or if the alias stands for several.
_NAMES = r"""
    WITH spelt AS (
        SELECT run, agent, model, label, trim(regexp_replace(
            concat_ws(',', template_options, options, quantization),
            '"(extra_body|chat_template_kwargs)":|["{}]', '', 'g'
        ).replace(':', '='), ',') AS words
        FROM chosen
    )
    SELECT run, agent, model, model || ' [' || nullif(concat_ws(' ', label, CASE
        WHEN words = '' OR (label IS NOT NULL AND min(words) OVER alias = max(words) OVER alias) THEN NULL
        WHEN len(words) > 60 THEN words[:50] || '…' || md5(words)[:6]
        ELSE words END), '') || ']' AS twin
    FROM spelt WINDOW alias AS (PARTITION BY model, label)"""


def twins(*scopes: Scope) -> set[str]:
    """The models that these scopes, taken together, seat under several aliases or settings."""
    if len({setup for scope in scopes for run in scope.facts.values() for setup in run.setups or [None]}) < 2:
        return set()
    first: dict[tuple[str, str], str] = {}
    return {
        row["model"]
        for scope in scopes
        for row in scope.rows(_SETTINGS)
        for name, value in row.items()
        if value is not None and first.setdefault((row["model"], name), value) != value
    }


def told_apart(rows: Table, scope: Scope, models: Collection[str]) -> Table:
    """Rows of a scope's seats or turns, with each of these models called `MODEL [ALIAS or SETTINGS]`."""
    if not models:
        return rows
    seats = scope.other().seats  # Of the whole store, so that every scope gives a seat the same name.
    names = scope.sql(_NAMES, chosen=seats.filter(seats.model.isin(sorted(models)))).view()
    joined = rows.left_join(names, ["run", "agent", "model"])
    return joined.mutate(model=joined.twin.coalesce(joined.model)).select(*rows.columns)
