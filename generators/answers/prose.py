"""The markup and the sentences around an answer.

Every search here is bounded, so that reading a value costs the same in a text of any length.
"""

import re
from typing import NamedTuple, cast

from mad_store.generators.answers.languages import any_of

REACH = 1200
"""The most characters that one statement may span."""
TRIES = 300
"""The most candidates that are examined, from the end of a text."""

_COMMAND = r"\\(?:text[a-z]*+|math[a-z]++|mbox|boxed|displaystyle|left|right|q?quad|bf|large)(?![a-z])"
_MARK = rf"""{_COMMAND}|\\[^a-z0-9\n]|</?(?:b|i|em|strong|u)>"""
MARKUP = rf"""(?:[ \t*_`$~"'“”‘’{{}}\[\]()]|{_MARK}){{0,60}}+"""
"""Markdown, LaTeX, quotes and brackets, within a line."""
_DECORATION = r"""[\s*_`$~"'“”‘’{}\[(>#:•→⇒☀-➿\ufe0f🌀-🫿]"""
LEAD = rf"(?:```[a-z]*+\n|{_DECORATION}|-\s++(?=[^\s\d])|(?<=\n)- |{_MARK}){{0,200}}+"
"""The same before a value, which may be on a later line."""


class _Lazy:
    """Compiling every pattern takes 0.1 s, and most commands need few of them."""

    def __init__(self, source: str, flags: int) -> None:
        self.arguments = source, flags

    def __getattr__(self, name: str) -> object:
        setattr(self, name, method := getattr(re.compile(*self.arguments), name))
        return method


def pattern(source: str, *, cased: bool = False) -> re.Pattern[str]:
    return cast(re.Pattern[str], _Lazy(source, 0 if cased else re.IGNORECASE))


class Found(NamedTuple):
    answer: str | None
    """None where the text does conclude, but on nothing that can be a ballot: `12 or 15`."""
    start: int
    stop: int
    how: str | None = None
    """In place of the pattern's name, where the reading deserves a second look. A `sentence` is picked
    out of prose, and yields to any value that the writer states outright."""


class Statement(NamedTuple):
    """The place where a pattern says that an answer stands."""

    how: str
    cue: int
    start: int
    stop: int
    """The end of the box, the string or the tag, or else of the line."""
    enclosed: bool


_SENTENCE_END = re.compile(r"""[.!?](?=[*_"')\]$]{0,4}(?:\s|\Z))|[\n。।]""")
_LAST_BREAK = re.compile(r"(?s:.*)(?:[.!?][*)]{0,2} |[\n。।])")


_LOOKALIKES = dict(zip("‑（）【】：．／＝－＋％", "-()[]:./=-+%", strict=True)) | {"٫": ".", "٬": ","}
# Between digits a thin space or a wide comma groups thousands.
_IRREGULAR = re.compile(
    rf"[\xa0-\uffff](?<=[{''.join(_LOOKALIKES)}，\xa0\u2009\u202f\u3000Ａ-Ｚ\u0660-\u0f29０-９])"
)
_ASCII = bytes(range(128))
_GROUPS = re.compile(r"(?<=\d).\d{3}(?![\d年])")


def regular(text: str) -> str:
    """A text of the same length, with the usual digits, spaces and punctuation."""

    def usual(found: re.Match[str]) -> str:
        if (odd := found[0]).isspace():
            return odd if text[found.start() - 1 : found.end() + 1].replace(odd, "").isdigit() else " "
        if odd == "，" and _GROUPS.match(text, found.start()):
            return ","
        if odd.isdecimal():
            return str(int(odd))
        return chr(ord(odd) - 0xFEE0) if "Ａ" <= odd <= "Ｚ" else _LOOKALIKES.get(odd, odd)

    # Most texts need no change, which their few other characters show far sooner than the whole.
    others = "" if text.isascii() else text.encode(errors="ignore").translate(None, _ASCII).decode()
    return _IRREGULAR.sub(usual, text) if others and _IRREGULAR.search(others) else text


def skip(lead: re.Pattern[str], text: str, start: int) -> int:
    found = lead.match(text, start)
    return found.end() if found else start


def line_end(text: str, start: int) -> int:
    stop = text.find("\n", start, start + REACH)
    return min(len(text), start + REACH) if stop < 0 else stop


def sentence_end(text: str, start: int, stop: int) -> int:
    found = _SENTENCE_END.search(text, start, stop)
    return found.start() if found else stop


def sentence_start(text: str, place: int, reach: int = 160) -> int:
    start = max(0, place - reach)
    found = _LAST_BREAK.match(text, start, place)
    return found.end() if found else start


FILLER = (
    r"(?:(?:approx(?:imately|\.)?|about|around|roughly|exactly|therefore|thus|then|indeed|still|also|simply|"
    r"just|actually|clearly|definitely|obviously|probably|(?:most )?likely|in fact|of course|equal to|"
    r"a total of|i (?:think|believe)|as follows|unchanged(?: at)?|the same(?: at)?|now|again)(?![a-z])"
    rf"|[,，、=≈—]|\\approx|{any_of('filler')})"
)
"""Words between a cue and its value that change nothing."""

NO_ANSWER = pattern(
    r"(?:it |this )?can(?:not|['’]t) (?:be )?(?:determine|found|answer)|"
    r"null\b|unknown|undetermined|undefined|n/a|indeterminate|impossible|"
    r"(?:not enough|insufficient) |none of (?:the|these)|not (?:among|listed|in the)|"
    r"(?:between|(?:less|more|greater|smaller|larger|fewer) than) \$?\d"
)

_WRAPPER = re.compile(rf"{_COMMAND}|\\[,;!()\[\]]|\\(?= )|\\(?=[$%])|\*|`|\$|\{{|\}}")


def plain(text: str) -> str:
    """Text without markup, case, extra space, or the quotes and punctuation at its ends."""
    words = " ".join(_WRAPPER.sub("", text).casefold().split())
    return words.lstrip("\"'“‘_✅ ").rstrip("\"'”’.,;:!?。_✅ ")
