"""Du et al.'s debates: `{question: [[messages per agent], gold]}`, and biographies without the gold."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from mad_store.generators.importers.base import Format, Source, Transcript, Turn, only
from mad_store.generators.importers.logs import (
    build_log,
    shaped,
)
from mad_store.generators.inputs import cells
from mad_store.generators.inputs.files import read_json
from mad_store.generators.questions import plain_sum, unwrap
from mad_store.generators.recording.events import Problem
from mad_store.schemas.events import Event
from mad_store.schemas.prompts import Message

_START = re.compile(rb'\{\s*"(?:[^"\\]|\\.)*+"\s*:\s*\[\s*\[\s*(?:\[\s*)?\{\s*"(?:role|content)"')
_NO_PERSONA = re.compile(r"\s*(you are an? helpful (ai )?assistant\.?)?\s*", re.IGNORECASE)
_EXPRESSION = re.compile(r"[-+*/()\d\s]+")


class _Said(Struct):
    role: str
    content: str | None = None


def recognises(path: Path, start: bytes) -> bool:
    return bool(_START.match(start))


def read(source: Source) -> Iterator[Event]:
    transcripts, tasks = [], set()
    debates = shaped(read_json(source.path), dict[str, Any], source.path)
    for position, (key, entry) in enumerate(debates.items()):
        place = f"{source.path}, problem {position} ({cells.quoted(key)})"
        entry = shaped(entry, list[Any], place)
        # A biography is the conversations alone, so its first item holds messages.
        bare = not entry or not isinstance(entry[0], list) or any(isinstance(item, dict) for item in entry[0])
        talks = shaped(entry if bare else entry[0], list[list[_Said]], place)
        gold = None if bare or len(entry) < 2 else cells.verbatim(entry[1])
        asked = next((said.content or "" for talk in talks for said in talk if said.role == "user"), "")
        task, problem = _problem(str(position), key, gold, asked)
        transcripts.append(Transcript(problem, turns := _turns(talks)))
        tasks.update([task] if turns else [])
    if tasks and not source.models:
        source.notes.warn("the file names no model. Give one with --model to pair this run by model.")
    return build_log(source, transcripts, task=only(tasks), source="du")


def _problem(id: str, key: str, gold: str | None, asked: str) -> tuple[str | None, Problem]:
    """The problem, and which of the paper's four tasks it looks like."""
    if gold is None and "biography" in asked.lower():
        return "biography", Problem(id=key.strip() or id, question=key.strip(), essay=True)
    if asked and _EXPRESSION.fullmatch(key.replace(",", " ")):
        return "arithmetic", Problem(id=id, question=plain_sum(unwrap(asked)[0]), gold=gold)
    question, choices = unwrap(key, gold=gold)
    task = "gsm8k" if gold and "####" in gold else "mmlu" if "as accurately as possible" in key else None
    return task, Problem(id=id, question=question, choices=choices, gold=gold)


def _turns(talks: list[list[_Said]]) -> list[Turn]:
    turns = []
    for agent, talk in enumerate(talks):
        messages = [Message(role=said.role, content=said.content or "") for said in talk]
        system = messages[0]["content"] if messages and messages[0]["role"] == "system" else ""
        persona = {} if _NO_PERSONA.fullmatch(system) else {"persona": system, "persona_prompt": system}
        places = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
        for round, place in enumerate(places, 1):
            turns.append(Turn(agent, round, messages[place]["content"], dict(persona), messages[:place]))
    return sorted(turns, key=lambda turn: turn.round)


FORMAT = Format("Du et al.'s debate JSON", recognises, read)
