"""Two opponents and a moderator (Liang et al.).

The first debater proposes and the second objects. A moderator, whom neither sees, reads all their turns and
ends the debate by giving an answer.
"""

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.table import Table, Turns

TEMPLATES = {
    "object": (
        "The other side wrote:\n{said}\n\n"
        "You take the opposing side. Look for a fault in that response, and give your own.\n\n"
        "{question}\n\n{format}"
    ),
    "rebut": "The other side replied:\n{said}\n\nDefend your response, or mend it.\n\n{question}\n\n{format}",
    "side": "Side {agent}, in round {round}:\n{text}",
    "moderate": (
        'You moderate a debate.\n\n{peers}\n\nIf you cannot yet tell what is right, reply only "Undecided". '
        "Otherwise decide.\n\n{question}\n\n{format}"
    ),
    "conclude": "You moderate a debate.\n\n{peers}\n\nIt is over, so decide.\n\n{question}\n\n{format}",
}


@protocol(agents=2, fixed=True, templates=TEMPLATES)
def liang(table: Table) -> Turns:
    moderator = table.seat("judge")
    pro = con = None
    for round in table.rounds:
        pro = yield table.ask(0, round, "rebut" if con else None, after=pro, said=con)
        con = yield table.ask(1, round, "rebut" if con else "object", after=con, said=pro)
        prompt = "conclude" if round == table.rounds[-1] else "moderate"
        debate = [turn for turn in table.turns if turn.ballot]
        verdict = yield table.ask(moderator, round, prompt, sees=debate, each="side")
        if verdict.answer and "undecided" not in verdict.text.lower():
            return
