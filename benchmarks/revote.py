"""Votes on 5,500 runs, against the ways that people keep debates today."""

import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from benchmarks import grid
from benchmarks.commands import CONTROL, DEBATE
from benchmarks.measure import WORK, Row, call, process, timed_row

COMMANDS = ("vote", "vote --rule accuracy", "vote --rule log-odds-multiclass", "stopping", "curve")
ANSWER = re.compile(r"Answer: (\d+)$")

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


def write_json(run: pa.Table, folder: Path) -> None:
    """Du et al.'s layout: each agent's whole conversation, with its peers' turns quoted in its prompts."""
    debates: dict[str, list] = {}
    said: dict[tuple[str, int], list[str]] = {}
    for turn in run.to_pylist():
        agents, _ = debates.setdefault(turn["question"], [[], turn["gold"]])
        if turn["round"] == 1:
            agents.append([])
        peers = [
            text
            for seat, text in enumerate(said.get((turn["problem"], turn["round"] - 1), ()))
            if seat != turn["agent"]
        ]
        agents[turn["agent"]] += [
            {"role": "user", "content": "\n".join([*peers, turn["question"]])},
            {"role": "assistant", "content": turn["completion"]},
        ]
        said.setdefault((turn["problem"], turn["round"]), []).append(turn["completion"])
    (folder / f"{turn['run']}.json").write_text(json.dumps(debates))


def vote_on_json(folder: Path) -> dict[str, int]:
    correct = Counter[str]()
    for path in folder.glob("*.json"):
        for agents, gold in json.loads(path.read_text()).values():
            ballots = Counter(ANSWER.search(agent[-1]["content"])[1] for agent in agents)
            correct[path.stem] += ballots.most_common(1)[0][0] == gold
    return correct


def vote_on_inspect(folder: Path) -> dict[str, int]:
    from inspect_ai.analysis import (
        EvalTask,
        ModelEventColumns,
        SampleSummary,
        evals_df,
        events_df,
        samples_df,
    )

    turns = events_df(
        folder, columns=ModelEventColumns, filter=lambda event: event.event == "model", quiet=True
    )
    turns = turns.merge(
        samples_df(folder, columns=SampleSummary, quiet=True)[["sample_id", "target"]], on="sample_id"
    )
    turns = turns.merge(
        evals_df(folder, columns=EvalTask, quiet=True)[["eval_id", "task_name"]], on="eval_id"
    )
    turns["round"] = turns["model_event_role"].str[-1]
    last = turns[turns["round"] == turns.groupby("sample_id")["round"].transform("max")]
    last = last.assign(answer=last["model_event_completion"].astype(object).str.extract(ANSWER)[0])
    won = last.groupby(["task_name", "sample_id", "target"])["answer"].agg(
        lambda seen: Counter(seen).most_common(1)[0][0]
    )
    won = won.reset_index()
    return (won["answer"] == won["target"]).groupby(won["task_name"]).sum().to_dict()


def against_logs(work: str, seconds: float, right: dict[str, int]) -> Iterator[Row]:
    from benchmarks import inspect_logs  # It needs the `bench` extra.

    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        for place, table in enumerate(grid.runs(grid.Shape(200))):
            write_json(table, folder)
            if place < 10:
                inspect_logs.write(folder / "logs" / f"{place}.eval", table.to_pylist())
        for against, timed, target in (
            ("a script over Du et al.'s JSON", call(lambda: vote_on_json(folder)), 50),
            ("Inspect's `events_df` and pandas", call(lambda: vote_on_inspect(folder / "logs"), 1), 500),
        ):
            assert timed.result.items() <= right.items()
            whole = timed.seconds * len(right) / len(timed.result)
            yield Row(work, seconds, f"{against} ({len(timed.result)} runs, scaled)", whole, faster=target)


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

    work, against = "`mad vote`, 5,500 runs, 4.95M turns", "a vote in DuckDB over a Parquet file per run"
    yield timed_row(work, vote, against, by_hand, faster=2)
    for words, timed in zip(COMMANDS[1:], others, strict=True):
        yield timed_row(f"`mad {words}`", timed, against, by_hand, within=1)
    yield from against_the_release(store)
    yield from against_logs(work, vote.seconds, right)
