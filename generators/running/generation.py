"""What planned runs still lack, and the jobs that supply it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import Any, get_args

from msgspec import Struct, field, msgpack

from mad_store.generators.design.planning import Plan
from mad_store.generators.protocols.play import ProtocolError
from mad_store.generators.protocols.rehearsal import MOODS
from mad_store.generators.running.scheduler import Job, Progress, Source
from mad_store.generators.running.transcripts import How, Sitting
from mad_store.generators.running.variation import Stored
from mad_store.schemas.events import Event, ProblemEnded, TurnRef, TurnTaken

HELD = 2**23
"""The bytes of stored turns that stay in memory while runs are resumed, extended or forked."""

TOGETHER = 20_000
"""Stored turns of small runs that are read in one pass. Reading one run alone costs about as much."""

_TURNS = msgpack.Decoder(list[TurnTaken])

Read = Callable[[str], Iterable[TurnTaken]]


class _Lack(Struct):
    """What one problem still needs."""

    turns: Counter[tuple[int, str]] = field(default_factory=Counter)
    """By the run's place among those that pose it, and by how they are made."""
    asked: dict[tuple[int, int, str | None], None] = {}
    """The run's place and the seat of each generation, and its model if a variation chooses that."""
    particular: bool = False
    """Another problem may need something else."""


