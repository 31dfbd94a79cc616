"""The OpenAI chat protocol as servers speak it: what to send, what comes back, and what refusals mean."""

import math
import re
from collections.abc import Set
from typing import Any

from msgspec import Struct

from mad_store.generators.engines.base import ModelSpec, Request
from mad_store.generators.engines.endpoint import Refused
from mad_store.generators.engines.turns import without_system

# A server fills whatever is left out from the model's own defaults.
_NEUTRAL = {"top_k": -1, "min_p": 0, "repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
BROKEN_OFF = ("abort", "error", "insufficient_system_resource", "network_error")
"""Finish reasons that mean a fault of the server, and no turn of the model."""
_UNSCORED = (None, -9999)  # OpenAI's log-probability for any token outside the 20 likeliest.
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|max_model_len|(prompt|input) is too long|\[input_(text|tokens)\]"
    r"|maximum model length|max_new_tokens` must be|max_tokens must be at least 1",
    re.IGNORECASE,
)
_WINDOW = re.compile(r"(?:context length (?:is|of) |context length \(|max_model_len=\D*)(\d+)")
_PROMPT = re.compile(r"(?:resulted in|contains|has) (\d+) (?:input )?tokens|\((\d+) in the messages")
_NO_SYSTEM = re.compile(r"system.{0,20}(role|support)|role.{0,40}system|must alternate")


class Model(Struct):
    id: str
    owned_by: str | None = None
    root: str | None = None
    max_model_len: int | None = None
    context_length: int | None = None


class Part(Struct):
    text: str = ""
    thinking: "str | list[Part] | None" = None


def _text(content: str | list[Part] | None) -> str:
    return "".join(part.text for part in content) if isinstance(content, list) else content or ""


class Said(Struct):
    content: str | list[Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None

    @property
    def text(self) -> str:
        return _text(self.content or self.refusal)

    @property
    def thought(self) -> str:
        parts = self.content if isinstance(self.content, list) else ()
        return self.reasoning or self.reasoning_content or "".join(_text(part.thinking) for part in parts)


class Token(Struct):
    token: str = ""
    logprob: float | None = None


class Tokens(Struct):
    content: list[Token] | None = None


class Choice(Struct):
    message: Said
    finish_reason: str | None = None
    logprobs: Tokens | None = None

    @property
    def tokens(self) -> list[Token]:
        return (self.logprobs and self.logprobs.content) or []

    @property
    def log_probability(self) -> float:
        """NaN if any token's is unknown."""
        return sum(math.nan if token.logprob in _UNSCORED else token.logprob or 0 for token in self.tokens)

    @property
    def shows_end_token(self) -> bool:
        last = self.tokens[-1].token if self.tokens else ""
        return bool(re.fullmatch("<.+>", last)) and not self.message.text.endswith(last)


class Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Completion(Struct):
    choices: tuple[Choice]
    usage: Usage | None = None

    @property
    def counts(self) -> Usage:
        """No prompt has 0 tokens: that is how some servers say that they do not count."""
        return self.usage if self.usage and self.usage.prompt_tokens != 0 else Usage()


def prompt_body(spec: ModelSpec, request: Request, lacks: Set[str]) -> dict[str, Any]:
    """The part of a request that decides its tokens. `lacks` names what the server does not take."""
    messages = without_system(request.messages) if "system" in lacks else request.messages
    options = {"chat_template_kwargs": spec.template_options} if spec.template_options else {}
    return {"model": spec.name, "messages": messages} | options


def sampling_body(request: Request, cap: int, lacks: Set[str]) -> dict[str, Any]:
    optional = _NEUTRAL | {"logprobs": True, "seed": request.seed}
    return {name: value for name, value in optional.items() if name not in lacks} | {
        "temperature": request.temperature,
        "top_p": request.top_p,
        "max_completion_tokens" if "max_tokens" in lacks else "max_tokens": cap,
    }


def is_too_long(refusal: Refused) -> bool:
    return bool(_TOO_LONG.search(refusal.said))


def stated_window(refusal: Refused) -> int | None:
    stated = _WINDOW.search(refusal.said)
    return int(stated[1]) if stated else None


def stated_prompt_tokens(refusal: Refused) -> int | None:
    """The prompt's length, if the refusal gives it exactly. vLLM's "at least" is not the true length."""
    stated = _PROMPT.search(refusal.said)
    return int(stated[1] or stated[2]) if stated else None


def suspect(refusal: Refused, lacks: Set[str]) -> str | None:
    """What to try without next: what the refusal names, or else the next field that some servers lack."""
    if refusal.status not in (400, 403, 422) or is_too_long(refusal):
        return None
    said = refusal.said.lower()
    if "max_completion_tokens" in said and "max_tokens" not in lacks:
        return "max_tokens"
    if _NO_SYSTEM.search(said) and "system" not in lacks:
        return "system"
    left = [name for name in (*_NEUTRAL, "logprobs", "seed") if name not in lacks]
    if named := [name for name in left if name in said]:
        return min(named, key=said.index)
    return left[0] if left and refusal.status != 403 else None
