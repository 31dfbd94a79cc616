"""A run as it was exported, under the table's name for it and with any columns that were added or edited."""

from collections.abc import Iterator

from msgspec.structs import replace

from mad_store.generators.importers import records
from mad_store.generators.importers.builder import label
from mad_store.generators.importers.labels import Labels, shows
from mad_store.generators.importers.rows import read_other
from mad_store.generators.importers.survey import Survey
from mad_store.generators.inputs import cells
from mad_store.generators.recording.events import tag_run
from mad_store.schemas.events import Event, RunAmended


def restore(run: Survey, record: records.RunRecord, labels: Labels) -> Iterator[Event]:
    source, start = run.source, record.start
    if source.protocol or source.task or source.kind or source.models or source.personas:
        source.notes.warn(
            "restored {n run} as exported, so --protocol, --task, --kind, --model and --persona are not used."
        )
    if cells.label(start.run) != run.name:
        start = replace(start, run=run.name)
    lent = any(seat.source_run for seat in start.seats)
    if lent and not source.assembled(start.run):  # Away from its lenders, an ensemble holds its own turns.
        lent = False
        seats = (replace(seat, source_run=None, source_agent=None, source_round=None) for seat in start.seats)
        start = replace(start, seats=tuple(seats))
    yield start
    yield from (replace(problem, run=start.run) for problem in record.untouched)
    ours = {*record.derived, *record.labels, "step"}
    meta = run.meta_columns(ignore=ours)
    added = run.varied - meta - ours
    labels.declare(added)
    shown = {*run.constant, *run.varied}.intersection(record.labels)
    for rows in run.rows:
        more = {name: rows[0].others[name] for name in sorted(meta & rows[0].others.keys())}
        for row, found in zip(rows, records.read(rows, start), strict=True):
            if found.problem:
                yield replace(found.problem, meta=found.problem.meta | more)
            if lent:
                continue
            yield found.turn
            yield from found.attached
            values = labels.of(row, added | shown) if added or shown else {}
            for stored in found.labels:
                if stored.name not in shown or shows(row.others.get(stored.name), stored):
                    values.pop(stored.name, None)
                    yield stored
            yield from (label(found.turn, name, value, source) for name, value in values.items())
    tagged = {name: read_other(value) for name, value in record.tags.items()}
    edited = {
        name: text
        for name, text in run.constant.items()
        if name not in ours and run.may_tag(name) and text != tagged.get(name)
    }
    yield from tag_run(start.run, {**record.tags, **edited, **source.tags})
    if record.parser:
        yield RunAmended(run=start.run, kind="reparsed", value=record.parser)
    if record.finished:
        yield RunAmended(run=start.run, kind="finished")
