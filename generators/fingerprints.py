"""A hash of a user's function, which changes when what the function gives may have changed."""

import ast
import dis
import functools
import hashlib
import inspect
import linecache
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from numbers import Real
from types import CodeType
from typing import Any

import msgspec

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_Constants = Callable[[Iterable[object]], list[object]]


def fingerprint(function: Any, *, caches: bool = True) -> str:
    """It covers the function's code, and the helpers and constants that it uses. Comments do not count.

    Unless the function may keep `caches` in them, the values of all that it reads count too.
    """
    ingredients = _ingredients(function, _immutable if caches else _encodable, [])
    return hashlib.sha256(repr(list(ingredients)).encode()).hexdigest()


def _immutable(values: Iterable[object]) -> list[object]:
    def plain(value: object) -> bool:
        return all(map(plain, value)) if isinstance(value, tuple) else isinstance(value, str | Real | None)

    return list(filter(plain, values))


def _encodable(values: Iterable[object]) -> list[object]:
    found: list[object] = []
    for value in values:
        with suppress(TypeError, ValueError, RecursionError):  # A module or the like: its name stands for it.
            found.append(msgspec.json.encode(value, order="sorted"))
    return found


def _ingredients(function: Any, constants: _Constants, met: list[Any]) -> Iterator[object]:
    if isinstance(function, functools.partial):
        yield constants((*function.args, *sorted(function.keywords.items())))
        yield from _ingredients(function.func, constants, met)
        return
    function = inspect.unwrap(function)
    if not hasattr(function, "__code__") or inspect.ismethod(function):
        owner = getattr(function, "__self__", function)
        yield constants(getattr(owner, "__dict__", {}).items())
        function = getattr(function, "__func__", None) or inspect.unwrap(type(function).__call__)
    if not (code := getattr(function, "__code__", None)) or function in met:
        return
    met.append(function)
    enclosed = inspect.getclosurevars(function).nonlocals.items()
    yield constants(function.__defaults__ or ())
    yield constants(enclosed)
    statements, defined = _statements(code)
    yield from statements
    if not statements:  # It was typed at a prompt.
        yield code.co_code, code.co_names, constants(code.co_consts)
    if constants is _encodable:  # Its statement does not show what `PROMPT = path.read_text()` holds.
        defined = set()
    names = sorted((_globals_read(code) & function.__globals__.keys()) - defined)
    elsewhere = [(name, function.__globals__[name]) for name in names]
    yield constants(elsewhere)
    for _, used in (*enclosed, *elsewhere):
        if _is_helper(used, function):
            yield from _ingredients(used, constants, met)


def _is_helper(used: Any, function: Any) -> bool:
    """A function of the same module or notebook, or another protocol of the user's. Not a library's."""
    own = getattr(used, "__globals__", None) is function.__globals__ or inspect.isgeneratorfunction(used)
    return own and not str(used.__module__).startswith("mad_store")


def _globals_read(code: CodeType) -> set[str]:
    own = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return own.union(*(_globals_read(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _statements(code: CodeType) -> tuple[list[str], set[str]]:
    """A function's source with the statements of its file that it uses, and all that the file defines."""
    linecache.checkcache(code.co_filename)
    try:
        statements = ast.parse("".join(linecache.getlines(code.co_filename))).body
    except SyntaxError:  # A notebook's cell may hold its own commands.
        statements = []
    defined = {one: {one.name} if isinstance(one, _DEFINITIONS) else _stored(one) for one in statements}
    nodes = (node for statement in statements for node in ast.walk(statement))
    used: list[ast.AST] = [node for node in nodes if _starts_on(node) == code.co_firstlineno]
    for node in used:  # The list grows as it is read.
        names = {one.id for one in ast.walk(node) if isinstance(one, ast.Name)} - _locals(node)
        used += [one for one in statements if defined[one] & names and one not in used]
    return list(map(ast.unparse, used)), set().union(*defined.values())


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
