"""Noticing that a server has dropped part of a prompt without a word, from its count of the rest."""

import math
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from mad_store.generators.engines.base import Request
from mad_store.generators.engines.endpoint import Refused


class Shortening:
    """`count` gives the tokens that the server reads of a prompt. Each call costs a request."""

    def __init__(self, count: Callable[[Request], Awaitable[int | None]]) -> None:
        self._count = count
        self._sparsest: float | None = None
        """The fewest tokens a byte among whole prompts."""
        self._smallest_cut = math.inf
        self._counts: bool | None = None

    async def happened(self, request: Request, tokens: int) -> bool:
        text = " ".join(message["content"] for message in request.messages)
        size = len(text.encode()) or 1
        sparse = size > 2000 and tokens / size < 0.9 * (self._sparsest or 0)
        doubtful = tokens < len(text.split()) or sparse or size > self._smallest_cut / 2
        if doubtful and await self._start_is_unread(request, tokens):
            self._smallest_cut = min(self._smallest_cut, size)
            return True
        self._sparsest = min(self._sparsest or math.inf, tokens / size)
        return False

    async def _start_is_unread(self, request: Request, tokens: int) -> bool:
        """If the prompt was read whole, more words in its oldest message make more tokens."""
        if self._counts is None:  # Some servers give one count for every prompt.
            short, long = ([{"role": "user", "content": "Hi" + " x" * more}] for more in (0, 2))
            self._counts = (
                len({await self._count(replace(request, messages=one)) for one in (short, long)}) > 1
            )
        if not self._counts:
            return False
        messages = list(request.messages)
        at = min(int(messages[0]["role"] == "system"), len(messages) - 1)
        messages[at] = {"role": messages[at]["role"], "content": "x " * 4 + messages[at]["content"]}
        try:
            again = await self._count(replace(request, messages=messages))
        except Refused:  # Then it refuses what does not fit.
            return False
        return again is not None and again <= tokens
