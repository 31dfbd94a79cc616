"""The selected runs and problems, as tables that can be queried. Every analysis starts from one."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Self

from mad_store.analysis import views
from mad_store.analysis.options import Options, Selectors
from mad_store.analysis.sql import words
from mad_store.schemas.errors import MadError, near

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.frames import Frame
    from mad_store.analysis.views import RunFacts
    from mad_store.analysis.voting.choosing import Assignment
    from mad_store.analysis.voting.weighing import Rule
    from mad_store.db.source import Source

PROBLEM = ("run", "problem")
BATCH = 250_000
"""The turns counted at once."""
Round = int | Literal["each", "last"]

_READERS = 2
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
        from mad_store.analysis.progress import ballots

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
    def assignments(self) -> list[Assignment]:
        from mad_store.analysis.voting.choosing import assignments

        return assignments(self)

    @property
    def rules(self) -> list[Rule]:
        """The rules asked for, or else the distinct defaults of the runs."""
        return [rule for assignment in self.assignments for rule, _ in assignment]

    @property
    def learns(self) -> bool:
        """The weights are learnt from gold answers."""
        return any(rule.learns for rule in self.rules)

    @property
    def reads_gold(self) -> bool:
        return any(rule.reads_gold for rule in self.rules)

    def voted_round(self, round: Round | None = None) -> Round:
        """The round named, or else that of the options, or else the last."""
        chosen: Round = next(one for one in (round, self.options.round, "last") if one is not None)
        most = max((run.rounds for run in self.facts.values()), default=1)
        if chosen not in ("each", "last") and not (isinstance(chosen, Integral) and 1 <= int(chosen) <= most):
            raise MadError(f"There is no round {chosen}: the selected runs have rounds 1 to {most}.")
        return chosen

    @cached_property
    def meta_keys(self) -> list[str]:
        keys = self.whole.rows("SELECT DISTINCT unnest(map_keys(meta)) AS key FROM problems")
        return sorted(row["key"] for row in keys)

    def with_meta(self, keys: Iterable[str]) -> Table:
        """`problems`, with a column for each of these keys of `meta`: numbers if all its values are."""
        keys, taken = dict.fromkeys(keys), {name.lower() for name in self.problems.columns}
        if "kind" in keys and "kind" in self.meta_keys:  # The source's own is what its users mean.
            taken.remove("kind")
        if not (wanted := [key for key in keys if key.lower() not in taken]):
            return self.problems
        [kinds] = self.whole.rows(views.meta_types(wanted))
        return self.sql(views.with_meta(dict(zip(wanted, kinds.values(), strict=True))))

    def where(self, condition: str) -> Self:
        """Keep the problems for which some SQL over their columns and `meta` keys holds."""
        tags = self.rows("SELECT DISTINCT unnest(map_keys(tags)) AS key FROM runs")
        known = [*dict.fromkeys([*self.problems.columns, *self.meta_keys, *(row["key"] for row in tags)])]
        advice = 'Give one SQL condition on a problem\'s columns and meta keys, such as "level >= 4".'
        with self.source.database.expression(condition, "--where", known, advice) as parsed:
            found = self.sql(f"FROM posed WHERE {parsed.sql}", posed=self.with_meta(parsed.reads))
            kept = self.keeping(found)
        if self.names and not kept.rows("FROM kept LIMIT 1", kept=kept.kept):
            raise MadError(f"--where {condition} keeps no problem of the selected runs. Change it.")
        return kept

    def keeping(self, problems: Table) -> Self:
        """Keep only the problems that a table lists by `run` and `problem`. No vote changes."""
        listed = problems.select(*PROBLEM)
        if self.kept is not None:
            listed = listed.semi_join(self.kept, PROBLEM)
        return replace(self, kept=self.keep(listed.distinct()))

    @property
    def whole(self) -> Self:
        """The same runs with all their problems."""
        return self if self.kept is None else replace(self, kept=None)

    def narrow(self, names: Iterable[str]) -> Self:
        """Some of these runs."""
        return replace(self, names=sorted(set(names)))

    def having(self, rows: Table | str) -> Self:
        """The runs that a table, or a SELECT over these, has a row for."""
        query, tables = (rows, {}) if isinstance(rows, str) else ("FROM listed", {"listed": rows})
        return self.narrow(row["run"] for row in self.rows(f"SELECT DISTINCT run FROM ({query})", **tables))

    def other(self, runs: Selectors = None) -> Scope:
        """Any runs of the store, whole, at the same moment and under the same parser."""
        options = replace(self.options, where=None)
        if runs is None:
            return Scope(self.source, self.source.names, options)
        return self.source.scope(runs, options)

    def with_(self, **options: Any) -> Self:
        """The same problems under other options of the vote."""
        return replace(self, options=replace(self.options, **options))

    def one(self, flag: str) -> Self:
        if len(self.names) != 1:
            found = near("", self.names) or "none"
            raise MadError(f"{flag} takes one run, and it selects {found}. Name one.")
        return self

    def split(self, turns: int) -> list[Self]:
        """Scopes of whole runs with about so many turns each, since DuckDB holds all of a query's groups."""
        groups: dict[int, list[str]] = {}
        before = 0
        for name, run in self.facts.items():
            groups.setdefault(before // turns, []).append(name)
            before += run.turns
        return [self.narrow(names) for names in groups.values()] if len(groups) > 1 else [self]

    def batches(self, *columns: str) -> Iterator[Frame]:
        """What `read` gives, a few runs at a time. The next are read while the caller works on these."""
        with ThreadPoolExecutor(_READERS) as pool:
            started = (pool.submit(part.read, *columns) for part in self.split(BATCH))
            coming = deque(itertools.islice(started, _READERS))
            while coming:
                coming.extend(itertools.islice(started, 1))
                yield coming.popleft().result()

    def read(self, *columns: str) -> Frame:
        """All turns of the runs, in order of their key. The codes of `run` follow `names`."""
        return self.source.read(self.names, self.options.parser, columns)

    def sql(self, query: str, **tables: Table) -> Table:
        """A SELECT over this scope's tables, by their names, and any others given."""
        return self.source.database.query(query, self._named(query, tables))

    def rows(self, query: Table | str, **tables: Table) -> list[dict[str, Any]]:
        """The rows of a table, or of such a SELECT."""
        if isinstance(query, str):
            return self.source.database.rows(query, self._named(query, tables))
        return list(self.source.database.fetch(query, whole=True))

    def _named(self, query: str, tables: dict[str, Table]) -> dict[str, Table]:
        read = set(words(query)) - tables.keys()
        return {name: getattr(self, name) for name in _VIEWS if name in read} | tables

    def frame(self, table: Table) -> Frame:
        return self.source.database.frame(table)

    def table(
        self, rows: Iterable[Mapping[str, Any]] | Mapping[str, Sequence[Any]] | Frame, schema: Any = None
    ) -> Table:
        """Computed rows, or columns by name, as a table."""
        return self.source.database.result(rows, schema)

    def keep(self, tables: Table | Iterable[Table]) -> Table:
        """Compute a table now, or several of one schema one after another. It is freed when dropped."""
        return self.source.database.keep(tables)
