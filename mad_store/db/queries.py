"""Users' own SQL: a SELECT or an expression, run by DuckDB exactly as it was written, and only to read."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb

from mad_store.analysis.sql import SqlError, identifier, literal, words
from mad_store.db.database import plain_errors
from mad_store.schemas.errors import MadError, near

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.db.database import Database
    from mad_store.db.handle import Handle

VIEWS = {
    "runs": "run",
    "seats": "run and seat",
    "problems": "problem key",
    "run_problems": "run and problem",
    "turns": "turn",
    "labels": "run and label",
    "replies": "turn and model-labelled label, with the model's reply",
    "endings": "problem that has ended, in a run whose problems may end early",
    "votes": "run, problem and round, under the run's default rule",
    "flips": "agent and problem whose answer changed",
    "verdicts": "claim and judge",
}
"""Each view, and what it has a row for."""

_LISTS_VIEWS = re.compile(r"\b(show|information_schema|duckdb_\w+)\b", re.IGNORECASE)
# These are called from a SELECT, yet write files, change settings, or run SQL that has not been checked.
_ACTS = re.compile(
    r'"function_name":"((?:enable|disable|truncate|write)_\w+|\w*checkpoint|query|json_execute_\w+)"',
    re.IGNORECASE,
)
_UNNESTS = ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table")
_FOREIGN = re.compile(
    r"\b(UNION|VARIANT|BIT|BIGNUM|GEOMETRY|TIME_NS|WITH TIME ZONE)\b|MAP\((?!VARCHAR,|\w*INT\w*,)"
)
"""Types that Ibis, JSON or Python's standard library lacks. They arrive as text."""


def sql(handle: Handle, query: str | Path | None) -> Table:
    """One SELECT over the views, which follow the store. Without a query, the views and their columns."""
    listing = query is None
    if query is None:
        query = " UNION ALL ".join(
            f"SELECT '{view}' AS view, column_name AS column, column_type AS type FROM (DESCRIBE {view})"
            for view in VIEWS
        )
    elif isinstance(query, Path):
        query = query.read_text(encoding="utf-8-sig", errors="replace")
    database = handle.source.database
    try:
        with plain_errors():
            select, tree = _one_select(database.con, query.removeprefix("\ufeff"))
            everything = _LISTS_VIEWS.search(select)
            named = [view for view in VIEWS if everything or view in words(select)]
            # Votes and flips take a while to compute, so only a query that reads their rows waits.
            read = [] if listing else [view for view in named if _reads(tree, view)]
            publish = partial(handle.publish, named, read)
            publish()
            try:
                database.con.sql(select)  # Bound as written, so that an error quotes the user's own line.
            except duckdb.CatalogException:
                handle.publish(VIEWS, [])  # For DuckDB to suggest.
                database.con.sql(select)
            # query() hides the text from sqlglot, which would rewrite it, and numbers repeated names.
            source = f"query({literal(select)})"
            relation = database.con.sql(f"FROM {source}")
            columns = [
                f"{identifier(name)}{'::VARCHAR' * _foreign(kind)} AS {identifier(name)}"
                for name, kind in zip(relation.columns, relation.types, strict=True)
            ]
            definition = f"AS SELECT {', '.join(columns)} FROM {source}"
            # One query is one table to Ibis, as `store.turns.filter(store.turns.correct)` needs.
            key = definition, str(relation.types)
            view = database.asked[key] = database.asked.get(key) or database.create("VIEW", definition)
    except SqlError as error:
        cause = str(error).replace("\n\n", "\n").strip()
        raise MadError(
            f"{cause}\nFix the query. `mad sql` alone lists the views and their columns."
        ) from None
    if read and "correct" in words(select):
        handle.source.tell_reading(handle.source.names)
    view.before, view.streams = publish, '"SET_OPERATION_NODE"' not in tree
    return database.backend.named(view)


def _reads(tree: str, view: str) -> bool:
    """Whether a query names the view as a table, or in text, as `query_table` takes it."""
    return bool(re.search(rf'"(table_name|value)":"(\w+\.)*{view}"', tree, re.IGNORECASE))


