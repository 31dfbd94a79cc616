"""Crossed fits against lme4, and a comparison against the vote that it needs."""

import csv
import io
import json
import math
import random
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks import programs
from benchmarks.inputs import WORK, kept, size
from benchmarks.measure import call, in_turn, mad, mad_json, process
from benchmarks.rows import Row
from mad_store import Store
from mad_store.db.handle import Handle
from tests.statistics_data import random_answers, run_events, write_csv

FORMULAS = {
    "gaussian": "score ~ arm + (1|problem) + (1|model)",
    "binomial": "correct ~ arm + (1|problem) + (1|model)",
}
TOLERANCES = {"estimate": 0.005, "df": 0.005, "se": 0.02}
"""glmer is timed at its defaults, where it stops before its standard errors have converged."""
TEAMS, TASKS, PROBLEMS = size(80, 3), 4, 100


def _observations(path: Path) -> Path:
    """23 models, 4 arms and 400 problems: 36,800 rows."""
    draw = random.Random(0)
    models, problems = (
        [draw.gauss(0, 1) for _ in range(23)],
        [draw.gauss(0, 1.5) for _ in range(size(400, 40))],
    )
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


def _fit(family: str) -> Iterator[Row]:
    formula, data, store = FORMULAS[family], kept("crossed.csv", _observations), Store(WORK / "unused.mad")
    script = [programs.rscript(), Path(__file__).with_name("lme4.R"), data, family, formula]
    # Each side fits three times in one process, and the best time counts: the first also loads its libraries.
    [ours] = in_turn(call(lambda: store.fit(formula, data=data, family=family).to_pyarrow().to_pylist()))
    theirs = list(csv.DictReader(io.StringIO(process(*script, formula, formula)().result)))
    found = {row["term"]: row for row in ours.result}
    for row, (name, within) in product(theirs, TOLERANCES.items()):
        assert not row[name] or math.isclose(found[row["term"]][name], float(row[name]), rel_tol=within), row
    seconds = min(float(row["seconds"]) for row in theirs)
    yield Row(f"read and fit 36,800 rows, crossed, {family}", ours, "lme4", seconds, faster=2)
    whole = mad("fit", formula, "--data", data, "--family", family)()
    yield Row("the same as a whole process", whole, "`Rscript`", process(*script)())


def fits() -> Iterator[Row]:
    for family in FORMULAS:
        yield from _fit(family)


def _study(path: Path) -> None:
    """A debate of 3 agents and 2 rounds and its 6 samples, for each team and task."""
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


def bootstrap() -> Iterator[Row]:
    store, compare = (
        kept("cells.mad", _study),
        "compare protocol=sample protocol=debate --pair team,task --bootstrap",
    )
    vote, ours = in_turn(mad_json("vote", store), mad_json(compare, store))
    [row] = json.loads(ours.result)
    gain = sum(run["accuracy"] * (1 if "debate" in run["run"] else -1) for run in json.loads(vote.result))
    assert row["cells"] == TEAMS * TASKS and math.isclose(row["delta"], gain / row["cells"])
    work = f"`mad compare --bootstrap`, {row['cells']} pairs of cells"
    yield Row(work, ours, "`mad vote` on those runs", vote, within=2)


PARTS = (fits, bootstrap)
