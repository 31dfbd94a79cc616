"""The numbers of `mad diff` (one pair of runs) and `mad compare` (groups of paired cells)."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import fmean
from typing import Any

import numpy as np

from mad_store.analysis.cells import Pair, share_turns
from mad_store.analysis.stats import significance
from mad_store.analysis.stats.significance import Floats, Inference, codes, rounded

Row = dict[str, Any]

_TEXT = ("note", "rule", "answer")
_COUNTS = ("round", "unaffected", "prompt_tokens", "completion_tokens", "tokens")
_ARROW = {bool: "boolean", int: "int64", float: "float64", str: "string"}


def schema_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The column types of a result, including those of columns that are NULL throughout."""
    types = {}
    for name in rows[0]:
        kinds = {type(row[name]) for row in rows} - {type(None)}
        stem = name.removesuffix("_a").removesuffix("_b")
        usual = str if stem in _TEXT else int if stem in _COUNTS else float
        types[name] = _ARROW[kinds.pop() if len(kinds) == 1 else usual]
    return types


def _by_problem(pair: Pair) -> Floats:
    return rounded(pair.b.by_problem.on(pair.problems) - pair.a.by_problem.on(pair.problems))


def _mean(differences: Sequence[float] | Floats) -> float:
    """Exactly zero where only float noise says otherwise."""
    mean = fmean(differences)
    return mean if rounded(mean) else 0.0


def _budget(usage: Sequence[Floats], side: str) -> Row:
    totals = np.concatenate(usage).sum(axis=0)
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


def _fairness(pairs: Sequence[Pair]) -> Row:
    """What each arm spent and lost, and the difference on the problems where neither lost a turn."""
    pairs = [pair for pair in pairs if pair.a.usage.values.size and pair.b.usage.values.size]
    if not pairs:  # A data file has no turns.
        return {}
    a = [p.a.usage.values if p.a.whole else p.a.usage.on(p.problems) for p in pairs]
    b = [p.b.usage.values if p.b.whole else p.b.usage.on(p.problems) for p in pairs]
    row = _budget(a, "a") | _budget(b, "b") | {"unaffected": None, "delta_unaffected": None}
    if any(pair.a.affected.size or pair.b.affected.size for pair in pairs):
        kept = [np.setdiff1d(pair.problems, np.union1d(pair.a.affected, pair.b.affected)) for pair in pairs]
        deltas = [means[1] - means[0] for means in map(Pair.means_over, pairs, kept) if means]
        row |= {"unaffected": sum(map(len, kept)), "delta_unaffected": _mean(deltas) if deltas else None}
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


def diff_runs(pair: Pair, *, self_taught: bool) -> Row:
    """McNemar's test and a paired bootstrap over the problems of two runs, which share at least one."""
    assert pair.means
    differences = _by_problem(pair)
    paired, fixed, broken = len(differences), int((differences > 0).sum()), int((differences < 0).sum())
    low, high = significance.bootstrap(differences)
    p = note = None
    if self_taught:
        note = "No p: the weights were learnt from the turns being tested. Name other runs with --calibrate."
    elif (differences % 1).any():
        note = "No p: McNemar's test needs problems that are right or wrong, and split ties earn part credit."
    else:
        p = significance.sign_test(fixed, broken)
    notes = [note, _interval_caveat(differences, low, high, p)]
    return {
        "paired": paired,
        "only_a": len(pair.a.by_problem.problems) - paired,
        "only_b": len(pair.b.by_problem.problems) - paired,
        "accuracy_a": pair.means[0],
        "accuracy_b": pair.means[1],
        "delta": _mean([pair.means[1] - pair.means[0]]),
        "ci_low": low,
        "ci_high": high,
        "p": p,
        "fixed": fixed,
        "broken": broken,
        "detectable": None if p is None else significance.mcnemar_detectable(fixed + broken, paired),
        **_fairness([pair]),
        "note": " ".join(filter(None, notes)) or None,
    }


def _headline(pairs: Sequence[Pair], differences: Floats, clusters: Any) -> tuple[Inference, str | None]:
    """The default test, or why there is none."""
    if clusters.max() == 0:
        if len(pairs) > 1:
            return Inference(), "too few clusters for a test: all cells are in one"
        advice = "" if pairs[0].a.whole else " (mad diff tests one pair of runs)"
        return Inference(), f"too few cells for a test{advice}"
    if pairs[0].a.whole:
        if share_turns((unit, cell) for unit, p in zip(clusters, pairs, strict=True) for cell in (p.a, p.b)):
            return Inference(), "no test: cells share turns, and this metric has no value per problem"
        found = significance.one_way(differences, clusters)
    else:
        problems = np.unique(np.concatenate([pair.problems for pair in pairs]), return_inverse=True)[1]
        if problems.max() == 0:
            return Inference(), "too few problems for a test"
        cells = np.repeat(np.arange(len(pairs)), [len(pair.problems) for pair in pairs])
        each = np.concatenate([_by_problem(pair) for pair in pairs])
        found = significance.two_way(each, cells, clusters[cells], problems)
    return found, None if found.p is not None else "no test: the differences have no variance"


def compare_group(
    pairs: Sequence[Pair], *, bootstrap: bool = False, leaked: bool = False, over_cells: bool = False
) -> Row:
    """Compare the pairs of one group. `leaked` says that gold reached the votes, so that no p is honest.

    `over_cells` adds the papers' tests.
    """
    means = np.array([pair.means for pair in pairs])
    differences = rounded(means[:, 1] - means[:, 0])
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    clusters = codes([(place,) if p.cluster is None else (None, p.cluster) for place, p in enumerate(pairs)])
    headline, note = _headline(pairs, differences, clusters)
    shared = share_turns((place, cell) for place, pair in enumerate(pairs) for cell in (pair.a, pair.b))
    over_cells &= not (shared or leaked) and bool(np.ptp(differences))
    if leaked:
        headline = headline._replace(p=None, detectable=None)
        note = note or (
            "no p, and the intervals may mislead: the weights were learnt from the turns being tested "
            "(name other runs with --calibrate)"
        )
    elif shared:
        note = note or "cells share turns, so tests over cells are withheld" + bootstrap * (
            " and the bootstrap interval is too narrow"
        )
    elif not np.ptp(differences):
        note = note or "no tests over cells: their differences have no variance"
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
        **dict.fromkeys(("p_t", "p_wilcoxon", "p_sign")),
    }
    if over_cells:
        row |= significance.over_cells(differences)
    if bootstrap:
        possible = clusters.max() > 0 and np.ptp(differences) > 0
        interval = significance.bootstrap(differences, clusters) if possible else (None, None)
        row["boot_low"], row["boot_high"] = interval
    return row | _fairness(pairs) | {"note": note}


def compare_groups(pairs: Sequence[Pair], *, bootstrap: bool, leaked: bool) -> dict[tuple[Any, ...], Row]:
    """A row for each group of the pairs, which come in the order of their groups."""
    rows = {
        group: compare_group(list(members), bootstrap=bootstrap, leaked=leaked, over_cells=True)
        for group, members in groupby(pairs, key=lambda pair: pair.group)
    }
    significance.add_holm(list(rows.values()))
    return rows
