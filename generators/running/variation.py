"""How a run may depart from simply playing its protocol, as a fork does."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from mad_store.generators.protocols.definition import Protocol
from mad_store.generators.protocols.messages import Prompt
from mad_store.generators.protocols.table import Request, Turn
from mad_store.schemas.events import ProblemPosed, Seat, TurnRef, TurnTaken

Stored = Mapping[str, Mapping[TurnRef, TurnTaken]]
"""One problem's stored turns, by run and place."""


class Variation(Struct, frozen=True, kw_only=True):
    """A run that has one shares no turn with a nested run. It generates all that are not `given`."""

    given: Callable[[Prompt, ProblemPosed, Stored], TurnTaken | None]
    """A copy or an edit to record in place of a generation. It gets the turns of the plan's donors."""
    chance: str | None = None
    """What seeds the protocol's shuffles and `table.random`, where that is not the run's own draws."""
    seat: Callable[[Request], tuple[Seat, str] | None] = lambda request: None
    """Who answers in place of the run's own seat, and that model's key."""
    templates: Callable[[int], Mapping[str, str]] = lambda round: {}
    """Those that replace the run's own in a round."""
    withholds: Callable[[Request, Turn], bool] = lambda request, turn: False
    """Whether a request gets the `silence` text in place of a peer's turn."""
    protocol: Callable[[Stored], Protocol] | None = None
    """A protocol for each problem, made from its stored turns."""
