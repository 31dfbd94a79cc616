"""One cell of a user's table as a value, however a person, a spreadsheet or a data frame spelt it.

Each function gives None for a blank cell, and a ValueError whose text continues "column X …".
"""

import ast
import math
import re
from decimal import Decimal
from typing import Any

import msgspec

from mad_store.schemas.finish_reasons import token_count

_BLANK = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", "null"})
_NO_VALUE = _BLANK | {"None", "none", "-", "–", "—"}
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_WHOLE_AS_FLOAT = re.compile(r"(0|-?[1-9]\d*)\.0")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,' \u00a0\u202f])\d{3}(\1\d{3})*(\.\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([.' \u00a0\u202f]\d{3})+),\d+([eE][-+]?\d+)?")
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_POINT_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_ANY_NUMBER = re.compile(rf"{_PLAIN.pattern}|[-+]?inf(inity)?", re.IGNORECASE)


def quoted(value: object) -> str:
    text = str(value)
    return f'"{text[:40]}…"' if len(text) > 40 else f'"{text}"'


def verbatim(value: Any) -> str | None:
    """Text as it stands, and any other value as it would be typed."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else f"{Decimal(repr(value)):f}".removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool | list | dict):
        return msgspec.json.encode(value).decode()
    return str(value)


def stripped(value: Any) -> str:
    return (verbatim(value) or "").strip()


def text(value: Any) -> str | None:
    """Text without the space around it."""
    cell = stripped(value)
    return None if cell in _BLANK else cell


def label(value: Any) -> str | None:
    """A name or an id. `007` stays as it is, but `7.0` is how data frames write 7."""
    cell = stripped(value)
    return (cell[:-2] if _WHOLE_AS_FLOAT.fullmatch(cell) else cell) or None


def decimal_point(cell: str) -> str:
    """Respell a number that has a decimal comma. Any other text stays as it is."""
    if not _DECIMAL_COMMA.fullmatch(cell):
        return cell
    respelt = re.sub(r"[^-+\deE,]", "", cell).replace(",", ".")
    if _GROUPED.fullmatch(cell):
        raise ValueError(
            f"holds {quoted(cell)}, which may be {cell.replace(',', '')} or {respelt}. Write one of those"
        )
    return respelt


def gold_among_semicolons(cell: str, *, doubted: bool = False) -> str:
    """Where the comma may be the decimal sign, either mark may separate thousands.

    `3,5` is a decimal, unless the file gives cause to doubt it. `-2,1` is as often a pair of roots.
    """
    if found := re.fullmatch(r"([-+]?[1-9]\d{0,2})[.,](\d{3})", cell):
        whole, decimal = found.expand(r"\1\2"), found.expand(r"\1.\g<2>0")
        raise ValueError(f"holds {quoted(cell)}, which may be {whole} or {decimal}. Write one of those")
    if re.fullmatch(r"-?\d+,(0|[1-9]\d*)", cell) and (doubted or re.match("-[1-9]", cell)):
        decimal, listed = cell.replace(",", "."), cell.replace(",", ", ")
        raise ValueError(
            f'holds "{cell}", which may be "{decimal}" or the list "{listed}". Write one of those'
        )
    return cell.replace(".", "") if re.fullmatch(r"[-+]?\d{1,3}(\.\d{3}){2,}", cell) else decimal_point(cell)


def number(value: Any) -> float | None:
    if type(value) is float and math.isfinite(value):
        return value
    cell = stripped(value).replace("−", "-")
    if cell in _NO_VALUE:
        return None
    if not _PLAIN.fullmatch(cell):
        cell = decimal_point(cell)
        if grouped := _GROUPED.fullmatch(cell):
            cell = cell.replace(grouped[1], "")
    if not _PLAIN.fullmatch(cell) or not math.isfinite(found := float(cell)):
        raise ValueError(f"holds {quoted(value)}, which is not a number. Correct it or leave it blank")
    return found


def count(value: Any) -> int | None:
    """A whole number from 0, where `1,250` can only have a thousands separator."""
    if type(value) is int and 0 <= value < 2**53:
        return value
    cell = stripped(value)
    if cell.isdecimal() and len(cell) < 16:
        return int(cell)
    if _POINT_OR_THOUSANDS.fullmatch(cell):
        raise ValueError(f"holds {quoted(cell)}, where the point may separate thousands. Write digits only")
    try:
        found = number(cell.replace(",", "") if _GROUPED.fullmatch(cell) else cell)
    except ValueError:
        found = -1
    if found is not None and not (0 <= found < 2**53 and found.is_integer()):
        raise ValueError(f"holds {quoted(value)}, which is not a whole number from 0. Correct it")
    return None if found is None else int(found)


def tokens(value: Any) -> int | None:
    """A count of tokens. One that cannot be true, such as -1 or 2^64, is unknown."""
    try:
        return token_count(value if type(value) is int else count(value))
    except ValueError:
        if _POINT_OR_THOUSANDS.fullmatch(cell := str(value).strip()) or not _ANY_NUMBER.fullmatch(cell):
            raise
    return None


def flag(value: Any) -> bool | None:
    if isinstance(value, bool):
        return value
    cell = stripped(value)
    if cell not in _NO_VALUE and cell.lower() not in _FLAGS:
        raise ValueError(
            f"holds {quoted(value)}, which is neither true nor false. Correct it or leave it blank"
        )
    return _FLAGS.get(cell.lower())


def sequence(value: Any) -> list[Any] | None:
    """The list in a cell, if any: a real one, JSON text, or the Python text that pandas writes."""
    if isinstance(value, str) and (cell := value.strip()).startswith(("[", "(")):
        try:
            value = msgspec.json.decode(cell)
        except (ValueError, RecursionError):
            value = _python_list(cell)
    return list(value) if isinstance(value, list | tuple) else None


def texts(value: Any) -> tuple[str, ...] | None:
    if value is None or (isinstance(value, str) and not text(value)):
        return None
    items = sequence(value)
    if items is None or any(isinstance(item, list | dict | None) for item in items):
        raise ValueError(f'holds {quoted(value)}, which is not a list of texts. Write it as ["red", "blue"]')
    return tuple(verbatim(item) or "" for item in items) or None


def _python_list(cell: str) -> object:
    try:
        value = ast.literal_eval(cell)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell
    # NumPy prints no commas, and Python would read ['a' 'b'] as ['ab'].
    return value if repr(value).replace(" ", "") == cell.replace(" ", "") else cell
