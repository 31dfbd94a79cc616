"""Trends and the summary table, beside the comparisons and fits."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mad_store.api.comparing import Columns, Comparing, names_in, preferred_column, refuse_unused, warn_about
from mad_store.api.datafiles import Data, DataFile
from mad_store.api.fitting import Fitting
from mad_store.api.measuring import Scoring
from mad_store.api.pairing import Pairing
from mad_store.schemas.errors import MadError, listed, near

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.cells import Cell
    from mad_store.api.core import Selectors

log = logging.getLogger(__name__)


class Statistics(Pairing, Comparing, Fitting):
    def trend(
        self,
        over: str,
        runs: Selectors = None,
        *,
        within: Columns,
        by: Columns = None,
        metric: str = "accuracy",
        prefer: str | None = None,
        data: Data | None = None,
        **scoring: Any,
    ) -> Table:
        """The mean Spearman correlation of a metric with the numeric tag or column `over`.

        A stratum is the cells that agree on `within` and `by`. There is a row for each `by` group.
        `scoring` is as for `compare`.
        """
        from mad_store.analysis import trends
        from mad_store.analysis.cells import as_numbers, check_columns, grouped, one_each
        from mad_store.analysis.stats import significance

        within, by, options = names_in(within), names_in(by), Scoring.of(scoring)
        cells = self._source(runs, [over, *within, *by, *preferred_column(prefer)], metric, options, data)
        for flag, names in (("The trend", [over]), ("--within", within), ("--by", by)):
            check_columns(names, cells[0].columns, flag)
        cells = _having(cells, over)
        if words := [value for cell in cells if isinstance(value := cell.columns[over], str)]:
            word = next((word for word in words if as_numbers([word]) is None), words[0])
            raise MadError(f'"{over}" holds "{word}", which has no place in an order. A trend needs numbers.')
        cells = one_each(cells, [*by, *within, over], prefer=prefer, place="The selection")
        cells, leaked = self._valued(cells, metric, options, data)
        rows = {
            group: trends.trend(list(grouped(members, within).values()), over, leaked=leaked)
            for group, members in grouped(cells, by).items()
        }
        significance.add_holm(list(rows.values()))
        return self._result(by, list(rows.items()))

    def summary(
        self,
        runs: Selectors = None,
        *,
        rows: str = "task",
        columns: str | None = None,
        pair: Columns = None,
        arms: Columns = None,
        metric: str = "accuracy",
        prefer: str | None = None,
        bootstrap: bool = False,
        data: Data | None = None,
        **scoring: Any,
    ) -> Table:
        """A metric's mean for each value of `rows` and each arm, with its difference from the baseline.

        Arms are the values of `columns` (default: `arm`, else `protocol`). `arms` picks and orders them,
        and the first is the baseline (default: `solo`). Cells pair on `pair` (default: `team`, else `model`).
        With `bootstrap` the intervals are the papers'. `scoring` is as for `compare`.
        """
        from mad_store.analysis.cells import check_columns, one_each, pair_cells
        from mad_store.analysis.metrics import METRICS
        from mad_store.analysis.settings import as_text
        from mad_store.analysis.summary import summarise

        pair, options = names_in(pair), Scoring.of(scoring)
        asked = [rows, columns or "arm", *(pair or ["team", "model"]), *preferred_column(prefer)]
        cells = self._source(runs, asked, metric, options, data)
        known = cells[0].columns
        columns = columns or ("protocol" if "protocol" in known and "arm" not in known else "arm")
        pair = pair or ["team" if "team" in known else "model"]
        for flag, names in (("--rows", [rows]), ("--columns", [columns]), ("--pair", pair)):
            check_columns(names, known, flag)
        if rows == columns:
            raise MadError(f'--rows and --columns are both "{rows}". Change one.')
        chosen = _arms(_having(cells, columns), columns, names_in(arms))
        for arm, members in chosen.items():
            chosen[arm] = one_each(members, [rows, *pair], prefer=prefer, place=f"{columns}={arm}")
        cells, leaked = self._valued([cell for arm in chosen.values() for cell in arm], metric, options, data)
        chosen = {arm: kept for arm in chosen if (kept := [c for c in chosen[arm] if c.value is not None])}
        (baseline, firsts), *others = chosen.items()
        met = [{cell.columns[rows] for cell in members} for members in chosen.values()]
        if missed := set.union(*met) - set.intersection(*met):
            log.warning(
                "Not every arm has %s, so no overall mean includes it.", listed(sorted(map(as_text, missed)))
            )
        pairs = {}
        for (arm, seconds), own in zip(others, met[1:], strict=True):
            matched, alone = pair_cells(firsts, seconds, pair=[rows, *pair], by=[rows])
            pairs[arm] = [one for one in matched if one.means]
            alone = [cell for cell in alone if cell.columns[rows] in own & met[0]]
            alone += [one.b for one in matched if not one.means]
            warn_about(
                alone, f"in the means but, for want of a partner, not in the test of {arm} against {baseline}"
            )
            warn_about(
                [one.b for one in pairs[arm] if one.uneven],
                f"with other problems than {baseline}'s, which the means count and the test leaves out",
            )
        if data is None and any(pairs.values()):
            self._check_golds([one for arm in pairs.values() for one in arm])
        lower = metric in METRICS and METRICS[metric].lower_is_better
        layout: dict[str, Any] = {"metric": metric, "rows": rows, "pair": pair, "lower_is_better": lower}
        entries = summarise(chosen, pairs, **layout, bootstrap=bootstrap, leaked=leaked)
        return self._result([rows, columns], [((row, arm), entry) for row, arm, entry in entries])

    def _source(
        self, runs: Selectors, columns: Sequence[str], metric: str, scoring: Scoring, data: Data | None
    ) -> list[Cell]:
        refuse_unused([scoring], metric, data)
        return (
            self._cells(runs)
            if data is None
            else DataFile(data, [*columns, metric], [runs]).cells(runs, metric)
        )

    def _valued(
        self, cells: list[Cell], metric: str, scoring: Scoring, data: Data | None
    ) -> tuple[list[Cell], bool]:
        """The cells that have a value for the metric, and whether gold leaks into their votes."""
        leaked = data is None and self._prepare(cells, metric, scoring)
        lacking = [cell for cell in cells if cell.value is None]
        if len(lacking) == len(cells):
            raise MadError(f"No cell has a value for {metric}. Choose another --metric, or other runs.")
        warn_about(lacking, f"without a value for {metric} left out")
        return [cell for cell in cells if cell.value is not None], leaked


def _having(cells: Sequence[Cell], column: str) -> list[Cell]:
    kept = [cell for cell in cells if cell.columns[column] is not None]
    if not kept:
        raise MadError(
            f'No cell has a value for "{column}". Name another column, or add the tag with mad tag.'
        )
    warn_about([cell for cell in cells if cell.columns[column] is None], f"without {column} left out")
    return kept


def _arms(cells: Sequence[Cell], column: str, wanted: Sequence[str]) -> dict[str, list[Cell]]:
    """The cells of each arm, the baseline first."""
    from mad_store.analysis.cells import grouped
    from mad_store.analysis.settings import as_text

    found = {as_text(value): members for (value,), members in grouped(cells, [column]).items()}
    for arm in wanted:
        if arm not in found:
            raise MadError(f"--arms: no cell has {column}={arm}. Nearest: {near(arm, found)}.")
    return {
        arm: found[arm]
        for arm in wanted or sorted(found, key=lambda arm: arm.lower() not in ("solo", "none"))
    }
