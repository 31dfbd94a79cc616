"""Appending turns from the user's own generation loop."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from mad_store.db.handle import Handle
from mad_store.generators.recording.events import tag_run
from mad_store.generators.recording.recorder import Recorder, start
from mad_store.log.admission import stamped, standing
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import RunAmended

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def record(
    handle: Handle, run: str, tags: Mapping[str, object] | None, **settings: Any
) -> Iterator[Recorder]:
    started = start(run=run, **settings)
    with handle.writer([started, *tag_run(run, tags or {})], [run]) as writer:
        life: dict[tuple[str, str, str], Any] = standing(handle.log.snapshot({run}), [run])
        finished = life.get((run, "finished", ""))
        parser = life.get((run, "reparsed", ""))

        def mark(done: bool) -> None:
            if not done and parser and parser.value is not None:
                raise MadError(
                    f'Run "{run}" was reparsed, and new turns would lack that reading. Use a new name.'
                )
            amendment = RunAmended(run=run, kind="finished", value="" if done else None)
            life[run, "finished", ""] = next(stamped([amendment], life.values()))
            writer.append(life[run, "finished", ""])

        recorder = Recorder(started, writer, mark, finished=bool(finished and finished.value is not None))
        recorder.restore(*(handle.events(table, [run]) for table in ("problems", "endings", "turns")))
        yield recorder
        if recorder.whole:
            recorder.finish()
        elif started.irregular and not recorder.any_done:
            logger.warning(
                'No problem of "%s" has ended, so none is scored. Call end() after its last turn.', run
            )
