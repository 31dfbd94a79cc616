"""One turn on a server, with the differences between servers evened out."""

import asyncio
import logging
import math

from msgspec.structs import replace

from mad_store.generators.engines import reasoning, refusals, turns
from mad_store.generators.engines.base import ModelInfo, Reply, Request
from mad_store.generators.engines.completions import Completion, all_thinking
from mad_store.generators.engines.dialects import Dialect
from mad_store.generators.engines.endpoint import Refused
from mad_store.generators.engines.shortening import Shortening
from mad_store.schemas.errors import MadError
from mad_store.schemas.finish_reasons import meaning

log = logging.getLogger(__name__)

HELLO = Request(
    id=0, messages=[{"role": "user", "content": "Hi"}], temperature=0.5, top_p=1, max_tokens=16, seed=0
)


class ServerChat:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._spec, self._endpoint = dialect, dialect.spec, dialect.endpoint
        self._server = f"The server at {dialect.endpoint.shown}"
        self._limit = dialect.window
        self._lacks: frozenset[str] = frozenset()
        self._adapting = asyncio.Lock()
        self._shortening = Shortening(self._count)
        self._least_cap = 1
        self._opened: str | None = None
        self._told: set[str] = set()

    def info(self) -> ModelInfo:
        spec, dialect, redact = self._spec, self._dialect, self._endpoint.redact
        return ModelInfo(
            engine="server",
            engine_version=dialect.version and redact(dialect.version),
            context=turns.window_of(spec, self._limit),
            listed_context=spec.context or dialect.model.window,
            revision=spec.revision,
            quantization=spec.quantization,
            served=dialect.served and redact(str(dialect.served), prose=True),
            sampling=dialect.sampling,
        )

    async def reply(self, request: Request) -> Reply:
        if not self._dialect.takes_seeds:
            self._tell("is sent no seeds, which can crash vLLM on a CPU. Its draws are still independent")
        if self._dialect.sampling != "free":
            self._tell("lets no temperature be chosen, so all its turns are drawn at its own")
            request = replace(request, temperature=1, top_p=1)
        context = self._spec.context
        refused = None
        if not context or context == self._limit or _most_tokens(request) + request.max_tokens <= context:
            try:
                return await self._generate(request, request.max_tokens)
            except Refused as refusal:
                refused = self._learn_window(refusal)
        try:
            count = await self._count(request)
        except Refused as refusal:
            return turns.did_not_fit(request, refusals.stated_prompt_tokens(self._learn_window(refusal)))
        window = min(filter(None, (context, self._limit)), default=None)
        if window is None:
            raise MadError(f"{refused} Give its window with --context.")
        if count is None:
            raise MadError(f"{self._server} counts no tokens, so no window can be held to. Drop --context.")
        if count >= window:
            return turns.did_not_fit(request, count)
        return await self._generate(request, min(request.max_tokens, window - count))

    def _learn_window(self, refusal: Refused) -> Refused:
        if not refusals.is_too_long(refusal):
            raise refusal
        self._limit = min(filter(None, (self._limit, refusals.stated_window(refusal))), default=None)
        return refusal

    async def _count(self, request: Request) -> int | None:
        """The prompt's tokens: from the server's tokenizer, or else from a very short generation."""
        if count := await self._dialect.count(request, self._lacks):
            return count
        for cap in sorted({1, HELLO.max_tokens, request.max_tokens}):
            try:
                if cap >= self._least_cap and (count := (await self.complete(request, cap)).counts[0]):
                    return count
            except Refused as refusal:
                if not refusals.names_the_cap(refusal):
                    raise
            self._least_cap = max(self._least_cap, min(cap + 1, request.max_tokens))
        return None

    async def complete(self, request: Request, cap: int) -> Completion:
        while True:
            lacks = self._lacks
            try:
                return await self._ask(request, cap, lacks)
            except Refused as refusal:
                async with self._adapting:
                    if lacks == self._lacks and self._suspect(refusal, request, lacks):
                        await self._adapt(request, max(cap, HELLO.max_tokens))
                if lacks == self._lacks:
                    raise

    async def _ask(self, request: Request, cap: int, lacks: frozenset[str]) -> Completion:
        try:
            return await self._dialect.complete(request, cap, lacks)
        except Refused as refusal:
            if refusals.ran_out(refusal):
                return all_thinking()
            raise

    def _suspect(self, refusal: Refused, request: Request, lacks: frozenset[str]) -> str | None:
        return refusals.suspect(refusal, request, [*self._dialect.neutral, "logprobs", "seed"], lacks)

    async def _adapt(self, request: Request, cap: int) -> None:
        """Find one thing that the server lacks, by leaving out more and more of a small request.

        Only the last thing left out is proved to matter, so only it is left out of real turns.
        """
        messages = list(HELLO.messages)
        if request.messages[0]["role"] == "system":
            messages.insert(0, {"role": "system", "content": "Be brief."})
        small = replace(request, messages=messages)
        tried, last = self._lacks, None
        while True:
            try:
                await self._ask(small, cap, tried)
                break
            except Refused as refusal:
                if last := self._suspect(refusal, small, tried):
                    tried |= {last}
                elif "temperature" in refusal.said:
                    message = f"{refusal} If it takes only its own, give --temperature 1."
                    raise Refused(message, refusal.status, refusal.said) from None
                else:
                    return
        if last:
            self._lacks |= {last}
        if last == "system":
            self._tell("has no system role, so that text leads the first user message")
        elif last == "logprobs":
            self._tell("gives no log-probabilities, so its turns have no confidence")
        elif last not in (None, "max_tokens", "temperature", "top_p"):
            self._tell(f'does not take "{last}", so its own default applies')

    def _tell(self, fact: str) -> None:
        if fact not in self._told:
            self._told.add(fact)
            log.warning("%s at %s %s.", self._spec.name, self._endpoint.shown, fact)

    async def _generate(self, request: Request, cap: int) -> Reply:
        answer, redact = await self.complete(request, cap), self._endpoint.redact
        if fault := answer.fault:
            raise MadError(f"{self._server} {self._endpoint.brief(fault)}.")
        prompt_tokens, used = answer.counts
        if prompt_tokens and await self._was_shortened(request, prompt_tokens):
            self._tell("drops part of a prompt that is too long. Such a turn is stored as an overflow")
            return turns.did_not_fit(request, None)
        overflow, truncated = self._ending(request, cap, answer)
        text, thought = answer.said.text, answer.said.thought or None
        if (overflow or truncated) and not thought:
            if self._opened is None:
                self._opened = reasoning.opening(await self._dialect.prompt(HELLO, self._lacks))
            text, thought = reasoning.split_unclosed(self._opened, text)
        return Reply(
            id=request.id,
            completion=redact(text, prose=True),
            reasoning=redact(thought, prose=True) if thought else None,
            prompt_tokens=prompt_tokens,
            completion_tokens=used,
            finish_reason=answer.finish_reason and redact(answer.finish_reason[:1000], prose=True)[:64],
            overflow=overflow,
            truncated=truncated,
            confidence=answer.confidence() if self._dialect.scores_are_raw(request) else None,
        )

    async def _was_shortened(self, request: Request, tokens: int) -> bool:
        if self._limit and tokens >= self._limit - self._dialect.reserve:
            return True
        return self._dialect.may_shorten and await self._shortening.happened(request, tokens)

    def _ending(self, request: Request, cap: int, answer: Completion) -> tuple[bool | None, bool | None]:
        """Overflow and truncation. The counts outrank a "stop", unless the end token is there to see."""
        (prompt, used), said, exact = answer.counts, meaning(answer.finish_reason), self._dialect.exact
        if said in ("window", "stopped"):
            return said == "window", said == "stopped"
        cut = said == "cap"
        if used is None:
            return (None, True) if cut else (False, False) if answer.finish_reason else (None, None)
        spare = (self._limit or math.inf) - (prompt or 0) - used
        if spare < -1:
            return True, False  # It made room as it wrote, by forgetting the start.
        if not cut and ((exact and said == "whole") or answer.shows_end_token()):
            return False, False
        if used >= request.max_tokens:
            return False, True
        if used >= cap or spare <= 0:
            return True, False
        if cut and self._limit and prompt and not exact:
            self._tell(f"has a cap of its own, below the {request.max_tokens} tokens asked for")
            return False, True
        return cut, False


def _most_tokens(request: Request) -> int:
    """A bound on the prompt's tokens that saves counting: a token a byte, and ample for the template."""
    return 1024 + sum(32 + len(message["content"].encode()) for message in request.messages)
