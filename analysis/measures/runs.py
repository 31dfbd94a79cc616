"""Runs as a source of the long table: their cells and values, and what a fair test must know of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal

import ibis
import numpy as np
from ibis import Table

from mad_store.analysis.frames import Frame, changes, groups
from mad_store.analysis.measures import columns
from mad_store.analysis.measures.copies import has_copies, with_fingerprints, with_weights
from mad_store.analysis.measures.metrics import Metric
from mad_store.analysis.outcomes import usage_by_problem
from mad_store.analysis.progress import ended_early
from mad_store.analysis.scope import Scope
from mad_store.analysis.sql import literal
from mad_store.analysis.stats.pairing import key_of, label
from mad_store.analysis.stats.settings import RUN_SETTINGS, Settings, describe, of_seats
from mad_store.analysis.stats.values import USAGE, Cells, Floats, Problems, Source, Values, share_turns
from mad_store.schemas.errors import MadError

Match = Literal["question", "id"]
MATCHED_BY = {"question": "problem_key", "id": "problem"}


class Runs(Source):
    """A cell is a run, or its part with one value of each finer column in `split` or `named`.

    In `split`, `model` and `persona` are a turn's own if the metric is of turns. In `named`, the run's.
    Where the cells of one value of `split` are to be `pooled`, the copies of a row share one weight.
    """

    def __init__(
        self,
        scope: Scope,
        metric: Metric,
        *,
        split: Sequence[str] = (),
        named: Sequence[str] = (),
        runs: Cells | None = None,
        match: Match = "question",
        alike: Collection[str] | None = None,
        pooled: bool = False,
    ) -> None:
        if match not in MATCHED_BY:
            raise MadError(f'--match takes question or id, not "{match}".')
        self.scope, self.metric, self.key = scope, metric, MATCHED_BY[match]
        self.measured, self.values = scope, Values([], [], np.zeros(0, np.int64), value=np.zeros(0))
        self.partners: Sequence[str] = ()
        """Other runs in the test, from which the weights must not be learnt either."""
        self._usages: dict[int | None, Values] = {}
        self._alike = alike
        self._pools = split if pooled and "run" not in split and has_copies(scope) else None
        known = runs or columns.run_columns(scope, alike)
        self.cells = self.runs = {run: known[run] for run in scope.names}
        if not self.runs:
            raise MadError("The store holds no runs. Add some with mad run or mad import.")
        self._split(split, named)

    def _split(self, split: Sequence[str], named: Sequence[str]) -> None:
        scope, first = self.scope, next(iter(self.runs.values()))
        asked = list(dict.fromkeys([*split, *named]))
        sparse = {*columns.untagged(scope, self.runs, asked), *{"model", "persona"}.intersection(split)}
        finer = [name for name in asked if name in sparse]
        by_round = "round" in finer and scope.options.round is None
        if "round" in finer and not by_round:  # Its one round serves every round that it is compared with.
            self.cells = self.runs = {run: row | {"round": None} for run, row in self.runs.items()}
            finer.remove("round")
        turnwise = ["round", *columns.of_turns(scope)]
        finer = [name for name in finer if name in turnwise or name in columns.of_problems(scope)]
        if not finer:
            return
        rows = self.metric.rows(scope, by_round=by_round)
        for name in finer:
            unit = "round" if name == "round" else "agent" if name in turnwise else "problem"
            if unit in rows.columns:
                self.parts = [*self.parts, name]
            elif name not in first:
                lack = "turn" if unit == "agent" else unit
                raise MadError(
                    f'{self.metric.name} has no value per {lack}, so it cannot be split by "{name}".'
                )
        if self.parts:
            self._read(rows)

    def measure(self, cells: Collection[str]) -> None:
        if not self.parts:
            self.measured = self.scope.narrow(sorted(set(cells)))
            self._read(self.metric.rows(self.measured))

    def _read(self, rows: Table | Frame) -> None:
        self.paired = self.metric.paired
        if isinstance(rows, Frame) and set(self.parts) <= {"round", "agent"} and self._pools is None:
            keys = ["run", *self.parts]
            value = rows.numbers("value")
            counts: Floats = np.ones(len(rows))
            if "agent" in rows:
                group, rows = groups(rows, [*keys, self.key])
                counts = np.bincount(group).astype(float)
                value = np.bincount(group, value) / counts
            numbers = {"value": value, "value_rows": counts}
        else:
            rows = self.scope.frame(
                self._by_problem(self.scope.table(rows) if isinstance(rows, Frame) else rows)
            )
            keys = [name for name in rows.columns if name == "run" or name.startswith("part_")]
            numbers = {name: rows.numbers(name) for name in rows.columns if name not in (*keys, self.key)}
        group, distinct = groups(rows, keys)
        found = list(zip(*(column.tolist() for column in distinct.columns.values()), strict=True))
        order, sizes = group.argsort(kind="stable"), np.bincount(group).tolist()
        names = [key[0] for key in found]
        if self.parts:
            names = [f"{run} [{label(self.parts, tuple(part))}]" for run, *part in found]
            self.cells = {name: self._cell(*key) for name, key in sorted(zip(names, found, strict=True))}
        problems = numbered(rows.texts(self.key))[rows[self.key][order]]
        self.values = Values(names, sizes, problems, **{name: one[order] for name, one in numbers.items()})

    def _by_problem(self, rows: Table) -> Table:
        """The mean of each cell's rows on each problem, and their number."""
        if "problem" not in rows.columns:
            rows = rows.mutate({self.key: ibis.literal("")})
        values = [name for name in ("value", "chance") if name in rows.columns]
        rows = rows.mutate({f"_{name}": rows[name].cast("float64") for name in values})
        own, posed = columns.apart(self.scope, self.parts)
        if self._pools is not None:
            rows = with_fingerprints(rows, self.measured, self.metric, by_round="round" in self.parts)
            rows = rows.join(self._pool_of_each_run(self._pools), "run")
        rows = columns.with_turn_columns(rows, self.measured, own, self._alike)
        rows = columns.with_problem_columns(rows, self.measured, [*posed, self.key])
        parts = {}
        for place, name in enumerate(self.parts):
            tagged = [run for run, row in self.runs.items() if name in posed and row.get(name) is not None]
            parts[f"part_{place}"] = rows.run.isin(tagged).ifelse(None, rows[name]) if tagged else rows[name]
        marks = ["_pool", "_turns"] * (self._pools is not None)
        rows = rows.select("run", self.key, *marks, **parts, **{name: f"_{name}" for name in values})
        rows = with_weights(rows, self.scope, [self.key, *marks, *parts]) if marks else rows.mutate(weight=1)
        counts = {name: rows.weight.sum(where=rows[name].notnull()).fill_null(0) for name in values}
        return rows.group_by("run", *parts, self.key).aggregate(
            **{name: (rows[name] * rows.weight).sum() / counts[name] for name in values},
            **{f"{name}_rows": counts[name] for name in values},
        )

    def _pool_of_each_run(self, split: Sequence[str]) -> Table:
        """`_pool` is equal for the runs whose cells may fall into one group."""
        of_runs = [name for name in split if name not in self.parts or name not in columns.OF_TURNS]
        pools = [repr(key_of(run, of_runs)) for run in self.runs.values()]
        return self.scope.table({"run": list(self.runs), "_pool": pools})

    def _cell(self, run: str, *part: Any) -> dict[str, Any]:
        found = zip(self.parts, part, strict=True)
        own = {name: v for name, v in found if v is not None or name in columns.OF_TURNS}
        return dict.fromkeys(self.parts) | self.runs[run] | own

    def run(self, cell: str) -> str:
        return self.cells[cell]["run"]

    def finer(self) -> Sequence[str]:
        return ["round", *columns.of_problems(self.scope), *columns.of_turns(self.scope)]

    def rule(self, run: str) -> str:
        options = self.scope.options
        return self.measured.rules[0].name if options.rule or options.weight else self.runs[run]["rule"]

    @cached_property
    def early(self) -> set[str]:
        """The runs in which a problem ended before the round measured."""
        scope = self.measured.narrow(run for run, facts in self.measured.facts.items() if facts.irregular)
        return set(scope.having(ended_early(scope)).names) if scope.names else set()

    def settings(self, cell: str) -> Settings:
        return self._settings[self.run(cell)]

    @cached_property
    def _settings(self) -> dict[str, Settings]:
        scope, options = self.measured, self.scope.options
        rosters = "SELECT seats, list(run) AS runs FROM described SEMI JOIN runs USING (run) GROUP BY seats"
        seated: dict[str, Settings] = {}
        for row in scope.rows(rosters, described=scope.source.every_run):
            seated |= dict.fromkeys(row["runs"], of_seats(row["seats"]))
        # Runs recorded on either side of an upgrade differ in these.
        parsers: dict[str, list[str]] = defaultdict(list)
        for turns in scope.batches("parser"):
            for code, parser in sorted(enumerate(turns.texts("parser")), key=lambda one: one[1]):
                runs = turns.select("run").take(turns["parser"] == code)["run"]
                for place in runs[changes(runs)].tolist():
                    parsers[turns.texts("run")[place]].append(parser)
        found = {}
        shown = ", ".join((*RUN_SETTINGS, "run", "parser", "settings", "templates", "tags"))
        for run in scope.rows(f"SELECT {shown} FROM runs"):
            scoring = {
                "rule": self.metric.votes and self.rule(run["run"]),
                "round": options.round or "last",
                "parser": options.parser or run["parser"] or "+".join(parsers[run["run"]]),
            }
            found[run["run"]] = describe(run, seated[run["run"]])
            found[run["run"]] |= {name: str(value) for name, value in scoring.items() if value}
        return found

    def usage(self, cell: str) -> tuple[Problems, Floats] | None:
        round = self.cells[cell]["round"] if "round" in self.parts else self.scope.options.round
        if round not in self._usages:
            self._usages[round] = _usage(self.measured, self.key, round)
        found, run = self._usages[round], self.run(cell)
        return (found.problems(run), found.of(run)) if run in found else None

    def draws(self, cell: str) -> Collection[str]:
        return [self.run(cell), *self._copies.get(self.run(cell), ())]

    @cached_property
    def _copies(self) -> dict[str, list[str]]:
        """The draws of each run that are copies, or that other runs may have copied."""
        scope, round = self.measured, self.scope.options.round
        store = scope.with_(parser=None).other()  # The copies may be among the runs compared with these.
        origins = store.rows("SELECT DISTINCT origin FROM turns WHERE origin IS NOT NULL")
        found = defaultdict(list)
        if origins:
            lent = ", ".join(literal(row["origin"]) for row in origins)
            shared = (
                f"(origin IS NOT NULL OR run IN ({lent})) AND round <= {int(round) if round else 'round'}"
            )
            for row in scope.rows(f"SELECT DISTINCT run, draw FROM turns WHERE {shared}"):
                found[row["run"]].append(row["draw"])
        return found

    def doubt(self, *, pooled: bool = False) -> str | None:
        if not self.metric.votes:
            return None
        if self.measured.reads_gold:
            return "the rule reads the gold answers, so it is a ceiling and no method"
        if self._self_taught and (pooled or self._learn_together):
            return "the weights were learnt from the turns being tested (name other runs with --calibrate)"
        return None

    @cached_property
    def _self_taught(self) -> bool:
        scope, calibrate = self.measured, self.scope.options.calibrate
        if not scope.learns or not calibrate:
            return scope.learns
        teachers = scope.other(calibrate).turns.filter(lambda turns: turns.unaided)
        tested = scope.turns.select("draw", "problem_key")
        if self.partners:
            tested = tested.union(scope.with_(parser=None).other(self.partners).turns.select(*tested.columns))
        return bool(scope.rows(teachers.semi_join(tested.view(), tested.columns).select("run").limit(1)))

    @cached_property
    def _learn_together(self) -> bool:
        # Leaving the voted problem out removes the bias, but ties a cell's problems to each other. Clustering
        # by cell allows for that, unless cells learn from the same turns: then 9% to 15% of true nulls fall.
        options = self.scope.options
        return bool(options.in_sample or options.calibrate) or self.share_turns()

    def share_turns(self, among: Collection[str] | None = None) -> bool:
        """Whether two of the measured runs, or two `among` them, hold one turn."""
        units = ((self.run(cell), self, cell) for cell in self.values.spans)
        return share_turns(unit for unit in units if among is None or unit[0] in among)


def numbered(problems: Iterable[str]) -> Problems:
    """A number for each key or id, the same in every run and on every call."""
    return np.frombuffer(
        b"".join(blake2b(text.encode(), digest_size=8).digest() for text in problems), np.int64
    )


def _usage(scope: Scope, key: str, round: int | None) -> Values:
    rows = usage_by_problem(scope, key, round)
    run, found = groups(rows, ["run"])
    problems, counts = numbered(rows.texts(key))[rows[key]], np.column_stack([*map(rows.numbers, USAGE)])
    return Values(found.columns["run"].tolist(), np.bincount(run).tolist(), problems, value=counts)
