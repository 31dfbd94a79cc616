"""One spelling for what LaTeX, Markdown and Unicode write in many ways."""

import re
from collections.abc import Callable
from functools import lru_cache
from unicodedata import normalize

from mad_store.generators.answers.numerals import MINUS, NUMBER_WORD, PARTS

FUNCTION = r"(?:sqrt|(?:arc|a)?(?:sin|cos|tan)h?|cot|sec|csc|log|ln|exp|abs|pi|oo)"
_MONTH = r"(?:jan|febr)uary|march|april|may|june|july|august|(?:septem|octo|novem|decem)ber"
PART_OF_VALUE = (
    rf"(?:(?:{_MONTH}|[ap]\.?m|bce?|ad|squared|cubed|to the power|factorial|below zero"
    rf"|(?:times|plus|minus|over|to the) (?-i:[b-z])|or (?:more|less|fewer)|{PARTS})\b"
    r"|(?-i:[A-Z][a-z]+ [A-Z][a-z]))"
)
"""Words after a number that are no unit, as in `4 July` and `12 Angry Men`."""
_SHORT_UNIT = (
    "[kcdmn]m|[km]g|[cdm]l|[mn]s|[kmg]b|k[jrw]|ft|lb|oz|hr|in|mi|yd|yr|sq|cu|cc|qt|pt|hz|ev|pa|ha|mo"
    "|ly|au|pc|u[gms]|ng|gm|gr|wk|ct|ea|pp|px|hp|k[ntv]|db|tb"
)
PRODUCT = rf"(?!{_SHORT_UNIT})(?-i:[a-z]{{2}})(?=\^|\Z)"
"""Two letters that end a formula and are no unit, as in `2\\pi rh`."""
A_UNIT = (
    rf"(?!(?i:{PART_OF_VALUE}|{NUMBER_WORD})|{PRODUCT}"
    rf"|(?:{FUNCTION}|or|[a-c]{{2,3}}|[x-z]{{2,3}}|(?-i:[ie]))\b)"
)
"""Holds before any other word."""

_SIGNS = {
    "*": r"\\cdot|\\times|[×·⋅]",
    "/": r"\\div|[÷⁄]",
    "^": r"\*\*",
    "-": rf"[−–]|{MINUS} ?(?=\d)",
    "≤": r"\\leq?(?:slant)?|<=",
    "≥": r"\\geq?(?:slant)?|>=",
    "≠": r"\\neq?|!=",
    "±": r"\\pm|\+/-",
    "∪": r"\\cup|(?<=[)\]] )U(?= [(\[])",
    "≈": r"\\approx",
    "=": r"\\in|∈|\\equiv|≡",
    "°": r"\^ ?(?:\{ ?\\circ ?\}|\\circ)|\\degree",
    "(": r"\\langle|⟨",
    ")": r"\\rangle|⟩",
    "|": r"\\[lr]?vert|\\mid",
    r"\\overline": r"\\bar",
    "∅": r"\\emptyset|\\varnothing|\\\{ ?\\\}",
    r"\\frac": r"\\[dtc]frac",
    r"\\binom": r"\\[dt]binom",
    " sqrt ": "√",
    " sqrt[3] ": "∛",
    " pi ": "π",
    **{
        rf"\\{name} ": rf"(?<![α-ω]){letter}(?![α-ω])"
        for name, letter in zip(("alpha", "beta", "gamma", "theta", "phi", "omega"), "αβγθφω", strict=True)
    },
    " oo ": r"\\infty|∞|\b(?i:(?:positive )?infinity|inf)\b",
    "(-oo, oo)": r"\\mathbb ?\{R\}|ℝ|\ball real numbers",
}
_SCALES = {"k": " thousand", "m": " million", "b": " billion", "bn": " billion"}
# Only money has `5k`: `5M` may be molar, and `$5k$` is LaTeX.
_SHORT_MONEY = r"((?:\\\$|[€£¥₹]|\$(?![^$]*[^\s\\]\$(?!\d)))[\d.]+)(?i:(k|m|bn?))\b"
# Inside brackets, as in `(1,250)`, a comma parts two numbers.
_GROUPED = r"(?<![\d,.(\[{])\d{1,3}(?:(?:,\d\d)*,\d{3}|(?:,\d{3})+)(?![\d)\]]|,\d)"
_UNIT_AS_TEXT = (
    rf"(?<=[\d}}a-z]) *\\(?:text|mbox|mathrm) ?\{{ *+{A_UNIT}(?!and\b)\w[^{{}}]*\}}(?:\^\{{?-?\d\}}?)?"
    r"(?=[ /]*(?:\Z|[,)]|\\text))"
)
_UNITS_IN_A_FRACTION = r"(?<=\d) *\\frac(?:\{\\(?:text|mathrm)\{[^{}\d]*\}(?:\^\d)?\}){2}\Z"
_WRAPPED = (
    r"\\(?:(?:text)?color\{\w+\}|underline|text[a-z]*|math(?:rm|bf|it)|mbox|operatorname|boxed|fbox) ?"
    r"\{((?:[^{}]|\{[^{}]*\})*)\}"
)

