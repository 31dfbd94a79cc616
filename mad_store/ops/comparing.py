"""Tests of a metric over cells: compare, trend and summary."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from mad_store.analysis.measures import pairs as paired
from mad_store.analysis.measures.columns import Columns, names_in
from mad_store.analysis.measures.runs import Match, Runs
from mad_store.analysis.stats import comparison, pairing, significance, trends
from mad_store.analysis.stats.comparison import Comparison
from mad_store.analysis.stats.pairing import Arm, Matched, check_columns, key_of, label, warn_about
from mad_store.analysis.stats.settings import as_numbers, as_text, differences, in_words
from mad_store.analysis.stats.summary import summarise
from mad_store.analysis.stats.values import Row, Source
from mad_store.db.handle import Handle, Selectors
from mad_store.ops import matching
from mad_store.ops.measuring import Data, data_arms, result
from mad_store.schemas.errors import MadError, listed, near
from mad_store.schemas.functions import Spec

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)


def _preferred(prefer: str | None) -> list[str]:
    return names_in(prefer and prefer.partition(":")[2])


def compare(
    handle: Handle,
    a: Selectors,
    b: Selectors,
    *,
    pair: Columns,
    by: Columns,
    cluster: str | None,
    metric: Spec,
    prefer: str | None,
    bootstrap: bool,
    by_cell: bool,
    data: Data | None,
    match: Match | None,
    **options: Any,
) -> Table:
    pair, by = names_in(pair), names_in(by)
    named = [*pair, *names_in(cluster), *_preferred(prefer)]
    if by_cell and (cluster or bootstrap):
        raise MadError(
            "--by-cell tests nothing, so --cluster and --bootstrap have no bearing. Leave them out."
        )
    if data is None:
        firsts, seconds = matching.select(
            handle, (a, b), metric, options, split=by, named=named, match=match or "question"
        )
    else:
        firsts, seconds = data_arms(data, metric, [*named, *by], (a, b), options | {"match": match})
    one, other = firsts.source, seconds.source
    for flag, names in (("--pair", pair), ("--by", by), ("--cluster", names_in(cluster))):
        check_columns(names, (firsts, seconds), flag)
    asked, alone = pairing.pair_cells(firsts, seconds, pair=pair, by=by, prefer=prefer)
    if not asked:
        keys = list(dict.fromkeys([*pair, *by]))
        has = [label(keys, key_of(arm.source.cells[arm.names[0]], keys)) for arm in (firsts, seconds)]
        raise MadError(
            f"No cell of A has a partner in B. For instance A has {has[0]}, and B has {has[1]}. "
            "--pair and --by take what the arms have in common; team ignores the order of the seats."
        )
    warn_about([cell for cell, _ in alone], "left out for want of a partner")
    if one is other:
        twice = [each.a for each in asked if each.a == each.b]
        warn_about(twice, "in both A and B of a pair, where the difference is always 0")
    pairs = matching.comparable(one, other, asked, metric, options)
    if logger.isEnabledFor(logging.INFO):  # The settings take a query.
        settings = [one.settings(each.a) for each in pairs], [other.settings(each.b) for each in pairs]
        if differing := differences(*settings):
            logger.info("A and B differ in: %s.", in_words(differing))
    if by_cell:
        own = [name for name in pair if name not in by]
        listing = [((*p.group, *key_of(one.cells[p.a], own)), _cell_row(one, other, p)) for p in pairs]
        return result(handle, [*by, *own], listing)
    rows = {}
    for group, members in groupby(pairs, key=lambda each: each.group):
        compared = Comparison(one, other, list(members))
        if cluster:
            units = pairing.clusters_of(one, other, compared.pairs, cluster)
        else:
            units = [one.unit(each.a, pair) for each in compared.pairs]
        row = comparison.compare_group(compared, units, bootstrap=bootstrap, over_cells=True)
        note, unpaired = row.pop("note"), sum(_serves(own, group) for _, own in alone)
        note = "; ".join(filter(None, (note, paired.unmatched(compared)))) or None
        row |= comparison.fairness(compared) | {"note": note, "unpaired": unpaired}
        rows[group] = row | comparison.changes(compared) | matching.unit(one)
    significance.add_holm(list(rows.values()))
    return result(handle, by, list(rows.items()))


def _serves(own: pairing.Key, group: pairing.Key) -> bool:
    return all(value in (None, wanted) for value, wanted in zip(own, group, strict=True))


def _cell_row(a: Source, b: Source, pair: Matched) -> Row:
    runs = {"run_a": a.run(pair.a), "run_b": b.run(pair.b)}
    means = {"mean_a": pair.means[0], "mean_b": pair.means[1], "delta": pair.means[1] - pair.means[0]}
    return runs | means | comparison.changes(Comparison(a, b, [pair])) | matching.unit(a)


def _cells(
    handle: Handle,
    runs: Selectors,
    metric: Spec,
    data: Data | None,
    options: Mapping[str, Any],
    *,
    split: Sequence[str],
    named: Sequence[str],
) -> Arm:
    if data is None:
        return matching.select(handle, [runs], metric, options, split=split, named=named)[0]
    return data_arms(data, metric, [*split, *named], [runs], options)[0]


def _having(arm: Arm, column: str) -> Arm:
    if set(arm.column(column)) == {None}:
        raise MadError(
            f'No cell has a value for "{column}". Name another column, or add the tag with mad tag.'
        )
    return arm.keeping(lambda cell: arm.source.cells[cell][column] is not None, f"without {column} left out")


def _valued(arm: Arm, metric: Spec, options: Mapping[str, Any]) -> Arm:
    matching.measure([arm], options)
    name, values = matching.metric_name(arm.source, metric), arm.source.values
    if not any(cell in values for cell in arm.names):
        raise MadError(f"No cell has a value for {name}. Choose another --metric, or other runs.")
    return arm.keeping(values.__contains__, f"without a value for {name} left out")


def trend(
    handle: Handle,
    over: str,
    runs: Selectors,
    *,
    within: Columns,
    by: Columns,
    metric: Spec,
    prefer: str | None,
    data: Data | None,
    **options: Any,
) -> Table:
    within, by = names_in(within), names_in(by)
    arm = _cells(handle, runs, metric, data, options, split=[over, *by], named=[*within, *_preferred(prefer)])
    for flag, names in (("The trend", [over]), ("--within", within), ("--by", by)):
        check_columns(names, [arm], flag)
    arm = _having(arm, over)
    if words := [value for value in arm.column(over) if isinstance(value, str)]:
        word = next((word for word in words if as_numbers([word]) is None), words[0])
        raise MadError(f'"{over}" holds "{word}", which has no place in an order. A trend needs numbers.')
    arm = pairing.one_each(arm, [*by, *within, over], prefer=prefer, place="The selection")
    groups = _valued(arm, metric, options).grouped(by)
    rows = {key: trends.trend(list(cells.grouped(within).values()), over) for key, cells in groups.items()}
    significance.add_holm(list(rows.values()))
    return result(handle, by, list(rows.items()))


def summary(
    handle: Handle,
    runs: Selectors,
    *,
    rows: str,
    columns: str | None,
    pair: Columns,
    arms: Columns,
    metric: Spec,
    prefer: str | None,
    bootstrap: bool,
    data: Data | None,
    **options: Any,
) -> Table:
    pair = names_in(pair)
    named = [*(pair or ["team", "model"]), *_preferred(prefer), *["arm"] * (data is not None)]
    cells = _cells(handle, runs, metric, data, options, split=[rows, *names_in(columns)], named=named)
    source = cells.source
    known = next(iter(source.cells.values()), {})
    columns = columns or ("protocol" if "protocol" in known and "arm" not in known else "arm")
    pair = pair or ["team" if "team" in known else "model"]
    for flag, names in (("--rows", [rows]), ("--columns", [columns]), ("--pair", pair)):
        check_columns(names, [cells], flag)
    if rows == columns:
        raise MadError(f'--rows and --columns are both "{rows}". Change one.')
    chosen = {
        name: pairing.one_each(arm, [rows, *pair], prefer=prefer, place=f"{columns}={name}").names
        for name, arm in _in_columns(_having(cells, columns), columns, names_in(arms)).items()
    }
    _valued(Arm(source, [cell for names in chosen.values() for cell in names]), metric, options)
    kept = {
        name: Arm(source, own) for name in chosen if (own := [c for c in chosen[name] if c in source.values])
    }
    pairs = _against_first(kept, rows, pair)
    every = Comparison(source, source, [one for arm in pairs.values() for one in arm])
    paired.check_golds(source, source, every.pairs)
    if note := paired.unmatched(every):
        logger.warning("%s%s.", note[0].upper(), note[1:])
    lower = isinstance(source, Runs) and source.metric.lower_is_better
    name = matching.metric_name(source, metric)
    entries = summarise(
        kept, pairs, metric=name, rows=rows, pair=pair, lower_is_better=lower, bootstrap=bootstrap
    )
    return result(
        handle, [rows, columns], [((row, arm), entry | matching.unit(source)) for row, arm, entry in entries]
    )


def _in_columns(cells: Arm, column: str, wanted: Sequence[str]) -> dict[str, Arm]:
    """The cells of each arm, the baseline first."""
    found = {as_text(value): members for (value,), members in cells.grouped([column]).items()}
    for arm in wanted:
        if arm not in found:
            raise MadError(f"--arms: no cell has {column}={arm}. Nearest: {near(arm, found)}.")
    return {
        arm: found[arm]
        for arm in wanted or sorted(found, key=lambda arm: arm.lower() not in ("solo", "none"))
    }


def _against_first(arms: Mapping[str, Arm], rows: str, pair: Sequence[str]) -> dict[str, list[Matched]]:
    """Each other arm's cells beside the baseline's."""
    (baseline, firsts), *others = arms.items()
    met = [set(arm.column(rows)) for arm in arms.values()]
    if missed := set.union(*met) - set.intersection(*met):
        logger.warning(
            "Not every arm has %s, so no overall mean includes it.", listed(sorted(map(as_text, missed)))
        )
    pairs = {}
    for (name, seconds), own in zip(others, met[1:], strict=True):
        asked, alone = pairing.pair_cells(firsts, seconds, pair=[rows, *pair], by=[rows])
        matched = [pairing.match(firsts.source, seconds.source, one) for one in asked]
        pairs[name] = list(filter(None, matched))
        untested = [cell for cell, (row,) in alone if row in own & met[0]]
        untested += [one.b for one, found in zip(asked, matched, strict=True) if not found]
        warn_about(
            untested, f"in the means but, for want of a partner, not in the test of {name} against {baseline}"
        )
        warn_about(
            [one.b for one in pairs[name] if one.uneven],
            f"with other problems than {baseline}'s, which the means count and the test leaves out",
        )
    return pairs
