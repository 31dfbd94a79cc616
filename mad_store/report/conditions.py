"""A study's conditions: its arms, split by what varies within them, each with the one to set it against."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
from pandas import DataFrame, Series

from mad_store.schemas.spelling import printable

_MOST = 50
"""Conditions in one arm."""
_REPEATS = ["seed", "problem_seed"]
_TRAITS = ["protocol", "budget", "order", "persona", "context", "max_tokens", "problem_set"]
"""The nearest condition differs in the fewest of these. Not temperature, which protocol and personas set."""
_PROTOCOLS = {"solo": 0, "sample": 1}


class Contrast(NamedTuple):
    condition: str
    baseline: str | None
    pairs: list[tuple[str, str]]
    """Runs of the baseline, each with its partner in the condition."""


def tag(runs: DataFrame, key: str) -> Series:
    return runs["tags"].map(lambda tags: dict(tags).get(key))


def _factors(runs: DataFrame) -> Iterator[Series]:
    """What may vary within an arm, in words, the most telling first."""

    def named(label: str, values: Series) -> Series:
        return values.map(lambda value: label.format(value), na_action="ignore")

    yield runs["protocol"]
    yield runs["agents"].astype(str) + " × " + runs["rounds"].astype(str)
    yield tag(runs, "order")
    yield tag(runs, "control")
    yield named("rung {}", tag(runs, "rung"))
    yield tag(runs, "personas").fillna(runs["persona"]).where(runs["persona"].notna(), "no personas")
    yield named("window {:,.0f}", runs["context"])
    yield named("cap {:,.0f}", runs["max_tokens"])
    yield named("temperature {}", runs["temperature"])
    yield runs["persona"]
    yield runs["roster"]


def _groups(runs: DataFrame, *columns: str) -> int:
    return len(runs.drop_duplicates(list(columns)))


def conditions(runs: DataFrame) -> Series:
    """Each run's arm, and whatever else tells it from the arm's other runs of the same team and task."""
    cell = ["task", "team", *_REPEATS, "condition"]
    runs = runs.assign(condition=runs["arm"])
    for factor in _factors(runs):
        runs["finer"] = runs["condition"] + factor.map(lambda text: "" if pd.isna(text) else f", {text}")
        for _, arm in runs.groupby("arm"):
            if _groups(arm, *cell, "finer") > _groups(arm, *cell) and _groups(arm, "finer") <= _MOST:
                runs.loc[arm.index, "condition"] = arm["finer"]
    return runs["condition"].map(printable)


def contrasts(runs: DataFrame) -> list[Contrast]:
    """The conditions from the simplest, each against the nearest earlier one that has the same teams."""
    cell = ["task", "team"]
    cell += [
        name
        for name in _REPEATS
        if _groups(runs, "condition", *cell, name) > _groups(runs, "condition", *cell)
    ]
    runs = runs.assign(
        budget=runs["agents"] * runs["rounds"], stage=runs["protocol"].map(_PROTOCOLS).fillna(2)
    )
    runs = runs.sort_values(["personas", "stage", "budget", "context", "rung", "condition"])
    runs[[*cell, *_TRAITS]] = runs[[*cell, *_TRAITS]].astype(str).fillna("")
    earlier: dict[str, dict[tuple[str, ...], tuple[str, ...]]] = {}
    found = []
    for condition, members in runs.groupby("condition", sort=False):
        # Runs that nothing tells apart have no one partner.
        single = members.drop_duplicates(cell, keep=False)
        own = dict(
            zip(
                map(tuple, single[cell].to_numpy()),
                map(tuple, single[["run", *_TRAITS]].to_numpy()),
                strict=True,
            )
        )
        matches = {
            name: pairs
            for name, other in earlier.items()
            if (pairs := [(other[key], own[key]) for key in own if key in other])
        }
        distances = {
            name: sum(x != y for a, b in pairs for x, y in zip(a[1:], b[1:], strict=True)) / len(pairs)
            for name, pairs in matches.items()
        }
        baseline = min(distances, key=distances.__getitem__, default=None)
        partners = [] if baseline is None else [(a[0], b[0]) for a, b in matches[baseline]]
        found.append(Contrast(condition, baseline, partners))
        earlier[condition] = own
    return found
