"""The numbers of `mad diff` (one pair of runs) and `mad compare` (groups of paired cells)."""

from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mad_store.analysis.stats import significance
from mad_store.analysis.stats.pairing import Matched
from mad_store.analysis.stats.significance import Inference, codes, rounded
from mad_store.analysis.stats.values import Floats, Row, Source, average, common, same, share_turns


class Comparison(NamedTuple):
    """Pairs of cells, the first of each from `a` and the second from `b`."""

    a: Source
    b: Source
    pairs: Sequence[Matched]

    def by_problem(self) -> Floats:
        """The differences, pair after pair."""
        first, second = (np.concatenate([pair.values[side] for pair in self.pairs]) for side in (0, 1))
        return rounded(second - first)

    def problems(self) -> np.ndarray:
        """The problem of each of those, numbered from 0."""
        return np.unique(np.concatenate([pair.problems for pair in self.pairs]), return_inverse=True)[1]

    def share_turns(self, units: Sequence[Hashable]) -> bool:
        return share_turns(
            held
            for unit, pair in zip(units, self.pairs, strict=True)
            for held in ((unit, self.a, pair.a), (unit, self.b, pair.b))
        )

    def doubt(self, *, pooled: bool = False) -> str | None:
        return self.a.doubt(pooled=pooled) or self.b.doubt(pooled=pooled)


def _mean(differences: Sequence[float] | Floats) -> float:
    """Exactly zero where only float noise says otherwise."""
    mean = fmean(differences)
    return mean if rounded(mean) else 0.0


def changes(compared: Comparison) -> Row:
    """The distinct problems that are paired, and how often B's value on one is above or below A's."""
    if not compared.a.paired:
        return {}
    each = compared.by_problem()
    problems = len(np.unique(np.concatenate([pair.problems for pair in compared.pairs])))
    return {"problems": problems, "fixed": int((each > 0).sum()), "broken": int((each < 0).sum())}


def _budget(usage: Sequence[Floats], side: str) -> Row:
    totals = np.concatenate(usage).sum(axis=0)[:-1]
    generations, prompt, completion, overflow, truncated = (None if np.isnan(n) else int(n) for n in totals)
    turns = generations or 1
    return {
        f"generations_{side}": generations,
        f"prompt_tokens_{side}": prompt,
        f"completion_tokens_{side}": completion,
        f"tokens_{side}": None if prompt is None or completion is None else prompt + completion,
        f"overflow_{side}": None if overflow is None else overflow / turns,
        f"truncated_{side}": None if truncated is None else truncated / turns,
    }


def fairness(compared: Comparison) -> Row:
    """What each arm spent and lost, and the difference on the problems where neither lost a turn."""
    a, b, pairs = compared
    usages = [(pair, a.usage(pair.a), b.usage(pair.b)) for pair in pairs]
    known = [(pair, (first, second)) for pair, first, second in usages if first and second]
    if not known:
        return {}
    spent: tuple[list[Floats], list[Floats]] = [], []
    for pair, sides in known:
        for total, (problems, counts) in zip(spent, sides, strict=True):
            whole = not a.paired or same(problems, pair.problems)
            total.append(counts if whole else counts[np.isin(problems, pair.problems)])
    row = _budget(spent[0], "a") | _budget(spent[1], "b") | {"unaffected": None, "delta_unaffected": None}
    if (np.concatenate([counts[:, -1] for _, sides in known for _, counts in sides]) == 1).any():
        deltas, unaffected = [], 0
        for pair, sides in known:
            kept = pair.problems if a.paired else common(sides[0][0], sides[1][0])
            lost = np.concatenate([problems[counts[:, -1] == 1] for problems, counts in sides])
            kept = kept[~np.isin(kept, lost)] if len(lost) else kept
            first, second = a.values.of(pair.a, kept), b.values.of(pair.b, kept)
            deltas += [average(second) - average(first)] if len(first) and len(second) else []
            unaffected += len(kept)
        row |= {"unaffected": unaffected, "delta_unaffected": _mean(deltas) if deltas else None}
    return row


def _interval_caveat(differences: Floats, low: float, high: float, p: float | None) -> str | None:
    """A bootstrap draws only the changes that it saw, so it overstates what a few of them can show."""
    if not differences.any():
        reach = 100 * (1 - 0.05 ** (1 / len(differences)))  # The exact bound on a chance never seen.
        return (
            "No problem changed, so the bootstrap interval has no width. That is not certainty: "
            f"a true difference of up to {reach:.3g} points could have gone unseen."
        )
    if low == high:
        return "Every problem changed alike, so the interval has no width. That is not certainty."
    if p is not None and p >= 0.05 and low * high > 0:
        return "The bootstrap interval excludes zero, but is too narrow on so few changes. Go by p."
    return None


