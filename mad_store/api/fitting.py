"""Mixed-effects fits on cells, problems or turns."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, Literal

from mad_store.api.datafiles import Data, DataFile
from mad_store.api.measuring import OPTIONS_OF, Measuring, Scoring
from mad_store.schemas.errors import MadError, near

if TYPE_CHECKING:
    from ibis import Table
    from pandas import DataFrame

    from mad_store.analysis.cells import Cell
    from mad_store.analysis.stats.formula import Formula
    from mad_store.api.core import Selectors

log = logging.getLogger(__name__)

Family = Literal["gaussian", "binomial"]
Level = Literal["cell", "problem", "turn"]

_OF_TURNS_ALONE = ("agent", "round", "unaided", "overflow", "truncated", "confidence")
_OF_TURNS = (
    *("problem", "correct", "model", "persona", "temperature", *_OF_TURNS_ALONE),
    *("words", "prompt_tokens", "completion_tokens", "tokens", "seconds"),
)
_OF_FLIPS = ("problem", "agent", "model", "persona", "was_correct")


class Fitting(Measuring):
    def fit(
        self,
        formula: str,
        runs: Selectors = None,
        *,
        family: Family | None = None,
        level: Level | None = None,
        data: Data | None = None,
        **scoring: Any,
    ) -> Table:
        """Fit an lme4 formula: a row for each coefficient and each standard deviation.

        Variables are tags, columns of `runs` and metrics. A row is a cell, unless the formula names `correct`
        or `problem` (a problem of a run) or a flip or a column of turns (a turn). `family` is binomial for
        `correct` and flips, else gaussian. `scoring` is as for `compare`.
        """
        from mad_store.analysis.stats.fits import COLUMNS

        return self._table(self._fit(formula, runs, family, level, data, **scoring), COLUMNS)

    def _fit(
        self,
        formula: str,
        runs: Selectors,
        family: Family | None,
        level: Level | None,
        data: Data | None,
        **scoring: Any,
    ) -> list[dict[str, Any]]:
        """The rows of `fit`. The command prints these, since a fit of a file has no other use for Ibis."""
        from mad_store.analysis.metrics import FLIPS
        from mad_store.analysis.stats import fits
        from mad_store.analysis.stats.formula import parse

        parsed, options = parse(formula), Scoring.of(scoring)
        if data is None:
            frame = self._observations(parsed, runs, level, options)
            binary = parsed.response in ("correct", "overflow", "truncated", *FLIPS)
            found = fits.fit(
                parsed, frame, family=family or ("binomial" if binary else "gaussian"), centred=["gap"]
            )
        else:
            options.refuse_unused((), "--data, whose values are taken as they stand")
            if level:
                raise MadError(
                    "--level has no bearing on --data, where a row is an observation. Leave it out."
                )
            found = fits.fit(parsed, _read(data, parsed, runs), family=family or "gaussian")
        log.info(" ".join(found.notes))
        for caution in found.cautions:
            log.warning(caution)
        return found.rows

    def _observations(
        self, formula: Formula, runs: Selectors, level: Level | None, scoring: Scoring
    ) -> DataFrame:
        """The formula's variables, each from the finest unit that has it."""
        import pandas as pd

        from mad_store.analysis.metrics import FLIPS, METRICS

        cells = self._cells(runs)
        columns = set(cells[0].columns)
        level, own = _unit(formula, columns, level)
        metrics = {name: name for name in formula.variables if name in METRICS and name not in own}
        metrics |= {"correct": "accuracy"} if level == "problem" and "correct" in formula.variables else {}
        used = [option for metric in metrics.values() for option in OPTIONS_OF[METRICS[metric].source]]
        flips = bool(FLIPS.keys() & own)
        used += () if level != "turn" else OPTIONS_OF["flips"] if flips else ("round", "parser")
        scoring.refuse_unused(used, "the variables of this formula")
        for name in sorted(
            columns & {*metrics, *own} - {"model", "persona", "temperature"} & {*formula.variables}
        ):
            log.warning('"%s" in the formula is the measured value, not the tag of that name.', name)

        names = [cell.name for cell in cells]
        if level == "turn":
            wanted = [name for name in formula.variables if name in own]
            # The other variables are looked up by run, and metrics by problem too.
            wanted += ["run"] * (len(wanted) < len(formula.variables)) + ["problem"] * bool(metrics)
            frame = self._turn_rows(names, list(dict.fromkeys(wanted)), scoring, flips=flips)
        elif level == "problem":
            problems = self._scope(names).problems
            frame = problems.select("run", problem="problem_key").order_by("run", "problem").to_pandas()
        else:
            frame = pd.DataFrame({"run": names})
        for name, metric in metrics.items():
            self._measure(cells, metric, scoring)
            if level == "cell" or (cells[0].whole and name != formula.response):
                frame[name] = frame.run.map({cell.name: cell.value for cell in cells}).astype(float)
            else:
                frame = frame.merge(_by_problem(cells, name), how="left", on=["run", "problem"])
            if name == formula.response:  # Runs without a response need no predictors, which they may lack.
                cells = [cell for cell in cells if cell.value is not None] or cells
        for name in set(formula.variables) - set(frame):
            frame[name] = frame.run.map({cell.name: cell.columns[name] for cell in cells})
        self._warn_of_dependence(cells, scoring)
        return frame

    def _warn_of_dependence(self, cells: list[Cell], scoring: Scoring) -> None:
        from mad_store.analysis.cells import share_turns

        self._trace(cells, scoring.round)
        draws = [draw for cell in cells for draw in cell.draws]
        if copies := len(set(draws)) < len(draws):  # Only then do the runs' problems matter.
            self._account(cells, scoring.round)
        if copies and share_turns((cell.name, cell) for cell in cells):
            log.warning(
                "Some of these runs share turns, which the fit takes for independent, so its p-values "
                "may be wrong. mad compare allows for shared turns."
            )
        if self._leaks(cells, scoring):
            log.warning(
                "The weights were learnt from the turns being fitted, so the p-values may be wrong. "
                "Name other runs with --calibrate."
            )

    def _turn_rows(self, names: list[str], wanted: list[str], scoring: Scoring, *, flips: bool) -> DataFrame:
        from mad_store.analysis.metrics import flip_outcomes

        if flips:
            rows = flip_outcomes(self._flip_pairs(names, **scoring.pick(*OPTIONS_OF["flips"])))
        else:
            rows = self._scope(names, parser=scoring.parser).turns
            rows = rows.mutate(tokens=rows.prompt_tokens + rows.completion_tokens)
            rows = rows if scoring.round is None else rows.filter(rows["round"] == scoring.round)
        # Sorted, since the order of the rows reaches a fit's last digits.
        return rows.mutate(problem=rows.problem_key).select(wanted).order_by(wanted).to_pandas()


