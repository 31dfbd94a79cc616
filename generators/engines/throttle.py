"""How many requests a server has at once, and how long each may take."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass


@dataclass(eq=False)
class Flight:
    """One request that the server has."""

    sent: float
    clock: asyncio.Timeout
    overtaken: int = 0
    """The replies that have come since it was sent."""
    begun: bool = False
    """Whether its own reply has begun, so that it is in no queue."""


class Throttle:
    """Starts at `most` requests, and sends fewer to a server that is busy or keeps a long queue."""

    def __init__(self, most: int, timeout: float) -> None:
        self.most = self.limit = most
        self._timeout = timeout
        self._flights: set[Flight] = set()
        self._landed = asyncio.Event()
        self._lowered = 0.0

    @contextlib.asynccontextmanager
    async def flight(self, timeout: float | None = None) -> AsyncIterator[Flight]:
        """Wait for room. Raises TimeoutError when the request's time is up."""
        while len(self._flights) >= min(self.limit, self.most):
            self._landed.clear()
            await self._landed.wait()
        async with asyncio.timeout(timeout or self._timeout) as clock:
            self._flights.add(flight := Flight(time.monotonic(), clock))
            try:
                yield flight
            finally:
                self._flights.remove(flight)
                self._landed.set()

    def answered(self, flight: Flight) -> None:
        """A reply shows that the queue moves, so the time of those that may be in it starts anew."""
        due = asyncio.get_running_loop().time() + self._timeout
        for other in self._flights:
            other.overtaken += 1
            waits = other.overtaken <= self.most and not other.begun
            if waits and (other.clock.when() or due) < due and not other.clock.expired():
                # With some to spare, so that not every reply resets every timer.
                other.clock.reschedule(due + self._timeout / 100)
        took = time.monotonic() - flight.sent
        if took > self._timeout:  # As many as the server answers in half the time allowed.
            self.limit = min(self.limit, max(1, int(flight.overtaken * self._timeout / 2 / took)))
        elif took < self._timeout / 2 and flight.sent > self._lowered:
            self.limit = min(self.limit + 1, self.most)

    def turned_away(self, flight: Flight) -> None:
        """Requests that were sent together count as one sign."""
        if flight.sent > self._lowered:
            self.limit, self._lowered = max(1, self.limit // 2), time.monotonic()
