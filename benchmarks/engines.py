"""A 3×3 debate with its control on real vLLM. All sides share one loaded model, so loading is not timed."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import tomli_w

from benchmarks.measure import DATA, Row, call
from benchmarks.protocols import OWN
from mad_store import Store
from mad_store.generators import engines
from mad_store.generators.engines import vllm_engine
from mad_store.generators.engines.base import ModelSpec, Request

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROBLEMS = int(os.environ.get("MAD_BENCH_PROBLEMS", 6))

Tokens = list[tuple[int, int]]
"""Each turn's prompt and completion tokens."""


def tokens_of(outputs: list[Any]) -> Tokens:
    return [(len(out.prompt_token_ids), len(draw.token_ids)) for out in outputs for draw in out.outputs]


def stored_tokens(store: Store) -> Tokens:
    turns = store.turns.select("prompt_tokens", "completion_tokens").to_pyarrow()
    return list(zip(*turns.to_pydict().values(), strict=True))


def assert_equal_work(mine: Tokens, theirs: Tokens) -> None:
    """Texts differ from batch to batch, so the two sides agree only in size."""
    assert len(mine) == len(theirs) == 18 * PROBLEMS
    assert min(mine)[0] == min(theirs)[0]
    for ours, other in zip(zip(*mine, strict=True), zip(*theirs, strict=True), strict=True):
        assert abs(sum(other) / sum(ours) - 1) < 0.1, (sum(ours), sum(other))


def compare(folder: Path) -> Iterator[Row]:
    info = engines.describe(ModelSpec(name=MODEL, engine="vllm"))
    from vllm import LLM, SamplingParams

    from benchmarks import du_script

    with vllm_engine.safe_from_ibis():
        llm = LLM(MODEL, **vllm_engine.default_options())

    problems, study = folder / "gsm8k.jsonl", folder / "study.toml"
    lines = (DATA / "benchmarks" / "gsm8k" / "test.jsonl").read_text().splitlines(keepends=True)
    problems.write_text("".join(lines[:PROBLEMS]))
    wording = {"role": "", "first": du_script.FIRST, "peer": du_script.PEER, "update": du_script.UPDATE}
    arm = {"models": MODEL, "tasks": problems.name, "max_tokens": du_script.CAP, "control": "uniform"}
    study.write_text(tomli_w.dumps({"templates": wording, "arms": {"debate": arm}}))
    own = folder / "own.toml"
    own.write_text(tomli_w.dumps({"templates": wording, "arms": {"debate": arm | {"protocol": OWN}}}))
    sent: list[Request] = []

    class Loaded(vllm_engine.VllmEngine):
        def submit(self, request: Request) -> None:
            sent.append(request)
            super().submit(request)

        def close(self) -> None:
            pass

    def ours(limit: int = PROBLEMS, study: Path = study) -> Store:
        sent.clear()
        llm.reset_prefix_cache()
        store = Store(Path(tempfile.mkdtemp(dir=folder), "runs.mad"))
        with (
            mock.patch.object(engines, "describe", lambda spec: info),
            mock.patch.object(engines, "open_engine", lambda spec, ray: Loaded(spec, llm.llm_engine)),
        ):
            store.run(study, limit=limit)
        return store

    def bare() -> Tokens:
        llm.reset_prefix_cache()
        sampling = [
            SamplingParams(temperature=r.temperature, max_tokens=r.max_tokens, seed=r.seed) for r in sent
        ]
        return tokens_of(llm.chat([request.messages for request in sent], sampling, use_tqdm=False))

    def script() -> Tokens:
        llm.reset_prefix_cache()
        return tokens_of(du_script.main(llm, problems, folder / "results.json"))

    ours(1)
    for name, file in (("a user's 3×3 protocol", own), ("3×3 debate", study)):
        pairs = []
        for _ in range(2):  # In turn, so that a slow spell of the machine falls on both.
            mine, batched = call(partial(ours, study=file), 1), call(bare, 1)
            stored = stored_tokens(mine.result)
            assert_equal_work(stored, batched.result)
            assert sorted(turn[0] for turn in stored) == sorted(turn[0] for turn in batched.result)
            pairs.append((mine.seconds, batched.seconds))
        seconds, limit = map(min, zip(*pairs, strict=True))
        work = f"{name} and control on vLLM, {len(sent)} turns"
        yield Row(work, seconds, "the same prompts in one LLM.chat call", limit, within=1.05)
    serial = call(script, 1)
    assert_equal_work(stored, serial.result)
    yield Row(work, seconds, "a script in Du et al.'s style", serial.seconds, faster=2)
    llm.llm_engine.engine_core.shutdown()


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from compare(Path(folder))
