"""Forks: how often the printed interval is right about simulated agents, and the cost of a large one."""

import re
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.measure import WORK, Row, process
from mad_store import Store
from mad_store.analysis.measures.forks import followed
from mad_store.analysis.stats.significance import Inference, one_way
from mad_store.db.handle import Handle
from mad_store.generators.engines.base import Request
from mad_store.schemas.events import Event
from tests.scripted import script

STUDIES, PROBLEMS, REPEATS = 1500, 30, 2
COPIES = 0.4
SIZES = (10_000, 100_000)


def agent(copies: float, model: str, request: Request) -> str:
    """With this chance it repeats the first speaker. Else it is right (1) half the time, or says 2 or 3.

    Its draws depend on the whole prompt, so shared seeds do not make a fork and its control alike.
    """
    text = request.messages[-1]["content"]
    chance, heard = Random(f"{request.seed}{text}"), re.search(r"Agent 1 wrote:\nAnswer: (\d)", text)
    return f"Answer: {heard[1] if heard and chance.random() < copies else chance.choice('1123')}"


def parent(problems: int, agents: int, reply: Callable[[str, Request], str]) -> Store:
    """One round of a sequential debate `d`, and `pool`, which holds a wrong turn on each problem."""
    shutil.rmtree(folder := WORK / "fork", ignore_errors=True)
    folder.mkdir(parents=True)
    lines = (f"{at},Question {at}?,1,{at % STUDIES}\n" for at in range(problems))
    (task := folder / "task.csv").write_text("".join(["id,question,answer,study\n", *lines]))
    store = Store(folder / "runs.mad")
    with pytest.MonkeyPatch.context() as patch:
        script(patch, reply, capacity=256)
        store.run(models="m", task=task, name="d", protocol="sequential", agents=agents, rounds=1)
        script(patch, lambda *asked: reply(*asked)[:-1] + "23"[asked[1].seed % 2], capacity=256)
        store.run(models="m", task=task, name="pool", protocol="solo")
    return store


def effects(copies: float, where: str | None) -> list[Inference]:
    """One large fork, cut into studies. Each is tested as `mad effect --where` tests the first."""
    store = parent(STUDIES * PROBLEMS * (2 if where else 1), 2, partial(agent, copies))
    with pytest.MonkeyPatch.context() as patch:
        script(patch, partial(agent, copies), capacity=256)
        store.fork("d", name="f", plant="0=wrong", from_="pool", repeats=REPEATS, where=where)
    rows = followed(store.scope("fork=f")).select("run", "problem", "value").to_pandas()
    rows["value"] = np.where(rows.run.str.endswith("control"), -1.0, 1.0) * rows.value
    rows["repeat"], rows["problem"] = rows.run.str[:3], rows.problem.astype(int)
    pairs = rows.groupby(["problem", "repeat"], as_index=False).value.sum()
    found = [
        one_way(own.value.to_numpy(), own.problem.to_numpy())
        for _, own in pairs.groupby(pairs.problem % STUDIES)
    ]
    [printed] = store.effect("f", metric="followed", where="study = 0").to_pyarrow().to_pylist()
    assert (printed["ci_low"], printed["ci_high"], printed["p"]) == pytest.approx(found[0][:3])
    return found


def rejected(where: str | None) -> Row:
    share = np.mean([one.p is not None and one.p < 0.05 for one in effects(0, where)])
    work = "False positives, agents that ignore each other" + ", on wrong votes" * bool(where)
    return Row(work, 100 * share, "the test's level", 5, within=1.4, unit="%")


def covered() -> Row:
    truth = COPIES * (1 - 1 / 4)  # A quarter of the time, the control's first speaker says the same.
    found = effects(COPIES, None)
    share = np.mean([one.p is not None and one.ci_low <= truth <= one.ci_high for one in found])
    return Row("Intervals that cover the true effect", 100 * share, "their level", 95, unit="%")


def multiplied(one: Store, problems: int) -> Store:
    """A store of one problem, many times over. Generating it would take longer than forking it."""
    source, large = Handle(one.path), Handle(one.path.with_name("large.mad"))

    def events() -> Iterator[Event]:
        for run in ("d", "pool"):
            [start], [posed], turns = (list(source.events(t, [run])) for t in ("runs", "problems", "turns"))
            yield replace(start, planned=problems)
            for at in range(problems):
                own = {"problem": f"{at:06}", "problem_key": f"{at:016x}"}
                yield replace(posed, position=at, **own)
                yield from (replace(turn, completion=f"{at}. {turn.completion}", **own) for turn in turns)

    large.ingest(events())
    return Store(large.path)


def scale() -> Row:
    """The plant goes to the last of three speakers, so there is only planning and copying."""
    timings = []
    for problems in SIZES:
        store = multiplied(
            parent(1, 3, lambda *asked: f"Step {asked[1].seed}. " * 30 + "Answer: 2"), problems
        )
        timings.append(process([sys.executable, "-m", "benchmarks.forks", store.path], 1))
    small, large = timings
    work, against = f"Fork and control of {SIZES[1]:,} problems", f"10 times its time on {SIZES[0]:,}"
    memory = {"peak_mb": large.peak_mb, "baseline_mb": small.peak_mb}
    return Row(work, large.seconds, against, 10 * small.seconds, within=1.2, **memory)


def run() -> Iterator[Row]:
    yield from (rejected(None), rejected("NOT correct"), covered(), scale())


if __name__ == "__main__":
    script(pytest.MonkeyPatch(), lambda model, request: "Answer: 1", capacity=256)
    Store(sys.argv[1]).fork("d", name="f", plant="2=wrong", from_="pool")
