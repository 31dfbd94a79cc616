"""Mocks of the servers that people use, each with the habits that its source or its documents give it."""

import pytest
from msgspec.structs import replace

from mad_store.generators.engines import describe
from mad_store.generators.engines.base import ModelSpec
from mad_store.schemas.errors import MadError
from tests.generators.engines.helpers import ask, opened, request
from tests.servers import MockServer, completion, error

RUN = {"task": "arithmetic", "limit": 1, "rounds": 1, "max_tokens": 64}


class Hosted(MockServer):
    """`pages` holds the answers of its other paths."""

    def __init__(self, answer=lambda body: "Answer: 4", *, listed=(), pages=None, **settings):
        super().__init__(answer, vllm=False, models=(), **settings)
        self.pages = ({f"{self.prefix}/models": {"data": listed}} if listed else {}) | (pages or {})

    def route(self, path, body, headers):
        page = self.pages.get(path)
        return (
            super().route(path, body, headers)
            if page is None
            else page
            if isinstance(page, tuple)
            else (200, page, {})
        )


def talk(server, name, *requests, **spec):
    with server, opened(name, base_url=server.url, **spec) as engine:
        return ask(engine, *(requests or [request()]))


def seated(store, column):
    return store.seats.order_by("agent")[column].to_pyarrow().to_pylist()


class Forgetful(Hosted):
    """Drops the oldest messages that do not fit, then the start of the last, and counts only the rest."""

    def __init__(self, tokens_a_word):
        super().__init__(listed=[{"id": "m"}])
        self.rate = tokens_a_word

    def chat(self, body):
        counts = [self.rate * len(message["content"].split()) for message in body["messages"]]
        while sum(counts) > 1000 * self.rate and len(counts) > 1:
            del counts[0]
        return completion("Answer: 4", usage=(min(sum(counts), 1000 * self.rate), 3))


def conversation(*words):
    roles = ["user", "assistant"] * len(words)
    messages = [{"role": role, "content": "word " * count} for role, count in zip(roles, words, strict=False)]
    return replace(request(), messages=messages)


@pytest.mark.parametrize("rate", [1, 2])
def test_a_prompt_that_the_server_shortened_is_an_overflow(rate):
    prompts = [(900,), (300, 400, 400), (20, 490, 500), (20, 400, 500), (1500,)]
    with Forgetful(rate) as server, opened("m", base_url=server.url) as engine:
        replies = [ask(engine, conversation(*words))[0] for words in prompts]
    assert [reply.overflow for reply in replies] == [sum(words) > 1000 for words in prompts]
    assert [reply.completion for reply in replies] == ["Answer: 4", "", "", "Answer: 4", ""]


def test_one_count_for_every_prompt_is_no_sign_of_shortening():
    server = Hosted(lambda body: completion("4", usage=(5, 3)), listed=[{"id": "m"}])
    assert talk(server, "m", conversation(900))[0].overflow is False


def test_ollama_refuses_a_template_option_that_it_would_ignore():
    done = {"message": {"content": "4", "thinking": "Hmm"}, "done": True, "done_reason": "stop"}

    class Ollama(Hosted):
        def route(self, path, body, headers):
            self.requests.append(body)
            return super().route(path, body, headers)

    pages = {"/api/version": {"version": "0.24.0"}, "/api/chat": done}
    server = Ollama(listed=[{"id": "m:latest"}], pages=pages)
    with server:
        with pytest.raises(MadError, match='Ollama would ignore "style"'):
            describe(ModelSpec(name="m", base_url=server.url, template_options={"style": 1}))
        with opened("m", base_url=server.url, template_options={"enable_thinking": True}) as engine:
            assert ask(engine, request())[0].reasoning == "Hmm"
    assert server.requests[-1]["think"] is True


def test_sglang_has_a_smaller_window_than_it_lists_and_tempered_scores():
    def answer(body):
        if len(body["messages"][0]["content"]) > 100:
            return error(400, "Input length (700 tokens) exceeds the maximum allowed length (594 tokens).")
        return completion("So", finish_reason="length", usage=(590, 8), logprobs=[("So", -0.5)])

    listed = [{"id": "m", "owned_by": "sglang", "max_model_len": 4096}]
    server = Hosted(answer, listed=listed, pages={"/get_server_info": {"max_req_input_len": 594}})
    with server, opened("m", base_url=server.url) as engine:
        assert engine.info.context == 600
        cold, plain = ask(engine, request(temperature=0.5), request(id=1, temperature=1))
        (long,) = ask(engine, request("w " * 700))
    assert (cold.confidence, plain.confidence) == (None, pytest.approx(0.6065, abs=1e-4))
    assert (plain.overflow, plain.truncated, long.overflow, long.prompt_tokens) == (True, False, True, 700)


