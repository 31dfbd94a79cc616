"""MALLM's output: an object per problem, alone or in a list, with the messages in `globalMemory`.

Its ablation, in which one model improves on itself, has messages of no agent. Its baseline has none at all.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from mad_store.generators.importers.base import SOURCE, Claim, Format, Source, Transcript, Turn, only
from mad_store.generators.importers.logs import (
    build_log,
    has_keys,
    shaped,
    without_path,
)
from mad_store.generators.inputs import cells
from mad_store.generators.inputs.files import json_records
from mad_store.generators.questions import unwrap
from mad_store.generators.recording.events import Problem
from mad_store.schemas.events import DEBATER, JUDGE, Event, TurnRef

_SIMULTANEOUS = "collective_refinement"


class _Persona(Struct, rename="camel"):
    agent_id: str
    model: str | None = None
    persona: str | None = None
    persona_description: str | None = None


class _Said(Struct):
    message_id: int
    turn: Annotated[int, Meta(ge=0)]
    message: str | None
    agent_id: str = ""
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

    def alone(self) -> bool:
        return not (self.paradigm or self.personas or any(said.agent_id for said in self.global_memory or ()))


def recognises(path: Path, start: bytes) -> bool:
    return has_keys(start, "globalMemory") or has_keys(start, "exampleId", "paradigm")


def read(source: Source) -> Iterator[Event]:
    transcripts: dict[str, Transcript] = {}
    tasks, paradigms = set(), set()
    for number, record in json_records(source.path):
        debate = shaped(record, _Debate, f"{source.path}, debate {number}")
        if not (turns := _alone(debate) if debate.alone() else _turns(debate)):
            source.notes.warn("skipped {n debate} without messages.")
            continue
        id = next(str(id) for id in (debate.dataset_id, debate.example_id, number) if id is not None)
        id = f"{id}#{number}" if id in transcripts else id
        transcripts[id] = Transcript(_problem(id, debate), turns)
        tasks.add(PurePosixPath(without_path(debate.dataset) or "").stem or None)
        paradigms.add(debate.paradigm or ("none" if debate.alone() else "unknown"))
    if paradigms == {"none"}:
        return build_log(source, transcripts.values(), task=only(tasks), source="mallm")
    judged = _seat_judge(transcripts.values())
    source.notes.say("votes count the agents' last answers. MALLM's own decision is in each problem's meta.")
    return build_log(
        source,
        transcripts.values(),
        protocol="debate" if paradigms == {_SIMULTANEOUS} else "sequential",
        task=only(tasks),
        rule="majority" if judged else None,  # Its judge steers a debate, and does not decide it.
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


def _alone(debate: _Debate) -> list[Turn]:
    """Each of an ablation's prompts holds the solution before it."""
    said = [(each.message, each.solution) for each in debate.global_memory or ()]
    if debate.global_memory is None:
        said = [(debate.final_answer, debate.final_answer)]
    return [
        Turn(
            0,
            round,
            message or "",
            {"saw": (TurnRef(0, round - 1),) if round > 1 else ()},
            claims={SOURCE: Claim(solution or "")},
            endorsed=solution,
        )
        for round, (message, solution) in enumerate(said, 1)
    ]


def _turns(debate: _Debate) -> list[Turn]:
    """A judge has seat -1, until it is known how many debaters the run has."""
    memory = debate.global_memory or []
    debaters = dict.fromkeys(said.agent_id for said in memory if said.contribution != "judge")
    seats = {agent: seat for seat, agent in enumerate(debaters)}
    personas = {persona.agent_id: persona for persona in debate.personas or ()}
    shift = any(said.turn == 0 for said in memory)
    steps: Counter[tuple[int, int]] = Counter()
    refs: dict[int, TurnRef] = {}
    turns = []
    for said in memory if debaters else ():
        judging = said.contribution == "judge"
        agent, round, shown = -1 if judging else seats[said.agent_id], said.turn + shift, said.additional_args
        # When all agents draft alone, MALLM still lists the messages that it withheld. Collective
        # refinement writes a prompt of its own, and always logs an empty `agent_memory`.
        withheld = not shown.get("agent_memory", True) and debate.paradigm != _SIMULTANEOUS
        saw = () if withheld else tuple(refs[id] for id in sorted(set(said.memory_ids)) if id in refs)
        persona = personas.get(said.agent_id, _Persona(said.agent_id))
        facts = {
            "model": without_path(persona.model),
            "persona": persona.persona,
            "persona_prompt": persona.persona_description,
            "role": JUDGE if judging else DEBATER,
            "saw": saw,
            "unaided": round == 1
            and not (judging or shown.get("current_draft"))
            and all(seen.agent == agent for seen in saw),
        }
        step = steps[agent, round]
        steps[agent, round] += 1
        refs[said.message_id] = TurnRef(agent, round, step)
        claims = {SOURCE: Claim(said.solution or "")}
        turns.append(Turn(agent, round, said.message or "", facts, None, claims, said.solution, step))
    for turn in turns:
        turn.facts["ballot"] = turn.agent >= 0 and turn.step == steps[turn.agent, turn.round] - 1
    return turns


def _seat_judge(transcripts: Iterable[Transcript]) -> bool:
    """Give any judge the last seat, and say whether there is one."""
    turns = [turn for transcript in transcripts for turn in transcript.turns]
    if all(turn.agent >= 0 for turn in turns):
        return False
    last = 1 + max(turn.agent for turn in turns)
    for turn in turns:
        turn.agent = last if turn.agent < 0 else turn.agent
        turn.facts["saw"] = tuple(
            replace(seen, agent=last) if seen.agent < 0 else seen for seen in turn.facts["saw"]
        )
    return True


FORMAT = Format("MALLM's output", recognises, read)
