"""`mad view` in a pseudo-terminal: from a key to the bytes that answer it."""

import os
import pty
import re
import select
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from benchmarks import grid
from benchmarks.inputs import scratch, size
from benchmarks.measure import MAD, Timed, in_turn, mad
from benchmarks.rows import Row
from mad_store import Store

_ESCAPES = re.compile(rb"\x1b\[[0-9;?]*[a-zA-Z]")
_ENTER, _BACK, _DOWN, _RIGHT = b"\r", b"\x7f", b"j", b"\x1b[C"
_STEPS, _SCROLLS = size(1000, 100), size(100, 5)


class Terminal:
    def __init__(self, file: int, pid: int) -> None:
        self.file, self.pid = file, pid

    def press(self, keys: bytes, awaited: str) -> float:
        """The seconds until a text is drawn."""
        while select.select([self.file], [], [], 0)[0]:
            os.read(self.file, 2**16)
        start, seen = time.perf_counter(), b""
        os.write(self.file, keys)
        while not re.search(awaited.encode(), _ESCAPES.sub(b"", seen)):
            if not select.select([self.file], [], [], 30)[0]:
                raise TimeoutError(awaited)
            seen += os.read(self.file, 2**16)
        return time.perf_counter() - start

    @property
    def megabytes(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])) / 1024


@contextmanager
def viewing(store: Path) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "160", "LINES": "50"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([MAD, "view", "--store", store], env=environment, **streams) as child:
        try:
            yield Terminal(ours, child.pid)
        finally:
            child.kill()
    os.close(ours)
    os.close(theirs)


def opening(store: Path, *steps: tuple[bytes, str]) -> Timed:
    """From the command to the answer to the last of some keys."""
    start = time.perf_counter()
    with viewing(store) as terminal:
        for keys, awaited in steps:
            terminal.press(keys, awaited)
        return Timed(None, time.perf_counter() - start, terminal.megabytes)


def to_a_transcript(store: Path) -> Timed:
    return opening(store, (b"", r"\d%"), (_ENTER, "problem 0 "), (_ENTER, "1 of "))


def first_screen() -> Iterator[Row]:
    store = grid.store()
    ours, listed = in_turn(lambda: opening(store, (b"", grid.DEBATE)), mad("runs --store", store), passes=5)
    yield Row("the first screen", ours.seconds, "`mad runs`", listed.seconds, within=1.5)


def stepping() -> Iterator[Row]:
    store = grid.store()
    shown = in_turn(mad("show", grid.DEBATE, 1, "--store", store))[0].seconds
    steps, sizes = list[float](), []
    with viewing(store) as terminal:
        terminal.press(b"", r"\d%")
        while len(steps) < _STEPS:
            terminal.press(_DOWN + _ENTER, "problem 0 ")
            terminal.press(_ENTER, "1 of 100")
            steps += (terminal.press(_RIGHT, f"problem {problem} ") for problem in range(1, 100))
            sizes.append(terminal.megabytes)
            terminal.press(_BACK, "Enter read")
            terminal.press(_BACK, "Enter open")
    yield Row(
        f"a step to the next problem, mean of {len(steps):,}", fmean(steps), "`mad show`", shown, faster=5
    )
    yield Row("the slowest 1% of those steps", sorted(steps)[-len(steps) // 100], "`mad show`", shown)
    yield Row(
        "memory over the last 300 steps",
        fmean(sizes[-3:]),
        "over the first 300",
        fmean(sizes[:3]),
        within=1.1,
        unit="MB",
    )


def _scroll(tokens: int) -> float:
    """The mean time of a line's scroll through one turn, of about 4 characters to a token."""
    prose = " ".join(" ".join(grid.completions()).encode("ascii", "ignore").decode().split())
    lines = [f"line {n}: {prose[80 * n : 80 * n + 80]}" for n in range(tokens // 22)]
    with scratch() as folder:
        with Store(store := folder / "long.mad").record("long", models=["m"], protocol="solo") as recorder:
            recorder.problem("p", question="Why?", gold="1")
            recorder.turn("p", 0, 1, "\n".join([*lines, "Answer: 1"]))
        with viewing(store) as terminal:
            terminal.press(b"", r"\d%")
            terminal.press(_ENTER, "problem p ")
            terminal.press(_ENTER, "line 38:")  # The last in sight.
            return fmean(terminal.press(_DOWN, f"line {39 + n}:") for n in range(_SCROLLS))


def scrolling() -> Iterator[Row]:
    long, short = _scroll(40_000), _scroll(4_000)
    yield Row("a line's scroll in a 40,000-token turn", long, "in a 4,000-token turn", short, within=1.5)


PARTS = (first_screen, stepping, scrolling)
