"""Exchange-of-Thought (Yin et al.).

An agent reads its own last turn and its neighbours'. Each neighbour comes with the share of rounds in which
it gave its commonest answer.
"""

from collections import Counter

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.methods.debate import Topology, Until, hears
from mad_store.generators.protocols.table import Table, Turn, Turns

TEMPLATES = {
    "steady_peer": "Agent {name}, whose confidence is {steadiness}, wrote:\n{said}",
    "exchange": (
        "In the last round you wrote:\n{own}\n\nOther agents have shared their reasoning. An agent's "
        "confidence is the share of rounds in which it gave its commonest answer.\n\n{others}\n\n"
        "Check their reasoning, the more closely the less confident they are. Then respond again.\n\n"
        "{question}\n\n{format}"
    ),
}


def _steadiness(table: Table, turn: Turn) -> str:
    given = Counter(one.answer for one in table.turns if one.agent == turn.agent and one.answer)
    return f"{max(given.values(), default=0) / turn.round:.0%}"


@protocol(rounds=5, templates=TEMPLATES)
def exchange_of_thought(table: Table, topology: Topology = "all", until: Until = "consensus") -> Turns:
    last = yield [table.ask(seat, 1) for seat in table.debaters]
    for round in table.rounds[1:]:
        if until and table.agreed(last):
            return
        shown = [
            table.text("steady_peer", name=t.agent + 1, steadiness=_steadiness(table, t), said=t)
            for t in last
        ]
        requests = []
        for seat in table.debaters:
            others = [
                shown[peer] for peer in table.debaters if peer != seat and hears(table, topology, seat, peer)
            ]
            requests.append(table.ask(seat, round, "exchange", own=last[seat], others=others))
        last = yield requests
