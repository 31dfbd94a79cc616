"""Runs as cells, with any metric's values: what comparisons, trends, summaries and fits all start from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mad_store.api.core import fetch
from mad_store.api.dynamics import Dynamics
from mad_store.ops.factuality import factuality
from mad_store.schemas.errors import MadError

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.cells import Cell, Pair
    from mad_store.api.core import Selectors


class Scoring(NamedTuple):
    """The options of `vote`, `flips`, `influence` and `factuality` that decide a metric's value."""

    rule: Any = None
    round: int | None = None
    parser: str | None = None
    ties: Any = "first"
    calibrate: Selectors = None
    in_sample: bool = False
    weight: str | None = None
    options: int = 10
    solo: Selectors = None
    side: str | None = None
    judges: Sequence[str] | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Scoring:
        return cls(**{name: value for name, value in options.items() if value not in (None, [], ())})

    @property
    def learns(self) -> bool:
        from mad_store.analysis.rules import learns

        return learns(self.rule, self.weight)

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def described(self, cell: Cell, *, voted: bool = True) -> dict[str, str]:
        """The options that may differ between two sides, as settings."""
        rule = (
            "--weight" if self.weight else getattr(self.rule, "__name__", self.rule) or cell.columns["rule"]
        )
        given = {
            "rule": voted and rule,
            "round": self.round or "last",
            "parser": self.parser or cell.columns["parser"],
        }
        return {name: str(value) for name, value in given.items() if value}

    def refuse_unused(self, used: Iterable[str], reason: str) -> None:
        """An option that changed nothing would let a result pass for what it is not."""
        for name in sorted(set(self._fields) - set(used)):
            if getattr(self, name) != self._field_defaults[name]:
                flag = "judge" if name == "judges" else name.replace("_", "-")
                raise MadError(f"--{flag} has no bearing on {reason}. Leave it out.")


_VOTING = ("rule", "round", "ties", "calibrate", "in_sample", "weight", "options", "parser")
OPTIONS_OF = {
    "votes": _VOTING,
    "turns": ("round",),
    "flips": ("solo", "parser"),
    "influence": ("solo", "side", "parser"),
    "factuality": ("judges",),
    "rescue": (*_VOTING, "solo"),
    "gap": ("solo", "parser"),
}


def two_sides(options: Mapping[str, Any]) -> list[Scoring]:
    """Each side's scoring, given the shared options and `rule_a`, `round_b`, `parser_a` and their like."""
    rest = dict(options)
    own = [{name: rest.pop(f"{name}_{side}", None) for name in ("rule", "round", "parser")} for side in "ab"]
    sides = []
    for given, other in zip(own, own[::-1], strict=True):
        # Beside one side's own rule, a weight is the other side's.
        shared = rest | {"weight": None} if given["rule"] and not other["rule"] else rest
        sides.append(Scoring.of(shared | {name: v for name, v in given.items() if v is not None}))
    if any(side.learns for side in sides):
        sides = [side if side.learns else side._replace(calibrate=None, in_sample=False) for side in sides]
    return sides


