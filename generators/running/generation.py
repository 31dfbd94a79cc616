"""What planned runs still lack, and the jobs that supply it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

from mad_store.generators.design.planning import Plan, window_needed
from mad_store.generators.running.scheduler import Job, Progress, Source
from mad_store.generators.running.transcripts import transcripts
from mad_store.schemas.events import TurnTaken

HELD = 200_000
"""Stored turns that are read into memory at a time when runs are resumed or extended."""

TOGETHER = 20_000
"""Stored turns of small runs that are read in one pass. Reading one run alone costs about as much."""

Read = Callable[[str], Iterable[TurnTaken]]


class _Family:
    """Nested runs, largest first."""

    def __init__(self) -> None:
        self.plans: list[Plan] = []
        self.donors: list[str] = []
        """Other stored runs with the same draws. They lend turns and gain none."""
        self.unfinished: list[int] = []
        self.models: dict[str, None] = {}
        """Those that have turns to generate."""

    @property
    def runs(self) -> list[str]:
        return [*(plan.start.run for plan in self.plans), *self.donors]

    @property
    def widest(self) -> Plan:
        return max(self.plans, key=lambda plan: len(plan.problems))


class Generation:
    """Surveys the plans against the store when it is made.

    `read` streams runs' turns in key order, and `counts` gives each run's turns within the shard.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        read: Callable[[Sequence[str]], Iterator[TurnTaken]],
        counts: Mapping[str, int],
        shard: tuple[int, int],
    ) -> None:
        self._plans, self._read, self._counts, self._shard = plans, read, counts, shard
        self._families: dict[str, _Family] = defaultdict(_Family)
        planned = {plan.start.run for plan in plans}
        for plan in plans:
            family = self._families[plan.family]
            family.plans.append(plan)
            family.donors = sorted({*family.donors, *(run.run for run in plan.donors)} - planned)
        self._to_generate, self._to_share, self._stored = Counter[str](), Counter[str](), Counter[str]()
        self._generated, self._shared = Counter[str](), Counter[str]()
        self.failures = Counter[str]()
        """How many turns failed, by reason."""
        self.overflowed = self.truncated = 0
        """Among the turns generated now."""
        incomplete = []
        for family in self._families.values():
            family.plans.sort(key=lambda plan: (-plan.start.agents * plan.start.rounds, -len(plan.problems)))
            whole = {plan.start.run: self._row(plan)["turns"] for plan in family.plans}
            if all(counts.get(run, 0) == turns for run, turns in whole.items()):
                self._stored.update(whole)
            else:
                incomplete.append(family)
        for family, reader in self._readers(incomplete):
            self._survey(family, reader)

    def is_current(self, counts: Mapping[str, int]) -> bool:
        return all(counts.get(plan.start.run) == self._counts.get(plan.start.run) for plan in self._plans)

    @property
    def first_model(self) -> str | None:
        return next((model for family in self._families.values() for model in family.models), None)

    def sources(self, append: Callable[[TurnTaken], None], progress: Progress) -> list[Source]:
        done, total, tokens = 0, self._to_generate.total(), 0

        def keep(turn: TurnTaken) -> None:
            nonlocal done, tokens
            append(turn)
            (self._shared if turn.origin else self._generated)[turn.run] += 1
            if not turn.origin:
                done, tokens = done + 1, tokens + (turn.completion_tokens or 0)
                self.overflowed += bool(turn.overflow)
                self.truncated += bool(turn.truncated)
                progress(done, total, tokens)

        if total:
            progress(done, total, tokens)
        unfinished = [family for family in self._families.values() if family.unfinished]
        # Turns that are read together stay in memory until all are used, so they should go to one model.
        readers = dict(self._readers(sorted(unfinished, key=lambda family: sorted(family.models))))
        return [
            # A family that only copies turns has no job, so it loads nothing whichever model it names.
            Source(list(one.models) or one.plans[0].models[:1], self._jobs(one, readers[one], keep))
            for one in unfinished
        ]

    def planned_rows(self) -> list[dict[str, Any]]:
        rows = []
        for plan in self._plans:
            run, needed = plan.start.run, window_needed(plan.start)
            window = min((seat.context for seat in plan.start.seats if seat.context), default=None)
            rows.append(
                self._row(plan)
                | {
                    "generate": self._to_generate[run],
                    "shared": self._to_share[run],
                    "stored": self._stored[run],
                }
                | {
                    "window_needed": needed,
                    "window": window,
                    "fits": None if window is None else needed <= window,
                }
            )
        return rows

    def final_rows(self) -> list[dict[str, Any]]:
        rows = []
        for plan in self._plans:
            row, run = self._row(plan), plan.start.run
            have = {
                "generated": self._generated[run],
                "shared": self._shared[run],
                "stored": self._stored[run],
            }
            rows.append(row | have | {"failed": row["turns"] - sum(have.values())})
        return rows

    def _row(self, plan: Plan) -> dict[str, Any]:
        start, problems = plan.start, len(self._positions(plan))
        row = {"run": start.run, "arm": plan.tags.get("arm"), "protocol": start.protocol}
        sizes = {"agents": start.agents, "rounds": start.rounds, "problems": problems}
        return row | sizes | {"turns": problems * start.agents * start.rounds}

    def _positions(self, plan: Plan) -> range:
        return range(self._shard[0], len(plan.problems), self._shard[1])

    def _readers(self, families: Iterable[_Family]) -> Iterator[tuple[_Family, Read]]:
        """Each family, with the way to its stored turns: streamed if many, else read with its neighbours'."""
        batch: list[_Family] = []
        room = TOGETHER
        for family in families:
            size = self._shard[1] * sum(self._counts.get(run, 0) for run in family.runs)
            if not 0 < size <= TOGETHER:
                yield family, lambda run: self._read([run])
                continue
            if size > room:
                yield from self._together(batch)
                batch, room = [], TOGETHER
            batch.append(family)
            room -= size
        yield from self._together(batch)

    def _together(self, families: Sequence[_Family]) -> list[tuple[_Family, Read]]:
        @cache
        def held() -> dict[str, list[TurnTaken]]:
            turns = self._read([run for family in families for run in family.runs])
            return {run: list(own) for run, own in groupby(turns, attrgetter("run"))}

        return [(family, lambda run: held()[run]) for family in families]

    def _by_problem(self, family: _Family, read: Read) -> Iterator[tuple[int, list[TurnTaken]]]:
        """The stored turns of each of this shard's problems that has any, by position."""
        widest = family.widest
        streams = [read(run) for run in family.runs if self._counts.get(run)]
        positions = {widest.problems[position].problem: position for position in self._positions(widest)}
        key = attrgetter("problem")
        for problem, turns in groupby(heapq.merge(*streams, key=key), key):
            if problem in positions:
                yield positions[problem], list(turns)

    def _survey(self, family: _Family, read: Read) -> None:
        untouched = set(self._positions(family.widest))
        for position, stored in self._by_problem(family, read):
            untouched.remove(position)
            self._tally(family, position, stored)
        for position in untouched:
            self._tally(family, position, [])
        family.unfinished.sort()

    def _tally(self, family: _Family, position: int, turns: list[TurnTaken]) -> None:
        lacking = 0
        for transcript in transcripts(family.plans, position, turns):
            for run, generate, share, stored in transcript.tally():
                self._to_generate[run] += generate
                self._to_share[run] += share
                self._stored[run] += stored
                lacking += generate + share
            family.models.update(
                {transcript.plans[0].models[agent]: None for agent, _ in transcript.missing()}
            )
        if lacking:
            family.unfinished.append(position)

    def _jobs(self, family: _Family, read: Read, keep: Callable[[TurnTaken], None]) -> Iterator[Job]:
        largest = family.plans[0].start
        step = max(1, HELD // (largest.agents * largest.rounds * len(family.runs)))
        for first in range(0, len(family.unfinished), step):
            batch = dict.fromkeys(family.unfinished[first : first + step])
            stored = {at: turns for at, turns in self._by_problem(family, read) if at in batch}
            for position in batch:
                for transcript in transcripts(family.plans, position, stored.pop(position, [])):
                    yield from transcript.begin(keep, lambda reason: self.failures.update([reason]))
