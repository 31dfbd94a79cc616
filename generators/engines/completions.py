"""A chat completion as servers write it. A field that is nonsense costs that field, not the turn."""

import math
import re
from typing import Any

import msgspec
from msgspec import Struct

from mad_store.generators.engines.turns import confidence
from mad_store.schemas.finish_reasons import meaning, token_count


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


class Choice(Struct):
    message: Said | None = None
    finish_reason: str | None = None
    logprobs: Any = None
    error: Any = None


class Completion(Struct):
    choices: tuple[Choice]
    usage: Any = None
    model: Any = None
    error: Any = None

    @property
    def said(self) -> Said:
        return self.choices[0].message or Said()

    @property
    def finish_reason(self) -> str | None:
        return self.choices[0].finish_reason

    @property
    def fault(self) -> str | None:
        """Why this is no turn of the model's. A model that is cut off while it thinks may have no text."""
        if error := self.error or self.choices[0].error:
            return f"sent an error in place of a turn: {error}"
        if meaning(self.finish_reason) == "fault":
            return f'ended a turn with "{self.finish_reason}"'
        if self.said == Said() and meaning(self.finish_reason) in (None, "whole"):
            return "sent a message with no content"
        return None

    @property
    def counts(self) -> tuple[int | None, int | None]:
        """The prompt's tokens and the generated ones. Some servers count thinking only in the total."""
        usage = self.usage if isinstance(self.usage, dict) else {}
        prompt, used, total = (
            token_count(usage.get(f"{of}_tokens")) for of in ("prompt", "completion", "total")
        )
        if prompt == 0:  # That is how some servers say that they do not count.
            return None, None
        return prompt, total - prompt if prompt and total and total - prompt > (used or 0) else used

    def tokens(self) -> list[Token]:
        try:
            return msgspec.convert(self.choices[0].logprobs["content"], list[Token])
        except (TypeError, KeyError, ValueError):
            return []

    def confidence(self) -> float | None:
        """None if a token is unscored. OpenAI writes -9999 for any outside the 20 likeliest."""
        scores = [math.nan if token.logprob is None else token.logprob for token in self.tokens()]
        return confidence(sum(scores), len(scores)) if all(score > -9999 for score in scores) else None

    def shows_end_token(self) -> bool:
        last = tokens[-1].token if (tokens := self.tokens()) else ""
        return bool(re.fullmatch("<.+>", last)) and not self.said.text.endswith(last)


def all_thinking() -> Completion:
    """For a server that refuses where the cap runs out before any text."""
    return Completion((Choice(finish_reason="length"),))
