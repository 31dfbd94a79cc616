"""Summarised history (Smit et al.'s DebateLLM).

Between rounds a `summariser` retells what was said. Debaters read that summary and their own turns.
"""

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.table import Table, Turns

TEMPLATES = {
    "summarise": (
        "Several agents were asked this.\n\n{question}\n\nThey responded as follows.\n\n{peers}\n\n"
        "Summarise their responses in a few sentences: the answers given, and the reasons for each. "
        "Do not add an answer of your own."
    ),
    "read_summary": (
        "This is a summary of what all agents said.\n\n{summary}\n\n"
        "Check it against your response. Then respond again.\n\n{question}\n\n{format}"
    ),
}


@protocol(templates=TEMPLATES)
def summarised(table: Table) -> Turns:
    summariser = table.seat("summariser")
    last = yield [table.ask(seat, 1) for seat in table.debaters]
    for round in table.rounds[1:]:
        summary = yield table.ask(summariser, round - 1, "summarise", sees=last)
        last = yield [table.ask(own.agent, round, "read_summary", after=own, summary=summary) for own in last]
