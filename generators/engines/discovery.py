"""Finding the API under a URL, the model on it, and what kind of server it is."""

import logging
import re
from typing import Any

import msgspec

from mad_store.generators.engines import refusals
from mad_store.generators.engines.base import ModelSpec
from mad_store.generators.engines.dialects import Dialect, Listed, dialect_of
from mad_store.generators.engines.endpoint import Endpoint, Refused
from mad_store.generators.engines.ollama import Ollama
from mad_store.generators.engines.server_chat import HELLO, ServerChat
from mad_store.schemas.errors import MadError, near

log = logging.getLogger(__name__)

# The name decides only whether one short request is spent on finding out.
_MAY_FIX_SAMPLING = re.compile(r"gpt-?[5-9]|\bo\d|claude|deepseek|kimi", re.IGNORECASE)


async def connect(spec: ModelSpec, endpoint: Endpoint, patience: float, extra: dict[str, Any]) -> ServerChat:
    given = endpoint.path
    paths = [given] if re.search(r"/v\d", given) else [f"{given}/v1", given]
    listed: list[Listed] = []
    for path in paths:
        if listed := await _models(endpoint, path, patience):
            paths = [path]
            break
    found = _find(spec.name, listed)
    model = found or Listed(spec.name)
    kind = dialect_of(found or next(iter(listed), model), endpoint.url.host)
    while True:
        settings = spec, endpoint, paths.pop(0), model, patience, extra
        dialect = kind(*settings)
        if listed and kind is Dialect and "version" in await endpoint.peek(f"{dialect.root}/api/version"):
            dialect = Ollama(*settings)
        # A server of one model, such as LM Studio, may answer to any name.
        if listed and not found and (not dialect.hosted or listed[0].owned_by == "organization_owner"):
            raise _unknown(spec, endpoint, listed)
        await dialect.learn()
        if isinstance(dialect, Ollama) and not dialect.answers:  # A proxy may pass on only the OpenAI API.
            dialect = _without_its_own_api(dialect)
        chat = ServerChat(dialect)
        try:
            if not found or (dialect.hosted and _MAY_FIX_SAMPLING.search(spec.name)):
                await _greet(chat, dialect)
            return chat
        except Refused as refusal:
            if listed and not found and refusal.status in (400, 404):
                raise MadError(f"{_unknown(spec, endpoint, listed)}\n{refusal}") from None
            if not (paths and refusal.status == 404):
                raise


async def _models(endpoint: Endpoint, path: str, patience: float) -> list[Listed]:
    """Nothing if they are not listed. If the key is at fault, the first request says so."""
    try:
        answer = await endpoint.call(f"{path}/models", patience=min(patience, 2), timeout=20)
        return msgspec.convert(answer.get("data") if isinstance(answer, dict) else answer, list[Listed])
    except (Refused, ValueError):
        return []


def _find(name: str, listed: list[Listed]) -> Listed | None:
    by_id = {model.id: model for model in listed}
    for spelling in (name, f"models/{name}", f"{name}:latest"):
        if spelling in by_id:
            return by_id[spelling]
    base = by_id.get(name.rpartition(":")[0])  # OpenRouter's variants, such as :nitro.
    return base if base and base.context_length else None


def _unknown(spec: ModelSpec, endpoint: Endpoint, listed: list[Listed]) -> MadError:
    served = endpoint.redact(near(spec.name, (model.id for model in listed)))
    return MadError(f'The server at {endpoint.shown} has no model "{spec.name}". It has: {served}.')


def _without_its_own_api(ollama: Ollama) -> Dialect:
    if ollama.spec.template_options:
        raise MadError("Ollama ignores template options unless its /api/chat answers. Give its own URL.")
    log.warning("Ollama's /api/chat does not answer at %s, so its own top_k applies.", ollama.endpoint.shown)
    plain = Dialect(ollama.spec, ollama.endpoint, ollama.api, ollama.model, ollama.patience, ollama.extra)
    plain.window, plain.served, plain.version = ollama.window, ollama.served, ollama.version
    return plain


async def _greet(chat: ServerChat, dialect: Dialect) -> None:
    """Learn from one short request who answers, and whether the temperature can be chosen."""
    try:
        answer = await chat.complete(HELLO, HELLO.max_tokens)
    except Refused as refusal:
        if refusal.status in (400, 422) and "temperature" in refusal.said:
            dialect.sampling = "fixed"
        elif not refusals.names_the_cap(refusal):  # A budget for thinking may be above this small one.
            raise
        return
    if isinstance(answer.model, str):
        dialect.served = dialect.served or answer.model
    at_deepseek = dialect.model.owned_by == "deepseek" or dialect.endpoint.url.host == "api.deepseek.com"
    if at_deepseek and answer.said.thought:
        dialect.sampling = "ignored"
