"""Notes and errors: on stderr, or collected for a screen or a page."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from mad_store.schemas.spelling import printable

_LOGGER = logging.getLogger("mad_store")


class _Notes(logging.Handler):
    def __init__(self, take: Callable[[str], object], level: int = logging.NOTSET) -> None:
        super().__init__(level)
        self.take = take

    def emit(self, record: logging.LogRecord) -> None:
        self.take(record.getMessage())


def show_notes() -> None:
    _LOGGER.handlers = [_Notes(lambda note: print(printable(note), file=sys.stderr))]
    _LOGGER.setLevel(logging.INFO)
    _LOGGER.propagate = False


@contextmanager
def collected(notes: dict[str, None], level: int, *, alone: bool = False) -> Iterator[None]:
    """Add each note of this level or above to `notes`, once. If `alone`, it goes nowhere else."""
    before, usual = (_LOGGER.handlers, _LOGGER.propagate), _LOGGER.level
    _LOGGER.handlers = [_Notes(notes.setdefault, level), *([] if alone else _LOGGER.handlers)]
    _LOGGER.propagate &= not alone
    _LOGGER.setLevel(level if alone else usual)
    try:
        yield
    finally:
        _LOGGER.setLevel(usual)
        _LOGGER.handlers, _LOGGER.propagate = before


def silenced() -> AbstractContextManager[None]:
    """Drop all notes, as of work whose notes were given already."""
    return collected({}, logging.CRITICAL, alone=True)


def explained(error: Exception) -> str:
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"Error: {printable(message)}"
