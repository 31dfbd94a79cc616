"""What is particular to vLLM: starting in a used process, and its server's own window."""

import json
import subprocess
import sys

import pytest

from mad_store.generators.engines import describe
from mad_store.generators.engines.base import ModelSpec
from mad_store.schemas.errors import MadError
from tests.generators.engines.helpers import ask, opened, request

pytestmark = pytest.mark.vllm

NOTEBOOK = """
import json, sys, weakref
import ibis
ibis.duckdb.connect().sql("select 1").execute()
from tests.generators.engines.helpers import PLAIN, ask, opened, request

results = []
without_system = PLAIN.replace("in messages", "in messages if m.role != 'system'")
for options in ({}, {"chat_template": without_system}):
    with opened(sys.argv[1], engine="vllm", context=128, template_options=options) as engine:
        plain, persona = ask(engine, request(), request(id=1, system="You are a pirate."))
        weights = engine._engine.apply_model(weakref.ref)[0]
    results.append([plain.completion, persona.prompt_tokens - plain.prompt_tokens, weights() is None])
print(json.dumps(results))
"""


def test_models_load_one_after_another_after_ibis_and_leave_stdout_clean(model, pytestconfig):
    output = subprocess.check_output([sys.executable, "-c", NOTEBOOK, model], cwd=pytestconfig.rootpath)
    (text, _, first_freed), (_, persona_tokens, second_freed) = json.loads(output)
    assert text == "The capital of France is Paris."
    assert persona_tokens >= 5
    assert first_freed and second_freed


@pytest.mark.parametrize(("native", "dtype"), [(True, None), (False, "float32")])
def test_a_cpu_without_bfloat16_uses_float32(monkeypatch, native, dtype):
    from mad_store.generators.engines.vllm_engine import default_options

    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: native)
    monkeypatch.setattr("vllm.platforms.current_platform.is_cpu", lambda: True)
    assert default_options().get("dtype") == dtype


def test_a_window_that_would_be_picked_at_loading_is_refused(model):
    with pytest.raises(MadError, match="--context"):
        describe(ModelSpec(name=model, engine="vllm", engine_options={"max_model_len": -1}))


def test_a_text_that_the_guard_against_loops_ended_is_cut_off(model):
    from transformers import AutoTokenizer

    from mad_store.generators.engines.local import Chat

    tokenizer = AutoTokenizer.from_pretrained(model)
    chat = Chat(
        ModelSpec(name=model),
        tokenizer,
        lambda messages: tokenizer.apply_chat_template(messages)["input_ids"],
    )
    reply = chat.reply(request(), 30, tokenizer.encode("1 1 1"), -1.0, "repetition")
    assert (reply.completion, reply.overflow, reply.truncated) == ("1 1 1", False, True)


def test_the_servers_own_window(model, served):
    def filled(words, **settings):
        return request(" a" * words + " Tell me a long story.", id=words, **settings)

    with opened(model, base_url=served, engine_options={"extra_body": {"ignore_eos": True}}) as engine:
        frame = ask(engine, filled(0, max_tokens=1))[0].prompt_tokens
        fits = 2048 - frame
        requests = [filled(fits - 3), filled(fits - 2, max_tokens=9999), filled(fits), filled(fits + 50)]
        replies = ask(engine, *requests, filled(200_000))
    assert [(reply.prompt_tokens, reply.completion_tokens) for reply in replies] == [
        (2045, 3),
        (2046, 2),
        (2048, 0),
        (2098, 0),
        (200_000 + frame, 0),
    ]
    assert {(reply.overflow, reply.truncated) for reply in replies} == {(True, False)}
