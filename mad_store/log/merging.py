"""Taking in whole runs, from an importer or from other stores."""

import heapq
import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from mad_store.log import admission, compaction, parts
from mad_store.log.lives import Lives
from mad_store.log.manifest import Conflict, Manifest
from mad_store.log.snapshot import Log, Snapshot
from mad_store.log.staging import Stage
from mad_store.schemas.errors import MadError, some
from mad_store.schemas.events import Event, RunStarted
from mad_store.schemas.tables import TABLES

# Two events with one key are the same fact if these agree. Timings and our own parse need not.
_CONTENT = {
    "runs": ("task", "protocol", "agents", "rounds"),
    "amendments": ("value",),
    "problems": ("problem_key", "gold", "reference", "meta"),
    "turns": (
        *("completion", "reasoning", "prompt_hash", "model", "persona", "temperature"),
        *("finish_reason", "overflow", "prompt_tokens", "completion_tokens", "ballot", "edited"),
    ),
    "endings": ("round",),
    "parses": ("answer",),
    "labels": ("number", "text"),
    "verdicts": ("claim", "label"),
}
_TRANSCRIPT = ("runs", "problems", "turns")
_ONE_SIDED = "only one of the two runs of this name has it"


def _refusal(event: Any, table: str, cause: str) -> MadError:
    place = "".join(f", {name} {getattr(event, name)!r}" for name in TABLES[table].key[1:])
    return MadError(
        f'Run "{event.run}"{place}: {cause}. Nothing was added. '
        "A name stands for one transcript: import the other under another --name, or leave it out."
    )


def _files(snapshot: Snapshot, table: str) -> defaultdict[str, set[object]]:
    found: defaultdict[str, set[object]] = defaultdict(set)
    for part in snapshot.parts[table]:
        for run in part.runs:
            found[run].add(part.segments)
    return found


def _agree(a: object, b: object) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):  # Whether a column is meta depends on the file around it.
        return all(a[key] == b[key] for key in a.keys() & b.keys())
    return a == b


def _holders(
    sides: Sequence[Snapshot], table: str, runs: Collection[str], also: Sequence[str] = ()
) -> Iterator[tuple[Any, set[int]]]:
    """Each distinct event of these runs, and which sides hold it. Two contents under one key are refused."""
    files = [_files(side, table) for side in sides]
    # A run that sits in identical files on every side needs no reading.
    runs = [run for run in runs if any(found[run] != files[0][run] for found in files)]
    key = operator.attrgetter(*TABLES[table].key)
    streams = [zip(side.events(table, runs), itertools.repeat(place)) for place, side in enumerate(sides)]
    merged = heapq.merge(*streams, key=lambda pair: key(pair[0]))
    for _, group in itertools.groupby(merged, key=lambda pair: key(pair[0])):
        events, places = zip(*group, strict=True)
        for other, name in itertools.product(events[1:], (*_CONTENT[table], *also)):
            if not _agree(getattr(other, name), getattr(events[0], name)):
                raise _refusal(other, table, f"the {name} differs between the two runs of this name")
        yield events[0], set(places)


def _copy(stage: Stage, source: Snapshot, runs: set[str]) -> None:
    for part in itertools.chain(*source.parts.values()):
        if runs.issuperset(part.runs) and part in source.manifest.parts:
            stage.add_file(part, source.open(part))
        elif not runs.isdisjoint(part.runs):
            stage.add_rows(part.table, parts.batches(part, source.open(part), runs))


def ingest(log: Log, events: Iterable[Event]) -> dict[str, bool]:
    """Store whole runs, all or none. Tells for each whether it is new."""
    before = log.snapshot()
    stored = before.counts("runs")
    names: dict[str, None] = {}
    with Stage(log.root) as fresh, Stage(log.root) as again:
        for known, group in itertools.groupby(
            admission.stamped(events), key=lambda event: event.run in stored
        ):
            (again if known else fresh).add(_noting(group, names))
        repeated = {run for run in names if run in stored}
        _check_repeats(before, again.snapshot(), repeated)
        tags = list(admission.new_tags(before, again.snapshot().events("amendments", repeated), repeated))
        fresh.add(tags)
        if tags or len(repeated) < len(names):
            try:
                fresh.commit(admission.unchanged(before, names.keys() - repeated, ("runs",)))
            except Conflict:
                raise MadError(
                    f"Another process has just stored a run among {some(names)}. Nothing was added. "
                    "Run the command again."
                ) from None
            compaction.tidy(log.root)
    return {run: run not in stored for run in names}


