"""The study file: its keys, and reading it with errors that name the key at fault."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct

from mad_store.generators.design.designs import checked
from mad_store.generators.engines.base import ModelSpec
from mad_store.generators.inputs import files
from mad_store.generators.protocols.prompts import unfilled
from mad_store.schemas.errors import MadError, near
from mad_store.schemas.functions import several
from mad_store.schemas.run_options import Agents, Control, Count, Name, Rounds, Seed, Temperature, TopP

logger = logging.getLogger(__name__)

T = TypeVar("T")
Some = Annotated[list[T], Meta(min_length=1)]
Tags = dict[str, str | int | float | bool]

Personas = str | Some[str] | dict[str, str]
"""One condition: a persona for all seats, one per seat, or one for each of some roles."""


class Team(Struct, kw_only=True, forbid_unknown_fields=True):
    seats: Some[Name] | None = None
    roles: dict[str, Name] = {}
    name: Name | None = None
    personas: Some[str] | None = None
    tags: Tags = {}


class Model(ModelSpec, frozen=True, kw_only=True, forbid_unknown_fields=True):
    context: Count | None = None
    max_tokens: Count | None = None
    embedder: Name | None = None


class Task(Struct, kw_only=True, forbid_unknown_fields=True):
    name: Name
    difficulty: str | None = None
    kind: Name | None = None
    templates: dict[str, str] = {}


class Arm(Struct, kw_only=True, forbid_unknown_fields=True):
    """A key that an arm leaves out takes the study's value. Lists are crossed."""

    protocol: Name | Some[Name] | None = None
    topology: Name | Some[Name] | None = None
    memory: Count | Literal["none"] | Some[Count | Literal["none"]] | None = None
    until: Name | Some[Name] | None = None
    anonymous: bool | Some[bool] | None = None
    judge: Name | Some[Name] | None = None
    tasks: Name | Some[Name] | None = None
    models: Name | Some[Name] | None = None
    teams: Some[Some[Name] | Team] | None = None
    orders: Name | Some[Name] | None = None
    personas: str | Some[Personas] | None = None
    agents: Agents | Some[Agents] | None = None
    rounds: Rounds | Some[Rounds] | None = None
    seeds: Seed | Some[Seed] | None = None
    problem_seeds: Seed | Some[Seed] | None = None
    limit: Count | Some[Count] | None = None
    context: Count | Some[Count] | None = None
    max_tokens: Count | Some[Count] | None = None
    temperature: Temperature | Some[Temperature] | None = None
    top_p: TopP | None = None
    pool: Name | None = None
    share_reasoning: bool | None = None
    control: Literal["uniform", "spread", "none"] | Some[Control] | None = None
    solo: bool | None = None
    templates: dict[str, str] = {}
    tags: Tags = {}


BySeat = Name | dict[str, Name]


class ForkArm(Struct, kw_only=True, forbid_unknown_fields=True, rename={"from_": "from"}):
    """An arm that forks each run of earlier arms. Lists of changes are crossed."""

    fork: Name | Some[Name]
    edit: Name | Some[Name] | None = None
    plant: BySeat | Some[BySeat] | None = None
    from_: Name | Some[Name] | None = None
    seat: BySeat | Some[BySeat] | None = None
    mute: int | Some[int | Some[int]] | None = None
    judge: Name | Some[Name] | None = None
    from_round: Rounds | Some[Rounds] | None = None
    templates: dict[str, str] = {}
    where: Name | None = None
    repeats: int = 1
    seed: Seed | None = None
    tags: Tags = {}


class Study(Arm, kw_only=True, forbid_unknown_fields=True):
    name: Name
    engine: str | None = None
    engine_options: dict[str, Any] = {}
    model: dict[str, Any] = {}
    task: dict[str, Any] = {}
    persona: dict[str, Name] = {}
    arms: dict[str, Any] = {}
    forks: dict[str, Any] = {}
    """The arms that have the key `fork`, which are taken out of `arms`."""


