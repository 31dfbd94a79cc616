"""A user's Parquet file as rows. Its text is measured before any of it is spelt out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mad_store.generators.inputs.files import check_unpacked
from mad_store.schemas.errors import MadError
from mad_store.schemas.limits import MAX_DECODED, MAX_LINE

_BATCH_BYTES = 2**22
_CELL_BYTES = 16
_WAY_OUT = "save it as JSON Lines"


@contextmanager
def _opened(path: Path, **options: Any) -> Iterator[pq.ParquetFile]:
    try:
        # As a file: PyArrow would take a name such as qwen3:8b.parquet for a URI.
        with pa.OSFile(bytes(path)) as file:
            yield pq.ParquetFile(
                file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True, **options
            )
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise MadError(f"{path} is not a whole Parquet file ({error}). Copy or write it again.") from None


def read_parquet(path: Path) -> tuple[tuple[str, ...], Iterator[tuple[Any, ...]]]:
    """The columns' names, and the rows."""
    with _opened(path) as file:
        names, metadata = tuple(file.schema_arrow.names), file.metadata

    def rows() -> Iterator[tuple[Any, ...]]:
        in_a_batch = _BATCH_BYTES * metadata.num_rows // max(_unpacked_size(path, metadata), 1)
        with _opened(path) as file:
            for batch in file.iter_batches(min(max(in_a_batch, 1), 512), use_threads=False):
                yield from zip(*(column.to_pylist() for column in batch), strict=True)

    return names, rows()


def _unpacked_size(path: Path, metadata: pq.FileMetaData) -> int:
    """The bytes of all cells. The footer counts a repeated text once, so the texts are then read."""
    size = 0
    texts: dict[str, list[pq.ColumnChunkMetaData]] = {}
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for place, chunk in enumerate(map(group.column, range(group.num_columns))):
            if chunk.total_uncompressed_size > MAX_LINE + MAX_DECODED[1] * chunk.total_compressed_size:
                raise MadError(
                    f'{path}: column "{chunk.path_in_schema}" unpacks to more than the limit of '
                    f"{MAX_LINE // 2**20} MiB plus {MAX_DECODED[1]:,} times its own size. Shorten its cells."
                )
            width = max(_CELL_BYTES, metadata.schema.column(place).length)
            size += chunk.num_values * width + chunk.total_uncompressed_size
            if chunk.physical_type == "BYTE_ARRAY":
                texts.setdefault(chunk.path_in_schema, []).append(chunk)
    check_unpacked(path, size, MAX_DECODED, _WAY_OUT)
    text = 0
    for name, chunks in texts.items():
        coded = all(map(_suits_codes, chunks))
        with _opened(path, read_dictionary=[name] * coded) as file:
            for group, chunk in enumerate(chunks):
                # Without codes, any cell may be as long as its whole chunk.
                safe = (MAX_LINE + 100 * chunk.total_compressed_size) // (chunk.total_uncompressed_size or 1)
                rows = 2**16 if coded else min(max(safe, 1), 512)
                for batch in file.iter_batches(rows, [group], [name], use_threads=False):
                    text += sum(map(_text_bytes, batch))
                    check_unpacked(path, text, MAX_DECODED, _WAY_OUT)
    return max(size, text)


def _suits_codes(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether to read a chunk as its distinct texts and their numbers, which is slow for much real text."""
    real = 2**24 < chunk.total_uncompressed_size < 50 * chunk.total_compressed_size
    return not real and not any(encoding.startswith("DELTA") for encoding in chunk.encodings)


def _text_bytes(cells: pa.Array) -> int:
    if isinstance(cells, pa.DictionaryArray):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    if isinstance(cells, pa.StructArray):
        return sum(map(_text_bytes, cells.flatten()))
    return _text_bytes(cells.values) if pa.types.is_nested(cells.type) else cells.nbytes
