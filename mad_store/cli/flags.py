"""How a command declares its flags, and those that many commands share."""

import inspect
import keyword
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import typer
from typer.core import TyperCommand

from mad_store.analysis.options import declared
from mad_store.display.output import Format
from mad_store.schemas.errors import MadError
from mad_store.store import Store

Function = Callable[..., None]
_EMPTY = inspect.Parameter.empty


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

    def declaration(self, default: Any) -> inspect.Parameter:
        """As Typer reads it from a signature."""
        names = [word for word in self.words if word.startswith("-")]
        about: dict[str, Any] = {"help": self.help, "hidden": self.help is None}
        about["metavar"] = None if self.words[-1] in names else self.words[-1]
        about["autocompletion"] = _run_names if self.completes else None
        info = typer.Option(*names, **about) if names else typer.Argument(**about)
        if self.kind is bool:
            default = False
        elif default is not _EMPTY and (self.read or get_origin(self.kind) is list):
            default = None  # The method's own default is not what a user would type.
        return inspect.Parameter(
            self.parameter,
            inspect.Parameter.KEYWORD_ONLY,
            default=default,
            annotation=Annotated[self.kind, info],
        )


def _shared() -> Iterator[Flag]:
    for name, option in declared((), (), sides=True):
        about = option.metadata
        text = about["help"] if name == option.name else f"--{option.name} for {name[-1].upper()} alone."
        yield Flag(f"--{name.replace('_', '-')} {about['metavar'] or ''}", text, about["type"])


SHARED = {flag.parameter: flag for flag in _shared()}
"""The options that analyses share, such as --where and --rule."""


class Command:
    """A function `(store, format, **given)` that calls the method of Store with its name, and its flags.

    Those are its `own`, the shared options that the method takes, --store and --format. A flag has the
    default of the function's parameter, or else of the method's. One that is not given is left out.
    """

    def __init__(self, function: Function, own: Sequence[Flag], without: Collection[str]) -> None:
        self.function = function
        self._ours = inspect.signature(function).parameters
        self._theirs = inspect.signature(getattr(Store, function.__name__)).parameters
        keywords = {name for name, one in self._theirs.items() if one.kind is one.KEYWORD_ONLY} - {*without}
        usual = [flag for name, flag in SHARED.items() if name in keywords]
        self._flags = {flag.parameter: flag for flag in own}
        for flag in (*usual, STORE, *[FORMAT] * ("format" in self._ours)):
            self._flags.setdefault(flag.parameter, flag)

    def _default(self, name: str) -> Any:
        if name in self._ours and self._ours[name].default is not _EMPTY:
            return self._ours[name].default
        return self._theirs[name].default if name in self._theirs else "table" if name == "format" else None

    def for_typer(self, name: str, kind: type[TyperCommand]) -> Any:
        def run(store: Path | None, **typed: Any) -> None:
            given = {name: value for name, value in typed.items() if value is not None}
            for name, flag in self._flags.items():
                if flag.read and name in given:
                    given[name] = flag.read(flag.words[0], given[name])
            self.function(Store(store), **given)

        parameters = [flag.declaration(self._default(name)) for name, flag in self._flags.items()]
        run.__doc__, run.__annotations__ = self.function.__doc__, {}
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(name, cls=kind)(run)
        built: Any = typer.main.get_command(app)
        for parameter in built.params:
            _take_as_typed(parameter, self._flags[parameter.name].kind)
        return built


def _take_as_typed(parameter: Any, kind: Any) -> None:
    """Leave to Typer only the values that need checking: it imports Pydantic, a tenth of a vote's time."""
    checked = parameter.process_value

    def value(ctx: typer.Context, typed: Any) -> Any:
        if typed is None or typed == ():
            return checked(ctx, typed) if parameter.required else None
        if type(typed) is str and (kind in (str, Path) or typed in get_args(kind)):
            return Path(typed) if kind is Path else typed
        return list(typed) if kind == list[str] and type(typed) in (list, tuple) else checked(ctx, typed)

    parameter.process_value = value


def command(*own: Flag, without: Collection[str] = ()) -> Callable[[Function], Command]:
    return lambda function: Command(function, own, without)


def _run_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """It reads the manifest alone, so that the shell has its answer at once."""
    from mad_store.log.manifest import locate, run_names

    try:
        return [name for name in run_names(locate(ctx.params.get("store"))) if name.startswith(incomplete)]
    except MadError:
        return []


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
