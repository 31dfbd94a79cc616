"""The numbered manifest: the one list of a store's live files, replaced with `link()`.

Its JSON is `{"format", "crc", "manifest"}`, where `crc` is the CRC32 of the bytes of `manifest`. A writer
publishes the next number, and if it loses that race, rereads and tries again.
"""

import contextlib
import errno
import io
import os
import secrets
import time
import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Struct

from mad_store.log import files
from mad_store.schemas.errors import DamageError, MadError

FORMAT = 2
"""What every commit writes. Earlier formats lack only columns and tables, so they are read as they are."""


# Writers delete the files that a manifest retires, and a store may come from someone else.
_FileName = Annotated[str, msgspec.Meta(pattern=r"^(data|journals)/[\w-]+\.\w+$")]


class Label(Struct, frozen=True):
    """What a file holds of a label, so that no query is needed to know the columns of `turns`."""

    name: str
    type: Literal["number", "text"] | None
    """None while every value is NULL."""
    source: str
    model: str | None
    runs: dict[str, int]
    """Rows per run."""

    @property
    def labeller(self) -> str:
        """What must stay the same under one name. A label may be gathered from many files."""
        return self.source if self.source.startswith(("function ", "model ")) else "a file"


class Part(Struct, frozen=True, omit_defaults=True):
    """A sealed Parquet file of one table."""

    name: _FileName
    table: str
    raw: int
    """Its size in memory."""
    runs: dict[str, int]
    """Rows per run, in the file's order."""
    segments: tuple[tuple[int, int], ...]
    """The end offset and CRC32 of each stretch of the file. Text has its own, which a vote need not check."""
    labels: tuple[Label, ...] = ()

    @property
    def size(self) -> int:
        return self.segments[-1][0]


class Journal(Struct, frozen=True, omit_defaults=True):
    """A writer's file, and the turns or verdicts that it alone may add."""

    name: _FileName
    owner: str
    runs: tuple[str, ...]
    scope: str
    shard: tuple[int, int]
    closed: bool = False
    label: Label | None = None
    """What it adds, if labels: their name is taken before any is stored."""


class Manifest(Struct, frozen=True):
    number: int = 0
    parts: tuple[Part, ...] = ()
    journals: tuple[Journal, ...] = ()
    retired: dict[_FileName, float] = {}
    """Files that are no longer live, and the time from which each may be deleted."""
    superseded: str = ""
    """Files whose rows the store has taken over, in the form of `strays.superseding`."""

    def names(self) -> set[str]:
        return {part.name for part in self.parts} | {entry.name for entry in self.journals}

    def labels(self) -> list[Label]:
        """Those that are sealed, and those that are being written."""
        coming = (entry.label for entry in self.journals if entry.label)
        return [*(label for part in self.parts for label in part.labels), *coming]


class _Envelope(Struct):
    format: int
    crc: int = 0
    manifest: msgspec.Raw = msgspec.Raw(b"null")


class _Head(Struct):
    """`store.json`. It may lag behind the newest manifest but never leads, so it shows a lost one."""

    format: int
    manifest: int = 0


class Conflict(Exception):
    """Another process changed what a commit relied on."""


class Unreadable(DamageError):
    """`store.json` or the manifest is missing or damaged."""

    def __init__(self, root: Path, name: str, cause: str) -> None:
        super().__init__(root, name, cause)
        self.root, self.name, self.cause = root, name, cause

    def __str__(self) -> str:
        return f"{self.root / self.name} {self.cause}"


def locate(path: str | os.PathLike[str] | None) -> Path:
    return Path(path or os.environ.get("MAD_STORE") or "runs.mad").expanduser()


def _name(number: int) -> str:
    return f"manifests/{number:012}.json"


def newest(root: Path) -> int:
    """The newest manifest's number, or 0."""
    stems = (name.removesuffix(".json") for name in files.listing(root / "manifests"))
    return max((int(stem) for stem in stems if stem.isdecimal()), default=0)


def _check_format(root: Path, found: int) -> None:
    if not 1 <= found <= FORMAT:
        raise MadError(
            f"{root} is in store format {found}, and this mad-store reads up to {FORMAT}. Upgrade mad-store."
        )


def _read(path: Path) -> bytes:
    """Of two versions that git has put in one file, the first. `divergence` finds what the other adds."""
    content = files.read(path)
    return content.partition(b"\n")[2].partition(b"\n")[0] if content.startswith(b"<<<<<<<") else content


