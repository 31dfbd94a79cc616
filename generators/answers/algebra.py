"""An expression's one form, by SymPy.

SymPy is handed numbers and symbols, never text, so nothing that a model wrote is executed. Each step that
could be costly is refused by its size beforehand, so the outcome does not depend on the machine.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sympy
from sympy import Expr
from sympy.polys.polyerrors import BasePolynomialError

from mad_store.generators.answers.formulas import NotMathsError
from mad_store.generators.answers.markup import FUNCTION
from mad_store.generators.answers.numerals import DIGITS

_TOKENS, _DEPTH, _TERMS = 200, 12, 200
_TOKEN = re.compile(
    rf"\d*\.\d*\\overline\{{?\d+\}}?|\d*\.?\d+|{FUNCTION}|\\?[a-zA-Z]_(?:\{{\w+\}}|\w)|\\[a-z]+|\S"
)
_CONSTANTS = {"pi": sympy.pi, "oo": sympy.oo, "i": sympy.I, "e": sympy.E}
_GREEK = re.compile(r"\\(?:alpha|beta|gamma|delta|theta|lambda|mu|rho|sigma|tau|phi|omega)")
_CLOSING = {"(": ")", "{": "}", "[": "]"}
_FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    **{
        name: getattr(sympy, name)
        for name in ("sin", "cos", "sinh", "cosh", "tanh", "exp", "ln", "asin", "acos", "atan")
    },
    **{f"arc{name}": getattr(sympy, f"a{name}") for name in ("sin", "cos", "tan")},
    "tan": lambda angle: sympy.sin(angle) / sympy.cos(angle),
    "cot": lambda angle: sympy.cos(angle) / sympy.sin(angle),
    "sec": lambda angle: 1 / sympy.cos(angle),
    "csc": lambda angle: 1 / sympy.sin(angle),
    "log": lambda value: sympy.log(value, 10),
    "abs": sympy.Abs,
}


def _require(condition: object) -> None:
    if not condition:
        raise NotMathsError


def _digits(value: Expr) -> float:
    return sum(math.log10(max(abs(part.p), part.q)) for part in value.atoms(sympy.Rational))


def _modest(value: Expr) -> Expr:
    """An exponent or a function's argument, if it is no tower of powers and holds no long number."""
    value = _normal(value)
    towers = [power for power in value.atoms(sympy.Pow, sympy.exp) if not power.exp.is_Rational]
    _require(_digits(value) < 12 and sympy.count_ops(value) < 12 and not any(t.is_number for t in towers))
    return value


def _power(base: Expr, exponent: Expr) -> Expr:
    exponent = exponent if exponent.is_Rational else _modest(exponent)
    size = sum(abs(part) for part in exponent.atoms(sympy.Rational))
    _require(size * max(_digits(base), 0.1) <= DIGITS and (exponent.is_Integer or _digits(base) < 20))
    _require(exponent.is_Rational or base.is_Atom or size <= 12)
    if exponent.is_Rational and not exponent.is_Integer:
        _require(exponent.q <= 12 and len(base.atoms(sympy.Pow)) < 4)
        if exponent.q % 2 and base.is_Rational and base < 0:  # The real root, as at school.
            return (-1) ** exponent.p * (-base) ** exponent
    return base**exponent


def _count(value: Expr) -> int:
    _require(value.is_Integer and 0 <= value <= 400)
    return int(value)