class _Family:
    """Nested runs, largest first."""

    def __init__(self) -> None:
        self.plans: list[Plan] = []
        self.donors: list[str] = []
        """Other stored runs with the same draws. They lend turns and gain none."""
        self.unfinished: dict[int, int] = {}
        """The position of each such problem, with the most turns that it has yet to generate."""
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

    `read` streams runs' turns in key order, `counts` gives each run's turns within the shard, and `ended` the
    problems of irregular runs that have all theirs.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        read: Callable[[Sequence[str]], Iterator[TurnTaken]],
        counts: Mapping[str, int],
        ended: Collection[tuple[str, str]],
        shard: tuple[int, int],
    ) -> None:
        self._plans, self._read, self._counts, self._ended, self._shard = plans, read, counts, ended, shard
        self._families: dict[str, _Family] = defaultdict(_Family)
        planned = {plan.start.run for plan in plans}
        for plan in plans:
            family = self._families[plan.family]
            family.plans.append(plan)
            family.donors = sorted({*family.donors, *(run.run for run in plan.donors)} - planned)
        self._to_do, self._done = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        """Turns, by run and by how they are made."""
        self._untouched: dict[object, _Lack] = {}
        self.failures = Counter[str]()
        """How many turns failed, by reason."""
        self.error: ProtocolError | None = None
        """The first that a protocol raised."""
        self.overflowed = self.truncated = 0
        """Among the turns generated now."""
        for family in self._families.values():
            family.plans.sort(key=lambda plan: (-plan.start.agents * plan.start.rounds, -len(plan.problems)))
        incomplete = [one for one in self._families.values() if not all(map(self._is_whole, one.plans))]
        for family, reader in self._readers(incomplete):
            self._survey(family, reader)

    def is_current(self, counts: Mapping[str, int], ended: Collection[tuple[str, str]]) -> bool:
        same = all(counts.get(plan.start.run) == self._counts.get(plan.start.run) for plan in self._plans)
        return same and len(ended) == len(self._ended)

    @property
    def first_model(self) -> str | None:
        return next((model for family in self._families.values() for model in family.models), None)

    def sources(self, append: Callable[[Event], None], progress: Progress) -> list[Source]:
        done, tokens = 0, 0
        total = sum(self._to_do[plan.start.run, "generated"] for plan in self._plans)

        def keep(event: TurnTaken | ProblemEnded, how: str) -> None:
            nonlocal done, tokens
            append(event)
            if isinstance(event, ProblemEnded):
                return
            self._done[event.run, how] += 1
            if how == "generated":
                done, tokens = done + 1, tokens + (event.completion_tokens or 0)
                self.overflowed += bool(event.overflow)
                self.truncated += bool(event.truncated)
                progress(done, max(done, total), tokens)

        def settled(expected: int, generated: int) -> None:
            nonlocal total
            if generated != expected:
                total += generated - expected
                progress(done, max(done, total), tokens)

        def jobs(family: _Family, read: Read) -> Iterator[Job]:
            for position, stored in self._unfinished(family, read):
                sitting = self._sitting(family, position, stored)
                yield from sitting.begin(keep, self._failed, partial(settled, family.unfinished[position]))

        if total:
            progress(done, total, tokens)
        unfinished = [family for family in self._families.values() if family.unfinished]
        # Turns that are read together stay in memory until all are used, so they should go to one model.
        readers = dict(self._readers(sorted(unfinished, key=lambda family: sorted(family.models))))
        return [
            # A family that only copies turns has no job, so it loads nothing whichever model it names.
            Source(list(one.models) or one.plans[0].models[:1], jobs(one, readers[one]))
            for one in unfinished
        ]

    def planned_rows(self) -> list[dict[str, Any]]:
        rows = []
        for plan in self._plans:
            needed = plan.window_needed
            window = min((seat.context for seat in plan.start.seats if seat.context), default=None)
            row = self._row(plan, self._to_do) | {"window_needed": needed, "window": window}
            rows.append(
                row | {"generate": row["generated"], "fits": None if window is None else needed <= window}
            )
        return rows

    def final_rows(self) -> list[dict[str, Any]]:
        """Of a problem that may end early, only the turns that it was waiting for are known to be missing."""
        rows = []
        for plan in self._plans:
            row, start = self._row(plan, self._done), plan.start
            whole = row["problems"] * start.agents * start.rounds
            failed = self._done[start.run, "failed"] if start.irregular else whole - row["turns"]
            rows.append(row | {"turns": row["turns"] + failed, "failed": failed})
        return rows

    def _row(self, plan: Plan, new: Mapping[tuple[str, str], int]) -> dict[str, Any]:
        start = plan.start
        row = {"run": start.run, "arm": plan.tags.get("arm"), "protocol": start.protocol}
        sizes = {"agents": start.agents, "rounds": start.rounds, "problems": len(self._positions(plan))}
        turns = {how: new[start.run, how] for how in get_args(How)} | {
            "stored": self._counts.get(start.run, 0)
        }
        return row | sizes | turns | {"turns": sum(turns.values())}

    def _failed(self, runs: Sequence[str], cause: str | ProtocolError) -> None:
        self._done.update((run, "failed") for run in runs)
        if isinstance(cause, str):
            self.failures[cause] += 1
        else:
            self.error = self.error or cause

    def _is_whole(self, plan: Plan) -> bool:
        """A user's protocol may have been edited, so it is always played against what its run has stored."""
        start, positions = plan.start, self._positions(plan)
        if not plan.protocol.built_in:
            return False
        if start.irregular:
            return all((start.run, plan.problems[at].problem) in self._ended for at in positions)
        return self._counts.get(start.run, 0) == len(positions) * start.agents * start.rounds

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

    def _by_problem(self, family: _Family, read: Read) -> Iterator[tuple[int, Stored]]:
        """The stored turns of each of this shard's problems that has any, by position."""
        widest = family.widest
        streams = [read(run) for run in family.runs if self._counts.get(run)]
        positions = {widest.problems[position].problem: position for position in self._positions(widest)}
        key = attrgetter("problem")
        for problem, turns in groupby(heapq.merge(*streams, key=key), key):
            if problem in positions:
                posed = widest.problems[positions[problem]].problem_key
                yield positions[problem], _by_place(turn for turn in turns if turn.problem_key == posed)

    def _sitting(self, family: _Family, position: int, stored: Stored) -> Sitting:
        plans, ended = [], set()
        for plan in (plan for plan in family.plans if position < len(plan.problems)):
            start = plan.start
            if (start.run, plan.problems[position].problem) in self._ended:
                ended.add(start.run)
            whole = len(stored.get(start.run, ())) == start.agents * start.rounds
            if not (plan.protocol.built_in and (start.run in ended if start.irregular else whole)):
                plans.append(plan)
        return Sitting(plans, position, stored, ended)

    def _survey(self, family: _Family, read: Read) -> None:
        untouched = set(self._positions(family.widest))
        for position, stored in self._by_problem(family, read):
            untouched.remove(position)
            self._tally(family, position, stored)
        for position in untouched:
            self._tally(family, position, {})
        family.unfinished = dict(sorted(family.unfinished.items()))

    def _tally(self, family: _Family, position: int, stored: Stored) -> None:
        plans = [plan for plan in family.plans if position < len(plan.problems)]
        shape = tuple(id(plan.outline) for plan in plans)
        lack = None if stored else self._untouched.get(shape)
        if lack is None:
            lack = self._lack(family, position, stored, plans)
            if not (stored or lack.particular or any(plan.variation for plan in plans)):
                self._untouched[shape] = lack
        for (index, how), turns in lack.turns.items():
            self._to_do[plans[index].start.run, how] += turns
        family.models.update({model or plans[index].models[seat]: None for index, seat, model in lack.asked})
        if lack.turns:
            family.unfinished[position] = sum(lack.turns[index, "generated"] for index in range(len(plans)))

    def _lack(self, family: _Family, position: int, stored: Stored, plans: Sequence[Plan]) -> _Lack:
        """The most that a problem may still take, whatever the models say."""
        indices = {plan.start.run: index for index, plan in enumerate(plans)}
        lack = _Lack()
        for mood in MOODS:
            sitting = self._sitting(family, position, stored)
            sitting.rehearse(mood)
            lack.turns |= Counter(
                {(indices[run], how): turns for (run, how), turns in sitting.counts.items()}
            )
            lack.asked |= {(indices[run], seat, model): None for run, seat, model in sitting.asked}
            lack.particular |= sitting.read_problem
            if not (sitting.read_turns and sitting.counts):
                break
        return lack

    def _unfinished(self, family: _Family, read: Read) -> Iterator[tuple[int, Stored]]:
        """In the task's order. Stored turns wait in a file, since compaction may move the store's own."""
        with SpooledTemporaryFile(HELD) as spool:
            spans = {}
            for position, stored in self._by_problem(family, read):
                if position in family.unfinished:
                    turns = [turn for own in stored.values() for turn in own.values()]
                    spans[position] = spool.tell(), spool.write(msgpack.encode(turns))
            for position in family.unfinished:
                start, size = spans.pop(position, (0, 0))
                spool.seek(start)
                yield position, _by_place(_TURNS.decode(spool.read(size)) if size else ())


def _by_place(turns: Iterable[TurnTaken]) -> Stored:
    stored: dict[str, dict[TurnRef, TurnTaken]] = {}
    for turn in turns:
        stored.setdefault(turn.run, {})[TurnRef(turn.agent, turn.round, turn.step)] = turn
    return stored
