"""What every engine must do, on a real model. Expected values come from plain transformers."""

import math
from statistics import fmean

import pytest
from msgspec.structs import replace

from mad_store.generators.engines import describe
from mad_store.generators.engines.base import ModelSpec, Reply
from mad_store.schemas.errors import MadError
from tests.generators.engines.helpers import ask, collect, opened, request

WINDOW = 128
STORY = "Tell me a long story."


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("transformers", marks=pytest.mark.model),
        pytest.param("vllm", marks=pytest.mark.vllm),
        pytest.param("served", marks=pytest.mark.vllm),
        pytest.param("llama_cpp", marks=pytest.mark.gguf),
        pytest.param("ollama", marks=pytest.mark.gguf),
    ],
)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def reach(request, kind, model):
    if kind in ("transformers", "vllm"):
        return {"name": model, "engine": kind, "base_url": None}
    name = model if kind == "served" else "small"
    return {"name": name, "engine": "server", "base_url": request.getfixturevalue(kind)}


@pytest.fixture(scope="module")
def engine(reach):
    with opened(context=WINDOW, **reach) as engine:
        yield engine


@pytest.fixture(scope="module")
def tokenizer(model):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(model)


@pytest.fixture(scope="module")
def tokens(tokenizer):
    return lambda request: tokenizer.apply_chat_template(request.messages, add_generation_prompt=True)[
        "input_ids"
    ]


@pytest.fixture(scope="module")
def chances(model):
    """The log-probabilities of the next token at each place in a sequence."""
    import torch
    from transformers import AutoModelForCausalLM

    weights = AutoModelForCausalLM.from_pretrained(model, dtype="float32").requires_grad_(False)
    return lambda tokens: weights(torch.tensor([tokens])).logits[0].log_softmax(-1)


@pytest.fixture
def of_length(tokens):
    def make(length, **settings):
        made = request(" a" * (length - len(tokens(request(f" {STORY}")))) + f" {STORY}", **settings)
        assert len(tokens(made)) == length
        return made

    return make


def test_a_finished_turn(engine, kind, tokens, tokenizer, chances):
    text = "The capital of France is Paris."  # The model's own repetition penalty would forbid this.
    prompt, said = tokens(request()), [*tokenizer.encode(text), tokenizer.eos_token_id]
    table = chances(prompt + said)
    scored = said[:-1] if kind == "ollama" else said  # It gives no score for the end token.
    mean = fmean(table[len(prompt) - 1 + place, token].item() for place, token in enumerate(scored))
    assert ask(engine, request(id=7)) == [
        Reply(
            id=7,
            completion=text,
            prompt_tokens=len(prompt),
            completion_tokens=len(said),
            finish_reason="stop",
            overflow=False,
            truncated=False,
            confidence=pytest.approx(math.exp(mean), rel=0.03),
        )
    ]


def test_confidence_is_not_sharpened_by_the_temperature_or_top_p(engine):
    greedy, cold, narrow = ask(
        engine, request(), request(id=1, temperature=0.02), request(id=2, temperature=1, top_p=0.01)
    )
    assert greedy.completion == cold.completion == narrow.completion
    assert [cold.confidence, narrow.confidence] == pytest.approx([greedy.confidence] * 2, rel=0.03)


def test_the_cap_truncates(engine):
    (reply,) = ask(engine, request(max_tokens=3))
    assert (reply.completion, reply.completion_tokens, reply.finish_reason) == ("The capital of", 3, "length")
    assert (reply.overflow, reply.truncated) == (False, True)


def test_a_turn_that_ends_on_its_last_allowed_token_is_whole(engine):
    (reply,) = ask(engine, request(max_tokens=8))
    assert (reply.completion_tokens, reply.overflow, reply.truncated) == (8, False, False)


def test_a_cap_above_sixteen_holds(engine):
    (reply,) = ask(engine, request(STORY, max_tokens=24))
    assert reply.completion_tokens == 24


