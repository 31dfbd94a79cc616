"""Forks beside their controls, and how many debaters took up an edited answer."""

from ibis import Table, _

from mad_store.analysis.equality import Equality
from mad_store.analysis.measures.metrics import READING, metric
from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.analysis.sql import literal
from mad_store.schemas.forks import CONTROL, DRAWS

_PAIRS = f"""
WITH forked AS (
    SELECT run, parent, change, settings[{literal(DRAWS)}] AS draws FROM runs WHERE draws IS NOT NULL
)
SELECT own.run AS fork, min(other.run) AS control
FROM forked AS own LEFT JOIN forked AS other
    ON (other.parent, other.draws, other.change) = (own.parent, own.draws, {literal(CONTROL)})
WHERE own.change != {literal(CONTROL)} GROUP BY ALL ORDER BY ALL
"""

_PLANTED = """
SELECT sides.run, problem, min(answer) AS planted, list(DISTINCT agent) AS edited_seats
FROM turns JOIN sides ON sides.fork = turns.run
WHERE edited GROUP BY ALL HAVING count(DISTINCT answer) = 1
"""


def controls(scope: Scope) -> dict[str, str | None]:
    """Every fork of the store, with its control. They are matched by their seeds, so names may change."""
    return {row["fork"]: row["control"] for row in scope.with_(parser=None).other().rows(_PAIRS)}


@metric(options=READING)
def followed(scope: Scope) -> Table:
    """Per turn: whether an unedited debater gives the answer that a fork planted or edited in.

    A control is checked for the answer of its fork.
    """
    forks = {run: run for run in scope.names}
    forks |= {control: fork for fork, control in controls(scope).items() if control in forks}
    edited = scope.other(sorted(set(forks.values())))
    sides = scope.table([{"run": run, "fork": fork} for run, fork in forks.items()])
    rows = scope.ballots.join(scope.keep(edited.sql(_PLANTED, sides=sides)), PROBLEM)
    rows = rows.filter(~_.edited_seats.contains(_.agent))
    return rows.mutate(value=Equality(scope, edited)(rows.run, rows.answer, rows.planted))
