"""What a key leaves out: the name, base, unit and direction of a value.

`x = 5`, `5 cm` and `5` have one key, so that they vote together. An answer may say less than its gold, or
more, but it is wrong if it says otherwise: `y = 5` for `x = 5`, or `5 m` for `5 cm`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from mad_store.generators.answers.formulas import NAME, listed, split
from mad_store.generators.answers.kinds import meaning
from mad_store.generators.answers.markup import FUNCTION, tidied
from mad_store.generators.answers.prose import line_end, pattern

Unit = tuple[str, int]
"""A unit and its power."""
Qualifiers = dict[str, Sequence[Any]]

# Each unit's spellings, up to a semicolon. Words that are not here, such as `eggs`, contradict nothing.
_SPELLINGS = (
    "m met(?:er|re)s?; cm centimet(?:er|re)s?; mm millimet(?:er|re)s?; km kilomet(?:er|re)s?; "
    "dm decimet(?:er|re)s?; nm nanomet(?:er|re)s?; "
    r"inch inches in(?=[.^²³}]|\s*\Z); ft foot feet; yd yards?; mi miles?; "
    "g grams?; mg milligrams?; kg kilo(?:gram)?s?; oz ounces?; ton tons tonnes?; lb lbs pounds? £; "
    "l lit(?:er|re)s?; ml millilit(?:er|re)s?; gal gallons?; mol moles?; "
    "ms milliseconds?; s secs? seconds?; min mins minutes?; h hrs? hours?; "
    "day days; week weeks; month months; year years yrs?; "
    r"degree degrees deg ° \^\{?\\circ; c; f; rad radians?; % per\s?cent; "
    "n newtons?; j joules?; kj kilojoules?; w watts?; kw kilowatts?; v volts?; "
    r"usd dollars? \\\$ \$(?=\d[^$]*\Z); cent cents ¢; eur euros? €"
)
_UNITS = _SPELLINGS.split("; ")
_UNIT = "|".join(f"({unit.replace(' ', '|')})" for unit in _UNITS)
_DERIVED = {
    "ml": {"cm": 3},
    "l": {"dm": 3},
    "n": {"kg": 1, "m": 1, "s": -2},
    "j": {"kg": 1, "m": 2, "s": -2},
    "w": {"kg": 1, "m": 2, "s": -3},
}
# A direction contradicts only another of its group: `$20 left` says nothing against `$20 profit`.
_DIRECTIONS = {
    group: pattern(rf"[^,.;]{{0,24}}?(?<!\\)\b({group})\b")
    for group in (
        *("north|south|east|west", "left|right", "increase|decrease", "profit|loss"),
        "(?:counter-?|anti-?)?clockwise",
    )
}
_POWERS = {"": 1, "square": 2, "sq": 2, "cubic": 3, "squared": 2, "cubed": 3}
_BETWEEN = r"(?:[ ~*{}]|\\[,;: )]|\\?\$(?!\d)|\\(?:text|mathrm|mbox)|\\(?=%)|(?P<per>/|per\b))*?"
_NEXT_UNIT = pattern(
    rf"{_BETWEEN}(?P<before>square|sq|cubic)?[.-]? ?(?!(?-i:M\b))(?:{_UNIT})"  # `M` is molar, or a million.
    r"(?!(?<=[a-z])(?:[a-z']|\.[a-z]))"
    r"(?:(?:(?:[}$]|\\\()*\^\{?|<sup>|(?=[⁻²³23])| (?=[sc]))(?P<after>[-−]?\d|⁻?[¹²³]|squared|cubed))?"
)
_QUANTITY = pattern(r"(?=(?:\\?\$|[€£])\d)|(?:\d|\\pi|π)(?![\d.,]*\d)")
_COMPOUNDS = {"mph": "mi/h", "kph": "km/h", "kmph": "km/h", "celsius": "c", "fahrenheit": "f"}
_BASE = pattern(r"(?:\d\}?_[{(]?|\bbase[ }-]*|mod[ {}]*)(\d+)")
_HAS_VARIABLE = re.compile(r"\b[a-z]\b")
_LEADING = re.compile(r"(?:(?<![^$(\n])|(?<=[a-z,:.] ))([A-Za-z](?:_\{?\w\}?)? ?= ?)(?:\\boxed\{|[$* ])*\Z")


def contradicts(text: str, span: tuple[int, int], gold: str) -> bool:
    """Whether the answer that stands at this place in a text is qualified otherwise than the gold."""
    start, stop = span
    named = _LEADING.search(text, max(0, start - 24), start)
    currency = re.search(r"(?:\\?\$|[€£])?\Z", text[max(0, start - 2) : start])
    value = text[start:stop]
    said = _names((named[1] if named else "") + value) | _measures(
        (currency[0] if currency else "") + value.rpartition("=")[2], text[stop : line_end(text, stop)]
    )
    return any(_differ(aspect, asked, said[aspect]) for aspect, asked in qualifiers(gold).items())


def _differ(aspect: str, asked: Sequence[Any], said: Sequence[Any]) -> bool:
    if aspect == "units":  # `$18 per day` says more than `$18`, and `N m` the same as `J`.
        return not ({*asked} <= {*said} or {*said} <= {*asked} or _basic(asked) == _basic(said))
    if aspect == "variables" and all(len(name) == 1 for name in (*asked, *said)):
        # The writer may call the unknown `n`, but `x = 5` and `y = 5` are two lines.
        return len(names := {*asked, *said}) > 1 and names <= {*"xyz"}
    return any(one != other for one, other in zip(asked, said, strict=False))


def _basic(units: Sequence[Unit]) -> set[Unit]:
    powers = Counter[str]()
    for unit, power in units:
        powers.update({part: power * own for part, own in _DERIVED.get(unit, {unit: 1}).items()})
    return {(unit, power) for unit, power in powers.items() if power}


@lru_cache(maxsize=1024)
def qualifiers(gold: str) -> Qualifiers:
    """Empty for most golds, and then no answer needs a second look."""
    if gold.isdigit():
        return {}
    found = _names(gold) | _measures(gold.rpartition("=")[2], "")
    if _HAS_VARIABLE.search(meaning(gold) or ""):  # The letters of `2n + 3m` are no units.
        del found["units"]
    return {aspect: values for aspect, values in found.items() if values}


def _names(value: str) -> Qualifiers:
    """`y = 2x` and `f(x) = 2x` agree, as do `x` and `x_1`. A word such as `Total` is only a label."""
    items = [sides for item in listed(tidied(value)) if len(sides := split(item, "[=≈<>≤≥≠]")) > 1]
    names = {
        _spelt(side)
        for sides in items
        for side in (sides[:1] if "=" in value else sides)
        if NAME.fullmatch(side) and not re.search(rf"(?<![\\a-zA-Z])(?!{FUNCTION})[A-Za-z][a-z]{{2}}", side)
    }
    functions = {name for name in names if re.search(r"[^(]\([a-z,]+\)", name)}
    variables = sorted({name.partition("_")[0].lower() for name in names - functions})
    return {
        "variables": [",".join(variables).strip("()")] if variables else [],
        "functions": sorted(name.partition("(")[0] for name in functions),
        "subscript": re.findall(r"_(\d+)\Z", min(names)) if len(names) == 1 else [],
    }


def _spelt(name: str) -> str:
    """One spelling for `a + b` and `b + a`, and for the segments `AB` and `BA`."""
    name = "".join(sorted(name)) if re.fullmatch("[A-Z]{2}", name) else re.sub(r"[ {}]", "", name)
    return "+".join(sorted(name.split("+")))


def _measures(value: str, after: str) -> Qualifiers:
    """The base, units and direction of a value, which the words after it may give."""
    text = re.sub(
        rf"(?i)(?:{'|'.join(_COMPOUNDS)})\b", lambda found: _COMPOUNDS[found[0].lower()], value + after
    )
    starts = [found.end() for found in _QUANTITY.finditer(text) if found.start() < len(value)]
    base = _BASE.search(text, 0, len(value) + 16)
    directions = {
        group: [
            re.sub("anti-?|counter-", "counter", found[1].lower())
            for start in starts
            if (found := direction.match(text, start))
        ][:1]
        for group, direction in _DIRECTIONS.items()
    }
    return {
        **directions,
        "base": [base[1]] if base else [],
        "units": [*{unit for start in starts for unit in _units(text, start)}],
    }


def _units(text: str, start: int) -> Iterable[Unit]:
    found, powers, sign = _NEXT_UNIT.match(text, start), Counter[str](), 1
    if found and found["per"] and text[start - 1].isdigit():
        return ()  # `18 per day` does not say of what.
    while found:
        line = next(place for place, spelt in enumerate(found.groups()[2:]) if spelt)
        power = normalize("NFKC", found["before"] or found["after"] or "").lower().replace("−", "-")
        sign = -1 if found["per"] else sign
        powers[_UNITS[line].partition(" ")[0]] += sign * (_POWERS.get(power) or int(power))
        found = _NEXT_UNIT.match(text, found.end())
    return powers.items()
