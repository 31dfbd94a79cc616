"""How servers differ in what they take and what they send back."""

import math
import threading

import pytest

from mad_store.generators.engines import describe
from mad_store.generators.engines.base import Failure, ModelSpec
from mad_store.schemas.errors import MadError
from tests.generators.engines.helpers import ask, opened, request
from tests.servers import MockServer, completion, error


def talk(server, *requests, **spec):
    with server, opened("mock", base_url=server.url, **spec) as engine:
        return ask(engine, *(requests or [request()]))


def endless(body):
    return " ".join(["word"] * 1000)


def test_sampling_settings_are_sent_in_full():
    server = MockServer()
    sent = request(temperature=0.7, top_p=0.9, seed=5)
    extra = {"extra_body": {"user": "lab", "temperature": 2}}
    talk(server, sent, template_options={"enable_thinking": False}, engine_options=extra)
    assert server.requests == [
        {
            "model": "mock",
            "messages": sent.messages,
            "chat_template_kwargs": {"enable_thinking": False},
            "temperature": 0.7,
            "top_p": 0.9,
            "max_tokens": 12,
            "seed": 5,
            "top_k": -1,
            "min_p": 0,
            "repetition_penalty": 1,
            "presence_penalty": 0,
            "frequency_penalty": 0,
            "logprobs": True,
            "user": "lab",
        }
    ]


@pytest.mark.parametrize(
    ("prefix", "typed"),
    [
        ("/v1", "http://{}"),
        ("/v1", "http://{}/v1/"),
        ("/v1", " {} "),
        ("/v1", "http://{}/v1/chat/completions"),
        ("/team/v1", "http://{}/team"),
        ("/v1beta/openai", "http://{}/v1beta/openai/"),
        ("", "http://{}"),
    ],
)
def test_the_url_as_people_type_it(prefix, typed):
    with MockServer(prefix=prefix) as server:
        url = typed.format(f"127.0.0.1:{server.server_port}")
        with opened("mock", base_url=url) as engine:
            assert ask(engine, request())[0].completion == "The answer is 4."


def test_a_server_that_lists_no_models_is_tried():
    with MockServer(models=()) as server:
        assert describe(ModelSpec(name="mock", base_url=server.url)).context is None
        with pytest.raises(MadError, match=r"404.*Check the URL"):
            describe(ModelSpec(name="mock", base_url=server.url + "/wrong"))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "mokc"}, "It has: mock"),
        ({"name": "mock", "engine_options": {"concurency": 2}}, "It takes concurrency"),
        ({"name": "mock", "engine_options": {"concurrency": 0}}, ">= 1"),
    ],
)
def test_mistakes_are_named(spec, message):
    with MockServer() as server, pytest.raises(MadError, match=message):
        describe(ModelSpec(base_url=server.url, **spec))


def test_requests_run_together_up_to_the_limit():
    barrier, running, most = threading.Barrier(8, timeout=60), [], []

    def answer(body):
        running.append(1)
        barrier.wait()
        most.append(len(running))
        running.pop()
        return str(body["seed"])

    requests = [request(id=n, seed=n) for n in range(24)]
    replies = talk(MockServer(answer), *requests, engine_options={"concurrency": 8})
    assert [reply.completion for reply in replies] == [str(n) for n in range(24)]
    assert max(most) == 8


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_without_content(field):
    cut = completion(None, finish_reason="length", usage=(5, 12), **{field: "The answer is 4, or"})
    (reply,) = talk(MockServer(lambda body: cut))
    assert (reply.completion, reply.reasoning, reply.truncated) == ("", "The answer is 4, or", True)


@pytest.mark.parametrize(
    ("text", "completion", "reasoning"),
    [("So it is 4 or", "", "So it is 4"), ("4</think> It is 5 or", "4</think> It is 5", None)],
)
def test_reasoning_that_the_template_opened_is_not_left_to_pass_for_an_answer(text, completion, reasoning):
    class Thinking(MockServer):
        def route(self, path, body, headers):
            if path == "/tokenize":
                return 200, {"count": 3, "token_strs": ["Hi", "<think>", "Ċ"]}, {}
            return super().route(path, body, headers)

    (reply,) = talk(Thinking(lambda body: text), request(max_tokens=4))
    assert (reply.completion, reply.reasoning) == (completion, reasoning)


def test_content_in_parts():
    parts = [{"type": "text", "text": "It is "}, {"type": "text", "text": "4."}]
    assert talk(MockServer(lambda body: completion(parts)))[0].completion == "It is 4."


