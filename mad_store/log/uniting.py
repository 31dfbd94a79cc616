"""Making one history of the two that a store holds after one copy was put over another."""

import itertools
import logging
import operator
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from mad_store.log import (
    admission,
    agreement,
    compaction,
    divergence,
    journal,
    manifest,
    parts,
    renaming,
    snapshot,
    strays,
)
from mad_store.log.agreement import Clashes, Name
from mad_store.log.manifest import Conflict, Manifest
from mad_store.log.merging import Added, Union
from mad_store.log.snapshot import Snapshot
from mad_store.log.staging import Stage
from mad_store.schemas.errors import DamageError, MadError, some
from mad_store.schemas.events import Event
from mad_store.schemas.tables import TABLES

logger = logging.getLogger(__name__)

_ATTEMPTS = 8
_place = operator.attrgetter("round", "agent", "step")


def unite(root: Path) -> Added:
    """Take in what the unlisted files hold. Where a name stands for two things, theirs gets a new one."""
    survey = strays.survey(root)
    if not (needed := divergence.needed(root, survey.unknown()) if survey.unknown() else {}):
        return {}
    sizes = {name: size for name, size in survey.unlisted.items() if name not in survey.markers}
    found = divergence.opened(root, sizes)
    # The manifest may list a journal as open whose writer went on in the other copy.
    runs = {run for runs, _ in needed.values() for run in runs}
    journals = {entry.name for entry in survey.manifest.journals if runs.intersection(entry.runs)}
    listed = survey.manifest
    if journals:
        listed = manifest.commit(root, lambda current: compaction.closing(current, journals))
    live = divergence.present(root, listed)
    lost = snapshot.absent(root, listed).keys()
    changes: dict[Name, str] = {}
    for _ in range(_ATTEMPTS):
        with Stage(root) as stage:
            side = renaming.changed(_completed(found, live, changes), changes) if changes else found
            union = Union([live, side], side.runs(), partial=True)
            stage.add(union.events())
            broken = {run for part in listed.parts if part.name in lost for run in part.runs}
            clashes = Clashes(
                (name, cause)
                for name, cause in union.clashes.items()
                if not (name[1] in broken and agreement.ONE_SIDED in cause)
            )
            if clashes:
                changes |= _successors(clashes, changes, renaming.names(found))
                continue
            _check_whole(root, listed, live, union.added)
            _note_readings(union, live, side)
            stage.add(union.amendments.undone())
            unchanged = admission.unchanged(Snapshot(root, listed, (), {}), side.runs(), TABLES)
            try:
                stage.commit(
                    lambda current: strays.superseding(unchanged(current), sizes),  # noqa: B023
                    replacing=dict.fromkeys(lost, 0),
                )
            except Conflict:
                raise MadError(f"Another process is writing to {root}. Merge when it has finished.") from None
        for (kind, old), new in changes.items():
            logger.warning('The two histories differ on the %s "%s". One is now "%s".', kind, old, new)
        union.amendments.tell()
        compaction.seal(root, journals)
        compaction.tidy(root)
        return union.added
    raise DamageError(f"{clashes}\n{root} holds more than two histories. Merge the copies into a new store.")


def _successors(clashes: Clashes, changes: dict[Name, str], taken: set[Name]) -> dict[Name, str]:
    """The next name for each that clashes. An earlier uniting may have given it to the same thing."""
    originals = {(kind, new): old for (kind, old), new in changes.items()}
    successors = {}
    for kind, name in clashes:
        old = originals.get((kind, name), name)
        first = int(name[len(old) + 1 :] or 1) + 1
        free = (f"{old}{'_' if kind == 'label' else '-'}{number}" for number in itertools.count(first))
        successors[kind, old] = next(new for new in free if (kind, new) not in taken)
    return successors


def _completed(found: Snapshot, live: Snapshot, changes: dict[Name, str]) -> Snapshot:
    """The unlisted files, and what the runs that go their own way had before the copies parted."""
    runs = [run for kind, run in changes if kind == "run"]
    events = (event for run in runs for event in _inheritance(found, live, run))
    encoded = parts.in_memory(journal.by_table(events))
    held = found.held | {part.name: content for part, content in encoded}
    # First, so that a turn which both hold is taken with its origin.
    listed = [*(part for part, _ in encoded), *itertools.chain(*found.parts.values())]
    return Snapshot(found.root, found.manifest, listed, held)


def _inheritance(found: Snapshot, live: Snapshot, run: str) -> Iterator[Event]:
    """The listed events that fit the other history of a run. None if that is another run altogether."""
    clashes = Clashes()
    for table in ("runs", "problems"):
        list(agreement.holders([live, found], table, [run], clashes))
    starts = list(live.events("runs", [run]))
    if clashes or not starts or starts[0].source:
        return
    yield from starts
    yield from live.events("problems", [run])
    yield from (event for event in live.events("amendments", [run]) if event.kind == "tagged")
    theirs = {(turn.problem, _place(turn)): turn for turn in found.events("turns", [run])}
    parted = set()
    for problem, group in itertools.groupby(live.events("turns", [run]), key=lambda turn: turn.problem):
        turns = {_place(turn): turn for turn in group}
        apart = {
            at
            for at, turn in turns.items()
            if agreement.difference("turns", turn, theirs.get((problem, at), turn))
        }
        while heard := {
            at for at in turns.keys() - apart if apart.intersection(map(_place, turns[at].saw or ()))
        }:
            apart |= heard
        if apart:
            parted.add(problem)
        yield from (replace(turns[at], origin=turns[at].origin or run) for at in turns.keys() - apart)
    yield from (ending for ending in live.events("endings", [run]) if ending.problem not in parted)


def _check_whole(root: Path, listed: Manifest, live: Snapshot, added: Added) -> None:
    """Refuse the files of a copy that stopped half-way."""
    expected = Snapshot(root, listed, listed.parts, {})
    short = set()
    for table in TABLES:
        rows = live.counts(table) + Counter({run: counts[table] for run, counts in added.items()})
        short |= set(expected.counts(table) - rows)
        if table in ("runs", "problems"):
            short |= {
                run for run, counts in added.items() if not rows[run] and (table == "runs" or counts["turns"])
            }
    if short:
        raise DamageError(f"{root} lacks files of {some(short)}. Copy it again, and then merge.")


def _note_readings(union: Union, live: Snapshot, side: Snapshot) -> None:
    """A reading of the other history covers only the turns that it had."""
    turns = live.counts("turns")
    for run, (parses,) in side.by_run(["parses"], side.counts("parses").keys() & turns.keys()):
        if max(Counter(parse.parser for parse in parses).values()) < turns[run]:
            union.amendments.note(run, {0})
