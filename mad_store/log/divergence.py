"""Noticing that one copy of a store was put over another after both had changed.

Only one manifest then counts, and with equal numbers the other is gone. But no two copies give a file the
same name, so the other history is still in the files that the manifest does not list.
"""

import logging
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from mad_store.log import agreement, files, journal, manifest, parts, snapshot, strays
from mad_store.log.manifest import Manifest, Part
from mad_store.log.snapshot import Log, Snapshot
from mad_store.schemas.errors import DamageError, some
from mad_store.schemas.tables import TABLES

Needed = dict[str, tuple[list[str], str]]
"""Files that the store cannot do without, each with its runs and the reason."""

_UNLISTED = "holds what the manifest does not list. `mad merge` unites the two histories"
_UNREADABLE = "is not listed and cannot be read. Copy it again, or move it out of the store"


class Diverged(DamageError):
    def __init__(self, root: Path, files: Needed) -> None:
        super().__init__(root, files)
        self.root, self.files = root, files

    def __str__(self) -> str:
        for name, (_, cause) in self.files.items():
            if cause == _UNREADABLE:
                return f"{self.root / name} {cause}."
        return (
            f"{self.root} holds two histories, as when one copy is put over another after both have changed. "
            f"They differ in {some({run for runs, _ in self.files.values() for run in runs})}. "
            f"Nothing is lost: once any copying has finished, `mad merge --store {self.root}` unites them."
        )


def present(root: Path, listed: Manifest) -> Snapshot:
    """The listed files that are there. Git deletes those that the other copy compacted."""
    gone = snapshot.absent(root, listed)
    return Log(root).read(
        replace(
            listed,
            parts=tuple(part for part in listed.parts if part.name not in gone),
            journals=tuple(entry for entry in listed.journals if entry.name not in gone),
        )
    )


def opened(root: Path, names: Iterable[str]) -> Snapshot:
    """Unlisted files as if they were a store. It may hold an event twice, or part of a run."""
    found: list[Part] = []
    held = {}
    for name in names:
        try:
            if name.startswith("journals/"):
                for part, encoded in parts.in_memory(journal.read([root / name])):
                    found.append(part)
                    held[part.name] = encoded
            else:
                content, table = pa.py_buffer(files.read(root / name)), name[5:].partition("-")[0]
                rows = pq.ParquetFile(content).read()
                found.append(parts.described(name, table, rows, content))
        except FileNotFoundError:
            raise
        except (pa.ArrowException, OSError, KeyError, journal.Damaged):
            raise Diverged(root, {name: ([], _UNREADABLE)}) from None
    return Snapshot(root, Manifest(), found, held)


def _lacking(live: Snapshot, found: Snapshot) -> list[str]:
    """The runs of which `found` says something that `live` does not."""
    runs, clashes = found.runs(), agreement.Clashes()
    lacking = runs - live.runs()
    for table in TABLES:
        rest = found.counts(table).keys() - lacking
        for event, places in agreement.holders([live, found], table, rest, clashes):
            if clashes or 0 not in places:
                lacking.add(event.run)
                clashes.clear()
    return sorted(lacking)


def needed(root: Path, names: Mapping[str, int]) -> Needed:
    """Which of these unlisted files hold an event that the store lacks."""
    while True:
        listed = manifest.load(root)
        try:
            live = present(root, listed)
            found: Needed = {}
            for name in names.keys() - listed.names():
                try:
                    if files.exists(root / name) and (runs := _lacking(live, opened(root, [name]))):
                        found[name] = runs, _UNLISTED
                except Diverged as error:
                    found |= error.files
            return dict(sorted(found.items()))
        except (FileNotFoundError, DamageError):  # Unless nothing has changed, a writer took a file away.
            if manifest.newest(root) == listed.number and all(files.exists(root / name) for name in names):
                raise


def refuse(root: Path) -> None:
    """Raise if the store holds a history that its manifest does not list."""
    started = time.monotonic()
    if found := needed(root, strays.survey(root).unknown()):
        time.sleep(0.1)  # A listing is not instant, and may have shown a new file without its marker.
        unknown = strays.survey(root).unknown()
        if found := {name: why for name, why in found.items() if name in unknown}:
            raise Diverged(root, found)
    if time.monotonic() - started > 2:
        logging.getLogger(__name__).info(
            "Leftovers of an earlier copy slowed this. `mad compact` clears them."
        )
