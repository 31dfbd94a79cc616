"""Whether two runs hold the same gold for a problem."""

import math
import re
from fractions import Fraction

Gold = tuple[str | None, str | None]
"""A problem's `gold` and `gold_text`."""

_MARKUP = re.compile(
    r"\\(?:text[a-z]*|math[a-z]+|mbox|boxed|displaystyle|left|right|q?quad|bf|large)(?![a-z])|\\[^a-z]"
    r"|\^\{?\\circ|\A\$?[a-z] ?(?:=|\\in\b)|(?<=\\)[dt](?=frac)|[\s{}$*`\"'“”‘’°%]|[.,;:!?。_]+\Z"
)
_WORDS = {"true": "yes", "false": "no"}


def flattened(gold: str) -> str:
    """Without case, spacing, markup or braces: no more than release 0.2.0 kept of a gold."""
    text = _MARKUP.sub("", gold.casefold())
    return _WORDS.get(text) or re.sub(r"\A\(([a-z]|[\d,]+)\)\Z", r"\1", text).replace(",", "")


def same_gold(a: Gold, b: Gold) -> bool:
    """Equal keys are one gold. Release 0.2.0 kept no text and had other keys, so its golds get leeway."""
    if a[0] == b[0] or a[0] is None or b[0] is None:
        return a[0] == b[0]
    if a[1] is not None and b[1] is not None:  # A key's spaces are only there to be read.
        return a[0].replace(" ", "") == b[0].replace(" ", "")
    if {flattened(text) for text in a if text} & {flattened(text) for text in b if text}:
        return True
    if not all(re.fullmatch(r"-?\d{1,300}(\.\d{1,300}|/[1-9]\d{0,300})?", gold) for gold in (a[0], b[0])):
        return False
    return "." in a[0] + b[0] and math.isclose(Fraction(a[0]), Fraction(b[0]), rel_tol=1e-15)
