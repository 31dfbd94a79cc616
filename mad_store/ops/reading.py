"""Replaying one run, and setting two side by side."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from mad_store.db.handle import fetch
from mad_store.schemas.errors import MadError, near

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.scope import Scope
    from mad_store.db.handle import Handle, Selectors

log = logging.getLogger(__name__)

Row = dict[str, Any]
Problem = str | int

_MESSAGES = "array<struct<role: string, content: string>>"
_SIDED = {"problem": "string", "round": "int64", "answer": "string", "correct": "bool", "tie": "bool"}
_PAIR = {
    "problem_key": "string",
    **{f"{name}_{side}": kind for name, kind in _SIDED.items() for side in "ab"},
    "affected": "bool",
    "change": "string",
}
_TURNS = (
    "array<struct<problem: string, agent: int64, round: int64, step: int64, role: string, answer: string, "
    "correct: bool, overflow: bool, truncated: bool, reasoning: string, completion: string%s>>"
)


class Review(NamedTuple):
    """All that the screens of `mad diff` show."""

    row: Row | None
    """The summary, unless the problem asked for is not scored."""
    problems: list[Row]
    """Both votes on each paired problem."""
    settings: list[dict[str, str]]
    """The settings that differ."""
    turns: dict[str, tuple[list[Row], list[Row]]]
    """A's turns and B's, by problem key, for the problems that are drawn."""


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
    from mad_store.analysis import replay

    only = [only] if isinstance(only, str) else list(only)
    for name in set(only) - set(replay.FILTERS):
        raise MadError(f'--only takes {", ".join(replay.FILTERS)}; not "{name}".')
    flipped = {"harmful", "corrective"}.intersection(only)
    if solo and not flipped:
        raise MadError("--solo serves --only harmful and --only corrective. Add one, or leave it out.")
    if limit is not None and limit < 1:
        raise MadError(f"--limit is a number of problems, so at least 1, not {limit}.")
    scope = handle.scope(run, **options).one("show")
    if problem is not None:
        wanted = [problem] if isinstance(problem, str) or not isinstance(problem, Sequence) else problem
        scope = _keeping(scope, [row["problem"] for row in _problems(scope, list(map(str, wanted)))])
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
            log.info("No problem of %s passes.", scope.names[0])
        elif limit is not None and len(problems) > limit:
            log.info("Showing the first %s of %s problems.", f"{limit:,}", f"{len(problems):,}")
        scope = _keeping(scope, problems[:limit])
    turns = replay.transcript(scope, replay.TEXT + replay.PROMPT * prompts, votes)
    if not prompts:
        return turns
    schema = dict(turns.drop(*replay.PROMPT).schema()) | {"messages": _MESSAGES}
    return scope.table(replay.with_messages(fetch(turns)), schema)


def diff(
    handle: Handle,
    a: str,
    b: str,
    *,
    problem: Problem | None,
    by_problem: bool,
    prompts: bool,
    **options: Any,
) -> Table:
    from mad_store.ops import comparing, measuring

    if problem is not None and by_problem:
        raise MadError("--problem reads one problem and --by-problem lists them all. Give one of the two.")
    if problem is None and not prompts:
        paired = comparing.diff(handle, a, b, **options)
        return (
            handle.table(paired.problems, _PAIR)
            if by_problem
            else handle.table([paired.row], measuring.schema_of([paired.row]))
        )
    found = review(handle, a, b, problem=problem, limit=0, prompts=prompts, **options)
    row = found.row or {}
    schema = measuring.schema_of([row])
    for key, (turns_a, turns_b) in found.turns.items():
        turns = _TURNS % (f", messages: {_MESSAGES}" * prompts)
        row |= {"problem_key": key, "turns_a": turns_a, "turns_b": turns_b}
        schema |= {"problem_key": "string", "turns_a": turns, "turns_b": turns}
    return handle.table([row], schema)


def review(
    handle: Handle, a: str, b: str, *, problem: Problem | None, limit: int, prompts: bool, **options: Any
) -> Review:
    from mad_store.analysis.replay import PROMPT, TEXT
    from mad_store.ops import comparing

    def sides() -> list[Scope]:
        scopes = handle.sides(a, b, **{name: value for name, value in options.items() if name != "match"})
        return [scope.one("Each side of diff") for scope in scopes]

    if problem is None:
        if prompts:
            raise MadError("--prompts shows the prompts of one problem. Name it with --problem.")
        paired = comparing.diff(handle, a, b, **options)
        drawn = [
            pair
            for change in ("fixed", "broken")
            for pair in [pair for pair in paired.problems if pair["change"] == change][:limit]
        ]
        return Review(paired.row, paired.problems, paired.settings, _both(sides(), drawn) if drawn else {})
    first, second = sides()
    [one] = _problems(first, [str(problem)])
    same = "problem" if options.get("match") == "id" else "problem_key"
    others = second.rows(second.problems.filter(lambda t: t[same] == one[same]).select("problem"))
    pairs = [one | {"problem_a": one["problem"], "problem_b": other["problem"]} for other in others[:1]]
    if not (turns := _both((first, second), pairs, TEXT + PROMPT * prompts)):
        raise MadError(
            f'Problem "{problem}" has no turns in one of the two runs. Problems pair by their question; '
            "`mad diff --by-problem` lists those that both have."
        )
    if any(turn["correct"] is None for own in turns[one["problem_key"]] for turn in own if turn["ballot"]):
        return Review(None, [], [], turns)
    paired = comparing.diff(handle, a, b, **options)
    return Review(paired.row, paired.problems, paired.settings, turns)


def _both(
    sides: Sequence[Scope], pairs: Sequence[Row], columns: Sequence[str] = ()
) -> dict[str, tuple[list[Row], list[Row]]]:
    from mad_store.analysis import replay

    def turns(scope: Scope, side: str) -> dict[str, list[Row]]:
        kept = _keeping(scope, [pair[f"problem_{side}"] for pair in pairs])
        rows: Iterable[Row] = scope.rows(replay.transcript(kept, columns))
        rows = replay.with_messages(rows) if "prompt" in columns else rows
        return {problem: list(group) for problem, group in groupby(rows, itemgetter("problem"))}

    a, b = map(turns, sides, "ab")
    return {
        pair["problem_key"]: (a[pair["problem_a"]], b[pair["problem_b"]])
        for pair in pairs
        if pair["problem_a"] in a and pair["problem_b"] in b
    }


def _problems(scope: Scope, wanted: Sequence[str]) -> list[Row]:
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


def _keeping(scope: Scope, problems: Sequence[str]) -> Scope:
    [run] = scope.names
    rows = [{"run": run, "problem": problem} for problem in problems]
    return scope.keeping(scope.table(rows, {"run": "string", "problem": "string"}))