@pytest.mark.parametrize(
    ("room", "cap", "overflow"),
    [(1, 5, True), (4, 5, True), (5, 5, False), (6, 5, False), (3, 100_000, True)],
)
def test_the_window_and_the_cap_are_told_apart(engine, kind, of_length, room, cap, overflow):
    (reply,) = ask(engine, of_length(WINDOW - room, max_tokens=cap))
    more = kind == "ollama"  # Its window need not hold the last token.
    overflow = overflow and room + more < cap
    assert (reply.prompt_tokens, reply.completion_tokens) == (WINDOW - room, min(room + more, cap))
    assert (reply.overflow, reply.truncated) == (overflow, not overflow)
    assert reply.completion


def test_long_prompts_overflow_with_their_true_length_and_spare_their_batch(engine, kind, of_length):
    lengths = [WINDOW, WINDOW + 1, 20_000]
    *long, short = ask(engine, *(of_length(length, id=length) for length in lengths), request(id=10**6))
    assert short.completion == "The capital of France is Paris."
    assert long == [
        Reply(
            id=length,
            completion="",
            prompt_tokens=None if kind == "ollama" else length,
            completion_tokens=0,
            finish_reason="length",
            overflow=True,
            truncated=False,
        )
        for length in lengths
    ]


def test_seeds_are_separate_draws_whatever_the_models_own_defaults(engine):
    replies = ask(engine, *(request("Invent a name.", id=n, seed=n, temperature=1) for n in range(9)))
    assert len({reply.completion for reply in replies}) >= 7


def test_a_seed_repeats_its_text_when_alone(engine, reach):
    if reach["base_url"] and describe(ModelSpec(**reach)).engine_version.endswith("cpu"):
        pytest.skip("vLLM's server is sent no seeds on a CPU")
    draw = request(STORY, temperature=1, seed=2**31 - 1)
    ask(engine, draw)  # A prompt that is read from a cache gives slightly other numbers.
    assert ask(engine, draw)[0].completion == ask(engine, draw)[0].completion


def test_a_crowd_of_seeded_prompts(engine, kind):
    """For vLLM, more tokens than it reads in one step."""
    size = 72 if kind in ("vllm", "served") else 8
    crowd = [request(f"{n}" + " a" * 90, id=n, seed=n, temperature=1, max_tokens=1) for n in range(size)]
    assert [reply.completion_tokens for reply in ask(engine, *crowd)] == [1] * size


def test_a_long_conversation_loses_no_message(engine):
    """Each message fits the window, and the three do not."""
    long = [{"role": role, "content": " a" * 50} for role in ("user", "assistant", "user")]
    (reply,) = ask(engine, replace(request(), messages=long))
    assert (reply.overflow, reply.completion) == (True, "")


def test_a_system_message_is_part_of_the_prompt(engine, tokens):
    pirate = request(system="You are a pirate.", max_tokens=1)
    assert ask(engine, pirate)[0].prompt_tokens == len(tokens(pirate)) != len(tokens(request()))


def test_requests_may_come_while_others_run(engine):
    engine.submit(request(STORY, max_tokens=20))
    early = engine.poll()
    engine.submit(request(id=1))
    replies = early + collect(engine, 2 - len(early))
    assert [(reply.id, reply.completion_tokens) for reply in replies] == [(0, 20), (1, 8)]
    assert engine.poll() == []


def test_describe_gives_the_window_and_refuses_a_larger_one(kind, reach):
    limit = 2048 if reach["base_url"] else 8192
    info = describe(ModelSpec(**reach))
    assert (info.engine, info.context) == (reach["engine"], limit)
    assert info.engine_version
    assert describe(ModelSpec(context=100, **reach)).context == 100
    limit = 8192 if kind == "ollama" else limit  # It loads the model anew for a larger window.
    with pytest.raises(MadError, match=f"at most {limit}"):
        describe(ModelSpec(context=limit + 1, **reach))


def test_an_unknown_model_is_named(reach):
    with pytest.raises(MadError, match="no/such/model") as caught:
        describe(ModelSpec(**reach | {"name": "no/such/model"}))
    assert len(str(caught.value)) < 300