def _head(root: Path) -> int | None:
    try:
        head = msgspec.json.decode(_read(root / "store.json"), type=_Head)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise Unreadable(
            root, "store.json", f'is damaged. Replace its text with {{"format": {FORMAT}}}.'
        ) from None
    _check_format(root, head.format)
    return head.manifest


@lru_cache(maxsize=2)
def _decode(root: Path, number: int, content: bytes) -> Manifest:
    with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
        envelope = msgspec.json.decode(content, type=_Envelope)
        _check_format(root, envelope.format)
        if zlib.crc32(envelope.manifest) == envelope.crc:
            return msgspec.json.decode(envelope.manifest, type=Manifest)
    raise Unreadable(root, _name(number), "is damaged, and it lists every run. Restore it from a copy.")


def load(root: Path) -> Manifest:
    """The newest manifest. Where there is no store yet, an empty one numbered 0."""
    misses = 0
    while misses < 5:  # A network filesystem may list a folder as it was a moment ago.
        in_use = files.listing(root / "data") or files.listing(root / "journals")
        head = _head(root)
        least = max(head or 0, 1 if in_use else 0)
        number = newest(root)
        if not number and not least:
            return Manifest()
        if number >= least and head is not None:
            with contextlib.suppress(FileNotFoundError):  # Superseded since the listing.
                return _decode(root, number, _read(root / _name(number)))
        if number == newest(root):
            misses += 1
            time.sleep(0.02)
    lost = _name(head) if head else "store.json" if number else "manifests/*.json"
    raise Unreadable(root, lost, "is missing. If this store is a copy, copy it again.")


def run_names(root: Path) -> list[str]:
    return sorted(run for part in load(root).parts if part.table == "runs" for run in part.runs)


def _draft(root: Path, number: int, content: bytes) -> Path:
    draft = files.prepare(root, "manifests") / f"{number:012}.{secrets.token_hex(8)}.draft"
    files.write(draft, io.BytesIO(content))
    return draft


def _publish(root: Path, manifest: Manifest) -> bool:
    body = msgspec.json.encode(manifest)
    content = msgspec.json.encode(_Envelope(FORMAT, zlib.crc32(body), msgspec.Raw(body)))
    draft = _draft(root, manifest.number, content)
    target = root / _name(manifest.number)
    try:
        # Old numbers get deleted, so a stalled writer could link one again. It cannot: its draft existed
        # before this check, and _prune deletes such drafts before it frees their number.
        if newest(root) != manifest.number - 1:
            return False
        files.patient(os.link)(draft, target)
    except (FileNotFoundError, FileExistsError):  # NFS reports these for a repeated link that did succeed.
        with contextlib.suppress(FileNotFoundError):
            return files.read(target) == content
        return False
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        raise MadError(
            f"{root} is on a filesystem without hard links, such as exFAT or a mounted bucket. "
            "Write the store elsewhere; a copy of it can be read here."
        ) from None
    finally:
        files.remove(draft)
    return True


def _write_head(root: Path, number: int) -> None:
    _draft(root, number, msgspec.json.encode(_Head(FORMAT, number))).replace(root / "store.json")


def _prune(root: Path, number: int) -> None:
    """Delete the manifests before the last two, and the drafts that have lost."""
    numbered = [
        (name.endswith(".json"), name) for name in files.listing(root / "manifests") if name[:12].isdecimal()
    ]
    for published, name in sorted(numbered):
        if int(name[:12]) < (number - 1 if published else number):
            files.remove(root / "manifests" / name)


def commit(root: Path, change: Callable[[Manifest], Manifest]) -> Manifest:
    """Publish `change(newest manifest)`. A loser of the race rereads and retries; `change` may raise."""
    while True:
        current = load(root)
        manifest = msgspec.structs.replace(change(current), number=current.number + 1)
        if _publish(root, manifest):
            break
    files.sync(root / "manifests")
    with contextlib.suppress(OSError):  # The commit stands even if the disk is now full.
        _write_head(root, manifest.number)
        _prune(root, manifest.number)
    return manifest


def create(root: Path) -> None:
    """Write `store.json`, then the first manifest. Both precede all data, so a copy that lacks one shows."""
    if not load(root).number:
        with contextlib.suppress(FileNotFoundError):  # Another process got further, and pruned the draft.
            _write_head(root, 0)
        files.sync(root)
        commit(root, lambda manifest: manifest)
        files.sync(root.parent)
