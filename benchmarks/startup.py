"""How long the command takes when there is next to nothing to do."""

from collections.abc import Iterator

from benchmarks import grid
from benchmarks.measure import in_turn, mad, python
from benchmarks.rows import Row


def starting() -> Iterator[Row]:
    for work, command, code in (
        ("`mad --help`", mad("--help"), "import typer, rich"),
        (
            "`mad vote` on 10 runs",
            mad("vote --store", grid.store(grid.SMALL)),
            "import ibis; ibis.duckdb.connect()",
        ),
    ):
        ours, bare = in_turn(command, python(code), passes=7)
        yield Row(work, ours, f"`{code}`", bare, within=1.5)


PARTS = (starting,)
