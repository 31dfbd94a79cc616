"""Analyses of the grid against the last release, and the memory of the heaviest."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import grid
from benchmarks.grid import CONTROL, DEBATE, Shape
from benchmarks.inputs import RELEASE, ROOT, released, size
from benchmarks.measure import Timed, apart, call, in_turn, mad_json
from benchmarks.rows import GB, Row
from mad_store import Store

TESTS = (
    "compare arm=control arm=debate --pair model,task,repeat",
    "summary --pair model,repeat",
    "trend rounds --within model,task,repeat",
)
HEAVY = (
    'fit "correct ~ round"',
    'fit "correct ~ arm + round + (1|problem)"',
    'fit "words ~ round + (1|task)"',
    'vote --weight "completion_tokens / sum(completion_tokens) OVER (PARTITION BY vote)"',
    'vote --weight "completion_tokens / avg(completion_tokens) OVER ()"',
    "vote --parser source",
    "vote --rule accuracy --calibrate arm=control",
    "vote --rule dawid-skene",
    "measure --metric conformity",
    "influence --adoption",
)
CROWDED = Shape(1, problems=40, agents=size(300, 10))


def _stores() -> list[tuple[Path, Path]]:
    return [(grid.store(tree=tree), tree) for tree in (ROOT, released())]


def _agree(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> bool:
    return all(
        math.isclose(row[name], value, abs_tol=1e-9) if isinstance(value, float) else row[name] == value
        for row, before in zip(ours, theirs, strict=True)
        for name, value in before.items()
    )


def tests() -> Iterator[Row]:
    for command in TESTS:
        now, then = in_turn(*(mad_json(command, store, tree) for store, tree in _stores()), passes=2)
        assert _agree(json.loads(now.result), json.loads(then.result)), command
        yield Row(f"`mad {command.split()[0]}`", now, RELEASE, then, faster=2, peak=GB)


def repeated(store: Path, method: str, arguments: tuple, keywords: dict[str, str], column: str) -> Timed:
    asked = getattr(Store(store), method)
    return in_turn(call(lambda: asked(*arguments, **keywords).to_pyarrow()[column].to_pylist()), passes=6)[0]


def open_store() -> Iterator[Row]:
    for work, *asked in (
        ("`Store.vote` of two runs", "vote", ([CONTROL, DEBATE],), {}, "correct"),
        ("the same by `log-odds`", "vote", ([CONTROL, DEBATE],), {"rule": "log-odds"}, "correct"),
        ("`Store.diff` of two runs", "diff", (CONTROL, DEBATE), {}, "fixed"),
    ):
        now, then = (apart(repeated, store, *asked, tree=tree)() for store, tree in _stores())
        assert now.result == then.result, work
        yield Row(f"{work}, in an open store", now, RELEASE, then, faster=3)


def memory() -> Iterator[Row]:
    for command in HEAVY:
        yield Row(f"`mad {command}`", mad_json(command, grid.store())(), peak=GB)
    crowded = mad_json("influence --adoption", grid.store(CROWDED))()
    yield Row(f"the same, on {CROWDED.problems} problems with {CROWDED.agents} agents", crowded, peak=GB)


PARTS = (tests, open_store, memory)
