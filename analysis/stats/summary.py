"""A metric's mean for each row and arm, and each arm's difference from the first."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import Any

from mad_store.analysis.stats.comparison import Comparison, compare_group
from mad_store.analysis.stats.pairing import Arm, Matched, in_order
from mad_store.analysis.stats.settings import as_text
from mad_store.analysis.stats.values import Row
from mad_store.schemas.errors import MadError

MEAN = "Mean"
_UNTESTED = dict.fromkeys(("delta", "ci_low", "ci_high", "p", "note")) | {"significant": False}


def _against_baseline(compared: Comparison, units: Sequence[Hashable], *, bootstrap: bool) -> Row:
    if not compared.pairs:
        return _UNTESTED
    row = compare_group(compared, units, bootstrap=bootstrap)
    if bootstrap:
        row |= {"ci_low": row["boot_low"], "ci_high": row["boot_high"], "p": None}
    tested = row["ci_low"] is not None and not compared.doubt()
    row["significant"] = tested and not round(row["ci_low"], 9) <= 0 <= round(row["ci_high"], 9)
    row["note"] = row["note"] if bootstrap or not tested else None  # Otherwise it concerns the other tests.
    return {name: row[name] for name in _UNTESTED}


def summarise(
    arms: Mapping[Any, Arm],
    pairs: Mapping[Any, Sequence[Matched]],
    *,
    metric: str,
    rows: str,
    pair: Sequence[str],
    lower_is_better: bool,
    bootstrap: bool,
) -> Iterator[tuple[str, Any, Row]]:
    """Each row's name, an arm, and their entry. `pairs` holds an arm's cells beside the baseline's.

    The last row is the mean of the rows that every arm has.
    """
    if metric in ("cells", "best", *_UNTESTED):
        raise MadError(f'The summary has a column "{metric}" of its own. Give the metric another name.')
    source = next(iter(arms.values())).source
    held_by, matched_by = {name: arm.grouped([rows]) for name, arm in arms.items()}, defaultdict(list)
    for arm in pairs:
        for one in pairs[arm]:
            matched_by[arm, *one.group].append(one)
    table: dict[Any, dict[Any, tuple[int, float, list[Matched]]]] = {}
    for (row,) in sorted(set(chain(*held_by.values())), key=in_order):
        table[row] = {
            arm: (len(held.names), fmean(map(source.values.mean, held.names)), matched_by[arm, row])
            for arm in arms
            if (held := held_by[arm].get((row,)))
        }
    lines = [(as_text(row), entries) for row, entries in table.items()]
    full = [entries for entries in table.values() if len(entries) == len(arms)]
    if len(full) > 1:
        if MEAN in table:
            raise MadError(
                f'One value of {rows} is "{MEAN}", which the table adds itself. Select the others.'
            )
        overall = {}
        for arm in arms:
            counts, means, partners = zip(*(entries[arm] for entries in full), strict=True)
            overall[arm] = sum(counts), fmean(means), list(chain(*partners))
        lines.append((MEAN, overall))
    for name, entries in lines:
        best = (min if lower_is_better else max)((mean for _, mean, _ in entries.values()), default=0)
        for arm, (count, mean, matched) in entries.items():
            entry = {"cells": count, metric: mean, "best": len(entries) > 1 and not round(mean - best, 9)}
            # One team meets every row, so its cells are one cluster.
            units = [source.unit(one.a, pair) for one in matched]
            test = _against_baseline(Comparison(source, source, matched), units, bootstrap=bootstrap)
            yield name, arm, entry | test
