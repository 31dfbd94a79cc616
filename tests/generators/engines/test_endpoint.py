"""Outages, queues and replies without end."""

import asyncio
import threading
import time
from email.utils import formatdate

import pytest

from mad_store.generators.engines import describe
from mad_store.generators.engines.base import Failure, ModelSpec
from mad_store.schemas.errors import MadError
from tests.generators.engines.helpers import ask, opened, request
from tests.servers import MockServer, dead_url, error


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between retries, recorded and not waited for."""
    taken, sleep = [], asyncio.sleep

    async def note(seconds):
        taken.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note)
    return taken


def after(*faults):
    left = list(faults)
    return MockServer(lambda body: left.pop(0) if left else "At last.")


def test_passing_faults_are_retried_with_growing_pauses(pauses):
    faults = [error(status, "busy") for status in (429, 500, 502, 503, 408)] + [(200, b"<html>", {})]
    with after(*faults) as server, opened("mock", base_url=server.url) as engine:
        assert ask(engine, request())[0].completion == "At last."
    assert server.requests == [server.requests[0]] * 7
    assert all(0.125 * 2**n <= pause <= 0.375 * 2**n for n, pause in enumerate(pauses))


def test_a_fault_inside_a_200_is_retried(pauses):
    faults = [error(200, "upstream", code=code) for code in (429, 502)]
    with after(*faults) as server, opened("mock", base_url=server.url) as engine:
        assert ask(engine, request())[0].completion == "At last."


@pytest.mark.parametrize("dated", [False, True])
def test_retry_after_is_obeyed(pauses, dated):
    wait = formatdate(time.time() + 200, usegmt=True) if dated else 200
    with (
        after(error(429, "slow", {"Retry-After": wait})) as server,
        opened("mock", base_url=server.url) as engine,
    ):
        assert ask(engine, request())[0].completion == "At last."
    assert pauses == [pytest.approx(200, abs=60 * dated)]


def test_a_wait_of_a_day_is_a_failure(pauses):
    quota = error(429, "quota", {"Retry-After": 86400})
    with after(quota) as server, opened("mock", base_url=server.url) as engine:
        assert "429: quota. Check your quota" in ask(engine, request())[0].reason
    assert pauses == []


def test_a_lasting_outage_stops_the_asking():
    options = {"patience": 0.05, "concurrency": 4}
    with (
        MockServer(lambda body: error(503, "down")) as server,
        opened("mock", base_url=server.url, engine_options=options) as engine,
    ):
        failures = ask(engine, *(request(id=n) for n in range(500)))
    assert all("503: down" in failure.reason for failure in failures)
    assert len(server.requests) < 50


def test_turns_that_always_fail_are_no_outage():
    options = {"patience": 0, "concurrency": 1}
    with (
        MockServer(lambda body: "Fine." if body["seed"] % 2 else error(500, "bug")) as server,
        opened("mock", base_url=server.url, engine_options=options) as engine,
    ):
        replies = ask(engine, *(request(id=n, seed=n) for n in range(12)))
    assert [isinstance(reply, Failure) for reply in replies] == [True, False] * 6


def test_a_server_that_hangs_times_out_and_closing_does_not_wait_for_it():
    release = threading.Event()
    with MockServer(lambda body: str(release.wait())) as server:
        with opened("mock", base_url=server.url, engine_options={"timeout": 0.2, "patience": 0}) as engine:
            assert "ReadTimeout" in ask(engine, request())[0].reason
        with opened("mock", base_url=server.url) as engine:
            engine.submit(request())
            while len(server.requests) < 2:
                assert engine.poll() == []
        release.set()


def test_a_server_that_is_down():
    with dead_url() as url, pytest.raises(MadError, match=f"{url} did not answer.*Check that it is running"):
        describe(ModelSpec(name="mock", base_url=url, engine_options={"patience": 0}))


@pytest.mark.parametrize("url", ["ftp://host", "http://", "http://host:port", "http://host:99999"])
def test_a_url_that_is_none(url):
    with pytest.raises(MadError, match="valid URL"):
        describe(ModelSpec(name="mock", base_url=url))


def test_waiting_in_a_servers_queue_is_not_a_timeout():
    """Thirty turns take nearly twice the timeout on a server that answers one at a time."""
    one_at_a_time = threading.Lock()

    def answer(body):
        with one_at_a_time:
            time.sleep(0.06)
        return "Fine."

    options = {"timeout": 1, "patience": 0}
    with MockServer(answer) as server, opened("mock", base_url=server.url, engine_options=options) as engine:
        replies = ask(engine, *(request(id=n) for n in range(30)))
        assert engine.capacity < 15
    assert [reply.completion for reply in replies] == ["Fine."] * 30
    assert len(server.requests) == 30


def test_a_server_that_turns_requests_away_is_sent_fewer_at_once():
    room = threading.Semaphore(2)

    def answer(body):
        if not room.acquire(blocking=False):
            return error(503, "busy")
        time.sleep(0.01)
        room.release()
        return "Fine."

    with MockServer(answer) as server, opened("mock", base_url=server.url) as engine:
        replies = ask(engine, *(request(id=n) for n in range(12)))
        assert engine.capacity < 128
    assert [reply.completion for reply in replies] == ["Fine."] * 12


def test_a_reply_that_is_packed_twice_is_not_unpacked():
    packed = 200, {}, {"Content-Encoding": "gzip, gzip"}
    with MockServer(lambda body: packed) as server, opened("mock", base_url=server.url) as engine:
        (failure,) = ask(engine, request())
    assert "other than gzip" in failure.reason


@pytest.mark.parametrize(
    ("piece", "pause", "timeout", "reason"), [(1, 0.02, 0.3, "Timeout"), (2**20, 0, 60, "over 16 MiB")]
)
def test_a_reply_without_end(piece, pause, timeout, reason, monkeypatch):
    def endless(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while True:
            handler.wfile.write(b" " * piece)
            time.sleep(pause)

    options = {"timeout": timeout, "patience": 0}
    with MockServer() as server, opened("mock", base_url=server.url, engine_options=options) as engine:
        monkeypatch.setattr(server.RequestHandlerClass, "do_POST", endless)
        (failure,) = ask(engine, request())
    assert reason in failure.reason
