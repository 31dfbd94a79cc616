"""What the importers of other tools' logs share. Such a log is one run, and is read whole."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.importers.base import SOURCE, Claim, Notes, Source, Transcript, only
from mad_store.generators.importers.builder import build, usual_protocol
from mad_store.generators.inputs.files import WrongKindError
from mad_store.generators.recording.events import Problem
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event, Seat

_PRIVATE_KEY = re.compile(r"(key|token|secret|password|credentials?|auth\w*ion|path|dir|file|url)$")
_PRIVATE_VALUE = re.compile(r"^(/|~|\.\.?/|[A-Za-z]:[/\\]|sk-|hf_|Bearer )|://")


def build_log(
    source: Source,
    found: Iterable[Transcript],
    /,
    *,
    seat: Seat | None = None,
    protocol: str | None = None,
    **run: Any,
) -> Iterator[Event]:
    """A log's events. A seat is `seat`, with the model, persona and role that its turns share."""
    transcripts = []
    by_seat: dict[int, list[dict[str, Any]]] = {}
    for problem, turns in found:
        source.notes.warn("skipped {n problem} that no agent answered.", not turns)
        transcripts += [Transcript(_gradable(problem, source.notes), turns)] if turns else []
        for turn in turns:
            by_seat.setdefault(turn.agent, []).append(turn.facts)
    if not transcripts:
        reasons = "".join(f" {note[0].upper()}{note[1:]}" for _, note in source.notes)
        raise WrongKindError(f"{source.path} holds no completions to import.{reasons}")
    seats = [_seated(seat or Seat(), by_seat.get(agent, [])) for agent in range(max(by_seat) + 1)]
    ends = {max(turn.round for turn in turns) for _, turns in transcripts}
    ballots = all(fact.get("ballot", True) for facts in by_seat.values() for fact in facts)
    run |= {
        "protocol": protocol or usual_protocol(len(seats), max(ends)),
        "irregular": len(ends) > 1 or not ballots,
    }
    return build(source, transcripts, seats=seats, rounds=max(ends), **run)


def _seated(seat: Seat, facts: list[dict[str, Any]]) -> Seat:
    shared = {field: only(fact.get(field) for fact in facts) for field in ("model", "persona", "role")}
    shared["persona_prompt"] = only([fact.pop("persona_prompt", None) for fact in facts])  # Turns have none.
    return replace(seat, **{field: value for field, value in shared.items() if value is not None})


def _gradable(problem: Problem, notes: Notes) -> Problem:
    """Nobody can correct a gold inside another tool's log, so an odd one must not cost the rest."""
    try:
        answers.read_gold(problem.gold, problem.choices)
    except MadError:
        notes.warn("the target of {n problem} cannot be a gold. It is in the meta, and not scored.")
        return replace(problem, gold=None, meta=problem.meta | {"target": problem.gold or ""})
    return problem


def named_claims(claims: Mapping[str, Claim]) -> dict[str, Claim]:
    """Name the readings of a source's scorers: the first is `source`, and each of several `source:NAME`."""
    named = {f"{SOURCE}:{name}": claim for name, claim in claims.items() if len(claims) > 1}
    return {SOURCE: next(iter(claims.values())), **named} if claims else {}


def accepting(targets: Sequence[str], meta: Mapping[str, str]) -> dict[str, Any]:
    """The fields of a problem whose source accepts any of these answers."""
    listed = {"targets": msgspec.json.encode(targets).decode()} if targets[1:] else {}
    return {"gold": targets[0].strip() or None, "also": tuple(targets[1:]), "meta": {**meta, **listed}}


def shaped(value: object, kind: Any, place: object) -> Any:
    """Check decoded JSON against the layout of a format."""
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise MadError(
            f"{place} is not laid out as its format should be: {error}. "
            "Correct it, name the format with --from, or write it as a turns table."
        ) from None


def has_keys(start: bytes, *keys: str) -> bool:
    """Whether the start of a JSON file has all these keys. Text cannot match, as its quotes are escaped."""
    return start[:1] in (b"{", b"[") and all(
        re.search(rb'[^\\]"%b"\s*:' % key.encode(), start) for key in keys
    )


def without_path(name: str | None) -> str | None:
    """A model's or a data set's name. Of a path on someone's machine, only the last part."""
    if name and re.search(r"(^|/)(/|~|\.\.?/|[A-Za-z]:)|\\", name):
        return re.split(r"[/\\]", name.partition("?")[0].rstrip("/\\"))[-1]
    return name


def plain_meta(facts: Mapping[str, Any]) -> dict[str, str]:
    """The short facts of a problem, without anything that may be a credential or a path."""
    return {
        key: str(value)
        for key, value in facts.items()
        if isinstance(value, str | int | float)
        and 0 < len(str(value)) <= 200
        and not _PRIVATE_KEY.search(key.lower())
        and not _PRIVATE_VALUE.search(str(value))
    }
