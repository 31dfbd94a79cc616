"""What a turn saw, where no protocol of ours built its prompt: read off the prompt, or else unknown."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from mad_store.generators import answers
from mad_store.schemas.events import TurnRef
from mad_store.schemas.prompts import FENCE, Completions, Message, place

SHORTEST = 8
"""A text with fewer characters may be in any prompt by chance, unless it stands between fences."""

_SURE = 24  # The same for a peer's turn of the same round, which most debates do not show.


@lru_cache(maxsize=4096)
def seen_by(protocol: str, agent: int, round: int, agents: int) -> tuple[TurnRef, ...] | None:
    """What a protocol's name implies, if it is one of the four that imply anything. This is no fact."""
    before = [(seat, at) for at in range(1, round) for seat in range(agents)]
    seen = {
        "debate": before,
        "sequential": [*before, *((seat, round) for seat in range(agent))],
        "sample": [],
        "solo": [turn for turn in before if turn[0] == agent],
    }.get(protocol)
    return None if seen is None else tuple(TurnRef(*turn) for turn in seen)


def in_order(turn: TurnRef) -> tuple[int, int, int]:
    return turn.round, turn.agent, turn.step


def is_unaided(protocol: str, turn: TurnRef, saw: Sequence[TurnRef] | None, last_round: int) -> bool:
    """Without `saw` the protocol's name decides, and one that says nothing is taken as a debate."""
    if saw and any(seen.agent != turn.agent for seen in saw):
        return False
    if protocol == "solo":
        return turn.round == last_round
    if protocol == "sequential" and saw is None:
        return (turn.agent, turn.round) == (0, 1)
    return protocol == "sample" or turn.round == 1


def quoted(
    protocol: str, turn: TurnRef, messages: Sequence[Message], question: str | None, earlier: Completions
) -> tuple[TurnRef, ...] | None:
    """The turns that a prompt quotes. None if a text fits several turns, or peers may have been retold."""
    by_text: dict[str, list[TurnRef]] = defaultdict(list)
    spoke = False
    for other in sorted((TurnRef(*key) for key in earlier), key=in_order):
        if (other.round, other.agent == turn.agent and other.step >= turn.step) < (turn.round, True):
            whole = earlier[place(other.agent, other.round, other.step)]
            by_text[answers.visible(whole) or whole.strip()].append(other)
            due = other.round < turn.round or (protocol == "sequential" and other.agent < turn.agent)
            spoke |= due and other.agent != turn.agent
    found, rest = [], []
    for message in messages:
        content = message["content"]
        alike = by_text.get(answers.visible(content) or content.strip(), [])
        own = [one for one in alike if one.agent == turn.agent and message["role"] == "assistant"]
        if own:
            found.append(own[0])
            alike.remove(own[0])
        else:
            rest.append(content)
    prompt = "\0".join(rest)
    by_text.setdefault(question or "", [])
    for text in sorted(filter(None, by_text), key=len, reverse=True):
        if text not in prompt:
            continue
        fenced = len(text) < _SURE and FENCE + text + FENCE in prompt
        if fenced:
            prompt, times = re.subn(re.escape(FENCE + text + FENCE), "\0", prompt)
        elif len(text) < _SURE:
            prompt, times = re.subn(rf"(?<!\w){re.escape(text)}(?!\w|[.,/]\d)", "\0", prompt)
        else:
            prompt, times = prompt.replace(text, "\0"), prompt.count(text)
        if not times or text == question:
            continue
        whose = _whose(protocol, turn, text, by_text[text], times)
        if whose is None or (whose and len(text) < SHORTEST and not fenced):
            return None
        found += whose
    if spoke and protocol not in ("sample", "solo") and all(one.agent == turn.agent for one in found):
        return None
    return tuple(sorted(found, key=in_order))


def _whose(protocol: str, turn: TurnRef, text: str, alike: list[TurnRef], times: int) -> list[TurnRef] | None:
    """Which of the turns that have one text a prompt quotes, given how many times it holds that text."""
    if protocol != "sequential" and (len(text) < _SURE or times < len(alike)):
        before = [one for one in alike if one.round < turn.round or one.agent == turn.agent]
        if before or (len(text) < _SURE and protocol in ("debate", "sample", "solo")):
            alike = before
        elif len(text) < _SURE:
            return None
    return alike[-times:] if times >= len(alike) or len({one.agent for one in alike}) == 1 else None
