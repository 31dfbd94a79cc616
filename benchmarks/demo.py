"""`make demo`'s debate and control on the transformers engine, and its prompts answered greedily."""

from collections.abc import Iterator
from contextlib import closing

from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.inputs import RELEASE, released, scratch, size
from benchmarks.measure import call, mad
from benchmarks.rows import Row
from mad_store import Store
from mad_store.generators.engines import open_engine
from mad_store.generators.engines.base import ModelSpec, Request
from mad_store.generators.engines.local import cpu_options

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PROBLEMS, CAP, BATCH = size(20, 1), size(96, 8), 32
DEMO = f"""run --model {MODEL} --task arithmetic --limit {PROBLEMS} --agents 3 --rounds 2 --max-tokens {CAP}
    --control spread --name debate --engine transformers --engine-option device=cpu --store"""


def requests_of(store: Store) -> list[Request]:
    """The prompts that were sent, to be answered greedily."""
    turns = (
        turn
        for run in store.runs().run.to_list()
        for turn in store.show(run, prompts=True).to_pyarrow().to_pylist()
    )
    return [
        Request(id=id, messages=turn["messages"], temperature=0, top_p=1, max_tokens=CAP, seed=0)
        for id, turn in enumerate(turns)
        if turn["origin"] is None
    ]


def ours(requests: list[Request]) -> dict[int, str]:
    texts: dict[int, str] = {}
    with closing(
        open_engine(ModelSpec(name=MODEL, engine="transformers", engine_options={"device": "cpu"}))
    ) as engine:
        for request in requests:
            engine.submit(request)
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


def demo() -> Iterator[Row]:
    with scratch() as folder:
        AutoModelForCausalLM.from_pretrained(MODEL)  # No side pays for the download.
        now, then = mad(DEMO, folder / "now.mad")(), mad(DEMO, folder / "then.mad", tree=released())()
        requests = requests_of(Store(folder / "now.mad"))
        assert len(requests) == len(requests_of(Store(folder / "then.mad")))
    yield Row(f"the demo's `mad run`, {len(requests)} turns", now, RELEASE, then, faster=3)
    mine, theirs = call(ours, requests)(), call(generate, requests)()
    yield Row("its prompts, answered greedily", mine, f"`generate` in batches of {BATCH}", theirs, faster=2)
    # In half precision, rounding that depends on the batch can tip a near tie.
    same = sum(text == theirs.result[id] for id, text in mine.result.items())
    yield Row("those answers that are the same on both sides", same, least=len(requests), unit="turns")


PARTS = (demo,)
