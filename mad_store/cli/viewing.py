"""`mad view`."""

from typing import Annotated, Any

import typer

from mad_store.cli.options import RunsArgument, StoreOption, flags, open_store


@flags("where", "parser", "rule", "round")
def view(
    runs: RunsArgument = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep up with runs that are being written.")
    ] = False,
    store: StoreOption = None,
    **options: Any,
) -> None:
    """Browse runs, problems and transcripts, full screen.

    Enter opens a row and Esc goes back. ? lists the keys, and c gives the command that prints the screen.

    \b
    Examples:
      mad view
      mad view task=gsm8k --rule majority
      mad view status=partial --follow
    """
    open_store(store).view(runs, follow=follow, **options)
