"""Sends each job to its model the moment the job exists.

Servers all work at once. Local models take turns on the device, and one gives way only when it has nothing
left to do. New work is read lazily, so memory does not grow with the size of a study.
"""

import gc
import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import count
from time import perf_counter
from typing import NamedTuple, Self

from msgspec import Struct

from mad_store.generators import engines
from mad_store.generators.engines.base import Engine, Failure, ModelSpec, Reply, Request
from mad_store.schemas.errors import MadError
from mad_store.schemas.garbage import collect_rarely
from mad_store.schemas.prompts import Message

logger = logging.getLogger(__name__)

BACKLOG = 2**27
"""Tokens that waiting jobs may keep in memory (about 1 GB) before new work is held back."""

PATIENCE = 64
"""Failures in a row after which a model is given up, so that a dead server does not cost hours of backoff."""

Progress = Callable[[int, int, int], None]
"""Called with the jobs done, the jobs in all, and the tokens generated so far."""


class Job(Struct, kw_only=True):
    """One generation."""

    model: str
    messages: Callable[[], Sequence[Message]]
    """Called when the job is sent, so that a waiting job is small."""
    temperature: float
    top_p: float = 1.0
    max_tokens: int
    seed: int
    done: Callable[[Reply, float], Iterable["Job"]]
    """Takes the reply and its share of the engine's busy seconds. Returns the jobs that it makes ready."""
    failed: Callable[[str], None]
    holds: int = 1024
    """The most tokens that it and its successors keep in memory."""


class Source(NamedTuple):
    """Jobs that wait for no other, and the models that they go to."""

    models: Collection[str]
    jobs: Iterable[Job]


class _Lane:
    """One model: its engine if open, and its jobs at each stage."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.local = engines.is_local(spec)
        self.engine: Engine | None = None
        self.sources: deque[Iterator[Job]] = deque()
        self.ready: deque[Job] = deque()
        self.flying: dict[int, tuple[Job, float]] = {}
        self.feeders: set[_Lane] = set()
        self.opened = -1
        self.failures = 0
        self.given_up: str | None = None
        self.clock = 0.0
        self.share = 0.0
        """The busy seconds that a job would have been charged had it been in flight all along."""

    def tick(self) -> None:
        now = perf_counter()
        if self.flying:
            self.share += (now - self.clock) / len(self.flying)
        self.clock = now

    def close(self) -> None:
        engine, self.engine = self.engine, None
        if engine:
            engine.close()


class Scheduler:
    """Runs jobs on the given models. Every callback runs in the caller's thread."""

    def __init__(self, models: Mapping[str, ModelSpec], *, ray: str | None = None) -> None:
        self._lanes = {model: _Lane(spec) for model, spec in models.items()}
        self._ray = ray
        self._loaded: _Lane | None = None
        self._backlog = 0
        self._ids, self._loads = count(), count()

    def __enter__(self) -> Self:
        self._threshold = collect_rarely()
        return self

    def __exit__(self, *error: object) -> None:
        gc.set_threshold(self._threshold)
        with ExitStack() as stack:
            for lane in self._lanes.values():
                stack.callback(lane.close)

    def open(self, model: str) -> None:
        """Bring a model up now, so that a failure comes before anything is written."""
        self._open(self._lanes[model])

    def run(self, sources: Iterable[Source]) -> None:
        """Return when every job, and every job that those made ready, is done or has failed."""
        for source in sources:
            jobs = iter(source.jobs)
            for model in source.models:
                self._lanes[model].sources.append(jobs)
        servers = [lane for lane in self._lanes.values() if not lane.local]
        while True:
            active = [*servers, self._loaded] if self._loaded else servers
            for lane in active:
                self._fill(lane)
            busy = [lane for lane in active if lane.flying]
            if self._device_is_free() and (waiting := self._next_local()):
                self._fill(waiting)
            elif not busy and not any(lane.ready or lane.sources for lane in self._lanes.values()):
                return
            stepping = self._loaded in busy
            for lane in busy:
                # Polling a server waits a moment, which a local engine would otherwise lose at every step.
                if lane.local or not stepping or perf_counter() - lane.clock > 0.2:
                    self._collect(lane)

    def _open(self, lane: _Lane) -> None:
        if lane.engine:
            return
        if lane.local:
            if self._loaded:
                self._loaded.close()
            self._loaded, lane.opened = lane, next(self._loads)
            logger.info("Loading %s", lane.spec.name)
        lane.engine = engines.open_engine(lane.spec, ray=self._ray)
        for other in self._lanes.values():
            other.clock = perf_counter()  # Loading is no turn's time.

    def _device_is_free(self) -> bool:
        """The loaded model is idle, and no server is about to give it more to do."""
        lane = self._loaded
        return not lane or not any(other.flying for other in (lane, *lane.feeders))

    def _next_local(self) -> _Lane | None:
        """The model with work that has rested longest. Each pass over them then advances every problem."""
        room = self._backlog < BACKLOG
        lanes = (
            lane for lane in self._lanes.values() if lane.local and (lane.ready or (room and lane.sources))
        )
        return min(lanes, key=lambda lane: lane.opened, default=None)

    def _has_work(self, lane: _Lane) -> bool:
        """Jobs that are ready go first, since they finish what was begun."""
        while not lane.ready and lane.sources and self._backlog < BACKLOG:
            if job := next(lane.sources[0], None):
                self._queue(job)
            else:
                lane.sources.popleft()
        return bool(lane.ready)

    def _queue(self, job: Job) -> _Lane:
        lane = self._lanes[job.model]
        lane.ready.append(job)
        self._backlog += job.holds
        return lane

    def _fill(self, lane: _Lane) -> None:
        while not (lane.engine and len(lane.flying) >= lane.engine.capacity) and self._has_work(lane):
            job = lane.ready.popleft()
            self._backlog -= job.holds
            if not lane.given_up:
                try:
                    self._open(lane)
                except MadError as error:
                    self._give_up(lane, str(error))
            if lane.given_up or not lane.engine:
                job.failed(lane.given_up or "")
                continue
            request = Request(
                id=next(self._ids),
                messages=job.messages(),
                temperature=job.temperature,
                top_p=job.top_p,
                max_tokens=job.max_tokens,
                seed=job.seed,
            )
            lane.tick()
            lane.flying[request.id] = job, lane.share
            lane.engine.submit(request)

    def _collect(self, lane: _Lane) -> None:
        results = lane.engine.poll() if lane.engine else []
        lane.tick()
        for result, (job, share) in [(result, lane.flying.pop(result.id)) for result in results]:
            if isinstance(result, Failure):
                job.failed(result.reason)
                lane.failures += 1
                if lane.failures == PATIENCE:
                    self._give_up(lane, result.reason)
                continue
            lane.failures = 0
            for successor in job.done(result, lane.share - share):
                self._queue(successor).feeders.add(lane)

    def _give_up(self, lane: _Lane, reason: str) -> None:
        lane.given_up = reason
        logger.warning("Going on without %s: %s", lane.spec.name, reason)