_STEPS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (_SHORT_MONEY, lambda found: found[1] + _SCALES[found[2].lower()]),
    (_GROUPED, lambda found: found[0].replace(",", "")),
    (r"(?<=\d)(?:(?:,\\! ?|\\[, ]|\{,\})(?=\d{3})|,(?=0\d\d(?!\d)))", ""),
    (r"\\\\(?:\[[\d.]+[a-z]{2}\])?", ";"),  # A matrix's next row.
    (r"(?:\\left[(\[]\s*)?\\begin\{array\}\{[lcr]+\}", r"\\begin{matrix}"),
    (r"\\end\{array\}(?:\s*\\right[)\]])?", r"\\end{matrix}"),
    (r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|bf|rm)(?![a-z])|\\[()\[\]!]|\\?[$%]|[€£¥₹₽`]", ""),
    (r"(?<![\w)])\*\*|\*\*(?![\w(])|\b(?:US|USD|EUR|GBP|INR|CHF|Rs\.?) ?(?=\d)", ""),
    (r"\\[,;: ]|\\q?quad|~", " "),
    (_UNITS_IN_A_FRACTION, " units"),
    (
        _UNIT_AS_TEXT,
        lambda found: " units" if re.search(r"\d|\\pi", found.string[: found.start()]) else found[0],
    ),
    *[(_WRAPPED, r"\1")] * 2,
    *((f"(?:{written})(?!(?<=[a-z])[a-z])", sign) for sign, written in _SIGNS.items()),
    (r"\^\{ ?(?:st|nd|rd|th)\}", ""),
    (rf"\\({FUNCTION})(?![a-z])", r" \1 "),
    (r"[⁻⁰¹²³⁴-⁹]+", lambda found: "^{" + normalize("NFKC", found[0]).replace("−", "-") + "}"),
    (r"\{?([^{}]{1,80})\\over(?![a-z])([^{}]+)\}?", r"(\1)/(\2)"),
    (r"(?<=\d) and a half\b", " 1/2"),
    (r"(?<!\d)(\d+) ?分[之の] ?(\d+)", r"\2/\1"),
    (r"(\.\d{0,6}?)(\d{1,6}?)\2{2,}(?:\\[lc]?dots|…)", r"\1\\overline{\2}"),
    (r"[¼-¾⅐-⅞]", lambda found: " " + normalize("NFKC", found[0]).replace("⁄", "/")),
    (r"\\frac ?(?:(\d)|\{([^{}]*)\}) ?(?:(\d)|\{([^{}]*)\})", r"\\frac{\1\2}{\3\4}"),
    (r"\s+", " "),
]


@lru_cache(maxsize=8192)
def tidied(text: str) -> str:
    """Without markup, currency or closing punctuation, and with one spelling for each sign."""
    for written, tidy in () if re.fullmatch(r"[-\d./]*|[a-zA-Z]{,7}", text) else _STEPS:
        text = re.sub(written, tidy, text)
    if re.fullmatch("[A-Za-z]'+", text):  # A prime, and no quote.
        return text
    return text.strip(" \"'“”‘’*_✅").rstrip(" .,;:。।\\")
