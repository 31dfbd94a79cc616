"""The interface that every engine has. One engine serves one model."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from mad_store.schemas.prompts import Message


class ModelSpec(Struct, frozen=True, kw_only=True):
    """A model, and how to reach or load it."""

    name: str
    engine: str | None = None
    """None picks `server` when there is a URL, else vLLM when installed, else transformers."""
    base_url: str | None = None
    api_key_env: str | None = None
    """The environment variable that holds the server's key. The key itself is never kept."""
    context: int | None = None
    revision: str | None = None
    quantization: str | None = None
    template_options: dict[str, Any] = {}
    engine_options: dict[str, Any] = {}


class ModelInfo(Struct, frozen=True, kw_only=True):
    """What can be learnt of a model without loading its weights."""

    engine: str
    engine_version: str | None
    context: int | None
    """The window in force: the one asked for, else the engine's. None if a server does not say."""
    listed_context: int | None = None
    """The one asked for, else the one in a server's list of models, which may be wrong."""
    revision: str | None = None
    quantization: str | None = None
    served: str | None = None
    """What a server says that it serves under the model's name, such as a checkpoint's path."""
    sampling: Literal["free", "fixed", "ignored"] = "free"
    """Whether the temperature and `top_p` can be chosen, can only be 1, or have no effect."""


class Request(Struct, frozen=True, kw_only=True):
    id: int
    messages: Sequence[Message]
    temperature: float
    top_p: float
    max_tokens: int
    seed: int


class Reply(Struct, frozen=True, kw_only=True):
    """A finished generation. A prompt that did not fit gives an empty one, with `overflow`."""

    id: int
    completion: str
    reasoning: str | None = None
    prompt_tokens: int | None
    completion_tokens: int | None
    finish_reason: str | None
    overflow: bool | None
    truncated: bool | None
    confidence: float | None = None


class Failure(Struct, frozen=True, kw_only=True):
    """A request that still failed after its retries. Its turn stays missing."""

    id: int
    reason: str


class Engine(Protocol):
    capacity: int
    """How many requests are worth having in flight."""

    def submit(self, request: Request) -> None:
        """Take a request, and return at once."""

    def poll(self) -> list[Reply | Failure]:
        """Work or wait for a moment, and return whatever finished, which may be nothing."""

    def close(self) -> None:
        """Drop what is in flight and free the model."""
