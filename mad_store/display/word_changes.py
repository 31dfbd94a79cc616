"""Which words differ between two texts that are alike."""

import re
from difflib import SequenceMatcher

Words = list[tuple[str, bool]]
"""Stretches of one text, each with whether the other text lacks it."""

_ALIKE = 0.6
_MOST = 5_000
"""Tokens past which matching, which is quadratic, is not tried."""


def changed_words(a: str, b: str) -> list[tuple[Words, Words]] | None:
    """The texts in blocks that start level with each other, or None if they are not alike."""
    one, other = (re.findall(r"\n|[^\S\n]+|\S+[^\S\n]*", text) for text in (a, b))
    if max(len(one), len(other)) > _MOST:
        return None
    words_a, words_b = ([token.rstrip() or token for token in tokens] for tokens in (one, other))
    matcher = SequenceMatcher(None, words_a, words_b)
    if matcher.ratio() < _ALIKE:
        return None
    blocks: list[tuple[Words, Words]] = [([], [])]
    for tag, start_a, stop_a, start_b, stop_b in matcher.get_opcodes():
        if tag != "equal":
            blocks[-1][0].extend(_marked("".join(one[start_a:stop_a])))
            blocks[-1][1].extend(_marked("".join(other[start_b:stop_b])))
            continue
        for left, right in zip(one[start_a:stop_a], other[start_b:stop_b], strict=True):
            if left == "\n":
                blocks.append(([], []))
            else:
                blocks[-1][0].append((left, False))
                blocks[-1][1].append((right, False))
    return blocks


def _marked(text: str) -> Words:
    words = text.rstrip()
    return [(words, True), (text[len(words) :], False)]
