"""Votes and the analyses like them on the grid, against one vote in hand-written DuckDB."""

import json
from collections.abc import Iterator

import duckdb
import numpy as np

from benchmarks import grid
from benchmarks.measure import call, in_turn, mad_json, python
from benchmarks.rows import GB, Row
from mad_store import Store

OTHERS = (
    *("vote --rule accuracy", "vote --rule log-odds-multiclass", "vote --weight completion_tokens"),
    *(
        "stopping",
        "curve",
        "flips",
        "rounds",
        "audit",
        "measure",
        "measure --metric turn_accuracy --by arm,round",
    ),
)

BY_HAND = "import duckdb, json, sys; print(json.dumps(dict(duckdb.sql(sys.argv[1]).fetchall())))"
PER_RUN_FILES = """
WITH tally AS (
    SELECT run, problem, answer, any_value(answer = gold) AS correct, count(*) AS ballots, min(agent) AS seat
    FROM read_parquet('{folder}/*.parquet') WHERE round = if(arm = 'debate', 3, 1) GROUP BY ALL
), winners AS (SELECT run, arg_max(correct, ballots * 100 - seat) AS correct FROM tally GROUP BY run, problem)
SELECT run, count_if(correct)::INTEGER FROM winners GROUP BY run
"""

# All that `vote` reports: ties, the accuracy with ties split, and the problems that a cut-off turn touched.
OUR_FILES = """
WITH tally AS (
    SELECT run, problem, answer, any_value(agents) AS agents, bool_or(correct) AS correct,
        count(*) FILTER (round = rounds) AS seats, if(answer IS NULL, 0, seats) AS ballots,
        min(agent) FILTER (round = rounds) AS seat, bool_or(overflow OR truncated) AS affected
    FROM read_parquet('{store}/data/turns-*.parquet')
    JOIN (SELECT run, agents, rounds FROM read_parquet('{store}/data/runs-*.parquet')) USING (run)
    WHERE round = rounds OR overflow OR truncated GROUP BY run, problem, answer
), ranked AS (
    SELECT *, ballots > 0 AND ballots = max(ballots) OVER (PARTITION BY run, problem) AS top FROM tally
), votes AS (
    SELECT run, arg_min(correct, seat) FILTER (top) AS won, count_if(top) AS tied,
        count_if(top AND correct) AS tied_right, bool_or(affected) AS affected
    FROM ranked GROUP BY run, problem HAVING sum(seats) = any_value(agents)
)
SELECT run, count_if(won)::INTEGER, count(*), count_if(tied > 1), sum(tied_right / greatest(tied, 1)),
    count_if(affected)
FROM votes GROUP BY run ORDER BY run
"""


def whole_process() -> Iterator[Row]:
    by_hand, vote, *others = in_turn(
        python(BY_HAND, PER_RUN_FILES.format(folder=grid.files(grid.PAPER))),
        *(mad_json(command, grid.store()) for command in ("vote", *OTHERS)),
    )
    right = {row["run"]: row["correct"] for row in json.loads(vote.result)}
    assert json.loads(by_hand.result.splitlines()[-1]) == right
    yield Row("`mad vote`", vote, "a vote in DuckDB over a Parquet file per run", by_hand, faster=2, peak=GB)
    for command, timed in zip(OTHERS, others, strict=True):
        yield Row(f"`mad {command}`", timed, "the same", by_hand, within=1, peak=GB)


def in_one_process() -> Iterator[Row]:
    store, connection = Store(grid.store()), duckdb.connect()
    ours, limit = in_turn(
        call(lambda: store.vote().to_pyarrow()),
        call(lambda: connection.sql(OUR_FILES.format(store=store.path)).fetchall()),
    )
    for row, (name, *figures) in zip(ours.result.to_pylist(), limit.result, strict=True):
        split = row["accuracy_split"] * row["problems"]
        assert row["run"] == name
        assert np.allclose([row["correct"], row["problems"], row["ties"], split, row["affected"]], figures)
    yield Row(
        "`Store.vote`, in an open store",
        ours,
        "that query by hand, over the store's files",
        limit,
        within=1.3,
    )


PARTS = (whole_process, in_one_process)
