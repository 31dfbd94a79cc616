"""What a server's refusal means, as far as its words tell."""

import re
from collections.abc import Set

from mad_store.generators.engines.base import Request
from mad_store.generators.engines.endpoint import Refused

_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|max_model_len|(prompt|input) is too long|\[input_(text|tokens)\]"
    r"|maximum (model|allowed|prompt) length|max_new_tokens` must be|max_tokens must be at least 1"
    r"|input token count.{0,20}exceeds",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:context length (?:is|of) |(?:(?:context|allowed) length|size) \(|max_model_len=\D*)(\d+)"
)
_PROMPT = re.compile(
    r"(?:resulted in|contains|has) (\d+) (?:input )?tokens|\((\d+) in the messages"
    r"|(?:request|[Ii]nput(?: length)?) \((\d+) tokens\)|too long: (\d+) tokens"
)
_NO_SYSTEM = re.compile(r"system.{0,20}(role|support)|role.{0,40}system|must alternate")


def is_too_long(refusal: Refused) -> bool:
    return bool(_TOO_LONG.search(refusal.said))


def ran_out(refusal: Refused) -> bool:
    """Whether the model reached the cap before it wrote any text, which GPT-5 reports as an error."""
    return "output limit was reached" in refusal.said


def names_the_cap(refusal: Refused) -> bool:
    return not is_too_long(refusal) and bool(re.search(r"max_(\w+_)?tokens", refusal.said))


def stated_window(refusal: Refused) -> int | None:
    stated = _WINDOW.search(refusal.said)
    return int(stated[1]) if stated else None


def stated_prompt_tokens(refusal: Refused) -> int | None:
    """The prompt's length, if the refusal gives it exactly. vLLM's "at least" is not the true length."""
    stated = _PROMPT.search(refusal.said)
    return int(stated[stated.lastindex or 0]) if stated else None


def suspect(refusal: Refused, request: Request, optional: list[str], lacks: Set[str]) -> str | None:
    """What to try without next: what the refusal names, or else the next of the `optional` fields."""
    if refusal.status not in (400, 403, 422) or is_too_long(refusal):
        return None
    said = refusal.said.lower()
    if "max_completion_tokens" in said and "max_tokens" not in lacks:
        return "max_tokens"
    if _NO_SYSTEM.search(said) and "system" not in lacks:
        return "system"
    left = [name for name in optional if name not in lacks]
    if named := [name for name in left if name in said]:
        return min(named, key=said.index)
    for name in ("top_p", "temperature"):
        if name in said and name not in lacks and getattr(request, name) == 1:
            return name
    return left[0] if left and refusal.status != 403 else None
