"""Running debates and studies."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from mad_store.analysis.voting.rules import RULES
from mad_store.db.handle import Handle
from mad_store.generators.design.crossing import design_study
from mad_store.generators.design.flags import design_run, read_flags
from mad_store.generators.design.lineups import Lineups
from mad_store.generators.design.planning import Planner
from mad_store.generators.design.plans import Plan
from mad_store.generators.design.studies import read_study
from mad_store.generators.protocols.definition import DIGEST
from mad_store.generators.running.generation import Generation
from mad_store.generators.running.scheduler import Progress, Scheduler
from mad_store.log import admission
from mad_store.schemas.columns import RUN_COLUMNS
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import RunStarted
from mad_store.schemas.functions import resolve
from mad_store.schemas.run_options import RunOptions, check_shard

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.generators.design.designs import Design
    from mad_store.generators.design.kinship import Tagged
    from mad_store.ops.study_forks import StudyForks

logger = logging.getLogger(__name__)

_RUN = {"run": "string", "arm": "string", "protocol": "string"}
_SIZES = dict.fromkeys(("agents", "rounds", "problems", "turns"), "int64")
_PLANNED = dict.fromkeys(
    ("generate", "shared", "scripted", "edited", "stored", "window_needed", "window"), "int64"
) | {"fits": "boolean"}
_FINAL = dict.fromkeys(("generated", "shared", "scripted", "edited", "stored", "failed"), "int64")


def run(
    handle: Handle,
    study: str | os.PathLike[str] | None,
    *,
    dry_run: bool,
    shard: tuple[int, int],
    ray: str | None,
    progress: Progress | None,
    **options: Any,
) -> Table:
    flags = read_flags(options, study=study is not None)
    check_shard(shard)
    if study is None:
        (designs, earlier), forks_of = _design_run(handle, flags), None
    else:
        designs, earlier, forks_of = _design_study(handle, Path(study), flags, dry_run)
    designs = _with_allowed_tags(designs)
    for rule in {design.protocol.defaults.rule for design in designs} - {None}:
        _require_built_in(rule)
    stored = handle.events("runs", [design.name for design in designs])
    planner = Planner(stored, earlier, lambda run: handle.events("problems", [run]))
    plans = planner.plan(designs)
    if flags.extend is not None:
        _require_nested(handle, earlier[0][0], plans[0])
        plans[0] = replace(plans[0], donors=[earlier[0][0]])
    made = partial(generate, handle, dry_run=dry_run, shard=shard, ray=ray, progress=progress)
    forks = forks_of(plans) if forks_of else None
    table = made(plans, planner)
    if not forks:
        return table
    rows = [row for each in (table, *forks.run(handle, made)) for row in handle.rows(each)]
    return handle.table(rows, _RUN | _SIZES | (_PLANNED if dry_run else _FINAL))


def generate(
    handle: Handle,
    plans: Sequence[Plan],
    planner: Planner,
    *,
    dry_run: bool,
    shard: tuple[int, int],
    ray: str | None,
    progress: Progress | None,
) -> Table:
    """Nothing is written until every run is checked and the first engine is up."""
    names = [plan.start.run for plan in plans]
    starts = [event for plan in plans for event in plan.events()]
    admission.check_starts(handle.log.snapshot(), list(admission.stamped(starts)))

    def counts() -> Mapping[str, int]:
        return _turns_in_shard(handle, {*names, *(run.run for plan in plans for run in plan.donors)}, *shard)

    def ended() -> set[tuple[str, str]]:
        irregular = [plan.start.run for plan in plans if plan.start.irregular]
        return {(ending.run, ending.problem) for ending in handle.events("endings", irregular)}

    def survey() -> Generation:
        return Generation(plans, lambda runs: handle.events("turns", runs), counts(), ended(), shard)

    work = survey()
    if dry_run:
        return handle.table(work.planned_rows(), _RUN | _SIZES | _PLANNED)
    with Scheduler(planner.models, ray=ray) as scheduler:
        if model := work.first_model:
            scheduler.open(model)
        with handle.writer(starts, names, shard=shard) as writer:
            del starts
            if not work.is_current(counts(), ended()):  # Another writer was at work until now.
                work = survey()
            scheduler.run(work.sources(writer.append, progress or (lambda *_: None)))
    rows = work.final_rows()
    if work.overflowed or work.truncated:
        logger.warning(
            "Of %s new turns, %s overflowed the window (--context) and %s were cut by the cap "
            "(--max-tokens) or a filter. `mad audit` shows what that did to the votes.",
            *(f"{n:,}" for n in (sum(row["generated"] for row in rows), work.overflowed, work.truncated)),
        )
    if work.failures:
        logger.warning(
            "%s turns are missing. The commonest cause: %s\n"
            "Mend that, then run the same again to generate them.",
            f"{sum(row['failed'] for row in rows):,}",
            work.failures.most_common(1)[0][0],
        )
    if work.error:
        raise MadError(
            f"{work.error}\nEvery turn so far is stored. Mend the protocol, then run the same again to go on."
        ) from work.error.__cause__
    return handle.table(rows, _RUN | _SIZES | _FINAL)


def _turns_in_shard(handle: Handle, runs: set[str], index: int, count: int) -> Mapping[str, int]:
    stored = handle.counts("turns")
    if count == 1 or not (begun := runs & stored.keys()):
        return stored
    scope = handle.scope(list(begun))
    mine = scope.problems.filter(scope.problems.position % count == index)
    turns = scope.turns.semi_join(mine, ["run", "problem"])
    return {row["run"]: row["turns"] for row in handle.rows(turns.group_by("run").agg(turns=turns.count()))}


def _design_run(handle: Handle, flags: RunOptions) -> tuple[list[Design], list[Tagged]]:
    """The designs; and the run that they extend, followed by its control if it has one."""
    stored = partial(handle.events, "runs")
    if flags.extend is None:
        return design_run(flags, None, stored), []
    runs = handle.rows(handle.scope(flags.extend).runs.select("run", "status"))
    if len(runs) > 1:
        raise MadError(f'--extend takes one run, but "{flags.extend}" selects {len(runs)}. Give its name.')
    base = next(handle.events("runs", [runs[0]["run"]]))
    if base.parent:
        raise MadError(f'Run "{base.run}" is a fork. Extend "{base.parent}", and fork the longer run.')
    designs = design_run(flags, base, stored)
    if runs[0]["status"] != "complete":
        raise MadError(f'Run "{base.run}" is partial. Finish it first, by running its own command again.')
    control = {f"{base.run}-control"}.intersection(handle.scope().names)
    earlier: list[Tagged] = [(run, {}) for run in (base, *stored(control))]
    return designs, earlier


def _design_study(
    handle: Handle, path: Path, flags: RunOptions, dry_run: bool
) -> tuple[list[Design], list[Tagged], Callable[[Sequence[Plan]], StudyForks] | None]:
    """The designs, the runs that the study has stored so far, and what adds its forks to their plans."""
    study = read_study(path)
    study.name = flags.name or study.name
    tags = {}
    if handle.counts("runs"):
        runs = handle.scope().runs
        mine = runs.filter(runs.tags["study"] == study.name).select("run", "tags")
        tags = {row["run"]: dict(row["tags"]) for row in handle.rows(mine)}
    earlier: list[Tagged] = [(run, tags[run.run]) for run in handle.events("runs", tags) if not run.parent]
    lineups = Lineups(path.parent, study, flags, earlier, embed=not dry_run)
    forks_of = None
    if study.forks:
        from mad_store.ops.study_forks import StudyForks

        forks_of = partial(StudyForks, path, study, lineups)
    return design_study(path, study, flags, lineups), earlier, forks_of


def _with_allowed_tags(designs: Sequence[Design]) -> list[Design]:
    """A protocol's option may have the name of a column of `runs`, which its tag may not."""
    taken = {key: f"protocol_{key}" for one in designs for key in one.protocol.options if key in RUN_COLUMNS}
    return [replace(one, tags={taken.get(key, key): tag for key, tag in one.tags.items()}) for one in designs]


