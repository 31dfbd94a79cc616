"""A snapshot's parts as files that DuckDB reads, through their checksums."""

import datetime
import weakref
from collections.abc import Sequence
from typing import Any

import fsspec
import msgspec

from mad_store.analysis.sql import from_json, identifier, literal, to_json
from mad_store.log.manifest import Part
from mad_store.log.snapshot import Snapshot
from mad_store.schemas.tables import TABLES, default, fields, members, sql_type

_LAYOUT = '"MAP(VARCHAR, STRUCT(name VARCHAR, type VARCHAR, default_value VARCHAR))"'


class Files(fsspec.AbstractFileSystem):
    """The `mad://` files of every snapshot that is still in use."""

    protocol = "mad"
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self._parts: weakref.WeakKeyDictionary[Snapshot, dict[str, Part]] = weakref.WeakKeyDictionary()

    def add(self, snapshot: Snapshot) -> None:
        self._parts[snapshot] = {_path(part): part for table in TABLES for part in snapshot.parts[table]}

    def _find(self, path: str) -> tuple[Snapshot, Part]:
        return next((snapshot, parts[path]) for snapshot, parts in list(self._parts.items()) if path in parts)

    def open(self, path: str, *_: Any, **__: Any) -> Any:
        snapshot, part = self._find(path)
        return snapshot.open(part)

    def size(self, path: str) -> int:
        return self._find(path)[1].size

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]

    def modified(self, path: str) -> datetime.datetime:
        return datetime.datetime(2000, 1, 1)  # A name is never reused, so cached footers stay valid.


def _path(part: Part) -> str:
    return f"mad://{part.name}"


def scan(
    snapshot: Snapshot,
    table: str,
    parts: Sequence[Part] | None = None,
    *,
    filled: bool = True,
    more: str = "",
) -> str:
    """A table's files, or some, read by column name. What an older file lacks takes its default.

    So does a member of a list's structs, which is slow, unless it need not be `filled`. `more` columns
    may read the files by the alias `scanned`.
    """
    declared = fields(TABLES[table].event)
    columns = [(field.name, sql_type(field.type), _default(field)) for field in declared]
    if not (parts := snapshot.parts[table] if parts is None else parts):
        blank = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind, _ in columns)
        return f"(SELECT {blank}, {more} WHERE false)"
    paths = ", ".join(literal(_path(part)) for part in parts)
    layout = {name: {"name": name, "type": kind, "default_value": value} for name, kind, value in columns}
    files = f"read_parquet([{paths}], hive_partitioning = false, schema = {from_json(layout, _LAYOUT)})"
    updated = [
        f"[struct_update(item, {', '.join(updates)}) FOR item IN {field.name}] AS {field.name}"
        for field in declared
        if (
            updates := [
                f"{one.name} := coalesce(item.{one.name}, {literal(value)}::{sql_type(one.type)})"
                for one in members(field.type)
                if (value := _default(one)) is not None
            ]
        )
    ]
    replaced = f"REPLACE ({', '.join(updated)})" if filled and updated else ""
    return f"(SELECT * {replaced}, {more} FROM {files} AS scanned)" if replaced or more else files


def _default(field: msgspec.inspect.Field) -> str | None:
    value = default(field)
    return value if value is None or isinstance(value, str) else to_json(value).decode()
