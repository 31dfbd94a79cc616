"""DuckDB over a store. Every query sees the newest snapshot, and reads it through its checksums."""

import contextlib
import datetime
import hashlib
import json
import re
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb
import fsspec
import ibis
import msgspec
from ibis.backends.duckdb import Backend
from ibis.expr.operations import DatabaseTable

from mad_store.analysis import views
from mad_store.log.checked import CheckedFile
from mad_store.log.manifest import Part
from mad_store.log.snapshot import Log, Snapshot
from mad_store.schemas.errors import DamageError, MadError
from mad_store.schemas.tables import TABLES, default, fields, members, sql_type


class _Files(fsspec.AbstractFileSystem):
    """A snapshot's parts as `mad://` files."""

    protocol = "mad"
    cachable = False
    parts: dict[str, tuple[Snapshot, Part]]

    def open(self, path: str, *_: Any, **__: Any) -> CheckedFile:
        snapshot, part = self.parts[path]
        return snapshot.open(part)

    def size(self, path: str) -> int:
        return self.parts[path][1].size

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]

    def modified(self, path: str) -> datetime.datetime:
        return datetime.datetime(2000, 1, 1)  # A name is never reused, so cached footers stay valid.


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Raise our own errors in place of DuckDB's."""
    try:
        yield
    except duckdb.Error as error:
        if damage := re.search(r"DamageError: (.*)", str(error)):
            raise DamageError(damage[1]) from None
        # DuckDB quotes the line at fault, which tells nothing where it is ours and not the user's.
        raise MadError(re.sub(r"(?s)\s*LINE 1: .*asked\.query_.*", "", str(error))) from error


class Database(Backend):
    log: Log
    unions: set[str]
    """The views of users' queries that hold a UNION."""
    _snapshot: Snapshot | None

    @classmethod
    def over(cls, log: Log) -> "Database":
        spill = Path(tempfile.gettempdir()) / f"mad-{secrets.token_hex(8)}"
        database = cls().connect(
            temp_directory=str(spill),
            autoinstall_known_extensions=False,
            enable_external_file_cache=False,
        )
        database.log, database._snapshot, database._files = log, None, _Files()
        database._selections, database._parsers, database.unions = {}, set(), set()
        database.con.register_filesystem(database._files)
        database.con.execute(
            "SET parquet_metadata_cache = true; SET enable_progress_bar = false; CREATE SCHEMA mad"
        )
        return database

    def refresh(self) -> None:
        snapshot = self.log.existing()
        if snapshot is self._snapshot:
            return
        self._files.parts = {
            f"mad://{part.name}": (snapshot, part) for table in TABLES for part in snapshot.parts[table]
        }
        self._sources = {table: _source(table, snapshot.parts[table]) for table in TABLES}
        problems, turns = snapshot.counts("problems"), snapshot.counts("turns")
        live = {run for entry in snapshot.manifest.journals if entry.scope == "turns" for run in entry.runs}
        sizes = [views.Size(run, problems[run], turns[run], run in live) for run in snapshot.counts("runs")]
        with plain_errors():
            self.con.execute(views.catalogue(self._sources, sizes))
            [(names, retracted, *features)] = self.con.execute(views.FEATURES).fetchall()
            self.names, self.retracted = sorted(names or ()), sorted(retracted or ())
            self._features = views.Features(*features)
            self.con.execute(views.public(self._sources, self._features))
            for parser in self._parsers:
                self._define_reading(parser)
            for name, (source, runs) in list(self._selections.items()):
                if runs != self.names:
                    self._narrow(name, source, runs)
                    del self._selections[name]
        self._snapshot = snapshot

    def _define_reading(self, parser: str) -> None:
        query = views.turns(self._sources, self._features, parser)
        self.con.execute(f"CREATE OR REPLACE VIEW mad.{_label('turns', parser)} AS {query}")

    def read_by(self, prefix: str) -> set[str]:
        """The standing runs that have a later reading whose name starts so."""
        parses = f"{self._sources['parses']} WHERE starts_with(parser, {views.literal(prefix)})"
        with plain_errors():
            found = self.con.execute(f"SELECT DISTINCT run FROM {parses}").fetchall()
        return {run for (run,) in found}.intersection(self.names)

    def _narrow(self, name: str, source: str, runs: Sequence[str]) -> None:
        self.con.execute(f"CREATE OR REPLACE VIEW mad.{name} AS FROM {source} WHERE {views.among(runs)}")

    def views_of(self, runs: list[str], parser: str | None) -> views.Views:
        return views.Views(runs, lambda view: self._select(view, runs, parser))

    def _select(self, view: str, runs: list[str], parser: str | None) -> ibis.Table:
        """A view's rows for these runs alone, also after more runs arrive."""
        source = f"main.{view}"
        with plain_errors():
            if parser is not None and view == "turns":
                source = f"mad.{_label(view, parser)}"
                self._parsers.add(parser)
                self._define_reading(parser)
            name = _label(view, [parser, runs])
            if runs == self.names:  # No filter is needed until the store has other runs.
                self._selections[name] = source, runs
                self.con.execute(f"CREATE OR REPLACE VIEW mad.{name} AS FROM {source}")
            else:
                self._narrow(name, source, runs)
            return self.table(name, database="mad")

    def result(self, rows: Iterable[Mapping[str, Any]], schema: Any = None) -> ibis.Table:
        """Computed rows as a table of this connection, in the order given."""
        if schema is None:
            import pyarrow as pa

            rows = list(rows)
            schema = ibis.Schema.from_pyarrow(pa.schema(pa.array(rows).type))
        kinds = self._sql_types(ibis.schema(schema))
        columns = ", ".join(
            f"from_json(cells[{place}], {views.literal(json.dumps(kind))})"
            for place, kind in enumerate(kinds.values(), 1)
        )
        # Through JSON, since PyArrow would import pandas, which takes longer than most commands.
        encoded = (views.to_json([row.get(name) for name in kinds]) for row in rows)
        with self.con.cursor() as cursor:  # Of its own, since `rows` may come from a query.
            name = _create(cursor, kinds)
            for batch in _batches(encoded):
                cells = views.from_json(batch, '[["JSON"]]')
                cursor.execute(f"INSERT INTO mad.{name} SELECT {columns} FROM unnest({cells}) AS row(cells)")
        return self.table(name, database="mad")

    def gather(self, tables: Iterable[ibis.Table]) -> ibis.Table:
        """Run tables of one schema, one after another, and keep their rows in that order."""
        name = None
        for table in tables:
            name = name or _create(self.con, self._sql_types(table.schema()))
            self.refresh()
            with plain_errors():
                self.con.execute(f"INSERT INTO mad.{name} {self.compile(table)}")
        return self.table(name, database="mad")

    def _sql_types(self, schema: ibis.Schema) -> dict[str, str]:
        return {name: self.compiler.type_mapper.to_string(kind) for name, kind in schema.items()}

    def get_schema(
        self, table_name: str, *, catalog: str | None = None, database: str | None = None
    ) -> ibis.Schema:
        # Ibis's own imports PyArrow, which takes longer than a vote on a small store.
        relation = self.con.sql(f'FROM {database or "main"}."{table_name}"')
        kinds = {kind: self.compiler.type_mapper.from_string(kind) for kind in set(map(str, relation.types))}
        return ibis.Schema(
            {name: kinds[str(kind)] for name, kind in zip(relation.columns, relation.types, strict=True)}
        )

    def _run_pre_execute_hooks(self, expr: ibis.Expr) -> None:
        if self._snapshot:
            self.refresh()
        super()._run_pre_execute_hooks(expr)

    def execute(self, *args: Any, **options: Any) -> Any:
        with plain_errors():
            return super().execute(*args, **options)

    def to_pyarrow(self, *args: Any, **options: Any) -> Any:
        with plain_errors():
            return super().to_pyarrow(*args, **options)


