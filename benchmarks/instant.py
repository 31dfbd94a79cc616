"""An engine that takes no time, so that what is timed is mad-store's own work."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest import mock

from mad_store.generators import engines
from mad_store.generators.engines.base import ModelInfo, Reply, Request

_FACTS = {
    "prompt_tokens": 1,
    "completion_tokens": 1,
    "finish_reason": "stop",
    "overflow": False,
    "truncated": False,
}


class Instant:
    capacity = 256

    def __init__(self, answer: Callable[[Request], str]) -> None:
        self.answer, self.flying = answer, list[Request]()

    def submit(self, request: Request) -> None:
        self.flying.append(request)

    def poll(self) -> list[Reply]:
        done, self.flying = self.flying, []
        return [Reply(id=request.id, completion=self.answer(request), **_FACTS) for request in done]

    def close(self) -> None:
        pass


def answering(answer: Callable[[Request], str]) -> AbstractContextManager[object]:
    """Within this, every model answers at once."""
    info = ModelInfo(engine="instant", engine_version="1", context=8192)
    return mock.patch.multiple(
        engines, describe=lambda spec: info, open_engine=lambda spec, ray=None: Instant(answer)
    )
