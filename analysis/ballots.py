"""Which turns take part in a vote: the finished problems of the selected runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

import ibis
from ibis import Table

from mad_store.analysis.old_numbers import FINE

if TYPE_CHECKING:
    from mad_store.analysis.views import Views

PROBLEM = ("run", "problem")
Round = int | Literal["each"] | None
"""A round's number, every round apart, or each problem's last."""


class Selection(NamedTuple):
    """Some runs, with the facts that say which parts of a query they need."""

    views: Views
    rules: list[str]
    rounds: list[int]
    turns: int
    partial: bool
    ragged: bool
    sequential: bool
    essays: bool
    decimals: bool
    """Some answer may equal one with another text."""


def survey() -> str:
    """The other fields of `Selection`, in SQL, since Ibis would take longer to compile this than it runs."""
    fine = " OR ".join(f"answer LIKE '{pattern}'" for pattern in FINE)
    return f"""
    SELECT coalesce(list(DISTINCT rule), []), coalesce(list(DISTINCT rounds), []),
        coalesce(sum(turns), 0)::BIGINT,
        count(*) FILTER (status = 'partial') > 0 AS unfinished,
        count(*) FILTER (ragged) > 0,
        count(*) FILTER (protocol = 'sequential') > 0,
        (SELECT count(*) > 0 FROM problems WHERE kind = 'essay'),
        -- A partial run may get such an answer before the vote is taken.
        unfinished OR (SELECT count(*) > 0 FROM turns WHERE {fine})
    FROM runs
    """


def finished(selection: Selection, columns: Iterable[str] = ()) -> Table:
    """The turns of problems that can be voted on, with the run's `seats` and the problem's `last` round.

    `columns` names what else to keep, of the turn or of its run.
    """
    views = selection.views
    wanted = dict.fromkeys((*PROBLEM, "problem_key", "agent", "round", "answer", "correct", *columns))
    of_turn = [name for name in wanted if name in views.turns.columns]
    of_run = [name for name in wanted if name in views.runs.columns and name not in of_turn]
    runs = views.runs.select("run", *of_run, seats="agents", last="rounds")
    turns = views.turns.select(*of_turn).join(runs, "run")
    if selection.essays:
        turns = turns.anti_join(views.problems.filter(views.problems.kind == "essay"), PROBLEM)
    if selection.partial or selection.ragged:
        joined = turns.left_join(_endings(views), PROBLEM)
        joined = joined.filter(joined.done.fill_null(True))
        turns = joined.mutate(last=joined.reached.fill_null(joined["last"])).select(*turns.columns)
    return turns


def _endings(views: Views) -> Table:
    """How far each problem got, in the runs where that is not simply the last round."""
    runs = views.runs.filter(views.runs.ragged | (views.runs.status == "partial"))
    turns = views.turns.select(*PROBLEM, "round").join(
        runs.select("run", "agents", "rounds", "ragged"), "run"
    )
    return turns.group_by(*PROBLEM).aggregate(
        reached=turns["round"].max(),
        done=turns.ragged.any() | (turns.count(where=turns["round"] == turns.rounds) == turns.agents.max()),
    )


def ballots(
    selection: Selection, round: Round, columns: Iterable[str] = (), *, all_rounds: bool = False
) -> Table:
    """The turns that count in each vote, unparsed ones included. `voted` is the vote's round."""
    turns = finished(selection, columns)
    own = turns["round"]
    if round == "each":
        return turns.mutate(voted=ibis.range(own, turns["last"] + 1).unnest() if all_rounds else own)
    if round is None and len(selection.rounds) == 1 and not selection.ragged:
        round = selection.rounds[0]  # A constant reaches the scan.
    voted = turns["last"] if round is None else ibis.literal(round, "int64")
    return turns.filter(own <= voted if all_rounds else own == voted).mutate(voted=voted)


def with_affected(rows: Table, views: Views) -> Table:
    """Add `affected`: a turn of the problem, up to the row's `round`, overflowed or was truncated.

    It is NULL where the source does not say.
    """
    turns = views.turns.select(*PROBLEM, "round", lost=views.turns.overflow | views.turns.truncated)
    turns = turns.filter(turns.lost.fill_null(True))
    first = turns.group_by(*PROBLEM).aggregate(
        lost=turns["round"].min(where=turns.lost), unsure=turns["round"].min()
    )
    joined = rows.left_join(first, PROBLEM)
    affected = ibis.cases(
        (joined.lost <= joined["round"], True), (joined.unsure <= joined["round"], None), else_=False
    )
    return joined.select(*rows.columns, affected=affected)


def by_problem_id(rows: Table) -> list[ibis.Value]:
    """Sort keys that put problem 9 before problem 10."""
    return [rows.problem.length(), rows.problem]
