"""lm-evaluation-harness samples: a line per document and filter. Repeats are seats."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import msgspec
from msgspec import Struct

from mad_store.generators.importers.base import Claim, Format, Source, Transcript, Turn
from mad_store.generators.importers.logs import (
    accepting,
    build_log,
    has_keys,
    named_claims,
    plain_meta,
    shaped,
    without_path,
)
from mad_store.generators.inputs import cells
from mad_store.generators.inputs.files import WrongKindError, head, json_records, read_json
from mad_store.generators.questions import unlabelled, unwrap, without_filler
from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import options
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event, Seat
from mad_store.schemas.prompts import Message

_NAME = re.compile(r"samples_(?P<task>.+?)(_(?P<date>\d{4}-\d\d-\d\dT[\d.-]+))?")
_RIGHT_OR_WRONG = re.compile(r"match|acc|pass|verify|correct|^em$")
_QUESTIONS = ("question", "problem", "query", "input", "prompt")


class _Line(Struct):
    doc_id: int | str
    doc: dict[str, Any]
    resps: list[Any]
    target: Any = None
    arguments: dict[str, dict[str, Any]] | list[list[Any]] = []
    filtered_resps: list[Any] = []
    filter: str = "none"
    metrics: list[str] = []
    verdict: Any = None
    """Not the harness's: the first of its metrics that is right or wrong."""

    def request(self) -> list[Any]:
        """The prompt, then the sampling settings."""
        if isinstance(self.arguments, dict):
            return [value for _, value in sorted(self.arguments.get("gen_args_0", {}).items())]
        return self.arguments[0] if self.arguments else []


class _Sampling(Struct):
    temperature: float | None = None
    top_p: float | None = None
    do_sample: bool | None = None
    # The harness takes the first of these that is given.
    max_gen_toks: int | None = None
    max_new_tokens: int | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None

    def seat(self, model: str | None) -> Seat:
        greedy = self.do_sample is False  # It overrides a temperature, which the log still shows.
        cap = self.max_gen_toks or self.max_new_tokens or self.max_tokens or self.max_completion_tokens
        temperature = 0.0 if greedy and self.temperature else self.temperature
        return Seat(model=model, temperature=temperature, top_p=self.top_p, max_tokens=cap)


def is_results(path: Path) -> bool:
    return path.name.startswith("results") and has_keys(head(path)[:100], "results")


def recognises(path: Path, start: bytes) -> bool:
    return has_keys(start, "doc_id", "resps") or is_results(path)


def read(source: Source) -> Iterator[Event]:
    path = source.path
    if is_results(path):
        raise WrongKindError(
            f"{path} holds scores only. The completions are in the samples_*.jsonl beside it."
        )
    documents: dict[str, dict[str, _Line]] = {}
    unrepeatable = False
    for number, record in json_records(path):
        line = shaped(record, _Line, f"{path}, row {number}")
        if not (line.resps and _completions(line)):
            source.notes.warn(
                "skipped {n line} of log-likelihoods or several requests. Use a generate_until task."
            )
            continue
        filters = documents.setdefault(str(line.doc_id), {})
        if any(other.resps != line.resps for other in filters.values()):
            raise MadError(
                f"{path}, row {number}: document {line.doc_id} has other text in an earlier row. "
                "Keep one evaluation per file."
            )
        metric = next((name for name in ("exact_match", *line.metrics) if _is_verdict(record, name)), None)
        line.verdict = None if metric is None else bool(record[metric])
        unrepeatable |= metric not in (None, "exact_match")  # Such as tests, or a checker of instructions.
        filters[line.filter] = line
    transcripts = [_transcript(source, filters) for filters in documents.values()]
    first = next((line for filters in documents.values() for line in filters.values()), None)
    request = first.request() if first else []
    sampling = shaped(request[1], _Sampling, path) if request[1:] else _Sampling()
    named = _NAME.fullmatch(path.stem)
    results = path.with_name(f"results_{named and named['date']}.json")
    model = (
        shaped(read_json(results), dict[str, Any], results).get("model_name") if results.is_file() else None
    )
    if documents and not model and not source.models:
        source.notes.say("no results file of the same date names its model. Give one with --model.")
    seat = sampling.seat(without_path(cells.text(model)))
    task = named and named["task"]
    return build_log(source, transcripts, seat=seat, task=task, unrepeatable=unrepeatable, source="lm-eval")


