"""What may enter a store: one meaning per run name, and each key once."""

import itertools
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from mad_store.log import compaction
from mad_store.log.manifest import Conflict, Label, Manifest
from mad_store.log.snapshot import Log, Snapshot
from mad_store.log.staging import Stage
from mad_store.log.writer import Writer
from mad_store.schemas import identity
from mad_store.schemas.columns import NO_TAGS, label_name_fault
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event, ProblemPosed, RunAmended, RunStarted, TurnParsed
from mad_store.schemas.golds import same_gold


def check_settings(
    stored: RunStarted, new: RunStarted, way_out: str = "Give this run another --name."
) -> None:
    """Refuse other settings under a stored run's name. The engine may change between resumes."""
    lines = [
        f"\n  {key}: {old!r:.70} is stored, {now!r:.70} was given"
        for key, old, now in identity.differences(stored, new)
    ]
    if lines:
        more = f"\n  and {len(lines) - 8} more" if len(lines) > 8 else ""
        raise MadError(f'Run "{new.run}" exists with other settings:{"".join(lines[:8])}{more}\n{way_out}')


def check_starts(snapshot: Snapshot, events: Sequence[Event]) -> set[str]:
    """Check the settings and problems of the runs that exist already, and return their names."""
    starts = {event.run: event for event in events if isinstance(event, RunStarted)}
    known = starts.keys() & snapshot.counts("runs").keys()
    for stored in snapshot.events("runs", known):
        check_settings(stored, starts[stored.run])
    posed = {(event.run, event.problem): event for event in events if isinstance(event, ProblemPosed)}
    for old in snapshot.events("problems", known.intersection(run for run, _ in posed)):
        new = posed.get((old.run, old.problem))
        kept = new and same_gold((old.gold, old.gold_text), (new.gold, new.gold_text))
        if not (new and kept) or (new.problem_key, new.position) != (old.problem_key, old.position):
            raise MadError(
                f'Run "{old.run}" exists with other problems: problem "{old.problem}" changed or is gone. '
                "Restore the task's file, or give this run another --name."
            )
    for (run, kind, _), state in standing(snapshot, known).items():
        if kind == "retracted" and state.value is not None:
            raise MadError(f'Run "{run}" is retracted. Use another --name, or `mad retract --undo` it.')
    return known


def standing(snapshot: Snapshot, runs: Iterable[str]) -> dict[tuple[str, str, str], RunAmended]:
    """The latest amendment of each run, kind and key."""
    return {(event.run, event.kind, event.key): event for event in snapshot.events("amendments", runs)}


