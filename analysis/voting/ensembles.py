"""Ensembles that were never run: seats filled with unaided turns that other runs already hold."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, cycle, islice, zip_longest
from typing import NamedTuple

import ibis
from ibis import Table

from mad_store.analysis.scope import Scope
from mad_store.analysis.twins import told_apart
from mad_store.schemas.errors import MadError, near
from mad_store.schemas.events import DEBATER

Voter = tuple[str | None, str | None]
"""A model and a persona."""


class Lender(NamedTuple):
    """A seat of a stored run, in a round in which it was unaided."""

    run: str
    agent: int
    round: int
    task: str | None
    model: str | None
    persona: str | None
    label: str | None
    draws: list[str]


def _lendable(scope: Scope) -> Table:
    """A model's own answers: no draft, no planted text, and none that a role such as adversary dictated."""
    turns = scope.turns
    return turns.filter(turns.unaided, turns.ballot, turns.role == DEBATER, ~turns.edited)


def lenders(scope: Scope, problems: Table | None = None, twins: Collection[str] = ()) -> Table:
    """The rows of `Lender`, best first: those with most of the `problems`, then runs of one round first."""
    turns = _lendable(scope)
    if problems is not None:
        turns = turns.semi_join(problems, "problem_key")
    turns = turns.group_by("run", "agent", "round", author="model").aggregate(
        draws=turns.draw.collect(distinct=True), problems=turns.count()
    )
    runs = scope.runs.filter(~scope.runs.assembled).select("run", "task", "rounds")
    rows = turns.join(runs, "run").join(
        scope.seats.select("run", "agent", "model", "persona", "label"), ["run", "agent"]
    )
    rows = rows.filter((rows.author == rows.model).fill_null(True))  # A fork may have changed the seat.
    order = [ibis.desc("problems"), rows.rounds > 1, "run", "agent", "round"]
    return told_apart(rows, scope, twins).order_by(order).select(*Lender._fields)


def _distinct(found: Sequence[Lender]) -> Iterator[Lender]:
    """Skip copies: one draw must not vote twice."""
    taken: set[str] = set()
    for lender in found:
        if taken.isdisjoint(lender.draws):
            taken.update(lender.draws)
            yield lender


def fill_seats(found: Sequence[Lender], roster: Sequence[Voter], agents: int | None) -> list[Lender]:
    """A lender for each seat. The roster repeats in turn; without one, the voters found take turns."""
    if len(tasks := {lender.task or "(none)" for lender in found}) > 1:
        raise MadError(
            f"The selected runs have several tasks: {', '.join(sorted(tasks))}. "
            f"An ensemble has one, so select its runs, as in task={min(tasks)}."
        )
    stock: dict[Voter, list[Lender]] = {}
    for lender in _distinct(found):
        stock.setdefault((lender.model, lender.persona), []).append(lender)
    if not stock:
        raise MadError("The selected runs have no unaided turn to lend. Select sample, solo or debate runs.")
    if not roster:
        everyone = [lender for lender in chain.from_iterable(zip_longest(*stock.values())) if lender]
        if agents and agents > len(everyone):
            raise MadError(
                f"The selected runs have {len(everyone)} unaided draws, not {agents}. Lower --agents."
            )
        return everyone[:agents]
    if agents and agents < len(roster):
        raise MadError(f"{len(roster)} models do not fit {agents} seats. Raise --agents, or drop a --model.")
    seats = list(islice(cycle(roster), agents or len(roster)))
    for voter in dict.fromkeys(seats):
        if seats.count(voter) > len(stock.get(voter, ())):
            others = near(_named(voter), map(_named, stock))
            raise MadError(
                f"The ensemble needs {seats.count(voter)} unaided draws of {_named(voter)}, "
                f"and the selected runs have {len(stock.get(voter, ()))}. "
                f"They hold: {others}. Select more runs, or sample more."
            )
    return [stock[voter].pop(0) for voter in seats]


def _named(voter: Voter) -> str:
    model, persona = voter
    return (model or "the unnamed model") + (f" as {persona}" if persona else "")


def common_problems(scope: Scope, seats: Table) -> Table:
    """The keys of the problems on which every one of `seats` (run, agent, round) has an unaided turn."""
    turns = _lendable(scope).semi_join(seats, ["run", "agent", "round"])
    turns = turns.join(scope.problems.select("run", "problem", "gold", "gold_text"), ["run", "problem"])
    rows = turns.group_by("problem_key").aggregate(
        seats=turns.count(),
        golds=ibis.struct({"gold": turns.gold, "gold_text": turns.gold_text}).collect(distinct=True),
    )
    return rows.filter(rows.seats == seats.count().as_scalar())
