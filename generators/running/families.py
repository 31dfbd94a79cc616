"""Nested runs, and reading their stored turns problem by problem within bounded memory."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from tempfile import SpooledTemporaryFile

from msgspec import msgpack

from mad_store.generators.design.plans import Plan
from mad_store.generators.running.copying import Stored
from mad_store.schemas.events import TurnRef, TurnTaken

HELD = 2**23
"""The bytes of stored turns that stay in memory while runs are resumed, extended or forked."""

TOGETHER = 20_000
"""Stored turns of small runs that are read in one pass. Reading one run alone costs about as much."""

_TURNS = msgpack.Decoder(list[TurnTaken])

ReadRuns = Callable[[Sequence[str]], Iterator[TurnTaken]]
Read = Callable[[str], Iterable[TurnTaken]]


def positions(plan: Plan, shard: tuple[int, int]) -> range:
    return range(shard[0], len(plan.problems), shard[1])


class Family:
    """Nested runs, largest first. `counts` gives each stored run's turns within the shard."""

    def __init__(
        self,
        plans: Sequence[Plan],
        planned: Collection[str],
        counts: Mapping[str, int],
        shard: tuple[int, int],
    ) -> None:
        self.plans = sorted(plans, key=lambda one: (-one.start.agents * one.start.rounds, -len(one.problems)))
        donors = sorted({run.run for plan in plans for run in plan.donors if run.run not in planned})
        self.begun = [run for run in (*(plan.start.run for plan in self.plans), *donors) if counts.get(run)]
        """Those with stored turns. A donor has the same draws: it lends turns and gains none."""
        self.size = shard[1] * sum(counts[run] for run in self.begun)
        """About how many turns those have in all shards."""
        self._widest = max(self.plans, key=lambda plan: len(plan.problems))
        self.positions = positions(self._widest, shard)
        self.unfinished: dict[int, int] = {}
        """The position of each such problem, with the most turns that it has yet to generate."""
        self.models: dict[str, None] = {}
        """Those that have turns to generate."""

    def posing(self, position: int) -> list[Plan]:
        return [plan for plan in self.plans if position < len(plan.problems)]

    def by_problem(self, read: Read) -> Iterator[tuple[int, Stored]]:
        """The stored turns of each of this shard's problems that has any, by position."""
        problems, key = self._widest.problems, attrgetter("problem")
        wanted = {problems[position].problem: position for position in self.positions}
        for problem, turns in groupby(heapq.merge(*map(read, self.begun), key=key), key):
            if problem in wanted:
                posed = problems[wanted[problem]].problem_key
                yield wanted[problem], _by_place(turn for turn in turns if turn.problem_key == posed)

    def to_finish(self, read: Read) -> Iterator[tuple[int, Stored]]:
        """In the task's order. Stored turns wait in a file, since compaction may move the store's own."""
        with SpooledTemporaryFile(HELD) as spool:
            spans = {}
            for position, stored in self.by_problem(read):
                if position in self.unfinished:
                    turns = [turn for own in stored.values() for turn in own.values()]
                    spans[position] = spool.tell(), spool.write(msgpack.encode(turns))
            for position in sorted(self.unfinished):
                start, size = spans.pop(position, (0, 0))
                spool.seek(start)
                yield position, _by_place(_TURNS.decode(spool.read(size)) if size else ())


def readers(families: Iterable[Family], read: ReadRuns) -> Iterator[tuple[Family, Read]]:
    """Each family, with the way to its stored turns: streamed if many, else read with its neighbours'."""
    batch: list[Family] = []
    room = TOGETHER
    for family in families:
        if not 0 < family.size <= TOGETHER:
            yield family, lambda run: read([run])
            continue
        if family.size > room:
            yield from _together(batch, read)
            batch, room = [], TOGETHER
        batch.append(family)
        room -= family.size
    yield from _together(batch, read)


def _together(families: Sequence[Family], read: ReadRuns) -> list[tuple[Family, Read]]:
    @cache
    def held() -> dict[str, list[TurnTaken]]:
        turns = read([run for family in families for run in family.begun])
        return {run: list(own) for run, own in groupby(turns, attrgetter("run"))}

    return [(family, lambda run: held()[run]) for family in families]


def _by_place(turns: Iterable[TurnTaken]) -> Stored:
    stored: dict[str, dict[TurnRef, TurnTaken]] = {}
    for turn in turns:
        stored.setdefault(turn.run, {})[TurnRef(turn.agent, turn.round, turn.step)] = turn
    return stored
