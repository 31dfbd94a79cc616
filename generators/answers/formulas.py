"""The key of a mathematical answer: a number, an expression, a relation, or a collection of them."""

import re
from functools import lru_cache
from itertools import accumulate

from mad_store.generators.answers.languages import LETTER, any_of
from mad_store.generators.answers.markup import A_UNIT, FUNCTION, PART_OF_VALUE
from mad_store.generators.answers.numerals import NUMBER_WORD, number_key, plain_number, rational
from mad_store.generators.answers.prose import pattern

_BASE = r"_\{?\d+\}?| ?\\pmod ?\{?\d+\}?| +\((?:base|mod) \d+\)"
# After a value: degrees, a base, a symbol or any words, and then perhaps a power.
_UNIT = pattern(
    rf"(?:(?<=[\d)}}°!])|(?<=pi))(?: ?°(?: ?[cfk]\b)?|{_BASE}| ?(?-i:[mgML])\b|/(?=[a-z]{{2}}){A_UNIT}[a-z]"
    rf"|(?:[kcm]m|[km]g|ml|ft|lbs?|oz|mph|hrs?|min|st|nd|rd|th)\b| (?-i:[shlNJWVK]\b|a (?=\w\w))"
    rf"| {A_UNIT}[{LETTER}]{{2}}| ?{A_UNIT}(?-i:[\u0400-\u1fff\u3040-\ud7ff]))"
    r"(?:(?<![\d}°])[^\d\\=+*^(){}<>]*+(?:\^\{?-?\d\}?(?:/\w+)?|(?<=m)[23])?)?\Z"
)
_UNIT_OF_WORDS = pattern(
    rf" (?!{PART_OF_VALUE}|half|{NUMBER_WORD})[{LETTER}]{{3,}}\Z|[个個元円원天岁人只次米本]\Z"
)
_AND = rf",? ?(?<![{LETTER}])(?:and|or)\b|(?<=\d) {any_of('and')} (?=-?\d)|[、，和或]"
_PROSE = re.compile(
    rf"(?<![\\{LETTER}])(?!{FUNCTION}+[a-z]?(?![a-z]))(?:[{LETTER}]{{4}}|[{LETTER}]{{2,}} +[{LETTER}])"
)
_DATE_OR_HOUR = re.compile(r"\d+([-/])\d+\1\d+|\d+-\d+|\d\d? ?(?i:[ap]m)")
# What has a value: `a_1`, `f(3)`, `(x, y)`, `|z|` or `m + n`. A sum with x, y or z is a line or a plane.
NAME = pattern(
    r"\\?[a-z][a-z ]*(?:_\{?\w+\}?)?(?:\^\{-1\})?(?:\([a-z, ]+\)|(?<=\b[a-w])\([-\d, ]+\))?"
    r"|\([a-z](?:, ?[a-z])+\)|\| ?[a-z] ?\||[a-w](?: ?\+ ?[a-w])+"
)
_SET_BUILDER = re.compile(r"\\\{ ?[a-z](?: ?= ?\(-oo, oo\))? ?[|:](.+)\\\}")
_ALL_BUT = re.compile(r"[a-z] ?≠([^,≠a-z]+)|\(-oo, oo\) ?(?:\\setminus|\\backslash|-) ?\\\{([^,]+)\\\}")
_VARIABLE = re.compile(rf"(?<![\\a-z])(?!{FUNCTION}|x \d)[a-z]{{1,2}}\b")
_MATRIX = re.compile(r"(-?|[^=,;]*?[\d})*] ?)\\begin\{[pb]?matrix\}(.*[^; ].*)\\end\{[pb]?matrix\}")
_MIXED = re.compile(r"(?<![\w.^])(?<!sqrt )(\d+) ?\\frac\{(\d+)\}\{(\d+)\}")
_LONGEST = 400


class NotMathsError(Exception):
    """The text is no mathematics that we know, or is too large to work out."""


def depths(text: str) -> list[int]:
    """How many brackets are open after each character."""
    return [*accumulate((character in "([{") - (character in ")]}") for character in text)]


