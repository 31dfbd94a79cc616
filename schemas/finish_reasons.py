"""What each word for the end of a turn means, whether an engine, a log or the user's own loop gave it."""

from typing import Literal

Meaning = Literal["whole", "cap", "window", "stopped", "fault"]

_WORDS: dict[Meaning, str] = {
    # The model ended the text.
    "whole": "stop end_turn stop_sequence eos eos_token complete",
    # Most servers say the same when the window ends a text, which only the token counts can show.
    "cap": "length max_tokens max_new_tokens max_output_tokens",
    "window": "model_length model_context_window_exceeded context_length_exceeded",
    # A filter or a guard against loops ended the text. The turn is kept, as cut off.
    "stopped": "repetition content_filter content_filtered guardrail_intervened refusal sensitive safety "
    "recitation blocklist prohibited_content spii",
    # The server broke off. That is no turn of the model's, and is never stored.
    "fault": "abort aborted cancelled canceled error timeout network_error insufficient_system_resource",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
STOPPED = _WORDS["stopped"].split()


def meaning(finish_reason: str | None) -> Meaning | None:
    """None for a word that is not known. Gemini may add a detail after a colon."""
    return _MEANINGS.get((finish_reason or "").partition(":")[0].strip().lower())


def is_fault(finish_reason: str | None) -> bool:
    return meaning(finish_reason) == "fault"


def token_count(value: object) -> int | None:
    """A count as its source gave it, or None if it is no whole number that a text could have."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return int(value) if 0 <= value < 2**31 and value == int(value) else None


def overflow_and_truncated(
    finish_reason: str | None, completion: str, overflow: bool | None = None, truncated: bool | None = None
) -> tuple[bool | None, bool | None]:
    """A turn's two flags: as its source states them, or else as far as the finish reason tells."""
    if finish_reason is None:
        return overflow, truncated
    said = meaning(finish_reason)
    if overflow is None and said == "window":
        overflow = True
    elif overflow is None and said in ("whole", "stopped") and completion.strip():
        overflow = False  # It began, and something else ended it, so the window was no obstacle.
    if truncated is None or said == "stopped":
        truncated = said in ("cap", "stopped") and not overflow
    return overflow, truncated
