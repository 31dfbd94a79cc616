"""One run, and its control, designed from the options of `mad run`."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from mad_store.generators import tasks
from mad_store.generators.design import designs
from mad_store.generators.design.designs import Design, Member, Persona, TaskSpec
from mad_store.generators.design.kinship import has_protocol, ran_personas_at_1
from mad_store.generators.engines import ENGINES, options
from mad_store.generators.engines.base import ModelSpec
from mad_store.generators.protocols.catalogue import protocol_named, stored_protocol, with_options
from mad_store.generators.protocols.definition import OPTION, Protocol
from mad_store.generators.seeds import draw_seed
from mad_store.schemas import identity
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import JUDGE, RunStarted, Seat
from mad_store.schemas.rosters import repeating_unit
from mad_store.schemas.run_options import OF_PROTOCOL, RunOptions, flag_of

_WITH_STUDY = {"name", "limit", "tags", "engine", "base_url", "api_key_env", "engine_options"}
_REPEATED = {"models", "personas", "base_url", "revision"}


def read_flags(values: Mapping[str, Any], *, study: bool) -> RunOptions:
    given: dict[str, Any] = {
        key: [value] if key in _REPEATED and isinstance(value, str) else value
        for key, value in values.items()
        if value is not None and value is not False and not (isinstance(value, list | dict) and not value)
    }
    if isinstance(given.get("task"), os.PathLike):
        given["task"] = str(Path(given["task"]).absolute())
    if isinstance(given.get("tags"), Mapping):
        given["tags"] = {key: str(value) for key, value in given["tags"].items()}
    flags = designs.checked(given, RunOptions, _fault)
    if study and (others := given.keys() - _WITH_STUDY):
        raise MadError(
            f"{flag_of(min(others))} does not go with a study file. Leave it out, and edit the file."
        )
    for key in ("base_url", "revision"):
        if len(getattr(flags, key)) not in (0, 1, len(_named(flags))):
            raise MadError(
                f"Give {flag_of(key)} once for all models, or once for each --model and for a --judge that "
                f"is none of them. In a study file, a model's own is {key} in its [model.ALIAS] table."
            )
    return flags


def _fault(key: str, cause: str) -> str:
    return f"{flag_of(key.partition('[')[0])}: {cause} See `mad run --help`."


def _named(flags: RunOptions) -> list[str]:
    return [*flags.models, *([flags.judge] if flags.judge and flags.judge not in flags.models else [])]


def design_run(
    flags: RunOptions, base: RunStarted | None, stored: Callable[[list[str]], Iterable[RunStarted]]
) -> list[Design]:
    """`base` is the run to extend, and supplies whatever the flags leave out. `stored` finds runs by name."""
    if flags.personas and flags.temperature is None and not base:
        as_begun = design_run(replace(flags, temperature=1.0), None, stored)
        if any(map(ran_personas_at_1, stored([as_begun[0].name]))):
            return as_begun
    if base:
        flags = _inherit(flags, base)
    if not (flags.task and (flags.models or base)):
        raise MadError(
            "Name a study file, or give --model and --task. For example:\n"
            "  mad run --model HuggingFaceTB/SmolLM2-360M-Instruct --task arithmetic --limit 20"
        )
    protocol = _protocol(flags, base)
    agents = designs.team_size(protocol, flags.agents, len(flags.models), len(flags.personas))
    further, judge = _others(flags, agents, base)
    design = Design(
        protocol=protocol,
        roster=_roster(flags, protocol, agents, base),
        further=further,
        judge=judge,
        agents=agents,
        rounds=flags.rounds or protocol.defaults.rounds,
        task=TaskSpec(
            source=flags.task,
            label=base.task if base else None,
            settings=designs.task_settings(flags.difficulty, flags.kind),
        ),
        limit=flags.limit,
        seed=designs.SEED if flags.seed is None else flags.seed,
        problem_seed=designs.PROBLEM_SEED if flags.problem_seed is None else flags.problem_seed,
        top_p=flags.top_p or 1.0,
    )
    if base:
        settings = {key: value for key, value in base.settings.items() if key == "share_reasoning"}
        design = replace(design, templates=base.templates, settings=settings)
    name = _default_name(design) if flags.name is None else flags.name
    tags = designs.option_tags(protocol.options)
    if judge and protocol.judged:
        tags["judge"] = judge.label
    if not flags.control:
        return [replace(design, name=name, tags=tags | flags.tags)]
    tags |= {"arm": protocol.name.rpartition(":")[2]} | designs.shape_tags(design) | flags.tags
    design = replace(design, name=name, tags=tags)
    return [design, designs.matched_control(design, flags.control, f"{name}-control", "control")]


def _protocol(flags: RunOptions, base: RunStarted | None) -> Protocol:
    stated = {key: value for key in OF_PROTOCOL if (value := getattr(flags, key)) is not None}
    given = {key: None if value == "none" else value for key, value in stated.items()}
    if base:
        protocol = stored_protocol(base, flags.protocol)
    else:
        protocol = protocol_named(flags.protocol or ("solo" if flags.agents == 1 and not given else "debate"))
    return with_options(protocol, given, judged=flags.judge is not None)


def _others(
    flags: RunOptions, agents: int, base: RunStarted | None
) -> tuple[tuple[Member, ...], Member | None]:
    """The members beyond the debaters, and the judge."""
    further = [member_of(flags, model, place) for place, model in enumerate(flags.models)][agents:]
    judge = member_of(flags, flags.judge, _named(flags).index(flags.judge)) if flags.judge else None
    if not base:
        further = [designs.aside(member, flags.temperature) for member in further]
        return tuple(further), judge and designs.aside(judge, flags.temperature)
    seats = [seat for seat in base.seats[base.agents :] if seat.model]
    if last := next((seat for seat in seats if seat.role == JUDGE and OPTION + JUDGE in base.settings), None):
        judge = as_seated(judge or member_of(flags, last.model or "", -1), last)
    seats = [seat for seat in seats if not (last and seat.role == JUDGE)]
    further += [member_of(flags, seat.model or "", 0) for seat in seats[len(further) :]]
    return tuple(map(as_seated, further, seats)), judge


def member_of(flags: RunOptions, model: str, place: int) -> Member:
    spec = ModelSpec(
        name=model,
        engine=flags.engine,
        base_url=flags.base_url[place % len(flags.base_url)] if flags.base_url else None,
        api_key_env=flags.api_key_env,
        context=flags.context,
        revision=flags.revision[place % len(flags.revision)] if flags.revision else None,
        quantization=flags.quantization,
        template_options=flags.template_options,
        engine_options=flags.engine_options,
    )
    return Member(label=designs.model_label(model), spec=spec, max_tokens=flags.max_tokens)


def _roster(
    flags: RunOptions, protocol: Protocol, agents: int, base: RunStarted | None
) -> tuple[Member, ...]:
    team = [member_of(flags, model, place) for place, model in enumerate(flags.models)]
    given = [designs.persona_named(text, {}) for text in flags.personas]
    if not base:
        return designs.seat_team(protocol, team, given, agents, flags.temperature)
    seats = repeating_unit(base.seats[: base.agents])
    team = team[:agents] or [member_of(flags, seat.model or "", place) for place, seat in enumerate(seats)]
    size = min(agents, math.lcm(len(team), len(seats)))
    seated = tuple(map(as_seated, designs.repeated(team, size), cycle(seats)))
    if flags.temperature is None and not given:
        return seated
    given = given or [member.persona for member in seated]
    roster = designs.seat_team(protocol, seated, given, agents, flags.temperature)
    if flags.temperature is not None:
        return roster
    return tuple(replace(new, temperature=old.temperature) for new, old in zip(roster, cycle(seated)))


def as_seated(member: Member, seat: Seat) -> Member:
    """A member with the stored seat's settings wherever it has none of its own."""
    spec = member.spec
    return replace(
        member,
        spec=replace(
            spec,
            context=spec.context or seat.context,
            revision=spec.revision or (seat.revision if spec.name == seat.model else None),
            quantization=spec.quantization or seat.quantization,
            template_options=spec.template_options or msgspec.json.decode(seat.template_options or "{}"),
            engine_options=options.restored(seat.options) | spec.engine_options,
        ),
        alias=seat.label,
        max_tokens=member.max_tokens or seat.max_tokens,
        persona=Persona(seat.persona, seat.persona_prompt or "") if seat.persona else None,
        temperature=1.0 if seat.temperature is None else seat.temperature,
    )


