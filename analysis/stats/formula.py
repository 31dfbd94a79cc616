"""lme4's formulas, and R's way of turning their terms into columns.

Python's parser supplies the precedence of the operators. Its tree is only read, never evaluated.
"""

import ast
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mad_store.schemas.errors import MadError

Term = tuple[str, ...]
"""The variables of an interaction. The intercept has none."""

MAX_COLUMNS = 1_000
MAX_LENGTH = 2_000
_TOKEN = re.compile(
    r"(?P<call>(?:as\.)?factor|C)\s*(?=\()|`(?P<quoted>[^`]+)`|(?P<name>[^\W\d][\w.]*)|\|\||\d+|\S"
)
_OPERATORS = {":": "**", "||": "&"} | {token: token for token in "+-*/|()01"}


class Effects(NamedTuple):
    terms: list[Term]
    group: Term = ()
    """The grouping factor, if the effects are random."""


class Formula(NamedTuple):
    response: str
    fixed: Effects
    random: list[Effects]
    factors: set[str]
    """The variables inside factor()."""

    @property
    def predictors(self) -> list[str]:
        return list(
            dict.fromkeys(name for e in (self.fixed, *self.random) for term in e.terms for name in term)
        )

    @property
    def variables(self) -> list[str]:
        groups = (name for effects in self.random for name in effects.group)
        return list(dict.fromkeys([self.response, *self.predictors, *groups]))


class Factor(NamedTuple):
    levels: list[str]
    codes: NDArray[np.intp]


class _Reader:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.factors: set[str] = set()

    def tree(self, text: str) -> ast.expr:
        words = []
        for token in _TOKEN.finditer(text):
            if name := token["quoted"] or token["name"]:
                self.names += [name] * (name not in self.names)
                words.append(f"v{self.names.index(name)}")
            elif token["call"] or token[0] in _OPERATORS:
                words.append(_OPERATORS.get(token[0], "factor"))
            else:
                raise ValueError(f'"{token[0]}" has no meaning there')
        return ast.parse(" ".join(words), mode="eval").body

    def summands(self, node: ast.expr, sign: int = 1) -> Iterator[tuple[int, ast.expr]]:
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
                yield from self.summands(left, sign)
                yield from self.summands(right, -sign if isinstance(operator, ast.Sub) else sign)
            case ast.UnaryOp(ast.USub(), operand):
                yield from self.summands(operand, -sign)
            case _:
                yield sign, node

    def terms(self, node: ast.expr) -> list[Term]:
        match node:
            case ast.Name(name) if name != "factor":
                return [(self.names[int(name[1:])],)]
            case ast.Call(ast.Name("factor"), [ast.Name() as variable]):
                self.factors.update(*self.terms(variable))
                return self.terms(variable)
            case ast.Call():
                raise ValueError("the only function is factor(NAME), and terms are joined by +")
            case ast.BinOp(left, ast.Add(), right):
                return self.terms(left) + self.terms(right)
            case ast.BinOp(left, ast.Pow() | ast.Mult() | ast.Div() as operator, right):
                first, second = self.terms(left), self.terms(right)
                if len(first) * len(second) > MAX_COLUMNS:
                    raise ValueError(f"it has more than {MAX_COLUMNS:,} terms")
                if isinstance(operator, ast.Div):  # Inner before outer, as lme4 names a nested group.
                    return first + [inner + tuple(dict.fromkeys(sum(first[::-1], ()))) for inner in second]
                crossed = [one + other for one in first for other in second]
                return crossed if isinstance(operator, ast.Pow) else first + second + crossed
        raise ValueError("a term is out of place")

    def effects(self, node: ast.expr, random: list[Effects] | None = None) -> list[Term]:
        """A sum's terms in R's order. Those in the form (terms|group) go to `random`."""
        found: dict[Term, None] = {(): None}
        for sign, part in self.summands(node):
            match part:
                case ast.BinOp(left, ast.BitOr() | ast.BitAnd() as bar, right) if (
                    random is not None and sign > 0
                ):
                    terms = self.effects(left)
                    blocks = [terms] if isinstance(bar, ast.BitOr) else [[term] for term in terms]
                    random += [Effects(block, group) for group in self.terms(right) for block in blocks]
                    continue
                case ast.Constant(value):
                    sign, terms = sign if value else -sign, [()]
                case _:
                    terms = [tuple(sorted(set(term), key=self.names.index)) for term in self.terms(part)]
            found = found | dict.fromkeys(terms) if sign > 0 else {t: None for t in found if t not in terms}
        if not found:
            raise ValueError("a part of it has no term")
        return sorted(found, key=len)


def parse(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise MadError(f"The formula has {len(text):,} characters. The limit is {MAX_LENGTH:,}.")
    reader, (left, tilde, right) = _Reader(), text.partition("~")
    random: list[Effects] = []
    try:
        if not tilde or not isinstance(reader.tree(left), ast.Name):
            raise ValueError("it must start with one variable and ~")
        fixed = Effects(reader.effects(reader.tree(right), random))
        if "|" in re.sub(r"`.*?`|\(.*\)", "", right):
            raise ValueError("a random effect needs parentheses")
        if len({repr(effects) for effects in random}) < len(random):
            raise ValueError("it repeats a random effect")
    except (ValueError, SyntaxError, RecursionError) as error:
        reason = error if isinstance(error, ValueError) else "a term, an operator or a parenthesis is missing"
        raise MadError(
            f'Cannot read the formula "{text}": {reason}.\n'
            'Write it as for lme4: "accuracy ~ arm * gap + (1|model)", with `backticks` around odd names.'
        ) from None
    formula = Formula(reader.names[0], fixed, random, reader.factors)
    if formula.response in formula.predictors:
        raise MadError(f'"{formula.response}" is on both sides of the formula. Remove it from the right.')
    return formula


def design(
    terms: Sequence[Term], variables: Mapping[str, Factor | NDArray[np.float64]], rows: int
) -> dict[str, NDArray[np.float64]]:
    """The terms' columns by name. A factor loses its first level where earlier terms stand in for it."""
    columns: dict[str, NDArray[np.float64]] = {}
    spanned = () in terms
    for place, term in enumerate(terms):
        parts: list[list[tuple[str, str, int | None]]] = []
        for name in term:
            variable, rest = variables[name], set(term) - {name}
            if isinstance(variable, Factor):
                contrast = spanned and (not rest or any(rest <= set(earlier) for earlier in terms[:place]))
                levels = list(enumerate(variable.levels))[contrast:]
                parts.append([(f"{name}[{level}]", name, code) for code, level in levels])
                spanned = True
            else:
                parts.append([(name, name, None)])
        if len(columns) + math.prod(map(len, parts)) > MAX_COLUMNS:
            raise MadError(
                f"With {':'.join(term)} the formula has more than {MAX_COLUMNS:,} coefficients. "
                "Make a variable with so many levels a random effect: (1|NAME)."
            )
        for choice in product(*parts[::-1]):
            column = np.ones(rows)
            for _, name, code in choice:
                variable = variables[name]
                column *= variable.codes == code if isinstance(variable, Factor) else variable
            columns[":".join(label for label, _, _ in choice[::-1]) or "Intercept"] = column
    return columns
