"""What every command builds on: selecting runs, running queries, and adding events."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mad_store.analysis.options import Options, Selectors, two_sides

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.scope import Scope
    from mad_store.db.database import Database
    from mad_store.db.source import Source
    from mad_store.log.writer import Writer
    from mad_store.schemas.events import Event

__all__ = ["Handle", "Selectors", "fetch", "fetch_all"]


def fetch(table: Table) -> Iterator[dict[str, Any]]:
    """Stream a table's rows without pandas or PyArrow."""
    return table.get_backend().database.fetch(table)


def fetch_all(table: Table) -> list[dict[str, Any]]:
    return list(table.get_backend().database.fetch(table, whole=True))


class Handle:
    """One store, open for reading and writing."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        from mad_store.log.manifest import locate
        from mad_store.log.snapshot import Log

        self.path = locate(path).absolute()
        self.log = Log(self.path)
        self._source: Source | None = None
        self._published: dict[str, tuple[Source, bool, Table]] = {}

    @cached_property
    def database(self) -> Database:
        from mad_store.db.database import Database

        return Database()

    @property
    def source(self) -> Source:
        """The store as it is now."""
        snapshot = self.log.existing()
        if self._source is None or self._source.snapshot is not snapshot:
            from mad_store.db.source import Source

            self._source = Source(self.database, snapshot)
        return self._source

    def scope(self, runs: Selectors = None, **options: Any) -> Scope:
        given = Options(**options)
        return self.source.scope(runs, given)

    def sides(self, a: Selectors, b: Selectors, **options: Any) -> list[Scope]:
        """Two scopes at one moment, under the shared options and `rule_a`, `round_b` and their like."""
        from mad_store.analysis.voting.choosing import apportioned

        given, source = two_sides(options), self.source
        return apportioned([source.scope(runs, own) for runs, own in zip((a, b), given, strict=True)])

    def matching_runs(self, runs: Selectors, *, retracted: bool = False) -> list[str]:
        return self.source.matching(runs, retracted=retracted)

    def publish(self, views: Collection[str], read: Collection[str]) -> None:
        """Bring the views that users query up to date. Those whose rows are not `read` need only columns."""
        source = self.source
        for view in views:
            known, filled, _ = self._published.get(view, (None, False, None))
            if known is not source or (view in read and not filled):
                scope = source.scope(None if view in read else [], Options())
                table = _view(view, scope)
                self.database.tuples(
                    f"CREATE OR REPLACE VIEW main.{view} AS {self.database.backend.sql_of(table)}"
                )
                self._published[view] = source, view in read, table

    def sql(self, query: Any = None) -> Table:
        from mad_store.db import queries

        return queries.sql(self, query)

    def rows(self, table: Table) -> list[dict[str, Any]]:
        return fetch_all(table)

    def table(self, rows: Iterable[Mapping[str, Any]], schema: Any = None) -> Table:
        """Wrap computed rows. It needs no store."""
        return self.database.result(rows, schema)

    def events(self, table: str, runs: Iterable[str]) -> Iterator[Any]:
        wanted = set(runs)
        return self.log.snapshot(wanted).events(table, wanted)

    def counts(self, table: str) -> Mapping[str, int]:
        return self.log.snapshot().counts(table)

    def ingest(self, events: Iterable[Event]) -> dict[str, bool]:
        from mad_store.log import merging

        return merging.ingest(self.log, events)

    def amend(self, events: Iterable[Event]) -> None:
        from mad_store.log import admission

        admission.amend(self.log, events)

    def writer(
        self,
        starts: Iterable[Event],
        runs: Sequence[str],
        *,
        scope: str = "turns",
        shard: tuple[int, int] = (0, 1),
    ) -> Writer:
        from mad_store.log import admission

        return admission.open_writer(self.log, list(starts), runs, scope, shard)


def _view(name: str, scope: Scope) -> Table:
    if name == "votes":
        from mad_store.analysis.outcomes import outcomes

        columns = ("problem_key", "final", "rule", "answer", "correct", "tie")
        return outcomes(scope, *columns, round="each").relocate("problem_key", before="round")
    if name == "flips":
        from mad_store.analysis.measures import flips

        return flips.listed(scope, lenient=True)
    return scope.source.view(name, scope.names)
