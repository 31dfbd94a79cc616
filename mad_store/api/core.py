"""The handle under the names that the remaining mixins use."""

from __future__ import annotations

import os

from mad_store.db.handle import Handle, Selectors, fetch, fetch_all

__all__ = ["Core", "Selectors", "fetch", "fetch_all"]


class Core:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._handle = handle = Handle(path)
        self.path = handle.path
        self._scope = handle.scope
        self._matching_runs = handle.matching_runs
        self._rows = handle.rows
        self._table = handle.table
        self._events = handle.events
        self._counts = handle.counts
        self._ingest = handle.ingest
        self._amend = handle.amend
        self._writer = handle.writer
        self._log = handle.log
        handle.flips_view = lambda scope: self._flips_view(warn=bool(scope.names))  # type: ignore[attr-defined]