@pytest.mark.parametrize(
    ("vllm", "sent", "overflow", "truncated"),
    [
        (True, {"finish_reason": "stop", "usage": (5, 12)}, False, True),
        (True, {"finish_reason": "stop", "usage": (5, 12), "logprobs": [("x", -1)]}, False, True),
        (True, {"finish_reason": "stop", "usage": (5, 12), "logprobs": [("</s>", -1)]}, False, False),
        (True, {"finish_reason": "stop", "usage": (4090, 6)}, True, False),
        (True, {"finish_reason": "length", "usage": (5, 6)}, False, True),
        (False, {"finish_reason": "length", "usage": (5, 6)}, True, False),
        (False, {"finish_reason": "length", "usage": None}, None, True),
        (False, {"finish_reason": "stop", "usage": None}, False, False),
        (False, {"finish_reason": None, "usage": None}, None, None),
    ],
)
def test_what_ended_a_turn(vllm, sent, overflow, truncated):
    (reply,) = talk(MockServer(lambda body: completion("x", **sent), vllm=vllm), request(max_tokens=12))
    assert (reply.overflow, reply.truncated, reply.finish_reason) == (
        overflow,
        truncated,
        sent["finish_reason"],
    )
    assert (reply.prompt_tokens, reply.completion_tokens) == (sent["usage"] or (None, None))


@pytest.mark.parametrize("clamps", [True, False])
@pytest.mark.parametrize("vllm", [True, False])
@pytest.mark.parametrize(("window", "context"), [(50, None), (50, 50), (60, 50), (4096, 50)])
def test_every_kind_of_server_keeps_to_the_window(clamps, vllm, window, context):
    lengths = [10, 38, 39, 49, 50, 70, 5000]
    server = MockServer(endless, window=window, vllm=vllm, clamps=clamps)
    replies = talk(server, *(request("w " * n, id=n, max_tokens=12) for n in lengths), context=context)
    assert [(r.prompt_tokens, r.completion_tokens, r.overflow, r.truncated) for r in replies] == [
        (10, 12, False, True),
        (38, 12, False, True),
        (39, 11, True, False),
        (49, 1, True, False),
        (50, 0, True, False),
        (70, 0, True, False),
        (5000, 0, True, False),
    ]
    assert [len(reply.completion.split()) for reply in replies] == [12, 12, 11, 1, 0, 0, 0]


def test_a_length_that_the_server_does_not_give_is_unknown():
    refusal = error(400, "Your prompt contains at least 51 input tokens.", param="input_tokens")
    (reply,) = talk(MockServer(lambda body: refusal, vllm=False))
    assert (reply.overflow, reply.prompt_tokens) == (True, None)


def test_a_prompt_that_surely_fits_is_paid_for_once():
    server = MockServer(vllm=False)
    talk(server, context=2048)
    assert len(server.requests) == 1


def test_confidence():
    scored = completion("a b", logprobs=[("a", math.log(0.5)), ("b", math.log(0.125))])
    assert talk(MockServer(lambda body: scored))[0].confidence == pytest.approx(0.25)
    assert talk(MockServer(lambda body: completion("a b")))[0].confidence is None


@pytest.mark.parametrize(
    "words", ["Unrecognized request argument supplied: {0}", "Bad request", "Invalid: {1}"]
)
def test_only_the_fields_that_a_server_rejects_are_left_out(words, caplog):
    def strict(body):
        rejected = [name for name in ("min_p", "logprobs") if name in body]
        return error(400, words.format(rejected[0], body)) if rejected else "Fine."

    server = MockServer(strict)
    replies = talk(server, *(request("Real", id=n) for n in range(5)))
    assert [(reply.completion, reply.confidence) for reply in replies] == [("Fine.", None)] * 5
    real = [body for body in server.requests if body["messages"][0]["content"] == "Real"]
    assert all({"top_k", "repetition_penalty", "seed"} <= set(body) for body in real)
    assert len(caplog.records) == 2
    assert '"min_p"' in caplog.text


@pytest.mark.parametrize(("version", "seeded"), [("0.32.0", True), ("0.32.0+cpu", False)])
def test_vllm_on_a_cpu_is_sent_no_seed(version, seeded, caplog):
    class Versioned(MockServer):
        def route(self, path, body, headers):
            return (
                (200, {"version": version}, {}) if path == "/version" else super().route(path, body, headers)
            )

    server = Versioned()
    talk(server)
    assert ("seed" in server.requests[0], "no seeds" in caplog.text) == (seeded, not seeded)


def test_the_cap_under_its_newer_name():
    refusal = error(
        400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    )
    (reply,) = talk(MockServer(lambda body: refusal if "max_tokens" in body else endless(body)))
    assert (reply.completion_tokens, reply.truncated) == (12, True)


def test_a_server_without_a_system_role():
    def answer(body):
        first = body["messages"][0]
        return error(400, "System role not supported") if first["role"] == "system" else first["content"]

    assert talk(MockServer(answer), request("Go.", system="Be kind."))[0].completion == "Be kind.\n\nGo."


