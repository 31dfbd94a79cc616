"""A store as it would be with some runs, readings, labels or judges renamed or left out."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from mad_store.log import parts
from mad_store.log.agreement import NAMED, Name
from mad_store.log.snapshot import Snapshot
from mad_store.schemas.tables import from_arrow, schema, to_arrow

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
