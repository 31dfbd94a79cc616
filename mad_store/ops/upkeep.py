"""Upkeep: tags, retractions, verification, compaction and merging."""

from __future__ import annotations

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mad_store.db.handle import Handle, Selectors
from mad_store.generators.recording.events import tag_run
from mad_store.log import compaction, manifest, merging, renaming, uniting, verification
from mad_store.log.snapshot import Log
from mad_store.schemas.errors import MadError, near
from mad_store.schemas.events import Event, RunAmended
from mad_store.schemas.functions import several

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)


def tag(
    handle: Handle, runs: Selectors, tags: Mapping[str, object] | None, *, remove: Sequence[str]
) -> Table:
    remove = several(remove)
    if not (tags or remove) or set(remove) & set(tags or ()):
        raise MadError("Give tags to set, as in `mad tag RUN --tag arm=debate`, or other tags to --remove.")
    if runs is not None and not runs:
        raise MadError('Name the runs to tag, or "*" for all.')
    scope = handle.scope(runs)
    known = {key for row in handle.rows(scope.runs.select("tags")) for key in row["tags"]}
    for key in set(remove) - known:
        raise MadError(f'None of these runs has a tag "{key}". Their tags: {near(key, known) or "none"}.')
    events: list[Event] = [event for run in scope.names for event in tag_run(run, tags or {})]
    events += (
        RunAmended(run=run, kind="tagged", key=key, value=None) for run in scope.names for key in remove
    )
    handle.amend(events)
    return handle.scope(scope.names).runs.select("run", "tags").order_by("run")


def retract(handle: Handle, runs: Selectors, *, reason: str, undo: bool) -> Table:
    if runs:
        names = handle.matching_runs(runs, retracted=undo)
        handle.amend(RunAmended(run=run, kind="retracted", value=None if undo else reason) for run in names)
    elif undo or reason:
        raise MadError("Name the runs. `mad retract` alone lists those that are retracted.")
    every = handle.source.every_run
    return every.filter(every.retracted.notnull()).select("run", reason="retracted").order_by("run")


def verify(handle: Handle) -> Table:
    faults = [fault._asdict() for fault in verification.verify(handle.log)]
    # On a connection of its own, since one that has queried the store rereads it before every result.
    return Handle(handle.path).table(faults, {"file": "string", "runs": "array<string>", "fault": "string"})


def compact(handle: Handle) -> Table:
    before = handle.log.existing().manifest
    compaction.compact(handle.path, force=True)
    states = {"before": before, "after": handle.log.existing().manifest}
    return handle.table(
        [
            {
                "state": state,
                "files": len(listed.parts),
                "bytes": sum(part.size for part in listed.parts),
                "journals": len(listed.journals),
            }
            for state, listed in states.items()
        ]
    )


def merge(
    handle: Handle,
    *others: str | os.PathLike[str],
    rename: Mapping[str, str] | None = None,
    leave_out: str | Sequence[str] = (),
) -> Table:
    if (rename or leave_out) and not others:
        raise MadError("--rename and --leave-out apply to other stores. Name one, as in `mad merge OTHER`.")
    stores = [Log(manifest.locate(other)).existing() for other in others]
    stores = renaming.adapted(stores, rename or {}, several(leave_out))
    added = defaultdict(Counter, uniting.unite(handle.path))
    if not (others or added):
        handle.log.existing()
        logger.info("The store holds one history. To add another store, name it.")
    for run, counts in merging.merge(handle.log, stores).items() if stores else ():
        added[run] += counts
    counted = ("problems", "turns", "labels", "verdicts")
    rows = [
        {"run": run, "new": bool(rows["runs"]), **{f"{table}_added": rows[table] for table in counted}}
        for run, rows in sorted(added.items())
    ]
    return handle.table(
        rows, {"run": "string", "new": "bool", **{f"{table}_added": "int" for table in counted}}
    )


def example(handle: Handle, name: str) -> Table:
    stores = {store.stem: store for store in Path(__file__).parents[1].glob("examples/*.mad")}
    if name.lower() not in stores:
        raise MadError(f'There is no example "{name}". Choose one of: {", ".join(sorted(stores))}.')
    return merge(handle, stores[name.lower()])
