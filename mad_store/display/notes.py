"""Notes and errors, on stderr."""

import logging
import sys

from mad_store.display.text import printable


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def show_notes() -> None:
    logger = logging.getLogger("mad_store")
    logger.handlers = [_Notes()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


def show_error(error: Exception) -> None:
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    print(f"Error: {printable(message)}", file=sys.stderr)
