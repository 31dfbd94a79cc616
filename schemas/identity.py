"""The frozen fields behind names, seeds and resuming.

Hashes read the fields that are named here and no others, so a new field moves no stored name or seed.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mad_store.schemas.events import RunStarted, Seat

_FROZEN = {
    "RunStarted": "run task protocol rule agents rounds seats planned seed problem_seed templates settings "
    "engine engine_version source",
    "Seat": "model revision quantization template_options persona persona_prompt temperature top_p "
    "max_tokens context source_run source_agent source_round",
    "Design": "name tags protocol roster agents rounds task limit seed problem_seed top_p templates settings",
    "Member": "label spec max_tokens persona temperature",
    "ModelSpec": "name engine base_url api_key_env context revision quantization template_options "
    "engine_options",
    "TaskSpec": "source label settings",
}
"""The fields that release 0.2.0 hashed, by class. Never change these."""

_WHEN_SET = {"RunStarted": "irregular salt", "Seat": "role"}
"""Later fields, which count only where they differ from their default."""


@cache
def _defaults(kind: type[Struct]) -> dict[str, Any]:
    return {field.name: field.default for field in msgspec.structs.fields(kind)}


def named(value: Any) -> Any:
    """A value as a hash sees it: each struct within it is cut down to its named fields."""
    if isinstance(value, Struct):
        kind = type(value).__name__
        defaults = _defaults(type(value))
        later = (name for name in _WHEN_SET.get(kind, "").split() if getattr(value, name) != defaults[name])
        return {name: named(getattr(value, name)) for name in (*_FROZEN[kind].split(), *later)}
    return [named(item) for item in value] if isinstance(value, list | tuple) else value


def draws(start: RunStarted, team: Sequence[Seat]) -> str:
    """What a run's seeds come from: its settings, apart from its name, its size and its engine."""
    rest = replace(
        start, run="", agents=0, rounds=0, planned=0, seats=tuple(team), engine=None, engine_version=None
    )
    stated = {key: value for key, value in named(rest).items() if value is not None}
    return hashlib.sha256(msgspec.json.encode(stated, order="sorted")).hexdigest()


def _flat(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value


def _unrecorded(key: str) -> bool:
    """Whether a run that lacks this setting may be older than it."""
    match key.split("."):
        case ["templates", *_]:
            return True
        case ["seats", _, name, *_]:
            return name not in _FROZEN["Seat"].split()
        case [name, *_]:
            return name not in _FROZEN["RunStarted"].split()
    return False


def differences(stored: RunStarted, new: RunStarted) -> Iterator[tuple[str, Any, Any]]:
    """Each setting that keeps `new` from resuming `stored`, with both values.

    The engine may change between resumes, and a setting that `stored` did not record matches any value.
    """
    old, now = (
        dict(_flat(msgspec.to_builtins(replace(run, engine=None, engine_version=None))))
        for run in (stored, new)
    )
    for key in old | now:
        if old.get(key) == now.get(key) or (old.get(key) is None and _unrecorded(key)):
            continue
        if key.endswith(".served") and now.get(key) is None:  # Not every engine says what it serves.
            continue
        if key.startswith("settings.protocol_source"):  # A protocol's file may move, or be mended.
            continue
        if stored.agents == new.agents or not key.startswith("seats"):
            yield key, old.get(key), now.get(key)