def _require_built_in(rule: str | None) -> None:
    """A store has to open where no file of the user's is, so a run's default rule is one of ours."""
    if not isinstance(rule, str) or ".py:" in rule:
        raise MadError(
            f"A protocol's rule is one of: {', '.join(RULES)}. Give your own to `mad vote --rule`."
        )
    resolve(rule, RULES, "rule")


def _require_nested(handle: Handle, base: RunStarted, plan: Plan) -> None:
    new = replace(plan.start, run=base.run, rounds=base.rounds, planned=base.planned)
    if new.settings.get(DIGEST) != base.settings.get(DIGEST) and new.protocol == base.protocol:
        raise MadError(
            f'{base.protocol} was edited after run "{base.run}" began, so the two share no turns. '
            "Leave out --extend."
        )
    if new.protocol == "sample" and not new.irregular:
        new = replace(new, agents=base.agents, seats=new.seats[: base.agents] + base.seats[new.agents :])
    admission.check_settings(
        base, new, "--extend changes only --rounds, --limit, or the --agents of samples."
    )
    keys = [problem.problem_key for problem in plan.problems]
    for old in handle.events("problems", [base.run]):
        if old.position < len(keys) and old.problem_key != keys[old.position]:
            raise MadError(
                f'--task gives other problems than run "{base.run}" has. Name its own task or file.'
            )
