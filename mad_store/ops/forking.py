"""Forking stored runs."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import chain, groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from mad_store.analysis import picking
from mad_store.analysis.outcomes import outcomes
from mad_store.analysis.scope import Scope
from mad_store.db.handle import Handle, fetch
from mad_store.generators.answers import kinds
from mad_store.generators.design import designs, flags
from mad_store.generators.design.changes import Change, read_change
from mad_store.generators.design.courses import Course
from mad_store.generators.design.edits import Edit, Edits, read_edits
from mad_store.generators.design.forks import Fork, Picked, plan_fork
from mad_store.generators.design.kinship import has_protocol
from mad_store.generators.design.planning import Planner
from mad_store.generators.design.plans import Plan
from mad_store.generators.engines import ENGINES
from mad_store.generators.protocols.replaying import obstacle
from mad_store.generators.running.scheduler import Progress
from mad_store.ops.generating import generate
from mad_store.schemas.errors import MadError, some
from mad_store.schemas.events import ProblemPosed, RunStarted, Seat, TurnRef
from mad_store.schemas.forks import CONTROL, NAME
from mad_store.schemas.functions import several
from mad_store.schemas.run_options import RunOptions, check_shard, flag_of

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)

_ORIGINAL = "SELECT run FROM runs WHERE parent IS NULL AND NOT assembled"
_NAMED = f"SELECT DISTINCT tags['{NAME}'] AS name, parent, change FROM runs WHERE change != '{CONTROL}'"

OF_RUN = (
    *("models", "protocol", "kind", "tags", "max_tokens", "context", "engine", "base_url", "api_key_env"),
    *("engine_options", "template_options"),
)
"""The options of `mad run` that a fork takes too."""


def fork(
    handle: Handle,
    run: str,
    *,
    name: str,
    dry_run: bool,
    shard: tuple[int, int],
    ray: str | None,
    progress: Progress | None,
    **options: Any,
) -> Table:
    check_shard(shard)
    change = read_change({key: options.pop(key) for key in Change.__struct_fields__})
    for key in options.keys() - set(OF_RUN):
        raise MadError(f"A fork does not take {flag_of(key)}. See `mad fork --help`.")
    given = flags.read_flags({**options, "base_url": None}, study=False)
    kinds.declare(given.kind)
    [parent] = handle.events("runs", handle.scope(run).one("mad fork").names)
    forks = [_design(name, parent, change, given, several(options.get("base_url")))]
    table = generate(
        handle, *plan_forks(handle, forks), dry_run=dry_run, shard=shard, ray=ray, progress=progress
    )
    first = handle.rows(table)[0]
    if change.lasts and 0 < first["turns"] == first["shared"]:
        logger.warning("The change reaches no turn of %s. An earlier --from-round may.", parent.run)
    return table


def _design(name: str, parent: RunStarted, change: Change, given: RunOptions, urls: Sequence[str]) -> Fork:
    seats = [*parent.seats, *(seat for _, _, seat in Course.of(parent).former)]
    own = [] if change.only_judges else given.models or [seat.model or "" for seat in seats]
    models = list(dict.fromkeys(filter(None, [*own, *change.seat.values(), change.judge])))
    if len(urls) not in (0, 1, len(models)):
        raise MadError(f"Give --base-url once for all models, or once for each of: {', '.join(models)}.")
    engine = given.engine or (parent.engine if parent.engine in ENGINES and not urls else None)
    given = replace(given, base_url=list(urls), engine=engine)

    def member(model: str, seat: Seat | None) -> designs.Member:
        return flags.member_of(given, model, models.index(model))

    return Fork(name, parent, change, member, given.tags, given.protocol, given.models)


def plan_forks(handle: Handle, forks: Sequence[Fork]) -> tuple[list[Plan], Planner]:
    for one in forks:
        one.check()
    stored = {run.run: run for run in handle.events("runs", [run for one in forks for run in one.runs])}
    planner = Planner(one.parent for one in forks)
    reader = Handle(handle.path)  # DuckDB keeps the memory of its queries until it is closed.
    with closing(reader.database.con):
        _require_own_names(reader.scope(), forks)
        picks = [_pick(reader, one) for one in forks]
    plans = (plan_fork(one, picked, planner, stored) for one, picked in zip(forks, picks, strict=True))
    return list(chain.from_iterable(plans)), planner


def _require_own_names(scope: Scope, forks: Sequence[Fork]) -> None:
    """A name stands for all its repeats, so two changes under one name would be tested as one."""
    named = {one.name: one for one in forks}
    for row in scope.rows(scope.sql(_NAMED)):
        one = named.get(row["name"])
        if one and (row["parent"], row["change"]) != (one.parent.run, one.change.words):
            raise MadError(
                f'There is a fork "{one.name}" of run "{row["parent"]}", with the change "{row["change"]}". '
                "Give this one another --name."
            )


def _pick(handle: Handle, fork: Fork) -> Picked:
    """The problems that the change applies to, and their edits."""
    name, change = fork.parent.run, fork.change
    scope = handle.scope([name])
    facts, by_outcome = scope.facts[name], False
    if not facts.complete:
        raise MadError(f'Run "{name}" is partial. Finish it first, by running its own command again.')
    if facts.parser:
        logger.warning(
            '%s is read by "%s", and its forks by the built-in parser, until `mad reparse` says otherwise.',
            *(name, facts.parser),
        )
    if change.where:
        scope, by_outcome = picking.picked(scope, change.where)
    if facts.ragged and name not in scope.source.essays:
        scope = scope.keeping(outcomes(scope, "last"))
    kept = {row["problem"] for row in fetch(scope.problems.select("problem"))}
    problems = {one.problem: one for one in handle.events("problems", [name]) if one.problem in kept}
    if not problems:
        raise MadError(f'--where {change.where} keeps no problem of run "{name}". Change it.')
    for kind in {problem.kind for problem in problems.values()} - {*kinds.KINDS, "choice", "essay"}:
        raise MadError(f'Run "{name}" has its own kind of answer, {kind}. Give its function with --kind.')
    if not has_protocol(fork.parent):
        _leave_out_unplayable(handle, fork, problems)
    edits: list[Edits] = [{}] * change.repeats
    if change.edit is not None:
        edits = [read_edits(change.edit, name, problems, handle.events("turns", [name]))] * change.repeats
        _keep(problems, edits[0], name, "--edit changes no turn")
    if change.plant:
        edits = [_planted(handle, scope, fork, repeat, own, problems) for repeat, own in enumerate(edits)]
    edits = [{problem: own[problem] for problem in problems if problem in own} for own in edits]
    return Picked(sorted(problems.values(), key=attrgetter("position")), edits, by_outcome, facts.ragged)


def _keep(problems: dict[str, ProblemPosed], kept: Any, run: str, cause: str, way_out: str = "") -> None:
    if (lost := problems.keys() - kept) and len(lost) == len(problems):
        raise MadError(f'Run "{run}" cannot be forked so: on every problem, {cause}. {way_out}'.strip())
    if lost:
        logger.info("%s: left out %s of %s problems, on which %s.", run, len(lost), len(problems), cause)
    for problem in lost:
        del problems[problem]


def _leave_out_unplayable(handle: Handle, fork: Fork, problems: dict[str, ProblemPosed]) -> None:
    name, causes = fork.parent.run, {}
    for problem, turns in groupby(handle.events("turns", [name]), attrgetter("problem")):
        causes[problem] = None if fork.change.only_judges else obstacle(list(turns))
    for problem in problems.values():
        if fork.change.judge and not problem.question:
            causes[problem.problem] = "the question is not stored"
        causes.setdefault(problem.problem, "no turn is stored")
    for cause in Counter(filter(None, causes.values())):
        kept = [problem for problem, own in causes.items() if own != cause]
        _keep(problems, kept, name, cause, "Import or record it with its questions and prompts.")
    if fork.parent.irregular and not fork.change.only_judges:
        logger.warning("%s has no rule for stopping here, so each problem gets the turns that it had.", name)


def _planted(
    handle: Handle, parent: Scope, fork: Fork, repeat: int, given: Edits, problems: dict[str, ProblemPosed]
) -> Edits:
    """Forks lend nothing, so that a selector which matches this one finds the same turns on resuming."""
    change, name = fork.change, fork.parent.run
    lenders = parent.other(change.from_)
    originals = [row["run"] for row in lenders.rows(lenders.sql(_ORIGINAL))]
    lenders = lenders.narrow(set(originals) - {name})
    if not lenders.names:
        raise MadError("A plant never comes from the parent, a fork or an ensemble. Give --from other runs.")
    if partial := [run for run, facts in lenders.facts.items() if not facts.complete]:
        raise MadError(f"--from selects runs that are partial: {some(partial)}. Finish them first.")
    edits = {problem: dict(own) for problem, own in given.items()}
    for seat, kind in change.plant.items():
        found = set()
        drawn = picking.plants(parent, lenders, seat, right=kind == "right", seed=(change.seed or 0, repeat))
        # The texts are read apart: a query that holds them takes several times their size.
        wanted = {
            tuple(row["lent"].values()): (row["problem"], row["round"], row["step"]) for row in fetch(drawn)
        }
        for turn in handle.events("turns", {run for run, *_ in wanted}):
            if target := wanted.pop((turn.run, turn.problem, turn.round, turn.agent, turn.step), None):
                plant = Edit(turn.completion, turn.reasoning, bool(turn.overflow or turn.truncated))
                if edits.setdefault(target[0], {}).setdefault(TurnRef(seat, *target[1:]), plant) is not plant:
                    raise MadError(f"--edit and --plant both replace the opening of seat {seat}. Keep one.")
                found.add(target[0])
        cause = f"--from has no {kind} unaided turn by the model and persona of seat {seat}"
        _keep(problems, found, name, cause, "Make some with `mad run --protocol sample`.")
    return edits
