"""Adding runs from files."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mad_store.db.handle import Handle
from mad_store.generators import answers, importers
from mad_store.generators.importers.repeats import as_stored
from mad_store.generators.questions import subject
from mad_store.generators.tasks import load_task
from mad_store.log.files import is_store
from mad_store.schemas.columns import RUN_COLUMNS
from mad_store.schemas.errors import MadError, some
from mad_store.schemas.events import Event, ProblemPosed, RunStarted, TurnTaken
from mad_store.schemas.functions import Spec, several

logger = logging.getLogger(__name__)

FilePath = str | os.PathLike[str]
_SHOWN = ("run", "source", "task", "protocol", "agents", "rounds")


def import_(
    handle: Handle,
    files: FilePath | Sequence[FilePath],
    *,
    models: str | Sequence[str],
    personas: str | Sequence[str],
    tags: Mapping[str, object] | None,
    reference: FilePath | None,
    from_: str | None,
    columns: Mapping[str, str] | None,
    kind: Spec | None,
    **stated: str | None,
) -> list[dict[str, Any]]:
    """`stated` are the runs' `name`, `protocol` and `task`."""
    paths = [Path(file).expanduser() for file in several(files)]
    essays = load_task(Path(reference).expanduser()).problems if reference else ()
    references = {subject(essay.question or ""): essay.reference for essay in essays if essay.reference}
    if reference and not references:
        raise MadError(f"{reference} holds no reference texts. Give a JSON object from names to texts.")
    notes: list[tuple[int, str]] = []
    events = importers.read_files(
        importers.find_files(paths, is_store=is_store),
        format=from_,
        notes=notes,
        **stated,
        kind=answers.declare(kind),
        models=tuple(several(models)),
        personas=tuple(several(personas)),
        tags=tags or {},
        columns=columns or {},
        references=references,
        reserved=RUN_COLUMNS,
        scratch=next(folder for folder in (handle.path, *handle.path.parents) if folder.is_dir()),
        assembled=lambda run: run in handle.counts("runs") and run not in handle.counts("turns"),
    )
    rows: dict[str, dict[str, Any]] = {}
    poorer: set[str] = set()
    added = handle.ingest(as_stored(_summarising(events, rows), handle.counts("runs"), handle.events, poorer))
    for level, note in notes:
        if level > logging.INFO or any(added.values()):
            logger.log(level, "%s", note)
    if poorer:
        logger.warning(
            "An earlier release stored %s without labels or verdicts. For those, import under another name.",
            some(poorer),
        )
    return [row | {"added": added[run]} for run, row in rows.items()]


def _summarising(events: Iterable[Event], rows: dict[str, dict[str, Any]]) -> Iterator[Event]:
    """Pass the events on, and give each run its row."""
    try:
        for event in events:
            if type(event) is TurnTaken:
                rows[event.run]["turns"] += 1
            elif type(event) is ProblemPosed:
                rows[event.run]["problems"] += 1
            elif type(event) is RunStarted:
                rows[event.run] = {name: getattr(event, name) for name in _SHOWN} | {
                    "problems": 0,
                    "turns": 0,
                }
            yield event
    except MadError as error:
        raise MadError(f"{error}\nNothing was imported.") from None
