"""Plain numbers as people write them, and their exact values. Most answers need nothing more."""

import re
from decimal import Context, Decimal, Inexact
from fractions import Fraction

from mad_store.generators.answers.languages import LANGUAGES, LETTER, any_of, thousands_marks
from mad_store.generators.answers.prose import REACH, pattern

DIGITS = 1000
"""A value with more digits is not worked out."""

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred "
    "thousand lakh million crore billion trillion"
)
_VALUES = (*range(20), *range(20, 101, 10), *(10**power for power in (3, 5, 6, 7, 9, 12)))
_ENGLISH = dict(zip(_SMALL.split(), _VALUES, strict=True))
_WORDS = _ENGLISH | {word: int(value) for one in LANGUAGES for word, value in one.get("numbers", {}).items()}
# The 千 of 千克 and 千米 is "kilo".
NUMBER_WORD = rf"{any_of('numbers', *_ENGLISH)}(?!(?<=千)[克米瓦卡])"
MINUS = rf"(?i:(?<![{LETTER}]){any_of('minus', 'minus', 'negative')})"

_ORDINALS = "half third fourth fifth sixth seventh eighth ninth tenth hundredth thousandth quarter halve"
_DENOMINATORS = dict(zip(_ORDINALS.split(), (*range(2, 11), 100, 1000, 4, 2), strict=True))
# `3 quarters` and `eight quarters` are coins, and `twenty third` is a place.
PARTS = rf"(?:(?<=one[ -])|(?=\w+s\b))(?!(?<!one[ -])(?<!three[ -])quarter)(?:{'|'.join(_DENOMINATORS)})s?"
"""The denominator of a fraction in words."""
_FRACTION_IN_WORDS = pattern(rf"(?:(.+) and )?(\w+)[ -]({PARTS})")

_IN_GROUPS = (
    r"[1-9]\d{0,2}(?:(?:,|\{,\}|,\\! ?|\\[, ]|['’ \xa0\u2009\u202f])\d{3}(?!\d))++"
    r"|[1-9]\d{0,2}(?:(?:\.\d{3}(?!\d)){2,}+|\.\d{3}(?=,\d))|[1-9]\d?(?:,\d\d(?!\d)){1,4}+,\d{3}(?!\d)"
)
DECIMAL = rf"(?:{_IN_GROUPS}|\d++)(?:\.\d++)?|(?<![\w.])\.\d++"
_SPELT = pattern(rf"{NUMBER_WORD}|{DECIMAL}")
_IN_WORDS = pattern(rf"(?:(?:(?:{DECIMAL}) ?)?{NUMBER_WORD}(?:[ -](?:and )?)?){{1,20}}+(?:{DECIMAL})?")
_PLAIN = pattern(
    rf"(?P<sign>[-+]?) ?(?:(?:(?P<whole>\d++)(?: and | ?))??(?:\\frac ?\{{ ?(?P<top>-?(?:{DECIMAL})) ?\}}"
    rf"\{{ ?(?P<under>{DECIMAL}) ?\}}|(?<!\d)(?P<over>{DECIMAL}) ?/ ?(?P<by>{DECIMAL}))"
    rf"|(?P<value>{DECIMAL})(?:(?:e| ?[x*] ?10\^[{{(]?)(?P<power>[-+]?\d{{1,3}})[}})]?)?)"
)
_EXACT = Context(prec=4 * DIGITS, traps=[Inexact])


def number_key(value: Fraction) -> str:
    """The shortest decimal form if there is one, else the fraction in its lowest terms."""
    if pow(10, 4 * DIGITS, value.denominator):
        return str(value)
    return f"{_EXACT.divide(value.numerator, value.denominator).normalize(_EXACT):f}"


def rational(key: str | None) -> Fraction | None:
    """The value of a key that is a plain number."""
    return Fraction(key) if key and re.fullmatch(r"-?[0-9]+(\.[0-9]+|/[1-9][0-9]*)?", key) else None


def decimal(written: str) -> Fraction:
    return Fraction(Decimal(re.sub(r"[^-\d.]" if written.count(".") < 2 else r"[^-\d]", "", written)))


def plain_number(text: str) -> Fraction | None:
    """The value of a decimal, a fraction, a mixed number, `3.2 x 10^4`, `1.5 million` or `三十五`."""
    if found := _PLAIN.fullmatch(text):
        if found["value"]:
            value = decimal(found["value"]) * Fraction(10) ** int(found["power"] or 0)
        elif under := decimal(found["under"] or found["by"]):
            value = int(found["whole"] or 0) + decimal(found["top"] or found["over"]) / under
        else:
            return None
        return -value if found["sign"] == "-" else value
    if (found := _FRACTION_IN_WORDS.fullmatch(text)) and (top := plain_number(found[2])):
        whole = plain_number(found[1] or "0")
        part = top / _DENOMINATORS[found[3].lower().removesuffix("s")]
        return None if whole is None or whole < 0 else whole + part
    if not _IN_WORDS.fullmatch(text.removeprefix("-")):
        return None
    parts: list[Fraction] = []
    for word in _SPELT.findall(text.lower()):
        value = Fraction(_WORDS[word]) if word in _WORDS else decimal(word)
        if word in _WORDS and (value >= 100 or word == "十"):  # It multiplies the smaller parts before it.
            larger = [part for part in parts if part > value and part.denominator == 1 and len(parts) > 1]
            parts, value = larger, (sum(parts) - sum(larger) or 1) * value
        elif parts and parts[-1] % 10:  # `one two` is no sum.
            return None
        parts.append(value)
    return sum(parts, Fraction()) * (-1 if text.startswith("-") else 1)


_MARKED = re.compile(r"(?<![\d.,])(\d+(?:[. \xa0\u202f]\d{3})*)(,|\{,\}|\.)(\d+)(?![.,]?\d)")


def with_decimal_points(text: str, start: int, stop: int) -> str:
    """A stretch of a text, with `2,5` and `70.000` respelt as the language around them means them."""

    def respelt(found: re.Match[str]) -> str:
        whole, mark, rest = found[1], found[2].strip("{}"), found[3]
        groups = len(rest) == 3 and len(whole) <= 3 and whole != "0"
        if mark == "." and not groups:
            return found[0]
        if marks := thousands_marks(text[max(0, start - REACH) : stop + 80]):
            groups = groups and (mark in marks or rest.endswith("0"))
        elif len(rest) == 3 or not ("." in whole or found[2] == "{,}"):
            return found[0]
        return re.sub(r"\D", "", whole) + ("" if groups else ".") + rest

    return _MARKED.sub(respelt, text[start:stop])
