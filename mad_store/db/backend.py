"""Ibis over our connection."""

from __future__ import annotations

from functools import cache
from typing import Any

import ibis
import ibis.backends.duckdb
from ibis.backends.sql.datatypes import DuckDBType
from ibis.expr.operations import DatabaseTable, Field, Namespace, Subquery, WindowFunction

from mad_store.db.database import Database, Name, plain_errors

_ibis_type, _sql_type = cache(DuckDBType.from_string), cache(DuckDBType.to_string)


class Backend(ibis.backends.duckdb.Backend):
    database: Database

    @classmethod
    def over(cls, database: Database) -> Backend:
        backend = cls.from_connection(database.con)
        backend.database = database
        return backend

    @property
    def db_identity(self) -> str:
        return f"mad_{id(self)}"

    def named(self, name: Name) -> ibis.Table:
        with plain_errors():
            schema = self.get_schema(name, database="mad")
        return DatabaseTable(name, schema, self, Namespace(database="mad")).to_expr()

    def names_in(self, expr: ibis.Expr) -> list[Name]:
        return [table.name for table in expr.op().find(DatabaseTable) if isinstance(table.name, Name)]

    def sql_of(self, table: ibis.Table) -> str:
        """The query, with all that it reads in place and up to date."""
        self._run_pre_execute_hooks(table)
        op = table.op()
        return f"FROM mad.{op.name}" if isinstance(getattr(op, "name", None), Name) else self.compile(table)

    def sql_types(self, schema: Any) -> dict[str, str]:
        return {name: _sql_type(kind) for name, kind in ibis.schema(schema).items()}

    def inputs(self, table: ibis.Table) -> tuple[set[str], list[set[str]]]:
        """The columns that a projection reads, and those that group each of its windows and subqueries."""
        values = table.op().values.values()
        names = {field.name for value in values for field in value.find(Field)}
        windows = [node for value in values for node in value.find((WindowFunction, Subquery))]
        return names, [
            {by.name for by in getattr(one, "group_by", ()) if isinstance(by, Field)} for one in windows
        ]

    def table_of(self, column: ibis.Column) -> ibis.Table | None:
        """The table that a column is computed from, if there is just one."""
        parents = column.op().relations
        return next(iter(parents)).to_expr() if len(parents) == 1 else None

    def lacks_rows(self, error: Exception) -> bool:
        """Whether code failed because it ran a table that has only columns."""
        return isinstance(error, ibis.IbisError) and "unbound tables" in str(error)

    def get_schema(
        self, table_name: str, *, catalog: str | None = None, database: str | None = None
    ) -> ibis.Schema:
        # Ibis's own imports PyArrow, which takes longer than a query of a small store.
        relation = self.con.sql(f'FROM {database or "main"}."{table_name}"')
        return ibis.Schema(
            dict(zip(relation.columns, map(_ibis_type, map(str, relation.types)), strict=True))
        )

    def _register_in_memory_table(self, op: Any) -> None:
        # Ibis's own would show on this connection alone, and most of our queries run on its cursors.
        self.con.from_arrow(op.data.to_pyarrow(op.schema)).create(op.name)

    def _run_pre_execute_hooks(self, expr: ibis.Expr) -> None:
        for name in self.names_in(expr):
            if name.before:
                name.before()
        super()._run_pre_execute_hooks(expr)

    def execute(self, *args: Any, **options: Any) -> Any:
        with plain_errors():
            return super().execute(*args, **options)

    def to_pyarrow(self, *args: Any, **options: Any) -> Any:
        with plain_errors():
            return super().to_pyarrow(*args, **options)
