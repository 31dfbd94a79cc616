"""Timing the sides of a comparison in one run."""

import os
import pickle
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.inputs import ROOT, scratch, size

MAD = Path(sys.executable).with_name("mad")

_APART = """
import pathlib, pickle, sys
file = pathlib.Path(sys.argv[1])
function, arguments = pickle.loads(file.read_bytes())
file.write_bytes(pickle.dumps(function(*arguments)))
"""


class Timed(NamedTuple):
    result: Any
    seconds: float
    peak_mb: float | None = None


Side = Callable[[], Timed]
"""Does its work once, each time that it is called."""


def in_turn(*sides: Side, passes: int = 3) -> list[Timed]:
    """Each side's best time. They take turns, so that a slow spell of the machine falls on all."""
    timings = [[side() for side in sides] for _ in range(size(passes, 1))]
    return [min(own, key=lambda timed: timed.seconds) for own in zip(*timings, strict=True)]


def call(work: Callable[..., object], *arguments: object, **keywords: object) -> Side:
    def side() -> Timed:
        start = time.perf_counter()
        return Timed(work(*arguments, **keywords), time.perf_counter() - start)

    return side


def process(*command: object, tree: Path = ROOT) -> Side:
    """A whole process, with its output and peak memory. It imports `mad_store` from `tree`."""
    environment = os.environ | {"PYTHONPATH": f"{tree}:{ROOT}", "PYTHONSAFEPATH": "1"}
    # A child's peak memory starts at its parent's, so GNU time, which is small, starts it.
    words = ["/usr/bin/time", "-f", r"\n%M", *map(str, command)]

    def side() -> Timed:
        done, seconds, _ = call(subprocess.run, words, capture_output=True, text=True, env=environment)()
        if done.returncode:
            raise RuntimeError(f"{shlex.join(words[3:])} failed:\n{done.stderr}")
        return Timed(done.stdout, seconds, int(done.stderr.split()[-1]) / 1024)

    return side


def python(code: str, *arguments: object) -> Side:
    return process(sys.executable, "-c", code, *arguments)


def mad(command: str, *more: object, tree: Path = ROOT) -> Side:
    return process(MAD, *shlex.split(command), *more, tree=tree)


def mad_json(command: str, store: Path, tree: Path = ROOT) -> Side:
    return mad(command, "--store", store, "--format", "json", tree=tree)


def apart(function: Callable[..., Timed], *arguments: object, tree: Path = ROOT) -> Side:
    """A function that times itself, in a new process that imports `mad_store` from `tree`."""

    def side() -> Timed:
        with scratch() as folder:
            (file := folder / "call").write_bytes(pickle.dumps((function, arguments)))
            whole = process(sys.executable, "-c", _APART, file, tree=tree)()
            return pickle.loads(file.read_bytes())._replace(peak_mb=whole.peak_mb)

    return side
