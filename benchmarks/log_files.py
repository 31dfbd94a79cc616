"""A vote on 5,500 runs, against scripts over JSON and Inspect logs. It needs the `bench` extra."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from benchmarks import grid, inspect_logs
from benchmarks.measure import WORK, Row, call, process
from benchmarks.revote import VOTE

ANSWER = re.compile(r"Answer: (\d+)$")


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


def run() -> Iterator[Row]:
    vote = process([grid.MAD, "vote", "--store", grid.store(grid.PAPER), "--format", "json"])
    right = {row["run"]: row["correct"] for row in json.loads(vote.result)}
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
            yield Row(
                VOTE, vote.seconds, f"{against} ({len(timed.result)} runs, scaled)", whole, faster=target
            )
