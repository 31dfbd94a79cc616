"""Mixture-of-Agents (Wang et al.).

Each round is a layer that reads only the one before. An aggregator, with the role `judge`, reads the last
layer and decides.
"""

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.table import Table, Turns

TEMPLATES = {
    "aggregate": (
        "Several models have responded to the question below. Any of them may be wrong.\n\n{peers}\n\n"
        "Take what is sound in them, and write one better response.\n\n{question}\n\n{format}"
    ),
    "listed": "Response {number}:\n{text}",
}


@protocol(rounds=2, templates=TEMPLATES)
def mixture_of_agents(table: Table) -> Turns:
    aggregator = table.seat("judge")
    layer = yield [table.ask(seat, 1) for seat in table.debaters]
    for round in table.rounds[1:]:
        layer = yield [
            table.ask(seat, round, "aggregate", sees=layer, each="listed") for seat in table.debaters
        ]
    yield table.ask(aggregator, table.rounds[-1], "aggregate", sees=layer, each="listed")
