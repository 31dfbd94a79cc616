"""The selected runs and problems, as tables that can be queried. Every analysis starts from one."""

from __future__ import annotations

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from mad_store.analysis import views
from mad_store.analysis.options import Options, Selectors
from mad_store.schemas.errors import MadError, near, some

if TYPE_CHECKING:
    import numpy as np
    from ibis import Table

    from mad_store.analysis.frames import Frame
    from mad_store.analysis.views import RunFacts
    from mad_store.analysis.voting.weighing import Rule
    from mad_store.db.source import Source

logger = logging.getLogger(__name__)

_READERS = 2
_BY_SPELLING = (None, "mad-1", "mad-2")
_VIEWS = ("runs", "seats", "problems", "turns", "endings", "verdicts")


@dataclass(frozen=True, eq=False, repr=False)
class Scope:
    """Some runs of a store as they were at one moment, with the options of the analysis."""

    source: Source
    names: list[str]
    options: Options
    kept: Table | None = None
    """The `run` and `problem` of each problem in scope. None if all are."""

    def __repr__(self) -> str:
        return f"<Scope of {len(self.names):,} runs, {self.options.given}>"

    def _view(self, name: str) -> Table:
        return self.source.view(name, self.names, self.options.parser, self.kept)

    @cached_property
    def runs(self) -> Table:
        return self._view("runs")

    @cached_property
    def seats(self) -> Table:
        return self._view("seats")

    @cached_property
    def problems(self) -> Table:
        """A row per run and problem."""
        return self._view("run_problems")

    @cached_property
    def turns(self) -> Table:
        return self._view("turns")

    @cached_property
    def endings(self) -> Table:
        return self._view("endings")

    @cached_property
    def verdicts(self) -> Table:
        return self._view("verdicts")

    @cached_property
    def outcomes(self) -> Table:
        """A row per run and problem: the vote of the round asked for, or else of the last."""
        from mad_store.analysis.outcomes import outcomes

        return outcomes(self)

    @cached_property
    def ballots(self) -> Table:
        """The debaters' turns in those votes."""
        from mad_store.analysis.outcomes import ballots

        return ballots(self)

    @cached_property
    def facts(self) -> dict[str, RunFacts]:
        """What decides how each run is read, without a query."""
        return {name: self.source.facts[name] for name in self.names}

    @cached_property
    def labels(self) -> dict[str, str]:
        """The type of each label in `turns`."""
        stored = self.source.snapshot.labels.values()
        return {label.name: "float64" if label.type == "number" else "string" for label in stored}

    @cached_property
    def rules(self) -> list[Rule]:
        """The rules asked for, or else the distinct defaults of the runs."""
        from mad_store.analysis.voting.weighing import rules_of

        return rules_of(self)

    @property
    def learns(self) -> bool:
        """The weights are learnt from gold answers."""
        return any(rule.learns for rule in self.rules)

    @property
    def reads_gold(self) -> bool:
        return any(rule.reads_gold for rule in self.rules)

    def tell_reading(self) -> None:
        """Say, once, which runs are not scored by our own reading, or by an old one of mathematics."""
        sourced = {run for run, facts in self.facts.items() if (facts.parser or "").startswith("source")}
        if self.options.parser is None and (sourced := sourced - self.source.told):
            self.source.told |= sourced
            logger.info("%s: scored by the source's own verdicts, not by our reading.", some(sourced))
        stale = (self.source.maths_as_text & self.facts.keys()) - self.source.told
        if stale := {run for run in stale if (self.options.parser or self.facts[run].parser) in _BY_SPELLING}:
            self.source.told |= stale
            logger.warning(
                "%s: mathematics is graded by its spelling, as release 0.2.0 read it, and may be off. "
                "`mad reparse` grades it by meaning.",
                some(stale),
            )

    @cached_property
    def meta_keys(self) -> list[str]:
        keys = self.whole.sql("SELECT DISTINCT unnest(map_keys(meta)) AS key FROM problems")
        return sorted(row["key"] for row in self.rows(keys))

    def with_meta(self, keys: Iterable[str]) -> Table:
        """`problems`, with a column for each of these keys of `meta`: numbers if all its values are."""
        keys, taken = dict.fromkeys(keys), {name.lower() for name in self.problems.columns}
        if "kind" in keys and "kind" in self.meta_keys:  # The source's own is what its users mean.
            taken.remove("kind")
        if not (wanted := [key for key in keys if key.lower() not in taken]):
            return self.problems
        [kinds] = self.rows(self.whole.sql(views.meta_types(wanted)))
        return self.sql(views.with_meta(dict(zip(wanted, kinds.values(), strict=True))))

    def where(self, condition: str) -> Self:
        """Keep the problems for which some SQL over their columns and `meta` keys holds."""
        tags = self.rows(self.sql("SELECT DISTINCT unnest(map_keys(tags)) AS key FROM runs"))
        known = [*dict.fromkeys([*self.problems.columns, *self.meta_keys, *(row["key"] for row in tags)])]
        advice = 'Give one SQL condition on a problem\'s columns and meta keys, such as "level >= 4".'
        with self.source.database.expression(condition, "--where", known, advice) as parsed:
            found = self.sql(f"FROM posed WHERE {parsed.sql}", posed=self.with_meta(parsed.reads))
            kept = self.keeping(found)
        if self.names and not kept.rows(kept.kept.limit(1)):  # type: ignore[union-attr]
            raise MadError(f"--where {condition} keeps no problem of the selected runs. Change it.")
        return kept

    def keeping(self, problems: Table) -> Self:
        """Keep only the problems that a table lists by `run` and `problem`. No vote changes."""
        listed = problems.select("run", "problem")
        if self.kept is not None:
            listed = listed.semi_join(self.kept, ["run", "problem"])
        return replace(self, kept=self.keep(listed.distinct()))

    @property
    def whole(self) -> Self:
        """The same runs with all their problems."""
        return self if self.kept is None else replace(self, kept=None)

    def narrow(self, names: Iterable[str]) -> Self:
        """Some of these runs."""
        return replace(self, names=sorted(set(names)))

    def other(self, runs: Selectors = None) -> Scope:
        """Any runs of the store, whole, at the same moment and under the same parser."""
        options = replace(self.options, where=None)
        return (
            Scope(self.source, self.source.names, options)
            if runs is None
            else self.source.scope(runs, options)
        )

    def with_(self, **options: Any) -> Self:
        """The same problems under other options of the vote."""
        return replace(self, options=replace(self.options, **options))

    def one(self, flag: str) -> Self:
        if len(self.names) != 1:
            found = near("", self.names) or "none"
            raise MadError(f"{flag} takes one run, and it selects {found}. Name one.")
        return self

    def split(self, turns: int = 1_000_000) -> list[Self]:
        """Scopes of whole runs with about so many turns each, since DuckDB holds all of a query's groups."""
        groups: dict[int, list[str]] = {}
        before = 0
        for name, run in self.facts.items():
            groups.setdefault(before // turns, []).append(name)
            before += run.turns
        return [self.narrow(names) for names in groups.values()] if len(groups) > 1 else [self]

    def batches(self, *columns: str) -> Iterator[Frame]:
        """All turns of the runs, a few runs at a time, in order of run, problem, round, agent and step."""
        return (turns for _, turns in read_ahead(self.split(views.BATCH), columns))

    def read(self, *columns: str) -> Frame:
        """The same at once. It always has `run`, whose codes follow `names`."""
        return self.source.read(self.names, self.options.parser, columns)

    def sql(self, query: str, **tables: Table) -> Table:
        """A SELECT over this scope's tables, by their names, and any others given."""
        words = set(views.words(query))
        own = {name: getattr(self, name) for name in _VIEWS if name in words and name not in tables}
        return self.source.database.query(query, own | tables)

    def rows(self, table: Table) -> list[dict[str, Any]]:
        return list(self.source.database.fetch(table, whole=True))

    def frame(self, table: Table) -> Frame:
        return self.source.database.frame(table)

    def arrays(self, table: Table) -> dict[str, np.ndarray]:
        frame = self.frame(table)
        return {name: frame.array(name) for name in frame.columns}

    def table(
        self, rows: Iterable[Mapping[str, Any]] | Mapping[str, Sequence[Any]] | Frame, schema: Any = None
    ) -> Table:
        """Computed rows, or columns by name, as a table."""
        return self.source.database.result(rows, schema)

    def keep(self, tables: Table | Iterable[Table]) -> Table:
        """Compute a table now, or several of one schema one after another. It is freed when dropped."""
        return self.source.database.keep(tables)


def read_ahead(
    parts: Sequence[Scope], columns: Sequence[str], first: Callable[[], object] = tuple
) -> Iterator[tuple[Scope, Frame]]:
    """Each scope with its turns. The next are read while the caller works on these, or does `first`."""
    if len(parts) == 1:
        first()
        yield parts[0], parts[0].read(*columns)
        return
    with ThreadPoolExecutor(_READERS) as pool:
        started = ((part, pool.submit(part.read, *columns)) for part in parts)
        coming = deque(itertools.islice(started, _READERS))
        first()
        while coming:
            coming.extend(itertools.islice(started, 1))
            part, turns = coming.popleft()
            yield part, turns.result()
