"""A metric's mean and interval over groups of cells, with the runs taken as fixed."""

from collections.abc import Iterator, Sequence

import numpy as np

from mad_store.analysis.stats.values import Row, Values
from mad_store.analysis.voting.accuracy import wilson


def means(values: Values, groups: Sequence[Sequence[str]], *, proportion: bool) -> Iterator[Row]:
    """A row per group: the mean over its rows, with a t interval that is cluster-robust by problem.

    A `proportion` of one cell gets Wilson's interval.
    """
    group = np.zeros(len(values.problem), np.intp)
    for place, cells in enumerate(groups):
        for cell in cells:
            group[values.spans.get(cell, slice(0))] = place

    def total(weights: np.ndarray | None, of: np.ndarray = group) -> np.ndarray:
        return np.bincount(of, weights, len(groups))

    def mean(name: str) -> np.ndarray:
        rows = values.columns[f"{name}_rows"]
        return total(np.nan_to_num(values.columns[name]) * rows) / total(rows)

    def reach(centre: np.ndarray) -> np.ndarray:
        from scipy import special

        rows = values.columns["value_rows"]
        errors = (values.columns["value"] - centre[group]) * rows / total(rows)[group]
        owner, sums = (group, errors) if single.all() else _by_problem(group, values.problem, errors)
        clusters = total(None, owner)
        se = np.sqrt(total(sums**2, owner) * clusters / (clusters - 1))
        return special.stdtrit(clusters - 1, 0.975) * se

    single = np.array([len(cells) == 1 for cells in groups], bool)
    with np.errstate(invalid="ignore", divide="ignore"):
        found = {"problems": total(None), "value": mean("value")}
        ends = np.array(wilson(total(values.columns["value"]), found["problems"]))
        if not (exact := single & proportion).all():
            ends = np.where(exact, ends, found["value"] + np.outer([-1, 1], reach(found["value"])))
        found |= {"ci_low": ends[0], "ci_high": ends[1]}
        found |= {"chance": mean("chance")} if "chance" in values.columns else {}
    for row in zip(*(column.tolist() for column in found.values()), strict=True):
        yield {name: value if value == value else None for name, value in zip(found, row, strict=True)}


def _by_problem(group: np.ndarray, problem: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The group, and the sum of the errors, of each distinct problem in each group."""
    problems, code = np.unique(problem, return_inverse=True)
    distinct, cluster = np.unique(group * len(problems) + code, return_inverse=True)
    return distinct // max(len(problems), 1), np.bincount(cluster, errors)
