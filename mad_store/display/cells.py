"""Values as people read them, a column at a time."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from mad_store.schemas.spelling import NULL, p_value, printable

_P_VALUE = re.compile(r"p(_.+)?")
_FIGURE = re.compile(rf"[-+]?\d[\d,.]*%?[*† ]*|{NULL}|")
_LABEL = re.compile(r"(.+_)?(seed|id|year)")


class Column(NamedTuple):
    name: str
    cells: list[str]
    """Printable, but not yet escaped for Markdown or LaTeX."""
    numeric: bool
    styles: Mapping[int, str] = {}
    """The style of each row that has one."""


def plain(value: Any) -> str:
    """Any value in full, on its own."""
    match value:
        case str():
            return value
        case None:
            return NULL
        case bool():
            return "true" if value else "false"
        case dict():
            return ", ".join(f"{plain(key)}={_nested(item)}" for key, item in value.items())
        case list() | tuple():
            return ", ".join(map(_nested, value))
        case bytes():
            return repr(value)[2:-1]
    return str(value)


def _nested(value: Any) -> str:
    return f"({plain(value)})" if isinstance(value, dict | list | tuple) else plain(value)


def _decimals(values: Sequence[float]) -> Callable[[float], str]:
    """The same places for a whole column: four digits of its smallest value, or fewer if they are exact."""
    sizes = {abs(value) for value in values if math.isfinite(value) and 1e-4 <= abs(value) < 1e15}
    most = min(max(3 - math.floor(math.log10(min(sizes, default=1))), 1), 5)
    places = next((n for n in range(most) if all(abs(round(size, n) - size) < 1e-12 for size in sizes)), most)
    return lambda value: f"{value:,.{places}f}" if abs(value) in sizes or not value else f"{value:.3g}"


def column(name: str, values: Sequence[Any], unit: Callable[[float], str] | None = None) -> Column:
    known = [value for value in values if value is not None]
    kinds = set(map(type, known))
    numeric = bool(kinds) and all(
        issubclass(kind, int | float | Decimal) and kind is not bool for kind in kinds
    )
    show: Callable[[Any], str]
    if not numeric:
        show = printable if kinds == {str} else lambda value: printable(plain(value))
    elif unit:
        show = unit
    elif Decimal in kinds or _LABEL.fullmatch(name):
        show = str
    elif kinds == {int}:
        show = "{:,}".format
    elif _P_VALUE.fullmatch(name) and not any(value < 0 or value > 1 for value in known):
        show = p_value
    else:
        show = _decimals(known)
    if kinds in ({str}, {int}):  # These repeat, and each need be spelt only once.
        cells = list(map(({value: show(value) for value in set(known)} | {None: NULL}).__getitem__, values))
    else:
        cells = [NULL if value is None or value != value else show(value) for value in values]
    return Column(
        printable(name), cells, numeric or (bool(known or unit) and all(map(_FIGURE.fullmatch, cells)))
    )
