"""Independent samples.

Each agent answers once and sees no other turn. This is the control that a debate has to beat.
"""

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.table import Table, Turns


@protocol(agents=9, rounds=1)
def sample(table: Table) -> Turns:
    yield [table.ask(seat, 1) for seat in table.debaters]
