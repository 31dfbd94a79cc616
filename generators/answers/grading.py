"""Whether an answer meets a gold. Votes compare keys alone; a grade has some leeway."""

import re
from fractions import Fraction

from mad_store.generators.answers.finding import parse
from mad_store.generators.answers.golds import canonical
from mad_store.generators.answers.kinds import BUILT_IN
from mad_store.generators.answers.numerals import rational
from mad_store.schemas.events import ProblemPosed

Graded = tuple[str | None, bool | None, str | None]
"""A turn's `answer`, `correct` and `how`."""

_SPACE = re.compile(r"(?<!\d) | (?!\d)")  # `3 4` is not `34`.
_TIME = re.compile(r"(\d\d?)(?::(\d\d))?([ap]m)?")


def read(completion: str, problem: ProblemPosed, *, cut_off: bool) -> Graded:
    answer, how, _ = parse(
        completion, problem.kind, problem.choices, cut_off=cut_off, has_gold=problem.gold is not None
    )
    return answer, grade(answer, problem), how


def grade(answer: str | None, problem: ProblemPosed) -> bool | None:
    """Whether an answer meets the gold, or another that the source accepts."""
    correct = is_correct(answer, problem.gold, problem.kind)
    if correct is False and problem.also:
        keys = (canonical(other, problem.kind, problem.choices) for other in problem.also)
        return any(is_correct(answer, key, problem.kind) for key in keys)
    return correct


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
