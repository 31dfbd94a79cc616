"""`mad view`."""

from typing import Annotated

import typer

from mad_store.cli import voting
from mad_store.cli.options import ParserOption, RunsArgument, StoreOption, open_store


def view(
    runs: RunsArgument = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep up with runs that are being written.")
    ] = False,
    rule: voting.RuleOption = None,
    round: voting.RoundOption = None,
    parser: ParserOption = None,
    store: StoreOption = None,
) -> None:
    """Browse runs, problems and transcripts, full screen.

    Enter opens a row and Esc goes back. ? lists the keys, and c gives the command that prints the screen.

    \b
    Examples:
      mad view
      mad view task=gsm8k --rule majority
      mad view status=partial --follow
    """
    open_store(store).view(runs, follow=follow, rule=rule, round=round, parser=parser)
