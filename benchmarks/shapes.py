"""Stores that the grid does not cover."""

import itertools
import multiprocessing
import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import grid
from benchmarks.grid import Shape
from benchmarks.inputs import kept, scratch
from mad_store import Store
from mad_store.db.handle import Handle
from mad_store.generators.recording import events as recording
from mad_store.log import owners
from mad_store.schemas.events import ClaimJudged, Event, RunAmended, Seat


def _crash(path: Path, runs: list[list[dict]]) -> None:
    """Leave each run in the journal of a writer that never closed it."""
    owners.me = lambda: "elsewhere-1"
    store, unclosed = Store(path), []
    for turns in runs:
        last = turns[-1]
        settings = {
            "protocol": "debate" if last["arm"] == "debate" else "sample",
            "models": [last["model"]] * (last["agent"] + 1),
            "tags": {"arm": last["arm"], "repeat": last["repeat"]},
        }
        unclosed.append(store.record(last["run"], rounds=last["round"], task=last["task"], **settings))
        run = unclosed[-1].__enter__()
        for turn in turns:
            run.problem(turn["problem"], question=turn["question"], gold=turn["gold"])
            run.turn(turn["problem"], turn["agent"], turn["round"], turn["completion"], finish_reason="stop")
        run.finish()
        run.flush()
    os._exit(0)


def journals(shape: Shape) -> Path:
    def write(path: Path) -> None:
        runs = [table.to_pylist() for table in grid.runs(shape)]
        for first in range(0, len(runs), 40):
            child = multiprocessing.get_context("spawn").Process(
                target=_crash, args=(path, runs[first : first + 40])
            )
            child.start()
            child.join()
            assert child.exitcode == 0
        for journal in path.glob("journals/*"):  # Silent for long enough that the next writer seals them.
            os.utime(journal, (0, 0))

    return kept(f"journals-{shape.name}.mad", write)


def _in_order(runs: int, folder: Path) -> Path:
    for place, table in itertools.islice(enumerate(grid.runs(Shape(runs * 2 // 3, texts=0))), 0, None, 2):
        models = pc.if_else(pc.equal(table["agent"], 2), f"strong{place}", f"weak{place}")
        table = table.drop_columns(["run", "model"]).append_column("model", models)
        opening = table.filter(pc.field("round") == 1)
        for name, protocol, rows in (
            ("wws", "sequential", table),
            ("weak", "solo", opening.filter(pc.field("agent") == 0)),
            ("strong", "solo", opening.filter(pc.field("agent") == 2)),
        ):
            rows = rows.append_column("protocol", pa.repeat(protocol, len(rows)))
            pq.write_table(rows, folder / f"{name}{place}.parquet")
    return folder


def ordered(runs: int) -> Path:
    """Weak-weak-strong sequential debates, each with the solo runs of its two models."""
    with scratch() as folder:
        return kept(f"order-{runs}.mad", lambda path: Store(path).import_(_in_order(runs, folder)))


def _biographies(run: str) -> Iterator[Event]:
    start = recording.start_run(run, "solo", [Seat(model="writer")], 1, task="biography")
    claims = [f"She published her paper on sorting networks in {1950 + place}." for place in range(5)]
    text = "".join(f"- {claim}\n" for claim in claims)
    subjects = (recording.Problem(id=str(n), question=f"Subject {n}", reference=text) for n in range(40))
    yield start
    for problem in recording.pose_problems(start, subjects):
        yield problem
        yield recording.take_turn(start, problem, 0, 1, text, finish_reason="stop")
        for judge, direction, place in itertools.product(range(3), ("claims", "facts"), range(5)):
            label = ("supported", "contradicted", "unverifiable")[(problem.position + judge * place) % 3]
            yield ClaimJudged(
                run=run,
                problem=problem.problem,
                agent=0,
                judge=f"judge{judge}",
                vendor=f"vendor{judge}",
                direction=direction,
                position=place,
                label=label,
                claim=claims[place],
                completion=label,
            )
    yield RunAmended(run=run, kind="finished")


def judged(runs: int) -> Path:
    """Runs of 40 biographies, each with 30 verdicts from three judges."""
    events = (event for place in range(runs) for event in _biographies(f"bios{place}"))
    return kept(f"judged-{runs}.mad", lambda path: Handle(path).ingest(events))
