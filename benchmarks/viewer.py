"""`mad view` in a pseudo-terminal: from a key to the bytes that answer it."""

import os
import pty
import re
import select
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from benchmarks import grid
from benchmarks.measure import WORK, Row, process
from mad_store import Store

_ESCAPES = re.compile(rb"\x1b\[[0-9;?]*[a-zA-Z]")
_ENTER, _BACK, _DOWN, _RIGHT = b"\r", b"\x7f", b"j", b"\x1b[C"
_SCROLLS = 100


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
    with subprocess.Popen([grid.MAD, "view", "--store", store], env=environment, **streams) as child:
        try:
            yield Terminal(ours, child.pid)
        finally:
            child.kill()
    os.close(ours)
    os.close(theirs)


def _first_screen(store: Path) -> Row:
    ours, listed = [], []
    for _ in range(5):  # In turn, so that a slow spell of the machine falls on both.
        start = time.perf_counter()
        with viewing(store) as terminal:
            terminal.press(b"", "task0-model00-debate-0")
            ours.append(time.perf_counter() - start)
        listed.append(process([grid.MAD, "runs", "--store", store], 1).seconds)
    return Row("`mad view`: the first screen of 5,500 runs", min(ours), "`mad runs`", min(listed), within=1.5)


def _steps(store: Path) -> Iterator[Row]:
    shown = process([grid.MAD, "show", "task0-model00-debate-0", "1", "--store", store]).seconds
    steps, sizes = list[float](), []
    with viewing(store) as terminal:
        terminal.press(b"", r"\d%")
        while len(steps) < 1_000:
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
    shutil.rmtree(store := WORK / "long-turn.mad", ignore_errors=True)
    prose = " ".join(" ".join(grid.completions()).encode("ascii", "ignore").decode().split())
    lines = [f"line {n}: {prose[80 * n : 80 * n + 80]}" for n in range(tokens // 22)]
    with Store(store).record("long", models=["m"], protocol="solo") as recorder:
        recorder.problem("p", question="Why?", gold="1")
        recorder.turn("p", 0, 1, "\n".join([*lines, "Answer: 1"]))
    with viewing(store) as terminal:
        terminal.press(b"", r"\d%")
        terminal.press(_ENTER, "problem p ")
        terminal.press(_ENTER, "line 38:")  # The last in sight.
        return fmean(terminal.press(_DOWN, f"line {39 + n}:") for n in range(_SCROLLS))


def run() -> Iterator[Row]:
    store = grid.store(grid.PAPER)
    yield _first_screen(store)
    yield from _steps(store)
    yield Row(
        "a line's scroll in a 40,000-token turn",
        _scroll(40_000),
        "in a 4,000-token turn",
        _scroll(4_000),
        within=1.5,
    )
