"""`mad reparse`."""

from typing import Annotated

import typer

from mad_store.cli.options import FormatOption, RunsArgument, StoreOption, open_store


def reparse(
    runs: RunsArgument = None,
    function: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="Your own parser, from a completion to an answer or None."),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            "--kind", metavar="KIND", help="Which open answers are equal: math, exact or FILE.py:NAME."
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="The reading's name. Default: the parser's, with its version."
        ),
    ] = None,
    parser: Annotated[
        str | None, typer.Option(metavar="NAME", help="Put this stored reading back in force instead.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes and store nothing.")] = False,
    by_turn: Annotated[bool, typer.Option("--by-turn", help="A row per changed answer.")] = False,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Read the stored answers again, with a newer or own parser.

    The new reading is added and put in force; --parser on any analysis still reaches the old one.
    Accuracy is the vote's under each run's default rule. Fixed and broken count turns.

    \b
    Examples:
      mad reparse --function strict.py:read --dry-run --by-turn
      mad reparse 'gsm8k-*' --function strict.py:read --name strict
      mad reparse --parser mad-2
    """
    from mad_store.display.output import emit

    result = open_store(store).reparse(
        runs, function=function, kind=kind, name=name, parser=parser, dry_run=dry_run, by_turn=by_turn
    )
    shown = (
        ("run", "problem", "agent", "round", "before", "after", "gold", "how")
        if by_turn
        else ("run", "turns", "changed", "fixed", "broken", "accuracy_before", "accuracy", "delta")
    )
    emit(result, format, percent=("accuracy_before", "accuracy"), points=("delta",), columns=shown)
