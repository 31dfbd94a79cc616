"""The commands that look after a store."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from mad_store.cli.flags import RUNS, TAG, Flag, command, pairs
from mad_store.db.handle import fetch_all
from mad_store.display.output import Format, emit
from mad_store.store import Store

logger = logging.getLogger(__name__)

_RUNS = RUNS._replace(help="Names, globs or key=value[,key=value].")


@command(_RUNS, TAG, Flag("--remove KEY", "A tag to take off.", list[str]))
def tag(store: Store, format: Format, **given: Any) -> None:
    """Set or remove tags on runs.

    \b
    Examples:
      mad tag 'gsm8k-*' --tag arm=debate --tag pilot=yes
      mad tag pilot=yes --remove pilot
    """
    emit(store.tag(**given), format)


@command(
    _RUNS, Flag("--reason TEXT", "Why, for the record."), Flag("--undo", "Bring retracted runs back.", bool)
)
def retract(store: Store, format: Format, **given: Any) -> None:
    """Withdraw runs from every analysis, or bring them back.

    Nothing is deleted. It prints the runs that now stand retracted; without RUNS that is all it does.

    \b
    Examples:
      mad retract pilot-3 --reason "wrong chat template"
      mad retract pilot-3 --undo
    """
    emit(store.retract(**given), format, title="Retracted runs")


@command()
def verify(store: Store, format: Format) -> None:
    """Check every checksum, key and prompt hash.

    It prints a row per fault, with the file and the runs affected, and then exits with 1.

    \b
    Examples:
      mad verify --store copy.mad
    """
    faults = fetch_all(store.verify())
    if faults or format == "json":
        emit(faults, format)
    if faults:
        raise typer.Exit(1)
    logger.info("Every checksum, key and prompt hash holds.")


@command()
def compact(store: Store, format: Format) -> None:
    """Seal crashed writers' journals and merge small files now.

    Writers do this unasked. It is safe beside other writers and readers, and changes no result.

    \b
    Examples:
      mad compact
    """
    emit(store.compact(), format)


@command(
    Flag("OTHER", "The stores to take from.", list[Path], "others"),
    Flag(
        "--rename OLD=NEW", "Take a run, label, reading or judge under another name.", list[str], read=pairs
    ),
    Flag("--leave-out NAME", "Pass over a run, label, reading or judge.", list[str]),
)
def merge(store: Store, format: Format, others: Sequence[Path] = (), **given: Any) -> None:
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
    emit(store.merge(*others, **given), format)


@command(Flag("NAME", "smollm2 or first-speaker."))
def example(store: Store, format: Format, **given: Any) -> None:
    """Add a real study to the store, to try things on.

    smollm2 has debates, sampling controls and solo runs of three small models. first-speaker has debates
    with a judge, and forks that plant a right or a wrong opening turn. Neither needs a model or a download.

    \b
    Examples:
      mad example
      mad example first-speaker --store opening.mad
    """
    emit(store.example(**given), format, columns=("run", "turns_added"))
