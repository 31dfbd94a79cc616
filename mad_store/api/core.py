"""The handle under the names that the remaining mixins use."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from mad_store.db.handle import Handle, Selectors, fetch, fetch_all

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.log.database import Database

__all__ = ["Core", "Selectors", "fetch", "fetch_all"]


class Core:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._handle = handle = Handle(path)
        self.path = handle.path
        self._scope = handle.scope
        self._matching_runs = handle.matching_runs
        self._rows = handle.rows
        self._table = handle.table
        self._define = handle.define
        self._events = handle.events
        self._counts = handle.counts
        self._ingest = handle.ingest
        self._amend = handle.amend
        self._writer = handle.writer
        self._log = handle.log

    @property
    def _con(self) -> Database:
        return self._handle.con

    @property
    def _database(self) -> Database:
        return self._handle.database

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @property
    def turns(self) -> Table:
        """A row per turn."""
        return self._con.table("turns")

    @property
    def problems(self) -> Table:
        """A row per problem key."""
        return self._con.table("problems")

    @property
    def seats(self) -> Table:
        """A row per run and seat."""
        return self._con.table("seats")

    @property
    def verdicts(self) -> Table:
        """A row per claim and judge."""
        return self._con.table("verdicts")
