"""The protocol core: what stopping at consensus saves on real debates, and its speed against 0.2.0."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import DATA, Row
from benchmarks.scheduling import PROBLEMS, slow_answer
from mad_store import Store
from mad_store.generators.seeds import draw_seed
from tests.servers import MockServer, completion

RELEASE = "2d00ccf"
ROOT = Path(__file__).parents[1]
OWN = f"{ROOT / 'benchmarks' / 'own_protocol.py'}:own"

TIMED = """
import json, sys, tempfile, time
from mad_store import Store
from mad_store.generators import engines
from mad_store.generators.engines.base import ModelInfo, Reply

class Instant:
    def __init__(self): self.capacity, self.flying = 256, []
    def submit(self, request): self.flying.append(request)
    def close(self): pass
    def poll(self):
        done, self.flying = self.flying, []
        facts = dict(prompt_tokens=1, completion_tokens=1, finish_reason="stop")
        facts |= dict(overflow=False, truncated=False)
        return [Reply(id=r.id, completion=f"Step {r.seed}. " * 60 + "\\nAnswer: 4", **facts) for r in done]

options = {"models": "mock", "task": "arithmetic", "agents": 3, "rounds": 3} | json.loads(sys.argv[1])
if "base_url" not in options:
    engines.describe = lambda spec: ModelInfo(engine="instant", engine_version="1", context=8192)
    engines.open_engine = lambda spec, ray: Instant()
with tempfile.TemporaryDirectory() as folder:
    Store(folder + "/warm").run(**options | {"limit": 1, "rounds": 1})
    start = time.perf_counter()
    rows = Store(folder + "/timed").run(**options)
    print(time.perf_counter() - start)
    assert rows.generated.to_list() == [9 * options["limit"]]
"""


def replayed(path: Path, folder: Path) -> tuple[int, int, int]:
    """The turns generated when a real debate's are served again, those predicted, and those of the whole."""
    store = Store(folder / f"{path.stem}.mad")
    store.import_(path, name="real")
    [predicted] = store.stopping("real").to_pyarrow().to_pylist()
    turns = store.turns.to_pyarrow().to_pylist()
    said = {(turn["problem_key"], turn["agent"], turn["round"]): turn["completion"] for turn in turns}
    agents, problems = max(turn["agent"] for turn in turns) + 1, store.problems.to_pyarrow().to_pylist()
    task = folder / f"{path.stem}.jsonl"
    task.write_text(
        "\n".join(json.dumps({key: row[key] for key in ("question", "choices", "gold")}) for row in problems)
    )

    def answer(body: dict[str, Any]) -> object:
        """The seats' temperatures are spread, which tells them apart."""
        first = next(message["content"] for message in body["messages"] if message["role"] == "user")
        problem = max(
            (row for row in problems if row["question"] in first), key=lambda row: len(row["question"])
        )
        seat = round((body["temperature"] - 0.5) * 2 * agents)
        at = sum(message["role"] == "user" for message in body["messages"])
        return completion(said[problem["problem_key"], seat, at])

    with MockServer(answer, window=10**7) as server:
        options = {"models": "mock", "task": task, "agents": agents, "base_url": server.url}
        store.run(**options, until="consensus", name="early")
    assert len(server.requests) == predicted["generations"], path
    assert store.vote("early").accuracy.to_list() == [predicted["accuracy"]], path
    return len(server.requests), predicted["generations"], predicted["generations_full"]


def consensus(folder: Path) -> Iterator[Row]:
    paths = sorted((DATA / "debates" / "slm_multiagent_debate").glob("*.json"))
    generated, predicted, whole = map(sum, zip(*(replayed(path, folder) for path in paths), strict=True))
    work = f"`--until consensus`, replaying {len(paths)} real debates"
    yield Row(work, generated, "what `mad stopping` predicts", predicted, within=1, unit="turns")
    yield Row(work, generated, "all three rounds", whole, unit="turns")


def seconds(tree: Path, **options: object) -> float:
    command = [sys.executable, "-P", "-c", TIMED, json.dumps(options)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tree)}))


def against_release(released: Path, work: str, within: float | None, **options: object) -> Iterator[Row]:
    """The sides take turns, so that a slow spell of the machine falls on all."""
    sides = [(released, "debate"), (ROOT, "debate"), (ROOT, OWN)]
    times = [[seconds(tree, protocol=protocol, **options) for tree, protocol in sides] for _ in range(3)]
    before, ours, own = map(min, zip(*times, strict=True))
    yield Row(f"debate, {work}", ours, "release 0.2.0", before, within=within)
    yield Row(f"a user's protocol, {work}", own, "release 0.2.0's debate", before, within=within)


def speed(folder: Path) -> Iterator[Row]:
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    # A user's protocol has seeds of its own, so the latencies follow the problem and the place instead.
    with MockServer(lambda body: slow_answer({"seed": _place(body)})) as server:
        work = f"3 x 3 on {PROBLEMS} problems, with heavy-tailed latency"
        yield from against_release(folder, work, 1.05, limit=PROBLEMS, base_url=server.url)
    yield from against_release(
        folder, "3 x 3 on 2,000 problems, with an engine that takes no time", None, limit=2000
    )


def _place(body: dict[str, Any]) -> int:
    asked = [message["content"] for message in body["messages"] if message["role"] == "user"]
    return draw_seed(asked[1], len(asked), body["temperature"])


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from consensus(Path(folder))
        yield from speed(Path(folder))
