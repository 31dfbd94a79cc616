"""Whether an answer meets a gold. Votes compare keys alone; a grade has more leeway, and asks more."""

import re
from fractions import Fraction

from mad_store.generators.answers.finding import parse
from mad_store.generators.answers.golds import canonical
from mad_store.generators.answers.kinds import BUILT_IN, meaning
from mad_store.generators.answers.numerals import rational
from mad_store.generators.answers.qualifiers import contradicts, qualifiers
from mad_store.schemas.events import ProblemPosed

Graded = tuple[str | None, bool | None, str | None]
"""A turn's `answer`, `correct` and `how`."""

_SPACE = re.compile(r"(?<!\d) | (?!\d)")  # `3 4` is not `34`.
_TIME = re.compile(r"(\d\d?)(?::(\d\d))?([ap]m)?")


def read(completion: str, problem: ProblemPosed, *, cut_off: bool) -> Graded:
    answer, how, _ = parse(
        completion, problem.kind, problem.choices, cut_off=cut_off, has_gold=problem.gold is not None
    )
    return answer, grade(answer, problem, completion), how


def grade(answer: str | None, problem: ProblemPosed, text: str) -> bool | None:
    """Whether the answer that was found in a text meets the gold, or another that the source accepts."""
    correct = _meets(answer, problem.gold, problem.gold_text, problem.kind, text)
    if correct is False and problem.also:
        keys = {other: canonical(other, problem.kind, problem.choices) for other in problem.also}
        return any(_meets(answer, key, other, problem.kind, text) for other, key in keys.items())
    return correct


def _meets(answer: str | None, gold: str | None, written: str | None, kind: str, text: str) -> bool | None:
    correct = is_correct(answer, gold, kind)
    if not (correct and written and BUILT_IN.get(kind) is meaning and qualifiers(written)):
        return correct
    readings = (parse(text, "math", None, cut_off=cut_off) for cut_off in (False, True))
    span = next((reading.span for reading in readings if reading.answer == answer), None)
    return not (span and contradicts(text, span, written))


def is_correct(answer: str | None, gold: str | None, kind: str) -> bool | None:
    """Compare two keys. None without a gold; False without an answer."""
    if gold is None or answer is None or answer == gold:
        return None if gold is None else answer == gold
    if kind not in BUILT_IN or (answer.isdigit() and gold.isdigit()):
        return False
    answer, gold = _SPACE.sub("", answer), _SPACE.sub("", gold)
    if answer == gold or kind == "exact":
        return answer == gold
    return _rounds(answer, gold) or _rounds(gold, answer) or _same_time(answer, gold)


def _rounds(key: str, other: str) -> bool:
    """Whether a key is a decimal of four or more significant digits that stands for the other's value."""
    if "." not in key or len(key.replace(".", "").lstrip("-0")) < 4:
        return False
    near, value, places = rational(key), rational(other), len(key.partition(".")[2])
    return bool(near and value and abs(near - value) <= max(Fraction(1, 2 * 10**places), abs(value) / 10**6))


def _same_time(answer: str, gold: str) -> bool:
    """`4:30pm` is `16:30`, and `4:30` may be either half of the day."""
    one, other = _TIME.fullmatch(answer), _TIME.fullmatch(gold)
    if not (one and other) or (one[2] or "00") != (other[2] or "00"):
        return False
    if not (one[3] or other[3]):
        return int(one[1]) == int(other[1])
    return not _hours(one).isdisjoint(_hours(other))


def _hours(time: re.Match[str]) -> set[int]:
    hour = int(time[1])
    if not 1 <= hour <= 12:
        return {hour}
    return {hour % 12 + shift for half, shift in (("am", 0), ("pm", 12)) if time[3] in (half, None)}
