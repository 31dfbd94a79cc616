"""The list of commands, and what happens around each: notes, errors and exit codes."""

import atexit
import gc
import keyword
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from mad_store import __version__
from mad_store.display.notes import explained, show_notes
from mad_store.schemas.errors import MadError
from mad_store.schemas.garbage import collect_rarely

_SECTIONS = {
    "Add runs": {
        "generating": "run",
        "forking": "fork",
        "importing": "import",
        "voting": "assemble",
        "upkeep": "example",
    },
    "Plan": {"designing": "personas teams"},
    "Read": {"reading": "runs show view diff sql"},
    "Vote": {"voting": "vote curve stopping"},
    "Measure": {
        "measures": "measure",
        "dynamics": "flips rounds influence rescue audit cost",
        "judging": "factuality",
    },
    "Test and report": {
        "statistics": "compare trend fit summary",
        "forking": "effect",
        "reporting": "report",
    },
    "Add to stored turns": {"labelling": "label agreement reparse", "judging": "judge"},
    "Keep the store": {"upkeep": "tag retract merge verify compact", "importing": "export"},
}
"""The sections of `mad --help`. In each, modules of this package and the commands that they define."""

COMMANDS = {
    name: module
    for section in _SECTIONS.values()
    for module, names in section.items()
    for name in names.split()
}


def _declared(command: str) -> Any:
    module = import_module(f"mad_store.cli.{COMMANDS[command]}")
    return getattr(module, f"{command}_" if keyword.iskeyword(command) else command)


def _first_line(function: Callable[..., Any]) -> str:
    return str(function.__doc__).partition("\n")[0]


class _Switches:
    def get_params(self, ctx: Any) -> list[Any]:
        """Typer would import Pydantic to check None, the default of its own --help and the like."""
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.default = False
        return parameters


class Command(_Switches, TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second value for an option that takes one: the first would be dropped unseen."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if given.count(option) > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise MadError(f"{option.opts[0]} takes one value, but is given twice. Keep one.")
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """List the built-in rules or metrics, each by the first line of its docstring."""
        from mad_store.schemas.functions import usage

        if self.name == "vote":
            from mad_store.analysis.voting.rules import RULES

            title, listed = "Rules", {usage(name, rule): rule for name, rule in RULES.items()}
        elif self.name == "measure":
            from mad_store.ops.measuring import METRICS

            title, listed = "Metrics", METRICS
        else:
            return
        with formatter.section(title):
            formatter.write_dl([(name, _first_line(one)) for name, one in listed.items()])


class Commands(_Switches, TyperGroup):
    """Builds only the command that is called: building them all doubles the time of `mad --help`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = {name: TyperCommand(name) for name in COMMANDS}

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return _declared(cmd_name).for_typer(cmd_name, Command) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                names = " ".join(section.values()).split()
                formatter.write_dl(
                    [(name.ljust(width), _first_line(_declared(name).function)) for name in names]
                )


app = typer.Typer(cls=Commands, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mad-store {__version__}")
        raise typer.Exit


@app.callback()
def mad(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Record multi-agent debates once; re-vote, fork and test them.

    \b
    Examples:
      mad run --model HuggingFaceTB/SmolLM2-360M-Instruct --task arithmetic --limit 20 --name first
      mad vote first --rule plurality --rule accuracy
      mad COMMAND --help
    """
    show_notes()


def main(args: list[str] | None = None) -> None:
    collect_rarely()
    atexit.register(gc.freeze)  # Or leaving would scan every imported module.
    try:
        app(args, prog_name="mad")
    except (MadError, OSError) as error:
        if isinstance(error, BrokenPipeError):  # The reader, such as `head`, has what it wants.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return
        print(explained(error), file=sys.stderr)
        sys.exit(2)
