"""Where a key goes, and where it never shows. Other hosts are mock transports, so none is reached."""

import html
import json
import logging
from urllib.parse import quote

import httpx
import pytest

from mad_store.generators.engines import describe
from mad_store.generators.engines.base import ModelSpec
from mad_store.schemas.errors import MadError
from tests.generators.engines.helpers import ask, collect, opened, request
from tests.servers import MockServer, completion, error

KEY = "sk-made-up-0123456789"


@pytest.mark.parametrize("variable", [None, "LAB_KEY"])
def test_the_key_comes_from_the_environment(monkeypatch, variable):
    monkeypatch.setenv("OPENAI_API_KEY", "another")
    monkeypatch.setenv(variable or "OPENAI_API_KEY", f"{KEY}\n")
    with MockServer() as server, opened("mock", base_url=server.url, api_key_env=variable) as engine:
        ask(engine, request())
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(("variable", "value"), [("LAB_KEY", ""), (KEY, ""), ("LAB_KEY", f"{KEY}\nx")])
def test_a_missing_or_broken_key_is_not_shown(monkeypatch, variable, value):
    monkeypatch.setenv("LAB_KEY", value)
    with MockServer() as server, pytest.raises(MadError, match=r"not set|Set it again") as caught:
        describe(ModelSpec(name="mock", base_url=server.url, api_key_env=variable))
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "http://{host}/v1",
        "http://me:{key}@{host}/v1",
        "http://{key}@{host}",
        "http://{host}/v1?key={key}",
        "http://{host}/{key}/v1",
    ],
)
def test_a_key_shows_nowhere_even_when_echoed(monkeypatch, caplog, url):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("OPENAI_API_KEY", "" if "{key}" in url else KEY)

    def echo(body):
        said = f"{KEY} {server.headers[-1]['Authorization']}"
        answers = [said, error(401, said), error(500, "x" * 390 + said), (200, {"echo": said}, {})]
        answers.append(completion("4", finish_reason=said))
        return answers[body["seed"]]

    with MockServer(echo, prefix=f"/{KEY}/v1" if "/{key}/v1" in url else "/v1") as server:
        address = url.format(host=f"127.0.0.1:{server.server_port}", key=KEY)
        with opened("mock", base_url=address, engine_options={"patience": 0}) as engine:
            for n in range(5):
                engine.submit(request(id=n, seed=n))
            replies = collect(engine, 5)
    shown = repr(replies) + caplog.text
    assert replies[0].completion.startswith("***")
    assert "OPENAI_API_KEY" in replies[1].reason
    assert "HTTP Request" in shown
    assert KEY[:8] not in shown
    assert server.headers[0].get("Authorization", KEY).split()[-1] not in shown


@pytest.mark.parametrize("key", ["EMPTY", "anything", "x"])
def test_a_dummy_key_leaves_the_text_alone(monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with MockServer(lambda body: f"Say {key}") as server, opened("mock", base_url=server.url) as engine:
        assert ask(engine, request())[0].completion == f"Say {key}"


@pytest.mark.parametrize(
    "escape",
    [
        lambda key: quote(key, safe=""),
        lambda key: json.dumps(key).replace("/", "\\/"),
        lambda key: json.dumps(json.dumps(key)),
        lambda key: "".join(f"\\u{ord(character):04X}" for character in key),
        html.escape,
    ],
)
def test_an_escaped_echo_is_hidden(monkeypatch, escape):
    key = 'made/up+0123"4567&89='
    monkeypatch.setenv("OPENAI_API_KEY", key)
    answers = [escape(key), (400, f"<p>{escape(key)}</p>".encode(), {})]
    with (
        MockServer(lambda body: answers[body.get("seed", 1)]) as server,
        opened("mock", base_url=server.url) as engine,
    ):
        said, refused = ask(engine, request(), request(id=1, seed=1))
    assert said.completion.strip('"\\') == "***"
    assert "***" in refused.reason
    assert "0123" not in refused.reason


@pytest.fixture
def sent(monkeypatch):
    """The headers of each request, which is answered with 401 before it reaches a socket."""
    headers = []

    async def answer(self, request):
        headers.append(request.headers)
        return httpx.Response(401, json={"error": {"message": "No key"}})

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", answer)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return headers


@pytest.mark.parametrize(
    ("url", "unasked"),
    [
        *((url, True) for url in ("https://api.openai.com", "https://eu.api.openai.com/v1")),
        *((url, True) for url in ("localhost:8000", "http://127.0.0.2", "http://[::1]:8000")),
        *((url, False) for url in ("https://lab.example", "http://192.0.2.1", "http://api.openai.com")),
        *((url, False) for url in ("https://api.openai.com.example", "http://localhost.example")),
    ],
)
def test_openais_key_goes_unasked_only_to_openai_and_loopback(sent, url, unasked):
    with pytest.raises(MadError, match="OPENAI_API_KEY" if unasked else "sent no key.*--api-key-env"):
        describe(ModelSpec(name="m", base_url=url))
    assert {headers.get("Authorization") for headers in sent} == {f"Bearer {KEY}" if unasked else None}
    with pytest.raises(MadError, match="Put its key"):
        describe(ModelSpec(name="m", base_url=url, api_key_env="OPENAI_API_KEY"))
    assert sent[-1]["Authorization"] == f"Bearer {KEY}"


def test_a_proxy_does_not_capture_loopback(monkeypatch):
    with MockServer(models=()) as proxy, MockServer() as server:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with opened("mock", base_url=server.url) as engine:
            assert ask(engine, request())[0].completion == "The answer is 4."
