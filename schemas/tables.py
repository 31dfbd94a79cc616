"""Each event type as a table: its name, its unique key and its Arrow schema."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import inspect

from mad_store.schemas.events import (
    ClaimJudged,
    Event,
    ProblemEnded,
    ProblemPosed,
    RunAmended,
    RunStarted,
    TurnLabelled,
    TurnParsed,
    TurnTaken,
)

if TYPE_CHECKING:  # A vote on sealed files needs no PyArrow, and starts sooner without it.
    import pyarrow as pa


class EventTable(NamedTuple):
    event: type[Event]
    key: tuple[str, ...]
    """Unique, and the order of rows in a sealed file."""
    bulk: str | None = None
    """The first of the trailing columns that few queries read."""


TABLES = {
    "runs": EventTable(RunStarted, ("run",)),
    "amendments": EventTable(RunAmended, ("run", "kind", "key", "at")),
    "problems": EventTable(ProblemPosed, ("run", "problem"), "question"),
    "turns": EventTable(TurnTaken, ("run", "problem", "round", "agent", "step"), "seed"),
    "endings": EventTable(ProblemEnded, ("run", "problem")),
    "parses": EventTable(TurnParsed, ("run", "parser", "problem", "round", "agent", "step")),
    "labels": EventTable(TurnLabelled, ("run", "name", "problem", "round", "agent", "step"), "completion"),
    "verdicts": EventTable(
        ClaimJudged, ("run", "judge", "problem", "agent", "direction", "position"), "claim"
    ),
}
TABLE_OF: dict[type, str] = {table.event: name for name, table in TABLES.items()}

_SCALARS: dict[type, tuple[str, str]] = {
    inspect.StrType: ("VARCHAR", "string"),
    inspect.LiteralType: ("VARCHAR", "string"),
    inspect.IntType: ("BIGINT", "int64"),
    inspect.FloatType: ("DOUBLE", "float64"),
    inspect.BoolType: ("BOOLEAN", "bool"),
}


def _bare(info: Any) -> Any:
    """A field's type without its description and without None."""
    info = info.type if isinstance(info, inspect.Metadata) else info
    return info.types[0] if isinstance(info, inspect.UnionType) else info


@cache
def fields(event: type) -> tuple[inspect.Field, ...]:
    return inspect.type_info(event).fields  # type: ignore[attr-defined]


def members(info: inspect.Type) -> tuple[inspect.Field, ...]:
    """The fields of the structs that a column lists, if it does."""
    item = getattr(_bare(info), "item_type", None)
    return getattr(item, "fields", ())


def default(field: inspect.Field) -> Any:
    """A field's value in the files that were written before it existed."""
    if field.default_factory is not msgspec.NODEFAULT:
        return field.default_factory()
    return None if field.default is msgspec.NODEFAULT else field.default


def sql_type(info: inspect.Type) -> str:
    match _bare(info):
        case inspect.VarTupleType(item_type=item):
            return f"{sql_type(item)}[]"
        case inspect.DictType():
            return "MAP(VARCHAR, VARCHAR)"
        case inspect.StructType(fields=members):
            return f"STRUCT({', '.join(f'{field.name} {sql_type(field.type)}' for field in members)})"
        case scalar:
            return _SCALARS[type(scalar)][0]


def _arrow_type(info: inspect.Type) -> pa.DataType:
    import pyarrow as pa

    match _bare(info):
        case inspect.VarTupleType(item_type=item):
            return pa.list_(pa.field("element", _arrow_type(item)))
        case inspect.DictType():
            return pa.map_(pa.string(), pa.string())
        case inspect.StructType(fields=members):
            return pa.struct([(field.name, _arrow_type(field.type)) for field in members])
        case scalar:
            return pa.type_for_alias(_SCALARS[type(scalar)][1])


@cache
def schema(table: str) -> pa.Schema:
    import pyarrow as pa

    return pa.schema([(field.name, _arrow_type(field.type)) for field in fields(TABLES[table].event)])


def conform(table: str, rows: pa.RecordBatch) -> pa.RecordBatch:
    """Rows that any release wrote, in today's columns."""
    import pyarrow as pa

    if rows.schema == schema(table):
        return rows

    def filled(
        declared: Sequence[inspect.Field], kinds: Any, found: dict[str, pa.Array], size: int
    ) -> Iterator[pa.Array]:
        for field, kind in zip(declared, (one.type for one in kinds), strict=True):
            column = found.get(field.name)
            if column is None:
                yield pa.repeat(pa.scalar(default(field), kind), size)
            elif members(field.type) and column.type != kind:
                items = column.values
                inner = dict(zip(items.type.names, items.flatten(), strict=True))
                arrays = list(filled(members(field.type), kind.value_type, inner, len(items)))
                structs = pa.StructArray.from_arrays(arrays, fields=list(kind.value_type))
                # Offsets of their own: Arrow takes no mask beside a slice of another array's.
                offsets = pa.concat_arrays([column.offsets])
                yield pa.ListArray.from_arrays(offsets, structs, kind, mask=column.is_null())
            else:
                yield column.cast(kind)

    found = dict(zip(rows.column_names, rows.columns, strict=True))
    columns = filled(fields(TABLES[table].event), schema(table), found, len(rows))
    return pa.record_batch(list(columns), schema=schema(table))


def to_arrow(table: str, events: Sequence[Event]) -> pa.Table:
    import pyarrow as pa

    if not events:
        return schema(table).empty_table()
    arrays = []
    for field, values in zip(
        schema(table), zip(*map(msgspec.structs.astuple, events), strict=True), strict=True
    ):
        if pa.types.is_list(field.type):  # Lists repeat and are slow to convert, so each is converted once.
            distinct: dict[int, int] = {}
            places = [distinct.setdefault(id(value), len(distinct)) for value in values]
            lists = list({id(value): value for value in values}.values())
            arrays.append(pa.array(msgspec.to_builtins(lists), field.type).take(places))
        else:
            arrays.append(pa.array(values, field.type))
    return pa.table(arrays, schema=schema(table))


def from_arrow(table: str, rows: pa.Table | pa.RecordBatch) -> list[Any]:
    import pyarrow as pa

    event: Any = TABLES[table].event
    # By column, and with the option for maps alone: it makes PyArrow several times slower.
    columns = (
        column.to_pylist(maps_as_pydicts="strict" if pa.types.is_map(column.type) else None)
        for column in rows.columns
    )
    values = map(zip, itertools.repeat(rows.column_names), zip(*columns, strict=True))
    return msgspec.convert(list(map(dict, values)), list[event])
