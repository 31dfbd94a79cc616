"""Debate or vote (Choi et al.).

Each round starts a fresh prompt that holds an agent's own last turn and those of its neighbours.
"""

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.methods.debate import Topology, hears
from mad_store.generators.protocols.table import Table, Turns

TEMPLATES = {
    "reconsider": (
        "In the last round you wrote:\n{own}\n\nThe agents that you hear from wrote:\n\n{peers}\n\n"
        "Weigh their responses against yours, and revise yours if they are better.\n\n{question}\n\n{format}"
    )
}


@protocol(agents=5, templates=TEMPLATES)
def debate_or_vote(table: Table, topology: Topology = "all") -> Turns:
    last = yield [table.ask(seat, 1) for seat in table.debaters]
    for round in table.rounds[1:]:
        requests = []
        for own in last:
            peers = [
                turn for turn in last if turn is not own and hears(table, topology, own.agent, turn.agent)
            ]
            requests.append(table.ask(own.agent, round, "reconsider", sees=peers, own=own))
        last = yield requests
