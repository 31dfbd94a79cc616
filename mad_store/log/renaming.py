"""A store as it would be with some runs, readings, labels or judges renamed or left out."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from mad_store.log import parts
from mad_store.log.agreement import NAMED, Name
from mad_store.log.snapshot import Snapshot
from mad_store.schemas.columns import label_name_fault
from mad_store.schemas.errors import MadError, near, some
from mad_store.schemas.tables import from_arrow, schema, to_arrow

logger = logging.getLogger(__name__)

Changes = Mapping[Name, str | None]
"""Each name's successor, or None to leave it out."""

_REFERENCES = ("origin", "source_run", "parent")  # The fields that name another run.


def names(side: Snapshot) -> set[Name]:
    found = {("run", run) for run in side.runs()}
    for table, (field, kind) in NAMED.items():
        for part in side.parts[table]:
            found.update((kind, name) for name in parts.distinct(side.open(part), field))
    return found


def _of(changes: Changes, kind: str) -> dict[str, str | None]:
    return {old: new for (one, old), new in changes.items() if one == kind}


def _mapped(rows: pa.Table, column: str, successors: Mapping[str, str | None]) -> pa.Table:
    places = pc.index_in(rows[column], pa.array(list(successors), pa.string()))
    new = pa.array(list(successors.values()), pa.string()).take(places)
    values = pc.if_else(places.is_null(), rows[column], new)
    return rows.set_column(rows.column_names.index(column), column, values)


def _following(event: Any, runs: Mapping[str, str]) -> Any:
    fields: dict[str, Any] = {field: getattr(event, field, None) for field in _REFERENCES}
    return replace(event, **{field: runs[old] for field, old in fields.items() if old in runs})


def _rows(table: str, rows: pa.Table, changes: Changes) -> pa.Table:
    runs, readings = _of(changes, "run"), _of(changes, "reading")
    # What came from a run that is left out must not seem to come from another of that name.
    sources = {old: new or f"{old} (left out)" for old, new in runs.items()}

    def amended(events: list[Any]) -> Iterator[Any]:
        for event in events:
            if event.kind != "reparsed" or event.value not in readings:
                yield event
            elif readings[event.value]:
                yield replace(event, value=readings[event.value])

    if table == "runs":
        starts = [
            replace(_following(start, sources), seats=tuple(_following(one, sources) for one in start.seats))
            for start in from_arrow(table, rows)
        ]
        rows = to_arrow(table, starts)
    elif table == "amendments":
        rows = to_arrow(table, list(amended(from_arrow(table, rows))))
    elif table == "turns":
        # A turn whose origin is its run's name was copied from the run that keeps that name.
        copied = pc.equal(rows["origin"], rows["run"]).fill_null(False)
        rows = pa.concat_tables(
            [rows.filter(copied), _mapped(rows.filter(pc.invert(copied)), "origin", sources)]
        )
    for field, kind in (("run", "run"), *([NAMED[table]] if table in NAMED else [])):
        rows = _mapped(rows, field, _of(changes, kind))
        rows = rows.filter(rows[field].is_valid())
    return rows


def changed(side: Snapshot, changes: Changes) -> Snapshot:
    """The parts that change are held in memory, and the others stay where they are."""
    runs = _of(changes, "run").keys()
    kept, held = [], dict(side.held)
    for part in (part for listed in side.parts.values() for part in listed):
        # Turns and problems are the bulk of a store, and most name no run that changes.
        bulky = part.table in ("turns", "problems") and runs.isdisjoint(part.runs)
        if bulky and (part.table == "problems" or runs.isdisjoint(parts.distinct(side.open(part), "origin"))):
            kept.append(part)
            continue
        old = pa.Table.from_batches(parts.batches(part, side.open(part)), schema(part.table))
        if len(rows := _rows(part.table, old, changes)):
            new, content = parts.encode(part.table, rows)
            kept.append(new)
            held[new.name] = content.to_pybytes()
    return Snapshot(side.root, side.manifest, kept, held)


def adapted(
    others: Sequence[Snapshot], rename: Mapping[str, str], leave_out: Collection[str]
) -> list[Snapshot]:
    """Other stores with runs, readings, labels or judges renamed or left out, as the user asked."""
    if not (rename or leave_out):
        return list(others)
    held = [names(side) for side in others]
    known = {name for own in held for _, name in own}
    for name in {*rename, *leave_out} - known:
        raise MadError(
            f'The other stores have no run, label, reading or judge "{name}": {near(name, known)}.'
        )
    for name in rename.keys() & leave_out:
        raise MadError(f'"{name}" cannot be both renamed and left out.')
    asked = {**rename, **dict.fromkeys(leave_out)}
    sides = []
    for side, own in zip(others, held, strict=True):
        changes = {(kind, name): asked[name] for kind, name in own if name in asked}
        after = Counter((kind, changes.get((kind, name), name)) for kind, name in own)
        for (kind, old), new in changes.items():
            if new is not None and (fault := "it has one" if after[kind, new] > 1 else _fault(kind, new)):
                raise MadError(f'The {kind} "{old}" of {side.root} cannot be called {new!r}: {fault}.')
        for start in side.events("runs", side.runs()):
            lenders = {seat.source_run for seat in start.seats if seat.source_run in leave_out}
            if lenders and start.run not in leave_out:
                changes["run", start.run] = None
                logger.warning("Left out %s too: it is assembled from %s.", start.run, some(lenders))
        sides.append(changed(side, changes) if changes else side)
    return sides


def _fault(kind: str, name: str) -> str | None:
    if kind == "label":
        return label_name_fault(name)
    return None if name and name == name.strip() and name.isprintable() else "that is blank or not plain text"
