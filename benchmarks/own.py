"""A protocol and a labeller, as a user would write them."""

from typing import Any

from mad_store.protocols import Table, Turns, protocol


@protocol(temperature=None)
def own(table: Table) -> Turns:
    """It does the same work as the built-in debate."""
    for round in table.rounds:
        yield [table.ask(seat, round, sees=table.turns) for seat in table.debaters]


def parity(turns: list[Any]) -> list[str]:
    return ["odd" if len(turn.completion) % 2 else "even" for turn in turns]
