"""What a fork's change did: the fork against its control, or its judge against the plurality."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mad_store.analysis.measures.columns import Columns, names_in, run_columns
from mad_store.analysis.measures.forks import controls, followed
from mad_store.analysis.stats.comparison import Comparison
from mad_store.analysis.stats.pairing import Key, in_order, key_of
from mad_store.analysis.stats.values import Floats, Problems
from mad_store.ops import matching
from mad_store.ops.measuring import find, result
from mad_store.schemas.errors import MadError, near, some
from mad_store.schemas.events import JUDGE
from mad_store.schemas.forks import NAME, PICKED
from mad_store.schemas.functions import Spec, several

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.db.handle import Handle, Selectors


class _Fork(NamedTuple):
    name: str
    pairs: list[tuple[str, str]]
    """Each repeat after its control, or after itself if it only adds a judge."""
    picked: bool
    """Its problems were picked by their outcome."""

    @property
    def judges(self) -> bool:
        return self.pairs[0][0] == self.pairs[0][1]

    def compared(self, handle: Handle, metric: Spec, options: Mapping[str, Any]) -> Comparison:
        if self.judges and not find(metric, {}).votes:
            raise MadError(f"{self.name} only adds a judge, which changes just the vote. Ask for accuracy.")
        baseline = {"rule_a": "plurality"} if self.judges else {}
        return matching.side_by_side(handle, self.pairs, metric, **options, **baseline)


def effect(
    handle: Handle,
    runs: Selectors,
    metric: Spec | Sequence[Spec] | None,
    against: str | None,
    by: Columns,
    **options: Any,
) -> Table:
    forks = _forks(handle, runs)
    rival, *more = _forks(handle, against) if against is not None else [None]
    if more:
        raise MadError(f'--against takes one fork, and "{against}" selects {1 + len(more)}. Name one.')
    if not (forks := [fork for fork in forks if fork != rival]):
        raise MadError(f'"{against}" cannot be compared with itself. Name another fork before --against.')
    asked, by = several(metric), names_in(by)
    named = _named_by(handle, forks, by) if by else [((fork.name,), fork) for fork in forks]
    rows = []
    for key, fork in named:
        both = [fork, rival] if rival else [fork]
        for name, own in [(one, options) for one in asked] or _usual(handle, both, options):
            compared = fork.compared(handle, name, own)
            if rival:
                compared = _between(rival.compared(handle, name, own), compared)
            baseline = against if rival else "plurality" if fork.judges else "control"
            row = {"against": baseline} | matching.tested(compared, name)
            if any(one.judges and one.picked for one in both):
                note = "no p: the problems were picked by the outcome of these very turns"
                row |= {"p": None, "detectable": None, "note": note}
            rows.append((key, row))
    return result(handle, by or [NAME], rows)


def _named_by(handle: Handle, forks: Sequence[_Fork], by: Sequence[str]) -> list[tuple[Key, _Fork]]:
    runs = run_columns(handle.scope([run for fork in forks for _, run in fork.pairs]))
    known = next(iter(runs.values()))
    for name in set(by) - known.keys():
        raise MadError(f'--by: there is no column or tag "{name}". Nearest: {near(name, known)}.')
    named: dict[Key, _Fork] = {}
    for fork in forks:
        key, *more = {key_of(runs[run], by) for _, run in fork.pairs}
        if more:
            raise MadError(
                f"--by: the repeats of {fork.name} differ in these. Select the repeat that you want."
            )
        if (other := named.setdefault(key, fork)) is not fork:
            raise MadError(
                f"--by does not tell {other.name} from {fork.name}. "
                "Add a tag that does, or pool the forks with mad compare."
            )
    return sorted(named.items(), key=lambda item: in_order(item[0]))


def _forks(handle: Handle, runs: Selectors) -> list[_Fork]:
    """The name that a fork was given stands for its repeats, and a control for its fork."""
    everything = handle.scope()
    partners = controls(everything)
    shown = everything.runs.select("run", "parent", "change", "status", "tags", "settings")
    known = {row["run"]: row for row in everything.rows(shown.filter(shown.change.notnull()))}
    repeats = defaultdict(list)
    for run in partners:
        repeats[dict(known[run]["tags"]).get(NAME, run)].append(run)
    if runs is not None:
        runs = [run for one in several(runs) for run in repeats.get(one, [one])]
    chosen, forks = set(handle.matching_runs(runs)), {}  # type: ignore[var-annotated]
    for name, run in ((name, run) for name, own in repeats.items() for run in own):
        control, change = partners[run], known[run]["change"]
        if chosen & {run, control} and (control or re.match(rf"(from round \d+, )?{JUDGE} ", change)):
            fork = _Fork(name, [], PICKED in dict(known[run]["settings"]))
            forks.setdefault((name, known[run]["parent"], change), fork).pairs.append((control or run, run))
    if not forks:
        raise MadError("None of these runs is a fork with a control or a new judge. Make one with mad fork.")
    needed = {run for fork in forks.values() for pair in fork.pairs for run in pair}
    if partial := {run for run in needed if known[run]["status"] == "partial"}:
        raise MadError(f"There is no effect yet, as these are partial: {some(partial)}. Finish them first.")
    return list(forks.values())


def _usual(
    handle: Handle, forks: Sequence[_Fork], options: Mapping[str, Any]
) -> Iterator[tuple[Spec, Mapping[str, Any]]]:
    """Those of `followed` and `accuracy` that have a value, each with the options that bear on it."""
    reading = {name: options.get(name) for name in ("where", "parser", "round")}
    scopes = [handle.scope([run for _, run in fork.pairs], **reading) for fork in forks]
    judges = any(fork.judges for fork in forks)
    edited = not judges and all(one.rows(followed(one).limit(1)) for one in scopes)
    scored = all(
        one.rows(one.sql("SELECT run FROM turns WHERE correct IS NOT NULL LIMIT 1")) for one in scopes
    )
    if not (edited or scored):
        raise MadError(f"{forks[0].name} has no gold answers and no edited answer. Choose a --metric.")
    yield from [("followed", reading)] * edited + [("accuracy", options)] * scored


def _by_problem(compared: Comparison) -> tuple[Problems, Floats]:
    """Each problem's mean difference over the repeats."""
    problems = np.unique(np.concatenate([pair.problems for pair in compared.pairs]))
    places = compared.problems()
    return problems, np.bincount(places, compared.by_problem()) / np.bincount(places)


def _between(first: Comparison, second: Comparison) -> Comparison:
    """Two forks' effects as one pair. Their own values would mislead: right answers are commoner anyway."""
    (ours, a), (theirs, b) = _by_problem(first), _by_problem(second)
    problems, in_a, in_b = np.intersect1d(ours, theirs, return_indices=True)
    if not len(problems):
        raise MadError("The two forks have no problem in common.")
    pair = second.pairs[0]._replace(problems=problems, values=(a[in_a], b[in_b]))
    return second._replace(pairs=[pair])
