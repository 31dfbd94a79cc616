"""Which problems are finished. Every analysis takes that from here."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.scope import Scope


def progress(scope: Scope) -> Table:
    """A row per finished problem: run, problem, kind, `seats` (its debaters) and `last` (its last round).

    A problem of an irregular run is finished once it has an ending. In any other run it is finished when
    the run is complete, or when every seat has spoken in the run's last round.
    """
    short = [
        name for name, run in scope.facts.items() if not run.irregular and (run.ragged or not run.complete)
    ]
    return scope.sql(
        """
        SELECT run, problem, kind, agents AS seats,
            CASE WHEN irregular THEN endings.round
                WHEN ragged THEN reached
                WHEN status = 'complete' OR closing = agents THEN rounds END AS last
        FROM problems JOIN (SELECT run, agents, rounds, irregular, ragged, status FROM runs) USING (run)
        LEFT JOIN endings USING (run, problem)
        LEFT JOIN (
            SELECT run, problem, max(round) AS reached, count_if(round = rounds) AS closing
            FROM short JOIN (SELECT run, rounds FROM runs) USING (run) GROUP BY ALL
        ) USING (run, problem)
        WHERE last IS NOT NULL
        """,
        short=scope.narrow(short).turns,
    )
