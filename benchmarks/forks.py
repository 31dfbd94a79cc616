"""Forks: how often the printed interval is right about simulated agents, and the cost of a large one."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from random import Random

import numpy as np
from msgspec.structs import replace

from benchmarks.inputs import copied, kept, scratch, size
from benchmarks.instant import answering
from benchmarks.measure import Timed, apart, call
from benchmarks.rows import GB, LINEAR, Row
from mad_store import Store
from mad_store.analysis.measures.forks import followed
from mad_store.analysis.stats.significance import Inference, one_way
from mad_store.db.handle import Handle
from mad_store.generators.engines.base import Request
from mad_store.schemas.events import Event

STUDIES, PROBLEMS, REPEATS = size(1500, 5), 30, 2
COPIES = 0.4
SIZES = size((10_000, 100_000), (10, 100))


def agent(copies: float, request: Request) -> str:
    """With this chance it repeats the first speaker. Else it is right (1) half the time, or says 2 or 3.

    Its draws depend on the whole prompt, so shared seeds do not make a fork and its control alike.
    """
    text = request.messages[-1]["content"]
    chance, heard = Random(f"{request.seed}{text}"), re.search(r"Agent 1 wrote:\nAnswer: (\d)", text)
    return f"Answer: {heard[1] if heard and chance.random() < copies else chance.choice('1123')}"


def wordy(request: Request) -> str:
    return f"Step {request.seed}. " * 30 + "Answer: 2"


def parent(path: Path, problems: int, answer: Callable[[Request], str], **settings: object) -> Store:
    """A debate `d`, and `pool`, which holds a wrong turn on each problem."""
    lines = (f"{at},Question {at}?,1,{at % STUDIES},{at // STUDIES}\n" for at in range(problems))
    (task := path.with_suffix(".csv")).write_text("".join(["id,question,answer,study,place\n", *lines]))
    store = Store(path)
    with answering(answer):
        store.run(models="m", task=task, name="d", **{"protocol": "sequential", "rounds": 1} | settings)
    with answering(lambda request: answer(request)[:-1] + "23"[request.seed % 2]):
        store.run(models="m", task=task, name="pool", protocol="solo")
    return store


def generations() -> Iterator[Row]:
    asked: list[Request] = []
    with scratch() as folder:
        store = parent(folder / "runs.mad", PROBLEMS, wordy, protocol="debate", agents=3, rounds=3)
        with answering(lambda request: asked.append(request) or wordy(request)):
            # The plant reaches two later rounds of three seats, in the fork and in its control.
            for work, change, reached in (
                (
                    "a planted opening turn",
                    {"name": "planted", "plant": "0=wrong", "from_": "pool"},
                    2 * 3 * 2,
                ),
                ("an added judge", {"name": "judged", "judge": "m"}, 1),
            ):
                asked.clear()
                store.fork("d", **change)
                work = f"generated for {work}, in a 3 × 3 debate"
                yield Row(work, len(asked) / PROBLEMS, least=reached, most=reached, unit="turns a problem")


def simulated(copies: float) -> Path:
    """Agents that ignore each other get twice the problems, since one fork keeps only the wrong ones."""
    problems = STUDIES * PROBLEMS * (1 if copies else 2)
    return kept(
        f"copying-{copies}.mad", lambda path: parent(path, problems, partial(agent, copies), agents=2)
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


def simulations() -> Iterator[Row]:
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


def multiplied(problems: int) -> Path:
    """A store of one problem, many times over. Generating it would take longer than forking it."""

    def events(one: Path) -> Iterator[Event]:
        source = Handle(parent(one, 1, wordy, agents=3).path)
        for run in ("d", "pool"):
            [start], [posed], turns = (list(source.events(t, [run])) for t in ("runs", "problems", "turns"))
            yield replace(start, planned=problems)
            for at in range(problems):
                own = {"problem": f"{at:06}", "problem_key": f"{at:016x}"}
                yield replace(posed, position=at, **own)
                yield from (replace(turn, completion=f"{at}. {turn.completion}", **own) for turn in turns)

    return kept(f"parent-{problems}.mad", lambda path: Handle(path).ingest(events(path.with_name("one.mad"))))


def forking(source: Path) -> Timed:
    """The plant goes to the last of three speakers, so there is only planning and copying."""
    with copied(source) as path, answering(wordy):
        return Timed(None, call(Store(path).fork, "d", name="f", plant="2=wrong", from_="pool")().seconds)


def large() -> Iterator[Row]:
    tenth, whole = (apart(forking, multiplied(problems))() for problems in SIZES)
    work, against = (
        f"plan and copy a fork and its control, {SIZES[1]:,} problems",
        f"10 times its time on {SIZES[0]:,}",
    )
    yield Row(work, whole, against, 10 * tenth.seconds, within=LINEAR, peak=GB)


PARTS = (generations, simulations, large)
