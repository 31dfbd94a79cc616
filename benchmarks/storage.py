"""Appending, bytes on disk, looking up one run among many, and the work that goes through every text."""

import tempfile
from collections.abc import Iterator

import pyarrow as pa
from inspect_ai.log import read_eval_log_sample_summaries

from benchmarks import grid, inspect_logs
from benchmarks.grid import DEBATE, Shape
from benchmarks.inputs import DEBATES, RELEASE, ROOT, copied, released, scratch, size
from benchmarks.measure import call, in_turn, mad
from benchmarks.rows import Row
from mad_store import Store

TEXTS = Shape(size(50, 2))


def append() -> Iterator[Row]:
    [table] = grid.runs(Shape(1, problems=size(3000, 10), texts=2))
    turns = table.to_pylist()

    def ours(path: str) -> Store:
        store = Store(path)
        with store.record("run", models=["model"] * 3, rounds=3) as run:
            for turn in turns:
                if (turn["agent"], turn["round"]) == (0, 1):
                    run.problem(turn["problem"], question=turn["question"], gold=turn["gold"])
                messages = [{"role": "user", "content": turn["question"]}]
                run.turn(turn["problem"], turn["agent"], turn["round"], turn["completion"], messages=messages)
        return store

    with scratch() as folder:
        recorded, logged = in_turn(
            call(lambda: ours(tempfile.mkdtemp(dir=folder))),
            call(inspect_logs.write, folder / "log.eval", turns),
            passes=2,
        )
        assert recorded.result.turns.count().execute() == len(turns)
        assert len(read_eval_log_sample_summaries(folder / "log.eval")) * 9 == len(turns)
    work = f"append, parse and seal {len(turns):,} turns of 2 KB"
    yield Row(work, recorded, "Inspect's `write_eval_log`, an event per turn", logged, faster=5)


def disk() -> Iterator[Row]:
    texts = list(grid.real_turns())
    with scratch() as folder:
        (store := Store(folder / "debates.mad")).import_(DEBATES)
        assert sorted(store.turns.completion.to_list()) == sorted(texts)
        ours = sum(path.stat().st_size for path in store.path.rglob("*") if path.is_file())
    bare = pa.Codec("zstd", 15).compress("".join(texts).encode()).size
    work = f"{len(texts):,} real turns on disk, with their prompts"
    yield Row(work, ours / 1e6, "the completions alone at zstd 15", bare / 1e6, within=1.5, unit="MB")


def lookups() -> Iterator[Row]:
    for work, command in (("`mad show` of one problem", f"show {DEBATE} 50"), ("`mad runs`", "runs")):
        large, small = in_turn(
            *(mad(command, "--store", grid.store(shape)) for shape in (grid.PAPER, Shape(1)))
        )
        assert command == "runs" or large.result == small.result
        yield Row(f"{work}, on the grid", large, "a store of one run", small, within=1.5)


def texts() -> Iterator[Row]:
    turns = f"{TEXTS.runs * TEXTS.problems * 9:,} turns"
    with scratch() as folder:
        exports = [
            (f"`mad export` of {turns} as `.{kind}`", TEXTS, f"export --output {folder}/turns.{kind}")
            for kind in ("parquet", "jsonl", "csv")
        ]
        for work, shape, command in (
            *exports,
            (f"`mad reparse` of {turns}", TEXTS, "reparse --name again"),
            ("`mad show --full` of nine 40,000-token turns", grid.LONG_TURNS, f"show {DEBATE} 1 --full"),
        ):
            timings = []
            for tree in (ROOT, released()):
                with copied(grid.store(shape, tree)) as store:
                    timings.append(mad(command, "--store", store, tree=tree)())
            yield Row(work, timings[0], RELEASE, timings[1])


PARTS = (append, disk, lookups, texts)
