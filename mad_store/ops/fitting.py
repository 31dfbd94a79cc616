"""Mixed-effects fits on cells, problems or turns. A fit of a file imports nothing that reads a store."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from mad_store.analysis.measures.metrics import given, refuse_unused
from mad_store.analysis.stats import fits
from mad_store.analysis.stats.formula import Formula, parse

if TYPE_CHECKING:
    from mad_store.analysis.measures.observations import Level, Observations
    from mad_store.db.handle import Handle, Selectors
    from mad_store.ops.measuring import Data

logger = logging.getLogger(__name__)

Family = Literal["gaussian", "binomial"]


def fit(
    handle: Handle,
    formula: str,
    runs: Selectors = None,
    *,
    family: Family | None = None,
    level: Level | None = None,
    data: Data | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    parsed = parse(formula)
    if data is None:
        observed = _observations(handle, parsed, runs, level, options)
        frame = observed.frame(given(options))
        family = family or ("binomial" if observed.binary else "gaussian")
        found = fits.fit(parsed, frame, family=family, centred=["gap"])
        if observed.ceiling:
            found.cautions.append(f"No p: {observed.ceiling}.")
            found = found._replace(rows=[row | {"p": None} for row in found.rows])
    else:
        refuse_unused([], given(options | {"level": level}), "--data, whose values are taken as they stand")
        found = fits.fit(parsed, _read(data, parsed, runs), family=family or "gaussian")
    logger.info(" ".join(found.notes))
    for caution in found.cautions:
        logger.warning(caution)
    return found.rows


def _observations(
    handle: Handle, formula: Formula, runs: Selectors, level: Level | None, options: Mapping[str, Any]
) -> Observations:
    from mad_store.analysis.measures.observations import Observations
    from mad_store.ops.measuring import METRICS, find, of_scope

    names = [name for name in (*METRICS, *formula.variables) if name in METRICS or ".py:" in name]
    return Observations(
        handle.scope(runs, **of_scope(options)), formula, level, {name: find(name, options) for name in names}
    )


def _read(data: Data, formula: Formula, selectors: Selectors) -> pd.DataFrame:
    from mad_store.ops.datafiles import DataFile

    file = DataFile(data, formula.variables, [selectors])
    file.require_numbers(formula.response)
    for name in set(formula.predictors) - formula.factors:
        file.require_numbers(name, unless_words=True)
    return pd.DataFrame({name: file.column(name) for name in formula.variables}).iloc[file.select(selectors)]
