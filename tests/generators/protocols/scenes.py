"""What the protocols' tests share: replies that can be traced, and a user's file."""

import json
import re

from mad_store.schemas.prompts import place

MINE = """
from mad_store.protocols import protocol

FOR = "Argue for an answer.\\n\\n{question}\\n\\n{format}"
AGAINST = "Find the fault in this:\\n{said}\\n\\n{question}\\n\\n{format}"
DECIDE = "Decide, if you can.\\n\\n{peers}\\n\\n{question}\\n\\n{format}"


@protocol(agents=2, fixed=True)
def moderated(table, patience=0):
    moderator, clock = table.seat("judge"), table.seat("clock", scripted=True)
    heard = []
    for round in table.rounds:
        draft = yield table.ask(0, round, FOR, sees=heard, ballot=False)
        pro = yield table.ask(0, round, "Now say it well. {format}", after=draft, role="for")
        con = yield table.ask(1, round, AGAINST, said=pro, role="against")
        time = yield table.say(clock, round, lambda turn: f"That took {len(turn.text)} letters.", sees=[con])
        verdict = yield table.ask(moderator, round, DECIDE, sees=[pro, con, time], shuffle=True)
        if verdict.answer and round > patience:
            return
        heard = [con]


def debate(table):
    last = []
    for round in table.rounds:
        last = yield [table.ask(seat, round, sees=last) for seat in table.debaters]
"""


def traced(model, request):
    """Its seed tells each turn from every other. Some agree, some give no answer, and some call the tool."""
    endings = ["Answer: 1", "Answer: 1", "Answer: 2", "Undecided. Calculate: (", "Answer: 1", "I pass."]
    text = f"[{model} draw <{request.seed}>] {endings[request.seed % 6]}"
    return {"completion": text, "truncated": "Answer" not in text}


def turns_of(store, run):
    """Each problem's turns, by place."""
    found = {}
    for turn in store.turns.filter(lambda turn: turn.run == run).to_pyarrow().to_pylist():
        found.setdefault(turn["problem"], {})[place(turn["agent"], turn["round"], turn["step"])] = turn
    return found


def saw(turn):
    return {place(**seen) for seen in turn["saw"]}


def referred(turn):
    """The turns that a stored prompt refers to, in its order."""
    parts = (part for _, *parts in json.loads(turn["prompt"]) for part in parts if isinstance(part, list))
    return [tuple(part[:-2] if len(part) > 3 else part) for part in parts]


def draws_in(messages):
    return [int(seed) for message in messages for seed in re.findall(r"draw <(\d+)>", message["content"])]