def diff_runs(compared: Comparison) -> Row:
    """McNemar's test and a paired bootstrap over the problems of one pair of runs."""
    [pair], differences, counts = compared.pairs, compared.by_problem(), changes(compared)
    paired, fixed, broken = counts.values()
    low, high = significance.bootstrap(differences)
    p = note = None
    if doubt := compared.doubt(pooled=True):
        note = f"No p: {doubt}."
    elif (differences % 1).any():
        note = (
            "No p: McNemar's test cannot take the part credit of split ties. --metric accuracy has a t test."
        )
    else:
        p = significance.sign_test(fixed, broken)
    notes = [note, _interval_caveat(differences, low, high, p)]
    return {
        "paired": paired,
        "only_a": len(compared.a.values.problems(pair.a)) - paired,
        "only_b": len(compared.b.values.problems(pair.b)) - paired,
        "accuracy_a": pair.means[0],
        "accuracy_b": pair.means[1],
        "delta": _mean([pair.means[1] - pair.means[0]]),
        "ci_low": low,
        "ci_high": high,
        "p": p,
        "fixed": fixed,
        "broken": broken,
        "detectable": None if p is None else significance.mcnemar_detectable(fixed + broken, paired),
        **fairness(compared),
        "note": " ".join(filter(None, notes)) or None,
    }


def over_problems(compared: Comparison) -> Row:
    """The mean difference with the runs taken as fixed. A problem that several pairs have is one cluster."""
    each, problems = compared.by_problem(), compared.problems()
    found, doubt = significance.one_way(each, problems), compared.doubt(pooled=True)
    lack = "no test: " + ("the differences have no variance" if problems.max() else "too few problems")
    means = [average(np.concatenate([pair.values[side] for pair in compared.pairs])) for side in (0, 1)]
    return {
        "problems": int(problems.max()) + 1,
        "mean_a": means[0],
        "mean_b": means[1],
        "delta": _mean([means[1] - means[0]]),
        **(found._replace(p=None, detectable=None) if doubt else found)._asdict(),
        "note": f"no p: {doubt}" if doubt else lack if found.p is None else None,
    }


def _headline(
    compared: Comparison, differences: Floats, clusters: np.ndarray
) -> tuple[Inference, str | None]:
    """The default test, or why there is none."""
    pairs, paired = compared.pairs, compared.a.paired
    if clusters.max() == 0:
        if len(pairs) > 1:
            return Inference(), "too few clusters for a test: all cells are in one"
        return Inference(), "too few cells for a test" + paired * " (mad diff tests one pair of runs)"
    if paired:
        problems = compared.problems()
        if problems.max() == 0:
            return Inference(), "too few problems for a test"
        cells = np.repeat(np.arange(len(pairs)), [len(pair.problems) for pair in pairs])
        found = significance.two_way(compared.by_problem(), cells, clusters[cells], problems)
    elif compared.share_turns(clusters.tolist()):
        return Inference(), "no test: cells share turns, and this metric has no value per problem"
    else:
        found = significance.one_way(differences, clusters)
    return found, None if found.p is not None else "no test: the differences have no variance"


def compare_group(
    compared: Comparison, units: Sequence[Hashable], *, bootstrap: bool = False, over_cells: bool = False
) -> Row:
    """Test the pairs of one group. `units` has each pair's cluster. `over_cells` adds the papers' tests."""
    pairs, clusters = compared.pairs, codes(units)
    means = np.array([pair.means for pair in pairs])
    differences = rounded(means[:, 1] - means[:, 0])
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    headline, note = _headline(compared, differences, clusters)
    varied = bool(np.ptp(differences))
    if doubt := compared.doubt():
        headline, over_cells = headline._replace(p=None, detectable=None), False
        note = note or f"no p, and the intervals may mislead: {doubt}"
    elif compared.share_turns(range(len(pairs))):
        over_cells, narrow = False, bootstrap * " and the bootstrap interval is too narrow"
        note = note or f"cells share turns, so tests over cells are withheld{narrow}"
    elif not varied:
        over_cells, note = False, note or "no tests over cells: their differences have no variance"
    row: Row = {
        "cells": len(pairs),
        "mean_a": fmean(means[:, 0]),
        "mean_b": fmean(means[:, 1]),
        "delta": _mean(means[:, 1] - means[:, 0]),
        **headline._asdict(),
        "p_holm": None,
        "wins": wins,
        "ties": len(pairs) - wins - losses,
        "losses": losses,
        **(significance.over_cells(differences) if over_cells else dict.fromkeys(significance.OVER_CELLS)),
    }
    if bootstrap:
        possible = clusters.max() > 0 and varied
        interval = significance.bootstrap(differences, clusters) if possible else (None, None)
        row["boot_low"], row["boot_high"] = interval
    return row | {"note": note}
