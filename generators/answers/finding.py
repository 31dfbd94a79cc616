"""Which of a completion's candidates is its answer."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mad_store.generators.answers.kinds import NUMERIC
from mad_store.generators.answers.languages import words
from mad_store.generators.answers.numbers import last_number
from mad_store.generators.answers.numerals import rational
from mad_store.generators.answers.options import Choices, label_of, stated_option
from mad_store.generators.answers.picks import picked_options
from mad_store.generators.answers.prose import Found, Statement, pattern, sentence_end
from mad_store.generators.answers.reasoning import masked
from mad_store.generators.answers.stance import own_words, stance
from mad_store.generators.answers.statements import OPTION_PATTERNS, PATTERNS, find_statements
from mad_store.generators.answers.values import short_answer, stated_value

_CLOSING_LABEL = re.compile(r"(?:\n|[.:!?][*)]* )[ *]*\(([A-Za-z])\)[*.]*\Z")
_HEADINGS = words("question", "Question", "Q", "Problem", "Human", "User")
_WORD = "|".join(_HEADINGS)
_HEADING = rf"(?:(?P<plain>(?:{_WORD}) ?:|\[Question\])|[*# ]*+(?:{_WORD})(?: \d+)?\**+[:\n])"
_NEW_QUESTION = re.compile(rf"\n(?=[*# ]{{0,8}}+[{''.join(word[0] for word in _HEADINGS)}\[]){_HEADING}")
_OPENS_WITH_ONE = pattern(rf"\s*{_HEADING}", cased=True)


class Reading(NamedTuple):
    answer: str | None
    how: str | None
    span: tuple[int, int] | None
    """Where in the completion the answer stands."""


def parse(completion: str, kind: str, choices: Choices, *, cut_off: bool, has_gold: bool = True) -> Reading:
    """The answer that a turn ends on. With no gold to tell its kind, a text problem may be a numeric one."""
    offset, text = masked("" if kind == "essay" else completion)
    kind = "math" if kind == "text" and not has_gold else kind
    for part, cut in _turns(text, cut_off=cut_off):
        for own in own_words(part):
            for how, found in _readings(own, kind, choices, cut_off=cut):
                if found and found.answer:
                    return Reading(
                        found.answer, found.how or how, (offset + found.start, offset + found.stop)
                    )
                if found:
                    return Reading(None, None, None)
    return Reading(None, None, None)


def _turns(text: str, *, cut_off: bool) -> list[tuple[str, bool]]:
    """What may be the turn itself, likeliest first, and whether each counts as cut off.

    A model that goes on to ask itself a new question had finished, unless it asks and answers throughout.
    """
    asks = _NEW_QUESTION.search(text.replace(".Human:", "\nHuman:") if "H" in text else text)
    if not asks or _OPENS_WITH_ONE.match(text) or (before := text[: asks.start()].rstrip()).endswith(":"):
        return [(text, cut_off)]
    # `**Problem:**` may only restate the problem. What stands before it gets no fallback, as if it were cut.
    return [(before, False) if asks["plain"] else (before + "\n.", True), (text, cut_off)]


def _readings(text: str, kind: str, choices: Choices, *, cut_off: bool) -> Iterator[tuple[str, Found | None]]:
    """Candidates by precedence: the writer's own statements, then the fallback, then indirect statements."""
    closing = kind == "choice" and _CLOSING_LABEL.search(text, max(0, len(text) - 20))
    if closing and not cut_off and (label := label_of(closing[1], choices)):
        yield "closing label", Found(label, *closing.span(1))
    ignored: set[int] = set()
    indirect = None
    for statement in find_statements(text, OPTION_PATTERNS if kind == "choice" else PATTERNS):
        if found := stated(text, statement, kind, choices, cut_off=cut_off):
            held = stance(text, statement.cue, found.stop)
            if held == "own" and found.how != "sentence":
                yield statement.how, found
            ignored.update(range(found.start, min(found.stop, found.start + 80)))
            indirect = indirect or (None if held == "denied" else found)
    if not cut_off:
        yield from _fallbacks(text, kind, choices, indirect, ignored)
    if kind == "choice" and not choices:  # Only the gold says that a letter is due, so a short value counts.
        for how, found in _readings(text, "text", None, cut_off=cut_off):
            yield how, found if found and len(re.findall(r"\w\w+", found.answer or "")) < 5 else None


def _fallbacks(
    text: str, kind: str, choices: Choices, indirect: Found | None, ignored: set[int]
) -> Iterator[tuple[str, Found | None]]:
    if kind == "choice" and not (indirect and indirect.how):
        yield from picked_options(text, choices, ignored)
    elif kind in NUMERIC:
        last = last_number(text, ignored)
        if not indirect or (last and last.start > sentence_end(text, indirect.stop, len(text))):
            yield "last number", last
    yield "indirect", indirect
    if kind != "choice" and not ignored:
        alone = short_answer(text, kind)
        yield "alone", alone if kind != "number" or (alone and rational(alone.answer) is not None) else None


def stated(text: str, statement: Statement, kind: str, choices: Choices, *, cut_off: bool) -> Found | None:
    if kind == "choice":
        return stated_option(text, statement, choices, cut_off=cut_off)
    return stated_value(text, statement, kind, cut_off=cut_off)
