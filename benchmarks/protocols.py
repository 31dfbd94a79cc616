"""The protocol core: what stopping at consensus saves, and its speed against the last release."""

import json
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from benchmarks.inputs import DEBATES, RELEASE, ROOT, released, scratch, size
from benchmarks.instant import answering
from benchmarks.measure import Timed, apart, call, in_turn
from benchmarks.rows import Row
from benchmarks.scheduling import PROBLEMS, slow_answer
from mad_store import Store
from tests.servers import MockServer, completion

OWN = f"{ROOT / 'benchmarks' / 'own.py'}:own"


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


def consensus() -> Iterator[Row]:
    paths = DEBATES[: size(None, 1)]
    with scratch() as folder:
        generated, predicted, whole = map(sum, zip(*(replayed(path, folder) for path in paths), strict=True))
    work = f"`--until consensus`, with the turns of {len(paths)} real debates served again"
    yield Row(
        work,
        generated,
        "what `mad stopping` predicts",
        predicted,
        least=predicted,
        most=predicted,
        unit="turns",
    )
    yield Row("the same", generated, "all three rounds", whole, unit="turns")


def generating(protocol: str, problems: int, url: str | None) -> Timed:
    options = {"models": "mock", "task": "arithmetic", "agents": 3, "protocol": protocol, "base_url": url}
    engine = (
        nullcontext() if url else answering(lambda request: f"Step {request.seed}. " * 60 + "\nAnswer: 4")
    )
    with scratch() as folder, engine:
        Store(folder / "warm.mad").run(**options, limit=1, rounds=1)
        timed = call(Store(folder / "timed.mad").run, **options, limit=problems, rounds=3)()
        assert timed.result.generated.to_list() == [9 * problems]
    return Timed(None, timed.seconds)


def against_release(work: str, problems: int, url: str | None, within: float | None) -> Iterator[Row]:
    sides = [(released(), "debate"), (ROOT, "debate"), (ROOT, OWN)]
    before, ours, own = in_turn(
        *(apart(generating, protocol, problems, url, tree=tree) for tree, protocol in sides), passes=2
    )
    yield Row(f"a 3 × 3 debate on {problems:,} problems, {work}", ours, RELEASE, before, within=within)
    yield Row("the same as a user's protocol", own, RELEASE, before, within=within)


def heavy_tail() -> Iterator[Row]:
    def answer(body: dict[str, Any]) -> str:
        """A user's protocol has seeds of its own, so the latencies follow the problem and the place."""
        asked = [message["content"] for message in body["messages"] if message["role"] == "user"]
        # The task's worked example comes first.
        return slow_answer({"seed": zlib.crc32(f"{asked[1]}{len(asked)}{body['temperature']}".encode())})

    with MockServer(answer) as server:
        yield from against_release("from the slow server", PROBLEMS, server.url, 1.05)


def own_work() -> Iterator[Row]:
    yield from against_release("from an engine that takes no time", size(2000, 20), None, None)


PARTS = (consensus, heavy_tail, own_work)
