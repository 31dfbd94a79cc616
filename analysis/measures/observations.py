"""The rows that a formula is fitted on: cells, problems or turns, with every variable that it names."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import ibis
import numpy as np
import pandas as pd
from ibis import Table, _

from mad_store.analysis.frames import Frame
from mad_store.analysis.measures import columns, flips
from mad_store.analysis.measures.metrics import Metric, refuse_unused
from mad_store.analysis.measures.runs import Runs, numbered
from mad_store.analysis.outcomes import ballots
from mad_store.schemas.errors import MadError, near

if TYPE_CHECKING:
    from mad_store.analysis.scope import Scope
    from mad_store.analysis.stats.formula import Formula

log = logging.getLogger(__name__)

Level = Literal["cell", "problem", "turn"]

_FLIPS = ("flip", *flips.KINDS)
_OF_TURNS = ("correct", "round", "temperature", "confidence", "words", "tokens", "seconds")
_OF_TURNS += ("prompt_tokens", "completion_tokens")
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
        of_turns = [
            *(("was_correct", *_FLIPS) if self.flips else _OF_TURNS),
            *columns.of_turns(scope),
            "round",
        ]
        finer = [name for name in self.names if name not in tags and name not in metrics]
        # A column of an imported table is a tag in the runs where it is constant, and meta in the others.
        sparse = [
            n
            for n in self.names
            if n in tags - {*scope.runs.columns} and any(r[n] is None for r in self.runs.values())
        ]
        self.meta = meta = [
            name for name in (*finer, *sparse) if name not in of_turns and name in columns.of_problems(scope)
        ]
        # Of a metric of votes, a round is a further cell. Of what a turn has itself, it is the turn's.
        by_round = ["round"] * (self.response in metrics and self.response not in of_turns)
        units: dict[Level, list[str]] = {
            "cell": by_round,
            "problem": [*by_round, *meta, "correct"],
            "turn": [*of_turns, *meta],
        }
        self.level = _level([*finer, *meta], units, level, known=[*tags, *metrics, *_FLIPS, *scope.meta_keys])
        self.own = [name for name in self.names if name in units[self.level]]
        self.own = [name for name in self.own if name != "round" or name in finer or self.level == "turn"]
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

    def frame(self, options: Mapping[str, Any]) -> pd.DataFrame:
        by_round, metrics, scope = "round" in self.own, dict(self.metrics), self.scope
        of_turns = self.level == "turn" and self.response not in metrics
        own = (("solo", "parser") if self.flips else ("round", "parser")) * of_turns
        unused = [name for name in options if name not in (*own, "where")]
        refuse_unused(list(metrics.values()), unused, "the variables of this formula")
        if by_round and not of_turns and scope.options.round:
            raise MadError('--round picks one round, so "round" can have no effect. Leave one of them out.')
        if self.level == "turn":
            rows = (
                self._turns(options.get("solo")) if of_turns else self._of_metric(metrics.pop(self.response))
            )
            rows = columns.with_turn_columns(
                rows, scope, [*(n for n in self.own if n not in self.meta), "draw"]
            )
            frame = self._once_each(columns.with_problem_columns(rows, scope, [*self.meta, "problem_key"]))
        else:
            frame = self._coarse(by_round)
        for name, metric in metrics.items():
            source = Runs(
                scope, metric, split=["round"] * (by_round and name == self.response), runs=self.runs
            )
            source.measure(scope.names)
            frame = self._merged(frame, name, source)
            if name == self.response:  # Runs without a response need no predictors, which they may lack.
                scope = scope.narrow({source.run(cell) for cell in source.values.spans} or scope.names)
            _warn_of_dependence(source, shared=name == self.response)
        refuse_unused(list(self.metrics.values()), unused, "the variables of this formula")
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

    def _once_each(self, rows: Table) -> pd.DataFrame:
        """A turn that several runs hold counts once: in the run that drew it, else in the first by name."""
        later = rows["round"] - rows.cast_in if "cast_in" in rows.columns else 0
        later = rows.carried.ifelse(rows["round"], 0) if "carried" in rows.columns else later
        turn = ibis.struct({"draw": rows.draw, "problem": rows.problem_key, "round": later})
        rows = rows.mutate(_turn=turn.hash(), _copy=~rows.draw.startswith(rows.run + "/"))
        frame = self._fetched(rows, "_turn", "_copy")
        if frame["_copy"].any():
            distinct = (
                frame.sort_values(["_copy", "run"], kind="stable").drop_duplicates("_turn").sort_index()
            )
            if copies := len(frame) - len(distinct):
                log.info(f"Left out {copies:,} copies of turns, so that each counts once.")
            frame = distinct
        return frame

    def _fetched(self, rows: Table, *more: str) -> pd.DataFrame:
        if "problem_key" in rows.columns:  # A formula's `problem` is the same in every run.
            rows, more = rows.mutate(problem=rows.problem_key), (*more, "problem_key")
        wanted = [name for name in self.names if name in rows.columns and name in (*self.own, self.response)]
        wanted = list(dict.fromkeys([*wanted, "run", *more]))
        return (
            rows.select(wanted).order_by(wanted).to_pandas()
        )  # The rows' order reaches a fit's last digits.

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
            found, keys = (
                found.assign(_problem=values.problem, **{name: values.columns["value"]}),
                [*keys, "_problem"],
            )
        return frame.merge(found, how="left", on=keys)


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


def _warn_of_dependence(source: Runs, *, shared: bool) -> None:
    if shared and source.share_turns():
        log.warning(
            "Some of these runs share turns, which the fit takes for independent, so its p-values "
            "may be wrong. mad compare allows for shared turns."
        )
    if doubt := source.doubt():
        log.warning("The p-values may be wrong: %s.", doubt.replace("tested", "fitted"))
