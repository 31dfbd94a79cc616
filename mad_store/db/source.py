"""One snapshot in DuckDB: its catalogue of runs, and the views and turns of any of them."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from mad_store.analysis import selectors, views
from mad_store.analysis.scope import BATCH, Scope
from mad_store.analysis.sql import among, identifier, literal
from mad_store.db.files import scan
from mad_store.schemas.columns import RUN_COLUMNS
from mad_store.schemas.errors import MadError, near, some
from mad_store.schemas.finish_reasons import meaning
from mad_store.schemas.tables import TABLES

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.frames import Frame
    from mad_store.analysis.options import Options, Selectors
    from mad_store.analysis.voting.weighing import Rule
    from mad_store.db.database import Database, Name
    from mad_store.log.manifest import Part
    from mad_store.log.snapshot import Snapshot

logger = logging.getLogger(__name__)


class Source:
    def __init__(self, database: Database, snapshot: Snapshot) -> None:
        self.database, self.snapshot = database, snapshot
        database.files.add(snapshot)
        self._labels = database.labels.add(snapshot) if snapshot.labels else None
        problems, turns, endings = map(snapshot.counts, ("problems", "turns", "endings"))
        live = {run for entry in snapshot.manifest.journals if entry.scope == "turns" for run in entry.runs}
        sizes = [
            views.Size(run, problems[run], turns[run], endings[run], run in live)
            for run in snapshot.counts("runs")
        ]
        query = views.catalogue(scan(snapshot, "runs", filled=False), scan(snapshot, "amendments"), sizes)
        with ThreadPoolExecutor(1) as pool:  # DuckDB works while Ibis is imported.
            catalogue = pool.submit(database.create, "TABLE", f"AS {query}", snapshot)
            import_module("mad_store.db.backend")
        self._catalogue = catalogue.result()
        listed = database.tuples(
            f"SELECT run, {', '.join(views.RunFacts._fields)} FROM mad.{self._catalogue}"
        )
        self.facts = {row[0]: views.RunFacts._make(row[1:]) for row in listed}
        self.names = [run for run, facts in self.facts.items() if facts.retracted is None]
        self.retracted = [run for run, facts in self.facts.items() if facts.retracted is not None]
        self.default_rules: dict[str, Rule] = {}
        """Those that have been used, since each takes longer to prepare than a small vote."""
        self._told: set[str] = set()
        self._holders: dict[str, dict[str, list[int]]] = {}

    @cached_property
    def _described(self) -> Name:
        query = views.runs(scan(self.snapshot, "runs"), f"mad.{self._catalogue}")
        return self.database.create("TABLE", f"AS {query}")

    @property
    def every_run(self) -> Table:
        """The columns of `runs`, with retracted runs and their reason too."""
        return self.database.backend.named(self._described)

    @cached_property
    def _unusual(self) -> list[tuple[str, str]]:
        old = r"kind <> 'choice' AND gold_text IS NULL AND regexp_matches(gold, '[\\^=]|^[-(\[]*\d')"
        posed = scan(self.snapshot, "problems")
        return self.database.tuples(f"SELECT DISTINCT run, kind FROM {posed} WHERE kind = 'essay' OR {old}")

    @cached_property
    def essays(self) -> set[str]:
        """The runs that pose an essay."""
        return {run for run, kind in self._unusual if kind == "essay"}

    @cached_property
    def _maths_as_text(self) -> set[str]:
        """The runs in which release 0.2.0 took a formula for text, or read the answer to a LaTeX question."""
        runs = {run for run, kind in self._unusual if kind == "text"}
        if any(kind == "number" for _, kind in self._unusual):  # Only such stores have their questions read.
            latex = r"kind = 'number' AND gold_text IS NULL AND regexp_matches(question, '\\[a-z]{2}')"
            runs |= self._runs_in(f"{scan(self.snapshot, 'problems')} WHERE {latex}")
        return runs

    def _runs_in(self, rows: str) -> set[str]:
        return {run for (run,) in self.database.tuples(f"SELECT DISTINCT run FROM {rows}")}

    def tell_reading(self, runs: Collection[str], parser: str | None = None) -> None:
        """Say, once, which runs are not scored by our own reading, or by an old one of mathematics."""
        sourced = {run for run in runs if (self.facts[run].parser or "").startswith("source")} - self._told
        if sourced and parser is None:
            self._told |= sourced
            logger.info("%s: scored by the source's own verdicts, not by our reading.", some(sourced))
        old = self._maths_as_text.intersection(runs) - self._told
        if stale := {run for run in old if (parser or self.facts[run].parser) in (None, "mad-1", "mad-2")}:
            self._told |= stale
            logger.warning(
                "%s: mathematics is graded by its spelling, as release 0.2.0 read it, and may be off. "
                "`mad reparse` grades it by meaning.",
                some(stale),
            )

    def scope(self, runs: Selectors, options: Options) -> Scope:
        scope = Scope(self, self.matching(runs), options)
        if options.parser is not None:
            self._require_reading(scope, options.parser)
        return scope if options.where is None else scope.where(options.where)

    def matching(self, runs: Selectors, *, retracted: bool = False) -> list[str]:
        """The names that selectors match, among the standing runs or else among the retracted ones."""
        names, others = (self.retracted, self.names) if retracted else (self.names, self.retracted)
        if runs is None:
            return list(names)
        wanted = [runs] if isinstance(runs, str) else list(runs)
        for run in set(wanted).intersection(others):
            state = "is not retracted." if retracted else "is retracted. `mad retract --undo` brings it back."
            raise MadError(f'Run "{run}" {state}')
        return selectors.select(wanted, names, lambda key: self._run_values(key, retracted))

    def _run_values(self, key: str, retracted: bool) -> Mapping[str, str]:
        table = self._described if key in RUN_COLUMNS else self._catalogue
        runs = f"mad.{table} WHERE retracted IS {'NOT NULL' if retracted else 'NULL'}"
        tag = f"tags[{literal(key)}]"
        value = f"coalesce({tag}, {key}::VARCHAR)" if key in RUN_COLUMNS else tag
        found = dict(self.database.tuples(f"SELECT run, {value} AS value FROM {runs} AND value IS NOT NULL"))
        if not found and key not in RUN_COLUMNS:
            tags = [
                one for (one,) in self.database.tuples(f"SELECT DISTINCT unnest(map_keys(tags)) FROM {runs}")
            ]
            hint = near(key, (*tags, *RUN_COLUMNS))
            raise MadError(f'No run has a value for "{key}". Near tags and columns: {hint}.')
        return found

    def _require_reading(self, scope: Scope, parser: str) -> None:
        counted = "SELECT run, count(parser), count(*) FROM ({}) GROUP BY run"
        queries = (counted.format(self.select("turns", part.names, parser)) for part in scope.split(BATCH))
        counts = [row for query in queries for row in self.database.tuples(query)]
        if lacking := [run for run, read, _ in counts if not read]:
            run = min(lacking)
            stored = {
                event.parser for table in ("turns", "parses") for event in self.snapshot.events(table, [run])
            }
            raise MadError(
                f'There is no reading "{parser}" of {some(lacking)}. '
                f'"{run}" has: {", ".join(sorted(stored))}. `mad reparse` adds one.'
            )
        if unread := sum(taken - read for _, read, taken in counts):
            logger.warning('%s turns have no reading "%s", and count as unparsed.', f"{unread:,}", parser)

    def read_by(self, prefix: str) -> set[str]:
        """The standing runs that have a later reading whose name starts so."""
        parses = f"{self.events('parses', self.names)} WHERE starts_with(parser, {literal(prefix)})"
        return self._runs_in(parses)

    def _parts(self, table: str, runs: Collection[str]) -> list[Part]:
        parts = self.snapshot.parts[table]
        if table not in self._holders:
            self._holders[table] = defaultdict(list)
            for place, part in enumerate(parts):
                for run in part.runs:
                    self._holders[table][run].append(place)
        places = {place for run in runs for place in self._holders[table].get(run, ())}
        return [parts[place] for place in sorted(places)]

    def events(self, table: str, runs: Collection[str]) -> str:
        """SQL for some runs' events, which names only the files that hold them."""
        parts = self._parts(table, runs)
        others = {run for part in parts for run in part.runs}.difference(runs)
        labels = self._labels.sql(parts) if self._labels and table == "turns" else ""
        return f"(FROM {scan(self.snapshot, table, parts, more=labels)} WHERE {among(runs, others)})"

    def select(self, view: str, runs: Sequence[str], parser: str | None = None) -> str:
        """SQL for a view's rows of some runs."""
        if view == "turns":
            return views.turns(self.events, f"mad.{self._catalogue}", self.facts, runs, parser)
        if view == "problems":
            return views.problems(self.events("problems", runs))
        if view == "labels":
            return views.labels(self.snapshot.labels.values(), set(runs))
        if view == "replies":
            return f"SELECT * EXCLUDE (source) FROM {self.events('labels', runs)} WHERE model IS NOT NULL"
        if view not in ("runs", "seats"):
            return f"FROM {self.events(view.removeprefix('run_'), runs)}"
        chosen = among(runs, self.facts.keys() - set(runs))
        if view == "seats":
            return f"{views.seats(f'mad.{self._described}')} WHERE {chosen}"
        return f"SELECT * EXCLUDE (seats, retracted) FROM mad.{self._described} WHERE {chosen}"

    def view(
        self, view: str, runs: Sequence[str], parser: str | None = None, kept: Table | None = None
    ) -> Table:
        select = self.select(view, runs, parser)
        if kept is not None and view != "seats":
            listed = self.database.backend.sql_of(kept)
            if view == "runs":
                counts = f"SELECT run, count(*) AS kept FROM ({listed}) GROUP BY run"
                columns = "r.* REPLACE (coalesce(kept, 0) AS problems)"
                select = f"SELECT {columns} FROM ({select}) AS r LEFT JOIN ({counts}) USING (run)"
            else:
                select = f"FROM ({select}) SEMI JOIN ({listed}) USING (run, problem)"
        return self.database.backend.named(self.database.create("VIEW", f"AS {select}", self, kept))

    def read(self, runs: Sequence[str], parser: str | None, columns: Sequence[str]) -> Frame:
        """Columns of some runs' turns, in the order of their key."""
        from mad_store.db import parts

        as_stored = parser is None and not any(
            self.facts[run].parser or self.facts[run].lenders for run in runs
        )
        if as_stored and all(name in parts.READABLE or name in self.snapshot.labels for name in columns):
            steps = ["step"] * any(self.facts[run].irregular for run in runs)
            key = ["problem", "round", "agent", *steps]
            wanted = [*columns, *["finish_reason"] * ("truncated" in columns)]
            turns = parts.read(self.snapshot, self._parts("turns", runs), runs, wanted, key, self._labels)
            if "truncated" not in columns or "stopped" not in map(meaning, turns.texts("finish_reason")):
                return turns  # Otherwise the view mends `truncated`.
        named = ", ".join(map(identifier, dict.fromkeys(("run", *columns))))
        order = ", ".join(TABLES["turns"].key)
        frame = self.database.frame(
            f"SELECT {named} FROM ({self.select('turns', runs, parser)}) ORDER BY {order}"
        )
        return frame.add(run=frame.columns["run"].coded_as(runs))
