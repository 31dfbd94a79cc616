"""Sealing journals, merging small parts, and deleting what is left over."""

import logging
import math
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from mad_store.log import divergence, files, journal, manifest, owners, parts, snapshot, strays
from mad_store.log.checked import CheckedFile
from mad_store.log.manifest import Conflict, Manifest, Part
from mad_store.log.staging import Stage
from mad_store.schemas.errors import DamageError

_FAN_IN = 8
_SILENT = 600  # Seconds without a heartbeat after which another machine's writer counts as crashed.
_ABANDONED = 24 * 3600


def closing(current: Manifest, names: Collection[str]) -> Manifest:
    """Close journals. Their writers notice at their next flush, and stop."""
    journals = (replace(entry, closed=True) if entry.name in names else entry for entry in current.journals)
    return replace(current, journals=tuple(journals))


def seal(root: Path, names: Collection[str]) -> None:
    """Turn closed journals into parts. When it returns, none of them is live any more."""
    while True:
        listed = manifest.load(root)
        try:
            remaining = {name: files.size(root / name) for name in sorted(listed.names().intersection(names))}
            if not remaining:
                return
            with Stage(root) as stage:
                for name in remaining:
                    for table, rows in journal.read([root / name]).items():
                        stage.add_rows(table, rows.to_batches())
                stage.commit(lambda current: current, replacing=remaining)
        except (Conflict, FileNotFoundError):  # Another process sealed one of them first.
            if manifest.newest(root) == listed.number:
                raise


def seal_abandoned(root: Path) -> None:
    names = {
        entry.name
        for entry in manifest.load(root).journals
        if owners.is_gone(entry.owner, root / entry.name, _SILENT)
    }
    if names:
        manifest.commit(root, lambda current: closing(current, names))
        seal(root, names)


def _crowds(live: Sequence[Part], force: bool) -> Iterator[list[Part]]:
    """Parts to merge: eight of a like size, so that no row is rewritten more than a few times."""
    tiers = defaultdict(list)
    for part in live:
        if part.raw < parts.FULL // 2:
            tiers[part.table, 0 if force else int(math.log(max(1, part.raw >> 15), _FAN_IN))].append(part)
    return (crowd for crowd in tiers.values() if len(crowd) >= (2 if force else _FAN_IN))


def _merge(root: Path, crowd: list[Part]) -> None:
    with Stage(root) as stage:
        for part in sorted(crowd, key=lambda part: next(iter(part.runs))):
            stage.add_rows(part.table, parts.batches(part, CheckedFile(root, part)))
        stage.commit(lambda current: current, replacing={part.name: part.size for part in crowd})


def _sweep(root: Path) -> None:
    """Delete the files that the store can do without. None of them holds the only copy of a turn."""
    found = strays.survey(root)
    if snapshot.absent(root, found.manifest):
        return
    markers = {name: root / f"{name}.{owner}" for name, owner in found.markers.items()}
    abandoned = {name for name in markers if owners.is_gone(found.markers[name], markers[name], _ABANDONED)}
    doubtful = found.unknown() | {name: found.unlisted[name] for name in abandoned & found.unlisted.keys()}
    if doubtful:
        needed = divergence.needed(root, doubtful)
        if needed.keys() - abandoned:  # Uniting the two histories may need any of the files.
            return
        spare = {name: size for name, size in doubtful.items() if not (name in needed and "/turns-" in name)}

        def give_up(current: Manifest) -> Manifest:
            live = current.names()  # A writer that was only paused may have published since.
            return strays.superseding(current, {name: spare[name] for name in spare.keys() - live})

        if spare:
            manifest.commit(root, give_up)
            found = strays.survey(root)
    strays.clear(root, found)
    for name in abandoned:
        if name in found.manifest.names() or not files.exists(root / name):
            files.remove(markers[name])
    for name, due in found.manifest.retired.items():
        if due <= time.time() and name.startswith("data/"):
            files.remove(root / name)
    for folder in root.glob("staging/*"):
        if owners.is_gone(folder.stem, folder / "data", _ABANDONED):
            shutil.rmtree(folder, ignore_errors=True)


def merge_small(root: Path, *, force: bool = False) -> None:
    while crowd := next(_crowds(manifest.load(root).parts, force), None):
        try:
            _merge(root, crowd)
        except (Conflict, DamageError):
            if all(part in manifest.load(root).parts for part in crowd):  # So no other compactor took them.
                raise


def compact(root: Path, *, force: bool = False) -> None:
    _sweep(root)  # First, since a full disk may have no room for the rest until then.
    seal_abandoned(root)
    merge_small(root, force=force)


def tidy(root: Path, step: Callable[[Path], None] = compact) -> None:
    """Compact after a write. That write is safe already, so a failure here is only a warning."""
    try:
        step(root)
    except (OSError, DamageError) as error:
        logging.getLogger(__name__).warning("The store was not compacted: %s", error)
