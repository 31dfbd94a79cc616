"""A DuckDB connection, and the tables and views on it, each of which lasts as long as something names it."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import secrets
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import duckdb
import msgspec

from mad_store.analysis.sql import SqlError, from_json, identifier, literal, to_json
from mad_store.schemas.errors import DamageError

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.frames import Frame
    from mad_store.db.backend import Backend
    from mad_store.db.files import Files
    from mad_store.db.labels import Functions


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Raise our own errors in place of DuckDB's."""
    try:
        yield
    except duckdb.Error as error:
        if damage := re.search(r"DamageError: (.*)", str(error)):
            raise DamageError(damage[1]) from None
        # DuckDB quotes the line at fault, which tells nothing where it is ours and not the user's.
        raise SqlError(re.sub(r"(?s)\s*LINE 1: .*mad\.view_.*", "", str(error))) from error


class Name(str):
    """The name of a table or view in the schema `mad`. An Ibis table holds its name, and so keeps it."""

    kind: str
    needs: tuple[object, ...]
    """What a view reads."""
    dropped: list[str]
    before: Callable[[], None] | None = None
    """Brings what it reads up to date."""
    streams = True

    def __del__(self) -> None:
        self.dropped.append(f"DROP {self.kind} IF EXISTS mad.{self}")  # Not now: a query may be running.