def _inherit(flags: RunOptions, base: RunStarted) -> RunOptions:
    if base.planned is None or not has_protocol(base):
        raise MadError(f'Run "{base.run}" was not generated by `mad run`, so it cannot be extended.')
    if not (flags.task or tasks.task_named(base.task or "")):
        raise MadError(f'Run "{base.run}" does not say where its problems came from. Give --task again.')
    inherited = {
        **{key: getattr(base, key) for key in ("task", "agents", "rounds", "seed", "problem_seed")},
        "limit": base.planned,
        "difficulty": base.settings.get("difficulty"),
        "kind": base.settings.get("kind"),
        "top_p": base.seats[0].top_p,
        "engine": base.engine if base.engine in ENGINES and not flags.base_url else None,
    }
    return replace(flags, **{key: value for key, value in inherited.items() if getattr(flags, key) is None})


def _default_name(design: Design) -> str:
    """Readable, and ending in a mark of the other settings: the same command finds the same run."""
    task = design.task.label or tasks.task_named(design.task.source) or Path(design.task.source).stem
    models = "+".join(dict.fromkeys(member.label for member in design.roster))
    reach: dict[str, Any] = {"engine": None, "base_url": None, "api_key_env": None, "engine_options": {}}
    roster = tuple(replace(member, spec=replace(member.spec, **reach)) for member in design.roster)
    protocol, others = design.protocol, [one for one in (*design.further, design.judge) if one]
    settings = replace(
        design,
        protocol=protocol.name,
        roster=roster,
        task=replace(design.task, source=task),
        settings=design.settings | protocol.settings,
    )
    mark = draw_seed(identity.named(settings), *(member.spec.name for member in others)) % 16**6
    words = "-".join([*designs.protocol_words(protocol), *["judged"] * protocol.judged])
    return f"{designs.short(task)}-{words}-{design.agents}x{design.rounds}-{models}-{mark:06x}"
