"""Options that several commands share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mad_store.analysis.options import declared, with_keywords
from mad_store.schemas.errors import MadError

if TYPE_CHECKING:
    from mad_store.store import Store


def open_store(path: Path | None) -> Store:
    from mad_store.store import Store

    return Store(path)


def flags(
    *names: str, without: Sequence[str] = (), sides: bool = False, several: bool = False, **helps: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command that ends in `**options` the flags of the shared options named, or else of all.

    `several` lets --rule repeat, and `helps` reword an option's help.
    """
    added = []
    for name, option in declared(names, without, sides):
        kind, text = option.metadata["type"], helps.get(name, option.metadata["help"])
        if name != option.name:
            text = f"--{option.name} for {name[-1].upper()} alone."
        elif several and name == "rule":
            kind, text = list[str], f"{text} Repeat to compare."
        flag = typer.Option(f"--{name.replace('_', '-')}", metavar=option.metadata["metavar"], help=text)
        annotation = Annotated[kind if kind is bool else kind | None, flag]  # type: ignore[valid-type]
        added.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation
            )
        )
    return lambda command: with_keywords(command, added, evaluate=True)


def complete_run(ctx: typer.Context, incomplete: str) -> list[str]:
    """The names of runs, for shell completion. It reads the manifest alone, to answer at once."""
    from mad_store.log.manifest import locate, run_names

    try:
        return [name for name in run_names(locate(ctx.params.get("store"))) if name.startswith(incomplete)]
    except MadError:
        return []


def pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    """Read a repeated KEY=VALUE flag."""
    found: dict[str, str] = {}
    for text in texts or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise MadError(f'{flag} takes KEY=VALUE, not "{text}".')
        if found.setdefault(key, value) != value:
            raise MadError(f'{flag} gives "{key}" two values: "{found[key]}" and "{value}". Keep one.')
    return found


def columns(texts: list[str] | None) -> list[str]:
    """Read a flag that is repeated, comma-separated or both."""
    return [name.strip() for text in texts or () for name in text.split(",") if name.strip()]


Format = Literal["table", "json", "csv", "markdown", "latex"]

StoreOption = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="The store. Default: $MAD_STORE, else ./runs.mad."),
]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
RunsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="RUNS",
        help="Names, globs or key=value[,key=value]. Default: all runs.",
        autocompletion=complete_run,
    ),
]
TagOption = Annotated[
    list[str] | None, typer.Option("--tag", metavar="KEY=VALUE", help="A tag for the run. Repeat for more.")
]
