"""What planned runs still lack, and the jobs that supply it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, get_args

from msgspec import Struct, field

from mad_store.generators.design.plans import Plan
from mad_store.generators.protocols.play import ProtocolError
from mad_store.generators.protocols.stand_ins import MOODS
from mad_store.generators.running.copying import Stored
from mad_store.generators.running.families import Family, Read, ReadRuns, positions, readers
from mad_store.generators.running.scheduler import Job, Progress, Source
from mad_store.generators.running.transcripts import How, Sitting
from mad_store.schemas.events import Event, ProblemEnded, TurnTaken


class _Lack(Struct):
    """What one problem still needs."""

    turns: Counter[tuple[int, str]] = field(default_factory=Counter)
    """By the run's place among those that pose it, and by how they are made."""
    asked: dict[tuple[int, int, str | None], None] = {}
    """The run's place and the seat of each generation, and its model in a fork."""
    particular: bool = False
    """Another problem may need something else."""


class Generation:
    """Surveys the plans against the store when it is made.

    `read` streams runs' turns in key order, `counts` gives each run's turns within the shard, and `ended` the
    problems of irregular runs that have all theirs.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        read: ReadRuns,
        counts: Mapping[str, int],
        ended: Collection[tuple[str, str]],
        shard: tuple[int, int],
    ) -> None:
        self._plans, self._read, self._counts, self._ended, self._shard = plans, read, counts, ended, shard
        planned, nested = {plan.start.run for plan in plans}, defaultdict(list)
        for plan in plans:
            nested[plan.family].append(plan)
        self._families = [Family(own, planned, counts, shard) for own in nested.values()]
        self._to_do, self._done = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        """Turns, by run and by how they are made."""
        self._untouched: dict[object, _Lack] = {}
        self.failures = Counter[str]()
        """How many turns failed, by reason."""
        self.error: ProtocolError | None = None
        """The first that a protocol raised."""
        self.overflowed = self.truncated = 0
        """Among the turns generated now."""
        incomplete = [family for family in self._families if not all(map(self._is_whole, family.plans))]
        for family, reader in readers(incomplete, read):
            untouched = set(family.positions)
            for position, stored in family.by_problem(reader):
                untouched.remove(position)
                self._tally(family, position, stored)
            for position in untouched:
                self._tally(family, position, {})

    def is_current(self, counts: Mapping[str, int], ended: Collection[tuple[str, str]]) -> bool:
        same = all(counts.get(plan.start.run) == self._counts.get(plan.start.run) for plan in self._plans)
        return same and len(ended) == len(self._ended)

    @property
    def first_model(self) -> str | None:
        return next((model for family in self._families for model in family.models), None)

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

        def jobs(family: Family, read: Read) -> Iterator[Job]:
            for position, stored in family.to_finish(read):
                sitting = self._sitting(family.posing(position), position, stored)
                yield from sitting.begin(keep, self._failed, partial(settled, family.unfinished[position]))

        if total:
            progress(done, total, tokens)
        unfinished = [family for family in self._families if family.unfinished]
        # Turns that are read together stay in memory until all are used, so they should go to one model.
        reads = dict(readers(sorted(unfinished, key=lambda family: sorted(family.models)), self._read))
        # A family that only copies turns has no job, so it loads nothing whichever model it names.
        return [
            Source(list(one.models) or one.plans[0].models[:1], jobs(one, reads[one])) for one in unfinished
        ]

    def planned_rows(self) -> list[dict[str, Any]]:
        rows = []
        for plan in self._plans:
            needed = plan.window_needed
            window = min((seat.context for seat in plan.start.seats if seat.context), default=None)
            row, fits = self._row(plan, self._to_do), None if window is None else needed <= window
            rows.append(
                row | {"generate": row["generated"], "window_needed": needed, "window": window, "fits": fits}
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
        start, problems = plan.start, len(positions(plan, self._shard))
        row = {"run": start.run, "arm": plan.tags.get("arm"), "protocol": start.protocol}
        sizes = {"agents": start.agents, "rounds": start.rounds, "problems": problems}
        turns = {how: new[start.run, how] for how in get_args(How)}
        turns["stored"] = self._counts.get(start.run, 0)
        return row | sizes | turns | {"turns": sum(turns.values())}

    def _failed(self, runs: Sequence[str], cause: str | ProtocolError) -> None:
        self._done.update((run, "failed") for run in runs)
        if isinstance(cause, str):
            self.failures[cause] += 1
        else:
            self.error = self.error or cause

    def _is_whole(self, plan: Plan) -> bool:
        """A user's protocol may have been edited, so it is always played against what its run has stored."""
        start, own = plan.start, positions(plan, self._shard)
        if not plan.protocol.built_in:
            return False
        if start.irregular:
            return all((start.run, plan.problems[at].problem) in self._ended for at in own)
        return self._counts.get(start.run, 0) == len(own) * start.agents * start.rounds

    def _sitting(self, posing: Sequence[Plan], position: int, stored: Stored) -> Sitting:
        plans, ended = [], set()
        for plan in posing:
            start = plan.start
            if (start.run, plan.problems[position].problem) in self._ended:
                ended.add(start.run)
            whole = len(stored.get(start.run, ())) == start.agents * start.rounds
            if not (plan.protocol.built_in and (start.run in ended if start.irregular else whole)):
                plans.append(plan)
        return Sitting(plans, position, stored, ended)

    def _tally(self, family: Family, position: int, stored: Stored) -> None:
        plans = family.posing(position)
        shape = tuple(id(plan.outline) for plan in plans)
        lack = None if stored else self._untouched.get(shape)
        if lack is None:
            lack = self._lack(plans, position, stored)
            if not (stored or lack.particular or any(plan.copier for plan in plans)):
                self._untouched[shape] = lack
        for (index, how), turns in lack.turns.items():
            self._to_do[plans[index].start.run, how] += turns
        family.models.update({model or plans[index].models[seat]: None for index, seat, model in lack.asked})
        if lack.turns:
            family.unfinished[position] = sum(lack.turns[index, "generated"] for index in range(len(plans)))

    def _lack(self, plans: Sequence[Plan], position: int, stored: Stored) -> _Lack:
        """The most that a problem may still take, whatever the models say."""
        indices = {plan.start.run: index for index, plan in enumerate(plans)}
        lack = _Lack()
        for mood in MOODS:
            sitting = self._sitting(plans, position, stored)
            sitting.rehearse(mood)
            lack.turns |= Counter({(indices[run], how): n for (run, how), n in sitting.counts.items()})
            lack.asked |= {(indices[run], seat, model): None for run, seat, model in sitting.asked}
            lack.particular |= sitting.read_problem
            if not (sitting.read_turns and sitting.counts):
                break
        return lack