def stamped(events: Iterable[Event], after: Iterable[RunAmended] = ()) -> Iterator[Event]:
    """Give amendments their time, later than those before even where clocks disagree."""
    clock = itertools.count(max([time.time_ns() // 1000, *(event.at + 1 for event in after)]))
    for event in events:
        if isinstance(event, RunAmended):
            if not _is_text(event.key) or not _is_text(event.value or ""):
                raise MadError(f"{event.key!r}={event.value!r} cannot be stored: it is not UTF-8 text.")
            if event.kind == "tagged" and event.value is not None:
                _check_tag(event.key)
            event = replace(event, at=next(clock))
        yield event


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value == value.encode(errors="replace").decode()


def _check_tag(key: str) -> None:
    if key.lower() in NO_TAGS:
        raise MadError(f'A tag cannot be called "{key}", which is a column of `runs`. Choose another name.')
    if not key or key != key.strip() or "=" in key or "," in key:
        raise MadError(
            f'A tag cannot be called "{key}": a selector needs a name without "=", "," or outer spaces.'
        )


def label_clashes(sides: Iterable[Snapshot], *more: Label) -> Iterator[tuple[tuple[str, str], str]]:
    """A label is one column, so its name has one spelling, one type and one labeller in a whole store."""
    seen: dict[tuple[str, str], object] = {}
    stored = (label for side in sides for part in side.parts["labels"] for label in part.labels)
    for label in itertools.chain(stored, more):
        if fault := label_name_fault(label.name):
            yield ("label", label.name), f"A label cannot be called {label.name!r}: {fault}."
        for aspect in ("name", "labeller", "type"):
            value = getattr(label, aspect)
            if value and (first := seen.setdefault((label.name.lower(), aspect), value)) != value:
                yield ("label", label.name), f'Label "{label.name}" has the {aspect} {first}, not {value}.'
                break


def check_labels(current: Manifest, new: Sequence[Label]) -> Manifest:
    """A commit's condition: no other process has given the names of these labels another meaning."""
    names = {label.name.lower() for label in new}
    rivals = (label for label in current.labels() if label.name.lower() in names)
    for _, cause in label_clashes((), *rivals, *new):
        raise Conflict(cause)
    return current


def new_tags(snapshot: Snapshot, events: Iterable[Event], runs: Collection[str]) -> Iterator[Event]:
    """The tags that these stored runs never had. Repeating a command must not undo a later `mad tag`."""
    history = list(snapshot.events("amendments", runs))
    had = {replace(event, at=0) for event in history}
    tags = (event for event in events if isinstance(event, RunAmended) and event.kind == "tagged")
    return stamped((tag for tag in tags if tag.run in runs and replace(tag, at=0) not in had), history)


def unchanged(
    snapshot: Snapshot, runs: Collection[str], tables: Collection[str]
) -> Callable[[Manifest], Manifest]:
    """A commit's condition: nobody has sealed rows of these runs into these tables since the snapshot."""

    def rows(listed: Manifest) -> int:
        parts = (part for part in listed.parts if part.table in tables)
        return sum(part.runs[run] for part in parts for run in part.runs.keys() & runs)

    def check(current: Manifest) -> Manifest:
        if rows(current) != rows(snapshot.manifest):
            raise Conflict
        return current

    return check


def open_writer(
    log: Log, events: Sequence[Event], runs: Sequence[str], scope: str, shard: tuple[int, int]
) -> Writer:
    """Record the starts, problems and tags of the runs that are new, and claim `runs`."""
    while True:
        snapshot = log.snapshot({event.run for event in events})
        known = check_starts(snapshot, events)
        new = [event for event in events if event.run not in known]
        tags = list(new_tags(snapshot, events, known))
        try:
            with Stage(log.root) as stage:
                stage.add([*stamped(new), *tags])
                condition = unchanged(
                    snapshot, {event.run for event in (*new, *tags)}, ("runs", "amendments")
                )
                return Writer(stage, condition, runs, scope, shard)
        except Conflict:
            continue


def open_labeller(log: Log, label: Label, runs: Sequence[str], shard: tuple[int, int]) -> Writer:
    """Claim `runs` for a label, and its name in the whole store."""
    compaction.seal_abandoned(log.root)
    try:
        with Stage(log.root) as stage:
            check = partial(check_labels, new=[label])
            return Writer(stage, check, runs, f"label:{label.name}", shard, label)
    except Conflict as clash:
        raise MadError(f"{clash} A name stands for one set of values: give these another --name.") from None


def amend(log: Log, events: Iterable[Event]) -> None:
    """Add amendments and readings to stored runs, all or none."""
    readings: set[tuple[str, str]] = set()
    amendments: list[RunAmended] = []

    def parses() -> Iterator[Event]:
        for event in events:
            if isinstance(event, TurnParsed):
                readings.add((event.run, event.parser))
                yield event
            elif isinstance(event, RunAmended):
                amendments.append(event)

    snapshot = log.existing()
    with Stage(log.root) as stage:
        stage.add(parses())
        reread = {run for run, _ in readings}
        for old in snapshot.events("parses", reread):
            if (old.run, old.parser) in readings:
                raise MadError(
                    f'Run "{old.run}" already has a reading called "{old.parser}". Choose another name.'
                )
        latest = standing(snapshot, {event.run for event in amendments})
        states = {key: event.value for key, event in latest.items()}
        changes = [
            event for event in amendments if states.get((event.run, event.kind, event.key)) != event.value
        ]
        if not (changes or readings):
            return
        stage.add(stamped(changes, latest.values()))
        try:
            stage.commit(unchanged(snapshot, reread, ("parses",)))
        except Conflict:
            raise MadError("Another process reparsed these runs meanwhile. Run the command again.") from None
    compaction.tidy(log.root)
