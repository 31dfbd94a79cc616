"""Commands to copy into a shell."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any


def flags(options: Mapping[str, Any]) -> list[str]:
    """A method's options as its command's."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [flag, ",".join(value) if isinstance(value, list | tuple) else str(value)]
    return words


def command(name: str, arguments: Sequence[str], options: Mapping[str, Any]) -> str:
    if any(argument.startswith("-") for argument in arguments):
        words = [*flags(options), "--", *arguments]
    else:
        words = [*arguments, *flags(options)]
    return " ".join(map(_quoted, ["mad", name, *words]))


def _quoted(word: str) -> str:
    """A control character is spelt as an escape that the shell reads, so that it is safe to show too."""
    if word.isprintable():
        return shlex.quote(word)
    plain = set(range(32, 127)) - set(b"\\'")
    content = word.encode(errors="surrogateescape")
    return "$'" + "".join(chr(byte) if byte in plain else f"\\x{byte:02x}" for byte in content) + "'"
