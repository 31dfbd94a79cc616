"""Tests of a metric over cells: diff, compare, trend and summary."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

from mad_store.analysis.measures import pairs as paired
from mad_store.analysis.measures.columns import Columns, names_in, run_columns
from mad_store.analysis.measures.metrics import Metric, given, refuse_unused
from mad_store.analysis.measures.runs import Match, Runs
from mad_store.analysis.stats import comparison, pairing, significance, trends
from mad_store.analysis.stats.comparison import Comparison
from mad_store.analysis.stats.pairing import Arm, Matched, Pair, check_columns, key_of, label, warn_about
from mad_store.analysis.stats.settings import as_numbers, as_text, differences, in_words
from mad_store.analysis.stats.summary import summarise
from mad_store.analysis.stats.values import Row, Source
from mad_store.analysis.twins import twins
from mad_store.ops.measuring import Data, data_arms, find, of_scope, result
from mad_store.schemas.errors import MadError, listed, near
from mad_store.schemas.functions import Spec

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.db.handle import Handle, Selectors

log = logging.getLogger(__name__)


def _preferred(prefer: str | None) -> list[str]:
    return names_in(prefer and prefer.partition(":")[2])


def _arms(
    handle: Handle, selectors: Sequence[Selectors], metric: Spec, options: Mapping[str, Any], **shape: Any
) -> list[Arm]:
    """The cells of one or two sides. Sides that are scored alike are measured at once, in one source."""
    if len(selectors) == 1:
        scopes = [handle.scope(*selectors, **of_scope(options))]
    else:
        scopes = handle.sides(*selectors, **of_scope(options))
    found, names = find(metric, options, scopes[0].labels), [run for scope in scopes for run in scope.names]
    _refuse_unused(found, options)
    if "round" in shape.get("split", ()) and all(scope.options.round for scope in scopes):
        raise MadError("--round picks one round, so there are no rounds to tell apart. Leave it out.")
    # Where each side has one label of a model, the labels are what is compared, and they pair by the model.
    shape["alike"] = alike = {model for scope in scopes for model in twins(scope)}
    if len(scopes) == 1:
        sources = [Runs(scopes[0], found, **shape)]
    elif scopes[0].options == scopes[1].options:
        sources = [Runs(scopes[0].source.scope(names, scopes[0].options), found, **shape)] * 2
    else:
        runs = run_columns(scopes[0].with_(parser=None).other(names), alike)
        sources = [Runs(scope, found, runs=runs, **shape) for scope in scopes]
    return [
        Arm(source, [cell for cell in source.cells if source.run(cell) in own])
        for source, own in zip(sources, (set(scope.names) for scope in scopes), strict=True)
    ]


def _refuse_unused(metric: Metric, options: Mapping[str, Any]) -> None:
    refuse_unused([metric], {name.removesuffix("_a").removesuffix("_b") for name in given(options)})


def _measure(arms: Sequence[Arm], options: Mapping[str, Any]) -> None:
    cells: dict[Source, list[str]] = defaultdict(list)
    for arm in arms:
        cells[arm.source] += arm.names
    for source, names in cells.items():
        source.measure(names)
        if isinstance(source, Runs):  # Only now is it known what a user's metric reads.
            _refuse_unused(source.metric, options)


def _name(source: Source, metric: Spec) -> str:
    return source.metric.name if isinstance(source, Runs) else str(metric)


def _unit(source: Source) -> Row:
    return {"unit": source.metric.unit if isinstance(source, Runs) else None}


def _matched(a: Source, b: Source, pairs: Sequence[Pair], options: Mapping[str, Any]) -> list[Matched | None]:
    _measure([Arm(a, [pair.a for pair in pairs]), Arm(b, [pair.b for pair in pairs])], options)
    paired.check_golds(a, b, pairs)
    forks = [pair.b for pair in pairs if b.cells[pair.b].get("parent") == a.run(pair.a)]
    warn_about(forks, "set against the parent, which takes a second try for an effect (see mad effect)")
    return [pairing.match(a, b, pair) for pair in pairs]


def _with_note(row: Row, note: str | None) -> Row:
    return row | {"note": "; ".join(filter(None, (row["note"], note))) or None}


class Diff:
    """Two runs, problem by problem."""

    def __init__(self, compared: Comparison, a: Runs, b: Runs) -> None:
        [pair], self._sides = compared.pairs, (a, b)
        self._names = pair.a, pair.b
        self.row: Row = {"run_a": pair.a, "run_b": pair.b, "rule_a": a.rule(pair.a), "rule_b": b.rule(pair.b)}
        """The counts, the accuracies, the test, and each side's budget."""
        self.row |= {"round_a": a.scope.options.round, "round_b": b.scope.options.round}
        self.row |= comparison.diff_runs(compared)
        if note := paired.unmatched(compared):
            self.row["note"] = f"{self.row['note'] or ''} {note[0].upper()}{note[1:]}.".strip()
        if self.row["note"]:
            log.warning(self.row["note"])

    @cached_property
    def problems(self) -> list[Row]:
        """Both sides' votes on each paired problem, in A's order."""
        a, b = (side.scope.narrow([run]) for side, run in zip(self._sides, self._names, strict=True))
        return a.rows(paired.side_by_side(a, b, self._sides[0].key))

    @cached_property
    def settings(self) -> list[dict[str, str]]:
        """The settings that differ."""
        return differences(
            *([side.settings(run)] for side, run in zip(self._sides, self._names, strict=True))
        )


