"""Every command through the CLI and Python, and every view through SQL, on small, large and odd stores."""

import json
import math
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from benchmarks import grid, shapes, viewer
from benchmarks.grid import CONTROL, DEBATE, Shape
from benchmarks.inputs import ROOT, copied, kept, scratch, size
from benchmarks.measure import MAD, call, process
from benchmarks.rows import FAILED, header, line
from mad_store import Store
from tests.servers import MockServer

SLOW = 4
"""The seconds past which a command is not repeated as a method, which would save only the start."""
LIMIT = 180
"""The seconds after which a command is stopped, and counts as failed."""


class Call(NamedTuple):
    """A method's name, arguments and keywords, which give the command too."""

    name: str
    arguments: tuple = ()
    keywords: dict[str, Any] = {}  # noqa: RUF012
    detail: str = ""
    writes: bool = False
    screen: bool = False
    """The command draws its usual screen, where others print JSON."""

    def command(self) -> list[object]:
        words = [self.name.removesuffix("_"), *self.arguments]
        for key, value in self.keywords.items():
            if isinstance(value, dict):
                words += [f"--{key.removesuffix('s')}={name}={text}" for name, text in value.items()]
            else:
                flag = f"--{key.removesuffix('s' if key == 'models' else '_').replace('_', '-')}"
                words += (
                    [flag] if value is True else [flag, ",".join(value) if type(value) is list else value]
                )
        return words + ["--format", "json"] * self.prints_rows

    @property
    def prints_rows(self) -> bool:
        return not self.screen and "output" not in self.keywords


def sql(on: str, query: str) -> Call:
    return Call("sql", (query,), detail=f"on {on}")


def reading(folder: Path) -> list[Call]:
    exports = [{"output": folder / f"turns.{kind}"} for kind in ("parquet", "jsonl", "csv")]
    return [
        Call("runs"),
        Call("show", (DEBATE, "1"), detail="one problem", screen=True),
        Call("diff", (CONTROL, DEBATE), screen=True),
        Call("view", detail="to a first transcript"),
        Call("vote"),
        Call("vote", (), {"rule": "log-odds"}, "by `log-odds`"),
        *map(Call, ("curve", "stopping", "measure", "flips", "rounds", "audit", "cost")),
        Call("compare", ("arm=control", "arm=debate"), {"pair": ["model", "task", "repeat"]}),
        Call("trend", ("rounds",), {"within": ["model", "task", "repeat"]}),
        Call("summary", (), {"pair": ["model", "repeat"]}),
        Call("fit", ("correct ~ arm",)),
        Call("report", (), {"output": folder / "report.html"}),
        *(Call("export", (DEBATE,), asked, f"one run as `{asked['output'].suffix}`") for asked in exports),
        Call("export", (DEBATE,), {"output": folder / "du.json", "to": "du"}, "one run as Du et al.'s JSON"),
        sql("`turns`", "SELECT model, avg(correct::INT) FROM turns GROUP BY model"),
        sql("`votes`", "SELECT run, avg(correct::INT) FROM votes WHERE final GROUP BY run"),
        sql("`flips`", "SELECT kind, count(*) FROM flips GROUP BY kind"),
        sql("`problems`", "SELECT count(DISTINCT gold) FROM problems"),
    ]


def writing(url: str) -> list[Call]:
    """Each finds the store as those before it left it."""
    one_run = kept(
        "one-more.parquet", lambda path: pq.write_table(next(grid.runs(Shape(1))).drop_columns("run"), path)
    )
    labeller = f"{ROOT / 'benchmarks' / 'own.py'}:parity"
    served = {"base_url": url, "context": 10**6}
    judge = {"name": "judged", "judge": "mock", "where": "problem IN ('0', '1', '2', '3')", **served}
    debate = {"name": "new", "models": "mock", "task": "arithmetic", "limit": 10, **served}
    return [
        Call("compact", writes=True),
        Call("label", (DEBATE,), {"name": "odd", "function": labeller}, "one run", writes=True),
        Call(
            "label",
            (DEBATE,),
            {"name": "opens_odd", "function": labeller, "round": 1},
            "one round of it",
            writes=True,
        ),
        Call("agreement", ("odd", "opens_odd")),
        sql("a label", "SELECT odd, count(*) FROM turns GROUP BY odd"),
        Call("fork", (DEBATE,), judge, "with a judge on 4 problems", writes=True),
        Call("effect", ("judged",)),
        Call("run", (), debate, "90 turns", writes=True),
        Call("reparse", (DEBATE,), {"name": "again"}, "one run", writes=True),
        Call("assemble", (CONTROL,), {"name": "trio", "agents": 3}, writes=True),
        Call("import_", (one_run,), {}, "900 turns", writes=True),
        Call("example", detail="(a merge)", writes=True),
        Call("tag", ("*",), {"tags": {"checked": "yes"}}, "every run", writes=True),
        Call("retract", (DEBATE,), {}, "one run", writes=True),
    ]


