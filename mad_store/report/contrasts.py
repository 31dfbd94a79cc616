"""Which comparisons the report asks for. Pairing the runs and testing them is left to `Store.compare`."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from mad_store.report.conditions import REPEATS, fork_name, grouped, value
from mad_store.report.runs import Run
from mad_store.schemas.errors import listed
from mad_store.schemas.forks import CONTROL, DRAWS, NAME, REPEAT

logger = logging.getLogger(__name__)

_STAGES = {"solo": 0, "sample": 1}
_FEW_FORKS = 3
"""More forks than this that make one change are an arm, and are compared as one."""
_TRAITS = ("protocol", "order", "persona", "context", "max_tokens", "rule", "settings", "problem_set")
"""The nearest condition differs in the fewest of these, and budget. Temperature follows from them."""


class Contrast(NamedTuple):
    rank: int
    """The questions that a study is usually run for come first."""
    words_a: str
    words_b: str
    a: Sequence[Run]
    b: Sequence[Run]
    pair: Sequence[str]
    options: Mapping[str, Any] = {}
    effect: bool = False
    """It is one fork's, which `Store.effect` tests, since its repeats are no independent teams."""


def _budget(run: Run) -> int:
    return run["agents"] * run["rounds"]


def _stage(run: Run) -> int:
    return _STAGES.get(run["protocol"], len(_STAGES))


def _simplicity(runs: Sequence[Run]) -> tuple[Any, ...]:
    def of(run: Run) -> tuple[Any, ...]:
        rung = run["tags"].get("rung", "").rjust(9)
        extras = (run["rule"] == "judge", len(run["settings"]), -run["scored"])
        return bool(run["persona"]), _stage(run), _budget(run), run["context"] or 0, rung, *extras

    return *min(map(of, runs)), runs[0]["condition"]


def _cells(runs: Sequence[Run], pair: Sequence[str]) -> dict[tuple[object, ...], list[Run]]:
    return grouped(runs, lambda run: tuple(value(run, key) for key in pair))


def _controls(a: Run, b: Run) -> bool:
    """Whether A is B's matched control."""
    alike = _budget(a) == _budget(b) and bool(a["persona"]) == bool(b["persona"])
    return alike and a["protocol"] == "sample" and _stage(b) > _stage(a)


def _distance(a: Run, b: Run) -> int:
    return (_budget(a) != _budget(b)) + sum(value(a, trait) != value(b, trait) for trait in _TRAITS)


def _between_conditions(runs: Sequence[Run]) -> Iterator[Contrast]:
    """Each condition against its matched control, or else the nearest simpler one of the same teams."""
    conditions = sorted(grouped(runs, lambda run: run["condition"]).values(), key=_simplicity)
    pair = ["team", *["task"] * (len({run["task"] for run in runs}) > 1)]
    for key in REPEATS:
        if any(len(_cells(own, [*pair, key])) > len(_cells(own, pair)) for own in conditions):
            pair.append(key)
    earlier: list[dict[tuple[object, ...], Run]] = []
    for members in conditions:
        cells = _cells(members, pair)
        if conditions[1:] and (twins := [run["run"] for own in cells.values() if own[1:] for run in own]):
            logger.warning(
                "Nothing tells these runs apart, so none is set against another: %s.", listed(twins)
            )
        own = {cell: run for cell, (run, *others) in cells.items() if not others}
        candidates = []
        for other in earlier:
            if met := [(other[cell], own[cell]) for cell in own if cell in other]:
                control = all(_controls(*both) for both in met)
                candidates.append((not control, fmean(_distance(*both) for both in met), -len(met), other))
        if candidates:
            unmatched, *_, other = min(candidates, key=lambda candidate: candidate[:3])
            a, b = list(other.values()), list(own.values())
            words = a[0]["condition"] if unmatched else "its control"
            yield Contrast(3 if unmatched else 0, words, b[0]["condition"], a, b, pair)
        earlier.append(own)


def _within_runs(runs: Sequence[Run], compared: set[str]) -> Iterator[Contrast]:
    """A judge against the vote on the same turns, and a debate with no baseline against round 1."""
    for arm, own in grouped(runs, lambda run: run["arm"]).items():
        if judged := [run for run in own if run["rule"] == "judge"]:
            words = "the debaters' plurality", f"the judge of {arm}"
            yield Contrast(2, *words, judged, judged, ["run"], {"rule_a": "plurality"})
        if longer := [run for run in own if run["rounds"] > 1 and run["run"] not in compared]:
            yield Contrast(
                4, "its first round", f"the last round of {arm}", longer, longer, ["run"], {"round_a": 1}
            )


def _forks(forks: Sequence[Run], stored: Sequence[Run]) -> Iterator[Contrast]:
    """Each against its control. One that only adds a judge has none, and meets its debaters' vote."""
    controls = {run["settings"].get(DRAWS): run for run in stored if run["change"] == CONTROL}
    for (arm, change), alike in grouped(forks, lambda run: (run["tags"].get("arm"), run["change"])).items():
        named = grouped(alike, fork_name)
        judge = not any(run["settings"].get(DRAWS) in controls for run in alike)
        pooled = len(named) > _FEW_FORKS and not judge
        for name, own in ({arm or "many": alike} if pooled else named).items():
            words = f"fork {name} ({change})"
            if judge:
                yield Contrast(
                    1, "the debaters' plurality", words, own, own, ["run"], {"rule_a": "plurality"}, True
                )
                continue
            partners = [controls[draws] for run in own if (draws := run["settings"].get(DRAWS)) in controls]
            pair = [NAME, *[REPEAT] * any(REPEAT in run["tags"] for run in own)]
            for options in [{"metric": "followed"}] * bool(re.search(r"\b(plant|edit)", change)) + [{}]:
                yield Contrast(1, "its control", words, partners, own, pair, options, not pooled)


def contrasts(runs: Sequence[Run], stored: Sequence[Run]) -> list[Contrast]:
    """Among some of the `stored` runs."""
    scored = [run for run in runs if run["scored"] and not run["parent"]]
    if scored[1:] and (unnamed := [run["run"] for run in scored if not run["team"]]):
        logger.warning(
            "These runs name no model, so none is taken to share a team with another: %s. "
            "`mad diff` compares any two, and `mad import --model` names a run's models.",
            listed(unnamed),
        )
    found = list(_between_conditions([run for run in scored if run["team"]]))
    compared = {run["run"] for contrast in found for run in (*contrast.a, *contrast.b)}
    found += _forks([run for run in runs if run["parent"] and run["change"] != CONTROL], stored)
    return sorted([*found, *_within_runs(scored, compared)], key=lambda contrast: contrast.rank)