class Expression(NamedTuple):
    sql: str
    reads: tuple[str, ...]
    """The known columns that it names."""
    windows: list[set[str]]
    """The columns that each of its windows is partitioned by."""


@contextlib.contextmanager
def expression(
    database: Database, text: str, flag: str, known: Collection[str], advice: str
) -> Iterator[Expression]:
    """A user's expression over one row or a window. DuckDB's errors inside the block are laid to it."""
    try:
        select, tree = _one_select(database.con, f"SELECT ({text}\n)")
        # Alone too, so that it cannot close the bracket.
        alone = _one_select(database.con, f"SELECT {text}\n, 1")[1]
    except (duckdb.Error, MadError) as error:
        fault = "not valid SQL" if text.strip() and ";" not in text else "not a single expression"
        raise MadError(f"{flag} is {fault}: {text}. {advice}") from error
    nodes: list[dict[str, Any]] = []
    json.loads(tree, object_hook=lambda node: nodes.append(node) or node)  # type: ignore[func-returns-value]
    classes = {node.get("class") for node in nodes}
    # Nothing that reads other rows of the store or a file, or makes several rows of one.
    if (
        classes & {"SUBQUERY", "STAR", "POSITIONAL_REFERENCE"}
        or any(str(node.get("function_name")).lower() in _UNNESTS for node in nodes)
        or len(json.loads(alone)["statements"][0]["node"].get("select_list", ())) != 2
    ):
        raise MadError(f"{flag} is not a single expression: {text}. {advice}")
    names = [node["column_names"][0] for node in nodes if node.get("class") == "COLUMN_REF"]
    spelt = {name.lower(): name for name in reversed(list(known))}
    reads = {name if name in known else spelt[name.lower()] for name in names if name.lower() in spelt}
    windows = [
        {by["column_names"][0].lower() for by in node["partitions"] if "column_names" in by}
        for node in nodes
        if node.get("class") == "WINDOW"
    ]
    try:
        yield Expression(select.removeprefix("SELECT "), tuple(sorted(reads)), windows)
    except SqlError as error:
        for name in names:
            if name.lower() not in spelt and f'"{name}"' in str(error).partition("\n")[0]:
                raise MadError(f'{flag}: there is no column "{name}". Try: {near(name, known)}.') from None
        cause = str(error).splitlines()[0].rstrip(".")
        raise MadError(f"{flag} {text} cannot be computed. {cause}. {advice}") from None


def _foreign(kind: Any) -> bool:
    parts = kind.children if kind.id in ("struct", "list", "array", "map") else ()
    # A struct such as row(1, 2) has no field names.
    return bool(_FOREIGN.search(str(kind))) or any(
        not name or ((name != "size" or kind.id == "struct") and _foreign(part)) for name, part in parts
    )


def _one_select(con: duckdb.DuckDBPyConnection, query: str) -> tuple[str, str]:
    """The statement, and its syntax tree as JSON."""
    if "\0" in query or re.search("[\ud800-\udfff]", query):
        raise MadError("The query is not UTF-8 text. Save it as UTF-8.")
    statements = con.extract_statements(query)
    if not statements:
        raise MadError(
            "The query is empty. Give one SELECT; `mad sql` alone lists the views and their columns."
        )
    if any(not statement.query for statement in statements) and re.search(r"\bpivot", query, re.IGNORECASE):
        raise MadError(
            "PIVOT would have to create a type for its values. List them, as in ON round IN (1, 2, 3)."
        )
    if len(statements) > 1:
        raise MadError(
            f"The query holds {len(statements)} statements, and `mad sql` runs one SELECT. Give just one."
        )
    [statement] = statements
    if statement.type != duckdb.StatementType.SELECT:
        raise MadError(
            f"`mad sql` runs one SELECT and cannot change anything, so it refuses {statement.type.name}. "
            "To save a result, add --format csv and redirect it."
        )
    if statement.named_parameters:
        raise MadError("The query has a placeholder, such as ? or $1. Write its value in its place.")
    [(tree,)] = con.execute(f"SELECT json_serialize_sql({literal(statement.query)})").fetchall()
    if acts := _ACTS.search(tree):
        raise MadError(f"`mad sql` only reads, so it refuses the function {acts[1]}. Leave it out.")
    return statement.query, tree
