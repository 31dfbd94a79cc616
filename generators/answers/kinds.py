"""Kinds of answer. A kind is a function from an answer's text to a key that equal answers share."""

import hashlib
import re
from collections.abc import Callable
from functools import lru_cache
from numbers import Number
from unicodedata import normalize

from mad_store.generators.answers.formulas import NotMathsError, maths_key, split
from mad_store.generators.answers.languages import words
from mad_store.generators.answers.markup import tidied
from mad_store.generators.answers.prose import REACH, regular
from mad_store.generators.fingerprints import fingerprint
from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import Resolved, Spec, resolve

Key = Callable[[str], str | None]

NUMERIC = ("number", "math")
"""The kinds for which a turn that states no answer gives its last number."""

_YES_NO = dict.fromkeys(words("yes", "yes", "true"), "yes") | dict.fromkeys(words("no", "no", "false"), "no")
_LABELLED = re.compile(r"\(?([A-Z])\)(?: (?![-+*/=(]|or\b|and\b).*)?|[(\[]([A-Za-z])[)\]]")


def exact(text: str) -> str | None:
    """The text itself, without regard to case, spacing or closing punctuation."""
    text = " ".join(normalize("NFKC", text).replace("’", "'").casefold().split())
    text = text.strip("\"'“”‘`*_ ").rstrip("\"'”*.,;:?。 ") or text
    text = re.sub(r"(?<=[^\d)])!+\Z", "", text)
    return re.sub(r" (?=\W)|(?<=[^\w.,]) |(?<=\b[a-z]) (?=[a-z]\b)|(?<=[a-z]),(?= )", "", text) or None


@lru_cache(maxsize=8192)
def meaning(text: str) -> str | None:
    """Mathematics by its value, options as a set, yes as true, and anything else as text."""
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    if re.fullmatch(r"[\[\](){}<>\s]+\.?", text):
        return " ".join("".join(text.rstrip(".").split()))
    if len(text) > REACH or not (text := tidied(regular(text))):
        return None
    if labelled := _LABELLED.fullmatch(text):
        return (labelled[1] or labelled[2]).upper()
    if text.endswith("'"):
        return text.lower()
    if re.fullmatch("A?B?C?D?E?", text):
        return ", ".join(text)
    try:
        key = maths_key(text)
    except NotMathsError:
        key = exact(re.sub(r"(?i)(?<=[\d ])([ap])\.m\b", r"\1m", text)) or ""
        return _YES_NO.get(key, re.sub(r"(?<=\d) (?=[ap]m\Z)", "", key)) or None
    # A letter alone may be an option's label or a variable, and must have one key either way.
    if re.fullmatch(r"[a-zA-Z](, [a-zA-Z])*", key):
        return ", ".join(sorted(split(key.upper(), ",")))
    return key.replace("*", "") if re.fullmatch(r"[a-z](\*[a-z])+", key) else key


def is_maths(text: str) -> bool:
    try:
        return len(text) <= REACH and bool(maths_key(tidied(regular(text))))
    except NotMathsError:
        return False


BUILT_IN: dict[str, Key] = {"number": meaning, "math": meaning, "text": meaning, "exact": exact}
KINDS = dict(BUILT_IN)
"""Also the user's own that this process has met. A name that is read from a store never loads a file."""


def declare(spec: Spec | None) -> str | None:
    """Make a kind known, and return the name to store."""
    if spec is None or (isinstance(spec, str) and spec in KINDS):
        return spec
    found = resolve(spec, {name: lambda text: None for name in BUILT_IN}, "answer kind")
    if found.built_in:
        return found.name
    KINDS[name := versioned(found)] = lambda text: returned(found, f'"{text[:60]}"', text)
    return name


def versioned(function: Resolved, source: bytes = b"") -> str:
    """A name for a user's function that changes with its source and its arguments."""
    source = source or fingerprint(function.function).encode()
    source += function.label.removeprefix(function.name).encode()
    return re.sub(r"\W", "", function.name) + "-" + hashlib.sha256(source).hexdigest()[:6]


def returned(function: Resolved, place: str, text: str, **more: object) -> str | None:
    """What a user's function makes of a text."""
    try:
        given = function(text, **more)
        if not isinstance(given, str | Number | None):
            raise TypeError(f"it returned a {type(given).__name__}, not text, a number or None")
    except (Exception, SystemExit) as error:
        raise MadError(
            f"{function.name} failed on {place}: {function.failure(error)}. "
            "Return None where there is no answer."
        ) from error
    return None if given is None else str(given) or None
