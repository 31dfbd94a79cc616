"""One agent alone.

In any later rounds it sees its own earlier turns and is asked to check them.
"""

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.table import Table, Turns


@protocol(agents=1, rounds=1)
def solo(table: Table) -> Turns:
    for round in table.rounds:
        turns, last = table.turns, round == table.rounds[-1]
        yield [
            table.ask(seat, round, sees=turns[seat :: len(table.debaters)], unaided=last)
            for seat in table.debaters
        ]
