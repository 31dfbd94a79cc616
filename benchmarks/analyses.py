"""The analyses beside the vote, on 5,500 runs: against one hand-written vote, and against release 0.2.0.

For the second, `MAD_RELEASED` names the Python of an environment that has 0.2.0 installed.
"""

import json
import math
import os
import sys
from collections.abc import Iterator

from benchmarks import grid
from benchmarks.commands import CONTROL, DEBATE
from benchmarks.measure import Row, process, timed_row
from benchmarks.revote import PER_RUN_FILES

AGAINST_A_VOTE = ("flips", "rounds", "audit", "measure", "measure --metric turn_accuracy --by arm,round")
AGAINST_THE_RELEASE = (
    "compare arm=control arm=debate --pair model,task,repeat",
    "summary --pair model,repeat",
    "trend rounds --within model,task,repeat",
)

BY_HAND = "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall())"
OPEN_STORE_DIFF = """
import sys, timeit
from mad_store import Store
store = Store(sys.argv[1])
print(min(timeit.repeat(lambda: store.diff(*sys.argv[2:]).to_pyarrow(), number=1, repeat=6)))
"""


def _agree(ours: str, theirs: str) -> bool:
    return all(
        math.isclose(row[name], value, abs_tol=1e-9) if isinstance(value, float) else row[name] == value
        for row, released in zip(json.loads(ours), json.loads(theirs), strict=True)
        for name, value in released.items()
    )


def run() -> Iterator[Row]:
    store = grid.store(grid.PAPER)

    def mad(python: str, command: str) -> list[object]:
        return [python, "-P", "-m", "mad_store", *command.split(), "--store", store, "--format", "json"]

    by_hand = process([sys.executable, "-c", BY_HAND, PER_RUN_FILES.format(folder=grid.files(grid.PAPER))])
    for command in AGAINST_A_VOTE:
        ours = process(mad(sys.executable, command))
        yield timed_row(f"`mad {command}`", ours, "a vote in DuckDB over a file per run", by_hand, within=1)
    if not (released := os.environ.get("MAD_RELEASED")):
        return
    for command in AGAINST_THE_RELEASE:
        ours, theirs = (process(mad(python, command)) for python in (sys.executable, released))
        assert _agree(ours.result, theirs.result), command
        yield timed_row(f"`mad {command.split()[0]}`", ours, "0.2.0", theirs, faster=2)
    ours_s, theirs_s = (
        float(process([python, "-P", "-c", OPEN_STORE_DIFF, store, CONTROL, DEBATE], 1).result)
        for python in (sys.executable, released)
    )
    yield Row("`Store.diff` of two runs, in an open store", ours_s, "0.2.0", theirs_s, faster=3)
