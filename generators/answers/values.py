"""The open answer that a statement gives: a formula, or else a phrase."""

import re

from mad_store.generators.answers.extents import AND, LATEX, OR, UNDONE, formula_end
from mad_store.generators.answers.formulas import split
from mad_store.generators.answers.kinds import KINDS, NUMERIC, is_maths, meaning
from mad_store.generators.answers.languages import any_of
from mad_store.generators.answers.markup import PART_OF_VALUE, PRODUCT
from mad_store.generators.answers.numbers import LAST_DIGIT, PREPOSITION, last_number, sentence_number
from mad_store.generators.answers.numerals import NUMBER_WORD, rational, with_decimal_points
from mad_store.generators.answers.prose import (
    FILLER,
    NO_ANSWER,
    REACH,
    Found,
    Statement,
    line_end,
    pattern,
    sentence_end,
    skip,
)
from mad_store.generators.answers.stance import stance

_WHOLE_NUMBER = re.compile(r"[ *]*+(?:\\?\$)?([1-9][0-9]{0,20}+)[$*]*+\.?[ *]*")
# Brackets and `>` are left where they may be the answer.
_GAP = (
    r"(?:[\s:•→⇒☀-➿\ufe0f🌀-🫿]|```[a-z]*+\n|(?<=\n)[->#]++ (?![>)\]}])|(?:\*\*|\$\$|\\\[)(?=\s)"
    r"|[-–—] (?!\\)|\}(?= ?[\w\\$]))"
)
_BEFORE = pattern(rf"(?:(?<=:)[*_}}]++)?{_GAP}{{0,200}}+(?:{FILLER}{_GAP}{{0,20}}+){{0,5}}+")
_SET_OFF = re.compile(
    rf"{LATEX}|\*\*(.+?)\*\*|\"(.+?)\"|“(.+?)”|'(.+?)'(?!\w)|`(.+?)`"
    r"|[\[\](){}<> ]+(?=\.?(?:\n|\Z))|[A-H](?=\. [A-Z]\w)"
)
_JOINED = re.compile(rf"(?:{OR}|{AND})[*\"“'`$\\]| ?[-+=] ?[\d$]| {NUMBER_WORD}")
# `5!` is a factorial, and `18!` a cheer.
_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:St|Dr|Mr|Ms|Mt|vs|Rs))(?<!\bMrs)(?:[.?]|(?<!\W\d)!)[*_\"')]{0,3}(?:\s|\Z)|[。।]"
    r"|,? (?:because|since)\b|; (?=[a-z]{2})| [-–—] (?=[A-Za-z]{2})|</|<\||, (?:which|as|not|but)\b"
)
_CLAUSE = r" (?-i:I|s?he|it|they|we|you|there|this|that|the|an?|because|since)\b"
_END_OF_PHRASE = pattern(
    rf" \(|(?:(?<=\byes)|(?<=\bno)|(?<=\btrue)|(?<=\bfalse))(?:[,}}]|{_CLAUSE})|です|입니다| है"
)
_BETWEEN = "hours?|h|minutes?|min|feet|foot|ft|pounds?|years?|to|out of|choose|mod|times|plus|minus"
_GOES_ON = pattern(
    rf" ?{PART_OF_VALUE}| (?:{_BETWEEN})(?: and)? \d+(?: [a-z]+)?\W*\Z"
    r"| (?:over|divided by|root|remainder) \d+\W*\Z| and a half\b"
)
# `5 (or 6)` and `5 eggs or 6 eggs` hedge, and `120 minutes or 2 hours` does not.
_OTHERWISE = re.compile(
    r"(?P<unit> [a-z]+)?,? \(?or (?:maybe |possibly |perhaps )?(?P<value>\$?\d[\d.,/]*%?)"
    r"(?(unit)(?P=unit)|\))"
)
_MORE_MATHS = re.compile(rf"[^=]*?[:{{^][^=]*\Z|; ?-?\d| ?d[a-z]\b| {PRODUCT}")
_LIST_ITEM = re.compile(r"(?s:[^\d]*)\n[*# ]*+1[.)]\**+ +\**[A-Za-z]")
_PLACEHOLDER = pattern(
    r"[\W_]*+(?:this|that|it|which|what|null|(?:your |final )?(?:answer|letter|number)|(?-i:X))[\W_]*"
    r"|<\w.*>|\[[a-z _]{2,}\]|\W*\(x\)\W*|[_.…?* ]*"
)
# After `Answer:` these may be the answer itself, as `not guilty` is.
_REMARK = pattern(
    r"[*_]*(?:not|based|as (?:follows|\w+ed|above|before)|the (?:same|following)|here|given|below|above|in"
    r"|(?:in)?(?:correct|consistent)|right|wrong|reasonable|accurate|confirmed|verified|unchanged|clear"
    r"|\w+ed (?:to|by|as|in))\b"
)


