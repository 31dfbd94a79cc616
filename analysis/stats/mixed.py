"""Mixed models from numbers alone, fitted by mixedlm.

mixedlm codes interactions otherwise than R and names levels by position, so it is handed finished columns.
"""

import warnings
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import mixedlm
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mad_store.analysis.stats.values import Floats

_STEP = 2e-3
_CLOSE_ENOUGH = 0.05
"""How many standard errors may lie between a fit and the optimum that its gradient points to."""
_MOST_DENSE = 3_000
"""The random effects that mixedlm's solver in Python, whose matrices are dense, can take in minutes."""

Times = NDArray[np.int64]
"""How many like rows each stands for."""


class Block(NamedTuple):
    """Correlated random effects: a column for each, and each row's group."""

    columns: Floats
    groups: NDArray[np.intp]


class Solution(NamedTuple):
    estimates: Floats
    se: Floats
    df: Floats | None
    covariances: list[Floats]
    """One for each block."""
    residual_sd: float | None
    converged: bool
    singular: bool


def _scale(columns: Floats, times: Times) -> Floats:
    size = np.sqrt(np.average(columns**2, axis=0, weights=times))
    return np.where(size > 0, size, 1)


def _model(x: Floats, blocks: Sequence[Block], times: Times) -> tuple[str, pd.DataFrame]:
    """The right side of a formula, and its columns. Slopes are scaled, so that their units do not matter."""
    frame: dict[str, Any] = {f"x{place}": column for place, column in enumerate(x.T)}
    terms = ["0", *frame]
    for number, block in enumerate(blocks):
        slopes = {f"z{number}_{k}": z for k, z in enumerate((block.columns / _scale(block.columns, times)).T)}
        terms.append(f"(0 + {' + '.join(slopes)} | g{number})")
        frame |= slopes | {f"g{number}": block.groups}
    return " + ".join(terms), pd.DataFrame(frame)


def _covariances(fit: Any, blocks: Sequence[Block], times: Times) -> list[Floats]:
    scales = (_scale(block.columns, times) for block in blocks)
    groups = fit.VarCorr().groups.values()
    return [group.cov / np.outer(scale, scale) for group, scale in zip(groups, scales, strict=True)]


def linear(y: Floats, x: Floats, blocks: Sequence[Block], times: Times) -> Solution:
    """REML, with Satterthwaite's degrees of freedom."""
    scale = _scale(x, times)
    terms, frame = _model(x / scale, blocks, times)
    frame = pd.DataFrame({name: own.to_numpy().repeat(times) for name, own in frame.assign(y=y).items()})
    with warnings.catch_warnings(action="ignore"):
        fit = mixedlm.lmer(f"y ~ {terms}", frame, na_action=None)
        se, df = np.sqrt(np.diag(fit.vcov())), mixedlm.satterthwaite_df(fit).df.astype(float)
    covariances = _covariances(fit, blocks, times)
    return Solution(fit.beta / scale, se / scale, df, covariances, fit.sigma, fit.converged, fit.isSingular())


def _derivatives(function: Callable[[Floats], float], at: Floats) -> tuple[Floats, Floats]:
    """The gradient and the Hessian, by central differences."""
    steps, middle = _STEP * np.eye(len(at)), function(at)
    up, down = (np.array([function(at + sign * step) - middle for step in steps]) for sign in (1, -1))
    hessian = np.diag(up + down)
    for i, j in combinations(range(len(at)), 2):
        both = function(at + steps[i] + steps[j]) + function(at - steps[i] - steps[j]) - 2 * middle
        hessian[i, j] = hessian[j, i] = (both - hessian[i, i] - hessian[j, j]) / 2
    return (up - down) / (2 * _STEP), hessian / _STEP**2


def _uncertainty(fit: Any) -> tuple[Floats, bool]:
    """The coefficients' covariance, and whether the fit is at its optimum.

    Like lme4's, it comes from the curvature of the whole likelihood. mixedlm's own takes the variances as
    known, which narrows the intervals.
    """
    from mixedlm.estimation.joint_glmm import JointGLMMObjective

    variances = len(fit.theta)
    if not (variances and fit.converged):
        return fit.vcov(), fit.converged
    deviance = JointGLMMObjective(fit.matrices, fit.family, pirls_tol=1e-9)
    gradient, hessian = _derivatives(deviance, np.r_[fit.theta, fit.beta])
    if not np.isfinite(hessian).all():
        return fit.vcov(), False  # The optimiser stopped where the likelihood could not be computed.
    if np.linalg.eigvalsh(hessian).min() <= 0:
        return fit.vcov(), fit.isSingular()  # On the boundary the optimum need not be a bowl.
    inverse = np.linalg.inv(hessian)
    return 2 * inverse[variances:, variances:], float(gradient @ inverse @ gradient) / 2 < _CLOSE_ENOUGH**2


class _StepHalving(mixedlm.families.Binomial):
    """mixedlm solves for a subclass's random effects in Python, where it halves a step that overshoots.

    Its solver in Rust is far quicker, but diverges where most outcomes are alike and some groups have the
    opposite: hard problems in a task with an accuracy of 85%.
    """


def binomial(y: Floats, x: Floats, blocks: Sequence[Block], times: Times) -> Solution:
    """A logistic fit by Laplace's approximation."""
    # The optimiser needs far fewer steps on uncorrelated columns.
    basis = np.linalg.inv(np.linalg.qr(x * np.sqrt(times)[:, None], mode="r")) * np.sqrt(times.sum())
    terms, frame = _model(x, blocks, times)
    # Like rows, such as a problem's samples, have the likelihood of one row with several trials.
    counts = frame.assign(y=y * times, trials=times).groupby(list(frame)).sum().reset_index()
    names = list(frame)[: x.shape[1]]
    counts[names] = counts[names].to_numpy() @ basis
    control = mixedlm.glmerControl(pirls_maxiter=30)  # As lme4. A solver that diverges takes them all.
    with warnings.catch_warnings(action="ignore"):
        for family in (mixedlm.families.Binomial(), _StepHalving()):
            fit = mixedlm.glmer(f"y / trials ~ {terms}", counts, family, na_action=None, control=control)
            covariance, converged = _uncertainty(fit)
            if converged or fit.matrices.n_random > _MOST_DENSE:
                break
        se = np.sqrt(np.diag(basis @ covariance @ basis.T))
    # A fitted chance of 0 or 1 means that some coefficient has no finite estimate.
    separated = np.abs(x @ basis @ fit.beta).max() > 15 and np.diag(covariance).max() > 100
    covariances = _covariances(fit, blocks, times)
    return Solution(
        basis @ fit.beta, se, None, covariances, None, converged and not separated, fit.isSingular()
    )
