"""Simultaneous debate.

All agents answer at once. In later rounds, each reads its own and its peers' turns of the earlier
rounds.
"""

from typing import Annotated, Literal

from msgspec import Meta

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.table import Table, Turns

Topology = Literal["all", "ring", "star"]
Memory = Annotated[int, Meta(ge=1)] | None
Until = Literal["consensus"] | None

TEMPLATES = {
    "anonymous": (
        "These responses were written earlier. They are in no particular order.\n\n{peers}\n\n"
        "Check each on its merits. Then give your own.\n\n{question}\n\n{format}"
    )
}


def hears(table: Table, topology: Topology, seat: int, other: int) -> bool:
    """A seat always hears itself."""
    if topology == "ring":
        return (seat - other) % len(table.debaters) in (0, 1, len(table.debaters) - 1)
    return topology == "all" or seat == other or 0 in (seat, other)


@protocol(temperature=None, templates=TEMPLATES)
def debate(
    table: Table,
    topology: Topology = "all",
    memory: Memory = None,
    until: Until = None,
    anonymous: bool = False,
) -> Turns:
    for round in table.rounds:
        kept = [turn for turn in table.turns if memory is None or turn.round >= round - memory]
        heard = [
            [turn for turn in kept if hears(table, topology, seat, turn.agent)] for seat in table.debaters
        ]
        turns = yield [
            table.ask(seat, round, "anonymous", sees=sees, each="unnamed", shuffle=True)
            if anonymous and sees
            else table.ask(seat, round, sees=sees)
            for seat, sees in enumerate(heard)
        ]
        if until and table.agreed(turns):
            return


@protocol(templates=TEMPLATES)
def anonymised(table: Table, topology: Topology = "all", until: Until = None) -> Turns:
    """Anonymised debate.

    An agent reads only the last round, and cannot tell its own turn from its peers'.
    """
    yield from debate(table, topology, memory=1, until=until, anonymous=True)