def diff(handle: Handle, a: str, b: str, *, match: Match | None = None, **options: Any) -> Diff:
    arms = _arms(handle, (a, b), "accuracy", options, match=match or "question")
    for selector, arm in zip((a, b), arms, strict=True):
        if len(arm.names) != 1:
            raise MadError(
                f'"{selector}" selects {len(arm.names):,} runs ({listed(arm.names)}), and diff takes '
                "one on each side. Name one, or compare the groups with mad compare."
            )
    (first, [run_a]), (second, [run_b]) = arms
    assert isinstance(first, Runs) and isinstance(second, Runs)
    first.partners = second.partners = [run_a, run_b]
    [pair] = _matched(first, second, [Pair(run_a, run_b)], options)
    for source, run in ((first, run_a), (second, run_b)):
        if run not in source.values:
            raise MadError(
                f"{run} has no finished problem with a gold answer, so it has no accuracy to compare. "
                f"See mad vote {run}."
            )
    if pair is None:
        raise MadError(f"{run_a} and {run_b} have no scored problem in common. {_HOW_PROBLEMS_PAIR}")
    return Diff(Comparison(first, second, [pair]), first, second)


_HOW_PROBLEMS_PAIR = (
    "Problems pair by their question and options: check the task and --problem-seed, "
    "or pair a reworded set with --match id."
)


def side_by_side(
    handle: Handle, pairs: Sequence[tuple[str, str]], metric: Spec, **options: Any
) -> Comparison:
    """Pairs of runs, each on the problems that both have."""
    (a, _), (b, _) = _arms(handle, [list(runs) for runs in zip(*pairs, strict=True)], metric, options)
    asked = [Pair(*runs) for runs in pairs]
    kept = _comparable(a, b, asked, _matched(a, b, asked, options), _name(a, metric))
    if not a.paired:
        raise MadError(f"{_name(a, metric)} cannot be paired on problems. Test it with mad compare.")
    return Comparison(a, b, kept)


def effect(
    handle: Handle, pairs: Sequence[tuple[str, str]], metric: Spec = "accuracy", **options: Any
) -> Row:
    """The second run of each pair minus the first, over their problems. A problem's repeats are a cluster."""
    return tested(side_by_side(handle, pairs, metric, **options), metric)


def tested(compared: Comparison, metric: Spec) -> Row:
    return {"metric": _name(compared.a, metric)} | comparison.over_problems(compared) | _unit(compared.a)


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
        firsts, seconds = _arms(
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
        warn_about(twice, "on both sides of a pair, where the difference is always 0")
    pairs = _comparable(one, other, asked, _matched(one, other, asked, options), _name(one, metric))
    if differing := differences([one.settings(p.a) for p in pairs], [other.settings(p.b) for p in pairs]):
        log.info("The sides differ in: %s.", in_words(differing))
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
        row |= comparison.fairness(compared) | {"note": note, "unpaired": unpaired}
        rows[group] = _with_note(row, paired.unmatched(compared)) | comparison.changes(compared) | _unit(one)
    significance.add_holm(list(rows.values()))
    return result(handle, by, list(rows.items()))


def _serves(own: pairing.Key, group: pairing.Key) -> bool:
    return all(value in (None, wanted) for value, wanted in zip(own, group, strict=True))


def _cell_row(a: Source, b: Source, pair: Matched) -> Row:
    runs = {"run_a": a.run(pair.a), "run_b": b.run(pair.b)}
    means = {"mean_a": pair.means[0], "mean_b": pair.means[1], "delta": pair.means[1] - pair.means[0]}
    return runs | means | comparison.changes(Comparison(a, b, [pair])) | _unit(a)


def _comparable(
    a: Source, b: Source, pairs: Sequence[Pair], matched: Sequence[Matched | None], metric: str
) -> list[Matched]:
    """The pairs that have the metric on both sides."""
    kept, lost = (
        list(filter(None, matched)),
        [p for p, found in zip(pairs, matched, strict=True) if not found],
    )
    lacking = list(dict.fromkeys(c for p in lost for s, c in ((a, p.a), (b, p.b)) if c not in s.values))
    if not kept:
        raise MadError(
            f"{lacking[0]} has no value for {metric}, and no pair has one on both sides. "
            "Check that its source states what the metric needs, or choose another --metric."
            if lacking
            else f"The paired cells have no problem in common. {_HOW_PROBLEMS_PAIR}"
        )
    warn_about(lacking, f"without a value for {metric} left out, partners too")
    apart = [pair.b for pair in lost if pair.a in a.values and pair.b in b.values]
    warn_about(apart, "left out for want of a problem in common with the partner")
    warn_about(
        [pair.b for pair in kept if pair.uneven], "compared on only the problems that the partner has too"
    )
    return kept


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
        return _arms(handle, [runs], metric, options, split=split, named=named)[0]
    return data_arms(data, metric, [*split, *named], [runs], options)[0]


def _having(arm: Arm, column: str) -> Arm:
    if set(arm.column(column)) == {None}:
        raise MadError(
            f'No cell has a value for "{column}". Name another column, or add the tag with mad tag.'
        )
    return arm.keeping(lambda cell: arm.source.cells[cell][column] is not None, f"without {column} left out")


def _valued(arm: Arm, metric: Spec, options: Mapping[str, Any]) -> Arm:
    _measure([arm], options)
    name, values = _name(arm.source, metric), arm.source.values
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
        log.warning("%s%s.", note[0].upper(), note[1:])
    lower = isinstance(source, Runs) and source.metric.lower_is_better
    layout: dict[str, Any] = {
        "metric": _name(source, metric),
        "rows": rows,
        "pair": pair,
        "lower_is_better": lower,
    }
    entries = summarise(kept, pairs, **layout, bootstrap=bootstrap)
    return result(
        handle, [rows, columns], [((row, arm), entry | _unit(source)) for row, arm, entry in entries]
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
        log.warning(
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
