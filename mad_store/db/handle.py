"""What every command builds on: selecting runs, running queries, and adding events."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mad_store.db import notebook
from mad_store.schemas.errors import MadError, near, some

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.views import Views
    from mad_store.log.database import Database
    from mad_store.log.writer import Writer
    from mad_store.schemas.events import Event

Selectors = str | Sequence[str] | None
"""Names, globs or `key=value[,key=value]`. None means all runs, and an empty list none."""

logger = logging.getLogger(__name__)


def fetch(expr: Table) -> Iterator[dict[str, Any]]:
    """Stream a table's rows without pandas or PyArrow. Finish with them before the next query."""
    from mad_store.log import database

    return database.fetch(expr)


def fetch_all(expr: Table) -> list[dict[str, Any]]:
    from mad_store.log import database

    return list(database.fetch(expr, whole=True))


class Handle:
    """One store, open for reading and writing."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        from mad_store.log.manifest import locate
        from mad_store.log.snapshot import Log

        self.path = locate(path).absolute()
        self.log = Log(self.path)

    @cached_property
    def database(self) -> Database:
        from mad_store.log.database import Database

        notebook.register()
        return Database.over(self.log)

    @property
    def con(self) -> Database:
        self.log.existing()  # Before Ibis is imported, so that a missing store is told at once.
        self.database.refresh()
        return self.database

    def scope(self, runs: Selectors = None, *, parser: str | None = None) -> Views:
        views = self.con.views_of(self.matching_runs(runs), parser)
        if parser is not None:
            self._require_reading(views, parser)
        return views

    def matching_runs(self, runs: Selectors, *, retracted: bool = False) -> list[str]:
        """The names that selectors match, among the standing runs or else among the retracted ones."""
        from mad_store.analysis import selectors

        con = self.database
        names, others = (con.retracted, con.names) if retracted else (con.names, con.retracted)
        if runs is None:
            return names
        wanted = [runs] if isinstance(runs, str) else list(runs)
        for run in set(wanted).intersection(others):
            state = "is not retracted." if retracted else "is retracted. `mad retract --undo` brings it back."
            raise MadError(f'Run "{run}" {state}')
        return selectors.select(wanted, names, lambda key: self._run_values(key, retracted))

    def _run_values(self, key: str, retracted: bool) -> Mapping[str, str]:
        from mad_store.analysis.views import RUN_COLUMNS, literal

        con = self.database.con
        runs = f"mad.runs WHERE retracted IS {'NOT NULL' if retracted else 'NULL'}"
        value = f"{key}::VARCHAR" if key in RUN_COLUMNS else f"tags[{literal(key)}]"
        found = dict(
            con.execute(f"SELECT run, {value} AS value FROM {runs} AND value IS NOT NULL").fetchall()
        )
        if not found:
            tags = [
                tag
                for (tag,) in con.execute(f"SELECT DISTINCT unnest(map_keys(tags)) FROM {runs}").fetchall()
            ]
            others = (name for name in (*tags, *RUN_COLUMNS) if name != key)
            raise MadError(f'No run has a value for "{key}". Near tags and columns: {near(key, others)}.')
        return found

    def _require_reading(self, views: Views, parser: str) -> None:
        turns = views.turns
        counts = self.rows(turns.group_by("run").agg(read=turns.parser.count(), turns=turns.count()))
        if lacking := [row["run"] for row in counts if not row["read"]]:
            stored = {
                event.parser for table in ("turns", "parses") for event in self.events(table, [min(lacking)])
            }
            raise MadError(
                f'There is no reading "{parser}" of {some(lacking)}. '
                f'"{min(lacking)}" has: {", ".join(sorted(stored))}. `mad reparse` adds one.'
            )
        if unread := sum(row["turns"] - row["read"] for row in counts):
            logger.warning('%s turns have no reading "%s", and count as unparsed.', f"{unread:,}", parser)

    def rows(self, expr: Table) -> list[dict[str, Any]]:
        return fetch_all(expr)

    def table(self, rows: Iterable[Mapping[str, Any]], schema: Any = None) -> Table:
        """Wrap computed rows. It needs no store."""
        return self.database.result(rows, schema)

    def define(self, name: str, expr: Table) -> None:
        con = self.con
        con.raw_sql(f'CREATE OR REPLACE VIEW "{name}" AS {con.compile(expr)}')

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
