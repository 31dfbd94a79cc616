"""The ways in which a text states its answer outright."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from mad_store.generators.answers.languages import LETTER, any_of, words
from mad_store.generators.answers.prose import (
    LEAD,
    MARKUP,
    REACH,
    TRIES,
    Statement,
    line_end,
    pattern,
    sentence_start,
    skip,
)


class Pattern(NamedTuple):
    name: str
    after: re.Pattern[str]
    """Matches from the cue's end up to the value, or around the value as the group `value`."""
    before: re.Pattern[str] | None = None
    """Matches the sentence up to the cue. The group `value` may be here instead."""


_BRACED = r"(?:[^{}]|\{" * 8 + r"[^{}]*+" + r"\})*+" * 8
_ABOUT = r"(?: (?:to|for|of|in|from|among|here|after|based|that|given|i|we|choice|option)\b[^.,:\n]{0,90}?)?"
_IS = (
    r"(?:is|remains|stays|becomes|equals|(?:would|should|must|will)(?: \w+)? be|(?:has|seems|appears) to be|"
    r"(?:comes|turns|works) out (?:to be|to|as))\b"
)
_ALONE = pattern(r"\A\W*+\Z")
_FINAL = pattern(r"\b(?:final|correct|updated|revised)[ _*]*+\Z")
_APT = pattern(r"\b(?:correct|right|best|final|closest|my|most \w+(?: and \w+)?)[ *]++(?:answer )?\Z")
_LABEL = pattern(
    rf"(?:s|\(s\))?{MARKUP}(?:(?:is|\w{{1,12}}\)|in \w+|to (?:the|this) \w+){MARKUP})?(?:[:=→]|[-–—](?=\s))"
)
_PHRASE = pattern(
    rf"['’]s\b|s (?:are|would be)\b"
    rf"|{_ABOUT}(?:, [^.,:\n]{{1,60}},)?[ *,]++(?:(?:then|thus|still|\w+ly) )?{_IS}"
)
_ENDS = pattern(
    r"(?=[*_]*+(?:[.,;!\n]|\Z| (?:because|since|as|here|provided|among|to (?:the|this) (?:q|p))))"
)
_THE_RIGHT = (
    rf"{_IS} (?:indeed |therefore )?(?:the|my|our) [* ]*+"
    r"(?:(?:correct|right|best|final|closest|most \w+) )*+\Z"
)
_BREAK = r"[,;:] |\b(?:so|thus|therefore|hence|that|think|believe) "
# It looks at the end first, which spares most sentences the slow search for the value.
_IS_THE = pattern(
    rf"\A(?=.* {_THE_RIGHT})(?:.*?(?:{_BREAK}))??(?P<value>(?:(?!{_BREAK}).)+?),? (?:which )?{_THE_RIGHT}"
)

# Unless it ends the text, a `####` line with more than a value and a unit is a Markdown heading.
_LONE_VALUE = r"(?:\d[^a-z\n]{0,30}+(?-i:[a-z]{0,12})|[a-z])[^\w\n]{0,3}"
_BOXED = Pattern("boxed", pattern(rf"\s?\{{(?P<value>{_BRACED})\}}|\s?[{{(]|(?= \d)"))
_BOXES = pattern(
    rf"(?:(?:\$|\\\( ?)?(?:\b[a-z] ?= ?)?\\boxed\{{{_BRACED}\}}(?:\$| ?\\\))?(?:,? (?:and|or) |, ?))+"
    r"(?:\$|\\\( ?)?(?:[a-z] ?= ?)?\\b\Z"
)
_JSON = Pattern("json", pattern(r"""["']\s*+:\s*+(?:"(?P<value>(?:[^"\\]|\\.)*+)"|(?=[-\d'\["n]))"""))
_OPTION = (
    _JSON._replace(before=pattern(r"""["'](?:(?:answer|final|correct|selected|best)_)?\Z""")),
    Pattern("option is", _PHRASE, _APT),
    Pattern("option is", _LABEL, _APT),
    Pattern("option is", _LABEL, _ALONE),
    Pattern("is the answer", _ENDS, _IS_THE),
)

_IN_OTHER_LANGUAGES = (
    Pattern("answer:", pattern(rf"(?: finale?)?[*_\]\s]{{0,4}}:|\]|(?<![{LETTER}]) ?(?=\d|[A-Z](?![a-z]))")),
    Pattern(
        "answer is",
        pattern(
            rf"(?: [^.,:\n\d]{{1,40}}?(?<= )|[^\W\d]{{0,4}}? ?){any_of('is')}"
            r"| [-–—] "
        ),
    ),
)

