"""Labels from the user's own function."""

import ast
import functools
import hashlib
import inspect
import linecache
import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

from mad_store.generators.labelling.turns import Turn, Value
from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import Spec, resolve
from mad_store.schemas.limits import MAX_TEXT

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Scorer:
    """A function from a list of turns to a list of values. `type` is that of the label so far."""

    def __init__(self, spec: Spec, type: str | None) -> None:
        self._function, self._type = resolve(spec, {}, "labeller"), type
        digest = hashlib.sha256(repr(list(_ingredients(self._function.function))).encode()).hexdigest()
        self.source = f"function {self._function.label} {digest[:8]}"

    def __call__(self, turns: list[Turn]) -> list[Value]:
        try:
            given = self._function(list(turns))
            given = given.tolist() if hasattr(given, "tolist") else given
            if isinstance(given, str | Real | dict | None) or len(given := list(given)) != len(turns):
                raise TypeError(f"it must return a list with a value for each of the {len(turns)} turns")
            return [self._value(one.item() if hasattr(one, "item") else one) for one in given]
        except (Exception, SystemExit) as error:
            raise MadError(
                f"{self._function.name} failed on the list of turns that starts at {turns[0]}: "
                f"{self._function.failure(error)}. Any labels before it are stored."
            ) from error

    def _value(self, given: Any) -> Value:
        if given is None or given != given:
            return None
        value = float(given) if isinstance(given, Real) else given
        if isinstance(value, str) and len(value.encode()) <= MAX_TEXT:
            kind = "text"
        elif isinstance(value, float) and math.isfinite(value):
            kind = "number"
        else:
            raise TypeError(f"it gave {given!r:.40}, and a label is a finite number, a text or None")
        self._type = self._type or kind
        if kind != self._type:
            raise TypeError(
                f"it gave {given!r:.40}, and this label's other values are of the type {self._type}"
            )
        return value


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, str | Real | None)


def _ingredients(function: Any) -> Iterator[object]:
    """What a function's values depend on, as far as its file shows. Comments and unused code do not count."""
    if isinstance(function, functools.partial):
        yield [one for one in (*function.args, *sorted(function.keywords.items())) if _is_plain(one)]
        yield from _ingredients(function.func)
        return
    function = inspect.unwrap(function)
    if not hasattr(function, "__code__") or inspect.ismethod(function):
        owner = getattr(function, "__self__", function)
        yield [pair for pair in getattr(owner, "__dict__", {}).items() if _is_plain(pair)]
        function = getattr(function, "__func__", None) or inspect.unwrap(type(function).__call__)
    if not (code := getattr(function, "__code__", None)):
        return
    yield [value for value in function.__defaults__ or () if _is_plain(value)]
    outer = inspect.getclosurevars(function)
    yield [pair for pair in outer.nonlocals.items() if _is_plain(pair)]
    linecache.checkcache(code.co_filename)
    try:
        statements = ast.parse("".join(linecache.getlines(code.co_filename))).body
    except SyntaxError:  # A notebook's cell may hold its own commands.
        statements = []
    nodes = (node for statement in statements for node in ast.walk(statement))
    used: list[ast.AST] = [node for node in nodes if _starts_on(node) == code.co_firstlineno]
    if not used:
        yield code.co_code, code.co_names, [one for one in code.co_consts if _is_plain(one)]
    defined = {statement: _defines(statement) for statement in statements}
    for node in used:  # The list grows as it is read.
        yield ast.unparse(node)
        names = {one.id for one in ast.walk(node) if isinstance(one, ast.Name)} - _locals(node)
        used += [
            statement for statement in statements if defined[statement] & names and statement not in used
        ]
    elsewhere = outer.globals.keys() - set().union(*defined.values())
    yield [(name, outer.globals[name]) for name in sorted(elsewhere) if _is_plain(outer.globals[name])]


def _starts_on(node: ast.AST) -> int | None:
    if isinstance(node, ast.FunctionDef):
        return min([node.lineno, *(one.lineno for one in node.decorator_list)])
    return node.lineno if isinstance(node, ast.Lambda) else None


def _stored(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)}


def _locals(node: ast.AST) -> set[str]:
    if not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
        return set()
    return _stored(node) | {one.arg for one in ast.walk(node) if isinstance(one, ast.arg)}


def _defines(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    return _stored(statement)
