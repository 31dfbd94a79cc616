"""The files in a store that its manifest does not list.

A writer may be about to publish one, and has then put a marker beside it. The manifest may remember having
superseded it. Any other came with a copy of the store, and may hold the only record of a turn.
"""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from mad_store.log import files, manifest, owners
from mad_store.log.manifest import Manifest

_NAME = re.compile(r"(data/[a-z]+-[0-9a-f]{20}\.parquet|journals/[0-9a-f]{20}\.journal)(?:\.(\w+-\d+))?")
_MEMORY = 2**18  # Characters, or about 14,000 files. An older one is told by its contents, which is slower.


def marker(name: str) -> str:
    return f"{name}.{owners.me()}"


def _short(name: str) -> str:
    return f" {name.rpartition('.')[0][-12:]}:"


def superseding(listed: Manifest, sizes: Mapping[str, int]) -> Manifest:
    """Remember that the store needs nothing from these files."""
    added = "".join(f"{_short(name)}{size}" for name, size in sizes.items())
    return replace(listed, superseded=listed.superseded[-_MEMORY:] + added)


def is_superseded(listed: Manifest, name: str, size: int) -> bool:
    """A journal may have grown in another copy since this one sealed it, so its size counts."""
    _, found, rest = listed.superseded.rpartition(_short(name))
    return bool(found) and size <= int(rest.partition(" ")[0])


class Survey(NamedTuple):
    manifest: Manifest
    unlisted: dict[str, int]
    """Names and sizes, less the parts that wait out their grace period."""
    markers: dict[str, str]
    """The owner of each file that has a marker."""

    def unknown(self) -> dict[str, int]:
        return {
            name: size
            for name, size in self.unlisted.items()
            if name not in self.markers and not is_superseded(self.manifest, name, size)
        }


def survey(root: Path) -> Survey:
    # Listed before the manifest is read: a file that has lost its marker by now is published by then.
    names = [f"{folder}/{name}" for folder in ("data", "journals") for name in files.listing(root / folder)]
    found = [match.groups() for match in map(_NAME.fullmatch, names) if match]
    listed = manifest.load(root)
    known = listed.names() | {name for name in listed.retired if name.startswith("data/")}
    unlisted = {}
    for name in sorted({name for name, owner in found if not owner} - known):
        with contextlib.suppress(FileNotFoundError):
            unlisted[name] = files.size(root / name)
    return Survey(listed, unlisted, {name: owner for name, owner in found if owner})


def clear(root: Path, found: Survey) -> None:
    """Delete the files that are superseded."""
    for name, size in found.unlisted.items():
        if is_superseded(found.manifest, name, size):
            files.remove(root / name)
