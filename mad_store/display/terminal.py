"""What stdout is: its width, its colours and its pager."""

import io
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from itertools import chain, islice

_CODES = {
    "bold": "1",
    "dim": "2",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "bar": "36",
    "heading": "1;36",
    "answer": "1;7",
    "removed": "4;31",
    "added": "4;32",
    "found": "7;33",
}
_PAINTING = ContextVar("painting", default=False)


def width(in_pipe: int) -> int:
    """The columns to fill. `in_pipe` serves where neither a terminal nor $COLUMNS says."""
    return max(shutil.get_terminal_size((in_pipe, 0)).columns, 20)


def always_paint() -> None:
    """Paint in this thread whatever stdout is, for a caller that draws the lines itself."""
    _PAINTING.set(True)


def coloured() -> bool:
    if _PAINTING.get():
        return True
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


def paint(text: str, style: str) -> str:
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and text and coloured() else text


def has_style(line: str, style: str) -> bool:
    return f"\x1b[{_CODES[style]}m" in line


def write(lines: Iterable[str]) -> None:
    """Print lines as they come, in UTF-8 whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    for line in lines:
        sys.stdout.write(line + "\n")
    sys.stdout.flush()


def page(lines: Iterable[str]) -> None:
    """Print lines, through $PAGER if they are more than the terminal holds."""
    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    if not (pager and sys.stdout.isatty() and sys.stdin.isatty()):
        return write(lines)
    lines, height = iter(lines), shutil.get_terminal_size().lines
    first = list(islice(lines, height))
    if len(first) < height:
        return write(first)
    sys.stdout.flush()
    # $PAGER is a command line by convention. Without -R, less would spell out our colours.
    options = {"LESS": os.environ.get("LESS", "-FX") + " -R", "LESSCHARSET": "utf-8"}
    process = subprocess.Popen(pager, shell=True, stdin=subprocess.PIPE, env=os.environ | options)
    assert process.stdin
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the pager's while it is open.
    try:
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.writelines(
                f"{line}\n".encode(errors="backslashreplace") for line in chain(first, lines)
            )
    finally:
        process.wait()
        signal.signal(signal.SIGINT, interrupt)
    return None
