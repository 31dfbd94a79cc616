"""Users' and models' text, made inert."""

import re

from mad_store.generators.inputs.formulas import guard
from mad_store.schemas.spelling import ACTIVE, printable

_UNESCAPED_BY_JSON = re.compile(f"[{ACTIVE}]")
# An underscore inside a word is not emphasis, and column names are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After the \\ that ends a row, a bare [ or * would be read as its option.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "\n": " ",
        "±": r"$\pm$",
        "×": r"$\times$",
        "–": "--",
        "−": "$-$",
        "→": r"$\to$",
        "†": r"\dag{}",
    }
)


def printable_json(encoded: str) -> str:
    """Escape the controls that JSON allows bare. The value that it decodes to is the same."""
    return _UNESCAPED_BY_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded)


def for_spreadsheet(text: str) -> str:
    """Put an apostrophe before what would run as a formula. A number such as -7 would not."""
    return printable(guard(text))


def for_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text).translate(_ENTITIES).replace("\n", "<br>")


def for_latex(text: str) -> str:
    return text.translate(_LATEX)
