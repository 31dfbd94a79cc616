"""The rows that a formula is fitted on: cells, problems or turns, with every variable that it names."""

import logging
from collections.abc import Mapping
from typing import Any, Literal

import ibis
import numpy as np
import pandas as pd
from ibis import Table, _

from mad_store.analysis.frames import Frame
from mad_store.analysis.measures import columns, flips
from mad_store.analysis.measures.copies import fingerprints, has_copies
from mad_store.analysis.measures.metrics import Metric, refuse_unused
from mad_store.analysis.measures.runs import Runs, numbered
from mad_store.analysis.progress import ballots
from mad_store.analysis.scope import Scope
from mad_store.analysis.stats.fits import TIMES
from mad_store.analysis.stats.formula import Formula
from mad_store.schemas.errors import MadError, near

log = logging.getLogger(__name__)

Level = Literal["cell", "problem", "turn"]

_FLIPS = ("flip", *flips.KINDS)
_OF_PAIRS = ("was_correct", *_FLIPS)
_OF_TURNS = (
    *("correct", "temperature", "confidence", "words"),
    *("tokens", "prompt_tokens", "completion_tokens", "seconds"),
)
_ALSO_OF_RUNS = {"model", "persona", "temperature"}


class Observations:
    """A row is the coarsest unit that has every variable, unless `level` names one."""

    def __init__(
        self, scope: Scope, formula: Formula, level: Level | None, metrics: Mapping[str, Metric]
    ) -> None:
        self.scope, self.response, self.names = scope, formula.response, formula.variables
        self.runs = columns.run_columns(scope)
        if not self.runs:
            raise MadError("The store holds no runs. Add some with mad run or mad import.")
        tags = set(next(iter(self.runs.values())))
        self.flips = bool(set(_FLIPS) & set(self.names))
        of_turns = ["round", *(_OF_PAIRS if self.flips else _OF_TURNS), *columns.of_turns(scope)]
        untagged = columns.untagged(scope, self.runs, (name for name in self.names if name not in metrics))
        self.meta = meta = [n for n in untagged if n not in of_turns and n in columns.of_problems(scope)]
        finer = [name for name in untagged if name not in tags]
        # Of a metric of votes, a round is a further cell. Of what a turn has itself, it is the turn's.
        by_round = ["round"] * (
            self.response in metrics and self.response not in of_turns and "round" in finer
        )
        units: dict[Level, list[str]] = {
            "cell": by_round,
            "problem": [*by_round, *meta, "correct"],
            "turn": [*of_turns, *meta],
        }
        self.level = _level([*finer, *meta], units, level, known=[*tags, *metrics, *_FLIPS, *scope.meta_keys])
        self.own = [name for name in self.names if name in units[self.level]]
        """The variables that the rows have themselves. The others are metrics, or are looked up by run."""
        self.metrics = {
            name: metrics[name] for name in self.names if name in metrics and name not in self.own
        }
        if self.level == "problem" and "correct" in self.own:
            self.own.remove("correct")
            self.metrics["correct"] = metrics["accuracy"]
        if self.level != "cell" and self.response not in (*self.own, *self.metrics):
            raise MadError(
                f'"{self.response}" has one value per cell, so it cannot be fitted on {self.level}s.'
            )
        for name in sorted(tags & {*self.metrics, *self.own} - _ALSO_OF_RUNS - {*meta}):
            log.warning('"%s" in the formula is the measured value, not the tag of that name.', name)
        self.binary = self.response in ("correct", "overflow", "truncated", *_FLIPS)
        self.ceiling: str | None = None
        """Why the fit can have no p, if a vote in it read the gold."""

    def frame(self, options: Mapping[str, Any]) -> pd.DataFrame:
        by_round, metrics, scope = "round" in self.own, dict(self.metrics), self.scope
        of_turns = self.level == "turn" and self.response not in metrics
        own = (("solo", "parser") if self.flips else ("round", "parser")) * of_turns
        unused = [name for name in options if name not in (*own, "where")]
        refuse_unused(list(metrics.values()), unused, "the variables of this formula")
        if by_round and not of_turns and scope.options.round:
            raise MadError('--round picks one round, so "round" can have no effect. Leave one of them out.')
        if self.level != "turn":
            frame = self._coarse(by_round)
        elif of_turns:
            frame = self._turn_rows(self._turns(options.get("solo")))
        else:
            frame = self._turn_rows(self._of_metric(metrics.pop(self.response)))
        for name, metric in metrics.items():
            source = Runs(
                scope, metric, split=["round"] * (by_round and name == self.response), runs=self.runs
            )
            source.measure(scope.names)
            frame = self._merged(frame, name, source)
            if name == self.response:  # Runs without a response need no predictors, which they may lack.
                scope = scope.narrow({source.run(cell) for cell in source.values.spans} or scope.names)
                frame = self._without_copies(frame, source) if source.share_turns() else frame
            if metric.votes and source.measured.reads_gold:
                self.ceiling = source.doubt()
            elif doubt := source.doubt():
                log.warning("The p-values may be wrong: %s.", doubt.replace("tested", "fitted"))
        refuse_unused(list(self.metrics.values()), unused, "the variables of this formula")
        return self._with_columns_of_runs(frame)

    def _with_columns_of_runs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A name that is a tag in some runs, and meta or a label in others, is one variable."""
        for name in self.names:
            tagged = frame.run.map({run: row.get(name) for run, row in self.runs.items()})
            if name not in frame:
                frame[name] = tagged
            elif name in self.own and name not in (*_ALSO_OF_RUNS, *_OF_TURNS, *columns.OF_TURNS):
                frame[name] = tagged.where(tagged.notna(), frame[name])
        return frame

    def _coarse(self, by_round: bool) -> pd.DataFrame:
        rows = self.scope.runs.select("run", "rounds")
        if self.level == "problem":
            rows = rows.join(self.scope.problems.select("run", "problem", "problem_key"), "run")
            rows = columns.with_problem_columns(rows, self.scope, self.meta)
        return self._fetched(rows.mutate(round=ibis.range(1, rows.rounds + 1).unnest()) if by_round else rows)

    def _turns(self, solo: Any) -> Table:
        scope = self.scope
        if self.flips:
            return scope.table(flips.moves(scope.with_(round="each" if "round" in self.own else None), solo))
        # An edited turn is not its model's, and other roles come in only where the formula tells them apart.
        rows = scope.turns.filter(~_.edited, _.ballot | ("role" in self.own)).mutate(carried=False)
        if self.response == "correct" and any(facts.irregular for facts in scope.facts.values()):
            carried = ballots(scope, round="each").filter(_.carried, ~_.edited)
            rows = rows.union(carried.select(*rows.columns).cast(rows.schema()))
        rows = rows if scope.options.round is None else rows.filter(_["round"] == scope.options.round)
        return rows.mutate(tokens=_.prompt_tokens + _.completion_tokens)

    def _of_metric(self, metric: Metric) -> Table:
        rows = metric.rows(self.scope, by_round="round" in self.own)
        if not {"agent", "round"} <= set(rows.columns):
            raise MadError(f'"{self.response}" has no value per turn. Fit correct, a flip, words or tokens.')
        rows = self.scope.table(rows) if isinstance(rows, Frame) else rows
        self.binary = rows.value.type().is_boolean()
        return rows.mutate({self.response: rows.value})

    def _turn_rows(self, rows: Table) -> pd.DataFrame:
        """The turns with the formula's variables, each once."""
        own = [name for name in self.own if name not in self.meta]
        rows = columns.with_turn_columns(rows, self.scope, [*own, "draw"])
        rows = columns.with_problem_columns(rows, self.scope, [*self.meta, "problem_key"])
        if not has_copies(self.scope):
            return self._fetched(rows)
        turn = ibis.struct({"draw": rows.draw, "problem": rows.problem_key})
        rows = rows.mutate(_turns=turn.hash(), _copy=~rows.draw.startswith(rows.run + "/"))
        return _once_each(self._fetched(rows, "_turns", "_copy"))

    def _without_copies(self, frame: pd.DataFrame, source: Runs) -> pd.DataFrame:
        """Count once the cells or problems that hold the same turns. Those that share only some all stay."""
        keys = ["run", *["problem_key"] * (self.level == "problem"), *source.parts]
        found = fingerprints(self.scope, keys).to_pandas()
        found["_turns"] = found["_turns"].astype(str) + found.run.map(lambda run: self.runs[run]["rule"])
        distinct = _once_each(frame.merge(found, how="left", on=keys))
        if source.share_turns(set(distinct.run)):
            log.warning(
                "Some of these runs share turns, which the fit takes for independent, so its p-values "
                "may be wrong. mad compare allows for shared turns."
            )
        return distinct

    def _fetched(self, rows: Table, *more: str) -> pd.DataFrame:
        """Like rows come once, with their number."""
        if "problem_key" in rows.columns:  # A formula's `problem` is the same in every run.
            rows = rows.mutate(problem=rows.problem_key)
            more = (*more, "problem_key") if self.metrics else more
        wanted = [name for name in self.names if name in rows.columns and name in (*self.own, self.response)]
        wanted = list(dict.fromkeys([*wanted, "run", *more]))
        found = self.scope.frame(rows.select(wanted).value_counts(name=TIMES))
        # Sorted, since the order of the rows reaches a fit's last digits.
        found = found.take(np.lexsort([found.columns[name].ranks() for name in reversed(wanted)]))
        return pd.DataFrame({name: _series(found, name) for name in found.columns})

    def _merged(self, frame: pd.DataFrame, name: str, source: Runs) -> pd.DataFrame:
        """Add a metric: its value for each problem, or else for each cell."""
        values, keys = source.values, ["run", *source.parts]
        found = pd.DataFrame(
            [[source.cells[cell][key] for key in keys] for cell in values.spans], columns=keys
        )
        if self.level == "cell" or not (source.paired or name == self.response):
            found[name] = np.array([values.mean(cell) for cell in values.spans], dtype=float)
        else:
            if "_problem" not in frame:
                codes, problems = pd.factorize(frame.problem_key)
                frame = frame.assign(_problem=numbered(problems)[codes])
            found = found.loc[found.index.repeat([span.stop - span.start for span in values.spans.values()])]
            found = found.assign(_problem=values.problem, **{name: values.columns["value"]})
            keys.append("_problem")
        return frame.merge(found, how="left", on=keys)


