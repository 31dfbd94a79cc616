"""Which runs make the same draws: whose seeds are equal, and who may lend turns to whom."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from mad_store.generators.protocols.definition import BYTES, SOURCE
from mad_store.schemas import identity
from mad_store.schemas.events import RunStarted, Seat
from mad_store.schemas.rosters import repeating_unit

Tagged = tuple[RunStarted, Mapping[str, str]]


def has_protocol(run: RunStarted) -> bool:
    """It was generated here. Any other run has only its stored prompts."""
    return "first" in run.templates


def is_from_0_2(run: RunStarted) -> bool:
    """That release recorded neither aliases nor engine options."""
    return run.seats[0].options is None


def ran_personas_at_1(run: RunStarted) -> bool:
    """In that release a persona on some seats put all at temperature 1. What it began goes on that way."""
    kinds = {(bool(seat.persona), seat.temperature) for seat in run.seats}
    return is_from_0_2(run) and run.protocol == "debate" and kinds == {(True, 1.0), (False, 1.0)}


def _samples(start: RunStarted) -> bool:
    return start.protocol == "sample" and not start.irregular


def draws_of(start: RunStarted, roster: Sequence[Seat]) -> str:
    """The source of a run's seeds. Equal for runs that differ only in rounds, problems or samples."""
    bare = [replace(seat, label=None, options=None, served=None) for seat in roster]
    settings = {key: value for key, value in start.settings.items() if key not in (SOURCE, BYTES)}
    start = replace(start, settings=settings)
    return identity.draws(start, repeating_unit(bare) if _samples(start) else start.seats)


def voices_of(start: RunStarted, roster: Sequence[Seat]) -> str:
    """Who answers, as far as the seeds do not say."""
    seats = roster if _samples(start) else start.seats
    voices = repeating_unit([(seat.label, seat.options, seat.served) for seat in seats])
    return msgspec.json.encode(voices).decode()


class Kin:
    """The stored runs that may lend turns, and the aliases under which each model is known."""

    def __init__(self, earlier: Iterable[Tagged]) -> None:
        self._alike: defaultdict[str, list[Tagged]] = defaultdict(list)
        self._aliases: defaultdict[str | None, set[str | None]] = defaultdict(set)
        for run, tags in earlier:
            self._alike[draws_of(replace(run, salt=None), run.seats)].append((run, tags))
            for seat in run.seats:
                self.know(seat.model, "" if is_from_0_2(run) else seat.label)

    def know(self, model: str | None, alias: str | None) -> None:
        self._aliases[model].add(alias)

    def of(self, start: RunStarted, roster: Sequence[Seat], tags: Mapping[str, str]) -> list[RunStarted]:
        """The stored runs that are nested with a new one, which has no salt yet."""
        return [
            run
            for run, own in self._alike.get(draws_of(start, roster), ())
            if (
                not own or _lineup(own) == _lineup(tags)
                if is_from_0_2(run)
                else voices_of(run, run.seats) == voices_of(start, roster)
            )
        ]

    def salt(self, roster: Sequence[Seat]) -> str | None:
        """Two aliases of one model must not get the same seeds. Where there is one, it changes none."""
        if all(len(self._aliases[seat.model]) < 2 for seat in roster):
            return None
        return "+".join(repeating_unit([seat.label or seat.model or "" for seat in roster]))


def _lineup(tags: Mapping[str, str]) -> tuple[set[str], str | None]:
    return set(tags.get("lineup", "").split("+")), tags.get("order")
