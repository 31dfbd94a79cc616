"""Rows of several runs that come from the very same turns, which statistics count once."""

from collections.abc import Sequence

from ibis import Table

from mad_store.analysis.measures.columns import with_turn_columns
from mad_store.analysis.measures.metrics import Metric
from mad_store.analysis.scope import Scope


def has_copies(scope: Scope) -> bool:
    return bool(scope.rows("SELECT run FROM turns WHERE origin IS NOT NULL LIMIT 1"))


def fingerprints(scope: Scope, keys: Sequence[str], *, every_role: bool = True) -> Table:
    """For each value of the keys: `_turns`, a hash of its turns, and `_copy`, whether any is a copy.

    Those are its turns up to its `round`, if that is a key, or else up to the scope's.
    """
    last = f"least(rounds, {int(scope.options.round)})" if scope.options.round else "rounds"
    return scope.sql(f"""
    SELECT {", ".join(keys)}, hash(sum(hash(draw, problem_key))) AS _turns,
        bool_or(origin IS NOT NULL) AS _copy
    FROM (
        SELECT run, problem, problem_key, draw, origin, rounds, unnest(range(round, rounds + 1)) AS round
        FROM turns JOIN (SELECT run, rounds FROM runs) USING (run) WHERE ballot OR {every_role}
    ) WHERE {"true" if "round" in keys else f"round = {last}"} GROUP BY ALL
    """)


def with_fingerprints(rows: Table, scope: Scope, metric: Metric, *, by_round: bool) -> Table:
    """Add `_turns` to a metric's rows. It is equal where rows of one problem come from the same turns."""
    if {"problem", "agent"} <= set(rows.columns):
        marked = with_turn_columns(rows, scope, ["draw"])
        turns = marked.draw
    else:
        # A user's metric may read any turn. Ours read the ballots, and other turns only through the rule.
        judged = metric.votes and any("ballot" in rule.reads for rule in scope.rules)
        keys = ["run", *["problem"] * ("problem" in rows.columns), *["round"] * by_round]
        marked = rows.left_join(
            fingerprints(scope, keys, every_role=judged or not metric.found.built_in), keys
        )
        turns = marked["_turns"].cast("string")
    return marked.select(*rows.columns, _turns=turns.coalesce(marked.run))  # Unknown turns are no copies.


def with_weights(rows: Table, scope: Scope, keys: Sequence[str]) -> Table:
    """Add `weight`, so that the rows of several runs that agree on the keys weigh as much as one run's."""
    mark = f"hash({', '.join(keys)})"
    # A join with the shared rows alone, since a window would hold every row.
    shared = f"SELECT {mark} AS mark, count(DISTINCT hash(run)) AS n FROM marked GROUP BY ALL HAVING n > 1"
    weighed = f"SELECT marked.*, 1 / coalesce(n, 1) AS weight FROM marked LEFT JOIN shared ON mark = {mark}"
    return scope.sql(weighed, marked=rows, shared=scope.keep(scope.sql(shared, marked=rows)))
