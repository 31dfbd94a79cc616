"""How often a fork's test is right about simulated agents, whose true effect is known."""

import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.forks import parent
from benchmarks.inputs import copied, kept, size
from benchmarks.instant import answering
from benchmarks.rows import Row
from mad_store import Store
from mad_store.analysis.measures.forks import followed
from mad_store.analysis.stats.significance import Inference, one_way
from mad_store.generators.engines.base import Request

STUDIES, PROBLEMS, REPEATS = size(1500, 5), 30, 2
COPIES = 0.4


def agent(copies: float, request: Request) -> str:
    """With this chance it repeats the first speaker. Else it is right (1) half the time, or says 2 or 3.

    Its draws depend on the whole prompt, so shared seeds do not make a fork and its control alike.
    """
    text = request.messages[-1]["content"]
    chance, heard = Random(f"{request.seed}{text}"), re.search(r"Agent 1 wrote:\nAnswer: (\d)", text)
    return f"Answer: {heard[1] if heard and chance.random() < copies else chance.choice('1123')}"


def simulated(copies: float) -> Path:
    """Agents that ignore each other get twice the problems, since one fork keeps only the wrong ones."""
    problems = STUDIES * PROBLEMS * (1 if copies else 2)
    return kept(
        f"copying-{copies}.mad",
        lambda path: parent(path, problems, partial(agent, copies), studies=STUDIES, agents=2),
    )


def effects(source: Path, copies: float, where: str | None) -> list[Inference]:
    """One large fork, cut into studies. Each is tested as `mad effect --where` tests the first."""
    with copied(source) as path, answering(partial(agent, copies)):
        (store := Store(path)).fork(
            "d", name="f", plant="0=wrong", from_="pool", repeats=REPEATS, where=where
        )
        rows = followed(store.scope("fork=f")).select("run", "problem", "value").to_pandas()
        [printed] = store.effect("f", metric="followed", where="study = 0").to_pyarrow().to_pylist()
    rows["value"] = np.where(rows.run.str.endswith("control"), -1.0, 1.0) * rows.value
    rows["repeat"], rows["problem"] = rows.run.str[:3], rows.problem.astype(int)
    pairs = rows.groupby(["problem", "repeat"], as_index=False).value.sum()
    found = [
        one_way(own.value.to_numpy(), own.problem.to_numpy())
        for _, own in pairs.groupby(pairs.problem % STUDIES)
    ]
    assert np.allclose([printed["ci_low"], printed["ci_high"], printed["p"]], found[0][:3])
    return found


def studies() -> Iterator[Row]:
    """They are seeded and not timed, so they run side by side."""
    cases = [(0, f"place < {PROBLEMS}"), (0, "NOT correct"), (COPIES, None)]
    with ProcessPoolExecutor(len(cases), get_context("spawn")) as pool:
        jobs = [pool.submit(effects, simulated(copies), copies, where) for copies, where in cases]
        ignoring, picked, copying = (job.result() for job in jobs)
    for work, found in (
        ("false positives on `followed`, where agents ignore each other", ignoring),
        ("the same, on problems that the parent got wrong", picked),
    ):
        share = np.mean([one.p is not None and one.p < 0.05 for one in found])
        yield Row(f"{work} ({len(found):,} studies)", 100 * share, most=7, unit="%")
    truth = COPIES * (1 - 1 / 4)  # A quarter of the time, the control's first speaker says the same.
    share = np.mean([one.p is not None and one.ci_low <= truth <= one.ci_high for one in copying])
    work = f"95% intervals that cover the true effect, where agents copy {COPIES:.0%} of the time"
    yield Row(f"{work} ({len(copying):,} studies)", 100 * share, least=93, most=97, unit="%")


PARTS = (studies,)
