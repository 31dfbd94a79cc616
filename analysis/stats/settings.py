"""The settings of runs, and which of them differ."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mad_store.schemas.errors import listed
from mad_store.schemas.rosters import repeating_unit

Settings = dict[str, str]

RUN_SETTINGS = (
    *("task", "protocol", "agents", "rounds", "problems", "status"),
    *("seed", "problem_seed", "engine", "engine_version", "source", "parent", "change"),
)
_NOT_ALWAYS_KEPT = ("label", "options", "served")
"""Imports and early runs lack these, which is no sign that they differ."""
SEAT_SETTINGS = (
    *("model", "revision", "quantization", "template_options", "persona", "persona_prompt", "role"),
    *_NOT_ALWAYS_KEPT,
    *("temperature", "top_p", "max_tokens", "context"),
)
UNSET = "–"


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"
    return UNSET if value is None else str(value)


def as_numbers(texts: Iterable[str]) -> dict[str, float] | None:
    """Each text's number, if all are numbers and no two spell the same one, like versions 1.1 and 1.10."""
    distinct = set(texts)
    for kind in (int, float):
        try:
            numbers: dict[str, float] = {text: kind(text) for text in distinct}
        except ValueError:
            continue
        plain = all(abs(number) < 2**53 and "_" not in text for text, number in numbers.items())
        return numbers if plain and len(set(numbers.values())) == len(distinct) else None
    return None


def of_seats(seats: Sequence[Mapping[str, Any]]) -> Settings:
    """The seats' settings as text. One that varies by seat is listed in speaking order."""
    found = {}
    for name in SEAT_SETTINGS:
        shown = repeating_unit([seat[name] for seat in seats])  # `agents` shows how often it repeats.
        found[name] = " / ".join(as_text(round(v, 3) if isinstance(v, float) else v) for v in shown)
    return found


def describe(run: Mapping[str, Any], seats: Settings) -> Settings:
    """Every known setting of a run, as text."""
    found = {name: as_text(run[name]) for name in RUN_SETTINGS} | seats
    for prefix, column in (("", "settings"), ("template ", "templates"), ("tag ", "tags")):
        found |= {prefix + name: value for name, value in dict(run[column] or {}).items()}
    # A fork's `change` says in words what these keep for resuming it.
    return {name: value for name, value in found.items() if value != UNSET and not name.startswith("fork.")}


def differences(a: Sequence[Settings], b: Sequence[Settings]) -> list[dict[str, str]]:
    """The settings that differ within any pair `a[i]`, `b[i]`, with the values that they take there."""
    found: dict[str, list[tuple[str, str]]] = {}
    for first, second in zip(a, b, strict=True):
        for name in first | second:
            known = name not in _NOT_ALWAYS_KEPT or (name in first and name in second)
            if known and first.get(name) != second.get(name):
                found.setdefault(name, []).append((first.get(name, UNSET), second.get(name, UNSET)))
    return [
        {"setting": name, "a": listed(one for one, _ in values), "b": listed(other for _, other in values)}
        for name, values in found.items()
    ]


def in_words(differing: Iterable[Mapping[str, str]]) -> str:
    """Differences in one line. Templates and other long values are named and not shown."""

    def words(row: Mapping[str, str]) -> str:
        if row["setting"].startswith("template "):
            return "prompt templates"
        values = f"{row['a']} → {row['b']}"
        return (
            f"{row['setting']} ({values})" if len(values) <= 70 and values.isprintable() else row["setting"]
        )

    return "; ".join(dict.fromkeys(map(words, differing)))
