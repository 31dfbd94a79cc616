"""The usual debate as a user would write it, so that both do the same work."""

from mad_store.protocols import Table, Turns, protocol


@protocol(temperature=None)
def own(table: Table) -> Turns:
    for round in table.rounds:
        yield [table.ask(seat, round, sees=table.turns) for seat in table.debaters]
