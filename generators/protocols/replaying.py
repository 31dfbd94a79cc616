"""The protocol of a run that has no code here, such as an import: ask for its stored prompts again."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import msgspec

from mad_store.generators.protocols.definition import Protocol
from mad_store.generators.protocols.table import Quote, Request, Table, Turn, Turns
from mad_store.generators.recording.sight import in_order
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import RunStarted, TurnRef, TurnTaken
from mad_store.schemas.prompts import referred


def _referred(part: Sequence[int]) -> TurnRef:
    return TurnRef(*referred(part)[0])


def _quoted(turn: TurnTaken) -> set[TurnRef]:
    messages = msgspec.json.decode(turn.prompt or "[]")
    return {_referred(part) for _, *parts in messages for part in parts if isinstance(part, list)}


def obstacle(turns: Collection[TurnTaken]) -> str | None:
    """Why a new turn could not take an old one's place in this problem's prompts, if it could not."""
    if any(turn.prompt is None for turn in turns):
        return "a turn has no stored prompt"
    quoted = [(turn, _quoted(turn)) for turn in turns]
    if any(turn.saw is None or not own.issuperset(turn.saw) for turn, own in quoted):
        return "a prompt does not show, word for word, whose turns it holds"
    last, heard = max(turn.round for turn in turns), set().union(*(own for _, own in quoted))
    if any(t.empty and t.round < last and TurnRef(t.agent, t.round, t.step) not in heard for t in turns):
        return "a blank turn has left no mark in the later prompts"
    return None


def replayed(protocol: Protocol, run: RunStarted, stored: Mapping[TurnRef, TurnTaken]) -> Protocol:
    """The protocol that asks for one problem's stored turns."""
    roles = [seat.role for seat in run.seats[run.agents :]]
    return Protocol(protocol.name, partial(replay, roles=roles, stored=stored), judged=protocol.judged)


def replay(table: Table, roles: Sequence[str], stored: Mapping[TurnRef, TurnTaken]) -> Turns:
    """`roles` are those of the seats after the debaters'. Each turn waits for those that it quotes."""
    for role in roles:
        table.seat(role)
    taken: dict[TurnRef, Turn] = {}
    for _, places in groupby(sorted(stored, key=in_order), lambda place: place.round):
        needs = {
            at: _quoted(stored[at]) | {TurnRef(at.agent, at.round, step) for step in range(at.step)[-1:]}
            for at in places
        }
        while needs:
            if not (due := [place for place, needed in needs.items() if needed <= taken.keys()]):
                raise MadError("A stored prompt quotes a turn that does not come before it")
            turns = yield [_request(table, stored[place], stored, taken) for place in due]
            taken |= zip(due, turns, strict=True)
            needs = {place: needed for place, needed in needs.items() if place not in taken}


def _request(
    table: Table, old: TurnTaken, stored: Mapping[TurnRef, TurnTaken], taken: Mapping[TurnRef, Turn]
) -> Request:
    def quotes(parts: Sequence[Any]) -> Iterator[str | int | Quote]:
        for part in parts:
            if isinstance(part, list):
                place = _referred(part)
                part = Quote(taken[place], stored[place].completion, tuple(part))
            yield part

    # An edited turn is stored as aided, which says nothing of its prompt.
    unaided = None if old.edited else old.unaided
    request = table.ask(old.agent, old.round, role=old.role, ballot=old.ballot, unaided=unaided)
    request.stored = [(role, list(quotes(parts))) for role, *parts in msgspec.json.decode(old.prompt or "[]")]
    return request
