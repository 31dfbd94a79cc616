"""A formula and a table into a mixed-effects fit, or into the reason why there can be none."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mad_store.analysis.stats import mixed
from mad_store.analysis.stats.formula import Effects, Factor, Formula, design
from mad_store.analysis.stats.settings import as_text
from mad_store.analysis.stats.significance import t_test
from mad_store.analysis.stats.values import Floats
from mad_store.schemas.errors import MadError, listed

COLUMNS = dict.fromkeys(("term", "estimate", "se", "df", "p", "ci_low", "ci_high", "note"), "float64")
COLUMNS |= {"term": "string", "note": "string"}
FAMILIES = {"gaussian": mixed.linear, "binomial": mixed.binomial}
TIMES = "_times"
"""The column, if a frame has it, that says how many like rows each stands for."""


class Fit(NamedTuple):
    rows: list[dict[str, Any]]
    notes: list[str]
    cautions: list[str]


def _complete(frame: pd.DataFrame, cautions: list[str]) -> pd.DataFrame:
    """The rows that have every variable. Each other row is put down to the first that it lacks."""
    rows = frame[TIMES].sum()
    for name in frame:
        if lacking := int(frame[TIMES][frame[name].isna()].sum()):
            frame = frame[frame[name].notna()]
            cautions.append(f"Left out {lacking:,} of {rows:,} rows that have no {name}.")
        if frame.empty:
            raise MadError(f'No row is left with a value for "{name}". Change the formula or the selection.')
    return frame.infer_objects()


def _variable(column: pd.Series, *, factor: bool) -> Factor | Floats:
    if column.nunique() < 2:
        raise MadError(
            f'"{column.name}" is {as_text(column.tolist()[0])} in every row, so it can have no effect. '
            "Remove it from the formula, or select more."
        )
    if column.dtype.kind in "iuf" and not factor:
        return column.to_numpy(dtype=float)
    codes, levels = pd.factorize(column, sort=True)
    return Factor([as_text(level) for level in levels.tolist()], codes)


def _response(column: pd.Series, family: str) -> Floats:
    if column.dtype.kind not in "biuf":
        raise MadError(
            f'"{column.name}" holds text, such as "{column.iloc[0]}". The response must be a number.'
        )
    y = column.to_numpy(dtype=float)
    if family == "binomial" and not np.isin(y, (0, 1)).all():
        raise MadError(
            f'A binomial fit needs a response of 0 and 1, or true and false, but "{column.name}" holds '
            f"{y[~np.isin(y, (0, 1))][0]:g}. Fit correct or a flip, or use --family gaussian."
        )
    if np.ptp(y) <= 1e-12 * np.abs(y).max():
        raise MadError(
            f'"{column.name}" has no variance: it is {y[0]:g} in every row. There is nothing to fit.'
        )
    return y


def _independent(x: Floats) -> list[int]:
    """The columns that earlier ones do not already span."""
    r = np.asarray(np.linalg.qr(x, mode="r"))
    kept, basis = [], np.empty((len(r), 0))
    for place, column in enumerate(r.T):
        rest = column - basis @ (basis.T @ column)
        if np.linalg.norm(rest) > 1e-7 * np.linalg.norm(column):
            kept.append(place)
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return kept


def _block(effects: Effects, columns: dict[str, Floats], frame: pd.DataFrame, family: str) -> mixed.Block:
    groups = frame.groupby(list(effects.group)).ngroup().to_numpy()
    name, levels = ":".join(effects.group), groups.max() + 1
    if levels < 2:
        raise MadError(f"{name} has one level, and a random effect needs several. Remove its term.")
    if family == "gaussian" and levels * len(columns) >= (size := frame[TIMES].sum()):
        raise MadError(
            f"Too few rows: {size:,} cannot tell {levels * len(columns):,} random effects of {name} "
            "from the residual. Remove that term, or select more."
        )
    return mixed.Block(np.column_stack(list(columns.values())), groups)


def _spanned(y: Floats, x: Floats, groups: Any = None) -> bool:
    """Whether the columns, with a mean for each group, leave nothing of `y`."""
    both = pd.DataFrame(np.column_stack([x, y]))
    rest = (both if groups is None else both - both.groupby(groups).transform("mean")).to_numpy()
    residuals = rest[:, -1] - rest[:, :-1] @ np.linalg.lstsq(rest[:, :-1], rest[:, -1], rcond=None)[0]
    return bool(residuals.std() < 1e-7 * y.std())


def _coefficients(names: Sequence[str], found: mixed.Solution, note: str | None) -> Iterator[dict[str, Any]]:
    for place, name in enumerate(names):
        estimate, se = float(found.estimates[place]), float(found.se[place])
        row = {"term": name, "estimate": estimate, "note": note}
        if found.converged:
            df = None if found.df is None else float(found.df[place])
            low, high, p, _ = t_test(estimate, se, df or np.inf)
            row |= {"se": se, "df": df, "p": p, "ci_low": low, "ci_high": high}
        yield row


def fit(formula: Formula, frame: pd.DataFrame, *, family: str, centred: Collection[str] = ()) -> Fit:
    if family not in FAMILIES:
        raise MadError(f'There is no family "{family}". Use {" or ".join(FAMILIES)}.')
    cautions: list[str] = []
    frame = _complete(frame[formula.variables].assign(**{TIMES: frame.get(TIMES, 1)}), cautions)
    frame = frame.groupby(formula.variables, sort=False, as_index=False)[[TIMES]].sum()
    y, times = _response(frame[formula.response], family), frame[TIMES].to_numpy()
    notes = [f"A {family} fit of {times.sum():,} rows."]
    for name in set(centred) & set(formula.predictors) - formula.factors:
        mean = np.average(frame[name], weights=times)
        notes.append(f"{name} is centred on its mean, {mean:.4g}.")
        frame = frame.assign(**{name: (frame[name] - mean).round(12)})
    variables = {name: _variable(frame[name], factor=name in formula.factors) for name in formula.predictors}
    if references := [f"{name}[{v.levels[0]}]" for name, v in variables.items() if isinstance(v, Factor)]:
        notes.append(f"Reference: {', '.join(references)}.")

    columns = design(formula.fixed.terms, variables, len(y))
    x = np.column_stack(list(columns.values()))
    kept = _independent(x)
    x, names = x[:, kept], [name for place, name in enumerate(columns) if place in kept]
    if (size := times.sum()) <= len(names):
        raise MadError(f"Too few rows: {size:,} for {len(columns):,} coefficients. Simplify the formula.")
    if dropped := [name for name in columns if name not in names]:
        cautions.append(f"Dropped {listed(dropped, 8)}: no row tells them from the other terms.")
    slopes = [design(effects.terms, variables, len(y)) for effects in formula.random]
    blocks = [_block(effects, z, frame, family) for effects, z in zip(formula.random, slopes, strict=True)]
    if family == "gaussian" and any(_spanned(y, x, g) for g in [None, *(block.groups for block in blocks)]):
        raise MadError(f'The terms explain "{formula.response}" exactly. No variance is left for a test.')

    unfit = (
        "The fit did not converge. Simplify the formula, and look for a level whose outcomes are all alike."
    )
    try:
        found = FAMILIES[family](y, x, blocks, times)
    except (ArithmeticError, RuntimeError, ValueError) as error:
        raise MadError(f"{unfit} ({error})") from None
    if not np.isfinite(found.estimates).all():
        raise MadError(unfit)
    exact = found.residual_sd is not None and found.residual_sd < 1e-4 * y.std()
    sound = np.isfinite(found.se).all() and (found.se > 0).all() and not exact
    found = found._replace(converged=bool(found.converged and sound))
    note = "not converged" if not found.converged else "singular fit" if found.singular else None
    if not found.converged:
        cautions.append(f"{unfit} Its estimates are not to be trusted, and it has no tests.")
    elif found.singular:
        cautions.append(
            "The fit is singular: a random effect has no variance, or two are perfectly correlated. "
            "Its p-values are those of a simpler model, and may be too small. Simplify the random part."
        )

    rows = list(_coefficients(names, found, note))
    random = zip(formula.random, slopes, blocks, found.covariances, strict=True)
    for effects, z, block, covariance in sorted(random, key=lambda part: -part[2].groups.max()):
        group, sd = ":".join(effects.group), np.sqrt(np.diag(covariance))
        notes.append(f"{group} has {block.groups.max() + 1:,} levels.")
        for name, size, scale in zip(z, sd, np.abs(block.columns).max(axis=0), strict=True):
            term = f"sd({group})" if name == "Intercept" else f"sd({group}: {name})"
            on_boundary = size * scale < 1e-4 * (found.residual_sd or 1)
            rows.append({"term": term, "estimate": 0.0 if on_boundary else float(size), "note": note})
        for (i, one), (j, other) in combinations(enumerate(z), 2):
            if sd[i] and sd[j]:
                notes.append(f"Its {one} and {other} correlate at {covariance[i, j] / (sd[i] * sd[j]):.2f}.")
    if found.residual_sd is not None:
        rows.append({"term": "sd(Residual)", "estimate": float(found.residual_sd), "note": note})
    return Fit([dict.fromkeys(COLUMNS) | row for row in rows], notes, cautions)
