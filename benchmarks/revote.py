"""Votes on 5,500 runs, against hand-written DuckDB and release 0.2.0."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import grid
from benchmarks.commands import CONTROL, DEBATE
from benchmarks.measure import Row, process, timed_row

COMMANDS = ("vote", "vote --rule accuracy", "vote --rule log-odds-multiclass", "stopping", "curve")
VOTE = "`mad vote`, 5,500 runs, 4.95M turns"

PER_RUN_FILES = """
WITH tally AS (
    SELECT run, problem, answer, any_value(answer = gold) AS correct, count(*) AS ballots, min(agent) AS seat
    FROM read_parquet('{folder}/*.parquet') WHERE round = if(arm = 'debate', 3, 1) GROUP BY ALL
), winners AS (SELECT run, arg_max(correct, ballots * 100 - seat) AS correct FROM tally GROUP BY run, problem)
SELECT run, count_if(correct)::INTEGER FROM winners GROUP BY run
"""

OPEN_STORE = """
import sys, timeit
from mad_store import Store
store = Store(sys.argv[1])
vote = lambda: store.vote(sys.argv[2:], rule=RULE).to_pyarrow()
print(min(timeit.repeat(vote, number=1, repeat=8)), vote()["correct"].to_pylist())
"""


def against_the_release(store: Path) -> Iterator[Row]:
    """`MAD_RELEASED` names the Python of an environment that has 0.2.0 installed."""
    if released := os.environ.get("MAD_RELEASED"):
        for rule in ("plurality", "log-odds"):
            script = OPEN_STORE.replace("RULE", repr(rule))
            (ours, right), (theirs, expected) = (
                process([python, "-P", "-c", script, store, CONTROL, DEBATE], 1).result.split(" ", 1)
                for python in (sys.executable, released)
            )
            assert right == expected
            work = f"`Store.vote` of two runs by `{rule}`, in an open store"
            yield Row(work, float(ours), "0.2.0", float(theirs), faster=3)


def run() -> Iterator[Row]:
    store = grid.store(grid.PAPER)
    script = "import duckdb, json, sys; print(json.dumps(dict(duckdb.sql(sys.argv[1]).fetchall())))"
    baseline = [sys.executable, "-c", script, PER_RUN_FILES.format(folder=grid.files(grid.PAPER))]
    commands = [
        baseline,
        *([grid.MAD, *words.split(), "--store", store, "--format", "json"] for words in COMMANDS),
    ]
    # In turn, so that a slow spell of the machine falls on all.
    passes = [[process(command, 1) for command in commands] for _ in range(4)]
    by_hand, vote, *others = (min(own, key=lambda timed: timed.seconds) for own in zip(*passes, strict=True))
    right = {row["run"]: row["correct"] for row in json.loads(vote.result)}
    assert json.loads(by_hand.result.splitlines()[-1]) == right

    against = "a vote in DuckDB over a Parquet file per run"
    yield timed_row(VOTE, vote, against, by_hand, faster=2)
    for words, timed in zip(COMMANDS[1:], others, strict=True):
        yield timed_row(f"`mad {words}`", timed, against, by_hand, within=1)
    yield from against_the_release(store)
