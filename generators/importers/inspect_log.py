"""Inspect logs, `.eval` and `.json`. Each epoch is a seat, and a sample's final output is its turn."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from mad_store.generators.importers.base import SOURCE, Claim, Format, Notes, Source, Transcript, Turn
from mad_store.generators.importers.inspect_file import Config, Cost, Happening, Said, Sample, read_log
from mad_store.generators.importers.logs import (
    accepting,
    build_log,
    has_keys,
    named_claims,
    plain_meta,
    shaped,
    without_path,
)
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
# Inspect's scorers that do no more than compare an answer with the target.
_REPEATABLE = {"choice", "match", "exact", "answer", "pattern"}


def recognises(path: Path, start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04") or has_keys(start[:4096], "eval", "task")


def read(source: Source) -> Iterator[Event]:
    log, samples = read_log(source.path)
    found: dict[str, Transcript] = {}
    graded: set[bool] = set()
    unrepeatable = False
    for sample in samples:
        if not 1 <= sample.epoch <= MAX_AGENTS:
            raise MadError(
                f"{source.path}: sample {sample.id} has epoch {sample.epoch}. Use 1 to {MAX_AGENTS:,}."
            )
        if sample.invalidation:
            source.notes.warn("left out {n sample} that the log marks as invalidated.")
            continue
        if sample.error or not (sample.scores or sample.output.choices):
            source.notes.warn("skipped {n sample} that failed or stopped before any output was scored.")
            continue
        id = str(sample.id)
        if id not in found:
            found[id] = Transcript(_problem(sample), [])
        if any(turn.agent == sample.epoch - 1 for turn in found[id].turns):
            raise MadError(
                f"{source.path} has sample {id} twice in epoch {sample.epoch}. Give each its own id."
            )
        turn = _turn(sample, source.notes)
        turn.facts |= _spent(sample, log.eval.model, source)
        found[id].turns.append(turn)
        if sample.scores:
            graded.add(turn.claims[SOURCE].correct is not None)
            unrepeatable |= not _repeatable(sample)
    if log.status != "success":
        source.notes.warn(f"the log is unfinished: its status is {cells.quoted(log.status)}.")
    config = {
        name: value
        for given in (log.eval.model_generate_config, log.plan.config)
        for name, value in msgspec.structs.asdict(given).items()
        if value is not None
    }
    seed = config.pop("seed", None)
    model = without_path(log.eval.model)
    called = any(turn.facts["model"] == model for _, turns in found.values() for turn in turns)
    return build_log(
        source,
        [found[id] for id in sorted(found, key=natural)],
        seat=Seat(model=model, **config) if called else Seat(),
        task=without_path(log.eval.task),
        finished=log.status == "success",
        unrepeatable=unrepeatable and graded == {True},
        seed=seed,
        source="inspect",
    )


def _problem(sample: Sample) -> Problem:
    if isinstance(sample.input, str):
        asked = sample.whole(sample.input)
    else:  # Earlier messages are instructions and worked examples.
        asked = next((sample.text(said) for said in reversed(sample.input) if said.role == "user"), "")
    targets = [sample.target] if isinstance(sample.target, str) else sample.target or [""]
    meta = plain_meta(sample.metadata or {})
    targets = [*map(sample.whole, targets)]
    # Of several options all are needed. Of several texts any will do.
    accepted = accepting([",".join(targets)] if sample.choices else targets, meta)
    question, choices = unwrap(asked, sample.choices, gold=accepted["gold"])
    return Problem(id=str(sample.id), question=question or None, choices=choices, **accepted)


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
        "finish_reason": None if stop == "unknown" else stop,
        "saw": (),
    }
    if len(output.choices) > 1:
        notes.warn("kept the first of several outputs for {n sample}, as Inspect's scorers do.")
    # Where the window was too small, Inspect puts the server's error in the place of the text.
    refused = stop == "model_length" and not (output.usage and output.usage.output_tokens)
    completion = "" if refused else sample.whole(output.completion) or sample.text(said)
    claims = {}
    for name, score in (sample.scores or {}).items():
        answer = score.answer and sample.whole(score.answer)
        verdict = None if isinstance(score.value, list | dict) else _VERDICTS.get(str(score.value).lower())
        # A model grader gives the whole text as the answer.
        claims[name] = Claim(None if answer == completion and verdict is not None else answer, verdict)
    return Turn(sample.epoch - 1, 1, completion, facts, _prompt(sample, notes), named_claims(claims))


def _repeatable(sample: Sample) -> bool:
    """Whether the first scorer, if there is one, needs only the gold."""
    return next(iter(sample.scores or ()), "match").rpartition("/")[2] in _REPEATABLE


def _calls(events: Iterable[Happening]) -> Iterator[Happening]:
    """The model calls that were answered, without those of the scorers."""
    scoring: set[str] = set()
    for event in events:
        if event.type in ("scorer", "scorers") and (event.event == "span_begin" or event.action == "begin"):
            scoring.add(str(event.id))
        elif event.event == "span_end" or (event.type == "scorer" and event.action == "end"):
            scoring.discard(str(event.id))
        elif not scoring:
            yield from _calls(event.events or ())
            if event.event == "model" and event.role != "grader" and not event.error:
                yield event


def _spent(sample: Sample, default: str, source: Source) -> dict[str, Any]:
    """The model that gave a sample's output, and what all its solver's calls cost."""
    place = f"{source.path}, sample {sample.id}"
    calls = list(_calls(sample.events or ()))
    costs = [shaped(call.output or {}, Cost, place) for call in calls]
    facts: dict[str, Any] = {}
    model = default
    if calls:
        authors = [call for call, cost in zip(calls, costs, strict=True) if cost.model == sample.output.model]
        last = (authors or calls)[-1]
        if (model := str(last.model or default)) != default:
            facts["temperature"] = shaped(last.config or {}, Config, place).temperature
    elif sample.model_usage and _repeatable(sample):  # The log has no events, and no grader spent tokens.
        costs = [Cost(usage=usage, time=sample.output.time) for usage in sample.model_usage.values()]
        model = next(iter(sample.model_usage)) if len(costs) == 1 else default
    if len(costs) > 1:
        source.notes.say("a model was called several times for {n sample}. Its turn has the cost of all.")
    if len({str(call.model) for call in calls}) > 1:
        source.notes.warn("several models worked on {n sample}. Its turn names the one that answered.")
    costs = costs if any(cost.usage for cost in costs) else [sample.output]
    usages = [cost.usage for cost in costs]
    # Its input tokens leave out the cached ones.
    read = [
        usage
        and (usage.input_tokens, usage.input_tokens_cache_read or 0, usage.input_tokens_cache_write or 0)
        for usage in usages
    ]
    return facts | {
        "model": without_path(model),
        "prompt_tokens": _total(cells.tokens(count) for counts in read for count in counts or [None]),
        "completion_tokens": _total(cells.tokens(usage and usage.output_tokens) for usage in usages),
        "seconds": _total(cost.time for cost in costs) if calls or len(costs) == 1 else None,
    }


def _total(amounts: Iterable[Any]) -> Any:
    return None if None in (known := list(amounts)) else sum(known)


def _prompt(sample: Sample, notes: Notes) -> list[Message] | None:
    replies = [place for place, said in enumerate(sample.messages) if said.role == "assistant"]
    examples = 0 if isinstance(sample.input, str) else sum(said.role == "assistant" for said in sample.input)
    prompt = sample.messages[: replies[-1] if len(replies) > examples else None]
    parts = (part for said in prompt if not isinstance(said.content, str) for part in said.content)
    if any(said.tool_calls for said in prompt) or any(part.type != "text" for part in parts):
        notes.warn("left out the prompt of {n sample}, which holds tool calls or more than text.")
        return None
    return [Message(role=said.role, content=sample.text(said)) for said in prompt] or None


FORMAT = Format("an Inspect log", recognises, read)
