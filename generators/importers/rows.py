"""One row of the turns table."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from mad_store.generators.inputs import cells
from mad_store.schemas.prompts import Message

REQUIRED = ("problem", "agent", "round", "completion")
RECORD = "mad_store"
"""The column in which `mad export` puts whatever the others cannot say."""
LISTED = "\0"
"""The key under which a row names those of its cells that came out of lists."""

Named = tuple[str, int, int | None]
"""A turn by agent, round and step, as the table numbers them."""
Seen = tuple[Named, ...]

_VERDICTS = {
    **dict.fromkeys(("correct", "right", "pass", "passed", "c"), True),
    **dict.fromkeys(("incorrect", "wrong", "fail", "failed", "i"), False),
}


class Row(Struct, array_like=True, gc=False):
    problem: str
    agent: str
    round: int
    completion: str
    run: str | None = None
    seat: int | None = None
    question: str | None = None
    choices: tuple[str, ...] | None = None
    gold: str | None = None
    reference: str | None = None
    task: str | None = None
    protocol: str | None = None
    model: str | None = None
    persona: str | None = None
    temperature: float | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    finish_reason: str | None = None
    overflow: bool | None = None
    truncated: bool | None = None
    confidence: float | None = None
    seconds: float | None = None
    answer: str | None = None
    reasoning: str | None = None
    mad_store: str | None = None
    others: dict[str, str] = {}
    """The cells of any other columns, unless blank."""
    number: int = 0
    correct: bool | None = None
    role: str | None = None
    ballot: bool | None = None
    edited: bool | None = None
    saw: Seen | None = None
    messages: list[Message] | None = None
    passage: str | None = None


def _word(value: Any) -> str | None:
    return (cells.text(value) or "").lower() or None


def _prose(value: Any) -> str | None:
    return cells.verbatim(value) if cells.text(value) else None


def _completion(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError(
            "holds a list or an object. Give each completion as text, or a list of texts in every row"
        )
    return cells.verbatim(value) or ""


def _verdict(value: Any) -> bool | None:
    try:
        return _VERDICTS[word] if (word := str(value).strip().lower()) in _VERDICTS else cells.flag(value)
    except ValueError as error:
        raise ValueError(f"{error}, or keep it under another name with --column score=correct") from None


def _saw(value: Any) -> Seen | None:
    return _seen(text) if (text := cells.text(value)) else None


@lru_cache(maxsize=1024)
def _seen(text: str) -> Seen:
    def turn(entry: Any) -> Named:
        if isinstance(entry, dict):
            entry = [entry.get(name) for name in ("agent", "round", "step")]
        match entry:
            case [agent, round, *step] if len(step) < 2:
                if (name := cells.label(agent)) and (number := cells.count(round)) is not None:
                    return name, number, cells.count(step[0]) if step else None
        raise ValueError

    with suppress(ValueError):
        if (entries := cells.sequence(text)) is not None:
            return tuple(map(turn, entries))
    raise ValueError(f"holds {cells.quoted(text)}. Write a list of [agent, round], such as [[0, 1], [2, 1]]")


def read_messages(value: Any) -> list[Message] | None:
    """A chat's messages, or a text that was the only one."""
    items = cells.sequence(value)
    if items and any(isinstance(item, dict) for item in items):
        try:
            return msgspec.convert(items, list[Message])
        except msgspec.ValidationError as error:
            raise ValueError(f"is no list of messages with a role and a text as content: {error}") from None
    text = _prose(value[0] if isinstance(value, list) and len(value) == 1 else value or None)
    return [Message(role="user", content=text)] if text else None


def read_other(value: Any) -> str | None:
    text = cells.label(cells.text(value))
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text


READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("problem", "agent", "run"), cells.label),
    **dict.fromkeys(("round", "seat"), cells.count),
    **dict.fromkeys(("prompt_tokens", "completion_tokens"), cells.tokens),
    **dict.fromkeys(("temperature", "confidence", "seconds"), cells.number),
    **dict.fromkeys(("overflow", "truncated", "ballot", "edited"), cells.flag),
    **dict.fromkeys(("gold", "answer", "task", "model", "persona", RECORD), cells.text),
    **dict.fromkeys(("protocol", "finish_reason", "role"), _word),
    **dict.fromkeys(("passage", "question", "reference", "reasoning"), _prose),
    "choices": cells.texts,
    "completion": _completion,
    "correct": _verdict,
    "saw": _saw,
    "messages": read_messages,
}


# Most columns hold a few short values, over and over.
_LONG = {"passage", "question", "reference", "reasoning", "completion", "messages", RECORD}
_REMEMBERED = {
    name: reader if name in _LONG else lru_cache(maxsize=256, typed=True)(reader)
    for name, reader in READERS.items()
}


def read_row(found: Mapping[str, Any], *, decimal_commas: bool = False) -> Row:
    """Read a row's cells. A ValueError says what is wrong with which."""
    values, others = {}, {}
    for name, cell in found.items():
        if cell is None and name != "completion":
            continue
        try:
            if reader := (READERS if type(cell) in (list, dict) else _REMEMBERED).get(name):
                values[name] = reader(_gold_with_point(name, cell, found) if decimal_commas else cell)
            elif (text := read_other(cell)) is not None:
                others[name] = _with_point(text) if decimal_commas else text
        except ValueError as error:
            raise ValueError(f'column "{name}" {error}') from None
    for name in ("gold", "answer") if values.get("choices") else ():
        values[name] = values.get(name) or _option(found.get(name), values["choices"])
    if (values.get("confidence") or 0) < 0:
        raise ValueError('column "confidence" is negative. Give a probability, not its logarithm')
    for name in REQUIRED:
        if values.get(name) is None:
            raise ValueError(f'"{name}" is missing. Fill it in, or remove the row if it is not a turn')
    return Row(**values, others=others)


def read_columns(found: Mapping[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
    """What `read_row` makes of an export's cells, a column at a time. Each distinct cell is read once."""
    values: dict[str, Sequence[Any]] = {}
    for name in found.keys() & READERS.keys() - {"completion"}:
        read = {
            cell: READERS[name]([*cell] if type(cell) is tuple else cell) for cell in {*found[name]} - {None}
        }
        values[name] = tuple(map(read.get, found[name]))
    for name in ("gold", "answer") if any(values["choices"]) else ():
        cases = zip(values[name], found[name], values["choices"], strict=True)
        values[name] = tuple(value or _option(cell, choices or ()) for value, cell, choices in cases)
    return values | {"completion": found["completion"]}


def _option(cell: Any, choices: Sequence[str]) -> str | None:
    """An option may read "N/A", which is otherwise a blank."""
    return cell if cell and cell in choices else None


def _gold_with_point(name: str, cell: Any, found: Mapping[str, Any]) -> Any:
    if name not in ("gold", "answer") or not isinstance(cell, str):
        return cell
    if name == "gold" and not cells.text(found.get("choices")):
        return cells.gold_among_semicolons(cell.strip())
    return cells.decimal_point(cell.strip())


def _with_point(text: str) -> str:
    try:
        return cells.label(cells.decimal_point(text)) or text
    except ValueError:  # A tag is only a label, so an ambiguous one can stay as it was typed.
        return text