class Database:
    def __init__(self) -> None:
        self.con = duckdb.connect(
            config={
                "temp_directory": str(Path(tempfile.gettempdir()) / f"mad-{secrets.token_hex(8)}"),
                "autoinstall_known_extensions": False,
                "enable_external_file_cache": False,
            }
        )
        self.con.execute(
            "SET parquet_metadata_cache = true; SET enable_progress_bar = false; CREATE SCHEMA mad"
        )
        self._dropped: list[str] = []
        self.asked: WeakValueDictionary[object, Name] = WeakValueDictionary()

    @cached_property
    def files(self) -> Files:
        from mad_store.db.files import Files

        self.con.register_filesystem(files := Files())
        return files

    @cached_property
    def labels(self) -> Functions:
        from mad_store.db.labels import Functions

        return Functions(self.con)

    @cached_property
    def backend(self) -> Backend:
        from mad_store.db import notebook
        from mad_store.db.backend import Backend

        notebook.register()
        return Backend.over(self)

    def tuples(self, query: str) -> list[tuple[Any, ...]]:
        with plain_errors(), self.con.cursor() as cursor:
            return cursor.execute(query).fetchall()

    def create(self, kind: str, definition: str, *needs: object, rows: Frame | None = None) -> Name:
        """Make a TABLE or VIEW. Its definition may read a frame as `rows`."""
        name = Name(f"{kind.lower()}_{secrets.token_hex(8)}")
        name.kind, name.needs, name.dropped = kind, needs, self._dropped
        with self._cursor(rows, "rows") as cursor:
            while self._dropped:
                cursor.execute(self._dropped.pop())
            cursor.execute(f"CREATE {kind} mad.{name} {definition}")
        return name

    @contextlib.contextmanager
    def _cursor(self, rows: Frame | None = None, name: str = "") -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection of its own, which ends no streamed result and may serve another thread."""
        with plain_errors(), self.con.cursor() as cursor:
            if rows is not None:
                from mad_store.db import arrow

                cursor.register(name, arrow.stream(rows))
            yield cursor

    def query(self, select: str, tables: Mapping[str, Table]) -> Table:
        """A SELECT that reads Ibis tables by the names given."""
        return self.backend.named(self.create("VIEW", f"AS {self._with(select, tables)}", *tables.values()))

    def rows(self, select: str, tables: Mapping[str, Table]) -> list[dict[str, Any]]:
        """The rows of such a SELECT."""
        select = self._with(select, tables)
        with self._cursor() as cursor:
            names = [name for name, *_ in cursor.execute(select).description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def _with(self, select: str, tables: Mapping[str, Table]) -> str:
        named = (
            f"{name} AS NOT MATERIALIZED ({self.backend.sql_of(table)})" for name, table in tables.items()
        )
        return f"WITH {', '.join(named)} FROM ({select}\n)" if tables else select

    def keep(self, tables: Table | Iterable[Table]) -> Table:
        """Run tables of one schema, one after another, and keep their rows in that order."""
        each = iter([tables] if hasattr(tables, "schema") else tables)
        first = next(each)
        name = self._empty(self.backend.sql_types(first.schema()))
        for table in itertools.chain([first], each):
            self.tuples(f"INSERT INTO mad.{name} {self.backend.sql_of(table)}")
        return self.backend.named(name)

    def _empty(self, kinds: Mapping[str, str]) -> Name:
        return self.create(
            "TABLE", f"({', '.join(f'{identifier(name)} {kind}' for name, kind in kinds.items())})"
        )

    def result(self, rows: Any, schema: Any = None) -> Table:
        """Rows, columns by name, or a frame, as a table in the order given."""
        if hasattr(rows, "columns") or isinstance(rows, Mapping):
            return self._load(rows, schema)
        if schema is None:
            import pyarrow as pa

            rows = list(rows)
            schema = pa.schema(pa.array(rows).type)
        kinds = self.backend.sql_types(schema)
        columns = ", ".join(
            f"from_json(cells[{place}], {literal(json.dumps(kind))})"
            for place, kind in enumerate(kinds.values(), 1)
        )
        name = self._empty(kinds)
        # Through JSON, since PyArrow would import pandas, which takes longer than most commands.
        for batch in _batches(to_json([row.get(column) for column in kinds]) for row in rows):
            cells = from_json(batch, '[["JSON"]]')
            self.tuples(f"INSERT INTO mad.{name} SELECT {columns} FROM unnest({cells}) AS row(cells)")
        return self.backend.named(name)

    def _load(self, columns: Any, schema: Any) -> Table:
        from mad_store.analysis.frames import Frame

        frame = columns if isinstance(columns, Frame) else Frame.of(columns)
        selected = "*" if schema is None else _cast(self.backend.sql_types(schema))
        return self.backend.named(self.create("TABLE", f"AS SELECT {selected} FROM rows", rows=frame))

    def frame(self, query: Table | str, ballots: Frame | None = None) -> Frame:
        """A result as NumPy columns. SQL may read a frame, once, as `ballots`."""
        from mad_store.db import arrow

        select = query
        if not isinstance(query, str):  # DuckDB's own types are wider at times, as for a sum.
            select = (
                f"SELECT {_cast(self.backend.sql_types(query.schema()))} FROM ({self.backend.sql_of(query)})"
            )
        with self._cursor(ballots, "ballots") as cursor:
            return arrow.read(cursor.sql(select).execute())

    def fetch(self, table: Table, *, whole: bool = False) -> Iterator[dict[str, Any]]:
        """A table's rows, without pandas or PyArrow. They are streamed, unless they are wanted `whole`."""
        select, names = self.backend.sql_of(table), table.columns
        with self._cursor() as cursor:
            # DuckDB reads ahead by this much, but counts no long text: at its default that held a gigabyte.
            cursor.execute("SET streaming_buffer_size = '32KB'")
            result = cursor.sql(select)
            # DuckDB 1.5 can hang for good when it streams a UNION of large queries (its issue 22215).
            if whole or not all(name.streams for name in self.backend.names_in(table)):
                result.execute()
            while rows := result.fetchmany(2048):
                yield from (dict(zip(names, row, strict=True)) for row in rows)

    def expression(self, text: str, flag: str, known: Collection[str], advice: str) -> Any:
        from mad_store.db.queries import expression

        return expression(self, text, flag, known, advice)


def _cast(kinds: Mapping[str, str]) -> str:
    names = map(identifier, kinds)
    return ", ".join(f"{name}::{kind} AS {name}" for name, kind in zip(names, kinds.values(), strict=True))


def _batches(rows: Iterable[bytes]) -> Iterator[list[msgspec.Raw]]:
    """A few megabytes at a time: DuckDB holds a statement's text many times over."""
    batch, size = [], 0
    for row in rows:
        batch.append(msgspec.Raw(row))
        size += len(row)
        if size >= 2**22:
            yield batch
            batch, size = [], 0
    yield batch
