"""Whether a metric rises with an ordered column, within strata that hold all else fixed."""

import math
from collections.abc import Sequence

import numpy as np

from mad_store.analysis.stats import significance
from mad_store.analysis.stats.pairing import Arm
from mad_store.analysis.stats.values import Floats, Row, share_turns


def _centred_ranks(values: Floats) -> Floats:
    return significance.doubled_ranks(values).astype(float) - (len(values) + 1)


def spearman(stratum: Arm, over: str) -> float | None:
    """None unless both the column and the metric vary. SciPy's takes a second over 3,000 strata."""
    x = _centred_ranks(np.array(stratum.column(over), dtype=float))
    y = _centred_ranks(np.array([round(stratum.source.values.mean(cell), 9) for cell in stratum.names]))
    spread = math.sqrt(float(x @ x) * float(y @ y))
    return float(x @ y) / spread if spread else None


def trend(strata: Sequence[Arm], over: str) -> Row:
    """The mean of the strata's Spearman correlations, with a t test and a sign test over strata."""
    source = strata[0].source
    ranked = [(rho, stratum.names) for stratum in strata if (rho := spearman(stratum, over)) is not None]
    rhos = significance.rounded([rho for rho, _ in ranked])
    rising, falling = int((rhos > 0).sum()), int((rhos < 0).sum())
    found, p_sign, note = significance.Inference(), None, None
    if not ranked:
        note = f"no variance: in no stratum do both {over} and the metric vary"
    elif len(ranked) == 1:
        note = "too few strata for a test"
    elif doubt := source.doubt():
        note = f"no test: {doubt}"
    elif share_turns((place, source, cell) for place, (_, cells) in enumerate(ranked) for cell in cells):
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