def _noting(events: Iterable[Event], names: dict[str, None]) -> Iterator[Event]:
    for event in events:
        if isinstance(event, RunStarted):
            if event.run in names:
                raise MadError(
                    f'Two runs are called "{event.run}". Nothing was added. Give each its own name.'
                )
            names[event.run] = None
        yield event


def _check_repeats(stored: Snapshot, given: Snapshot, runs: set[str]) -> None:
    for table in (*_TRANSCRIPT, "parses"):
        # A file states its confidences exactly, where an engine's vary with the batch.
        also = ("confidence",) if table == "turns" else ()
        for event, places in _holders([stored, given], table, runs, also):
            if len(places) == 1 and table in _TRANSCRIPT:
                raise _refusal(event, table, _ONE_SIDED)


def merge(log: Log, others: Sequence[Snapshot]) -> dict[str, Counter[str]]:
    """Add what other stores hold and this one lacks, all or nothing. Counts the rows by run and table."""
    log.snapshot()  # A half-copied store is refused before anything is written to it.
    compaction.seal_abandoned(log.root)
    sides = [log.snapshot(), *others]
    held = [set(side.counts("runs")) for side in sides]
    copies = Counter(run for runs in held for run in runs)
    shared = {run for run, count in copies.items() if count > 1}
    added: dict[str, Counter[str]] = {run: Counter() for run in sorted(set().union(*held[1:]))}
    whole = _check_shared(sides, shared)
    lives = Lives(sides, shared)

    def lacking(table: str) -> Iterator[Event]:
        holders = _holders(sides, table, shared)
        for event, places in _each_question_once(holders) if table == "problems" else holders:
            if table in whole[event.run] and len(places) < copies[event.run]:
                raise _refusal(event, table, _ONE_SIDED)
            if table in _TRANSCRIPT:
                lives.note(event.run, places)
            if 0 not in places:
                added[event.run][table] += 1
                yield event

    with Stage(log.root) as stage:
        for table in TABLES:
            stage.add(lacking(table))
        stage.add(lives.undone())
        for side, runs in zip(others, held[1:], strict=True):
            _copy(stage, side, runs - shared)
            for table in TABLES:
                for run, count in side.counts(table).items():
                    added[run][table] += 0 if run in shared else count
        grown = {run for run, rows in added.items() if rows.total()}
        unchanged = admission.unchanged(sides[0], grown, TABLES)

        def check(current: Manifest) -> Manifest:
            if any(
                grown.intersection(entry.runs) for entry in (*current.journals, *sides[0].manifest.journals)
            ):
                raise Conflict
            return unchanged(current)

        if grown:
            try:
                stage.commit(check)
            except Conflict:
                raise MadError(
                    f"Another process is writing to a run among {some(grown)}. Nothing was added. "
                    "Merge when it has finished."
                ) from None
            lives.tell()
            compaction.tidy(log.root)
    return added


def _each_question_once(holders: Iterable[tuple[Any, set[int]]]) -> Iterator[tuple[Any, set[int]]]:
    """Runs are paired by problem key, so one key under two ids would count twice."""
    for _, group in itertools.groupby(holders, key=lambda pair: pair[0].run):
        ids: dict[str, str] = {}
        for event, places in group:
            if (first := ids.setdefault(event.problem_key, event.problem)) != event.problem:
                raise _refusal(
                    event, "problems", f'it is the same question as problem "{first}" of the other'
                )
            yield event, places


def _check_shared(sides: Sequence[Snapshot], shared: set[str]) -> dict[str, Sequence[str]]:
    """Check that runs of one name have the same settings. Returns the tables that every copy holds whole."""
    first: dict[str, RunStarted] = {}
    for start in itertools.chain(*(side.events("runs", shared) for side in sides)):
        admission.check_settings(first.setdefault(start.run, start), start, "Nothing was merged.")
    # An import has no shards, and every shard of a planned run poses all its problems.
    return {
        run: _TRANSCRIPT if start.source else ("problems",) if start.planned else ()
        for run, start in first.items()
    }
