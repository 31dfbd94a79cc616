"""What the reader has chosen on a screen. Each choice is an option of a method, and of its command."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mad_store.analysis.replay import FILTERS
from mad_store.schemas.errors import MadError

Choices = Mapping[str, Any]


class Question(NamedTuple):
    hint: str
    examples: Sequence[str] = ()
    """What the arrow keys offer."""


QUESTIONS = {
    "runs": Question("Part of a name, globs, or key=value[,key=value]. Empty: all runs."),
    "rule": Question(
        "Empty: the run's own. `mad vote --help` lists the rules.",
        ("plurality", "majority", "unanimous", "all-rounds", "accuracy", "log-odds", "dawid-skene", "oracle"),
    ),
    "round": Question("The round that is voted on. Empty: each problem's last.", tuple("123456789")),
    "parser": Question("A stored reading of the answers. Empty: the one in force.", ("source",)),
    "where": Question("SQL over a problem's columns and meta keys, such as level >= 4."),
    "only": Question(f"{', '.join(FILTERS)}. Join several with commas.", tuple(FILTERS)),
    "search": Question("Text in a question, a turn or its reasoning, in any letter case."),
}


def typed(name: str, value: Any) -> str:
    """A choice as the reader would type it."""
    if isinstance(value, list | tuple):
        return shlex.join(value) if name == "runs" else ",".join(value)
    return "" if value is None else str(value)


def read(name: str, text: str) -> Any:
    """The choice that a typed text stands for."""
    if not text.strip():
        return None
    try:
        if name == "runs":
            return [word if set(word) & set("*?[=") else f"*{word}*" for word in shlex.split(text)]
        if name.startswith("round"):
            return int(text)
    except ValueError:
        wanted = "a quote to be closed" if name == "runs" else "a whole number"
        raise MadError(f'"{text}" cannot be read: {name} needs {wanted}.') from None
    if name == "only":
        return text.lower().replace(",", " ").split()
    return text if name == "search" else text.strip()


def picked(choices: Choices, *names: str) -> dict[str, Any]:
    """Those of some choices that are made."""
    return {name: choices[name] for name in names if choices.get(name) is not None}
