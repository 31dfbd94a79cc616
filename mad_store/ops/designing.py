"""Choosing personas and teams."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from ibis import Table, _

from mad_store.analysis.measures.standalone import solo_accuracy, solo_answers, solo_runs
from mad_store.analysis.scope import Scope
from mad_store.analysis.twins import twins
from mad_store.db.handle import Handle, Selectors
from mad_store.generators import team_study
from mad_store.generators.lineages import assign, lineage
from mad_store.generators.personas.selection import persona_rows
from mad_store.generators.teams import Member, draw, listing, tier
from mad_store.schemas.errors import MadError, some

logger = logging.getLogger(__name__)


def personas(handle: Handle, *, model: str | None, embedder: str | None, **choices: Any) -> Table:
    return handle.table(persona_rows(embedder or model, **choices))


def teams(
    handle: Handle,
    runs: Selectors,
    *,
    output: str | Path | None,
    triples: int | None,
    pairs: int | None,
    quads: int | None,
    strong: float,
    mid: float,
    lineages: Mapping[str, str] | None,
    seed: int,
    tasks: Sequence[str | Path] | None,
    limit: int | None,
    rounds: int,
    by_model: bool,
    **options: Any,
) -> Table:
    if not 0 <= mid <= strong <= 1:
        raise MadError(
            f"The tiers start at --mid {mid} and --strong {strong}. "
            "Give rising fractions, such as 0.6 and 0.85."
        )
    if min(rounds, 1 if limit is None else limit) < 1:
        raise MadError("--rounds and --limit must be 1 or more.")
    scope = solo_runs(handle.scope(runs, **options))
    if alike := twins(scope):
        raise MadError(
            f"The solo runs have {some(alike)} under several settings, and a tier is of one. "
            "Select the runs of one setting for each model, as with lineup=ALIAS."
        )
    accuracies, shared = _solo_accuracies(scope)
    families = assign(accuracies, lineage, lineages, "--lineage")
    members = [
        Member(model, accuracy, tier(accuracy, strong=strong, mid=mid), families[model])
        for model, accuracy in sorted(accuracies.items(), key=lambda pair: (-pair[1], pair[0]))
    ]
    logger.info("Tiers by solo accuracy on %s, and lineages:%s", some(shared), listing(members))
    solos = scope.runs.filter(scope.runs.persona.isnull())
    solos = solos.filter(solos.task.fill_null("").isin(shared))
    _note_unequal_problems(scope, shared, list(accuracies))
    wanted = {"triple": triples, "pair": pairs, "quad": quads}
    rosters = draw(members, wanted, seed, needed=output is not None or not by_model)
    if output is not None:
        settings = team_study.given_tasks(tasks) if tasks else team_study.inherited_tasks(handle.rows(solos))
        settings |= {} if limit is None else {"limit": limit}
        seats = handle.rows(scope.seats.semi_join(solos, "run"))
        team_study.write_study(Path(output), team_study.study_text(rosters, seats, settings, rounds=rounds))
    if not by_model:
        return handle.table([roster._asdict() for roster in rosters], _ROSTER)
    drawn = {(roster.kind, frozenset(roster.seats)) for roster in rosters}
    uses = Counter((kind, model) for kind, models in drawn for model in models)
    rows: list[dict[str, Any]] = [
        member._asdict() | {f"{kind}s": uses[kind, member.model] for kind in ("triple", "pair", "quad")}
        for member in members
    ]
    return handle.table(rows)


def _solo_accuracies(scope: Scope) -> tuple[dict[str, float], list[str]]:
    """Each model's mean over the tasks that all have, and those tasks."""
    scores: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for row in scope.rows(solo_accuracy(scope)):
        scores[row["model"]][row["task"]] = row["accuracy"]
    if not scores:
        raise MadError(
            "Tiers come from solo runs that have a model, gold answers and no persona, and "
            "none is selected. Make one for each model with `mad run --protocol solo`."
        )
    met = [set(by_task) for by_task in scores.values()]
    shared = sorted(set.intersection(*met))
    gaps = "; ".join(
        f"{task} lacks {some(model for model in scores if task not in scores[model])}"
        for task in sorted(set.union(*met).difference(shared))
    )
    if not shared:
        raise MadError(f"No task has solo runs of every model: {gaps}. Add those runs, or select fewer.")
    if gaps:
        logger.warning("Tiers leave out tasks that not every model has met: %s.", gaps)
    return {model: fmean(by_task[task] for task in shared) for model, by_task in scores.items()}, shared


def _note_unequal_problems(scope: Scope, tasks: list[str], models: list[str]) -> None:
    posed = (
        solo_answers(scope).filter(_.task.isin(tasks), _.model.isin(models)).group_by("task", "problem_key")
    )
    counts = (
        posed.agg(models=_.model.nunique())
        .group_by("task")
        .agg(problems=_.count(), common=_.count(where=_.models == len(models)))
    )
    for row in scope.rows(counts.filter(_.common < _.problems).order_by("task")):
        logger.warning(
            "The solo runs on %s differ in their problems, which may sway the tiers: every model "
            "answered %s of the %s. Select finished runs with one --limit and --problem-seed.",
            *(row["task"] or "(unnamed)", f"{row['common']:,}", f"{row['problems']:,}"),
        )


_ROSTER = dict.fromkeys(("name", "kind", "tiers", "doubled"), "string") | {"seats": "array<string>"}
