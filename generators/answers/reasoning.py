"""Telling a completion's reasoning blocks from the text that it shows."""

import re

from mad_store.generators.answers.prose import regular

_NAMES = "think|thinking|thought|thoughts|reasoning|scratchpad|seed:think"
_MARKER = re.compile(
    rf"<(?:(?P<slash>/)?(?P<tag>(?i:{_NAMES}))>"
    r"|(?P<opens>\|(?:begin_of_thought|START_THINKING)\|>|\|channel\|>analysis|\|channel>thought)"
    r"|\|(?:end_of_thought|END_THINKING)\|>|\|channel\|>final(?:<\|message\|>)?|channel\|>)"
)
# Each is as long as the tag that replaces it, so that offsets hold.
_SPELLINGS = {"[THINK]": "<think>", "[/THINK]": "</think>", "◁think▷": "<think>", "◁/think▷": "</think>"}
# gpt-oss, where a server has dropped its special tokens.
_BARE_ANALYSIS = re.compile(r"analysis(?=[A-Z])")
_BARE_FINAL = "assistantfinal"
_END_TOKEN = re.compile(
    r"<(?:[|｜](?:im_end|im_start|eo\w+|end(?!_of_box)[\w▁]*|return|user)[|｜]|end_of_turn|/s|eo[sa]|extra_id_\d+)>",
    re.IGNORECASE,
)
_STRUCK = re.compile(r"~~[^~\s][^~\n]{0,200}(?<!\s)~~")
_OPENING_TOKEN = re.compile(
    r"<\|(?:START_RESPONSE|begin_of_solution|im_start|start|message)\|>(?:assistant)?"
)


def shown(completion: str) -> list[tuple[int, int]]:
    """The stretches of a completion that lie outside every reasoning block, closed or not."""
    if _BARE_ANALYSIS.match(completion):
        end = completion.rfind(_BARE_FINAL)
        return [(end + len(_BARE_FINAL), len(completion))] if end > 0 else []
    if "◁" in completion or ("K" in completion and "THINK]" in completion):  # One letter is found faster.
        for spelling, tag in _SPELLINGS.items():
            completion = completion.replace(spelling, tag)
    if "<" not in completion:
        return [(0, len(completion))]
    spans = []
    start, inside = 0, None
    for marker in _MARKER.finditer(completion):
        name = (marker["tag"] or "special").lower()
        opens = marker["opens"] or (marker["tag"] and not marker["slash"])
        if inside:
            if name == inside and not opens:
                start, inside = marker.end(), None
            continue
        # A first marker that closes ends a block that the chat template opened.
        if (opens or start) and marker.start() > start:
            spans.append((start, marker.start()))
        start, inside = marker.end(), name if opens else None
    return spans if inside else [*spans, (start, len(completion))]


def visible(completion: str) -> str:
    """The text outside reasoning blocks, stripped."""
    return "\n".join(filter(None, [completion[start:stop].strip() for start, stop in shown(completion)]))


def masked(completion: str) -> tuple[int, str]:
    """The visible text up to an end token, and its offset. Blocks become blank lines, to keep places."""
    spans = shown(completion)
    offset = end = spans[0][0] if spans else 0
    parts = []
    for start, stop in spans:
        parts += ["\n" * (start - end), completion[start:stop]]
        end = stop
    text = "".join(parts)
    if "<" in text:
        text = _OPENING_TOKEN.sub(lambda token: "\n" * len(token[0]), text)
        if token := _END_TOKEN.search(text, len(text) - len(text.lstrip()) + 1):
            text = text[: token.start()]
    if "~" in text:
        text = _STRUCK.sub(lambda struck: " " * len(struck[0]), text)
    return offset, regular(text).rstrip()
