"""Sequential debate.

Agents speak one after another, and each reads every earlier turn, including those of the current round.
"""

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.table import Table, Turns


@protocol(rounds=4)
def sequential(table: Table) -> Turns:
    for round in table.rounds:
        for seat in table.debaters:
            yield table.ask(seat, round, sees=table.turns)
