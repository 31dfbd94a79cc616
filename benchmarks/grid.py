"""A synthetic study of any size, with real questions and real completions, as other tools would keep it."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.inputs import DATA, DEBATES, RELEASE, ROOT, kept, size
from benchmarks.measure import Side, mad

DEBATE, CONTROL = "task0-model00-debate-0", "task0-model00-control-0"


class Shape(NamedTuple):
    """Debates, each followed by its matched control, over 5 tasks and 23 models."""

    runs: int
    problems: int = 100
    agents: int = 3
    rounds: int = 3
    texts: int = 1
    """Real completions joined into each turn."""

    @property
    def name(self) -> str:
        return "-".join(map(str, self))


PAPER, TENTH, SMALL = Shape(size(5500, 40)), Shape(size(550, 4)), Shape(10)
LONG_TURNS = Shape(10, problems=size(20, 2), texts=143)
"""A turn has 40,000 tokens."""


def real_turns(paths: list[Path] = DEBATES) -> Iterator[str]:
    """The completions of real debates."""
    for path in paths:
        for agents, *_ in json.loads(path.read_text(encoding="utf-8")).values():
            yield from (said["content"] for agent in agents for said in agent if said["role"] == "assistant")


@cache
def completions() -> list[str]:
    return sorted({text for text in real_turns() if "think>" not in text})


def runs(shape: Shape) -> Iterator[pa.Table]:
    """Each run as a turns table."""
    lines = (DATA / "benchmarks/gsm8k/test.jsonl").read_text().splitlines()
    questions = [json.loads(line)["question"] for line in lines]
    pool, per_problem = completions(), shape.agents * shape.rounds
    for place in range(shape.runs):
        chance = np.random.default_rng(place)
        arm, task, model, seed = (
            ("debate", "control")[place % 2],
            place // 2 % 5,
            place // 10 % 23,
            place // 230,
        )
        agents = shape.agents if arm == "debate" else per_problem
        problem, slot = np.divmod(np.arange(shape.problems * per_problem), per_problem)
        item = task * shape.problems + problem
        skill = 0.25 + model / 60 + item * 37 % 10 / 40
        answers = item + np.where(chance.random(len(item)) < skill, 0, chance.integers(1, 5, len(item)))
        picks = chance.integers(0, len(pool), (len(item), shape.texts))
        texts = [
            "\n".join([*(pool[pick] for pick in row), f"\nAnswer: {answer}"])
            for row, answer in zip(picks.tolist(), answers.tolist(), strict=True)
        ]
        constants = {
            "run": f"task{task}-model{model:02}-{arm}-{seed}",
            "task": f"task{task}",
            "model": f"model{model:02}",
            "arm": arm,
            "repeat": str(seed),
            "finish_reason": "stop",
        }
        yield pa.table(
            {
                **{name: pa.repeat(value, len(item)) for name, value in constants.items()},
                "problem": pa.array(problem).cast("string"),
                "question": [f"{questions[number % len(questions)]} ({number})" for number in item.tolist()],
                "gold": pa.array(item).cast("string"),
                "agent": slot % agents,
                "round": slot // agents + 1,
                "completion": pa.array(texts, pa.large_string()),
                "answer": pa.array(answers).cast("string"),
                "prompt_tokens": 80 + slot // agents * 1500,
                "completion_tokens": [len(text) // 4 for text in texts],
            }
        )


def files(shape: Shape) -> Path:
    """A folder with a Parquet file per run."""

    def write(folder: Path) -> None:
        folder.mkdir()
        for run in runs(shape):
            pq.write_table(
                run, folder / f"{run['run'][0]}.parquet", compression="zstd", row_group_size=20_000
            )

    return kept(f"files-{shape.name}", write)


def importing(shape: Shape, into: Path, tree: Path = ROOT) -> Side:
    return mad("import", files(shape), "--store", into, tree=tree)


def store(shape: Shape = PAPER, tree: Path = ROOT) -> Path:
    """Those files, imported. Each release reads a store that it wrote itself."""
    name = f"grid-{shape.name}{'' if tree == ROOT else f'-{RELEASE}'}.mad"
    return kept(name, lambda path: importing(shape, path, tree)())
