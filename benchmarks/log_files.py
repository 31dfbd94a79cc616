"""A vote on 5,500 runs, against scripts over JSON and Inspect logs."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from inspect_ai.analysis import EvalTask, ModelEventColumns, SampleSummary, evals_df, events_df, samples_df

from benchmarks import grid, inspect_logs
from benchmarks.inputs import kept, size
from benchmarks.measure import call, in_turn, mad_json
from benchmarks.rows import Row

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


def write(folder: Path) -> None:
    folder.mkdir()
    for place, table in enumerate(grid.runs(grid.Shape(size(200, 4)))):
        write_json(table, folder)
        if place < size(10, 1):
            inspect_logs.write(folder / "logs" / f"{place}.eval", table.to_pylist())


def voting() -> Iterator[Row]:
    folder = kept("log-files", write)
    vote, *others = in_turn(
        mad_json("vote", grid.store()), call(vote_on_json, folder), call(vote_on_inspect, folder / "logs")
    )
    right = {row["run"]: row["correct"] for row in json.loads(vote.result)}
    targets = {"a script over Du et al.'s JSON": 50, "Inspect's `events_df` and pandas": 500}
    for (against, target), timed in zip(targets.items(), others, strict=True):
        assert timed.result and timed.result.items() <= right.items()
        against += f", scaled up from {len(timed.result)} runs"
        yield Row("`mad vote`", vote, against, timed.seconds * len(right) / len(timed.result), faster=target)


PARTS = (voting,)
