"""Sealed parts: sorted, immutable Parquet."""

import bisect
import itertools
import secrets
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mad_store.log.checked import CheckedFile
from mad_store.log.manifest import Label, Part
from mad_store.schemas.tables import TABLES, conform, default, fields, from_arrow, schema

FULL = 128 * 2**20
"""Bytes in memory per part, which bounds the memory of sorting one."""

_GROUP = 32 * 2**20  # Bytes in memory per row group: what a lookup decompresses, at most.
_SEGMENT = 2**20
_TAIL = 2**18  # DuckDB looks for the footer by reading up to this much of a file's end.
_UNIQUE_TEXT = {"completion", "reasoning", "prompt_hash", "seed", "seconds", "confidence", "number"}


def new_name(table: str) -> str:
    return f"data/{table}-{secrets.token_hex(10)}.parquet"


@cache
def _leaves(table: str) -> list[str]:
    """The paths of a table's Parquet columns."""
    sink = pa.BufferOutputStream()
    pq.write_metadata(schema(table), sink)
    return [column.path for column in pq.read_metadata(pa.BufferReader(sink.getvalue())).schema]


def _segments(table: str, content: pa.Buffer) -> tuple[tuple[int, int], ...]:
    """Cut a file between the narrow and the bulky columns of each row group, and checksum the pieces."""
    metadata = pq.read_metadata(pa.BufferReader(content))
    cuts = {len(content), max(0, len(content) - _TAIL), *range(0, len(content), _SEGMENT)}
    firsts = [
        place for place, column in enumerate(metadata.schema) if column.path in ("run", TABLES[table].bulk)
    ]
    for group, place in itertools.product(range(metadata.num_row_groups), firsts):
        chunk = metadata.row_group(group).column(place)
        cuts.add(chunk.dictionary_page_offset or chunk.data_page_offset)
    return tuple((end, zlib.crc32(content[start:end])) for start, end in itertools.pairwise(sorted(cuts)))


def encode(table: str, rows: pa.Table, *, compress: bool = True) -> tuple[Part, pa.Buffer]:
    """Sort rows by their key, and make a part of them."""
    key = list(TABLES[table].key)
    rows = rows.combine_chunks()
    order = pc.sort_indices(rows, [(column, "ascending") for column in key])
    step = min(2**17, max(1, len(rows) * _GROUP // max(1, rows.nbytes)))
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        schema(table),
        compression="zstd" if compress else "none",
        compression_level=9 if compress else None,
        use_dictionary=[leaf for leaf in _leaves(table) if leaf not in _UNIQUE_TEXT],
        write_statistics=key,
        store_schema=False,
        data_page_size=4 * 2**20,
        write_batch_size=64,
    ) as writer:
        for start in range(0, len(rows), step):
            writer.write_table(rows.take(order[start : start + step]))
    content = sink.getvalue()
    return described(new_name(table), table, rows, content), content


def in_memory(tables: Mapping[str, pa.Table], *, compress: bool = True) -> list[tuple[Part, bytes]]:
    """Rows by table, as parts that a snapshot holds and no disk has."""
    encoded = (encode(table, rows, compress=compress) for table, rows in tables.items())
    return [(part, content.to_pybytes()) for part, content in encoded]


def described(name: str, table: str, rows: pa.Table, content: pa.Buffer) -> Part:
    counts = pc.value_counts(rows["run"])
    runs = dict(
        sorted(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True))
    )
    labels = tuple(_labels(rows)) if table == "labels" else ()
    return Part(name, table, rows.nbytes, runs, _segments(table, content), labels)


def _labels(rows: pa.Table) -> Iterator[Label]:
    kind = pc.if_else(rows["text"].is_valid(), "text", pc.if_else(rows["number"].is_valid(), "number", None))
    rows = rows.append_column("type", kind)
    keys = ["name", "type", "source", "model"]
    totals = rows.group_by([*keys, "run"]).aggregate([([], "count_all")])
    groups = defaultdict(list)
    for row in totals.sort_by("run").to_pylist():
        groups[tuple(row[key] for key in keys)].append(row)
    for (name, type, source, model), group in groups.items():
        yield Label(name, type, source, model, {row["run"]: row["count_all"] for row in group})


def distinct(file: CheckedFile, column: str) -> list[str]:
    return pq.ParquetFile(file).read([column], use_threads=False)[column].unique().drop_null().to_pylist()


def holders(file: CheckedFile, column: str) -> set[str]:
    """The runs that have a value in a column."""
    stored = pq.ParquetFile(file).iter_batches(2**13, columns=["run", column], use_threads=False)
    return {
        run for rows in stored for run in rows["run"].filter(rows[column].is_valid()).unique().to_pylist()
    }


def batches(part: Part, file: CheckedFile, runs: Collection[str] | None = None) -> Iterator[pa.RecordBatch]:
    """The rows of some runs, in order and about a megabyte at a time. Other row groups are not read."""
    return (conform(part.table, batch) for batch in _stored(part, file, runs, None))


def columns(
    part: Part, file: CheckedFile, runs: Collection[str], names: Sequence[str], *, distinct: bool
) -> Iterator[tuple[Any, ...]]:
    """Some columns of those rows, of which `run` is one. With `distinct`, few rows are repeated."""
    defaults = {field.name: default(field) for field in fields(TABLES[part.table].event)}
    for batch in _stored(part, file, runs, names):
        rows = pa.table(batch).group_by(batch.column_names).aggregate([]) if distinct else batch
        found = rows.to_pydict()
        yield from zip(*(found.get(name) or [defaults[name]] * len(rows) for name in names), strict=True)


def _stored(
    part: Part, file: CheckedFile, runs: Collection[str] | None, names: Sequence[str] | None
) -> Iterator[pa.RecordBatch]:
    parquet = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
    sizes = (parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups))
    ends = list(itertools.accumulate(sizes))
    groups: set[int] = set()
    for (run, count), end in zip(part.runs.items(), itertools.accumulate(part.runs.values()), strict=True):
        if runs is None or run in runs:
            groups.update(range(bisect.bisect_right(ends, end - count), bisect.bisect_left(ends, end) + 1))
    size = 2**16 if names and "completion" not in names else max(1, ends[-1] * 2**20 // part.raw)
    for batch in parquet.iter_batches(size, sorted(groups), names, use_threads=False):
        held = batch["run"].unique()  # Sliced, since making an array from a list imports pandas.
        wanted = [held[at : at + 1] for at, run in enumerate(held.to_pylist()) if runs is None or run in runs]
        if len(wanted) == len(held):
            yield batch
        elif wanted:
            yield batch.filter(pc.is_in(batch["run"], pa.concat_arrays(wanted)))


def events(part: Part, file: CheckedFile, runs: Collection[str], only: Sequence[str] | None) -> Iterator[Any]:
    if only:
        return itertools.starmap(_row(*only), columns(part, file, runs, only, distinct=False))
    return (event for batch in batches(part, file, runs) for event in from_arrow(part.table, batch))


@cache
def _row(*names: str) -> type:
    return msgspec.defstruct("Row", names, gc=False)
