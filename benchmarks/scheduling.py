"""Scheduling, against a loopback server: shared turns, and latency with a heavy tail."""

import asyncio
import hashlib
import math
import time
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import httpx

from benchmarks.inputs import scratch, size
from benchmarks.measure import call
from benchmarks.rows import Row
from mad_store import Store
from tests.servers import MockServer

PROBLEMS, AGENTS, ROUNDS = size(100, 2), 3, 3
MEDIAN, SIGMA = 0.1, 1.0
"""Latency in seconds is log-normal: its 99th percentile is ten times its median."""

NESTED = """
tasks = "arithmetic"
models = "mock"
limit = 5

[arms.debate]
rounds = [1, 2, 3, 4, 5]

[arms.sample]
agents = [9, 15, 21]
"""


def shared_turns() -> Iterator[Row]:
    with scratch() as folder, MockServer() as server:
        (study := folder / "nested.toml").write_text(NESTED)
        together, apart = Store(folder / "together.mad"), Store(folder / "apart.mad")
        together.run(study, base_url=server.url)
        ours = len(server.requests)
        common = {"models": "mock", "task": "arithmetic", "limit": 5, "base_url": server.url}
        for rounds in range(1, 6):
            apart.run(**common, rounds=rounds)
        for agents in (9, 15, 21):
            apart.run(**common, protocol="sample", agents=agents)
        baseline = len(server.requests) - ours
        draws = [
            sorted(store.turns.select("seed", "prompt_hash").to_pyarrow().to_pylist(), key=str)
            for store in (together, apart)
        ]
    assert draws[0] == draws[1]
    work = "debates of 1 to 5 rounds, and 9, 15 and 21 samples"
    yield Row(work, ours / 5, "the same runs one by one", baseline / 5, most=36, unit="turns a problem")


def slow_answer(body: dict[str, Any]) -> str:
    """A turn's latency follows from its seed, so both sides meet the same latencies."""
    share = (int.from_bytes(hashlib.sha256(str(body["seed"]).encode()).digest()[:4]) + 0.5) / 2**32
    time.sleep(MEDIAN * math.exp(SIGMA * NormalDist().inv_cdf(share)))
    return f"Answer: {body['seed'] % 100}"


async def round_major(url: str, turns: list[dict[str, Any]]) -> dict[int, str]:
    """The paper's loop: one batch of all problems for each agent and round."""
    tls = httpx.create_ssl_context()  # Made once: it is slow.
    clients = [httpx.AsyncClient(base_url=url, timeout=None, verify=tls) for _ in range(PROBLEMS)]
    said: dict[tuple[str, int, int], str] = {}

    async def ask(client: httpx.AsyncClient, turn: dict[str, Any]) -> None:
        earlier = [said[turn["problem"], seen["agent"], seen["round"]] for seen in turn["saw"]]
        messages = [{"role": "user", "content": "\n\n".join([turn["problem"], *earlier])}]
        body = {"model": "mock", "messages": messages, "seed": turn["seed"], "max_tokens": 256}
        reply = (await client.post("chat/completions", json=body)).json()
        said[turn["problem"], turn["agent"], turn["round"]] = reply["choices"][0]["message"]["content"]

    for round in range(1, ROUNDS + 1):
        for agent in range(AGENTS):
            batch = [turn for turn in turns if (turn["agent"], turn["round"]) == (agent, round)]
            await asyncio.gather(*map(ask, clients, batch))
    for client in clients:
        await client.aclose()
    return {turn["seed"]: said[turn["problem"], turn["agent"], turn["round"]] for turn in turns}


def heavy_tail() -> Iterator[Row]:
    """Both sides mostly wait, for latencies that are fixed, so one pass is enough."""
    with scratch() as folder, MockServer(slow_answer) as server:
        options = {"models": "mock", "task": "arithmetic", "agents": AGENTS, "base_url": server.url}
        Store(folder / "warm.mad").run(**options, limit=1, rounds=1)
        for protocol in ("debate", "sequential"):
            store = Store(folder / f"{protocol}.mad")
            ours = call(store.run, **options, protocol=protocol, limit=PROBLEMS, rounds=ROUNDS)()
            turns = store.turns.to_pyarrow().to_pylist()
            baseline = call(asyncio.run, round_major(server.url, turns))()
            assert baseline.result == {turn["seed"]: turn["completion"] for turn in turns}
            work = f"a 3 × 3 `{protocol}` on {PROBLEMS} problems, from the slow server"
            yield Row(work, ours, "one batch for each agent and round", baseline, faster=2)


PARTS = (shared_turns, heavy_tail)
