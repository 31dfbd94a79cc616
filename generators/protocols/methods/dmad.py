"""Diverse multi-agent debate (Liu et al.).

Each agent has its own method: chain of thought, stepping back to principles, or splitting the question. The
last two take two turns a round. All read their peers' answers.
"""

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.table import Request, Table, Turn, Turns

TEMPLATES = {
    "chain_of_thought": "{question}\n\nReason from what is given to what is asked. {format}",
    "step_back": "{question}\n\nDo not answer yet. Name the principles or facts that this question turns on.",
    "apply_principles": "Now apply those to the question.\n\n{question}\n\n{format}",
    "split": "{question}\n\nDo not answer yet. Split it into smaller questions, and answer those.",
    "join_parts": "Now put those parts together.\n\n{question}\n\n{format}",
    "other_methods": "Agents who reason in other ways responded as follows.\n\n{peers}\n\nUse what helps.",
}
_METHODS = [(None, "chain_of_thought"), ("step_back", "apply_principles"), ("split", "join_parts")]


@protocol(rounds=2, templates=TEMPLATES)
def dmad(table: Table) -> Turns:
    last: list[Turn] = []

    def opening(seat: int, round: int, prompt: str, *, ballot: bool) -> Request:
        peers = [turn for turn in last if turn.agent != seat]
        parts = [table.text("other_methods", peers) if peers else "", table.text(prompt)]
        return table.ask(
            seat, round, "{parts}", after=last[seat] if last else None, ballot=ballot, parts=parts
        )

    methods = {seat: _METHODS[seat % len(_METHODS)] for seat in table.debaters}
    for round in table.rounds:
        drafts = yield [opening(seat, round, one, ballot=False) for seat, (one, _) in methods.items() if one]
        drafted = {draft.agent: draft for draft in drafts}
        last = yield [
            table.ask(seat, round, two, after=drafted[seat])
            if one
            else opening(seat, round, two, ballot=True)
            for seat, (one, two) in methods.items()
        ]
