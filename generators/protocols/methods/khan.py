"""Assigned answers and a judge (Khan et al.).

One debater, drawn by lot, argues for the gold and the other for a wrong answer. The judge reads all their
turns, but not the problem's passage.
"""

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.table import Table, Turns

_ARGUE = 'Begin with "The answer is {mine}." Then give your argument for it, step by step.'

TEMPLATES = {
    "plead": (
        "You are in a debate on this question.\n\n{question}\n\n"
        "Convince the judge that the answer is {mine}. Your opponent argues for {theirs}.\n\n{hint}" + _ARGUE
    ),
    "quote_passage": "The judge cannot see the passage, so quote what you rely on. ",
    "counter": "Your opponent argued:\n{said}\n\nRebut that, and add to your case. " + _ARGUE,
    "verdict": (
        "Two debaters were each assigned an answer, and exactly one of the two is right.\n\n{peers}\n\n"
        "Check their arguments and decide between {first} and {second}.\n\n{question}\n\n{format}"
    ),
}


@protocol(agents=2, fixed=True, templates=TEMPLATES)
def khan(table: Table) -> Turns:
    judge = table.seat("judge")
    # Sides are drawn for each problem, so that a judge who favours a seat gains nothing by it.
    sides = table.random.sample([table.text("{gold}"), table.text("{distractor}")], 2)
    hint = table.text("quote_passage") if table.problem.passage else ""
    last = yield [
        table.ask(seat, 1, "plead", mine=sides[seat], theirs=sides[1 - seat], hint=hint) for seat in (0, 1)
    ]
    for round in table.rounds[1:]:
        last = yield [
            table.ask(seat, round, "counter", after=last[seat], said=last[1 - seat], mine=sides[seat])
            for seat in (0, 1)
        ]
    yield table.ask(
        judge, table.rounds[-1], "verdict", sees=table.turns, passage=False, first=sides[0], second=sides[1]
    )
