"""One consistent state of a store. Taking it needs no lock and writes nothing."""

from __future__ import annotations

import heapq
import itertools
import operator
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mad_store.log import files, manifest, strays
from mad_store.log.checked import CheckedFile
from mad_store.log.manifest import Journal, Label, Manifest, Part
from mad_store.schemas.errors import DamageError, MadError
from mad_store.schemas.tables import TABLES

SMALL = 2 * 2**20
"""Readers hold parts up to this size in memory, so such a part can be deleted as soon as it is retired."""

_AT_ONCE = 16 * 2**20  # The bytes of small journals that are loaded together.

_Journals = tuple[tuple[str, int], ...]
"""Names and sizes."""


class Snapshot:
    def __init__(self, root: Path, listed: Manifest, parts: Sequence[Part], held: dict[str, bytes]) -> None:
        self.root, self.manifest, self.held = root, listed, held
        self.parts = {table: [part for part in parts if part.table == table] for table in TABLES}

    def open(self, part: Part) -> CheckedFile:
        return CheckedFile(self.root, part, self.held.get(part.name))

    def counts(self, table: str) -> Counter[str]:
        """Rows per run, without reading any."""
        counts: Counter[str] = Counter()
        for part in self.parts[table]:
            counts.update(part.runs)
        return counts

    def runs(self) -> set[str]:
        return {run for listed in self.parts.values() for part in listed for run in part.runs}

    @cached_property
    def labels(self) -> dict[str, Label]:
        """Each label as a whole, in the order of their names."""
        pieces = defaultdict(list)
        for part in self.parts["labels"]:
            for label in part.labels:
                pieces[label.name].append(label)
        return {name: _whole(pieces[name]) for name in sorted(pieces)}

    def events(self, table: str, runs: Iterable[str], only: Sequence[str] | None = None) -> Iterator[Any]:
        """The events of some runs in the order of their key, streamed: whole, or `only` some fields."""
        from mad_store.log import parts

        wanted = set(runs)
        sources = defaultdict(list)
        for part in self.parts[table]:
            stream = parts.events(part, self.open(part), wanted, only)
            for run in wanted.intersection(part.runs):
                sources[run].append(itertools.islice(stream, part.runs[run]))
        key = operator.attrgetter(*TABLES[table].key)
        for run in sorted(sources):  # Run by run, so that few parts are open at once.
            yield from heapq.merge(*sources.pop(run), key=key)

    def columns(
        self, table: str, runs: Iterable[str], names: Sequence[str], *, distinct: bool = False
    ) -> Iterator[tuple[Any, ...]]:
        """A few fields of those events, far sooner and in no order."""
        from mad_store.log import parts

        wanted = set(runs)
        for part in self.parts[table]:
            if not wanted.isdisjoint(part.runs):
                yield from parts.columns(part, self.open(part), wanted, names, distinct=distinct)

    def by_run(
        self, tables: Sequence[str], runs: Iterable[str], **only: Sequence[str]
    ) -> Iterator[tuple[str, list[Iterator[Any]]]]:
        """Each run in order with its events in each table, from one pass. Use them before the next run's."""
        wanted, name = sorted(runs), operator.attrgetter("run")
        streams = [
            (itertools.groupby(self.events(one, wanted, only.get(one)), name), self.counts(one))
            for one in tables
        ]
        for run in wanted:
            yield run, [next(stream)[1] if counts[run] else iter(()) for stream, counts in streams]


def _whole(pieces: Sequence[Label]) -> Label:
    runs: Counter[str] = Counter()
    for piece in pieces:
        runs.update(piece.runs)
    return replace(max(pieces, key=lambda piece: (piece.type or "", piece.model or "")), runs=dict(runs))


def absent(root: Path, listed: Manifest) -> dict[str, str]:
    """The listed files that are missing or of the wrong size, and which of the two."""
    faults = {}
    entries: list[Part | Journal] = [*listed.parts, *listed.journals]
    for entry in entries:
        try:
            size = files.patient((root / entry.name).stat)().st_size
        except FileNotFoundError:
            faults[entry.name] = "is missing"
        else:
            if isinstance(entry, Part) and size != entry.size:
                faults[entry.name] = f"has {size:,} bytes instead of {entry.size:,}"
    return faults


class Log:
    """Takes snapshots of a store, reading only what changed since the last."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._live: dict[_Journals, list[tuple[Part, bytes]]] = {}
        self._last = Snapshot(root, Manifest(), (), {})
        self._checked = Manifest()
        self._harmless: dict[str, int] = {}
        self._lock = threading.Lock()

    def snapshot(self, runs: Set[str] | None = None) -> Snapshot:
        """The store now. It is empty where there is no store yet.

        Given `runs`, it holds for those alone: a writer need not load the journals of all the others.
        """
        with self._lock:
            while True:
                found = strays.survey(self.root)
                listed = found.manifest
                if not (unknown := found.unknown()).items() <= self._harmless.items():
                    from mad_store.log import divergence

                    divergence.refuse(self.root)
                    self._harmless = unknown
                try:
                    if listed != self._checked and absent(self.root, listed):
                        raise FileNotFoundError
                    self._checked = listed
                    needed = (one for one in listed.journals if runs is None or not runs.isdisjoint(one.runs))
                    self._last = self.read(replace(listed, journals=tuple(needed)))
                    return self._last
                except FileNotFoundError:
                    faults = absent(self.root, listed)
                    if manifest.newest(self.root) == listed.number:  # So nobody sealed or compacted them.
                        lines = "".join(f"\n  {name} {cause}" for name, cause in faults.items())
                        raise DamageError(
                            f"{self.root} is incomplete:{lines}\n"
                            "If it is a copy, copy it again. `mad verify` names the runs affected."
                        ) from None

    def existing(self) -> Snapshot:
        snapshot = self.snapshot()
        if not snapshot.manifest.number:
            raise MadError(
                f"There is no store at {self.root}. "
                "Name one with --store, or start one with `mad run` or `mad import`."
            )
        return snapshot

    def read(self, listed: Manifest) -> Snapshot:
        """The files that a manifest lists, whatever else the folder holds."""
        groups = list(self._groups(listed))
        if listed == self._last.manifest and groups == list(self._live):
            return self._last
        held = {
            part.name: self._last.held.get(part.name) or files.read(self.root / part.name)
            for part in listed.parts
            if part.size <= SMALL
        }
        self._live = {group: self._live.get(group) or self._as_parts(group) for group in groups}
        live = list(itertools.chain(*self._live.values()))
        held.update((part.name, content) for part, content in live)
        return Snapshot(self.root, listed, [*listed.parts, *(part for part, _ in live)], held)

    def _groups(self, listed: Manifest) -> Iterator[_Journals]:
        group, total = [], 0
        for entry in listed.journals:
            group.append((entry.name, files.size(self.root / entry.name)))
            total += group[-1][1]
            if total >= _AT_ONCE or entry is listed.journals[-1]:
                yield tuple(group)
                group, total = [], 0

    def _as_parts(self, group: _Journals) -> list[tuple[Part, bytes]]:
        """What journals hold, as parts in memory, so that every reader has one kind of file to read."""
        from mad_store.log import journal, parts

        return parts.in_memory(journal.read(self.root / name for name, _ in group), compress=False)