def _by_problem(cells: list[Cell], name: str) -> DataFrame:
    """A row per cell and problem, with the metric as `name`."""
    import numpy as np
    import pandas as pd

    problems, values = zip(*(cell.by_problem for cell in cells), strict=True)
    runs = pd.Index([cell.name for cell in cells]).repeat(list(map(len, values)))
    keys = np.concatenate(problems).astype(str)
    return pd.DataFrame({"run": runs, "problem": keys, name: np.concatenate(values)})


def _unit(formula: Formula, columns: set[str], level: Level | None) -> tuple[Level, tuple[str, ...]]:
    """What a row is, and the variables that only such a row has."""
    from mad_store.analysis.metrics import FLIPS, METRICS

    of_turns = (*FLIPS, *_OF_FLIPS) if FLIPS.keys() & set(formula.variables) else _OF_TURNS
    units: dict[Level, tuple[str, ...]] = {"cell": (), "problem": ("problem", "correct"), "turn": of_turns}
    if level is not None and level not in units:
        raise MadError(f'There is no level "{level}". Use cell, problem or turn.')
    known = columns | METRICS.keys()
    finer = [name for name in formula.variables if name not in known]
    for name in finer:
        if name not in of_turns:
            nearest = near(name, {*known, *of_turns, *FLIPS} - {name})
            raise MadError(
                f'The formula names "{name}", which is no tag, column or metric here. Nearest: {nearest}.'
            )
        if level and name not in units[level]:
            raise MadError(f'A {level} has no "{name}". Leave out --level, or remove it from the formula.')
    level = level or next(unit for unit, own in units.items() if set(finer) <= set(own))
    own = units[level]
    if level != "cell" and formula.response not in own and formula.response not in METRICS:
        raise MadError(f'"{formula.response}" has one value per cell, so it cannot be fitted on {level}s.')
    if level == "turn" and formula.response not in own:
        raise MadError(f'"{formula.response}" has no value per turn. Fit correct, a flip, words or tokens.')
    return level, own


def _read(data: Data, formula: Formula, selectors: Selectors) -> DataFrame:
    import pandas as pd

    file = DataFile(data, formula.variables, [selectors])
    file.require_numbers(formula.response)
    for name in set(formula.predictors) - formula.factors:
        file.require_numbers(name, unless_words=True)
    return pd.DataFrame({name: file.column(name) for name in formula.variables}).iloc[file.select(selectors)]