class _Reader:
    """Recursive descent over LaTeX and plain-text maths alike."""

    def __init__(self, text: str) -> None:
        tokens = _TOKEN.findall(text)
        _require(len(tokens) <= _TOKENS)
        self.tokens = ["", *reversed(tokens)]
        self.depth = 0
        self.degree = sympy.pi / 180 if re.search("sin|cos|tan|cot|sec|csc", text) else 1
        self.cased = any(token.isupper() and token.lower() in tokens for token in tokens)

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1] in wanted else None

    def sum(self, closing: str) -> Expr:
        total = self.product(closing)
        while self.tokens[-1] in ("+", "-"):
            total += self.product(closing)
        _require(self.tokens.pop() == closing)
        return total

    def product(self, closing: str) -> Expr:
        value = self.factor()
        while self.tokens[-1] not in ("+", "-", closing):
            sign = self.take("*", "/")
            _require(sign or not self.tokens[-1][:1].isdigit())  # `NO2` and `3 4` are no products.
            value = value / self.factor() if sign == "/" else value * self.factor()
            _require(_digits(value) <= DIGITS)
        return value

    def factor(self) -> Expr:
        sign = self.take("+", "-")
        value = self.atom()
        while mark := self.take("^", "!", "°"):
            if mark == "^":
                value = _power(value, -self.atom() if self.take("-") else self.atom())
                _require(self.tokens[-1] != "^")
            else:
                _require(self.tokens[-1] != "!")
                value = value * self.degree if mark == "°" else sympy.factorial(_count(value))
        return -value if sign == "-" else value

    def atom(self) -> Expr:
        self.depth += 1
        _require(self.depth <= _DEPTH and self.tokens[-1])
        value = self._opened_by(self.tokens.pop())
        self.depth -= 1
        return value

    def _opened_by(self, token: str) -> Expr:
        if number := re.fullmatch(r"(\d*\.?\d*)(?:\\overline\{?(\d+)\}?)?", token):
            _require(token != ".")
            period = sympy.Rational(int(number[2] or 0), 10 ** len(number[2] or "0") - 1)
            whole, _, decimals = number[1].partition(".")
            return (int(f"0{whole}{decimals}") + period) / 10 ** len(decimals)
        if token in _CLOSING:
            return self.sum(_CLOSING[token])
        if token == "|":
            return sympy.Abs(_modest(self.sum("|")))
        if token == "\\frac":
            return self.atom() / self.atom()
        if token == "\\binom":
            return sympy.binomial(_count(self.atom()), _count(self.atom()))
        if token == "sqrt":
            index = self.sum("]") if self.take("[") else sympy.Integer(2)
            return _power(self.atom(), 1 / index)
        if token in _FUNCTIONS:
            return self._applied(token)
        name = token if self.cased else token.lower()
        _require(name in _CONSTANTS or _GREEK.fullmatch(name) or re.fullmatch(r"[a-zA-Z](_.+)?", name))
        return _CONSTANTS.get(name) or sympy.Symbol(re.sub(r"_(\w)$", r"_{\1}", name))

    def _applied(self, name: str) -> Expr:
        base = _modest(self.atom()) if name == "log" and self.take("_") else None
        exponent = self.atom() if self.take("^") else sympy.S.One
        if exponent == -1:
            name, exponent = f"arc{name}", sympy.S.One
        bracketed = self.tokens[-1] in _CLOSING
        argument = self.atom() if bracketed else self.factor()
        while not bracketed and re.fullmatch(rf"[a-z]|pi|{_GREEK.pattern}", self.tokens[-1]):  # `\sin 2x`
            argument *= self.factor()
        _require(name in _FUNCTIONS)
        argument = _modest(argument)
        return _power(sympy.log(argument, base) if base else _FUNCTIONS[name](argument), exponent)


def _terms(value: Expr) -> int:
    """The most terms that multiplying out could give."""
    if value.is_Pow and value.exp.is_Rational:
        power = math.ceil(abs(value.exp))
        count = math.comb(_terms(value.base) + power - 1, power)
    else:
        count = (math.prod if value.is_Mul else sum)(map(_terms, value.args)) or 1
    _require(count <= _TERMS)
    return count


def _normal(value: Expr) -> Expr:
    """Multiplied out, in lowest terms, and with no root in a denominator or under another root."""
    if value.is_Atom:
        return value
    top, under = value.as_numer_denom()
    _terms(top), _terms(under)
    powers = [power for power in value.atoms(sympy.Pow) if power.exp.is_Rational]
    if len(powers) <= 4 and any(power.base.is_Add and power.is_number for power in powers):
        value = sympy.radsimp(sympy.sqrtdenest(value), max_terms=3)
    elif under.has(sympy.Add) and under.free_symbols:
        _require(len(value.free_symbols) <= 4 and sum(abs(power.exp) for power in powers) <= 30)
        _require(_digits(value) < 40)
        top, under = sympy.fraction(sympy.cancel(value))
        return top / under
    return sympy.expand(value, factor=True) if value.has(sympy.Add, sympy.log) else value


def _written(value: Expr) -> str:
    _require(not value.has(sympy.nan, sympy.zoo) and _digits(value) <= 2 * DIGITS)
    names = {"**": "^", "log": "ln", "Abs": "abs", "I": "i", "E": "e"}
    return re.sub(r"\*\*|\b(?:log|Abs|I|E)\b", lambda found: names[found[0]], sympy.sstr(value))


@contextmanager
def _sympy_may_refuse() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, BasePolynomialError, NotImplementedError, TypeError, ValueError):
        raise NotMathsError from None


@_sympy_may_refuse()
def expression(text: str) -> str:
    return _written(_normal(_Reader(text).sum("")))


@_sympy_may_refuse()
def relation(left: str, sign: str, right: str) -> str:
    """Everything on the left, without a common factor. A curve that can be is solved for y."""
    difference = _normal(_Reader(f"({left})-({right})").sum(""))
    x, y = sympy.symbols("x y")
    rest, with_y = difference.as_independent(y, as_Add=True)
    if sign == "=" and difference.free_symbols == {x, y} and (slope := with_y / y).is_number:
        return _written(_normal(-rest / slope))
    difference = difference.primitive()[1]
    if difference.could_extract_minus_sign():
        difference, sign = -difference, sign.translate(str.maketrans("<>≤≥", "><≥≤"))
    return f"{_written(difference)} {sign} 0"
