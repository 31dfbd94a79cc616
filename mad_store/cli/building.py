"""From the declaration of a command to the command that Typer runs."""

from collections.abc import Callable
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand

from mad_store.cli.flags import Command, Flag, Listing
from mad_store.schemas.errors import MadError
from mad_store.store import Store


def build(name: str, command: Command) -> Any:
    def run(store: Path | None, **typed: Any) -> None:
        given = {key: value for key, value in typed.items() if value not in (None, [])}
        for key, flag in command.flags.items():
            if flag.read and key in given:
                given[key] = flag.read(flag.words[0], given[key])
        command.function(Store(store), **given)

    parameters = [_parameter(flag, command.defaults.get(key)) for key, flag in command.flags.items()]
    run.__doc__, run.__annotations__ = command.function.__doc__, {}
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, cls=_Built)(run)
    built: Any = typer.main.get_command(app)
    built.listing = command.listing
    for parameter in built.params:
        _take_as_typed(parameter, command.flags[parameter.name].kind)
    return built


def _parameter(flag: Flag, default: Any) -> Parameter:
    names = [word for word in flag.words if word.startswith("-")]
    about: dict[str, Any] = {"help": flag.help, "hidden": flag.help is None}
    about["metavar"] = None if flag.words[-1] in names else flag.words[-1]
    about["autocompletion"] = _run_names if flag.completes else None
    annotation = Annotated[flag.kind, typer.Option(*names, **about) if names else typer.Argument(**about)]  # type: ignore[name-defined]
    if flag.kind is bool:
        default = False
    elif default is not Parameter.empty and (flag.read or get_origin(flag.kind) is list):
        default = None  # The method's own default is not what a user would type.
    return Parameter(flag.parameter, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _run_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """It reads the manifest alone, so that the shell has its answer at once."""
    from mad_store.log.manifest import locate, run_names

    try:
        return [name for name in run_names(locate(ctx.params.get("store"))) if name.startswith(incomplete)]
    except MadError:
        return []


def _take_as_typed(parameter: Any, kind: Any) -> None:
    """Leave to Typer only the values that need checking: it imports Pydantic, a tenth of a vote's time."""
    checked = parameter.process_value

    def value(ctx: typer.Context, typed: Any) -> Any:
        if (typed is None or typed == ()) and not parameter.required:
            return [] if get_origin(kind) is list else None
        if type(typed) is str and (kind in (str, Path) or typed in get_args(kind)):
            return Path(typed) if kind is Path else typed
        texts = typed and kind == list[str] and type(typed) in (list, tuple)
        return list(typed) if texts else checked(ctx, typed)

    parameter.process_value = value


class Switches:
    def get_params(self, ctx: Any) -> list[Any]:
        """Typer would import Pydantic to check None, the default of its own --help and the like."""
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.default = False
        return parameters


def first_line(function: Callable[..., Any]) -> str:
    return str(function.__doc__).partition("\n")[0]


class _Built(Switches, TyperCommand):
    listing: Listing | None

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second value for an option that takes one: the first would be dropped unseen."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if given.count(option) > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise MadError(f"{option.opts[0]} takes one value, but is given twice. Keep one.")
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        if self.listing:
            title, functions = self.listing()
            with formatter.section(title):
                formatter.write_dl([(name, first_line(one)) for name, one in functions.items()])
