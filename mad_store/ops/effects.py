"""What a fork's change did: the fork against its control, or its judge against the plurality."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mad_store.analysis.measures.forks import controls, followed
from mad_store.analysis.stats.values import Row
from mad_store.ops import comparing
from mad_store.ops.measuring import result
from mad_store.schemas.errors import MadError, some
from mad_store.schemas.events import JUDGE
from mad_store.schemas.forks import NAME, PICKED
from mad_store.schemas.functions import Spec

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.db.handle import Handle, Selectors


def effect(handle: Handle, runs: Selectors, metric: Spec | Sequence[Spec] | None, **options: Any) -> Table:
    everything = handle.scope()
    partners = controls(everything)
    known = {row["run"]: row for row in everything.rows(everything.runs.drop("templates"))}
    names = {run: dict(known[run]["tags"]).get(NAME, run) for run in partners}
    if runs is not None:  # The name that a fork was given stands for its repeats.
        runs = [runs] if isinstance(runs, str) else runs
        repeats = ([run for run, name in names.items() if name == one] or [one] for one in runs)
        runs = [run for own in repeats for run in own]
    chosen, forks = set(handle.matching_runs(runs)), defaultdict(list)
    for run, control in partners.items():
        if chosen & {run, control} and (control or _adds_judge(known[run])):
            forks[names[run], known[run]["change"]].append((control or run, run))
    if not forks:
        raise MadError("None of these runs is a fork with a control or a new judge. Make one with mad fork.")
    if partial := {
        r for own in forks.values() for pair in own for r in pair if known[r]["status"] == "partial"
    }:
        raise MadError(f"There is no effect yet, as these are partial: {some(partial)}. Finish them first.")
    metrics = [metric] if isinstance(metric, str) or callable(metric) else list(metric or ())
    rows = [
        ((name,), row)
        for (name, _), pairs in forks.items()
        for row in _effects(handle, pairs, known[pairs[0][1]], metrics, options)
    ]
    return result(handle, [NAME], rows)


def _adds_judge(run: Row) -> bool:
    return bool(re.match(rf"(from round \d+, )?{JUDGE} ", run["change"]))


def _effects(
    handle: Handle,
    pairs: Sequence[tuple[str, str]],
    run: Row,
    metrics: Sequence[Spec],
    options: dict[str, Any],
) -> Iterator[Row]:
    judged = pairs[0][0] == pairs[0][1]
    if not metrics:
        scope = handle.scope([fork for _, fork in pairs], where=options.get("where"))
        planted = not judged and scope.rows(followed(scope).select("run").limit(1))
        scored = scope.rows(scope.outcomes.filter(lambda t: t.score.notnull()).select("run").limit(1))
        metrics = ["followed"] * bool(planted) + ["accuracy"] * bool(scored)
        if not metrics:
            raise MadError(f"{run['run']} has no gold answers and no edited answer. Choose a --metric.")
    for metric in metrics:
        row = comparing.effect(handle, pairs, metric, **options, **{"rule_a": "plurality"} if judged else {})
        if judged and PICKED in dict(run["settings"]):
            note = "no p: the problems were picked by the outcome of these very turns"
            row |= {"p": None, "detectable": None, "note": note}
        yield {"against": "plurality" if judged else "control"} | row
