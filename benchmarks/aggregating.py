"""Dawid–Skene and curves over subsets, against crowd-kit and against plain loops."""

import itertools
import json
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.inputs import DATA, kept, scratch, size
from benchmarks.measure import call, in_turn
from benchmarks.rows import Row
from mad_store import Store

SKILLS = np.linspace(0.3, 0.8, 10)
PROBLEMS = size(100_000, 1000)
ERROR = size(0.0005, 0.005)
"""The standard error at which a sampled curve is within 0.2 points."""


def crowd() -> pd.DataFrame:
    """A million ballots: ten voters of unequal skill on problems with four options."""
    chance = np.random.default_rng(0)
    problem, agent = np.divmod(np.arange(PROBLEMS * len(SKILLS)), len(SKILLS))
    gold = chance.integers(0, 4, PROBLEMS)[problem]
    answer = (gold + (chance.random(len(gold)) > SKILLS[agent]) * chance.integers(1, 4, len(gold))) % 4
    letters = np.array(list("ABCD"))
    return pd.DataFrame({"problem": problem, "agent": agent, "gold": letters[gold], "label": letters[answer]})


def crowd_store() -> Store:
    def write(path: Path) -> None:
        ballots = crowd()
        turns = ballots.drop(columns="label").assign(
            round=1, completion="Answer: " + ballots["label"], model="m" + ballots["agent"].astype(str)
        )
        turns.to_parquet(file := path.with_suffix(".parquet"))
        Store(path).import_(file)

    return Store(kept("crowd.mad", write))


def dawid_skene() -> Iterator[Row]:
    from crowdkit.aggregation import OneCoinDawidSkene

    store, ballots = crowd_store(), crowd().rename(columns={"problem": "task", "agent": "worker"})

    def stepping(steps: int) -> OneCoinDawidSkene:
        return OneCoinDawidSkene(n_iter=steps, tol=-np.inf)

    fits = itertools.pairwise(stepping(steps).fit(ballots).skills_ for steps in itertools.count(1))
    steps = next(step for step, (a, b) in enumerate(fits, 2) if abs(a - b).max() < 1e-6)
    models = {
        "crowd-kit's one-coin model, at its defaults": OneCoinDawidSkene(),
        f"the same, until no skill moves by 1e-6 ({steps} steps)": stepping(steps),
    }
    ours, *others = in_turn(
        call(lambda: store.vote(rule="dawid-skene", options=4, by_problem=True).to_pyarrow()),
        *(call(model.fit_predict, ballots) for model in models.values()),
    )
    for against, theirs in zip(models, others, strict=True):
        # crowd-kit also learns how common each answer is, which settles a few near ties otherwise.
        assert (theirs.result.sort_index().to_numpy() == ours.result["answer"].to_numpy()).mean() > 0.99
        yield Row("`dawid-skene` on 1M ballots", ours, against, theirs, faster=10)


def sampled_curve(problems: list[tuple[list[str | None], str]], ks: list[int]) -> list[float]:
    """maj@k with ties split, from random subsets of every problem until the mean is precise enough."""
    chance, curve = random.Random(0), []
    for k in ks:
        totals, squares, passes = [0.0] * len(problems), [0.0] * len(problems), 0
        while (
            passes < 30
            or sum(s / passes - (t / passes) ** 2 for s, t in zip(squares, totals, strict=True))
            > passes * (len(problems) * ERROR) ** 2
        ):
            for place, (answers, gold) in enumerate(problems):
                counts = Counter(filter(None, chance.sample(answers, k)))
                top = max(counts.values(), default=0)
                score = top and (counts[gold] == top) / sum(count == top for count in counts.values())
                totals[place] += score
                squares[place] += score**2
            passes += 1
        curve.append(sum(totals) / passes / len(problems))
    return curve


def curve() -> Iterator[Row]:
    with scratch() as folder:
        store = Store(folder / "esc.mad")
        file = DATA / "completions/esc/last_letters_T0.7.jsonl"
        store.import_(file, columns={"completion": "generated_answer", "gold": "answer"})
        ks = list(range(1, len(json.loads(file.read_text().partition("\n")[0])["generated_answer"]) + 1))
        [ours] = in_turn(call(lambda: store.curve(k=ks).accuracy.to_list()))
        listed = """
            select list(replace(answer, ' ', '')), gold
            from turns join problems using (problem_key) group by problem, gold order by problem
        """
        problems = [tuple(row.values()) for row in store.sql(listed).to_pyarrow().to_pylist()]
    loop = call(sampled_curve, problems, ks)()
    assert np.allclose(ours.result, loop.result, rtol=0, atol=4 * ERROR)
    work = "maj@k of 500 × 40 real samples, for every k"
    yield Row(work, ours, "a Python loop that samples to within 0.2 points", loop, faster=10)


PARTS = (curve, dawid_skene)
