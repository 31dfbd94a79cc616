"""Text in a CSV cell, kept from running as a spreadsheet's formula."""

import re

# Text that has apostrophes there already gets one more, so that taking one off always gives it back.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def guard(text: str) -> str:
    """Put an apostrophe before what would run as a formula. A number such as -7 would not."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    """The text that `guard` was given."""
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text
