"""Numbers and text as both the terminal and the report spell them."""

import re

NULL = "–"
ACTIVE = "\x7f-\x9f\u2028-\u202e\u2066-\u2069"
"""What a terminal acts on, besides the ASCII controls: C1 controls, and changes of direction."""
_CONTROL = re.compile(f"[\x00-\x08\x0b-\x1f{ACTIVE}]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def percent(value: float) -> str:
    """One decimal, or more where that would turn a rare event into none, or most into all."""
    for places in (1, 2, 3):
        text = f"{round(value, 9):.{places}%}"  # So that float noise does not decide a half.
        if float(text[:-1]) not in (0, 100) or round(value, 9) in (0, 1):
            return text
    return f"{value:.1%}"


def points(value: float) -> str:
    """One decimal, or more where that would turn a small difference into none."""
    for places in (1, 2, 3):
        if float(text := f"{round(value, 9) * 100:+.{places}f}"):
            break
    return text if round(value, 9) else "0.0"


def p_value(value: float) -> str:
    return f"{value:.4f}" if value >= 0.001 else f"{value:.1e}" if value else "<1e-300"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
