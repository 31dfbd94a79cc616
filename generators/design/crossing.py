"""A study's arms, crossed with their factors: a design per run, with its controls and solo baselines."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from mad_store.generators import tasks
from mad_store.generators.design import designs
from mad_store.generators.design.designs import Design, TaskSpec, matched_control, short
from mad_store.generators.design.lineups import Lineups
from mad_store.generators.design.studies import Arm, Study, Task, as_text, levels
from mad_store.generators.protocols.catalogue import SOLO, protocol_named, takes, with_options
from mad_store.generators.protocols.definition import Protocol
from mad_store.generators.protocols.methods import PROTOCOLS
from mad_store.generators.protocols.prompts import require_known, templates_for
from mad_store.schemas.errors import MadError, located
from mad_store.schemas.functions import several
from mad_store.schemas.run_options import OF_PROTOCOL, RunOptions

MAX_RUNS = 100_000


class _Variant(NamedTuple):
    """A protocol with one choice of the options that an arm lists."""

    protocol: Protocol
    judge: str | None
    tags: dict[str, str]
    mark: str


# Factors that show in a run's name when the file lists values for them, each with its prefix there.
_MARKS = {"limit": "n", "context": "w", "max_tokens": "cap", "temperature": "t"}
_FACTORS = ("tasks", "agents", "rounds", "seeds", "problem_seeds", *_MARKS)


def design_study(path: Path, study: Study, flags: RunOptions, lineups: Lineups) -> list[Design]:
    found: dict[str, Design] = {}
    solos: dict[str, Design] = {}
    study = replace(study, tags=study.tags | flags.tags)
    controlled = False
    arms = {name: _with_defaults(name, own, study, flags) for name, own in study.arms.items()}
    protocols = {name: _protocols(path, name, arm) for name, arm in arms.items()}
    _require_effect(path, study, [one for own in protocols.values() for one in own])
    for name, arm in arms.items():
        controls = [] if arm.control == "none" else several(arm.control)
        variants = (one for own in protocols[name] for one in _variants(own, arm, study.arms[name]))
        cells = (cell for one in variants for cell in _cross(path, study, name, arm, one, lineups))
        with located(f"{path}, arms.{name}"):
            for design, task, marks in cells:
                _add(found, design)
                for place, control in enumerate(controls):
                    # The study's first control is plain `control`, so that `arm=control` has one run a cell.
                    tag = "-".join([name] * controlled + ["control"] + [control] * (place > 0))
                    _add(found, matched_control(design, control, f"{design.name}-{control}-control", tag))
                for solo in _solos(design, study, task, marks) if arm.solo else ():
                    _add_solo(solos, solo)
        controlled = controlled or bool(controls)
    # An arm of the user's own may be the very baseline.
    return [*found.values(), *(solo for name, solo in solos.items() if name not in found)]


def _with_defaults(name: str, arm: Arm, study: Study, flags: RunOptions) -> Arm:
    inherited = {key: getattr(study, key) for key, value in asdict(arm).items() if value is None}
    # "debate" and "adversary" are also plain words for an arm, so most names yield to the study's protocol.
    if not arm.protocol and name in (("sequential", "sample", "solo") if study.protocol else PROTOCOLS):
        inherited["protocol"] = name
    if arm.models or arm.teams:
        inherited |= {"models": arm.models, "teams": arm.teams}
    if flags.limit:
        inherited["limit"] = flags.limit
    return replace(arm, **inherited, tags=study.tags | arm.tags)


def beside(path: Path, spec: str) -> str:
    """A function's file is found from the study's."""
    own = re.match(r"([^(]+?\.py)(:.*)", spec, re.DOTALL)
    return f"{path.parent / Path(own[1]).expanduser()}{own[2]}" if own else spec


def _protocols(path: Path, name: str, arm: Arm) -> list[Protocol]:
    with located(f"{path}, arms.{name}"):
        if not arm.protocol:
            raise MadError(
                f"the key protocol is missing. Use one of: {', '.join(PROTOCOLS)}; or FILE.py:FUNCTION."
            )
        return [protocol_named(beside(path, spec)) for spec in levels(arm.protocol)]


def _require_effect(path: Path, study: Study, protocols: Sequence[Protocol]) -> None:
    """An option at the top of the file goes to the protocols that take it, so one of them must."""
    for key in OF_PROTOCOL:
        if getattr(study, key) is not None and not any(takes(protocol, key) for protocol in protocols):
            raise MadError(f"{path}, key {key}: no arm's protocol has that option. Remove it.")
    for owner in (study, *study.arms.values(), *study.task.values()):
        with located(path):
            require_known(owner.templates, protocols)


def _variants(protocol: Protocol, arm: Arm, own: Arm) -> Iterator[_Variant]:
    """An option shows in a run's name unless it is at its default, and in its tags if it is stated."""
    stated = {
        key: levels(getattr(arm, key))
        for key in OF_PROTOCOL
        if getattr(own, key) is not None
        or (getattr(arm, key) is not None and takes(protocol, key) and key not in protocol.options)
    }
    judges = own.judge if protocol.name in ("sample", "solo") else arm.judge
    for judge, *values in product(levels(judges), *stated.values()):
        options = {key: None if value == "none" else value for key, value in zip(stated, values, strict=True)}
        chosen = with_options(protocol, options, judged=judge not in (None, "none"))
        tags = designs.option_tags({**chosen.options, **options})
        tags |= {"judge": designs.model_label(judge)} if judge else {}
        name, *words = designs.protocol_words(chosen)
        if isinstance(arm.protocol, list):
            words, tags = [name, *words], tags | {"method": name}
        if chosen.judged:
            words.append(f"judge:{tags.get('judge')}")
        yield _Variant(chosen, judge if chosen.judged else None, tags, "".join(f"-{word}" for word in words))


