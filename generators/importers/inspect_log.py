"""Inspect logs, `.eval` and `.json`. Each epoch is a seat, and a sample's final output is its turn."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from mad_store.generators.importers.base import (
    Claim,
    Format,
    Notes,
    Source,
    Transcript,
    Turn,
    first_target,
    has_keys,
    plain_meta,
    with_default,
    without_path,
)
from mad_store.generators.importers.builder import build_all
from mad_store.generators.importers.inspect_file import Said, Sample, read_log
from mad_store.generators.importers.spool import natural
from mad_store.generators.inputs import cells
from mad_store.generators.questions import unwrap
from mad_store.generators.recording.events import Problem
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event, Seat
from mad_store.schemas.limits import MAX_AGENTS
from mad_store.schemas.prompts import Message

# The values that Inspect's `value_to_float` takes for full marks, and its names for less.
_VERDICTS = {
    **dict.fromkeys(("c", "yes", "true", "1", "1.0"), True),
    **dict.fromkeys(("i", "n", "p", "no", "false", "0", "0.0"), False),
}


def recognises(path: Path, start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04") or has_keys(start[:4096], "eval", "task")


def read(source: Source) -> Iterator[Event]:
    log, samples = read_log(source.path)
    found: dict[str, Transcript] = {}
    for sample in samples:
        if not 1 <= sample.epoch <= MAX_AGENTS:
            raise MadError(
                f"{source.path}: sample {sample.id} has epoch {sample.epoch}. Use 1 to {MAX_AGENTS:,}."
            )
        if not sample.scores and (sample.error or not sample.output.choices):
            source.notes.warn("skipped {n sample} that failed or stopped before any output was scored.")
            continue
        id = str(sample.id)
        if id not in found:
            found[id] = Transcript(_problem(sample, source.notes), [])
        if any(turn.agent == sample.epoch - 1 for turn in found[id].turns):
            raise MadError(
                f"{source.path} has sample {id} twice in epoch {sample.epoch}. Give each its own id."
            )
        found[id].turns.append(_turn(sample, source.notes))
    if log.status != "success":
        source.notes.warn(f"the log is unfinished: its status is {cells.quoted(log.status)}.")
    config = {
        name: value
        for given in (log.eval.model_generate_config, log.plan.config)
        for name, value in msgspec.structs.asdict(given).items()
        if value is not None
    }
    seed = config.pop("seed", None)
    return build_all(
        source,
        [found[id] for id in sorted(found, key=natural)],
        seat=Seat(model=without_path(log.eval.model), **config),
        protocol="sample" if any(turn.agent for _, turns in found.values() for turn in turns) else "solo",
        task=without_path(log.eval.task),
        finished=log.status == "success",
        seed=seed,
        source="inspect",
    )


def _problem(sample: Sample, notes: Notes) -> Problem:
    if isinstance(sample.input, str):
        asked = sample.whole(sample.input)
    else:  # Earlier messages are instructions and worked examples.
        asked = next((sample.text(said) for said in reversed(sample.input) if said.role == "user"), "")
    targets = [sample.target] if isinstance(sample.target, str) else sample.target or [""]
    meta = plain_meta(sample.metadata or {})
    gold = first_target([*map(sample.whole, targets)], meta, notes)
    question, choices = unwrap(asked, sample.choices, gold=gold)
    return Problem(id=str(sample.id), question=question or None, choices=choices, gold=gold, meta=meta)


def _turn(sample: Sample, notes: Notes) -> Turn:
    output = sample.output
    said = output.choices[0].message if output.choices else Said()
    stop = output.choices[0].stop_reason if output.choices else "unknown"
    parts = [] if isinstance(said.content, str) else said.content
    thoughts = [
        said.reasoning,
        *(part.summary if part.redacted else part.reasoning or part.summary for part in parts),
    ]
    facts: dict[str, Any] = {
        "reasoning": "\n".join(sample.whole(thought) for thought in thoughts if thought) or None,
        "seconds": output.time,
    }
    if stop != "unknown":
        facts |= {"finish_reason": stop, "truncated": stop == "max_tokens"}
        facts["overflow"] = None if stop == "max_tokens" else stop == "model_length"
    if usage := output.usage:
        cached = (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
        facts["prompt_tokens"] = None if usage.input_tokens is None else usage.input_tokens + cached
        facts["completion_tokens"] = usage.output_tokens
    if len(output.choices) > 1:
        notes.warn("kept the first of several outputs for {n sample}, as Inspect's scorers do.")
    claims = {
        name: Claim(score.answer and sample.whole(score.answer), _VERDICTS.get(str(score.value).lower()))
        for name, score in (sample.scores or {}).items()
    }
    # Where the window was too small, Inspect puts the server's error in the place of the text.
    refused = stop == "model_length" and not (usage and usage.output_tokens)
    completion = "" if refused else sample.whole(output.completion) or sample.text(said)
    return Turn(sample.epoch - 1, 1, completion, facts, _prompt(sample, notes), with_default(claims))


def _prompt(sample: Sample, notes: Notes) -> list[Message] | None:
    replies = [place for place, said in enumerate(sample.messages) if said.role == "assistant"]
    examples = 0 if isinstance(sample.input, str) else sum(said.role == "assistant" for said in sample.input)
    if len(replies) > examples + 1:
        notes.warn(
            "the model was called several times for {n sample}. The turn and its tokens are the last call's."
        )
    prompt = sample.messages[: replies[-1] if len(replies) > examples else None]
    parts = (part for said in prompt if not isinstance(said.content, str) for part in said.content)
    if any(said.tool_calls for said in prompt) or any(part.type != "text" for part in parts):
        notes.warn("left out the prompt of {n sample}, which holds tool calls or more than text.")
        return None
    return [Message(role=said.role, content=sample.text(said)) for said in prompt] or None


FORMAT = Format("an Inspect log", recognises, read)