@pytest.mark.parametrize(
    ("message", "reason", "usage", "expected"),
    [
        ({"content": "4"}, "stop", {"completion_tokens": 2, "total_tokens": 15}, (10, False, False)),
        ({"content": "So"}, "length", {"completion_tokens": 1, "total_tokens": 17}, (12, False, True)),
        ({"role": "assistant"}, "length", {"completion_tokens": 0, "total_tokens": 17}, (12, False, True)),
    ],
)
def test_hidden_thinking_is_counted(message, reason, usage, expected):
    answer = {
        "choices": [{"message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 5} | usage,
    }
    (reply,) = talk(Hosted(lambda body: (200, answer, {}), listed=[{"id": "models/gemini"}]), "gemini")
    assert (reply.completion_tokens, reply.overflow, reply.truncated) == expected


def claude(body):
    if {"temperature", "top_p"} <= body.keys():
        return error(400, "`temperature` and `top_p` cannot both be specified for this model.")
    return "Answer: 4"


@pytest.mark.parametrize(
    ("given", "sent"),
    [({"temperature": 0.5}, {"temperature": 0.5}), ({"temperature": 1, "top_p": 0.9}, {"top_p": 0.9})],
)
def test_claude_takes_a_temperature_or_top_p(store, given, sent):
    with Hosted(claude, pages={"/v1/models": error(401, "Invalid bearer token")}) as server:
        assert store.run(models="claude", base_url=server.url, **RUN | given).generated.to_list() == [3]
    assert {
        name: value for name, value in server.requests[-1].items() if name in ("temperature", "top_p")
    } == sent


def gpt_5(body):
    if "max_tokens" in body:
        return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if unknown := body.keys() & {"top_k", "min_p", "repetition_penalty", "logprobs", "top_p"}:
        return error(400, f"Unsupported parameter: '{min(unknown)}'")
    if body.get("temperature", 1) != 1:
        return error(400, "Unsupported value: 'temperature'. Only the default (1) value is supported.")
    if body["max_completion_tokens"] < 20:
        return error(
            400, "Could not finish the message because max_tokens or model output limit was reached."
        )
    return "Answer: 4"


def test_gpt_5_runs_at_its_own_temperature_and_under_a_window(store):
    with Hosted(gpt_5, listed=[{"id": "gpt-5"}]) as server:
        flags = RUN | {"models": "gpt-5", "base_url": server.url}
        assert store.run(**flags, context=512).generated.to_list() == [3]
        with pytest.raises(MadError, match="sets a temperature"):
            store.run(**flags, temperature=0.5)
        with opened("gpt-5", base_url=server.url) as engine:
            (spent,) = ask(engine, request(max_tokens=12))
    assert seated(store, "temperature") == store.turns.temperature.to_list() == [1.0] * 3
    assert (spent.completion, spent.truncated) == ("", True)


@pytest.mark.parametrize(("thinking", "temperatures"), [("enabled", [None] * 2), ("disabled", [0.5, 0.75])])
def test_deepseek_ignores_the_temperature_while_it_thinks(store, thinking, temperatures):
    def answer(body):
        return completion("Answer: 4", reasoning_content="Hmm" * (body["thinking"]["type"] == "enabled"))

    options = {"extra_body": {"thinking": {"type": thinking}}}
    with Hosted(answer, listed=[{"id": "deepseek-flash", "owned_by": "deepseek"}]) as server:
        store.run(models="deepseek-flash", base_url=server.url, engine_options=options, agents=2, **RUN)
    assert seated(store, "temperature") == temperatures
    assert store.turns.order_by("agent").temperature.to_pyarrow().to_pylist() == temperatures


def test_openrouter_serves_variants_and_is_told_not_to_shorten():
    server = Hosted(listed=[{"id": "a/b", "context_length": 8192, "supported_parameters": ["temperature"]}])
    with server, opened("a/b:nitro", base_url=server.url) as engine:
        assert (engine.info.context, ask(engine, request())[0].completion) == (8192, "Answer: 4")
    assert server.requests[-1]["model"] == "a/b:nitro"
    assert server.requests[-1]["plugins"] == [{"id": "context-compression", "enabled": False}]


@pytest.mark.parametrize(
    ("prefix", "listed"), [("/openai/v1", [{"id": "gpt-4o"}]), ("/openai/deployments/lab", ())]
)
def test_azure_serves_deployments(monkeypatch, prefix, listed):
    def answer(body):
        if body["model"] != "lab":
            return error(404, "The API deployment for this resource does not exist.")
        status, reply, headers = completion("4")
        return status, reply | {"model": "gpt-4o-2024-11-20"}, headers

    monkeypatch.setenv("AZURE_KEY", "made-up")
    with Hosted(answer, listed=listed, prefix=prefix) as server:
        reach = {"base_url": f"{server.url}?api-version=2024-10-21", "api_key_env": "AZURE_KEY"}
        assert describe(ModelSpec(name="lab", **reach)).served == "gpt-4o-2024-11-20"
        with pytest.raises(MadError, match="does not exist"):
            describe(ModelSpec(name="lba", **reach))
    assert server.headers[0]["api-key"] == "made-up"