def split(text: str, separator: str) -> list[str]:
    """Split outside all brackets."""
    found = [*re.finditer(separator, text)]
    depth = depths(text) if found else []
    edges = [0, *(edge for one in found if not depth[one.start()] for edge in one.span()), len(text)]
    return [text[start:stop].strip() for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def lone_number(text: str) -> str | None:
    """The key of a tidied text that is a plain number, with or without a unit."""
    value = plain_number(text)
    if value is None and (unit := _UNIT.search(text) or _UNIT_OF_WORDS.search(text)):
        value = plain_number(text[: unit.start()].strip())
    return None if value is None else number_key(value)


@lru_cache(maxsize=8192)
def maths_key(text: str) -> str:
    """The key of a tidied text. A list is read as a set of solutions, so its order does not count."""
    if number := lone_number(text):
        return number
    if not text or len(text) > _LONGEST or text.count("±") > 4 or max(depths(text)) > 12:
        raise NotMathsError
    if matrix := _MATRIX.fullmatch(text):
        rows = [
            [maths_key(f"{matrix[1]}({cell})" if matrix[1] else cell.strip()) for cell in row.split("&")]
            for row in matrix[2].split(";")
            if row.strip()
        ]
        if len(rows) == 1 or len(rows[0]) == 1:
            return f"({', '.join(cell for row in rows for cell in row)})"
        return "[" + ", ".join(f"[{', '.join(row)}]" for row in rows) + "]"
    if builder := _SET_BUILDER.fullmatch(text):
        return maths_key(builder[1].strip())
    if hole := _ALL_BUT.fullmatch(text):
        return maths_key("(-oo, {0}) ∪ ({0}, oo)".format(hole[1] or hole[2]))
    if len(items := listed(text)) > 1:
        return _list(items, either=" or " in text)
    if len(sides := split(text, "[=≈]")) > 1:
        return _equation(sides, approximate="≈" in text)
    if len(parts := split(text, "∪")) > 1:
        return _joined(" ∪ ", parts)
    if len(sides := split(text, "[<>≤≥≠]")) > 1:
        return _inequality(sides, "".join(re.findall("[<>≤≥≠]", text)))
    if text[0] in "([{\\" and text[-1] in ")]}" and all(depths(text)[text[0] == "\\" : -1]):
        inner = text.removeprefix("\\")[1:-1].removesuffix("\\").strip()
        if text.startswith(("{", "\\{")):
            return maths_key(inner)
        if text[0] != "\\" and len(items := listed(inner)) > 1:
            keys = ", ".join(map(_member, items))
            vector = len(items) > 2 and keys[0] != "["  # Only two numbers can bound an interval.
            return f"({keys})" if vector else text[0] + keys + text[-1]
    if "±" in text:
        return _joined(", ", [text.replace("±", sign, 1) for sign in "+-"])
    return _expression(text)


def listed(text: str) -> list[str]:
    """The items of a list, or else the text alone."""
    return [text] if "matrix" in text else split(text, f"{_AND}|[;,]")


def _list(items: list[str], *, either: bool) -> str:
    """A point such as `x = 2, y = 3`, the bounds of an interval, or else a set of solutions."""
    named = dict(sides for item in items if len(sides := split(item, "=")) == 2)
    if len({name.partition("_")[0] for name in named}) == len(items) and all(map(NAME.fullmatch, named)):
        return f"({', '.join(maths_key(named[name]) for name in sorted(named))})"
    if not all(re.search("[<>≤≥]", item) for item in items):
        return _joined(", ", items)
    key = _joined(" ∪ " if either else ", ", items)
    between = re.fullmatch(r"\(-oo, ([^,]+), ([^,]+), oo\)", key)
    if between and len({*re.findall("[a-z]", "".join(items))}) == 1:
        low, high = rational(between[2][1:]), rational(between[1][:-1])
        if low is not None and high is not None:
            return f"{between[2]}, {between[1]}" if low < high else _joined(" ∪ ", items)
    return key


def _member(text: str) -> str:
    """A set within a collection keeps its braces."""
    key = maths_key(text)
    return rf"\{{{key}\}}" if text.startswith("\\{") and len(split(key, ",")) > 1 else key


def _joined(joint: str, items: list[str]) -> str:
    keys = [key for item in items for key in split(_member(item), joint)]
    return joint.join(sorted(keys, key=lambda key: (rational(key) is None, rational(key) or 0, key)))


def _equation(sides: list[str], *, approximate: bool) -> str:
    """A name's value, a calculation's result, or else a true equation."""
    if (
        len(sides) > 1
        and NAME.fullmatch(sides[0])
        and not (len(sides[0]) == 2 and sides[0].isalpha() and sides[0].islower())
    ):
        return _equation(sides[1:], approximate=approximate)
    if len(sides) == 1 or approximate:
        return maths_key(sides[0] if len(sides) == 1 or re.search(r"sqrt|pi|frac|/", sides[0]) else sides[-1])
    unknown = any(_VARIABLE.search(side) and not lone_number(side) for side in sides)
    if len(sides) == 2 and unknown and not any(map(_PROSE.search, sides)):
        from mad_store.generators.answers.algebra import relation

        return _number_or(relation(sides[0], "=", sides[1]))
    return next(filter(None, map(lone_number, reversed(sides))), None) or maths_key(sides[-1])


def _inequality(sides: list[str], signs: str) -> str:
    """Bounds on one variable are an interval."""
    if signs[0] in ">≥":
        sides, signs = sides[::-1], signs[::-1].translate(str.maketrans("<>≤≥", "><≥≤"))
    alone = [place for place, side in enumerate(sides) if re.fullmatch("[a-df-z]", side)]
    if len(alone) == 1 and len(sides) == 2:
        sides, signs = (["-oo", *sides], f"<{signs}") if alone == [0] else ([*sides, "oo"], f"{signs}<")
        alone = [1] if "≠" not in signs else []
    if alone == [1] and re.fullmatch("[<≤]{2}", signs):
        return f"{'(['[signs[0] == '≤']}{maths_key(sides[0])}, {maths_key(sides[2])}{')]'[signs[1] == '≤']}"
    if len(sides) > 2:
        raise NotMathsError
    from mad_store.generators.answers.algebra import relation

    return relation(sides[0], signs, sides[1])


def _expression(text: str) -> str:
    if unit := _UNIT.search(text):
        # Lone letters are factors, as in `\pi r^2 h`. A few are units after a number such as `\sqrt2`.
        measured = re.match(r" [mNJWVK]\b", unit[0]) and not _VARIABLE.search(text, 0, unit.start())
        if measured or not re.fullmatch(r"°|(?: ?[a-zA-Z]\b(?:\^\S++)?)+", unit[0]):
            text = text[: unit.start()]
    if re.fullmatch(r"[a-zA-Z]|\([a-zA-Z]\)|-?oo", text):
        return text.strip("()")
    if (
        _PROSE.search(text)
        or _DATE_OR_HOUR.fullmatch(text)
        or not re.search(rf"[\d+*/^\\]|\b{FUNCTION}\b|- |\b\w-\w\b|\A-", text)
    ):
        raise NotMathsError
    from mad_store.generators.answers.algebra import expression

    text = _MIXED.sub(r"(\1+\2/\3)", text)
    return _number_or(expression(re.sub(r"(?<=\d) x (?=\d)", "*", text)))


def _number_or(written: str) -> str:
    return written if (value := rational(written)) is None else number_key(value)
