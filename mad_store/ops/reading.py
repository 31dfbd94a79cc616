"""Replaying one run, and setting two side by side."""

from __future__ import annotations

import logging
from collections.abc import Sequence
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
    """The summary, unless the problem asked for has no gold."""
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
    if solo and not any(replay.FILTERS[name][0] == "flips" for name in only):
        raise MadError("--solo serves --only harmful and --only corrective. Add one, or leave it out.")
    if limit is not None and limit < 1:
        raise MadError(f"--limit is a number of problems, so at least 1, not {limit}.")
    scope = _one(handle, run, "show", options)
    votes, problems = _votes(scope), None
    if problem is not None:
        wanted = [problem] if isinstance(problem, str) or not isinstance(problem, Sequence) else problem
        problems = [row["problem"] for row in _problems(scope, list(map(str, wanted)))]
    if only or search or limit is not None:
        passing = replay.among(replay.holding(scope, search) if search else scope.problems, problems)
        passing = passing.semi_join(scope.turns, "problem")
        for source, keep in map(replay.FILTERS.__getitem__, only):
            rows = _flips(scope, solo) if source == "flips" else votes if source == "votes" else scope.turns
            passing = passing.semi_join(keep(rows).select("problem"), "problem")
        problems = [row["problem"] for row in scope.rows(passing.order_by("position").select("problem"))]
        if not problems:
            log.info("No problem of %s passes.", scope.names[0])
        elif limit is not None and len(problems) > limit:
            log.info("Showing the first %s of %s problems.", f"{limit:,}", f"{len(problems):,}")
            problems = problems[:limit]
    columns = replay.TEXT + replay.PROMPT * prompts
    turns = replay.transcript(scope, problems, columns, votes, _labels(scope))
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
    if problem is not None and by_problem:
        raise MadError("--problem reads one problem and --by-problem lists them all. Give one of the two.")
    found = review(handle, a, b, problem=problem, limit=0, prompts=prompts, **options)
    if by_problem:
        return handle.table(found.problems, _PAIR)
    row = found.row or {}
    schema = dict(_schema_of([row]))
    for key, (turns_a, turns_b) in found.turns.items():
        turns = _TURNS % (f", messages: {_MESSAGES}" * prompts)
        row |= {"problem_key": key, "turns_a": turns_a, "turns_b": turns_b}
        schema |= {"problem_key": "string", "turns_a": turns, "turns_b": turns}
    return handle.table([row], schema)


def review(
    handle: Handle, a: str, b: str, *, problem: Problem | None, limit: int, prompts: bool, **options: Any
) -> Review:
    from mad_store.analysis.replay import PROMPT, TEXT

    if problem is None:
        if prompts:
            raise MadError("--prompts shows the prompts of one problem. Name it with --problem.")
        row, pairs, settings = _diff(handle, a, b, options)
        drawn = [
            pair
            for change in ("fixed", "broken")
            for pair in [pair for pair in pairs if pair["change"] == change][:limit]
        ]
        return Review(row, pairs, settings, _both(_sides(handle, a, b, options), drawn) if drawn else {})
    first, second = sides = _sides(handle, a, b, options)
    [one] = _problems(first, [str(problem)])
    same = "problem" if options.get("match") == "id" else "problem_key"
    others = second.rows(second.problems.filter(lambda t: t[same] == one[same]).select("problem", "gold"))
    pairs = [one | {"problem_a": one["problem"], "problem_b": other["problem"]} for other in others[:1]]
    if not (turns := _both(sides, pairs, TEXT + PROMPT * prompts)):
        raise MadError(
            f'Problem "{problem}" has no turns in one of the two runs. Problems pair by their question; '
            "`mad diff --by-problem` lists those that both have."
        )
    if one["gold"] is None or others[0]["gold"] is None:
        return Review(None, [], [], turns)
    return Review(*_diff(handle, a, b, options), turns)


def _both(
    sides: Sequence[Scope], pairs: Sequence[Row], columns: Sequence[str] = ()
) -> dict[str, tuple[list[Row], list[Row]]]:
    from mad_store.analysis import replay

    def turns(scope: Scope, side: str) -> dict[str, list[Row]]:
        problems = [pair[f"problem_{side}"] for pair in pairs]
        rows = scope.rows(
            replay.transcript(scope, problems, columns, labels=_labels(scope) if columns else {})
        )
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
    problems = scope.problems.select("problem", "problem_key", "gold")
    rows = scope.rows(problems.filter(problems.problem.isin(wanted) | problems.problem_key.isin(wanted)))
    found = {row[column]: row for column in ("problem_key", "problem") for row in rows}
    for problem in (problem for problem in wanted if problem not in found):
        known = [row["problem"] for row in scope.rows(problems)]
        kept = " that --where keeps" * bool(scope.options.where)
        raise MadError(
            f'Run "{scope.names[0]}" has no problem "{problem}"{kept}. Near ids: {near(problem, known)}.'
        )
    return [found[problem] for problem in wanted]


def _old(handle):
    from mad_store.store import Store

    if not hasattr(handle, "old"):
        handle.old = Store(handle.path)
    return handle.old


def _one(handle, run, flag, options):
    import types

    o = _old(handle)
    v = o._scope(o._one(run, flag).names, parser=options.get("parser"))
    v.rows, v.table, v.o, v.opts = o._rows, o._table, o, options
    v.options = types.SimpleNamespace(where=None)
    v.endings = v.turns.select("problem", "round").limit(0)
    return v


def _votes(s):
    sel = s.o._surveyed(s)
    v = s.o._poll(sel, s.o._methods(sel, s.opts.get("rule"))[0], "each")
    return v.select(
        "problem",
        "round",
        "tie",
        vote="answer",
        vote_correct="correct",
        final=v["round"] == (s.opts.get("round") or v["last"]),
    )


def _flips(s, solo):
    return s.o._flip_pairs(s.names, solo=solo, parser=s.opts.get("parser"))


def _labels(s):
    return {}


def _sides(handle, a, b, options):
    return [
        _one(handle, r, "Each side", {"parser": options.get("parser_" + x) or options.get("parser")})
        for r, x in ((a, "a"), (b, "b"))
    ]


def _diff(handle, a, b, options):
    return _old(handle)._paired(a, b, **options)


def _schema_of(rows):
    from mad_store.analysis.comparison import schema_of

    return schema_of(rows)
