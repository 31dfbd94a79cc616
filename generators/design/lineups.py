"""Who sits where in a study's arm: its teams, crossed with orders and personas."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from mad_store.generators import personas
from mad_store.generators.design import designs
from mad_store.generators.design.designs import Member, Persona, short
from mad_store.generators.design.kinship import Tagged, ran_personas_at_1
from mad_store.generators.design.studies import Arm, Model, Personas, Study, Team, as_text, levels, teams_of
from mad_store.generators.engines.base import ModelSpec
from mad_store.generators.personas.pool import POOLS
from mad_store.generators.protocols.definition import Protocol
from mad_store.generators.seeds import draw_seed
from mad_store.schemas.errors import MadError
from mad_store.schemas.run_options import RunOptions

_CHOOSERS = {"maxdet": 1, "maxmin": 1, "ladder": 11}
"""The ways to choose personas, and how many teams each gives."""


class Lineup(NamedTuple):
    name: str
    tags: dict[str, str]
    roster: tuple[Member, ...]
    agents: int
    further: tuple[Member, ...]


class _Cast(NamedTuple):
    """The personas of one run."""

    name: str
    tags: dict[str, str]
    personas: Sequence[Persona | None]


class Lineups:
    """`stored` holds the study's runs so far, with their tags. With `embed` off no weights are loaded."""

    def __init__(
        self, folder: Path, study: Study, flags: RunOptions, stored: Sequence[Tagged], *, embed: bool
    ) -> None:
        self._folder, self._study, self._flags, self._embed = folder, study, flags, embed
        self._personas: dict[str, Persona | None] = {}
        self._chosen: dict[tuple[object, ...], _Cast] = {}
        self._personas_at_1 = any(ran_personas_at_1(run) for run, _ in stored)
        # Float noise in another machine's embeddings could change a team, so a stored one stands.
        for run, tags in stored:
            if {"chosen_from", "personas"} <= tags.keys() and tags.get("size") == str(run.agents):
                team = [Persona(seat.persona or "", seat.persona_prompt or "") for seat in run.seats]
                own = {
                    key: tags[key] for key in ("personas", "chosen_from", "rung", "log_det") if key in tags
                }
                rung = tags.get("rung", "0") if tags["personas"] == "ladder" else "0"
                key = (run.seats[0].model, run.agents, tags["personas"], tags["chosen_from"], int(rung))
                self._chosen[key] = _Cast(_chosen_name(tags["personas"], int(rung)), own, team)

    def of(self, arm: Arm, own: Arm, protocol: Protocol, cell: Mapping[str, Any]) -> Iterator[Lineup]:
        if not (teams := teams_of(arm)):
            raise MadError(
                'the key models or teams is missing. Write, for example, models = ["Qwen/Qwen3-8B"].'
            )
        ordered = [*teams, *(() if own.orders else teams_of(self._study))]
        if arm.orders and not any(team.roles for team in ordered):
            raise MadError('orders needs teams with roles, such as { roles = { W = "small", S = "large" } }.')
        for team in teams:
            for roles, aliases, order in _seatings(team, arm):
                members = [self.member(alias, own, cell) for alias in aliases]
                roster = [self.member(alias, own, cell) for alias in team.roles.values()] or members
                lineup = short(team.name) if team.name else "+".join(member.label for member in roster)
                tags = {"lineup": lineup}
                if len(members) > 1:
                    tags["order"] = order or "-".join(member.label for member in members)
                for condition in [team.personas] if team.personas else levels(arm.personas or "none"):
                    per_seat = len(condition) if isinstance(condition, list) else 0
                    agents = designs.team_size(protocol, cell["agents"], len(members), per_seat)
                    for cast in self._casts(condition, arm, roles, aliases, agents):
                        usual = 1.0 if self._personas_at_1 and any(cast.personas) else None
                        temperature = usual if cell["temperature"] is None else cell["temperature"]
                        yield Lineup(
                            "-".join(filter(None, (lineup, short(order) if order else "", cast.name))),
                            tags | cast.tags | as_text(team.tags),
                            designs.seat_team(protocol, members, cast.personas, agents, temperature),
                            agents,
                            tuple(designs.aside(one, cell["temperature"]) for one in members[agents:]),
                        )

    def _model(self, alias: str) -> Model:
        return self._study.model.get(alias) or Model(name=alias)

    def member(self, alias: str, own: Arm, cell: Mapping[str, Any]) -> Member:
        """An arm's own window and cap come before the model's, and those before the study's."""
        model, flags = self._model(alias), self._flags
        context, cap = (
            cell[key] if getattr(own, key) else getattr(model, key) or cell[key]
            for key in ("context", "max_tokens")
        )
        spec = ModelSpec(
            **{key: value for key, value in asdict(model).items() if key in ModelSpec.__struct_fields__}
        )
        if not (spec.engine or spec.base_url):
            url = flags.base_url[0] if flags.base_url else None
            spec = replace(spec, base_url=url, engine=flags.engine or (None if url else self._study.engine))
        shared = {} if spec.base_url else self._study.engine_options
        options = shared | flags.engine_options | spec.engine_options
        # A key goes only where it was meant to: the flag's key to the flag's server.
        key = spec.api_key_env or (flags.api_key_env if not (model.base_url and flags.base_url) else None)
        spec = replace(spec, context=context, api_key_env=key, engine_options=options)
        named = alias if alias != spec.name else None
        return Member(label=designs.model_label(alias), spec=spec, alias=named, max_tokens=cap)

    def _persona(self, text: str) -> Persona | None:
        if text not in self._personas:
            self._personas[text] = designs.persona_named(text, self._study.persona)
        return self._personas[text]

    def _casts(
        self, condition: Personas, arm: Arm, roles: Sequence[str], aliases: Sequence[str], agents: int
    ) -> list[_Cast]:
        if isinstance(condition, str) and condition in _CHOOSERS:
            if len(set(aliases)) > 1:
                raise MadError(
                    f'personas = "{condition}" chooses in one model\'s space, but a team is mixed.'
                )
            return self._choose(condition, self._model(aliases[0]), agents, arm.pool or "extreme")
        if isinstance(condition, dict):
            if unknown := condition.keys() - set(roles):
                raise MadError(f'personas names "{min(unknown)}", but the seats are {", ".join(roles)}.')
            cast = [self._persona(condition.get(role, "none")) for role in roles]
            name = "+".join(f"{short(role)}:{_name(self._persona(text))}" for role, text in condition.items())
        else:
            cast = [self._persona(text) for text in levels(condition)]
            name = "+".join(map(_name, cast))
        return [_Cast(name, {"personas": name}, cast) if any(cast) else _Cast("", {"personas": "none"}, [])]

    def _choose(self, how: str, model: Model, size: int, pool: str) -> list[_Cast]:
        source = pool if pool in POOLS else self._folder / Path(pool).expanduser()
        candidates = personas.load_pool(source)
        # A changed pool or embedder must give a new choice, which is then checked against the stored runs.
        origin = f"{short(Path(pool).stem)}-{draw_seed(candidates, model.embedder) % 16**4:04x}"
        keys = [(model.name, size, how, origin, rung) for rung in range(_CHOOSERS[how])]
        if self._embed and not all(key in self._chosen for key in keys):
            teams = personas.choose(
                model.name, size, how=how, pool=source, embedder=model.embedder, revision=model.revision
            )
            for rung, (key, team) in enumerate(zip(keys, teams, strict=True)):
                cast = [Persona(member.name, member.prompt) for member in team.members]
                tags = {"personas": how, "chosen_from": origin} | team.tags
                self._chosen.setdefault(key, _Cast(_chosen_name(how, rung), tags, cast))
        return [self._chosen.get(key) or _stand_in(how, rung, size) for rung, key in enumerate(keys)]


def _seatings(team: Team, arm: Arm) -> Iterator[tuple[list[str], list[str], str | None]]:
    """Each seat's role and model, and the order that gave them."""
    if bool(team.seats) == bool(team.roles):
        raise MadError("each entry of teams needs either seats or roles.")
    if team.seats:
        yield team.seats, team.seats, None
        return
    if not arm.orders:
        raise MadError(f'a team with roles needs the key orders, such as ["{"-".join(team.roles)}"].')
    for order in levels(arm.orders):
        roles = order.split("-")
        if unknown := set(roles) - team.roles.keys():
            raise MadError(
                f'orders has "{min(unknown)}" in "{order}", but a team\'s roles are {", ".join(team.roles)}.'
            )
        yield roles, [team.roles[role] for role in roles], order


def _name(persona: Persona | None) -> str:
    return short(persona.name) if persona else "none"


def _chosen_name(how: str, rung: int) -> str:
    return f"rung{rung}" if how == "ladder" else how


def _stand_in(how: str, rung: int, size: int) -> _Cast:
    name = _chosen_name(how, rung)
    return _Cast(name, {"personas": how}, [Persona(f"{name}.{seat}", name) for seat in range(size)])
