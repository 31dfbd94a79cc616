"""Writing runs to a file."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from mad_store.db.handle import Handle, Selectors
from mad_store.generators.importers import export_du, export_turns
from mad_store.generators.importers.export_turns import StoredRun
from mad_store.generators.importers.records import RunRecord
from mad_store.log.files import is_store
from mad_store.schemas.errors import MadError, some
from mad_store.schemas.events import ProblemPosed, RunStarted, TurnLabelled, TurnTaken

logger = logging.getLogger(__name__)


def export(handle: Handle, runs: Selectors, *, output: str | os.PathLike[str], to: str, force: bool) -> Path:
    path = Path(output).expanduser()
    write = export_turns.WRITERS.get(path.suffix.lower())
    if to not in ("turns", "du"):
        raise MadError(f'--to takes turns or du, not "{to}".')
    if to == "turns" and write is None:
        raise MadError(f"{path}: end a turns table's name in .parquet, .jsonl or .csv, or use --to du.")
    scope = handle.scope(runs)
    listed = scope.runs.select("run", "tags", "parser", "turns", "planned_turns", "assembled")
    rows = {row["run"]: row for row in handle.rows(listed)}
    if bare := [run for run in scope.names if not rows[run]["turns"]]:
        logger.warning("Left out %s, with no turns yet.", some(bare))
    if not (rows := {run: rows[run] for run in scope.names if rows[run]["turns"]}):
        raise MadError("There are no turns to export. `mad runs` lists the runs.")
    if to == "du" and len(rows) > 1:
        raise MadError(f"Du et al.'s JSON holds one run, not {len(rows):,}. Name one of {some(rows)}.")
    stored = _stored_runs(handle, rows)
    with _replacing(path, force=force) as file:
        if to == "du":
            export_du.write_du(file, next(stored))
        elif write:
            meta = scope.problems.select(name=scope.problems.meta.keys().unnest()).distinct()
            tags = (tag for row in rows.values() for tag in row["tags"] or ())
            holders = {one for run in rows for one in scope.facts[run].lenders or [run]}
            labels = [label for label in handle.log.snapshot().labels.values() if holders & label.runs.keys()]
            texts = [label.name for label in labels if label.type == "text"]
            further = export_turns.further_columns(
                [*tags, *(row["name"] for row in handle.rows(meta)), *texts], (label.name for label in labels)
            )
            write(file, (table for run in stored for table in export_turns.tables(run, further)), further)
    if judged := rows.keys() & handle.counts("verdicts").keys():
        logger.warning("The verdicts on %s are not exported. `mad merge` copies them.", some(judged))
    logger.info(
        "Wrote %s turns of %s to %s.", f"{sum(row['turns'] for row in rows.values()):,}", some(rows), path
    )
    return path


def _stored_runs(handle: Handle, rows: Mapping[str, dict[str, Any]]) -> Iterator[StoredRun]:
    """One run at a time, from a single pass over each table of one snapshot."""
    tables = ("runs", "amendments", "problems", "endings", "parses", "labels", "turns")
    for run, found in handle.log.snapshot().by_run(tables, rows):
        [start], amendments, problems, endings, parses, labels, turns = found
        row, posed = rows[run], {problem.problem: problem for problem in problems}
        states = {event.kind: event.value for event in amendments}
        # Away from its lenders, nothing else shows that an ensemble is whole.
        finished = states.get("finished") is not None or (
            row["assembled"] and row["turns"] != row["planned_turns"]
        )
        yield StoredRun(
            RunRecord(start=start, tags=row["tags"] or {}, finished=finished, parser=row["parser"]),
            posed,
            {ending.problem: ending.round for ending in endings},
            _by_turn(parses),
            _by_turn(_lent_labels(handle, start, posed.values()) if row["assembled"] else labels),
            _lent_turns(handle, start) if row["assembled"] else turns,
        )


def _by_turn(events: Iterable[Any]) -> dict[export_turns.TurnKey, list[Any]]:
    found = defaultdict(list)
    for event in events:
        found[export_turns.turn_key(event)].append(event)
    return found


def _lent_turns(handle: Handle, start: RunStarted) -> Iterator[TurnTaken]:
    """An assembled ensemble's turns. Their prompts may quote turns that it lacks, so they stay behind."""
    turns = handle.scope(start.run).turns.drop("saw", "prompt", "prompt_hash").order_by("problem", "agent")
    return iter(msgspec.convert(handle.rows(turns), list[TurnTaken]))


def _lent_labels(handle: Handle, start: RunStarted, posed: Iterable[ProblemPosed]) -> Iterator[TurnLabelled]:
    """The labels of those turns, under the places that the turns have in the ensemble."""
    seats = {(one.source_run, one.source_agent, one.source_round): at for at, one in enumerate(start.seats)}
    snapshot, ids = handle.log.snapshot(), {problem.problem_key: problem.problem for problem in posed}
    lenders = snapshot.counts("labels").keys() & {seat.source_run for seat in start.seats}
    names = ("run", "problem", "agent", "round", "step", "ballot", "problem_key")
    places = {
        (run, problem, agent, round, step): {"problem": ids[key], "agent": seats[run, agent, round]}
        for run, problem, agent, round, step, ballot, key in snapshot.columns("turns", lenders, names)
        if ballot and key in ids and (run, agent, round) in seats
    }
    for label in snapshot.events("labels", lenders):
        if place := places.get((label.run, *export_turns.turn_key(label))):
            yield replace(label, run=start.run, round=1, step=0, **place)


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(export_du.OPENING)) in (b"", export_du.OPENING) or export_turns.is_export(path)


@contextmanager
def _replacing(path: Path, *, force: bool) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole."""
    target = path.resolve()
    if store := next(filter(is_store, target.parents), None):
        raise MadError(f"{path} is inside the store {store}. Give an --output outside it.")
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise MadError(f"{path} is not a file in a folder that exists. Give another --output.")
    if target.exists() and not force and not _is_export(target):
        raise MadError(f"{path} exists, and is no earlier export. Give another --output, or --force.")
    draft = target.with_name(f".{os.getpid()}.{os.urandom(4).hex()}.export")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
