"""HTTP to one server: its address, its key, and retries. No text leaves here with a key in it."""

import asyncio
import contextlib
import json
import logging
import random
import ssl
import time
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx
import msgspec

from mad_store.generators.engines import keys, options
from mad_store.generators.engines.base import ModelSpec
from mad_store.generators.engines.throttle import Flight, Throttle
from mad_store.schemas.errors import MadError

_LONGEST_WAIT = 300  # Seconds. A longer Retry-After is an outage.
_FAILURES_IN_AN_OUTAGE = 3
_REPLY_BYTES = 16 * 2**20
_BYTES_A_TOKEN = 512  # With its log-probability, a token takes about a hundred.


class Refused(MadError):
    """The server answered, and would answer the same again."""

    def __init__(self, message: str, status: int, said: str) -> None:
        super().__init__(message)
        self.status, self.said = status, said


class _Answer(NamedTuple):
    status: int
    text: str
    value: Any
    """None unless the text is JSON."""
    retry_after: float


class Endpoint:
    def __init__(self, spec: ModelSpec, throttle: Throttle) -> None:
        self.url, self.throttle = _parse(spec.base_url), throttle
        self.path = self.url.raw_path.decode().partition("?")[0].rstrip("/").removesuffix("/chat/completions")
        self.shown = keys.shown(self.url, self.path)
        self._variable = keys.variable_for(self.url, spec.api_key_env)
        key = keys.read(self._variable, required=bool(spec.api_key_env))
        self.redact = keys.Redactor(
            [key, *keys.in_url(self.url, self.path, spec.name), *options.secrets_in(spec.engine_options)]
        )
        headers = {"Content-Type": "application/json", "Accept-Encoding": "gzip"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        if key and self.path.startswith("/openai"):  # Azure's older API reads only this one.
            headers["api-key"] = key
        plain = self.url.scheme == "http"  # It needs no certificates, which are slow to load.
        self._settings: dict[str, Any] = {
            "headers": headers,
            "timeout": httpx.Timeout(None, connect=10),
            "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else httpx.create_ssl_context(),
            "trust_env": not keys.is_loopback(self.url),  # A proxy would get the key, and its own loopback.
        }
        # A client per request in flight: the cost of httpx's own pool grows with the square of its size.
        self._idle: list[httpx.AsyncClient] = []
        self.was_lost = False
        """Whether a connection has failed, as it does when a server restarts."""
        self._last_success = 0.0
        self._failures: list[str] = []
        logging.getLogger("httpx").addFilter(self._redact_record)

    def _redact_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.redact(record.getMessage()), ()
        return True

    async def call(
        self, path: str, body: Any = None, *, patience: float, timeout: float | None = None, tokens: int = 0
    ) -> Any:
        """The JSON at a path, with room for `tokens`. Faults that may pass are retried for `patience` s."""
        first_fault, pause = None, 0.25
        while len(self._failures) < _FAILURES_IN_AN_OUTAGE:
            status, asked, began = 0, 0.0, None
            try:
                async with self.throttle.flight(timeout) as flight:
                    answer = await self._send(path, body, flight, _REPLY_BYTES + _BYTES_A_TOKEN * tokens)
                status, asked = answer.status, answer.retry_after
                if _may_pass(status):
                    fault = f"answered {status}: {self.brief(_said(answer))}"
                    self.throttle.turned_away(flight)
                elif status >= 300:
                    raise self._refusal(answer)
                elif answer.value is None:
                    fault = "sent something that is not JSON"
                else:
                    self.throttle.answered(flight)
                    self._last_success, self._failures = time.monotonic(), []
                    return answer.value
            except (httpx.TimeoutException, TimeoutError) as error:
                name = "ReadTimeout" if isinstance(error, TimeoutError) else type(error).__name__
                fault, began = f"did not answer in time ({name})", flight.sent
            except httpx.RequestError as error:
                self.was_lost = True
                fault = f"did not answer ({self.brief(str(error)) or type(error).__name__})"
            now = time.monotonic()
            first_fault = first_fault or began or now
            # While others get through, a server that is busy is a queue and not an outage.
            since = max(first_fault, self._last_success) if status in (429, 503) else first_fault
            left = since + patience - now
            if left <= 0 or asked > _LONGEST_WAIT:
                message = f"The server at {self.shown} {fault}. " + (
                    "Check your quota, or lower the engine option concurrency."
                    if status == 429
                    else "Check that it is running, and the URL."
                )
                if self._last_success < first_fault:
                    self._failures.append(message)
                raise MadError(message)
            await asyncio.sleep(max(asked, min(pause * random.uniform(0.5, 1.5), left)))
            pause = min(2 * pause, 15)
        raise MadError(self._failures[-1])

    async def peek(self, path: str) -> dict[str, Any]:
        """What only some servers have beside the standard API, or nothing. It is asked for once."""
        with contextlib.suppress(httpx.RequestError, TimeoutError):
            async with self.throttle.flight(20) as flight:
                answer = await self._send(path, None, flight, _REPLY_BYTES)
            if answer.status == 200 and isinstance(answer.value, dict):
                return answer.value
        return {}

    async def _send(self, path: str, body: Any, flight: Flight, most: int) -> _Answer:
        client = self._idle.pop() if self._idle else httpx.AsyncClient(**self._settings)
        method, sent = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        content = bytearray()
        try:
            async with client.stream(method, self.url.copy_with(path=path), content=sent) as response:
                flight.begun = True
                # A piece is unpacked whole, and only these keep it below a thousand times its size.
                if response.headers.get("Content-Encoding", "").lower() not in ("", "identity", "gzip"):
                    raise MadError(f"The server at {self.shown} packed its reply with other than gzip.")
                async for piece in response.aiter_bytes():
                    content += piece
                    if len(content) > most:
                        raise MadError(f"The server at {self.shown} sent over {most >> 20} MiB in one reply.")
        finally:
            self._idle.append(client)
        text, value = content.decode(errors="replace"), None
        # Unlike msgspec, this reads the -Infinity and the lone surrogates that Python's servers write.
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(text)
        return _Answer(
            _status(response, value), text or response.reason_phrase, value, _retry_after(response)
        )

    def _refusal(self, answer: _Answer) -> Refused:
        said = _said(answer)
        message = f"The server at {self.shown} answered {answer.status}: {self.brief(said)}."
        if answer.status in (401, 403) and self._variable:
            message += f" Put its key in the environment variable {self._variable}."
        elif answer.status in (401, 403):
            message += (
                f" It was sent no key, since {keys.DEFAULT_VARIABLE} goes unasked only to OpenAI and to this "
                "machine. Name the variable that holds its key with --api-key-env."
            )
        elif answer.status == 404:
            message += " Check the URL and the model's name."
        elif answer.status < 400:
            message += " Give the URL that it redirects to."
        return Refused(message, answer.status, said)

    def brief(self, text: str) -> str:
        """The start of something that the server said, fit to be shown."""
        return " ".join(self.redact(text[:20_000]).split())[:400].rstrip(".")

    async def close(self) -> None:
        logging.getLogger("httpx").removeFilter(self._redact_record)
        for client in self._idle:
            await client.aclose()


def _parse(address: str | None) -> httpx.URL:
    address = (address or "").strip()
    with contextlib.suppress(httpx.InvalidURL):
        url = httpx.URL(address if "://" in address else f"http://{address}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    raise MadError("The server engine needs a valid URL, such as --base-url http://localhost:8000/v1.")


def _retry_after(response: httpx.Response) -> float:
    value = response.headers.get("Retry-After", "0")
    with contextlib.suppress(ValueError):
        return float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    return 0


def _status(response: httpx.Response, value: Any) -> int:
    """A gateway that has begun its answer with 200 gives a later fault's status in the body."""
    match value:
        case {"error": {"code": int(code)}} | {"choices": [{"error": {"code": int(code)}}]}:
            return code if response.is_success and code >= 400 else response.status_code
    return response.status_code


def _may_pass(status: int) -> bool:
    return status in (408, 409, 429) or (status >= 500 and status != 501)


def _said(answer: _Answer) -> str:
    """A refusal's own words. They may hold a key."""
    match answer.value:
        case {"error": {"metadata": {"raw": str(words)}}} | {"error": str(words)}:
            return words
        case {"error": dict(error)} | {"choices": [{"error": dict(error)}]} | dict(error) if (
            "message" in error
        ):
            details = [error[key] for key in ("param", "code") if isinstance(error.get(key), str)]
            return str(error["message"]).rstrip(". ") + "".join(f" [{detail}]" for detail in details)
    return answer.text
