"""Finding the function that a user names: a rule, metric, protocol, labeller or kind of answer."""

import ast
import hashlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from mad_store.schemas.errors import MadError, near

Spec = str | Callable[..., Any]
"""`name`, `name(argument, option=value)`, either of them after `file.py:`, or the function itself."""

_SPEC = re.compile(r"(?:(?P<file>.+?):)??(?P<name>[\w -]+?)\s*(?:\((?P<arguments>.*)\))?", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None}


def several(value: Any) -> list[Any]:
    """What a user may give none, one or a list of."""
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return list(value)
    return [] if value is None else [value]


@dataclass(frozen=True)
class Resolved:
    """A function with the user's arguments, which follow those that it is called with."""

    name: str
    """Without the file or the arguments."""
    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    built_in: bool = False

    def __call__(self, *given: Any, **more: Any) -> Any:
        return self.function(*given, *self.arguments, **self.options, **more)

    @property
    def label(self) -> str:
        """The name with its arguments, as results show it. A built-in one resolves to the same again."""
        shown = [*map(_shown, self.arguments), *(f"{key}={_shown(v)}" for key, v in self.options.items())]
        return f"{self.name}({', '.join(shown)})" if shown else self.name

    def failure(self, error: BaseException) -> str:
        """What the function raised, with its file and line."""
        file = getattr(getattr(inspect.unwrap(self.function), "__code__", None), "co_filename", None)
        if self.built_in or isinstance(error, MadError):
            return str(error).rstrip(".")
        return describe_failure(error, file).replace("(line ", f"({Path(file or '').name}, line ")


def resolve(spec: Spec, built_in: Mapping[str, Callable[..., Any]], kind: str, *, takes: int = 1) -> Resolved:
    """Find a `kind` of function, whose first `takes` arguments the caller will give.

    Built-in names match whatever their letter case, and with `_` or `-`.
    """
    if isinstance(spec, Resolved):
        return spec
    if callable(spec):
        known = [name for name, function in built_in.items() if function is spec]
        name = known[0] if known else getattr(getattr(spec, "func", spec), "__name__", "own")
        return Resolved(name, spec, built_in=bool(known))
    parts = _SPEC.fullmatch(spec.strip()) if isinstance(spec, str) else None
    names = {_plain(name): name for name in built_in}
    if parts and parts["file"]:
        name, function = parts["name"], load_function(f"{parts['file']}:{parts['name']}")
    elif parts and _plain(parts["name"]) in names:
        name = names[_plain(parts["name"])]
        function = built_in[name]
    else:
        ours = f"one of: {', '.join(built_in)}; or " if built_in else ""
        raise MadError(f'There is no {kind} "{spec}". Use {ours}FILE.py:FUNCTION for your own.')
    found = Resolved(name, function, *_arguments(parts["arguments"] or ""), built_in=not parts["file"])
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some functions written in C have none.
        return found
    try:
        signature.bind(*[None] * takes, *found.arguments, **found.options)
    except TypeError as error:
        written = usage(name, function, takes)
        advice = f"{name} takes no options" if written == name else f"Write it as {written}"
        raise MadError(f'The {kind} "{spec}" cannot be called: {error}. {advice}.') from None
    return found


def usage(name: str, function: Callable[..., Any], takes: int = 1) -> str:
    """The name with the options that a user can give it, such as `at-least(SHARE)`."""
    own = [
        one.name.upper() if one.default is one.empty else f"{one.name}={_shown(one.default)}"
        for one in list(inspect.signature(function).parameters.values())[takes:]
    ]
    return f"{name}({', '.join(own)})" if own else name


def _plain(name: str) -> str:
    return name.lower().replace("_", "-")


def _arguments(text: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Python's literals are themselves, and anything else, such as a bare word, is text."""
    source = f"f({text})"
    try:
        call = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError):
        call = None
    if isinstance(call, ast.Call):
        pieces = [ast.get_source_segment(source, node) or "" for node in (*call.args, *call.keywords)]
    else:
        pieces = text.split(",")
    arguments, options = [], {}
    for piece in pieces:
        if not (named := re.fullmatch(r"\s*([\w-]+)\s*=(.*)", piece, re.DOTALL)):
            arguments.append(_value(piece.strip()))
        elif (key := named[1].replace("-", "_")) in options:
            raise MadError(f'({text}) gives "{key}" twice. Keep one.')
        else:
            options[key] = _value(named[2].strip())
    return tuple(arguments), options


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        return _WORDS.get(text.lower(), text)


def _shown(value: Any) -> str:
    bare = isinstance(value, str) and re.fullmatch(r"[\w./-]+", value) and _value(value) == value
    return value if bare else repr(value)


def load_function(spec: str) -> Callable[..., Any]:
    """Run the file and return its function of that name."""
    file, _, name = spec.rpartition(":")
    if not (file and name.isidentifier()):
        raise MadError(f'"{spec}" does not name a function. Write it as FILE.py:NAME, such as mine.py:read.')
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise MadError(f"{file}: there is no such file. Check the path before the colon.")
    # The file's own name could shadow a real module; dataclasses need it registered under some name.
    module = ModuleType(f"_mad_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))  # As a script would, it may import the files beside it.
    try:
        # Not through import: its bytecode cache misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise MadError(
            f"{file} failed to load: {describe_failure(error, str(path))}. Fix the file."
        ) from error
    finally:
        sys.path.remove(str(path.parent))
    function = getattr(module, name, None)
    if not callable(function):
        own = [
            key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
        ]
        raise MadError(f'{file} has no function "{name}". It defines: {near(name, own) or "none"}.')
    return function


def describe_failure(error: BaseException, file: str | None) -> str:
    """What a user's code raised, and the last line of `file` that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
