"""The list of commands, and what happens around each: notes, errors and exit codes."""

import atexit
import gc
import keyword
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from mad_store import __version__
from mad_store.cli.building import Switches, build, first_line
from mad_store.cli.flags import Command
from mad_store.display.notes import explained, show_notes
from mad_store.schemas.errors import MadError
from mad_store.schemas.garbage import collect_rarely

_SECTIONS = {
    "Add runs": "generating.run forking.fork importing.import voting.assemble upkeep.example",
    "Plan": "designing.personas designing.teams",
    "Read": "reading.runs reading.show reading.view reading.diff reading.sql",
    "Vote": "voting.vote voting.curve voting.stopping",
    "Measure": "measures.measure dynamics.flips dynamics.rounds dynamics.influence dynamics.rescue "
    "dynamics.audit dynamics.cost judging.factuality",
    "Test and report": "statistics.compare statistics.trend statistics.fit statistics.summary "
    "forking.effect reporting.report",
    "Add to stored turns": "labelling.label labelling.agreement labelling.reparse judging.judge",
    "Keep the store": "upkeep.tag upkeep.retract upkeep.merge upkeep.verify upkeep.compact importing.export",
}
"""The sections of `mad --help`. Each command follows the module of this package that declares it."""

COMMANDS = {name: module for module, name in (one.split(".") for one in " ".join(_SECTIONS.values()).split())}


def _declared(command: str) -> Command:
    module = import_module(f"mad_store.cli.{COMMANDS[command]}")
    return getattr(module, f"{command}_" if keyword.iskeyword(command) else command)


class Commands(Switches, TyperGroup):
    """Builds only the command that is called: building them all doubles the time of `mad --help`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = {name: TyperCommand(name) for name in COMMANDS}

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return build(cmd_name, _declared(cmd_name)) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, section in _SECTIONS.items():
            names = (one.partition(".")[2] for one in section.split())
            with formatter.section(title):
                formatter.write_dl([(one.ljust(width), first_line(_declared(one).function)) for one in names])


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
