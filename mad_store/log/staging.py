"""New parts, written aside and then published in one commit, or not at all."""

import contextlib
import errno
import io
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

import msgspec
import pyarrow as pa

from mad_store.log import files, manifest, owners, parts, strays
from mad_store.log.checked import CheckedFile
from mad_store.log.manifest import Conflict, Manifest, Part
from mad_store.log.snapshot import SMALL, Snapshot
from mad_store.schemas.events import Event
from mad_store.schemas.tables import TABLE_OF, schema, to_arrow

GRACE = 3600
"""Seconds for which a large retired part stays, for the queries that are still reading it."""


class Stage:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._folder = root / "staging" / f"{owners.me()}.{secrets.token_hex(8)}"
        self._new_root = not root.exists()
        self._parts: list[Part] = []
        self._journals: dict[str, int] = {}
        self._batches: defaultdict[str, list[pa.RecordBatch]] = defaultdict(list)
        self._sizes: defaultdict[str, int] = defaultdict(int)
        self._pool = ThreadPoolExecutor(1)  # Compression runs beside whatever makes the next rows.
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._new_root and not manifest.newest(self.root):
            with contextlib.suppress(OSError):
                self._folder.parent.rmdir()
                self.root.rmdir()

    def add(self, events: Iterable[Event]) -> None:
        pending = defaultdict(list)
        size = 0
        for event in events:
            pending[type(event)].append(event)
            completion, reasoning = getattr(event, "completion", None), getattr(event, "reasoning", None)
            size += 1000 + len(completion or "") + len(reasoning or "")
            if size >= 2**23:
                self._convert(pending)
                size = 0
        self._convert(pending)

    def _convert(self, pending: dict[type, list[Event]]) -> None:
        while pending:
            kind, events = pending.popitem()
            self.add_rows(TABLE_OF[kind], to_arrow(TABLE_OF[kind], events).to_batches())

    def add_rows(self, table: str, batches: Iterable[pa.RecordBatch]) -> None:
        for batch in batches:
            self._batches[table].append(batch)
            self._sizes[table] += batch.nbytes
            if self._sizes[table] >= parts.FULL:
                self._spill(table)

    def add_file(self, part: Part, source: CheckedFile) -> None:
        """Copy another store's part as it is."""
        copy = msgspec.structs.replace(part, name=parts.new_name(part.table))
        files.write(self._path(copy.name), source)
        self._parts.append(copy)

    def add_journal(self, name: str, content: bytes) -> None:
        files.write(self._path(name), io.BytesIO(content))
        self._journals[name] = len(content)

    def _path(self, name: str) -> Path:
        return files.prepare(self.root, f"staging/{self._folder.name}/data") / Path(name).name

    def _spill(self, table: str) -> None:
        rows = pa.Table.from_batches(self._batches.pop(table), schema(table)).combine_chunks()
        del self._sizes[table]
        if self._writing:
            self._writing.result()
        self._writing = self._pool.submit(self._write, table, rows)

    def _write(self, table: str, rows: pa.Table) -> None:
        part, content = parts.encode(table, rows)
        files.write(self._path(part.name), pa.BufferReader(content))
        self._parts.append(part)

    def snapshot(self) -> Snapshot:
        """Write out what is buffered, and show all that is staged as if it were a store."""
        for table in list(self._batches):
            self._spill(table)
        if self._writing:
            self._writing.result()
        return Snapshot(self._folder, Manifest(), self._parts, {})

    def commit(
        self, change: Callable[[Manifest], Manifest], *, replacing: Mapping[str, int] | None = None
    ) -> Manifest:
        """Publish the staged files in place of some live ones, given with the sizes that were read.

        Conflict if one of those is gone.
        """
        self.snapshot()
        manifest.create(self.root)
        new = {part.name: part.size for part in self._parts} | self._journals
        replacing = replacing or {}
        markers = [self.root / strays.marker(name) for name in new]
        folders = [files.prepare(self.root, folder) for folder in {name.partition("/")[0] for name in new}]
        for name, marker in zip(new, markers, strict=True):
            files.touch(marker)
            self._path(name).rename(self.root / name)
        for folder in folders:
            files.sync(folder)
        try:
            published = manifest.commit(
                self.root, lambda current: self._replace(change(current), new, replacing)
            )
        except Conflict:  # After any other error it may be published, and the markers let a sweep decide.
            for path in (*(self.root / name for name in new), *markers):
                files.remove(path)
            raise
        due = (name for name in replacing if name not in published.retired)
        for path in (*markers, *(self.root / name for name in due)):
            files.remove(path)
        return published

    def _replace(self, current: Manifest, new: Mapping[str, int], old: Mapping[str, int]) -> Manifest:
        if not current.names().issuperset(old):
            raise Conflict
        # A sweep commits that a file is superseded before it deletes it, so this cannot miss one.
        for name, size in new.items():
            if strays.is_superseded(current, name, size) or not files.exists(self.root / name):
                cause = "This write was paused until another cleared it away. Nothing was changed or lost"
                raise TimeoutError(errno.ETIMEDOUT, cause, str(self.root))
        retired = {name: due for name, due in current.retired.items() if files.exists(self.root / name)}
        large = (name for name, size in old.items() if size > SMALL and name.startswith("data/"))
        return msgspec.structs.replace(
            strays.superseding(current, old),
            parts=(*(part for part in current.parts if part.name not in old), *self._parts),
            journals=tuple(journal for journal in current.journals if journal.name not in old),
            retired=retired | dict.fromkeys(large, time.time() + GRACE),
        )
