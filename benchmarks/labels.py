"""Votes that read a label and votes that do not, on the grid with a reward for every turn."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import grid
from benchmarks.inputs import kept, link
from benchmarks.measure import in_turn, mad_json
from benchmarks.rows import Row
from mad_store import Store

LABELLED = {"reward": "true", "final": "round = rounds"}
"""Each label, and the turns that have it."""
FLAGS = ("--weight reward", "--rule best-of(reward)", "--weight final")


def label(path: Path) -> None:
    store, file = Store(link(grid.store(), path)), path.with_suffix(".parquet")
    for name, condition in LABELLED.items():
        store.sql(f"""
            SELECT run, problem, agent, round, hash(run, problem, agent, round) % 1000000 / 1e6 AS "{name}"
            FROM turns JOIN (SELECT run, rounds FROM runs) USING (run) WHERE {condition}
        """).to_parquet(file)
        store.label(name=name, from_=file)


def voting() -> Iterator[Row]:
    store = kept("labelled.mad", label)
    bare, plain, *others = in_turn(
        mad_json("vote", grid.store()), *(mad_json(f"vote {flags}", store) for flags in ("", *FLAGS))
    )
    assert bare.result == plain.result
    yield Row("`mad vote`, which reads no label", plain, "the grid without labels", bare)
    for flags, timed in zip(FLAGS, others, strict=True):
        yield Row(f"`mad vote {flags}`", timed, "`mad vote`", plain, within=1.5)


PARTS = (voting,)
