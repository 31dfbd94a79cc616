"""The course that a run takes after all the forks that led to it."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mad_store.generators.design.changes import Change
from mad_store.generators.design.kinship import draws_of
from mad_store.generators.protocols.messages import Wording
from mad_store.generators.protocols.prompts import KNOWN
from mad_store.generators.protocols.table import Request, Turn
from mad_store.schemas.events import RunStarted, Seat
from mad_store.schemas.forks import COURSE


class Course(Struct, frozen=True, omit_defaults=True):
    """How a run's rounds differ from what its seats and templates say."""

    chance: str
    """What seeded the protocol's lots in the first of its forebears."""
    former: tuple[tuple[int, int, Seat], ...] = ()
    """A seat, the round in which it changed hands, and who had it before. The earliest come first."""
    muted: tuple[tuple[int, int], ...] = ()
    """A seat, and the round from which nobody hears it."""
    reworded: tuple[tuple[int, dict[str, str]], ...] = ()
    """A round, and the templates that hold from it on."""

    @classmethod
    def of(cls, run: RunStarted) -> "Course":
        if COURSE in run.settings:
            return msgspec.json.decode(run.settings[COURSE], type=cls)
        return cls(draws_of(run, run.seats))

    def after(self, change: Change, seats: Sequence[Seat]) -> "Course":
        start = change.from_round or 1
        former = [(at, min(end, start) if at in change.seat else end, who) for at, end, who in self.former]
        former += [(at, start, seats[at]) for at in sorted(change.seat)]
        return replace(
            self,
            former=tuple(one for one in former if one[1] > 1),
            muted=(*self.muted, *((seat, start) for seat in sorted(set(change.mute)))),
            reworded=(*self.reworded, *[(start, change.templates)] * bool(change.templates)),
        )

    def wording(self, run: RunStarted) -> Wording:
        usual = KNOWN | run.templates

        def templates(round: int) -> Mapping[str, str]:
            in_force = usual
            for start, own in self.reworded:
                in_force = in_force | own if round >= start else in_force
            return in_force

        personas = [seat.persona_prompt for seat in run.seats]
        wording = Wording(templates, personas, "share_reasoning" in run.settings)
        return replace(wording, withholds=self.withholds) if self.muted else wording

    def withholds(self, request: Request, turn: Turn) -> bool:
        return any(turn.agent == seat != request.agent and turn.round >= start for seat, start in self.muted)
