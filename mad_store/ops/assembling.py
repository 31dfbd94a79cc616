"""Storing an ensemble of other runs' turns as a run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mad_store.analysis.twins import told_apart, twins
from mad_store.analysis.voting import ensembles
from mad_store.analysis.voting.ensembles import Lender, Voter, common_problems
from mad_store.db.handle import Handle, Selectors
from mad_store.generators.recording.events import start_run, tag_run
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import DEBATER, ProblemPosed, RunAmended
from mad_store.schemas.functions import several
from mad_store.schemas.golds import same_gold
from mad_store.schemas.limits import MAX_AGENTS

if TYPE_CHECKING:
    from ibis import Table


def assemble(
    handle: Handle,
    runs: Selectors,
    *,
    name: str,
    models: Sequence[str],
    agents: int | None,
    like: str | None,
    tags: Mapping[str, object] | None,
) -> Table:
    if agents is not None and not 1 <= agents <= MAX_AGENTS:
        raise MadError(f"--agents takes 1 to {MAX_AGENTS:,} seats, not {agents:,}.")
    scope = handle.scope(runs)
    matched = None if like is None else handle.scope(like).one("--like")
    alike = twins(scope, matched or scope)
    offered = ensembles.lenders(scope, matched and matched.problems, alike)
    found = [ensembles.Lender(**row) for row in handle.rows(offered)]
    named = {one.label: one.model for one in found} | {one.model: one.model for one in found}
    roster: list[Voter] = [(named.get(model, model), None) for model in several(models)]
    if matched:
        if roster:
            raise MadError("--like takes the models from its run. Drop --like or --model.")
        [debate] = matched.facts.values()
        team = handle.rows(told_apart(matched.seats, matched, alike).order_by("agent").limit(debate.agents))
        roster = [(seat["model"], seat["persona"]) for seat in team]
        agents = agents or debate.agents * debate.rounds
        # A control that repeated the debate's opening turns would not be independent of it.
        own = {draw for row in handle.rows(ensembles.lenders(matched)) for draw in row["draws"]}
        found = [lender for lender in found if own.isdisjoint(lender.draws)]
        # A seat without a label may have other settings, so it serves only where none has the debate's.
        labelled = {one.model for one in found if one.label}
        labelled &= {seat["model"] for seat in team if seat["label"]}
        found = [one for one in found if one.label or one.model not in labelled]
    lent = ensembles.fill_seats(found, roster, agents)

    starts = {start.run: start for start in handle.events("runs", {lender.run for lender in lent})}
    seats = [
        replace(
            starts[run].seats[agent], source_run=run, source_agent=agent, source_round=round, role=DEBATER
        )
        for run, agent, round, *_ in lent
    ]
    problems = _common_problems(handle, lent, matched.names[0] if matched else lent[0].run)
    start = start_run(name, "sample", seats, 1, task=lent[0].task, planned=len(problems))
    posed = [replace(problem, run=name, position=place) for place, problem in enumerate(problems)]
    handle.ingest([start, *posed, *tag_run(name, tags or {}), RunAmended(run=name, kind="finished")])
    shown = ("run", "agent", "model", "persona", "source_run", "source_agent", "source_round")
    made = handle.scope(name)
    return told_apart(made.seats, made, alike).select(*shown).mutate(problems=len(posed)).order_by("agent")


def _common_problems(handle: Handle, lent: Sequence[Lender], model_run: str) -> list[ProblemPosed]:
    """The problems of `model_run` that every lender answered, in its order."""
    scope = handle.scope(sorted({lender.run for lender in lent}))
    seats = handle.table([{"run": run, "agent": agent, "round": round} for run, agent, round, *_ in lent])
    golds = {row["problem_key"]: row["golds"] for row in handle.rows(common_problems(scope, seats))}
    problems = [problem for problem in handle.events("problems", [model_run]) if problem.problem_key in golds]
    if not problems:
        raise MadError(f"{', '.join(scope.names)} share no problem. Select runs on the same problems.")
    for problem in problems:
        theirs = [(one["gold"], one["gold_text"]) for one in golds[problem.problem_key]]
        if not all(same_gold((problem.gold, problem.gold_text), gold) for gold in theirs):
            differing = {gold or "none" for gold, _ in [*theirs, (problem.gold, None)]}
            raise MadError(
                f'Problem "{problem.problem}" has different golds in {", ".join(scope.names)}: '
                f"{', '.join(sorted(differing))}. Leave out the run whose gold is wrong."
            )
    return sorted(problems, key=lambda problem: problem.position)
