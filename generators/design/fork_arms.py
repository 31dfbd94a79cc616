"""A study's forks: each arm's changes, crossed with each other and with the runs that it forks."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mad_store.generators.design.changes import read_change
from mad_store.generators.design.crossing import beside
from mad_store.generators.design.designs import Member, short
from mad_store.generators.design.forks import Fork
from mad_store.generators.design.lineups import Lineups
from mad_store.generators.design.plans import Plan
from mad_store.generators.design.studies import Arm, Study, as_text, levels
from mad_store.schemas.errors import MadError, near
from mad_store.schemas.events import Seat
from mad_store.schemas.functions import several

_CROSSED = ("edit", "plant", "seat", "mute", "judge", "from_round")


def forks_of(path: Path, study: Study, name: str, plans: Sequence[Plan], lineups: Lineups) -> Iterator[Fork]:
    """`plans` are those of the arms before it. A change that is listed shows in a fork's name and tags."""
    arm = study.forks[name]
    arms: dict[str, list[Plan]] = {}
    for plan in plans:
        arms.setdefault(plan.tags["arm"], []).append(plan)
    for other in {*several(arm.fork), *several(arm.from_)} - arms.keys():
        raise MadError(f'no arm before it is called "{other}". Use one of: {near(other, arms)}.')
    lenders = [plan.start.run for other in several(arm.from_) for plan in arms[other]]
    parents = [plan for other in dict.fromkeys(several(arm.fork)) for plan in arms[other]]
    for parent, *values in product(parents, *(levels(getattr(arm, key)) for key in _CROSSED)):
        cell = dict(zip(_CROSSED, values, strict=True))
        marks = {key: _mark(value) for key, value in cell.items() if isinstance(getattr(arm, key), list)}
        if cell["edit"]:
            file = beside(path, cell["edit"])
            cell["edit"] = file if file != cell["edit"] else path.parent / Path(file).expanduser()
        rest = {key: getattr(arm, key) for key in ("templates", "where", "repeats", "seed")}
        fork = Fork(
            name="-".join([parent.start.run, short(name), *(f"{key}:{text}" for key, text in marks.items())]),
            parent=parent.start,
            change=read_change(cell | rest | {"from_": lenders}),
            member=partial(_member, lineups, study.context if isinstance(study.context, int) else None),
            tags=parent.tags | marks | {"arm": name} | as_text(arm.tags),
            protocol=None if parent.protocol.built_in else parent.protocol.function,
        )
        fork.check()
        yield fork


def _mark(value: Any) -> str:
    parts = [f"{seat}={own}" for seat, own in value.items()] if isinstance(value, dict) else levels(value)
    return short("+".join(map(str, parts)).replace("=", ":"))


def _member(lineups: Lineups, context: int | None, model: str, seat: Seat | None) -> Member:
    """A stored seat keeps its own window and cap, whatever its model's table says."""
    member = lineups.member((seat and seat.label) or model, Arm(), {"context": context, "max_tokens": None})
    return replace(member, max_tokens=None, spec=replace(member.spec, context=None)) if seat else member
