"""ReConcile (Chen et al.).

Agents state how confident they are, and read the last round's turns grouped by answer. Its vote is
`stated-confidence`.
"""

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.methods.debate import Until
from mad_store.generators.protocols.table import Table, Turn, Turns

_SURE = 'After that, add a line with "Confidence:" and a number from 0 to 1 for how sure you are.'

TEMPLATES = {
    "state": "{question}\n\n{format} " + _SURE,
    "camp": "The answer {answer} was given by {count} of {total}:\n\n{peers}",
    "reconcile": (
        "These are the last round's responses, yours among them, grouped by answer.\n\n{camps}\n\n"
        "Say which group you agree with and why, minding how sure each agent is.\n\n{question}\n\n{format} "
        + _SURE
    ),
}


@protocol(rounds=4, rule="stated-confidence", templates=TEMPLATES)
def reconcile(table: Table, until: Until = "consensus") -> Turns:
    last = yield [table.ask(seat, 1, "state") for seat in table.debaters]
    for round in table.rounds[1:]:
        if until and table.agreed(last):
            return
        groups: dict[str | None, list[Turn]] = {}
        for turn in last:
            groups.setdefault(turn.answer, []).append(turn)
        camps = [
            table.text("camp", group, answer=answer or "(none)", count=len(group), total=len(last))
            for answer, group in groups.items()
        ]
        last = yield [table.ask(seat, round, "reconcile", camps=camps) for seat in table.debaters]