def _totals(rows: list[dict[str, Any]]) -> Counter[str]:
    """The number of rows and the sum of each numeric column, which do not depend on the rows' order."""
    totals = Counter({"": len(rows)})
    for row in rows:
        totals.update({name: value for name, value in row.items() if isinstance(value, Number)})
    return totals


def _opened(path: Path) -> Store:
    (store := Store(path)).runs().to_pyarrow()
    return store


def _fetch(store: Store, asked: Call) -> Any:
    result = getattr(store, asked.name)(*asked.arguments, **asked.keywords)
    return result.to_pyarrow() if hasattr(result, "to_pyarrow") else result


def cell(store: Store, asked: Call) -> str:
    if asked.name == "view":
        shown = viewer.to_a_transcript(store.path)
        return f"{shown.seconds:.1f} / – / {shown.peak_mb:,.0f}"
    with ExitStack() as stack:
        before = stack.enter_context(copied(store.path)) if asked.writes else None
        command = process("timeout", LIMIT, MAD, *asked.command(), "--store", store.path)()
        if command.seconds > SLOW:
            return f"{command.seconds:.1f} / – / {command.peak_mb:,.0f}"
        method = call(_fetch, _opened(before) if before else store, asked)()
    if asked.prints_rows:
        rows = method.result if isinstance(method.result, list) else method.result.to_pylist()
        printed, returned = _totals(json.loads(command.result)), _totals(rows)
        assert all(math.isclose(printed[key], returned[key], rel_tol=1e-5) for key in printed | returned), (
            asked
        )
    return f"{command.seconds:.1f} / {method.seconds:.1f} / {command.peak_mb:,.0f}"


def table(paths: dict[str, Path], calls: list[Call]) -> Iterator[str]:
    """A cell that fails does not stop the others."""
    failed = []

    def attempt(store: Store, asked: Call) -> str:
        try:
            return cell(store, asked)
        except Exception:
            traceback.print_exc()
            failed.append(asked.name)
            return FAILED

    with ExitStack() as stack:
        stores = [_opened(stack.enter_context(copied(path))) for path in paths.values()]
        yield "\n" + header("command", *paths)
        for asked in calls:
            title = f"`{asked.name.removesuffix('_')}` {asked.detail}".strip()
            yield line([title, *(attempt(store, asked) for store in stores)])
    if failed:
        raise RuntimeError(f"These commands failed: {', '.join(failed)}.")


def by_size(build: Callable[[int], Path], large: int = grid.TENTH.runs) -> dict[str, Path]:
    return {f"{runs:,} runs": build(runs) for runs in (grid.SMALL.runs, large)}


def stores() -> dict[str, Path]:
    return by_size(lambda runs: grid.store(Shape(runs)), grid.PAPER.runs) | {
        "7 × 5": grid.store(Shape(size(100, 2), agents=7, rounds=5)),
        "long turns": grid.store(grid.LONG_TURNS),
        "long runs": grid.store(Shape(2, problems=size(100_000, 2000), agents=2, rounds=2, texts=0)),
        "journals": shapes.journals(Shape(size(2000, 40), problems=4)),
    }


def on_debates() -> Iterator[str]:
    with scratch() as folder, MockServer(window=10**6) as server:
        yield from table(stores(), [*reading(folder), *writing(server.url)])


def on_teams() -> Iterator[str]:
    calls = [
        Call(name, ("protocol=sequential",), detail="of sequential debates")
        for name in ("influence", "rescue", "flips")
    ]
    teams = Call(
        "teams", ("task=task0,repeat=0",), {"by_model": True, "triples": 0, "quads": 0}, "of one task"
    )
    yield from table(by_size(shapes.ordered), [*calls, teams])


def on_biographies() -> Iterator[str]:
    calls = [Call("factuality"), sql("`verdicts`", "SELECT label, count(*) FROM verdicts GROUP BY label")]
    yield from table(by_size(shapes.judged), calls)


PARTS = (on_debates, on_teams, on_biographies)
