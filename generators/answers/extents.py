"""How far a formula runs in the prose around it. An answer is read whole or not at all."""

import re

from mad_store.generators.answers.formulas import depths, split
from mad_store.generators.answers.languages import LETTER, any_of
from mad_store.generators.answers.markup import FUNCTION
from mad_store.generators.answers.numerals import MINUS, NUMBER_WORD
from mad_store.generators.answers.prose import REACH, line_end, pattern, sentence_start

OR = rf",? ?(?<![{LETTER}])(?:or\b(?: maybe| possibly| perhaps)? ?|{any_of('or')} ?(?=[-\d$\\]))"
AND = rf",? and |, | {any_of('and')} (?=-?\d)|(?<=[\dA-Z])[、和](?=[\dA-Z])"
UNDONE = re.compile(r"[\d() $,]+(?:[-+*×x][\d() $,]+)+")
"""A sum of whole numbers that is still to be done, which may be the question itself."""

_NAME = r"[*$]*+[A-Za-z][A-Za-z_ ]{0,30}+\**(?==)"
_PARTS = (
    AND,
    OR,
    rf"\d(?: ?(?i:{NUMBER_WORD})|(?:[':\xa0\u2009\u202f]| : |分[之の])(?=\d))?",
    r"(?<![α-ω])[αβγθφω](?![α-ω])|\.(?=[\d$]|\\overline)|,(?=\S)",
    r"[-+*/^_=<>&|!%$(){}\[\] ~€£¥₹°±×·÷−–≈≤≥≠√∛π∞∪∈⁻⁰¹²³⁴-⁹¼-¾⅐-⅞]",
    r"\\(?:text[a-z]*+|mbox|math[a-z]++|begin|end|color) ?\{[^{}]*+\}",
    r"\\(?:angle|triangle) [A-Z]{1,3}|\\[a-zA-Z]++|\\.",
    rf"(?:{FUNCTION}|inf(?:inity)?|USD?|EUR|GBP|INR|CHF|Rs\.?)(?![a-z])",
    rf"(?<!\d ){MINUS}(?= ?\d)",
    # Letters that touch a number or a sign: `2ab`, `cm^2`, `9 eggs * 2`, `ab + 1`.
    r"(?<=[\d^_})])[a-z]{1,3}+(?![a-z])|[a-z]{2,12}+(?=\^| [-+*×/=] \\?\$?\d)|[a-z]{2,3}+(?= ?[+=])",
    r"(?:(?<=[{(*/+-])|(?<=[-+=] )|(?<=pi ))[a-z]{2,3}+(?![a-z]| [a-z]{2})",
    # A letter alone, unless it is an initial, the article or the pronoun.
    rf"[a-zA-Z](?![{LETTER}'’#₀-₉]|\+\+|[.-] ?[{LETTER}]{{2}}|\. ?[A-Za-z]\.)"
    rf"(?!(?<=[aAI]) (?!and|or|because)[{LETTER}]{{2}})",
)
_FORMULA = pattern(rf"(?:{_NAME})?(?:{'|'.join(_PARTS)}){{1,{REACH}}}+", cased=True)
_REMARK = re.compile(r"(?<=[\d*$%]) \((?![^()]*[a-z]\b[-+^)])")
_LOOSE_END = re.compile(rf"(?:[-+*/^=<>(\[ ,_−–×\\]|\\[\])]|{OR}|{AND}){{1,12}}\Z")
_IS_VALUE = re.compile(
    rf"[\d\\+^/=<>√π∞¼-¾⅐-⅞]|\bpi\b|{FUNCTION} ?(?:\(|[a-z]\b)|\A[\W_]*+[a-zA-Z](?![a-zA-Z])"
)


def formula_end(text: str, start: int, stop: int, *, boxed: bool = False) -> int | None:
    """Where the mathematics that starts here gives way to words. None if there is none."""
    if not (run := _FORMULA.match(text, start, stop)):
        return None
    formula = run[0]
    if not boxed:
        formula = _REMARK.split(formula)[0]
        if len(text[start + len(formula) : stop].split()) > 1 and len(items := split(formula, AND)) == 2:
            formula = items[0]  # `18, 2 more than before`
    depth = depths(re.sub(r"\\[()\[\]]", "  ", formula))
    if min(depth, default=0) < 0:
        formula = formula[: depth.index(-1)]
    elif depth and depth[-1] and 0 in depth:
        formula = formula[: len(depth) - depth[::-1].index(0)]
    formula = _LOOSE_END.sub("", formula)
    return start + len(formula) if _IS_VALUE.search(formula) else None


# As in Pandoc, a `$` that closes a formula has no space before it and no digit after it.
LATEX = r"(?<!\\)\$\$?(?=\S)((?:\\\$|[^$])++)(?<=\S)\$(?!\d)|\\\((.+?)\\\)|\\\[(.+?)\\\]"
_LATEX = re.compile(LATEX)
_CLOSES_LATEX = re.compile(r"\$|\\[)\]]")
_TOUCHED = re.compile(
    r"(?<=[\\^/{√(,:<>≤≥€£¥₹$])|(?<=[\d,<>≤≥] )|(?<=[a-z}] [-+] |\d [*×] |[lg]eq |\\[lg]e )"
    rf"|[^ ]{{0,40}}?\d(?:[a-zA-Z\\^/√π¼-¾⁰¹²³⁴-⁹]|[,:]\d| \\| ?{NUMBER_WORD}|!(?=[$.\\]))"
)
_BREAK = rf"[=≈]|\\approx|>>|<<|{AND}|{OR}|(?<=[\d$*]) (?=[$*(]\d)|\A(?:[a-z]+ |- )"


def formula_around(text: str, start: int, stop: int) -> tuple[int, int] | None:
    """The last side of the formula that a number is a part of, if it is."""
    end = line_end(text, stop)
    if _CLOSES_LATEX.search(text, stop, end):
        floor = max(0, start - REACH)
        for latex in _LATEX.finditer(text, max(floor, text.rfind("\n", floor, start)), end):
            if latex.start() < start < latex.end():
                side = split(latex[latex.lastindex or 0], r"(?<![<>])=|≈|\\approx")[-1]
                first = text.rfind(side, *latex.span())
                return first, first + len(side)
    if not _TOUCHED.match(text, start):
        return None
    runs = _FORMULA.finditer(text, sentence_start(text, start), end)
    first, last = next((run.span() for run in runs if run.start() <= start < run.end()), (start, stop))
    lead = split(text[first:start], _BREAK)[-1]
    first = text.rfind(lead, first, start) if lead else start
    last = formula_end(text, first, last) or stop
    return None if last < stop or UNDONE.fullmatch(text, first, last) else (first, last)
