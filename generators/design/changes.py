"""What a fork changes, as a user asks for it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from mad_store.generators.design.designs import checked
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import JUDGE, RunStarted
from mad_store.schemas.functions import several
from mad_store.schemas.run_options import Name, Rounds, Seed

Repeats = Annotated[int, Meta(ge=1, le=1000)]


class Change(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    from_round: Rounds | None = None
    edit: Any = None
    """A file, `FILE.py:FUNCTION` or a function."""
    plant: dict[int, Literal["wrong", "right"]] = {}
    from_: list[Name] = []
    seat: dict[int, Name] = {}
    mute: list[int] = []
    templates: dict[str, str] = {}
    judge: Name | None = None
    where: Name | None = None
    repeats: Repeats = 1
    seed: Seed | None = None

    @property
    def edits(self) -> bool:
        return self.edit is not None or bool(self.plant)

    @property
    def lasts(self) -> bool:
        """It holds from a round on, which is then what `from_round` says."""
        return bool(self.seat or self.mute or self.templates)

    @property
    def controlled(self) -> bool:
        return self.edits or self.lasts

    @property
    def only_judges(self) -> bool:
        return not (self.controlled or self.from_round)

    @property
    def words(self) -> str:
        """As `runs` shows it."""
        edit = self.edit
        edited = Path(edit).name if isinstance(edit, str | Path) else getattr(edit, "__name__", "by function")
        words = [
            *([f"edit {edited}"] if edit is not None else []),
            *(f"plant {seat}={kind}" for seat, kind in sorted(self.plant.items())),
            *(f"seat {seat}={model}" for seat, model in sorted(self.seat.items())),
            *(f"mute {seat}" for seat in sorted(set(self.mute))),
            *(f"template {name}" for name in sorted(self.templates)),
            *([f"from round {self.from_round}"] if self.from_round else []),
            *([f"judge {self.judge}"] if self.judge else []),
            *([f"where {self.where}"] if self.where else []),
        ]
        return ", ".join(words)

    def check(self, parent: RunStarted) -> None:
        name = f'Run "{parent.run}"'
        if self.only_judges and not self.judge:
            raise MadError(
                "A fork needs a change: --edit, --plant, --seat, --mute, --template, --judge or --from-round."
            )
        if bool(self.plant) != bool(self.from_):
            raise MadError(
                "--plant and --from go together: --from names the runs whose unaided turns are planted, "
                "such as the parent's control."
            )
        if (self.from_round or 1) > parent.rounds:
            raise MadError(f"{name} has rounds 1 to {parent.rounds}, so --from-round cannot be later.")
        for flag, given, seats in (
            ("--plant", self.plant, parent.agents),
            ("--seat", self.seat, len(parent.seats)),
            ("--mute", self.mute, len(parent.seats)),
        ):
            for seat in set(given) - set(range(seats)):
                raise MadError(f"{name} has no seat {seat} for {flag}. Give one from 0 to {seats - 1}.")
        if self.judge and (roles := [seat.role for seat in parent.seats]).count(JUDGE):
            raise MadError(
                f"{name} has a judge. To change it, give --seat {roles.index(JUDGE)}={self.judge}."
            )


def read_change(values: Mapping[str, Any]) -> Change:
    given = {key: value for key, value in values.items() if value is not None}
    given |= {key: several(given.get(key)) for key in ("mute", "from_")}
    given |= {key: _by_seat(f"--{key}", given.get(key)) for key in ("seat", "plant")}
    given["plant"] = {seat: kind.lower() for seat, kind in given["plant"].items()}
    if not (callable(edit := given.get("edit", "")) or isinstance(edit, str | os.PathLike)):
        raise MadError(f"--edit takes a file or a function, not a {type(edit).__name__}.")
    return checked(given, Change, _fault)


def _fault(key: str, cause: str) -> str:
    flag = key.partition("[")[0].strip("_").replace("_", "-")
    return f"--{flag}: {cause}" + " Give wrong or right." * (flag == "plant")


def _by_seat(flag: str, given: str | Sequence[str] | Mapping[Any, Any] | None) -> dict[int, Any]:
    """Read `I=VALUE`, several of those, or a mapping."""
    if isinstance(given, Mapping):
        given = [f"{seat}={value}" for seat, value in given.items()]
    found: dict[int, Any] = {}
    for text in several(given):
        if not (parts := re.fullmatch(r"\s*(\d{1,9})\s*=\s*(\S.*?)\s*", str(text))):
            value = "wrong" if flag == "--plant" else "MODEL"
            raise MadError(f'{flag} takes a seat from 0 and a value, as in 0={value}. "{text}" is not that.')
        if found.setdefault(int(parts[1]), parts[2]) != parts[2]:
            raise MadError(f"{flag} gives seat {parts[1]} two values. Make a fork for each.")
    return found
