"""Taking in whole runs, from an importer or from other stores."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from mad_store.log import admission, agreement, compaction, parts
from mad_store.log.agreement import ONE_SIDED, TRANSCRIPT, Clashes
from mad_store.log.amendments import Amendments
from mad_store.log.manifest import Conflict, Manifest
from mad_store.log.snapshot import Log, Snapshot
from mad_store.log.staging import Stage
from mad_store.schemas.errors import MadError, some
from mad_store.schemas.events import Event, RunStarted
from mad_store.schemas.tables import TABLES

Added = dict[str, Counter[str]]
"""Rows by run and table."""


def ingest(log: Log, events: Iterable[Event]) -> dict[str, bool]:
    """Store whole runs, all or none. Tells for each whether it is new. A stored one may gain labels."""
    before = log.snapshot()
    if any(entry.label for entry in before.manifest.journals):
        compaction.seal_abandoned(log.root)
        before = log.snapshot()
    stored = before.counts("runs")
    names: dict[str, None] = {}
    with Stage(log.root) as fresh, Stage(log.root) as again:
        for known, group in itertools.groupby(
            admission.stamped(events), key=lambda event: event.run in stored
        ):
            (again if known else fresh).add(_noting(group, names))
        repeated = {run for run in names if run in stored}
        clashes = Clashes()
        fresh.add(_new_labels(before, again.snapshot(), repeated, clashes))
        fresh.add(admission.new_tags(before, again.snapshot().events("amendments", repeated), repeated))
        staged = fresh.snapshot()
        clashes.update(admission.label_clashes([before, staged]))
        if clashes:
            way_out = "import it under another --name" if next(iter(clashes))[0] == "run" else "rename it"
            raise MadError(f"{clashes} Nothing was added. A name stands for one thing: {way_out}.")
        if grown := staged.runs():
            try:
                fresh.commit(_undisturbed(before, staged, grown, ("runs", "labels")))
            except Conflict:
                raise MadError(
                    f"Another process is storing a run among {some(names)}, or one of their labels. "
                    "Nothing was added. Run the command again when it has finished."
                ) from None
            compaction.tidy(log.root)
    return {run: run not in stored for run in names}


def _undisturbed(
    before: Snapshot, staged: Snapshot, runs: set[str], tables: Collection[str]
) -> Callable[[Manifest], Manifest]:
    """A commit's condition: no other process writes to these runs, or takes the names of the new labels."""
    unchanged = admission.unchanged(before, runs, tables)
    labels = [label for part in staged.parts["labels"] for label in part.labels]

    def check(current: Manifest) -> Manifest:
        journals = (*current.journals, *before.manifest.journals)
        if any(runs.intersection(entry.runs) for entry in journals if entry.label or "turns" in tables):
            raise Conflict
        return admission.check_labels(unchanged(current), labels)

    return check


def _noting(events: Iterable[Event], names: dict[str, None]) -> Iterator[Event]:
    for event in events:
        if isinstance(event, RunStarted):
            if event.run in names:
                raise MadError(
                    f'Two runs are called "{event.run}". Nothing was added. Give each its own name.'
                )
            names[event.run] = None
        yield event


def _new_labels(stored: Snapshot, given: Snapshot, runs: set[str], clashes: Clashes) -> Iterator[Event]:
    """Compare runs that are imported again with the stored ones, and yield the labels that those lack."""

    def differ(table: str, a: Event, b: Event) -> str | None:
        # A file states its confidences exactly, where an engine's vary with the batch.
        return agreement.difference(table, a, b, ("confidence",) if table == "turns" else ())

    for table in (*TRANSCRIPT, "parses", "labels"):
        for event, places in agreement.holders([stored, given], table, runs, clashes, differ):
            if len(places) == 1 and table in TRANSCRIPT:
                clashes.note(table, event, ONE_SIDED)
            elif table == "labels" and 0 not in places:
                yield event


class Union:
    """What other sides add to side 0 in some runs. With `partial`, they hold only some files of a store."""

    def __init__(self, sides: Sequence[Snapshot], runs: Collection[str], *, partial: bool = False) -> None:
        self.clashes = Clashes(admission.label_clashes(sides))
        self.added: Added = defaultdict(Counter)
        self.amendments = Amendments(sides, runs)
        self._sides, self._runs, self._partial = sides, runs, partial

    def events(self) -> Iterator[Event]:
        # An import has no shards, and every shard of a planned run poses all its problems.
        whole = {
            start.run: TRANSCRIPT if start.source else ("problems",) if start.planned else ()
            for side in self._sides
            for start in side.events("runs", self._runs)
        }
        for table in TABLES:
            # Of some files alone it is only known that they add nothing to a table that side 0 has whole.
            counts = [side.counts(table) for side in self._sides[: 1 if self._partial else None]]
            found = agreement.holders(self._sides, table, self._runs, self.clashes)
            for event, places in self._each_question_once(found) if table == "problems" else found:
                run = event.run
                if table in whole.get(run, ()) and any(
                    rows[run] and side not in places for side, rows in enumerate(counts)
                ):
                    self.clashes.note(table, event, ONE_SIDED)
                if table in TRANSCRIPT and not (self._partial and 0 in places):
                    self.amendments.note(run, places)
                if 0 not in places:
                    self.added[run][table] += 1
                    yield event

    def _each_question_once(self, found: Iterable[tuple[Any, set[int]]]) -> Iterator[tuple[Any, set[int]]]:
        """Runs are paired by problem key, so one key under two ids would count twice."""
        for _, group in itertools.groupby(found, key=lambda pair: pair[0].run):
            ids: dict[str, str] = {}
            for event, places in group:
                if (first := ids.setdefault(event.problem_key, event.problem)) != event.problem:
                    cause = f'it is the same question as problem "{first}" of the other'
                    self.clashes.note("problems", event, cause)
                yield event, places


def _copy(stage: Stage, source: Snapshot, runs: set[str]) -> None:
    for part in itertools.chain(*source.parts.values()):
        if runs.issuperset(part.runs) and part in source.manifest.parts:
            stage.add_file(part, source.open(part))
        elif not runs.isdisjoint(part.runs):
            stage.add_rows(part.table, parts.batches(part, source.open(part), runs))


def merge(log: Log, others: Sequence[Snapshot]) -> Added:
    """Add what other stores hold and this one lacks, all or nothing."""
    log.snapshot()  # A half-copied store is refused before anything is written to it.
    compaction.seal_abandoned(log.root)
    sides = [log.snapshot(), *others]
    copies = Counter(run for side in sides for run in side.runs())
    shared = {run for run, count in copies.items() if count > 1}
    union = Union(sides, shared)
    with Stage(log.root) as stage:
        stage.add(union.events())
        if union.clashes:
            name = next(iter(union.clashes))[1]
            raise MadError(
                f"{union.clashes}\nNothing was merged. A name stands for one thing: give the other store's a "
                f"new one with --rename {name}=NEW, or pass it over with --leave-out {name}."
            )
        stage.add(union.amendments.undone())
        for side in others:
            _copy(stage, side, side.runs() - shared)
            for table in TABLES:
                for run, count in side.counts(table).items():
                    union.added[run][table] += 0 if run in shared else count
        if grown := {run for run, rows in union.added.items() if rows.total()}:
            try:
                stage.commit(_undisturbed(sides[0], stage.snapshot(), grown, TABLES))
            except Conflict:
                raise MadError(
                    f"Another process is writing to a run among {some(grown)}, or one of their labels. "
                    "Nothing was added. Merge when it has finished."
                ) from None
            union.amendments.tell()
            compaction.tidy(log.root)
    return union.added
