"""How a command declares its flags, and those that many commands share."""

import keyword
from collections.abc import Callable, Collection, Iterator, Mapping
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

from mad_store.analysis.options import declared
from mad_store.display.output import Format
from mad_store.schemas.errors import MadError
from mad_store.store import Store

Listing = Callable[[], tuple[str, Mapping[str, Callable[..., Any]]]]
"""Gives a title and some functions by name, which a command's help lists by their docstrings."""


class Flag(NamedTuple):
    """An option, such as `--pair COLS`, or an argument, such as `RUN`."""

    usage: str
    help: str | None
    """None hides the flag."""
    kind: Any = str
    name: str = ""
    """The method's parameter, where that is not the flag's own name."""
    read: Callable[[str, Any], Any] | None = None
    """From the flag and what was typed to the method's argument."""
    completes: bool = False
    """The shell offers the names of runs for it."""

    @property
    def words(self) -> list[str]:
        return self.usage.split()

    @property
    def parameter(self) -> str:
        name = self.name or self.words[0].removeprefix("--").replace("-", "_").lower()
        return name + "_" * keyword.iskeyword(name)


def _shared() -> Iterator[Flag]:
    for name, option in declared((), (), sides=True):
        about = option.metadata
        text = about["help"] if name == option.name else f"--{option.name} for {name[-1].upper()} alone."
        yield Flag(f"--{name.replace('_', '-')} {about['metavar'] or ''}", text, about["type"])


SHARED = {flag.parameter: flag for flag in _shared()}
"""The options that analyses share, such as --where and --rule."""


class Command(NamedTuple):
    function: Callable[..., None]
    flags: dict[str, Flag]
    defaults: dict[str, Any]
    """By parameter, as `flags` is. That of a required flag is `Parameter.empty`."""
    listing: Listing | None


def command(
    *own: Flag, without: Collection[str] = (), listing: Listing | None = None
) -> Callable[[Callable[..., None]], Command]:
    """Declare a function `(store, format, **given)` that calls the method of Store with its name.

    The command has its `own` flags, the shared options that the method takes, --store and --format. A flag
    has the default of the function's parameter, or else of the method's. Without one, it is left out of
    `given` unless it is typed.
    """

    def declare(function: Callable[..., None]) -> Command:
        ours, theirs = (signature(one).parameters for one in (function, getattr(Store, function.__name__)))
        keywords = {name for name, one in theirs.items() if one.kind is one.KEYWORD_ONLY} - {*without}
        flags = {flag.parameter: flag for flag in own}
        for name, flag in (SHARED | {"store": STORE, "format": FORMAT}).items():
            if name in keywords or (flag in (STORE, FORMAT) and name in ours):
                flags.setdefault(name, flag)
        defaults = {"format": "table"} | {name: one.default for name, one in theirs.items()}
        defaults |= {name: one.default for name, one in ours.items() if one.default is not one.empty}
        return Command(function, flags, defaults, listing)

    return declare


def pairs(flag: str, texts: list[str]) -> dict[str, str]:
    """Read a repeated KEY=VALUE flag."""
    found: dict[str, str] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise MadError(f'{flag} takes KEY=VALUE, not "{text}".')
        if found.setdefault(key, value) != value:
            raise MadError(f'{flag} gives "{key}" two values: "{found[key]}" and "{value}". Keep one.')
    return found


def items(flag: str, texts: list[str]) -> list[str]:
    """Read a flag that is repeated, comma-separated or both."""
    return [item.strip() for text in texts for item in text.split(",") if item.strip()]


STORE = Flag("--store DIR", "The store. Default: $MAD_STORE, else ./runs.mad.", Path)
FORMAT = Flag("--format", "How to print the result.", Format)
RUNS = Flag("RUNS", "Names, globs or key=value[,key=value]. Default: all runs.", list[str], completes=True)
TAG = Flag("--tag KEY=VALUE", "A tag for the run. Repeat for more.", list[str], "tags", pairs)
SOLO = Flag("--solo RUNS", "The solo runs for standalone answers. Default: found in the store.", list[str])
BY_PROBLEM = Flag("--by-problem", "A row per problem.", bool)
