"""Servers on loopback for tests and benchmarks: a mock of the OpenAI API, and a real `vllm serve`."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def error(status, message, headers=None, **fields):
    """What a mock's `answer` returns to refuse a request."""
    return status, {"error": {"message": message, **fields}}, headers or {}


def completion(content, *, finish_reason="stop", usage=(5, 3), logprobs=None, **message):
    """What a mock's `answer` returns to set a reply's every field."""
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    if logprobs:
        choice["logprobs"] = {"content": [{"token": token, "logprob": value} for token, value in logprobs]}
    body = {"choices": [choice]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return 200, body, {}


class MockServer(ThreadingHTTPServer):
    """An OpenAI-compatible server whose tokens are words. Use it in a `with` block.

    `answer(body)` runs in the request's thread, so it may sleep. It returns the text, which is then cut
    by the cap and the window as vLLM would, or `error(…)`, or `completion(…)`.
    `requests` holds the body of every chat request, and `headers` their headers.
    """

    request_queue_size = 1024

    def __init__(
        self,
        answer=lambda body: "The answer is 4.",
        *,
        models=("mock",),
        window=4096,
        vllm=True,
        clamps=True,
        prefix="/v1",
    ):
        """`vllm` states the window and serves /tokenize. Without `clamps`, prompt + cap > window is a 400."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.models, self.window = answer, models, window
        self.vllm, self.clamps, self.prefix = vllm, clamps, prefix
        self.requests, self.headers = [], []
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # A client may hang up.
            super().handle_error(request, client_address)

    def route(self, path, body, headers):
        if path == f"{self.prefix}/models" and self.models:
            extra = {"max_model_len": self.window, "owned_by": "vllm"} if self.vllm else {}
            return 200, {"data": [{"id": model, **extra} for model in self.models]}, {}
        if path == "/tokenize" and self.vllm:
            words = _words(body)
            return 200, {"count": len(words), "token_strs": words}, {}
        if path != f"{self.prefix}/chat/completions":
            return error(404, "Not Found")
        self.requests.append(body)
        self.headers.append(headers)
        return self.chat(body)

    def chat(self, body):
        prompt, cap = len(_words(body)), body.get("max_tokens") or body["max_completion_tokens"]
        limit = f"This model's maximum context length is {self.window} tokens. However,"
        if prompt >= self.window and self.vllm:
            return error(400, f"{limit} your prompt contains at least {self.window + 1} input tokens.")
        if prompt >= self.window or (prompt + cap > self.window and not self.clamps):
            asked = f"{prompt + cap} tokens ({prompt} in the messages, {cap} in the completion)"
            return error(400, f"{limit} you requested {asked}.")
        text = self.answer(body)
        if not isinstance(text, str):
            return text
        words = text.split(" ")
        kept = words[: min(cap, self.window - prompt)]
        scores = [(word, -0.5) for word in kept]
        if ends := len(words) < min(cap, self.window - prompt):
            scores.append(("<|end|>", -0.5))
        return completion(
            " ".join(kept),
            finish_reason="stop" if ends else "length",
            usage=(prompt, len(scores)),
            logprobs=scores if body.get("logprobs") else None,
        )


def _words(body):
    return [word for message in body["messages"] for word in message["content"].split()]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, answer, headers = self.server.route(self.path.partition("?")[0], body, self.headers)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = respond

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def dead_url():
    """A URL that refuses connections: its port is held, and nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


def free_port():
    with dead_url() as url:
        return httpx.URL(url).port


def vllm_serve(model=SMALL, *flags, context=2048):
    """Run a real `vllm serve`, and give its URL."""
    port = free_port()
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model, "--enforce-eager"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--max-model-len", str(context), *flags]
    # The in-process engine turns vLLM's worker processes off, and the server needs them.
    return serving(command, port, {"VLLM_ENABLE_V1_MULTIPROCESSING": "1", "VLLM_NO_USAGE_STATS": "1"})


@contextlib.contextmanager
def serving(command, port, env=None):
    """Run a server's command, and give its URL once it lists its models."""
    command, env, url = list(map(str, command)), os.environ | (env or {}), f"http://127.0.0.1:{port}/v1"
    with tempfile.TemporaryFile("w+") as output:
        server = subprocess.Popen(command, env=env, stdout=output, stderr=output, start_new_session=True)
        try:
            deadline = time.monotonic() + 600
            while not _is_up(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    raise RuntimeError(f"The server did not start:\n{output.read()[-4000:]}")
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(15)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _is_up(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"{url}/models").is_success
    return False