def _is_verdict(record: dict[str, Any], metric: str) -> bool:
    """An F1 or a ROUGE score can be 0 or 1 too."""
    return record.get(metric) in (0, 1) and bool(_RIGHT_OR_WRONG.search(metric))


def _completions(line: _Line) -> list[str]:
    """A log-likelihood is a pair in the place of a text, and such a task has a request per option."""
    draws = line.resps[0] if isinstance(line.resps[0], list) else line.resps[:1]
    scored = len(line.resps) > 1 or any(isinstance(argument, str) for argument in line.request()[1:])
    texts = all(isinstance(draw, str | None) for draw in draws)
    return [draw or "" for draw in draws] if texts and not scored else []


def _transcript(source: Source, filters: dict[str, _Line]) -> Transcript:
    first = next(iter(filters.values()))
    completions, messages = _completions(first), _messages(first)
    claims: list[dict[str, Claim]] = [{} for _ in completions]
    for name, line in filters.items():
        kept = line.filtered_resps[0] if line.filtered_resps else []
        kept = kept if isinstance(kept, list) else [kept]
        if len(kept) != len(completions):
            source.notes.warn(
                f"left out filter {cells.quoted(name)}, which does not give an answer per repeat."
            )
            continue
        verdict = line.verdict if len(kept) == 1 else None
        for claim, answer in zip(claims, kept, strict=True):
            claim[name] = Claim("" if answer == "[invalid]" else cells.text(answer) or "", verdict)
    turns = [
        Turn(agent, 1, text, {"saw": ()}, messages, named_claims(claims[agent]))
        for agent, text in enumerate(completions)
    ]
    return Transcript(_problem(first, messages), turns)


def _messages(line: _Line) -> list[Message] | None:
    """Chat APIs are logged as JSON text in a list; any other prompt is one text."""
    prompt = next(iter(line.request()), None)
    with suppress(ValueError, TypeError, IndexError, RecursionError):
        if isinstance(prompt, list):
            return msgspec.json.decode(prompt[0], type=list[Message])
    return [Message(role="user", content=prompt)] if isinstance(prompt, str) else None


def _targets(line: _Line) -> tuple[str, ...]:
    """A list of accepted answers, as TriviaQA has, is logged as Python prints it. `[2,5]` is one answer."""
    listed = cells.sequence(line.target)
    if listed and (isinstance(line.target, list) or all(isinstance(target, str) for target in listed)):
        return tuple(cells.verbatim(target) or "" for target in listed)
    return ("" if listed == [] else cells.text(line.target) or "",)


def _problem(line: _Line, messages: list[Message] | None) -> Problem:
    doc = {key.lower(): value for key, value in line.doc.items()}
    key = next((key for key in _QUESTIONS if isinstance(doc.get(key), str)), None)
    listed = doc.get("choices") or doc.get("options")
    try:
        given = without_filler(unlabelled(options(listed)))
    except (MadError, KeyError):  # Then they are not options as any benchmark lists them.
        given = ()
    meta = plain_meta({name: value for name, value in doc.items() if name != key and "answer" not in name})
    accepted = accepting(_targets(line), meta)
    gold = accepted["gold"]
    asked = doc[key] if key else messages[-1]["content"] if messages else ""
    question, choices = unwrap(asked, given, gold=gold)
    if choices and gold and gold not in choices and gold in map(str, range(min(len(choices), 26))):
        accepted["gold"] = ascii_uppercase[int(gold)]  # The harness counts options from 0.
    return Problem(id=str(line.doc_id), question=question or None, choices=choices, **accepted)


FORMAT = Format("lm-evaluation-harness samples", recognises, read)
