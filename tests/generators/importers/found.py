"""What an import yields, without a store."""

from collections import defaultdict
from types import SimpleNamespace

from mad_store.generators.importers import read_files
from mad_store.schemas.columns import RUN_COLUMNS
from mad_store.schemas.prompts import place, prompt_hash, unpack
from mad_store.schemas.tables import TABLE_OF


def read(path, *, format=None, name=None, **told):
    notes, tables = [], defaultdict(list)
    events = list(
        read_files({path: True}, format=format, name=name, notes=notes, reserved=RUN_COLUMNS, **told)
    )
    for event in events:
        tables[TABLE_OF[type(event)]].append(event)
    return SimpleNamespace(
        events=events,
        runs=tables["runs"],
        run=tables["runs"][0],
        problems=tables["problems"],
        turns=tables["turns"],
        parses=tables["parses"],
        labels=tables["labels"],
        endings=tables["endings"],
        parser=next((event.value for event in tables["amendments"] if event.kind == "reparsed"), None),
        tags={event.key: event.value for event in tables["amendments"] if event.kind == "tagged"},
        finished=any(event.kind == "finished" for event in tables["amendments"]),
        notes="\n".join(note for _, note in notes),
    )


def column(events, *names):
    return [
        tuple(getattr(event, name) for name in names) if names[1:] else getattr(event, *names)
        for event in events
    ]


def saw(turn):
    return None if turn.saw is None else column(turn.saw, "agent", "round")


def replay(found, turn):
    problem = next(problem for problem in found.problems if problem.problem == turn.problem)
    texts = {
        place(other.agent, other.round, other.step): other.completion
        for other in found.turns
        if other.problem == turn.problem
    }
    messages = unpack(turn.prompt, problem.question, texts)
    assert prompt_hash(messages) == turn.prompt_hash
    return messages
