"""Values and names as SQL text, and the error of a query that fails."""

import re
from collections.abc import Collection

import msgspec

from mad_store.schemas.errors import MadError


class SqlError(MadError):
    """DuckDB refused a query or could not finish it."""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def to_json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda scalar: scalar.item())  # NumPy's scalars


def from_json(value: object, shape: str) -> str:
    """A long list as one string, which DuckDB parses far sooner than as many literals."""
    return f"from_json({literal(to_json(value).decode())}, '{shape}')"


def words(query: str) -> list[str]:
    return re.findall(r"\w+", query.lower())


def among(runs: Collection[str], others: Collection[str]) -> str:
    """A condition that holds for `runs` and not for `others`, in the form that DuckDB is quickest with."""
    if not others or not runs:
        return "true" if runs else "false"
    first, last = min(runs), max(runs)
    span = f"run BETWEEN {literal(first)} AND {literal(last)}"
    if not (inside := [run for run in others if first < run < last]):
        return span
    listed, test = (runs, "IN") if len(runs) <= len(inside) else (inside, "NOT IN")
    if len(listed) <= 32:
        return f"{span} AND run {test} ({', '.join(map(literal, sorted(listed)))})"
    return f"""{span} AND run IN (SELECT unnest({from_json(sorted(runs), '["VARCHAR"]')}))"""