# Under each cue, the first pattern that matches holds.
PATTERNS: dict[str, tuple[Pattern, ...]] = {
    "oxed": (_BOXED,),  # JSON and Python strings turn the `\b` into a backspace.
    "\\fbox": (_BOXED,),
    "<|begin_of_box|>": (Pattern("boxed", pattern(r"(?P<value>[^<]*+)<")),),  # GLM
    "####": (
        Pattern("####", pattern(rf"(?! *\d+[.)] +\S)(?=[-$\\*( ]*+{_LONE_VALUE}\s*?(?:\n|\Z)|.{{1,80}}\Z)")),
    ),
    "answer": (
        Pattern("answer is", pattern(r" is(?= \(?\w)")),  # The commonest, ahead of its general form.
        _JSON,
        Pattern("tag", pattern(r">(?:(?P<value>[^<]*+)</)?"), pattern(r"<(?:final_?)?\Z")),
        Pattern("final answer:", _LABEL, _FINAL),
        Pattern("answer:", _LABEL),
        Pattern("final answer:", pattern(r"[*_}\] ]*+(?=\n)"), pattern(r"\A\W*+(?:\w+f\{)?final \Z")),
        Pattern("answer:", pattern(r"[*_}\] ]*+(?=\n)"), _ALONE),
        Pattern(
            "revised answer",
            pattern(r"(?: from [^\n]{1,30}?)? (?:to|of|as)\b|,"),
            pattern(
                r"\b(?:chang|updat|revis|switch|stand|maintain|keep|stick)[a-z ]{0,12} (?:my|our) (?:\w+ )?\Z"
                r"|\bi agree with [^,]{1,25}\Z"
            ),
        ),
        Pattern("answer is", _PHRASE),
        Pattern("is the answer", _ENDS, _IS_THE),
    ),
    "ans:": (Pattern("answer:", pattern(""), pattern(r"(?<![a-z])\Z")),),
    "final solution": (Pattern("final answer:", _LABEL),),
}
OPTION_PATTERNS = PATTERNS | {"option": _OPTION, "choice": _OPTION}

_OTHER_CUES = words("answer")
_ASCII_CUES = [cue for cue in _OTHER_CUES if cue.isascii()]
_LEAD = pattern(LEAD)


def find_statements(text: str, patterns: dict[str, tuple[Pattern, ...]]) -> Iterator[Statement]:
    """Each statement, last first."""
    for place, cue in islice(_cues(text, patterns), TRIES):
        if statement := _statement(text, place, place + len(cue), patterns.get(cue, _IN_OTHER_LANGUAGES)):
            yield statement


def _cues(text: str, cues: Collection[str]) -> Iterator[tuple[int, str]]:
    """Where each cue stands, last first. `rfind` is many times faster than a regular expression."""
    # Most texts end on their answer, and then only their last lines are searched.
    tail = text.rfind("\n", 0, -8) + 1
    for start, stop in ((tail, len(text)), (0, tail))[: 1 + bool(tail)]:
        part = text[start:stop]
        # An English text has another language's cue near its end, if at all.
        edge = max(0, len(part) - 120) if " the " in part else 0
        end = part[edge:].replace("İ", "I").lower()  # The one letter whose lower case is longer.
        letters = part[:edge].encode("ascii", "replace").lower().decode() + end
        foreign = filter(end.__contains__, _ASCII_CUES if end.isascii() else _OTHER_CUES)
        places = {
            cue: place
            for cue in (*cues, *foreign)
            if cue[0] in letters and (place := letters.rfind(cue)) >= 0
        }
        while places:
            cue = max(places, key=places.__getitem__)
            yield start + (place := places.pop(cue)), cue
            if (place := letters.rfind(cue, 0, place)) >= 0:
                places[cue] = place


def _first_box(text: str, cue: int, value: str) -> int | None:
    """Where a run of boxes starts, such as `\\boxed{1} and \\boxed{2}`, which is one statement."""
    floor = max(0, cue - REACH // 4, text.rfind("\n", 0, cue))
    boxes = "}" in text[max(floor, cue - 24) : cue] and _BOXES.search(text, floor, cue)
    return boxes.start() if boxes and f"{{{value}}}" not in boxes[0] else None


def _statement(text: str, cue: int, end: int, patterns: tuple[Pattern, ...]) -> Statement | None:
    for name, after, before in patterns:
        if not (found := after.match(text, end, end + REACH)):
            continue
        if before:
            start = sentence_start(text, cue)
            if not (leading := before.search(text[start:cue])):
                continue
            if leading.lastgroup:
                first, last = leading.span("value")
                return Statement(name, start + first, start + first, start + last, enclosed=True)
        if (
            found.lastgroup
            and name == "boxed"
            and (opens := _first_box(text, cue, found["value"])) is not None
        ):
            return Statement(name, opens, opens, found.end(), enclosed=True)
        if found.lastgroup:
            return Statement(name, cue, *found.span("value"), enclosed=True)
        value = skip(_LEAD, text, found.end())
        return Statement(name, cue, found.end(), line_end(text, value), enclosed=False)
    return None
