"""MALLM's output: an object per problem, alone or in a list, with the messages in `globalMemory`."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from msgspec import Meta, Struct

from mad_store.generators.importers.base import (
    SOURCE,
    Claim,
    Format,
    Notes,
    Source,
    Transcript,
    Turn,
    has_keys,
    shaped,
    without_path,
)
from mad_store.generators.importers.builder import build_all
from mad_store.generators.inputs import cells
from mad_store.generators.inputs.files import json_records
from mad_store.generators.questions import unwrap
from mad_store.generators.recording.events import Problem
from mad_store.schemas.events import Event, TurnRef

_SIMULTANEOUS = "collective_refinement"


class _Persona(Struct, rename="camel"):
    agent_id: str
    model: str | None = None
    persona: str | None = None
    persona_description: str | None = None


class _Said(Struct):
    message_id: int
    turn: Annotated[int, Meta(ge=1)]
    agent_id: str
    message: str | None
    contribution: str = ""
    agreement: bool | None = None
    solution: str | None = None
    memory_ids: list[int] = []
    additional_args: dict[str, Any] = {}


class _Debate(Struct, rename="camel"):
    input: str | list[str]
    context: str | list[str] | None = None
    example_id: str | int | None = None
    dataset_id: str | int | None = None
    dataset: str | None = None
    paradigm: str | None = None
    references: list[Any] | None = None
    final_answer: str | None = None
    personas: list[_Persona] | None = None
    global_memory: list[_Said] | None = None


def recognises(path: Path, start: bytes) -> bool:
    return has_keys(start, "globalMemory") or has_keys(start, "exampleId", "paradigm")


def read(source: Source) -> Iterator[Event]:
    transcripts: dict[str, Transcript] = {}
    tasks, paradigms = set(), set()
    for number, record in json_records(source.path):
        debate = shaped(record, _Debate, f"{source.path}, debate {number}")
        if not (turns := _turns(debate, source.notes)):
            source.notes.warn("skipped {n debate} without messages.")
            continue
        id = next(str(id) for id in (debate.dataset_id, debate.example_id, number) if id is not None)
        id = f"{id}#{number}" if id in transcripts else id
        transcripts[id] = Transcript(_problem(id, debate), turns)
        tasks.add(PurePosixPath(without_path(debate.dataset) or "").stem or None)
        paradigms.add(debate.paradigm or "unknown")
    source.notes.say("votes count the agents' last answers. MALLM's own decision is in each problem's meta.")
    return build_all(
        source,
        list(transcripts.values()),
        protocol="debate" if paradigms == {_SIMULTANEOUS} else "sequential",
        task=tasks.pop() if len(tasks) == 1 else None,
        settings={"paradigm": "+".join(sorted(paradigms))},
        source="mallm",
    )


def _problem(id: str, debate: _Debate) -> Problem:
    texts = [
        text
        for part in (debate.context or [], debate.input)
        for text in ([part] if isinstance(part, str) else part)
    ]
    gold = cells.text(debate.references[0]) if debate.references else None
    question, choices = unwrap("\n".join(texts), gold=gold)
    meta = {} if debate.final_answer is None else {"final_answer": debate.final_answer}
    return Problem(id=id, question=question, choices=choices, gold=gold, meta=meta)


def _turns(debate: _Debate, notes: Notes) -> list[Turn]:
    memory = [said for said in debate.global_memory or () if said.contribution != "judge"]
    notes.warn(
        "skipped {n message} by a judge, who has no seat.", len(debate.global_memory or ()) - len(memory)
    )
    seats = {agent: seat for seat, agent in enumerate(dict.fromkeys(said.agent_id for said in memory))}
    personas = {persona.agent_id: persona for persona in debate.personas or ()}
    last = {(said.turn, seats[said.agent_id]): said for said in memory}
    notes.warn("skipped {n message} of an agent that spoke again in the same round.", len(memory) - len(last))
    speakers = {said.message_id: said.agent_id for said in debate.global_memory or ()}
    kept = {said.message_id: TurnRef(agent, round) for (round, agent), said in last.items()}
    turns = []
    for (round, agent), said in sorted(last.items()):
        shown = said.additional_args
        # When all agents draft alone, MALLM still lists the messages that it withheld. Collective
        # refinement writes a prompt of its own, and always logs an empty `agent_memory`.
        withheld = not shown.get("agent_memory", True) and debate.paradigm != _SIMULTANEOUS
        heard = [] if withheld else said.memory_ids
        persona = personas.get(said.agent_id, _Persona(said.agent_id))
        facts = {
            "model": without_path(persona.model),
            "persona": persona.persona,
            "persona_prompt": persona.persona_description,
            "saw": tuple(kept[id] for id in sorted(set(heard)) if id in kept and id != said.message_id),
            "unaided": round == 1
            and not shown.get("current_draft")
            and all(speakers.get(id) == said.agent_id for id in heard),
        }
        claims = {SOURCE: Claim(said.solution)}
        turns.append(Turn(agent, round, said.message or "", facts, claims=claims, endorsed=said.solution))
    return turns


FORMAT = Format("MALLM's output", recognises, read)
