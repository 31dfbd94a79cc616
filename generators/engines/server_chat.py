"""One turn on an OpenAI-compatible server, with the differences between servers evened out."""

import asyncio
import logging
import re
from typing import Any

import msgspec
from msgspec.structs import replace

from mad_store.generators.engines import reasoning, turns
from mad_store.generators.engines import server_dialects as dialects
from mad_store.generators.engines.base import ModelInfo, ModelSpec, Reply, Request
from mad_store.generators.engines.endpoint import Endpoint, Refused
from mad_store.generators.engines.server_dialects import Choice, Completion, Model, Usage
from mad_store.schemas.errors import MadError, near

log = logging.getLogger(__name__)

_HELLO = Request(
    id=0, messages=[{"role": "user", "content": "Hi"}], temperature=1, top_p=1, max_tokens=16, seed=0
)


class ServerChat:
    def __init__(
        self, spec: ModelSpec, endpoint: Endpoint, *, patience: float, extra: dict[str, Any]
    ) -> None:
        self._spec, self._endpoint, self._patience, self._extra = spec, endpoint, patience, extra
        self._server = f"The server at {endpoint.shown}"
        self._model = Model(spec.name)
        self._limit: int | None = None
        self._lacks: frozenset[str] = frozenset()
        self._adapting = asyncio.Lock()
        self._opened: str | None = None
        self._told: set[str] = set()

    async def connect(self) -> ModelInfo:
        """Find the API under the URL, and the model on it."""
        spec, given = self._spec, self._endpoint.path
        paths = [given] if re.search(r"/v\d", given) else [f"{given}/v1", given]
        self._api = paths[0]
        for path in paths:
            if listed := await self._models(path):
                self._api, self._model = path, self._find(listed)
                break
        else:
            await self._complete(_HELLO, _HELLO.max_tokens)
        self._limit = self._model.max_model_len or self._model.context_length
        version = (
            (await self._extension("version")).get("version") if self._model.owned_by == "vllm" else None
        )
        # vLLM on a CPU crashes when it reads the prompt of a seeded request in pieces, as it does by default.
        self._on_cpu = str(version).endswith("cpu")
        if self._on_cpu:
            self._lacks |= {"seed"}
        return ModelInfo(
            engine="server",
            engine_version=self._endpoint.redact(f"vllm {version}") if version else None,
            context=turns.window_of(spec, self._limit),
            revision=spec.revision,
            quantization=spec.quantization,
            served=self._model.root and self._endpoint.redact(self._model.root),
        )

    async def _models(self, path: str) -> list[Model]:
        try:
            answer = await self._endpoint.call(f"{path}/models", patience=min(self._patience, 2), timeout=20)
            return msgspec.convert(answer.get("data") if isinstance(answer, dict) else answer, list[Model])
        except Refused as refusal:
            if refusal.status not in (404, 405, 501):
                raise
        except msgspec.ValidationError:
            pass
        return []

    def _find(self, listed: list[Model]) -> Model:
        name = self._spec.name
        for model in listed:
            if model.id in (name, f"models/{name}", f"{name}:latest"):
                return model
        served = self._endpoint.redact(near(name, (model.id for model in listed)))
        raise MadError(f'{self._server} has no model "{name}". It has: {served}.')

    async def _extension(self, name: str, body: Any = None) -> dict[str, Any]:
        """What vLLM and its like serve beside the standard API, or nothing."""
        if not self._model.max_model_len:
            return {}
        try:
            path = f"{self._api.removesuffix('/v1')}/{name}"
            answer = await self._endpoint.call(path, body, patience=self._patience)
        except Refused:
            return {}
        return answer if isinstance(answer, dict) else {}

    async def reply(self, request: Request) -> Reply:
        if self._on_cpu:
            self._tell("is sent no seeds, which can crash vLLM on a CPU. Its draws are still independent")
        context = self._spec.context
        if not context or context == self._limit or _most_tokens(request) + request.max_tokens <= context:
            try:
                return await self._generate(request, request.max_tokens)
            except Refused as refusal:
                self._learn_window(refusal)
        try:
            count = await self._count(request)
        except Refused as refusal:
            self._learn_window(refusal)
            return turns.did_not_fit(request, dialects.stated_prompt_tokens(refusal))
        window = min(filter(None, (context, self._limit)), default=None)
        if window is None:
            raise MadError(f"{self._server} refused a turn as too long. Give its window with --context.")
        if count is None:
            raise MadError(f"{self._server} counts no tokens, so no window can be held to. Drop --context.")
        if count >= window:
            return turns.did_not_fit(request, count)
        return await self._generate(request, min(request.max_tokens, window - count))

    def _learn_window(self, refusal: Refused) -> None:
        if not dialects.is_too_long(refusal):
            raise refusal
        self._limit = self._limit or dialects.stated_window(refusal)

    async def _count(self, request: Request) -> int | None:
        """The prompt's tokens: from the server's tokenizer, or else from a generation of one token."""
        counted = await self._extension("tokenize", dialects.prompt_body(self._spec, request, self._lacks))
        if isinstance(counted.get("count"), int):
            return counted["count"]
        return (await self._complete(request, 1)).counts.prompt_tokens

    async def _complete(self, request: Request, cap: int) -> Completion:
        while True:
            lacks = self._lacks
            try:
                return await self._ask(request, cap, lacks)
            except Refused as refusal:
                async with self._adapting:
                    if lacks == self._lacks and dialects.suspect(refusal, lacks):
                        await self._adapt(request)
                if lacks == self._lacks:
                    raise

    async def _adapt(self, request: Request) -> None:
        """Find one thing that the server lacks, by leaving out more and more of a small request.

        Only the last thing left out is proved to matter, so only it is left out of real turns.
        """
        messages = list(_HELLO.messages)
        if request.messages[0]["role"] == "system":
            messages.insert(0, {"role": "system", "content": "Be brief."})
        small = replace(request, messages=messages)
        tried, last = self._lacks, None
        while True:
            try:
                await self._ask(small, _HELLO.max_tokens, tried)
                break
            except Refused as refusal:
                if not (last := dialects.suspect(refusal, tried)):
                    return
                tried |= {last}
        if last:
            self._lacks |= {last}
        if last == "system":
            self._tell("has no system role, so that text leads the first user message")
        elif last == "logprobs":
            self._tell("gives no log-probabilities, so its turns have no confidence")
        elif last and last != "max_tokens":
            self._tell(f'does not take "{last}", so its own default applies')

    async def _ask(self, request: Request, cap: int, lacks: frozenset[str]) -> Completion:
        body = dialects.prompt_body(self._spec, request, lacks) | dialects.sampling_body(request, cap, lacks)
        path = f"{self._api}/chat/completions"
        answer = await self._endpoint.call(path, self._extra | body, patience=self._patience)
        try:
            return msgspec.convert(answer, Completion)
        except msgspec.ValidationError:
            said = self._endpoint.redact(msgspec.json.encode(answer).decode())[:200]
            raise MadError(f"{self._server} sent no chat completion: {said}") from None

    def _tell(self, fact: str) -> None:
        if fact not in self._told:
            self._told.add(fact)
            log.warning("%s at %s %s.", self._spec.name, self._endpoint.shown, fact)

    async def _generate(self, request: Request, cap: int) -> Reply:
        answer = await self._complete(request, cap)
        (choice,), usage = answer.choices, answer.counts
        if choice.finish_reason in dialects.BROKEN_OFF:
            raise MadError(f'{self._server} ended a turn with "{choice.finish_reason}".')
        if choice.finish_reason == "content_filter":
            self._tell(
                'filtered some turns, which are stored as they came, with finish_reason "content_filter"'
            )
        overflow, truncated = self._ending(request, cap, choice, usage)
        text, thought = choice.message.text, choice.message.thought or None
        if (overflow or truncated) and not thought:
            text, thought = reasoning.split_unclosed(await self._opening(), text)
        return Reply(
            id=request.id,
            completion=self._endpoint.redact(text, prose=True),
            reasoning=self._endpoint.redact(thought, prose=True) if thought else None,
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            finish_reason=choice.finish_reason,
            overflow=overflow,
            truncated=truncated,
            confidence=turns.confidence(choice.log_probability, len(choice.tokens)),
        )

    def _ending(
        self, request: Request, cap: int, choice: Choice, usage: Usage
    ) -> tuple[bool | None, bool | None]:
        """Overflow and truncation. The counts outrank a "stop", unless the end token is there to see."""
        used, cut = usage.completion_tokens, choice.finish_reason in ("length", "max_tokens", "model_length")
        if used is None:
            return (None, True) if cut else (False, False) if choice.finish_reason else (None, None)
        if choice.shows_end_token and not cut:
            return False, False
        if used >= request.max_tokens:
            return False, True
        if used >= cap or (self._limit and (usage.prompt_tokens or 0) + used >= self._limit):
            return True, False
        if cut and self._limit and usage.prompt_tokens:
            self._tell(f"has a cap of its own, below the {request.max_tokens} tokens asked for")
            return False, True
        return cut, False

    async def _opening(self) -> str:
        if self._opened is None:
            body = dialects.prompt_body(self._spec, _HELLO, self._lacks) | {"return_token_strs": True}
            tokens = (await self._extension("tokenize", body)).get("token_strs") or []
            self._opened = reasoning.opening("".join(tokens).replace("Ċ", "\n"))
        return self._opened


def _most_tokens(request: Request) -> int:
    """A bound on the prompt's tokens that saves counting: a token a byte, and ample for the template."""
    return 1024 + sum(32 + len(message["content"].encode()) for message in request.messages)
