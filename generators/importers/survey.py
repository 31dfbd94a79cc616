"""What the rows of one run have in common, learnt in one pass: its settings, seats and other columns."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import IO, Any

from mad_store.generators.importers.base import Source, only
from mad_store.generators.importers.records import Proof
from mad_store.generators.importers.rows import Row
from mad_store.generators.importers.spool import Spool
from mad_store.generators.recording.events import casts_ballot
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import DEBATER, Seat
from mad_store.schemas.limits import MAX_AGENTS, MAX_ROUNDS

_VOICE = ("model", "persona", "temperature", "role", "ballot")
_voice = attrgetter(*_VOICE)
_SEPARATE = 'If these are separate runs, add a "run" column.'


class Survey:
    def __init__(self, source: Source, name: str, first: Row, file: IO[bytes]) -> None:
        self.source, self.name = source, name
        self.rows = Spool(file)
        self.proof = Proof()
        self.stated: dict[tuple[str, str | None], tuple[Any, int]] = {}
        """A value that may not vary and the row that first gave it, by column and, for `seat`, agent."""
        self.voices: dict[str, set[tuple[Any, ...]]] = defaultdict(set)
        """The distinct ways in which each agent's rows fill the columns of a voice."""
        self.ends: dict[str, int] = {}
        """Each problem's last round."""
        self.first_round = self.last_round = first.round
        self.constant = first.others
        self.varied: set[str] = set()

    def fault(self, row: int, cause: str) -> MadError:
        return MadError(f"{self.source.path}, row {row}: {cause}")

    def add(self, row: Row) -> None:
        if row.task is not None:
            self._state(row, "task", None, row.task)
        if row.protocol is not None:
            self._state(row, "protocol", None, row.protocol)
        if row.seat is not None:
            self._state(row, "seat", row.agent, row.seat)
        self.voices[row.agent].add(_voice(row))
        if len(self.voices) > MAX_AGENTS:
            raise self.fault(row.number, f'run "{self.name}" has over {MAX_AGENTS:,} agents. {_SEPARATE}')
        if row.round > self.ends.get(row.problem, -1):
            self.ends[row.problem] = row.round
            self.last_round = max(self.last_round, row.round)
        self.first_round = min(self.first_round, row.round)
        if row.round > MAX_ROUNDS:
            raise self.fault(
                row.number, f"round {row.round} is past the limit of {MAX_ROUNDS:,}. Count from 1."
            )
        if row.others != self.constant:
            self.varied.update(name for name, _ in row.others.items() ^ self.constant.items())
            self.constant = {name: text for name, text in self.constant.items() if name not in self.varied}
        self.proof.add(row)

    def _state(self, row: Row, column: str, agent: str | None, value: object) -> None:
        first, number = self.stated.setdefault((column, agent), (value, row.number))
        if first != value:
            whose = f'run "{self.name}"' if agent is None else f'agent "{agent}"'
            cause = f'{whose} has {column} "{value}", but "{first}" in row {number}. {_SEPARATE}'
            raise self.fault(row.number, cause)

    def setting(self, column: str, agent: str | None = None) -> Any:
        return self.stated.get((column, agent), (None, 0))[0]

    def numbered(self) -> bool:
        return all(re.fullmatch(r"-?\d{1,18}", agent) for agent in self.voices)

    def values(self, column: str, *agents: str) -> set[Any]:
        """What a column of the voice holds for some agents, or else for all."""
        return {
            voice[_VOICE.index(column)] for agent in agents or self.voices for voice in self.voices[agent]
        }

    def _votes(self, agent: str) -> set[bool]:
        return {may_vote(role, ballot) for *_, role, ballot in self.voices[agent]}

    def debaters(self) -> set[str]:
        return {agent for agent in self.voices if any(self._votes(agent))}

    def has_steps(self) -> bool:
        """Whether column `step` orders a seat's turns in a round. It may be a checkpoint's number instead."""
        return "step" in self.varied and any(
            len({(row.agent, row.round) for row in rows}) < len(rows) for rows in self.rows
        )

    def irregular(self) -> bool:
        """Steps aside, whether a problem ends early or a turn is no ballot."""
        ballots = all(all(self._votes(agent)) for agent in self.voices)
        return not ballots or min(self.ends.values()) < self.last_round

    def agents(self) -> list[str]:
        """The debaters in speaking order, then the other agents."""
        debaters = self.debaters()
        return sorted(self._speaking_order(), key=lambda agent: agent not in debaters)

    def _speaking_order(self) -> list[str]:
        agents = sorted(self.voices)
        seated = {self.setting("seat", agent): agent for agent in agents}
        by_seat = [seated[seat] for seat in sorted(seated.keys() - {None})]
        if self.numbered():
            agents.sort(key=int)
            if by_seat and by_seat != agents:
                self.source.notes.warn(
                    'numbered agents sit in numeric order, so "seat" is left out for {n run}.'
                )
            return agents
        for agent in agents if by_seat else ():
            seat = self.setting("seat", agent)
            if seat is None:
                raise MadError(
                    f'{self.source.path}: agent "{agent}" has no seat, though others do. Give it one.'
                )
            if seated[seat] != agent:
                cause = f'agents "{agent}" and "{seated[seat]}" both have seat {seat}. Give each its own.'
                raise self.fault(self.stated["seat", agent][1], cause)
        return by_seat or agents

    def seat(self, agent: str) -> Seat:
        models = self.values("model", agent) - {None}
        varies = "the model varies between the turns of {n seat}, so only the turns name it."
        self.source.notes.warn(varies, len(models) > 1)
        persona, temperature, role = (only(self.values(column, agent)) for column in _VOICE[1:4])
        return Seat(model=only(models), persona=persona, temperature=temperature, role=role or DEBATER)

    def meta_columns(self, ignore: Iterable[str] = ()) -> set[str]:
        """The columns that vary within the run, but within no problem."""
        meta = self.varied.difference(ignore)
        for first, *rows in self.rows if meta else ():
            meta.difference_update(
                name for row in rows for name, _ in row.others.items() ^ first.others.items()
            )
            if not meta:
                break
        return meta

    def may_tag(self, name: str) -> bool:
        return name.lower() not in self.source.reserved and "=" not in name and "," not in name


@lru_cache(maxsize=64)
def may_vote(role: str | None, ballot: bool | None) -> bool:
    return casts_ballot(role or DEBATER) if ballot is None else ballot
