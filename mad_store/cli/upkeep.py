"""Commands that look after a store."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from mad_store.cli.options import FormatOption, StoreOption, TagOption, complete_run, open_store, pairs
from mad_store.display.output import emit

Runs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="RUNS", help="Names, globs or key=value[,key=value].", autocompletion=complete_run
    ),
]


def tag(
    runs: Runs,
    tag: TagOption = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A tag to take off.")] = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Set or remove tags on runs.

    \b
    Examples:
      mad tag 'gsm8k-*' --tag arm=debate --tag pilot=yes
      mad tag pilot=yes --remove pilot
    """
    emit(open_store(store).tag(runs, pairs("--tag", tag), remove=remove or ()), format)


def retract(
    runs: Runs = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the record.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Bring retracted runs back.")] = False,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Withdraw runs from every analysis, or bring them back.

    Nothing is deleted. It prints the runs that now stand retracted; without RUNS that is all it does.

    \b
    Examples:
      mad retract pilot-3 --reason "wrong chat template"
      mad retract pilot-3 --undo
    """
    emit(open_store(store).retract(runs, reason=reason, undo=undo), format, title="Retracted runs")


def verify(store: StoreOption = None, format: FormatOption = "table") -> None:
    """Check every checksum, key and prompt hash.

    It prints a row per fault, with the file and the runs affected, and then exits with 1.

    \b
    Examples:
      mad verify --store copy.mad
    """
    from mad_store.db.handle import fetch_all

    faults = fetch_all(open_store(store).verify())
    if faults or format == "json":
        emit(faults, format)
    if faults:
        raise typer.Exit(1)
    logging.getLogger(__name__).info("Every checksum, key and prompt hash holds.")


def compact(store: StoreOption = None, format: FormatOption = "table") -> None:
    """Seal crashed writers' journals and merge small files now.

    Writers do this unasked. It is safe beside other writers and readers, and changes no result.

    \b
    Examples:
      mad compact
    """
    emit(open_store(store).compact(), format)


def merge(
    others: Annotated[
        list[Path] | None, typer.Argument(metavar="OTHER", help="The stores to take from.")
    ] = None,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Take a run, label, reading or judge under another name."),
    ] = None,
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Pass over a run, label, reading or judge.")
    ] = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Add the runs of other stores to this one.

    Shards of one run unite, and merging again adds nothing. If one name stands for two things, nothing is
    added until you rename it or leave it out. The other stores are only read.

    Without OTHER it unites the two histories that a store holds after one copy was put over another.

    \b
    Examples:
      mad merge shard-*.mad --store all.mad
      mad merge laptop.mad --rename pilot=pilot-laptop
      mad merge
    """
    result = open_store(store).merge(
        *others or (), rename=pairs("--rename", rename), leave_out=leave_out or ()
    )
    emit(result, format)


def example(store: StoreOption = None, format: FormatOption = "table") -> None:
    """Add a real study to the store, to try things on.

    The study has debates, controls and solo runs of three SmolLM2 models. It needs no model or download.

    \b
    Examples:
      mad example
      mad example --store example.mad
    """
    emit(open_store(store).example(), format, columns=("run", "turns_added"))
