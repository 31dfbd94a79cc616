"""A 3×3 debate with its control on real vLLM. All sides share one loaded model, so loading is not timed."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import tomli_w

from benchmarks.inputs import DATA, RELEASE, released, scratch, size
from benchmarks.measure import Timed, call, in_turn
from benchmarks.protocols import OWN
from benchmarks.rows import Row
from mad_store.generators import engines
from mad_store.generators.engines import vllm_engine
from mad_store.generators.engines.base import ModelSpec, Request

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROBLEMS = size(6, 1)

Tokens = list[tuple[int, int]]
"""Each turn's prompt and completion tokens."""


def tokens_of(outputs: list[Any]) -> Tokens:
    return [(len(out.prompt_token_ids), len(draw.token_ids)) for out in outputs for draw in out.outputs]


def assert_equal_work(mine: Tokens, theirs: Tokens) -> None:
    """Texts differ from batch to batch, so the two sides agree only in size."""
    assert len(mine) == len(theirs) == 18 * PROBLEMS
    assert min(mine)[0] == min(theirs)[0]
    for ours, other in zip(zip(*mine, strict=True), zip(*theirs, strict=True), strict=True):
        assert abs(sum(other) / sum(ours) - 1) < 0.1, (sum(ours), sum(other))


def _unload() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] == "mad_store"}


@contextmanager
def as_released(modules: dict[str, ModuleType]) -> Iterator[None]:
    """Within this, `mad_store` is the last release's, so that it can share the model. `modules` keeps it."""
    current = _unload()
    sys.modules.update(modules)
    try:
        with mock.patch.object(sys, "path", [str(released()), *sys.path]):
            import mad_store

            assert mad_store.__version__ == RELEASE
            yield
    finally:
        modules.update(_unload())
        sys.modules.update(current)


def run_study(llm: Any, context: int, study: Path, sent: list[Request], limit: int = PROBLEMS) -> Timed:
    """Run it on the loaded model with whichever `mad_store` is in force, and note its requests in `sent`."""
    from mad_store import Store
    from mad_store.generators import engines
    from mad_store.generators.engines import base, vllm_engine

    class Loaded(vllm_engine.VllmEngine):
        def submit(self, request: Request) -> None:
            sent.append(request)
            super().submit(request)

        def close(self) -> None:
            pass

    sent.clear()
    llm.reset_prefix_cache()
    info = base.ModelInfo(engine="vllm", engine_version=None, context=context)
    store = Store(Path(tempfile.mkdtemp(dir=study.parent), "runs.mad"))
    with mock.patch.multiple(
        engines, describe=lambda spec: info, open_engine=lambda spec, ray=None: Loaded(spec, llm.llm_engine)
    ):
        seconds = call(store.run, study, limit=limit)().seconds
    turns = store.turns.select("prompt_tokens", "completion_tokens").to_pyarrow()
    return Timed(list(zip(*turns.to_pydict().values(), strict=True)), seconds)


def compare(folder: Path) -> Iterator[Row]:
    context = engines.describe(ModelSpec(name=MODEL, engine="vllm")).context
    from vllm import LLM, SamplingParams

    from benchmarks import du_script

    with vllm_engine.safe_from_ibis():
        llm = LLM(MODEL, **vllm_engine.default_options())

    lines = (DATA / "benchmarks" / "gsm8k" / "test.jsonl").read_text().splitlines(keepends=True)
    (problems := folder / "gsm8k.jsonl").write_text("".join(lines[:PROBLEMS]))
    wording = {"role": "", "first": du_script.FIRST, "peer": du_script.PEER, "update": du_script.UPDATE}
    arm = {"models": MODEL, "tasks": problems.name, "max_tokens": du_script.CAP, "control": "uniform"}
    debate, own = folder / "debate.toml", folder / "own.toml"
    for study, protocol in ((debate, "debate"), (own, OWN)):
        study.write_text(
            tomli_w.dumps({"templates": wording, "arms": {"debate": arm | {"protocol": protocol}}})
        )
    run, sent, modules = partial(run_study, llm, context), list[Request](), dict[str, ModuleType]()

    def before(limit: int = PROBLEMS) -> Timed:
        with as_released(modules):
            return run(debate, [], limit)

    def uncached(work: Callable[[], list[Any]]) -> Tokens:
        llm.reset_prefix_cache()
        return tokens_of(work())

    def chat() -> list[Any]:
        sampling = [
            SamplingParams(temperature=r.temperature, max_tokens=r.max_tokens, seed=r.seed) for r in sent
        ]
        return llm.chat([request.messages for request in sent], sampling, use_tqdm=False)

    run(debate, [], 1), before(1)  # Each release loads its modules.
    ours, bare, users, then = in_turn(
        partial(run, debate, sent), call(uncached, chat), partial(run, own, []), before, passes=2
    )
    for other in (bare, users, then):
        assert_equal_work(ours.result, other.result)
    work = f"a 3 × 3 debate and its control, {len(sent)} turns"
    yield Row(work, ours, "the same prompts in one `LLM.chat` call", bare, within=1.05)
    yield Row("the same", ours, RELEASE, then, within=1.05)
    yield Row("the same as a user's protocol", users, RELEASE, then, within=1.05)
    serial = call(uncached, partial(du_script.main, llm, problems, folder / "results.json"))()
    assert_equal_work(ours.result, serial.result)
    yield Row(work, ours, "a script in Du et al.'s style, one request at a time", serial, faster=2)
    llm.llm_engine.engine_core.shutdown()


def on_vllm() -> Iterator[Row]:
    with scratch() as folder:
        yield from compare(folder)


PARTS = (on_vllm,)
