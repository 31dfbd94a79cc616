"""`mad report`."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mad_store.cli.measures import SoloOption
from mad_store.cli.options import RunsArgument, StoreOption, flags, open_store

log = logging.getLogger(__name__)


@flags("where", "parser")
def report(
    runs: RunsArgument = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The page to write.")] = Path(
        "report.html"
    ),
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save each figure in this folder.")
    ] = None,
    figure_format: Annotated[Literal["pdf", "svg"], typer.Option(help="The format of those files.")] = "pdf",
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's heading.")] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Also give the results for each value of these meta keys or tags."),
    ] = None,
    no_text: Annotated[bool, typer.Option("--no-text", help="Leave out questions and transcripts.")] = False,
    solo: SoloOption = None,
    store: StoreOption = None,
    **options: Any,
) -> None:
    """Write one HTML page of comparisons and plots, ready to send.

    Each comparison opens to the problems behind it, and names its command. The page needs no network.

    \b
    Examples:
      mad report --output report.html
      mad report task=math --by level --no-text --output math.html --figures figures
    """
    files: dict[str, Any] = {"output": output, "figures": figures, "figure_format": figure_format}
    page = open_store(store).report(
        runs, **files, title=title, by=by or (), text=not no_text, solo=solo, **options
    )
    quoted = (
        "without questions or transcripts"
        if no_text
        else "with questions and transcripts (--no-text omits them)"
    )
    log.info("Wrote %s, %s.%s", page, quoted, f" Its figures are in {figures}." if figures else "")