def _cross(
    path: Path, study: Study, name: str, arm: Arm, variant: _Variant, lineups: Lineups
) -> Iterator[tuple[Design, str, str]]:
    """Each design, with the parts of its name that its solo baselines share: the task and the marks."""
    if not arm.tasks:
        raise MadError('the key tasks is missing. Write, for example, tasks = ["gsm8k"].')
    protocol, own = variant.protocol, study.arms[name]
    rounds = 1 if protocol.name == "sample" and own.rounds is None else arm.rounds
    agents = 1 if protocol.name == "solo" and own.agents is None else arm.agents
    if protocol.defaults.fixed and (own.agents is None or isinstance(arm.protocol, list)):
        agents = None
    factors = asdict(arm) | {"rounds": rounds, "agents": agents}
    heard = protocol.judged or protocol.name not in ("sample", "solo")
    settings = {"share_reasoning": "true"} if arm.share_reasoning and heard else {}
    for values in product(*(levels(factors[key]) for key in _FACTORS)):
        cell: dict[str, Any] = dict(zip(_FACTORS, values, strict=True))
        task, task_name, task_templates = _task(path, study, cell["tasks"])
        templates = study.templates | task_templates | own.templates
        templates_for(protocol, templates)
        judge = None
        if variant.judge:
            judge = designs.aside(lineups.member(variant.judge, own, cell), cell["temperature"])
        marks = "".join(f"-{_MARKS[key]}{cell[key]}" for key in _MARKS if isinstance(factors[key], list))
        for lineup in lineups.of(arm, own, protocol, cell):
            design = Design(
                protocol=protocol,
                roster=lineup.roster,
                further=lineup.further,
                judge=judge,
                agents=lineup.agents,
                rounds=cell["rounds"] or protocol.defaults.rounds,
                task=task,
                limit=cell["limit"],
                seed=cell["seeds"] or designs.SEED,
                problem_seed=designs.PROBLEM_SEED if cell["problem_seeds"] is None else cell["problem_seeds"],
                top_p=arm.top_p or 1.0,
                templates=templates,
                settings=settings,
            )
            tags = {"study": study.name, "arm": name} | designs.shape_tags(design)
            tags |= lineup.tags | variant.tags | as_text(arm.tags)
            run = _run_name(study, name, task_name, lineup.name, design, variant.mark + marks)
            yield replace(design, name=run, tags=tags), task_name, marks


def _run_name(study: Study, arm: str, task: str, lineup: str, design: Design, marks: str) -> str:
    """It does not depend on the study's other runs, so adding some leaves the stored ones in use."""
    marks += f"-s{design.seed}" * (design.seed != designs.SEED)
    marks += f"-p{design.problem_seed}" * (design.problem_seed != designs.PROBLEM_SEED)
    return f"{short(study.name)}-{short(arm)}-{short(task)}-{lineup}-{design.agents}x{design.rounds}{marks}"


def _task(path: Path, study: Study, alias: str) -> tuple[TaskSpec, str, dict[str, str]]:
    table: Task = study.task.get(alias) or Task(name=alias)
    builtin = tasks.task_named(table.name)
    spec = TaskSpec(
        source=builtin or str(path.parent.absolute() / Path(table.name).expanduser()),
        label=alias if alias in study.task else None,
        settings=designs.task_settings(table.difficulty, table.kind and beside(path, table.kind)),
    )
    return spec, spec.label or builtin or "-".join(Path(alias).with_suffix("").parts[-2:]), table.templates


def _solos(design: Design, study: Study, task: str, marks: str) -> Iterator[Design]:
    """A run per side. Each model also runs without a persona, since strength is measured that way."""
    seed = levels(study.seeds)[0] or designs.SEED  # One baseline serves every seed.
    for member in design.roster:
        for persona in dict.fromkeys((member.persona, None)):
            side = replace(member, persona=persona, temperature=1.0 if design.spread else member.temperature)
            solo = replace(designs.one_round(design, SOLO, (side,), 1), seed=seed, settings={})
            lineup = f"{side.label}-{short(persona.name)}" if persona else side.label
            tags = {"study": study.name, "arm": "solo", "lineup": side.label} | designs.shape_tags(solo)
            tags |= {"personas": short(persona.name) if persona else "none"} | as_text(study.tags)
            yield replace(solo, name=_run_name(study, "solo", task, lineup, solo, marks), tags=tags)


def _add(found: dict[str, Design], design: Design) -> None:
    if found.setdefault(design.name, design) is not design:
        raise MadError(
            f'two runs would be called "{design.name}". Remove the repeat, or give each team a name '
            "and each model an alias in the [model] table."
        )
    if len(found) > MAX_RUNS:
        raise MadError(f"the study has more runs than the limit of {MAX_RUNS:,}. Split it into several.")


def _add_solo(solos: dict[str, Design], solo: Design) -> None:
    """Arms share their solo runs, as influence needs exactly one for a side."""

    def shaping(design: Design) -> Design:
        return replace(design, limit=None, templates=templates_for(SOLO, design.templates))

    known = solos.setdefault(solo.name, solo)
    if len(names := {one.roster[0].spec.name for one in (known, solo)}) > 1:
        raise MadError(
            f'the solo runs of {" and ".join(sorted(names))} would both be called "{solo.name}". '
            "Give each model an alias in the [model] table."
        )
    if known != solo and shaping(known) != shaping(solo):
        raise MadError(
            f'its solo run "{solo.name}" and an earlier one differ in cap, window, sampling or prompts. '
            "Drop solo = true here, and write a solo arm with this arm's settings."
        )
    if known.limit and (solo.limit is None or solo.limit > known.limit):
        solos[solo.name] = solo