class Measuring(Dynamics):
    def _cells(self, runs: Selectors) -> list[Cell]:
        """The selected runs, not yet measured."""
        from mad_store.analysis.cells import Cell, run_columns
        from mad_store.analysis.settings import describe

        views = self._scope(runs)
        rows = sorted(self._rows(views.runs), key=lambda row: row["run"])
        if not rows:
            raise MadError(f"{self.path} holds no runs. Add some with mad run or mad import.")
        seats = defaultdict(list)
        for seat in sorted(self._rows(views.seats), key=lambda seat: seat["agent"]):
            seats[seat["run"]].append(seat)
        return [
            Cell(row["run"], columns, describe(row, seats[row["run"]]))
            for row, columns in zip(rows, run_columns(rows), strict=True)
        ]

    def _scores(self, names: list[str], scoring: Scoring) -> Table:
        """A row per vote, under one rule, with its problem's key and position."""
        from mad_store.analysis.votes import rule_name

        selection = self._select(names, scoring.parser)
        [method] = self._methods(selection, **scoring.pick(*(name for name in _VOTING if name != "round")))
        votes = self._poll(selection, method, scoring.round)
        # Joining the keys on again is quicker than carrying them through the vote.
        problems = selection.views.problems.select("run", "problem", "problem_key", "position")
        named = votes.mutate(rule=rule_name(votes, method.rule))
        return named.drop("problem_key").join(problems, ["run", "problem"])

    def _metric_table(self, names: list[str], source: str, scoring: Scoring) -> Table:
        """The source's metrics as columns: a row per run, or per run and `problem_key`."""
        from mad_store.analysis import metrics

        options = scoring.pick(*OPTIONS_OF[source])
        match source:
            case "votes":
                return self._scores(names, scoring).rename(accuracy="score")
            case "turns":
                return metrics.usage(self._turns_until(names, scoring.round))
            case "flips":
                return metrics.flip_rates(self._flip_pairs(names, **options))
            case "influence":
                return self._influence_by_problem(names, **options).rename(influence="won")
            case "factuality":
                return factuality(self._handle, names, by_problem=True, **options).filter(
                    lambda t: t.judge == "panel"
                )
            case "rescue":
                return self.rescue(names, **options)
        return self._gaps(names, **options)

    def _turns_until(self, names: list[str], round: int | None) -> Table:
        turns = self._scope(names).turns
        return turns if round is None else turns.filter(turns["round"] <= round)

    def _measure(self, cells: Iterable[Cell], metric: str, scoring: Scoring) -> None:
        """Fill in the cells' values. A cell that has none gets a `value` of None."""
        from mad_store.analysis.metrics import as_lists, finished, metric_named

        source, named = metric_named(metric).source, {cell.name: cell for cell in cells}
        table = self._metric_table(list(named), source, scoring)
        # Each run has its own eligible problems, so influence cannot be paired on them.
        whole = source in ("influence", "rescue", "gap")
        for cell in named.values():
            cell.settings |= scoring.described(cell, voted=source in ("votes", "rescue"))
            cell.fill([], [], whole=whole)
        if "problem_key" not in table.columns:
            for row in fetch(table.select("run", metric)):
                named[row["run"]].value = row[metric]
            return
        if source == "turns":
            table = finished(table, self._scope(list(named)).runs, scoring.round)
        for row in fetch(as_lists(table.filter(table[metric].notnull()), metric)):
            named[row["run"]].fill(row["keys"], row[metric], whole=whole)

    def _account(self, cells: Iterable[Cell], round: int | None) -> None:
        """Fill in what each cell's problems took up to the round."""
        import numpy as np

        from mad_store.analysis.cells import USAGE, ByProblem
        from mad_store.analysis.metrics import as_lists, usage

        named, names = {cell.name: cell for cell in cells}, (*USAGE, "affected")
        for row in fetch(as_lists(usage(self._turns_until(list(named), round)), *names)):
            problems, counts = ByProblem.of(row["keys"], np.array([row[n] for n in names], dtype=float).T)
            cell = named[row["run"]]
            cell.usage, cell.affected = ByProblem(problems, counts[:, :-1]), problems[counts[:, -1] == 1]

    def _trace(self, cells: Iterable[Cell], round: int | None) -> None:
        """Fill in which turns each cell holds up to the round, and the parsers that read them."""
        named, parsers = {cell.name: cell for cell in cells}, defaultdict(set)
        for row in fetch(self._turns_until(list(named), round).select("run", "draw", "parser").distinct()):
            named[row["run"]].draws.add(row["draw"])
            parsers[row["run"]].add(row["parser"])
        for run, names in parsers.items():  # Runs recorded on either side of an upgrade differ in this.
            named[run].settings.setdefault("parser", "+".join(sorted(names)))

    def _prepare(self, cells: Sequence[Cell], metric: str, scoring: Scoring) -> bool:
        """Measure cells and account for their turns. True if gold leaks into their votes."""
        self._measure(cells, metric, scoring)
        self._account(cells, scoring.round)
        self._trace(cells, scoring.round)
        return self._leaks(cells, scoring)

    def _leaks(self, cells: Sequence[Cell], scoring: Scoring) -> bool:
        """Whether gold reaches the cells' votes in a way that no test allows for."""
        from mad_store.analysis.cells import share_turns

        if not self._self_taught(sorted({cell.name for cell in cells}), scoring):
            return False
        # Leaving the voted problem out removes the bias, but ties a cell's problems to each other. Clustering
        # by cell allows for that, unless cells learn from the same turns: then 9% to 15% of true nulls fall.
        pooled = bool(scoring.calibrate) or share_turns((cell.name, cell) for cell in cells)
        return scoring.in_sample or pooled

    def _check_golds(self, pairs: Sequence[Pair]) -> None:
        problems = self._scope(sorted({cell.name for pair in pairs for cell in (pair.a, pair.b)})).problems
        golds = problems.group_by("problem_key").aggregate(golds=problems.gold.nunique())
        disputed = problems.semi_join(golds.filter(golds.golds > 1), "problem_key").filter(
            lambda t: t.gold.notnull()
        )
        found: dict[str, dict[str, Any]] = defaultdict(dict)
        for row in self._rows(disputed.select("run", "problem", "problem_key", "gold")):
            found[row["run"]][row["problem_key"]] = row
        for pair in pairs:
            a, b = found[pair.a.name], found[pair.b.name]
            if keys := sorted(key for key in a.keys() & b.keys() if a[key]["gold"] != b[key]["gold"]):
                first, second = a[keys[0]], b[keys[0]]
                raise MadError(
                    f'Problem "{first["problem"]}" of {pair.a.name} has the gold answer {first["gold"]}, '
                    f'but the same question in {pair.b.name} ("{second["problem"]}") has {second["gold"]}. '
                    f"Golds differ on {len(keys):,} of their problems. Import a corrected source."
                )

    def _self_taught(self, names: list[str], scoring: Scoring) -> bool:
        """Whether the rule's weights are learnt from turns of these runs."""
        if not scoring.learns or not scoring.calibrate:
            return scoring.learns
        teachers = self._scope(scoring.calibrate).turns.filter(lambda t: t.unaided)
        tested = self._scope(names).turns.select("draw", "problem_key").view()
        return bool(self._rows(teachers.semi_join(tested, ["draw", "problem_key"]).select("run").limit(1)))