def stated_value(text: str, statement: Statement, kind: str, *, cut_off: bool) -> Found | None:
    """The value that a statement starts with, or else the number in its sentence."""
    by_meaning = KINDS.get(kind, meaning) is meaning
    plain = by_meaning and _WHOLE_NUMBER.fullmatch(text, statement.start, statement.stop)
    if plain and (statement.enclosed or not cut_off):  # Most answers end here.
        return Found(plain[1], *plain.span(1))
    if by_meaning and _LIST_ITEM.match(text, statement.start, skip(_BEFORE, text, statement.start) + 9):
        return None
    statement = _clause(text, statement)
    _, _, start, stop, enclosed = statement
    if start >= stop or _PLACEHOLDER.fullmatch(text, start, stop):
        return None
    # `undefined` alone may be a problem's answer.
    declines = kind in NUMERIC and NO_ANSWER.match(text, start) and not text[start:stop].isalpha()
    if declines or stop - start >= REACH:
        return Found(None, start, stop)
    end = formula_end(text, start, stop, boxed=statement.how == "boxed") if by_meaning else None
    if cut_off and stop == len(text) and not enclosed and not (end and re.search("[a-z]{2}", text[end:])):
        return None  # It might have gone on.
    if statement.how == "is the answer" and kind == "number" and end != stop:
        return sentence_number(text, start, stop)
    if end and (_GOES_ON.match(text, end, stop) or (enclosed and _MORE_MATHS.match(text, end, stop))):
        end = stop
    return _formula(text, statement, end) if end else _phrase(text, statement, kind, cut_off=cut_off)


def _clause(text: str, statement: Statement) -> Statement:
    """The statement without the words that lead in, and ending with its quotes or its clause."""
    start = skip(_BEFORE, text, statement.start)
    if statement.enclosed:
        return statement._replace(start=start)
    stop = line_end(text, start)
    set_off = _SET_OFF.match(text, start, stop)
    if set_off and (statement.how == "json" or not _JOINED.match(text, set_off.end())):
        return Statement(statement.how, statement.cue, *set_off.span(set_off.lastindex or 0), enclosed=True)
    end = _END.search(text, start, stop)
    return statement._replace(start=start, stop=end.start() if end else stop)


def _formula(text: str, statement: Statement, end: int) -> Found | None:
    how, _, start, stop, _ = statement
    formula, rest = with_decimal_points(text, start, end), text[end:stop]
    works = "=" in formula or re.search(r"(?<![\w.])\d", re.split(rf" {PREPOSITION} |[,(]", rest)[0])
    if how == "answer:" and works and re.search(r"\d ?=", text[stop : stop + REACH]):
        return None  # The label heads a worked solution.
    if re.match(r" ?[a-z][^,;]*(?:=|equals)", rest):  # `5 dogs with 4 legs each = 20`
        return sentence_number(text, end, stop)
    if how != "boxed" and " " in formula and UNDONE.fullmatch(formula):
        stop = sentence_end(text, end, line_end(text, end))
        return sentence_number(text, end, stop) or Found(None, start, end)
    if how == "json" and not re.search(r"(?<!\\)\\(?![\\u])", formula):
        formula = re.sub(
            r"\\(\\)|\\u([0-9a-c][0-9a-f]{3})", lambda found: found[1] or chr(int(found[2], 16)), formula
        )
    # `x = 2 or x = 3` lists solutions, and `2 or 3` hedges.
    if len(others := split(formula, OR)) > 1 and not all(
        re.search(r"[=<>≤≥]|\\[lg]e", one) for one in others
    ):
        return Found(meaning(others[0]) if _restates(*others[:2]) else None, start, end)
    if (other := _OTHERWISE.match(rest)) and not _restates(formula, other["value"]):
        return Found(None, start, end)
    start += len(formula) - len(formula.lstrip("*$ "))
    return Found(meaning(formula if re.search(r"[)\]]", formula) else formula.lstrip("([")), start, end)


