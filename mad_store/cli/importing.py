"""`mad import` and `mad export`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from mad_store.cli.options import FormatOption, RunsArgument, StoreOption, TagOption, open_store, pairs

logger = logging.getLogger(__name__)


def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="Files, or folders of them.")],
    name: Annotated[
        str | None, typer.Option("--name", metavar="RUN", help="The run's name. Default: the file's.")
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option("--protocol", metavar="NAME", help="debate, sequential, sample, solo or your own."),
    ] = None,
    task: Annotated[str | None, typer.Option("--task", metavar="NAME", help="The task's name.")] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            "--kind", metavar="KIND", help="The kind of answer, or FILE.py:F. Default: by the gold."
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME", help="The model. Repeat to fill seats in turn."),
    ] = None,
    persona: Annotated[
        list[str] | None,
        typer.Option("--persona", metavar="NAME", help="A persona. Repeat to fill seats in turn."),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="OURS=YOURS",
            help="Which column holds the completion, question, gold, a label… Repeat for each.",
        ),
    ] = None,
    tag: TagOption = None,
    reference: Annotated[
        Path | None,
        typer.Option("--reference", metavar="FILE", help="Biographies' reference texts, for mad judge."),
    ] = None,
    from_: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FORMAT",
            help="turns, du, inspect, lm-eval, mallm or debate-or-vote. Default: by content.",
        ),
    ] = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Add runs from a turns table or another tool's logs.

    Reads Du et al.'s debate JSON, Inspect logs, lm-evaluation-harness samples, MALLM, debate-or-vote, and
    any CSV, JSON Lines or Parquet table with the columns problem, agent, round and completion. With
    --column it reads any other table of samples, and a list of completions becomes seats. The files
    land whole or not at all, and importing the same run again adds nothing.

    \b
    Examples:
      mad import turns.csv --name pilot --tag arm=debate
      mad import gsm_3_2.json --model gpt-3.5-turbo
      mad import logs/
      mad import samples.jsonl --column completion=responses --column gold=answer
    """
    from mad_store.display.output import emit

    rows = open_store(store).import_(
        files,
        name=name,
        protocol=protocol,
        task=task,
        kind=kind,
        models=model or (),
        personas=persona or (),
        tags=pairs("--tag", tag),
        reference=reference,
        from_=from_,
        columns=pairs("--column", column),
    )
    emit(
        rows, format, columns=("run", "source", "protocol", "agents", "rounds", "problems", "turns", "added")
    )
    if not any(row["added"] for row in rows):
        logger.info("The store already has these runs, so no turns were added.")


def export(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="A .parquet, .jsonl or .csv file; .json for du."),
    ],
    runs: RunsArgument = None,
    to: Annotated[Literal["turns", "du"], typer.Option("--to", help="The layout.")] = "turns",
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is no earlier export.")] = False,
    store: StoreOption = None,
) -> None:
    """Write runs as a turns table or as Du et al.'s JSON.

    The turns table is exact and imports again unchanged, prompts, labels and tags included. Its CSV puts an
    apostrophe before text that a spreadsheet would run as a formula.

    \b
    Examples:
      mad export --output turns.parquet
      mad export pilot --to du --output pilot.json
    """
    open_store(store).export(runs, output=output, to=to, force=force)
