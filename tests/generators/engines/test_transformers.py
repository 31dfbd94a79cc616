"""The decoding loop against `generate`, on every device that is here, and awkward chat templates."""

import math
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from mad_store.generators.engines import describe
from mad_store.generators.engines.base import Failure, ModelSpec
from mad_store.schemas.errors import MadError
from tests.generators.engines.helpers import PLAIN, ask, opened, random_model, request
from tests.servers import SMALL

pytestmark = pytest.mark.model
torch = pytest.importorskip("torch")

DEVICES = [
    "cpu",
    *([torch.accelerator.current_accelerator().type] if torch.accelerator.is_available() else []),
]
TEXTS = ["a" * n + str(n) for n in (1, 300, 40, 7, 150, 2, 90, 220)]


@pytest.fixture(autouse=True)
def one_thread():
    """On models this small, threads spend their time waiting for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def local(folder, **spec):
    return opened(folder, engine="transformers", **spec)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "kind",
    [{}, {"family": "mistral", "sliding_window": 16}, {"family": "gpt2"}],
    ids=["llama", "sliding", "gpt2"],
)
def test_a_batch_equals_generate_one_by_one(tmp_path, monkeypatch, device, kind):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    monkeypatch.setattr("mad_store.generators.engines.batches.PREFILL_TOKENS", 100)
    random_model(tmp_path, **kind)
    requests = [request(text, id=n, max_tokens=4 + 3 * n) for n, text in enumerate(TEXTS)]
    with local(tmp_path, engine_options={"device": device, "dtype": "float32", "batch_size": 3}) as engine:
        replies = ask(engine, *requests)
    tokenizer, model = AutoTokenizer.from_pretrained(tmp_path), AutoModelForCausalLM.from_pretrained(tmp_path)
    for sent, reply in zip(requests, replies, strict=True):
        prompt = tokenizer.apply_chat_template(sent.messages, return_tensors="pt")
        output = model.generate(
            **prompt, max_new_tokens=sent.max_tokens, output_logits=True, return_dict_in_generate=True
        )
        best = [logits.log_softmax(-1).max().item() for logits in output.logits]
        assert reply.completion == tokenizer.decode(
            output.sequences[0, -len(best) :], skip_special_tokens=True
        )
        assert reply.confidence == pytest.approx(math.exp(sum(best) / len(best)), rel=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("temperature", "top_p", "shares"),
    [
        (1, 1, [10, 0, 60, 30]),
        (0.5, 1, [100 / 46, 0, 3600 / 46, 900 / 46]),
        (1, 0.8, [0, 0, 200 / 3, 100 / 3]),
        (0, 1, [0, 0, 100, 0]),
    ],
)
def test_tokens_are_drawn_by_their_probability(device, temperature, top_p, shares):
    from mad_store.generators.engines.transformers_engine import sample

    logits = torch.tensor([0.1, 0, 0.6, 0.3], device=device).log().expand(1000, -1)
    evenly = [(n + 1) / 1000 for n in range(1000)]
    counts = Counter(sample(logits, [temperature] * 1000, [top_p] * 1000, evenly)[:, 0].tolist())
    assert [counts[token] / 10 for token in range(4)] == pytest.approx(shares, abs=0.15)
    assert counts[1] == 0


@pytest.mark.parametrize("device", DEVICES)
def test_a_draw_keeps_its_seed_and_temperature_in_any_batch(tmp_path, device):
    requests = [request(text, id=n, seed=n, temperature=n / 4) for n, text in enumerate(TEXTS)]
    with local(random_model(tmp_path), engine_options={"device": device, "dtype": "float32"}) as engine:
        alone = [ask(engine, each)[0].completion for each in requests]
        assert [reply.completion for reply in ask(engine, *requests)] == alone


@pytest.mark.parametrize("device", DEVICES)
def test_no_prefix_is_read_twice(tmp_path, device):
    def converse(**options):
        read = []
        with local(tmp_path, engine_options={"device": device, "dtype": "float32"} | options) as engine:
            engine._model.register_forward_pre_hook(
                lambda _, __, named: read.append(named["input_ids"].numel()), with_kwargs=True
            )
            first, twin = ask(engine, request("a" * 100), request("a" * 100, id=1))
            messages = [*request("a" * 100).messages, {"role": "assistant", "content": first.completion}]
            (second,) = ask(engine, replace(request(), messages=[*messages, *request("More.").messages]))
        return [first.completion, twin.completion, second.completion], sum(read)

    random_model(tmp_path, template=PLAIN.replace("}}: {{", "}}:{{"))
    (texts, read), (unshared_texts, unshared) = converse(), converse(prefix_cache_mib=0)
    prompt, reply = len("user:\nassistant:") + 100, 11  # The last token of a reply is never read.
    assert texts == unshared_texts
    assert unshared - read == (prompt - 1) + (prompt + reply)


def test_kept_prefixes_stay_within_their_memory_and_true():
    from mad_store.generators.engines.prefixes import Prefixes

    def states(tokens):  # Each token's state tells its whole prefix.
        values = [float(hash(tuple(tokens[: at + 1])) % 10**6) for at in range(len(tokens))]
        return [torch.tensor(values).view(1, -1, 1)]

    prefixes, chance = Prefixes(size=20 * 4), random.Random(0)
    for _ in range(300):
        tokens = chance.choices([0, 1], k=chance.randint(1, 25))
        for known in prefixes.longest(tokens):
            assert known.equal(states(tokens[: known.shape[1]])[0])
        prefixes.keep(tokens, states(tokens))
        assert prefixes.longest(tokens)[0].equal(states(tokens[:20])[0])


def test_the_accelerator_is_the_default_and_is_freed(tmp_path):
    import weakref

    with local(random_model(tmp_path), engine_options={"dtype": "bfloat16"}) as engine:
        assert ask(engine, request(temperature=1))[0].completion_tokens
        assert engine._model.device.type == DEVICES[-1]
        weights = weakref.ref(engine._model)
    assert weights() is None


@pytest.mark.parametrize("kind", [{}, {"family": "mistral", "sliding_window": 16}], ids=["llama", "sliding"])
def test_running_out_of_memory_costs_only_the_turn_that_cannot_fit(tmp_path, kind):
    def scarce(module, arguments, named):
        if named.get("attention_mask", named["input_ids"]).numel() > 300:
            raise torch.OutOfMemoryError

    requests = [request(text, id=n, seed=n, temperature=1) for n, text in enumerate(TEXTS)]
    with local(random_model(tmp_path, **kind), engine_options={"dtype": "float32"}) as engine:
        expected = [reply.completion for reply in ask(engine, *requests)]
        engine._model.register_forward_pre_hook(scarce, with_kwargs=True)
        replies = ask(engine, *requests)
    assert "out of memory" in replies.pop(1).reason
    assert [reply.completion for reply in replies] == expected[:1] + expected[2:]


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + PLAIN,
        PLAIN.replace("in messages", "in messages if m.role != 'system'"),
    ],
    ids=["refuses", "drops"],
)
def test_a_model_without_a_system_role_still_gets_its_persona(tmp_path, caplog, template):
    with local(random_model(tmp_path, template=template)) as engine:
        (reply,) = ask(engine, request("Go.", system="Be kind."))
    assert reply.prompt_tokens == len("user: Be kind.\n\nGo.\nassistant:")
    assert "no system role" in caplog.text


def test_a_model_without_a_chat_template_can_be_given_one(tmp_path):
    random_model(tmp_path, template=None)
    with pytest.raises(MadError, match="no chat template"):
        describe(ModelSpec(name=str(tmp_path), engine="transformers"))
    with local(tmp_path, template_options={"chat_template": PLAIN}) as engine:
        assert ask(engine, request("Go."))[0].prompt_tokens == len("user: Go.\nassistant:")


def test_a_prompt_that_the_template_refuses_fails_alone(tmp_path):
    template = "{% if messages[-1].content == 'bad' %}{{ raise_exception('Not that') }}{% endif %}" + PLAIN
    with local(random_model(tmp_path, template=template)) as engine:
        bad, good = ask(engine, request("bad"), request(id=1))
    assert bad == Failure(id=0, reason=f"{tmp_path}: Not that")
    assert good.completion_tokens


def test_reasoning_that_the_template_opened_is_kept_as_reasoning(tmp_path):
    random_model(tmp_path, template=PLAIN + "{% if enable_thinking %}<think>\n{% endif %}")
    with local(tmp_path, template_options={"enable_thinking": True}) as engine:
        (reply,) = ask(engine, request(max_tokens=5))
    assert (reply.completion, len(reply.reasoning), reply.truncated) == ("", 5, True)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"quantization": "awq"}, "not quantised with awq"),
        ({"engine_options": {"device": "gpu"}}, "did not load"),
    ],
)
def test_settings_that_cannot_be_met(tmp_path, spec, message):
    with pytest.raises(MadError, match=message):
        local(random_model(tmp_path), **spec)


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_without_bfloat16_uses_float32(tmp_path, monkeypatch, native, dtype):
    from transformers import AutoModelForCausalLM

    AutoModelForCausalLM.from_pretrained(random_model(tmp_path), dtype="bfloat16").save_pretrained(tmp_path)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    with local(tmp_path, engine_options={"device": "cpu"}) as engine:
        assert engine._model.dtype == dtype


def test_a_hub_name_is_resolved_to_its_commit():
    assert len(describe(ModelSpec(name=SMALL, engine="transformers")).revision) == 40
