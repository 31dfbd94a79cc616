"""Crossed fits against lme4, and a comparison against the vote that it needs."""

import csv
import io
import json
import math
import random
import shutil
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.measure import WORK, Row, call, process, timed_row
from mad_store import Store
from mad_store.db.handle import Handle, fetch_all
from tests.statistics_data import random_answers, run_events, write_csv

MAD = (sys.executable, "-m", "mad_store")
FORMULAS = {
    "gaussian": "score ~ arm + (1|problem) + (1|model)",
    "binomial": "correct ~ arm + (1|problem) + (1|model)",
}
TEAMS, TASKS, PROBLEMS = 80, 4, 100


def _observations(path: Path) -> Path:
    """23 models, 4 arms and 400 problems: 36,800 rows."""
    draw = random.Random(0)
    models, problems = [draw.gauss(0, 1) for _ in range(23)], [draw.gauss(0, 1.5) for _ in range(400)]
    arms = {"solo": 0.6, "debate": 1.0, "samples": 1.05, "persona": 0.8}
    rows = []
    for (model, skill), (problem, ease), arm in product(enumerate(models), enumerate(problems), arms):
        mean = skill + ease + arms[arm]
        outcomes = {
            "score": round(draw.gauss(mean, 1), 4),
            "correct": int(draw.random() < 1 / (1 + math.exp(-mean))),
        }
        rows.append({"model": f"m{model}", "problem": f"p{problem}", "arm": arm, **outcomes})
    return write_csv(path, rows)


def _fit(data: Path, family: str) -> Iterator[Row]:
    formula, store = FORMULAS[family], Store(WORK / "unused.mad")
    script = ["Rscript", Path(__file__).with_name("lme4.R"), data, family, formula]
    # Each side fits four times in one process, and the best time counts: the first also loads its libraries.
    ours = call(lambda: fetch_all(store.fit(formula, data=data, family=family)), repeats=4)  # type: ignore[arg-type]
    theirs = list(csv.DictReader(io.StringIO(process([*script, *[formula] * 3], repeats=1).result)))
    found = {row["term"]: row for row in ours.result}
    for row, name in product(theirs, ("estimate", "se", "df")):
        assert not row[name] or math.isclose(found[row["term"]][name], float(row[name]), rel_tol=0.005), row
    seconds = min(float(row["seconds"]) for row in theirs)
    yield Row(f"Read and fit 36,800 rows, crossed, {family}", ours.seconds, "lme4", seconds, faster=2)
    whole = process([*MAD, "fit", formula, "--data", data, "--family", family])
    yield timed_row("The same as a whole process", whole, "Rscript with lme4", process(script))


def _study(path: Path) -> Path:
    """A debate of 3 agents and 2 rounds and its 6 samples, for each team and task."""
    shutil.rmtree(path, ignore_errors=True)
    draw = random.Random(0)
    Handle(path).ingest(
        event
        for team, task, (arm, seats, rounds) in product(
            range(TEAMS), range(TASKS), [("debate", 3, 2), ("sample", 6, 1)]
        )
        for event in run_events(
            f"{arm}-{team}-{task}",
            random_answers(draw, [0.6] * seats, rounds=rounds, problems=PROBLEMS),
            protocol=arm,
            models=[f"m{team}"] * seats,
            task=f"task{task}",
        )
    )
    return path


def _compare(store: Path) -> Row:
    shared = ["--store", store, "--format", "json"]
    vote = process([*MAD, "vote", *shared])
    arms = ["protocol=sample", "protocol=debate"]
    ours = process([*MAD, "compare", *arms, "--pair", "team,task", "--bootstrap", *shared])
    [row] = json.loads(ours.result)
    gain = sum(run["accuracy"] * (1 if "debate" in run["run"] else -1) for run in json.loads(vote.result))
    assert row["cells"] == TEAMS * TASKS and math.isclose(row["delta"], gain / row["cells"])
    work = f"mad compare --bootstrap, {row['cells']} pairs of cells"
    return timed_row(work, ours, "mad vote on those runs", vote, within=2)


def run() -> Iterator[Row]:
    WORK.mkdir(parents=True, exist_ok=True)
    data = _observations(WORK / "crossed.csv")
    for family in FORMULAS:
        yield from _fit(data, family)
    yield _compare(_study(WORK / "cells.mad"))