def _create(con: duckdb.DuckDBPyConnection, kinds: Mapping[str, str]) -> str:
    name = f"result_{secrets.token_hex(8)}"
    columns = ", ".join(f"{views.identifier(column)} {kind}" for column, kind in kinds.items())
    con.execute(f"CREATE TABLE mad.{name} ({columns})")
    return name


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


def _label(view: str, identity: object) -> str:
    return f"{view}_{hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:16]}"


def _source(table: str, parts: Sequence[Part]) -> str:
    """A table's files, read by column name. What an older file lacks takes its default."""
    declared = fields(TABLES[table].event)
    if not parts:
        columns = (f'NULL::{sql_type(field.type)} AS "{field.name}"' for field in declared)
        return f"(SELECT {', '.join(columns)} WHERE false)"
    paths = ", ".join(views.literal(f"mad://{part.name}") for part in parts)
    layout = ", ".join(
        f"'{field.name}': {{name: '{field.name}', type: '{sql_type(field.type)}', "
        f"default_value: {_default(field)}}}"
        for field in declared
    )
    files = f"read_parquet([{paths}], hive_partitioning = false, schema = MAP {{{layout}}})"
    filled = [
        f"[struct_update(item, {', '.join(updates)}) FOR item IN {field.name}] AS {field.name}"
        for field in declared
        if (
            updates := [
                f"{one.name} := coalesce(item.{one.name}, {_default(one)}::{sql_type(one.type)})"
                for one in members(field.type)
                if default(one) is not None
            ]
        )
    ]
    return f"(SELECT * REPLACE ({', '.join(filled)}) FROM {files})" if filled else files


def _default(field: msgspec.inspect.Field) -> str:
    value = default(field)
    if value is None:
        return "NULL"
    return views.literal(value if isinstance(value, str) else views.to_json(value).decode())


def fetch(expr: ibis.Table, *, whole: bool = False) -> Iterator[dict[str, Any]]:
    """A table's rows, without pandas or PyArrow. Finish with them before the next query.

    They are streamed, unless they are wanted `whole`.
    """
    backend = ibis.get_backend(expr)
    with plain_errors():
        result = backend._to_duckdb_relation(expr, limit=None)
        # DuckDB 1.5 can hang for good when it streams a UNION of large queries (its issue 22215).
        if whole or any(table.name in backend.unions for table in expr.op().find(DatabaseTable)):
            result.execute()
        names = expr.columns
        while rows := result.fetchmany(2048):
            yield from (dict(zip(names, row, strict=True)) for row in rows)
