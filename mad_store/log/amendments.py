"""What the amendments of merged runs come to. The latest holds, whichever store made it."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from mad_store.log import admission
from mad_store.log.snapshot import Snapshot
from mad_store.schemas.errors import some
from mad_store.schemas.events import Event, RunAmended

logger = logging.getLogger(__name__)

_OF_EVERY_TURN = ("finished", "reparsed")
_NOUNS = {"retracted": "retraction", "reparsed": "reading"}


class Amendments:
    """The amendments of runs that several sides hold. Side 0 is the store that is merged into."""

    def __init__(self, sides: Sequence[Snapshot], runs: Collection[str]) -> None:
        self._held = [side.counts("runs") for side in sides]
        self._sides = [admission.standing(side, runs) for side in sides]
        states = sorted((pair for side in self._sides for pair in side.items()), key=lambda pair: pair[1].at)
        self._latest = dict(states)
        self._outgrown: set[tuple[str, str]] = set()

    def note(self, run: str, holders: Collection[int]) -> None:
        """Note who holds a problem or turn. A side finished, or reparsed, only the turns that it had."""
        for kind in _OF_EVERY_TURN:
            latest = self._latest.get((run, kind, ""))
            if latest and latest.value is not None:
                states = (self._sides[side].get((run, kind, "")) for side in holders)
                if not any(state and state.value == latest.value for state in states):
                    self._outgrown.add((run, kind))

    def undone(self) -> Iterator[Event]:
        """Amendments that undo those which the united run has outgrown."""
        events = (RunAmended(run=run, kind=kind, value=None) for run, kind in self._outgrown)  # type: ignore[arg-type]
        return admission.stamped(events, self._latest.values())

    def tell(self) -> None:
        """Warn of what the merge changed in selections and votes, besides adding rows."""
        overridden = defaultdict(set)
        for (run, kind, key), latest in self._latest.items():
            states = [side[run, kind, key] for side in self._sides if (run, kind, key) in side]
            values = {state.value for state in states}
            if kind != "tagged" and len(states) < sum(run in runs for runs in self._held):
                values.add(None)  # A new tag overrides nothing, but a first retraction or reading does.
            holds = kind != "finished" and (run, kind) not in self._outgrown
            if holds and len(values) > 1 and latest != self._sides[0].get((run, kind, key)):
                overridden[_NOUNS.get(kind, f'tag "{key}"')].add(run)
        for what, runs in sorted(overridden.items()):
            logger.warning("The stores differ on the %s of %s. The latest now holds.", what, some(runs))
        if unread := [run for run, kind in self._outgrown if kind == "reparsed"]:
            logger.warning(
                "Only some turns of %s were reparsed, so all now read as recorded. Run `mad reparse` again.",
                some(unread),
            )
