"""The table of languages, as parts of patterns."""

import re
import tomllib
from pathlib import Path
from typing import Any

LANGUAGES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")).values()

LETTER = "a-zA-ZÀ-ÖØ-öø-ɏ\u0300-\u036fα-ορ-ωЀ-ӿ"
"""The scripts that set words apart. In the others a label or a number may touch the next word."""


def words(field: str, *english: str) -> list[str]:
    return [*english, *(word for language in LANGUAGES for word in language.get(field, ()))]


def any_of(field: str, *english: str) -> str:
    """A pattern for any language's whole word, longest first."""
    longest = sorted(words(field, *english), key=len, reverse=True)
    return rf"(?:{'|'.join(map(re.escape, longest))})(?!(?<=[{LETTER}])[{LETTER}])"


_ENGLISH: dict[str, Any] = {"common": ["the", "is", "of", "and", "to"]}
_RECOGNISED = [_ENGLISH, *(one for one in LANGUAGES if "common" in one)]
_COMMON = {word for language in _RECOGNISED for word in language["common"]}


def thousands_marks(text: str) -> str | None:
    """The marks that group digits, if the text is in a language that has a decimal comma."""
    seen = [*filter(_COMMON.__contains__, re.findall(r"\w+", text.lower()))]
    language = max(_RECOGNISED, key=lambda one: sum(map(seen.count, one["common"])))
    return language.get("thousands")