def test_the_temperature_is_never_given_up():
    server = MockServer(lambda body: error(400, "Unsupported value: 'temperature'", param="temperature"))
    (failure,) = talk(server, request(temperature=0.5))
    assert "temperature" in failure.reason
    assert {body["temperature"] for body in server.requests} == {0.5}


def test_a_refusal_of_one_turn_changes_no_other():
    server = MockServer(lambda body: error(400, "Filtered") if "bad" in str(body["messages"]) else "Fine.")
    bad, good = talk(server, request("bad"), request(id=1), engine_options={"concurrency": 1})
    assert isinstance(bad, Failure)
    assert good.confidence is not None
    assert "top_k" in server.requests[-1]


@pytest.mark.parametrize(
    "answer",
    [(200, {"choices": []}, {}), (200, {"error": "oops"}, {}), completion("4", finish_reason="abort")],
)
def test_what_is_no_completion_is_never_a_turn(answer):
    assert isinstance(talk(MockServer(lambda body: answer))[0], Failure)


def test_a_usage_of_zeros_is_unknown():
    zeros = completion("So 12", finish_reason="length", usage=(0, 0))
    (reply,) = talk(MockServer(lambda body: zeros, vllm=False))
    assert (reply.prompt_tokens, reply.completion_tokens, reply.overflow, reply.truncated) == (
        None,
        None,
        None,
        True,
    )


@pytest.mark.parametrize("thinking", ["Hmm.", [{"type": "text", "text": "Hmm."}]])
def test_reasoning_among_the_parts_is_kept(thinking):
    parts = [{"type": "thinking", "thinking": thinking}, {"type": "text", "text": "Four."}]
    (reply,) = talk(MockServer(lambda body: completion(parts)))
    assert (reply.reasoning, reply.completion) == ("Hmm.", "Four.")


def test_a_turn_that_the_server_broke_off_is_no_turn():
    (reply,) = talk(
        MockServer(lambda body: completion("So 12", finish_reason="insufficient_system_resource"))
    )
    assert isinstance(reply, Failure)


@pytest.mark.parametrize("unscored", [-9999.0, None])
def test_a_token_without_a_score_leaves_the_confidence_unknown(unscored):
    scored = completion("a b", logprobs=[("a", -0.1), ("b", unscored)])
    (reply,) = talk(MockServer(lambda body: scored))
    assert (reply.completion, reply.confidence) == ("a b", None)


@pytest.mark.parametrize(
    "choice",
    [
        {"message": {"content": "So 12"}, "finish_reason": "stop", "error": {"message": "Upstream broke"}},
        {"message": {"content": "So 12"}, "error": {"code": 502, "message": "Upstream broke"}},
        {"message": {}},
        {"message": {"role": "assistant", "content": None}, "finish_reason": "stop"},
        {"finish_reason": "stop"},
    ],
)
def test_a_servers_fault_is_no_turn(choice):
    server = MockServer(lambda body: (200, {"choices": [choice]}, {}))
    assert isinstance(talk(server, engine_options={"patience": 0})[0], Failure)


def test_a_model_may_say_nothing():
    assert talk(MockServer(lambda body: completion("")))[0].completion == ""


@pytest.mark.parametrize("reason", ["repetition", "content_filter"])
def test_a_text_that_the_server_stopped_is_cut_off(store, mad, reason):
    with MockServer(lambda body: completion("So 3 + 9 is 12", finish_reason=reason)) as server:
        store.run(models="mock", base_url=server.url, task="arithmetic", limit=1, protocol="solo")
    (turn,) = store.turns.to_pyarrow().to_pylist()
    assert (turn["answer"], turn["truncated"], turn["finish_reason"]) == (None, True, reason)
    assert mad("audit", "--strict").code == 1


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ((5.0, 10.0), (5, 10)),
        ((-1, 3), (None, 3)),
        ((5, 2**64), (5, None)),
        (("many", math.inf), (None, None)),
        ((True, 2.5), (None, None)),
    ],
)
def test_a_usable_reply_is_kept_and_nonsense_is_unknown(usage, counts):
    odd = completion("It is 4 \ud83d", usage=usage, logprobs=[("\ud83d", -math.inf)], reasoning="\udc00")
    (reply,) = talk(MockServer(lambda body: odd))
    assert (reply.completion, reply.reasoning, reply.confidence) == ("It is 4 ?", "?", None)
    assert (reply.prompt_tokens, reply.completion_tokens) == counts


def test_extra_body_may_set_what_no_seat_does(caplog):
    server = MockServer()
    extra = {"top_k": 20, "seed": 9, "chat_template_kwargs": {"a": 1}}
    talk(server, engine_options={"extra_body": extra}, template_options={"b": 2})
    assert [server.requests[0][name] for name in extra] == [20, 0, {"a": 1, "b": 2}]
    assert '"seed" in extra_body is neither sent nor recorded' in caplog.text
