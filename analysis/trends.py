"""Whether a metric rises with an ordered column, within strata that hold all else fixed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from mad_store.analysis.cells import Cell, share_turns
from mad_store.analysis.stats import significance


def spearman(cells: Sequence[Cell], over: str) -> float | None:
    """None unless both the column and the metric vary."""
    x = np.array([cell.columns[over] for cell in cells], dtype=float)
    y = significance.rounded([cell.value or 0 for cell in cells])
    return float(stats.spearmanr(x, y).statistic) if np.ptp(x) and np.ptp(y) else None


def trend(strata: Sequence[Sequence[Cell]], over: str, *, leaked: bool) -> dict[str, Any]:
    """The mean of the strata's Spearman correlations, with a t test and a sign test over strata."""
    ranked = [(rho, cells) for cells in strata if (rho := spearman(cells, over)) is not None]
    rhos = significance.rounded([rho for rho, _ in ranked])
    rising, falling = int((rhos > 0).sum()), int((rhos < 0).sum())
    found, p_sign, note = significance.Inference(), None, None
    if not ranked:
        note = f"no variance: in no stratum do both {over} and the metric vary"
    elif len(ranked) == 1:
        note = "too few strata for a test"
    elif leaked:
        note = "no test: the weights were learnt from the turns being tested"
    elif share_turns((place, cell) for place, (_, cells) in enumerate(ranked) for cell in cells):
        note = "no test: strata share turns"
    else:
        found, p_sign = significance.one_way(rhos), significance.sign_test(rising, falling)
        note = "no t test: the correlations have no variance" if found.p is None else None
    if found.ci_low is not None and found.ci_high is not None:
        found = found._replace(ci_low=max(found.ci_low, -1.0), ci_high=min(found.ci_high, 1.0))
    return {
        "strata": len(ranked),
        "cells": sum(len(cells) for _, cells in ranked),
        "rho": float(rhos.mean()) if ranked else None,
        **found._asdict(),
        "p_holm": None,
        "rising": rising,
        "falling": falling,
        "p_sign": p_sign,
        "constant": len(strata) - len(ranked),
        "note": note,
    }