_WAYS_OUT = {
    "arms": "Write each arm as a table, such as [arms.debate].",
    "base_url": "A URL goes in a [model.ALIAS] table, or after --base-url.",
    "control": 'Use "uniform", "spread", a list of both, or "none".',
    "memory": 'Use a number of rounds, or "none" for no limit.',
    "persona": 'To choose, write personas = […]. [persona] holds lines such as calm = "Stay calm."',
    "teams": 'Write a list of teams, such as [["a", "a", "b"]], or [{ seats = ["a", "b"], name = "duo" }].',
    "temperature": 'Use a number, or "spread".',
}


def read_study(path: Path) -> Study:
    """The study, with each of its tables checked and converted."""

    def convert(values: object, shape: type[T], *place: str) -> T:
        def fault(key: str, cause: str) -> str:
            way_out = _WAYS_OUT.get(key.partition("[")[0], "")
            return f"{path}, key {'.'.join(filter(None, (*place, key)))}: {cause} {way_out}".rstrip()

        return checked(values, shape, fault)

    if not path.is_file():
        raise MadError(f"There is no study file {path}. To name a run, use --name; for a model, --model.")
    raw = files.read_toml(path)
    for table in ("model", "task"):
        if not isinstance(raw.get(table, {}), dict):
            raise MadError(
                f"{path}, key {table}: it holds [{table}.ALIAS] tables. To choose, write {table}s = […]."
            )
    study = convert({"name": path.stem} | raw, Study)
    if study.forks:
        raise MadError(f'{path}, key forks: a fork is an arm, such as [arms.misled], with fork = "debate".')
    for name in [name for name, arm in study.arms.items() if isinstance(arm, dict) and "fork" in arm]:
        study.forks[name] = convert(study.arms.pop(name), ForkArm, "arms", name)
    for table, shape in (("model", Model), ("task", Task), ("arms", Arm)):
        tables = getattr(study, table)
        for alias, values in tables.items():
            if shape is not Arm:  # Its name defaults to its alias, and may stand for the whole table.
                values = {"name": alias} | values if isinstance(values, dict) else {"name": values}
            tables[alias] = convert(values, shape, table, alias)
    if not study.arms:
        raise MadError(f'{path} has no arms. Add a table such as [arms.debate], with protocol = "debate".')
    _check_for_slips(path, study)
    return study


def levels(value: Any) -> list[Any]:
    """The values of a key that is crossed. One that is left out has the one value None."""
    return value if isinstance(value, list) else [value]


def as_text(tags: Tags) -> dict[str, str]:
    return {key: str(value) for key, value in tags.items()}


def teams_of(arm: Arm) -> list[Team]:
    mixed = (team if isinstance(team, Team) else Team(seats=team) for team in arm.teams or ())
    return [*(Team(seats=[model]) for model in several(arm.models)), *mixed]


def _models_of(arm: ForkArm) -> list[str]:
    seats = (one.values() if isinstance(one, dict) else [one] for one in several(arm.seat))
    return [*several(arm.judge), *(text.rpartition("=")[2].strip() for own in seats for text in own)]


def _check_for_slips(path: Path, study: Study) -> None:
    """What is valid but has no effect is most often a slip of the pen, and would change a study unseen."""
    arms = [study, *study.arms.values()]
    teams = [team for arm in arms for team in teams_of(arm)]
    used = {
        "model": {alias for team in teams for alias in team.seats or team.roles.values()}
        | {alias for arm in arms for alias in several(arm.judge) if alias != "none"}
        | {alias for arm in study.forks.values() for alias in _models_of(arm)},
        "task": {alias for arm in arms for alias in several(arm.tasks)},
    }
    for table, aliases in used.items():
        tables = getattr(study, table)
        for alias in sorted(tables.keys() - aliases):
            if bare := aliases - tables.keys():
                raise MadError(
                    f'{path}: no arm names the {table} "{alias}", so its table would have no effect. '
                    f"The arms name these without a table: {near(alias, bare)}. "
                    "Mend the alias, or remove the table."
                )
            logger.warning('%s: no arm names the %s "%s", so its table has no effect.', path, table, alias)
    for owner in (*arms, *study.task.values()):
        for name, template in owner.templates.items():
            for word in unfilled(name, template):
                logger.warning(
                    '%s: the template "%s" has no {%s}, so that is sent as it is.', path, name, word
                )
