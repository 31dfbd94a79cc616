"""The forks of a study, which run after its other arms."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from ibis import Table

from mad_store.db.handle import Handle
from mad_store.generators.design.fork_arms import forks_of
from mad_store.generators.design.forks import Fork
from mad_store.generators.design.lineups import Lineups
from mad_store.generators.design.planning import Planner
from mad_store.generators.design.plans import Plan
from mad_store.generators.design.studies import Study
from mad_store.ops.forking import plan_forks
from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import several

logger = logging.getLogger(__name__)


class StudyForks:
    """Checks them against the plans of the other arms, before any of those is generated."""

    def __init__(self, path: Path, study: Study, lineups: Lineups, plans: Sequence[Plan]) -> None:
        self._path, self._study, self._lineups, self._plans = path, study, lineups, list(plans)
        for name in study.forks:
            if not self._forks_any(name, list(takewhile(name.__ne__, study.forks))):
                self._forks(name)

    def run(self, handle: Handle, generate: Callable[[Sequence[Plan], Planner], Table]) -> Iterator[Table]:
        """Arms that do not fork each other run together, so that a model is loaded once for them."""
        waves: list[list[str]] = [[]]
        for name in self._study.forks:
            waves += [[]] * self._forks_any(name, waves[-1])
            waves[-1].append(name)
        for wave in waves:
            facts = handle.scope().facts if handle.counts("runs") else {}
            whole = {run for run, own in facts.items() if own.complete}
            if ready := [one for name in wave for one in self._ready(name, whole)]:
                stored = {run.run: run for run in handle.events("runs", [one.parent.run for one in ready])}
                plans, planner = plan_forks(
                    handle, [one._replace(parent=stored[one.parent.run]) for one in ready]
                )
                self._plans += plans
                yield generate(plans, planner)

    def _ready(self, name: str, whole: set[str]) -> list[Fork]:
        """A fork's problems and plants depend on whole runs, so it waits for all their shards."""
        if set(several(self._study.forks[name].fork)) - {plan.tags["arm"] for plan in self._plans}:
            logger.warning("%s: it is planned once the arms that it forks are complete.", name)
            return []
        forks = self._forks(name)
        if late := {one.name: one for one in forks if not whole >= {one.parent.run, *one.change.from_}}:
            turns = {plan.start.run: len(plan.problems) * plan.outline.turns for plan in self._plans}
            logger.warning(
                "%s: %s more runs, with about %s turns to copy or generate at most, are planned once the "
                "runs that they start from are complete. After the last shard, run the study again.",
                name,
                sum(len(one.runs) for one in late.values()),
                f"{sum(len(one.runs) * turns[one.parent.run] for one in late.values()):,}",
            )
        return [one for one in forks if one.name not in late]

    def _forks_any(self, name: str, arms: Iterable[str]) -> bool:
        forked = several(self._study.forks[name].fork)
        return any(arm + end in forked for arm in arms for end in ("", "-control"))

    def _forks(self, name: str) -> list[Fork]:
        try:
            return list(forks_of(self._path, self._study, name, self._plans, self._lineups))
        except MadError as error:
            raise MadError(f"{self._path}, arms.{name}: {error}") from None
