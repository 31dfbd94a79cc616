"""Replaying one run."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mad_store.analysis import replay
from mad_store.analysis.scope import Scope
from mad_store.db.handle import Handle, Selectors, fetch
from mad_store.schemas.errors import MadError, near
from mad_store.schemas.functions import several

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)

Row = dict[str, Any]
Problem = str | int

MESSAGES = "array<struct<role: string, content: string>>"


def show(
    handle: Handle,
    run: str,
    problem: Problem | Sequence[Problem] | None,
    *,
    prompts: bool,
    only: str | Sequence[str],
    search: str | None,
    limit: int | None,
    solo: Selectors,
    **options: Any,
) -> Table:
    only = several(only)
    for name in set(only) - set(replay.FILTERS):
        raise MadError(f'--only takes {", ".join(replay.FILTERS)}; not "{name}".')
    flipped = {"harmful", "corrective"}.intersection(only)
    if solo and not flipped:
        raise MadError("--solo serves --only harmful and --only corrective. Add one, or leave it out.")
    if limit is not None and limit < 1:
        raise MadError(f"--limit is a number of problems, so at least 1, not {limit}.")
    scope = handle.scope(run, **options).one("show")
    if problem is not None:
        scope = keeping(
            scope, [row["problem"] for row in find_problems(scope, list(map(str, several(problem))))]
        )
    votes = replay.votes(scope)
    if only or search or limit is not None:
        flips = {}
        if flipped:
            from mad_store.ops import dynamics

            flips["flips"] = dynamics.flips(scope, solo=solo, by=None, by_problem=True)
        problems = [
            row["problem"] for row in scope.rows(replay.passing(scope, only, search, votes=votes, **flips))
        ]
        if not problems:
            logger.info("No problem of %s passes.", scope.names[0])
        elif limit is not None and len(problems) > limit:
            logger.info("Showing the first %s of %s problems.", f"{limit:,}", f"{len(problems):,}")
        scope = keeping(scope, problems[:limit])
    turns = replay.transcript(scope, replay.TEXT + replay.PROMPT * prompts, votes)
    if not prompts:
        return turns
    schema = dict(turns.drop(*replay.PROMPT).schema()) | {"messages": MESSAGES}
    return scope.table(replay.with_messages(fetch(turns)), schema)


def find_problems(scope: Scope, wanted: Sequence[str]) -> list[Row]:
    """The problems with these ids, or else with these keys."""
    problems = scope.problems.select("problem", "problem_key")
    rows = scope.rows(problems.filter(problems.problem.isin(wanted) | problems.problem_key.isin(wanted)))
    found = {row[column]: row for column in ("problem_key", "problem") for row in rows}
    for problem in (problem for problem in wanted if problem not in found):
        known = [row["problem"] for row in scope.rows(problems)]
        kept = " that --where keeps" * bool(scope.options.where)
        raise MadError(
            f'Run "{scope.names[0]}" has no problem "{problem}"{kept}. Near ids: {near(problem, known)}.'
        )
    return [found[problem] for problem in wanted]


def keeping(scope: Scope, problems: Sequence[str]) -> Scope:
    [run] = scope.names
    rows = [{"run": run, "problem": problem} for problem in problems]
    return scope.keeping(scope.table(rows, {"run": "string", "problem": "string"}))
