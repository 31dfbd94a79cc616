"""The number that a sentence or a whole text ends on, where no answer is stated."""

import re
from collections.abc import Container

from mad_store.generators.answers.extents import formula_around
from mad_store.generators.answers.kinds import is_maths, meaning
from mad_store.generators.answers.languages import any_of
from mad_store.generators.answers.numerals import DECIMAL, with_decimal_points
from mad_store.generators.answers.prose import REACH, TRIES, Found, pattern

PREPOSITION = r"(?:after|before|in|for|over|per|each|every|on|from|than|with|at|by|all|the|those|these)"
LAST_DIGIT = re.compile(r"(?s:.*)[0-9¼-¾⅐-⅞]")

# A dash after a digit, a word or a bracket subtracts or joins.
_MINUS = r"(?<![\w)\]%-])(?:[-−–]|negative )(?:\\?[$€£¥₹]){0,2}"
_NUMBER = re.compile(rf"(?=[-−–\d.n¼-¾⅐-⅞])(?:(?:{_MINUS})?(?<!\d)(?:{DECIMAL})|[¼-¾⅐-⅞])")
_CIRCUMSTANCE = pattern(rf"(?:\b{PREPOSITION} \$?|[a-z*] \([^()]*)\Z")
_ASIDE_BEFORE = re.compile(
    r"(?:\b(?:agents?|steps?|rounds?|solutions?|responses?) #?(?:\d{1,2}(?:,|,? and|,? or| &) )*"
    rf"|\b{any_of('not', 'not')}[ $*\\(]*|(?:[ckm]m|\bm|ft|in|[a-z]{{3}}s|[mts]\}})\^\{{?|[a-z]_\{{?"
    r"|confidence[ a-z]{0,9}\([^)\n]{0,20}"
    r"|(?:confidence|certainty)(?:[ _](?:score|level|rating|in)\b[^\n:=]{0,70}?| ?\([^)\n]{0,30}\))?"
    r"""[*"]*(?: is| of| ?[:=>])?[\s*"(~]*(?:[\d.]+ ?(?:/|out of) ?)?)\Z"""
)
_ASIDE_HINT = re.compile(r"agent|step|round|solution|response|not|nicht|pas|не|不|[\^_]|confidence|certainty")
_HEDGE = re.compile(r" (?<![-+*/^] )\$?(\d+) or (?:maybe |perhaps )?\$?(?!\1\b)\d+(?![%/\d]|\.\d).{,2}\Z")
_STEP_NUMBER = re.compile(r"(?<=\n)\d\d?[.)] \**[A-Z]")
_ASIDE_AFTER = pattern(r" ?\\?% (?:confiden|certain|sure)(?!ce (?:interval|level))")


def _aside(text: str, match: re.Match[str]) -> bool:
    """Whether a number only counts agents or steps, is denied, is a unit's power, or states confidence."""
    before = text[max(0, match.start() - 100) : match.start()].lower()
    asides = _ASIDE_HINT.search(before) and _ASIDE_BEFORE.search(before)
    return bool(asides or _STEP_NUMBER.match(text, match.start()) or _ASIDE_AFTER.match(text, match.end()))


def _whole(text: str, number: re.Match[str]) -> Found:
    """A number, or the whole value of which it is a part, such as `2\\sqrt{3}` or `4:30`."""
    if span := formula_around(text, *number.span()):
        written = with_decimal_points(text, *span)
        if is_maths(written) or re.match(r"\d+:\d", written):
            return Found(meaning(written), *span)
    written = number[0] if number[0].isdigit() else with_decimal_points(text, *number.span())
    return Found(meaning(written), *number.span())


def sentence_number(text: str, start: int, stop: int) -> Found | None:
    """Of a sentence's numbers: one in bold, else one that is no circumstance, else money, else the last."""

    def rank(match: re.Match[str]) -> tuple[bool, bool, bool, int]:
        before = text[max(start, match.start() - 40) : match.start()]
        bold = before.rstrip("\\$").endswith("**") and before.count("**") % 2 == 1
        return bold, not _CIRCUMSTANCE.search(before), before.endswith("$"), match.start()

    start = max(start, text.rfind("=", start, stop))
    matches = [match for match in [*_NUMBER.finditer(text, start, stop)][-8:] if not _aside(text, match)]
    return _whole(text, max(matches, key=rank)) if matches else None


def last_number(text: str, ignored: Container[int], *, tries: int = TRIES) -> Found | None:
    """The last number that is no aside and starts at none of the `ignored` places."""
    end = len(text)
    for _ in range(tries):
        if not (digit := LAST_DIGIT.match(text, 0, end)):
            break
        # Start at a word's edge, and early enough for `1 250 000`.
        floor = max(0, digit.end() - REACH)
        start = max(floor, text.rfind(" ", floor, max(0, digit.end() - 24)))
        *_, match = None, *_NUMBER.finditer(text, start, digit.end())
        if match is None or len(match[0]) >= REACH:
            return None
        if match.start() not in ignored and not _aside(text, match):
            hedged = match[0].isdigit() and _HEDGE.search(text, max(0, match.start() - 30), match.end() + 2)
            return Found(None, *match.span()) if hedged else _whole(text, match)
        end = match.start()
    return None
