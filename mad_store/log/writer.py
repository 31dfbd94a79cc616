"""Appending events: in order, and on disk within a second."""

import contextlib
import os
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from msgspec.structs import replace

from mad_store.log import compaction, files, journal, manifest, owners
from mad_store.log.manifest import Conflict, Journal, Label, Manifest
from mad_store.log.staging import Stage
from mad_store.schemas.errors import MadError, some
from mad_store.schemas.events import Event

_INTERVAL = 0.2
_HEARTBEAT = 30
_BACKLOG = 8192  # Events that may wait for the disk before `append` waits too.
_FULL = 16 * 2**20  # Readers load live journals whole, so a full one is sealed while the next fills.


def _overlap(a: Journal, b: Journal) -> bool:
    apart = a.shard[1] == b.shard[1] and a.shard[0] != b.shard[0]
    return a.scope == b.scope and not apart and not set(a.runs).isdisjoint(b.runs)


class Writer:
    """The one writer of some runs, within a scope and a shard.

    Opening it publishes `stage`, after `check` has passed on the newest manifest, and closes and seals the
    journals of its predecessors. Whatever is read from the store after that is all they will ever add.
    """

    def __init__(
        self,
        stage: Stage,
        check: Callable[[Manifest], object],
        runs: Sequence[str],
        scope: str,
        shard: tuple[int, int],
        label: Label | None = None,
    ) -> None:
        self._root, self._process = stage.root, os.getpid()
        self._entry = Journal("", owners.me(), tuple(runs), scope, shard, label=label)
        self._pending: list[Event] = []
        self._appended = self._written = self._checked = 0
        self._hurry = self._closing = False
        self._error: BaseException | None = None
        self._changed = threading.Condition()
        self._sealer = ThreadPoolExecutor(1)
        compaction.seal(self._root, self._claim(stage, check))
        # Now and not only on closing: each writer starts with tiny parts, and thousands may be open at once.
        compaction.tidy(self._root, compaction.merge_small)
        # Only this thread writes, so that Ctrl-C, which goes to the main one, cannot tear a frame.
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def _claim(self, stage: Stage, check: Callable[[Manifest], object]) -> list[str]:
        """Publish a new journal. Returns the names of those that it closed."""
        entry = replace(self._entry, name=f"journals/{secrets.token_hex(10)}.journal")
        appender = journal.Appender(self._root / entry.name)
        stage.add_journal(entry.name, bytes(appender.content))

        def claim(current: Manifest) -> Manifest:
            check(current)
            current = compaction.closing(
                current, {old.name for old in current.journals if _overlap(entry, old)}
            )
            return replace(current, journals=(*current.journals, entry))

        published = stage.commit(claim)
        self._entry, self._appender, self._checked = entry, appender, published.number
        return [old.name for old in published.journals if old != entry and _overlap(entry, old)]

    def append(self, event: Event) -> None:
        if os.getpid() != self._process:  # A fork has no writing thread, so its events would vanish.
            raise MadError(
                "Only the process that opened a run can record in it. Have the workers return their turns."
            )
        with self._changed:
            self._raise()
            self._pending.append(event)
            self._appended += 1
        if self._appended - self._written >= _BACKLOG:
            self.flush()

    def flush(self) -> None:
        """Wait until everything appended so far is on disk."""
        with self._changed:
            target, self._hurry = self._appended, True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._written >= target or self._error)
            self._raise()

    def _raise(self) -> None:
        if isinstance(self._error, Conflict):
            raise MadError(
                f"Another process took over {some(self._entry.runs)}, so this one stopped. "
                "Nothing stored was lost. To share a run between processes, give each its own --shard."
            )
        if isinstance(self._error, OSError):
            raise MadError(
                f"Cannot write to {self._root}: {self._error.strerror}. What was stored before is safe. "
                "Mend the cause, and run the same command again to resume."
            )
        if self._error:
            raise self._error

    def _work(self) -> None:
        touched, closing = time.monotonic(), False
        while not (closing or self._error):
            with self._changed:
                self._changed.wait_for(lambda: self._hurry or self._closing, _INTERVAL)
                events, self._pending, self._hurry, closing = self._pending, [], False, self._closing
            try:
                if events:
                    self._write(events)
                elif time.monotonic() - touched > _HEARTBEAT:
                    self._write([])
                    files.patient(os.utime)(self._appender.path)
                    touched = time.monotonic()
            except Exception as error:
                self._error = error
            with self._changed:
                self._written += 0 if self._error else len(events)
                self._changed.notify_all()

    def _write(self, events: list[Event]) -> None:
        try:
            self._appender.append(events)
        finally:
            # After the write: if the journal is still open now, whoever closes it will find this frame.
            self._check_open()
        if len(self._appender.content) >= _FULL:
            with Stage(self._root) as nothing:
                self._sealer.submit(self._seal, self._claim(nothing, self._require_open))

    def _check_open(self) -> None:
        if manifest.newest(self._root) != self._checked:
            current = manifest.load(self._root)
            self._require_open(current)
            self._checked = current.number

    def _require_open(self, current: Manifest) -> None:
        if self._entry not in current.journals:
            raise Conflict

    def _seal(self, names: list[str]) -> None:
        with contextlib.suppress(OSError):  # A journal is as safe as a part, and a later writer seals it.
            manifest.commit(self._root, lambda current: compaction.closing(current, names))
            compaction.seal(self._root, names)
            compaction.tidy(self._root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        self._sealer.shutdown()
        with contextlib.suppress(OSError):
            self._appender.append([])
        self._seal([self._entry.name])
        failure, self._error = self._error, self._error or MadError("This writer is closed. Open another.")
        if failure and kind is None:
            self._raise()
