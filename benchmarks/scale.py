"""Import, verify, merge and compact the grid, against a tenth of it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks import grid
from benchmarks.grid import PAPER, TENTH, Shape
from benchmarks.inputs import copied, kept, scratch
from benchmarks.measure import Timed, mad
from benchmarks.rows import GB, LINEAR, Row
from mad_store.log import parts
from mad_store.log.snapshot import Log
from mad_store.log.staging import Stage


def fragment(shape: Shape, target: Path) -> None:
    """Copy a store into files of 8 MB each, as writers would leave it if they never compacted."""
    snapshot = Log(grid.store(shape)).existing()
    with mock.patch.object(parts, "FULL", 2**23), Stage(target) as stage:
        for table, listed in snapshot.parts.items():
            for part in listed:
                stage.add_rows(table, parts.batches(part, snapshot.open(part)))
        stage.commit(lambda manifest: manifest)


def fragments(shape: Shape) -> Path:
    return kept(f"fragments-{shape.name}.mad", partial(fragment, shape))


def upkeep(shape: Shape) -> Iterator[tuple[str, Timed]]:
    store = grid.store(shape)
    yield "`mad verify`", mad("verify --store", store)()
    with scratch() as folder:
        yield "`mad merge` into a new store", mad("merge", store, "--store", folder / "new.mad")()
    with copied(fragments(shape)) as copy:
        yield "`mad compact` of 8 MB files", mad("compact --store", copy)()
        yield "`mad merge`, comparing every turn", mad("merge", store, "--store", copy)()
    with scratch() as folder:
        yield "`mad import` of a Parquet file per run", grid.importing(shape, folder / "new.mad")()


def growing() -> Iterator[Row]:
    for (work, tenth), (_, whole) in zip(upkeep(TENTH), upkeep(PAPER), strict=True):
        against = f"10 times its time on {TENTH.runs} runs"
        yield Row(work, whole, against, 10 * tenth.seconds, within=LINEAR, peak=2 * GB)


PARTS = (growing,)
