"""A snapshot's parts as files that DuckDB reads, through their checksums."""

import datetime
import weakref
from collections.abc import Sequence
from typing import Any

import fsspec
import msgspec

from mad_store.analysis import views
from mad_store.log.manifest import Part
from mad_store.log.snapshot import Snapshot
from mad_store.schemas.tables import TABLES, default, fields, members, sql_type


class Files(fsspec.AbstractFileSystem):
    """The `mad://` files of every snapshot that is still in use."""

    protocol = "mad"
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self._parts: weakref.WeakKeyDictionary[Snapshot, dict[str, Part]] = weakref.WeakKeyDictionary()

    def add(self, snapshot: Snapshot) -> None:
        self._parts[snapshot] = {
            _path(snapshot, part): part for table in TABLES for part in snapshot.parts[table]
        }

    def _find(self, path: str) -> tuple[Snapshot, Part]:
        return next((snapshot, parts[path]) for snapshot, parts in list(self._parts.items()) if path in parts)

    def open(self, path: str, *_: Any, **__: Any) -> Any:
        snapshot, part = self._find(path)
        return snapshot.labelled[part.name].open() if part.table == "turns" else snapshot.open(part)

    def size(self, path: str) -> int:
        snapshot, part = self._find(path)
        return snapshot.labelled[part.name].size if part.table == "turns" else part.size

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]

    def modified(self, path: str) -> datetime.datetime:
        return datetime.datetime(2000, 1, 1)  # A name is never reused, so cached footers stay valid.


def _path(snapshot: Snapshot, part: Part) -> str:
    return f"mad://{snapshot.labelled[part.name].name if part.table == 'turns' else part.name}"


def scan(snapshot: Snapshot, table: str, parts: Sequence[Part] | None = None, *, filled: bool = True) -> str:
    """A table's files, or some, read by column name. What an older file lacks takes its default.

    So does a member of a list's structs, which is slow, unless it need not be `filled`.
    """
    declared = fields(TABLES[table].event)
    columns = [(field.name, sql_type(field.type), _default(field)) for field in declared]
    if table == "turns":
        labels = snapshot.labels.values()
        columns += [(one.name, "DOUBLE" if one.type == "number" else "VARCHAR", "NULL") for one in labels]
    if not (parts := snapshot.parts[table] if parts is None else parts):
        blank = ", ".join(f"NULL::{kind} AS {views.identifier(name)}" for name, kind, _ in columns)
        return f"(SELECT {blank} WHERE false)"
    paths = ", ".join(views.literal(_path(snapshot, part)) for part in parts)
    layout = ", ".join(
        f"{views.literal(name)}: {{name: {views.literal(name)}, type: '{kind}', default_value: {value}}}"
        for name, kind, value in columns
    )
    files = f"read_parquet([{paths}], hive_partitioning = false, schema = MAP {{{layout}}})"
    updated = [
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
    return f"(SELECT * REPLACE ({', '.join(updated)}) FROM {files})" if filled and updated else files


def _default(field: msgspec.inspect.Field) -> str:
    value = default(field)
    if value is None:
        return "NULL"
    return views.literal(value if isinstance(value, str) else views.to_json(value).decode())