def _series(rows: Frame, name: str) -> pd.Series:
    """Equal texts share one object, which keeps millions of turns small. True and false stay a factor."""
    if rows[name].dtype == bool and not (known := rows.known(name)).all():
        return pd.Series(np.where(known, rows[name].astype(object), np.array(None)))
    values = rows.array(name)
    return pd.Series(values, dtype=values.dtype)


def _level(
    finer: list[str], units: Mapping[Level, list[str]], level: Level | None, *, known: list[str]
) -> Level:
    if level is not None and level not in units:
        raise MadError(f'There is no level "{level}". Use cell, problem or turn.')
    for name in finer:
        if name not in units["turn"]:
            nearest = near(name, {*known, *units["turn"], "problem"} - {name})
            raise MadError(
                f'The formula names "{name}", which is no tag, column or metric here. Nearest: {nearest}.'
            )
        if level and name not in units[level]:
            raise MadError(f'A {level} has no "{name}". Leave out --level, or remove it from the formula.')
    return level or next(unit for unit, own in units.items() if set(finer) <= set(own))


def _once_each(frame: pd.DataFrame) -> pd.DataFrame:
    """Of the rows with the same `_turns`, keep that of the run that drew them, else of the first by name."""
    if not frame["_copy"].any():
        return frame
    ranked = frame.sort_values(["_copy", "run"], kind="stable")
    # A problem that ended early has the same turns in its later rounds, which is no copy.
    keeper = ranked.groupby("_turns").run.transform("first").fillna(ranked.run)
    distinct = ranked[ranked.run == keeper].sort_index()
    if copies := frame[TIMES].sum() - distinct[TIMES].sum():
        log.info(f"Left out {copies:,} rows that are copies, so that each turn counts once.")
    return distinct