def _restates(first: str, second: str) -> bool:
    """As in `1/3 or 0.33`, and `0.25 or 25%`."""
    one, other = rational(meaning(first)), rational(meaning(second))
    if one is None or other is None:
        return meaning(first) == meaning(second) or ("." in second and one is None)
    near = "." in first + second and abs(one - other) < 0.05
    return one == other or near or ("%" in first) != ("%" in second)


def _phrase(text: str, statement: Statement, kind: str, *, cut_off: bool) -> Found | None:
    how, _, start, stop, enclosed = statement
    if not enclosed and kind in (*NUMERIC, "text") and (end := _END_OF_PHRASE.search(text, start, stop)):
        stop = end.start()
    phrase = text[start:stop].strip()
    if how == "answer is" and _REMARK.match(phrase):
        # `right` may be a direction, if the turn states nothing else.
        alone = kind not in NUMERIC and phrase.isalpha()
        return Found(KINDS.get(kind, meaning)(phrase), start, stop, "sentence") if alone else None
    if not enclosed and re.search(r"(?<!\w)either |\w or \w", phrase):
        return Found(None, start, stop)
    wordless = how == "boxed" and not re.search(r"[^\W\d]", phrase)
    if (
        kind in NUMERIC
        and not wordless
        and (len(phrase.split()) > 4 or re.search(r"(?<![A-Za-z])\d|:", phrase))
    ):
        found = _in_sentence(text, statement, cut_off=cut_off)
        if found or how != "boxed":
            return found
    answer = KINDS.get(kind, meaning)(phrase)
    describes = how == "answer is" and not enclosed and phrase.islower() and answer not in ("yes", "no")
    if (
        describes
        and kind in NUMERIC
        and not is_maths(phrase)
        and LAST_DIGIT.match(text, max(0, start - REACH), stop + REACH)
    ):
        return None  # `The answer is an integer` is about the number that the turn works out.
    return Found(answer, start, stop)


def _in_sentence(text: str, statement: Statement, *, cut_off: bool) -> Found | None:
    how, _, start, stop, enclosed = statement
    if not enclosed:
        # A sentence gives the answer only if no working follows it: `Answer:` often heads a whole solution.
        heads, stop = how == "answer:", sentence_end(text, start, line_end(text, start))
        rest = text[stop : stop + REACH]
        rest = rest if heads or "=" in rest else rest.partition("\n\n")[0]
        if (heads and cut_off) or last_number(rest, (), tries=5):
            return None
    found = sentence_number(text, start, stop)
    return found._replace(how="sentence") if found and how == "answer is" else found


_YES_OR_NO = pattern(
    rf"\W*+({any_of('yes', 'yes', 'true')}|{any_of('no', 'no', 'false')})[*_]*+"
    rf"(?:[.,;:!。，\n]| ?—| [-–(]|{_CLAUSE}|\Z)"
)
_SENTENCE = pattern(
    r"\b(?:I(?= )|s?he|it|they|we|there|is|are|was|were|ha[sd]|have|will|cannot|let|sorry)\b|n't\b"
    r"|\n|\?\Z|:(?!\d)|[a-z]{3}[.!] |。."
)


def short_answer(text: str, kind: str) -> Found | None:
    """A text that opens with yes or no, or that is only a short phrase or list."""
    if opening := _YES_OR_NO.match(text):
        withdrawn = stance(text, *opening.span(1)) == "denied"
        return None if withdrawn else Found(KINDS.get(kind, meaning)(opening[1]), *opening.span(1))
    if len(text) > REACH / 3:
        return None
    phrase = text.strip().removeprefix("A: ")
    listed = "," in phrase or not re.search(r"\b(?:the|of|to)\b|[.!]\Z", phrase)
    if len(phrase.split()) > (40 if listed else 6) or _SENTENCE.search(phrase):
        return None
    start = text.rindex(phrase)
    return stated_value(text, Statement("alone", start, start, len(text), enclosed=True), kind, cut_off=False)
