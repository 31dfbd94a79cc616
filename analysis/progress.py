"""Which problems are finished, and their turns and ballots. Every analysis takes that from here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mad_store.analysis.scope import Round, Scope

if TYPE_CHECKING:
    from ibis import Table


def progress(scope: Scope) -> Table:
    """A row per finished problem: run, problem, kind, `seats` (its debaters) and `last` (its last round).

    A problem of an irregular run is finished once it has an ending. In any other run it is finished when
    the run is complete, or when every seat has spoken in the run's last round.
    """
    short = [name for name, run in scope.facts.items() if not (run.even or run.irregular)]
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


def ended_early(scope: Scope) -> Table:
    """The runs in which some problems ended before the last round, with their number."""
    ends = scope.endings.join(scope.runs.select("run", "rounds"), "run")
    ends = ends.filter(ends["round"] < ends.rounds, ends["round"] < (scope.options.round or ends.rounds))
    return ends.group_by("run").aggregate(ended_early=ends.count())


def finished(scope: Scope) -> Table:
    """The turns of finished problems, of all roles, with the run's `seats` and the problem's `last` round."""
    scope.source.tell_reading(scope.names, scope.options.parser)
    if all(run.even for run in scope.facts.values()):
        return scope.sql(
            "FROM turns JOIN (SELECT run, agents AS seats, rounds AS last FROM runs) USING (run)"
        )
    ends = "SELECT * EXCLUDE (kind) FROM ends"
    return scope.sql(f"FROM turns JOIN ({ends}) USING (run, problem)", ends=progress(scope))


def ballots(scope: Scope, round: Round | None = None) -> Table:
    """The ballots of finished problems, parsed or not. A `carried` one was cast before its `round`."""
    round = scope.voted_round(round)
    rows = "FROM finished WHERE ballot"
    if scope.source.essays.intersection(scope.names):
        rows = f"FROM ({rows}) ANTI JOIN (FROM problems WHERE kind = 'essay') USING (run, problem)"
    if any(run.irregular for run in scope.facts.values()):
        rows = f"""
        SELECT t.* REPLACE (voted AS round), voted > round AS carried FROM ({rows}) AS t JOIN (
            SELECT run, problem, round, unnest(range(round, if(irregular, later, round + 1))) AS voted FROM (
                SELECT *, lead(round, 1, rounds + 1) OVER (PARTITION BY run, problem ORDER BY round) AS later
                FROM (SELECT DISTINCT run, problem, round FROM finished WHERE ballot)
                JOIN (SELECT run, rounds, irregular FROM runs) USING (run)
            )
        ) USING (run, problem, round)"""
    else:
        rows = f"SELECT *, false AS carried FROM ({rows})"
    return scope.sql(
        rows if round == "each" else f"FROM ({rows}) WHERE round = {round}", finished=finished(scope)
    )
