"""Frames to and from Arrow. It goes by buffers, since PyArrow's own conversions import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mad_store.analysis.frames import Column, Frame

_DTYPES = {"double": "float64", "float": "float32"}


def _bits(buffer: pa.Buffer, array: pa.Array) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(bool)


def _packed(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def column(array: pa.Array) -> Column:
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        array = array.dictionary_encode()
    if pa.types.is_dictionary(array.type):
        codes, known, _ = column(array.indices)
        return Column(
            codes if known is None else np.where(known, codes, -1), None, array.dictionary.to_pylist()
        )
    if pa.types.is_boolean(array.type):
        values = _bits(array.buffers()[1] or b"", array)
    elif pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        dtype = np.dtype(_DTYPES.get(str(array.type), str(array.type)))
        values = np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize)
    else:
        return Column(np.fromiter(array.to_pylist(), object, len(array)))
    return Column.of_numbers(values, _bits(array.buffers()[0], array)) if array.null_count else Column(values)


def from_arrow(table: pa.Table) -> Frame:
    return Frame(
        {
            name: Column.concat([column(chunk) for chunk in chunks.chunks or [pa.nulls(0, chunks.type)]])
            for name, chunks in zip(table.column_names, table.columns, strict=True)
        }
    )


def _strings(texts: Sequence[str]) -> pa.Array:
    joined = "".join(texts)
    sizes = np.fromiter(map(len, texts if joined.isascii() else map(str.encode, texts)), np.int64, len(texts))
    buffers = [None, pa.py_buffer(np.append(0, sizes.cumsum())), pa.py_buffer(joined.encode())]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def array(source: Column) -> pa.Array:
    values, known, texts = source
    if texts is not None:
        codes = array(Column.of_numbers(values, values >= 0))
        return pa.DictionaryArray.from_arrays(codes, _strings(texts or [""]), safe=False)
    if values.dtype == object:
        return pa.array(values.tolist())
    content = _packed(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    buffers = [None if known is None else _packed(known), content]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def stream(frame: Frame) -> Any:
    """For DuckDB to scan once."""
    arrays = [array(one) for one in frame.columns.values()]
    return pa.Table.from_arrays(arrays, names=list(frame.columns)).__arrow_c_stream__()


def read(relation: Any) -> Frame:
    return from_arrow(pa.RecordBatchReader.from_stream(relation).read_all())
