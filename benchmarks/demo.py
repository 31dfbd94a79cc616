"""`make demo`'s debate and control on the transformers engine, and its prompts answered greedily."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from unittest import mock

from msgspec.structs import replace
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.measure import Row, call
from mad_store import Store
from mad_store.generators.engines.base import ModelSpec, Request
from mad_store.generators.engines.batches import ContinuousBatch
from mad_store.generators.engines.local import cpu_options
from mad_store.generators.engines.transformers_engine import TransformersEngine

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PROBLEMS = int(os.environ.get("MAD_BENCH_PROBLEMS", 20))
CAP, BATCH = 96, 32
ON_CPU = {"device": "cpu"}


def demo(**options: int) -> list[Request]:
    """Run it, and give the requests that it made."""
    watched = mock.patch.object(
        TransformersEngine, "submit", autospec=True, side_effect=TransformersEngine.submit
    )
    with tempfile.TemporaryDirectory() as folder, watched as submit:
        settings = {"task": "arithmetic", "limit": PROBLEMS, "agents": 3, "rounds": 2, "max_tokens": CAP}
        store = Store(Path(folder, "demo.mad"))
        store.run(
            models=MODEL, engine="transformers", engine_options=ON_CPU | options, control="spread", **settings
        )
    return [made.args[1] for made in submit.call_args_list]


def ours(requests: list[Request]) -> dict[int, str]:
    texts: dict[int, str] = {}
    with closing(TransformersEngine(ModelSpec(name=MODEL, engine_options=ON_CPU))) as engine:
        for request in requests:
            engine.submit(replace(request, temperature=0))
        while len(texts) < len(requests):
            texts |= {reply.id: reply.completion for reply in engine.poll()}
    return texts


def generate(requests: list[Request]) -> dict[int, str]:
    """In batches of like length, as a careful script would."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(MODEL, **cpu_options())
    ordered, texts = sorted(requests, key=lambda request: len(str(request.messages))), {}
    for first in range(0, len(ordered), BATCH):
        batch = ordered[first : first + BATCH]
        prompts = tokenizer.apply_chat_template(
            [request.messages for request in batch],
            add_generation_prompt=True,
            padding=True,
            return_tensors="pt",
        )
        output = model.generate(**prompts, max_new_tokens=CAP, do_sample=False)
        said = tokenizer.batch_decode(output[:, prompts["input_ids"].shape[1] :], skip_special_tokens=True)
        texts |= {request.id: text for request, text in zip(batch, said, strict=True)}
    return texts


def run() -> Iterator[Row]:
    reusing = call(demo, 1)
    requests = reusing.result
    with mock.patch.object(ContinuousBatch, "suits", return_value=False):
        padded = call(lambda: demo(batch_size=BATCH), 1)
    yield Row(
        f"the demo, {len(requests)} turns",
        reusing.seconds,
        "padded batches, as in 0.2.0",
        padded.seconds,
        faster=3,
    )
    mine, theirs = call(lambda: ours(requests), 1), call(lambda: generate(requests), 1)
    # In half precision, rounding that depends on the batch can tip a near tie.
    same = sum(text == theirs.result[id] for id, text in mine.result.items())
    work = f"its prompts greedily ({same} of {len(requests)} texts the same)"
    yield Row(work, mine.seconds, f"`generate` in batches of {BATCH}", theirs.seconds, faster=2)
