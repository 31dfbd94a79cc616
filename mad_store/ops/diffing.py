"""Two runs side by side: their votes or a metric, their settings and their turns."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from mad_store.analysis import replay
from mad_store.analysis.measures import pairs as paired
from mad_store.analysis.measures.metrics import given, refuse_unused
from mad_store.analysis.measures.runs import Match, Runs
from mad_store.analysis.scope import Scope
from mad_store.analysis.stats import comparison
from mad_store.analysis.stats.comparison import Comparison
from mad_store.analysis.stats.pairing import Pair
from mad_store.analysis.stats.settings import differences
from mad_store.analysis.stats.values import Row
from mad_store.db.handle import Handle
from mad_store.ops import matching
from mad_store.ops.measuring import result, schema_of
from mad_store.ops.showing import MESSAGES, Problem, find_problems, keeping
from mad_store.schemas.errors import MadError, listed
from mad_store.schemas.functions import Spec

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)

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


class _Votes:
    """Two runs' votes, problem by problem."""

    def __init__(self, compared: Comparison, a: Runs, b: Runs) -> None:
        [pair], self._sides = compared.pairs, (a, b)
        self._names = pair.a, pair.b
        self.row: Row = {"run_a": pair.a, "run_b": pair.b, "rule_a": a.rule(pair.a), "rule_b": b.rule(pair.b)}
        """The counts, the accuracies, the test, and each side's budget."""
        self.row |= {"round_a": a.scope.options.round, "round_b": b.scope.options.round}
        self.row |= comparison.diff_runs(compared)
        if note := paired.unmatched(compared):
            self.row["note"] = f"{self.row['note'] or ''} {note[0].upper()}{note[1:]}.".strip()
        if self.row["note"]:
            logger.warning(self.row["note"])

    @cached_property
    def problems(self) -> list[Row]:
        """Both sides' votes on each paired problem, in A's order."""
        a, b = (side.scope.narrow([run]) for side, run in zip(self._sides, self._names, strict=True))
        return a.rows(paired.side_by_side(a, b, [self._names], self._sides[0].key))

    @cached_property
    def settings(self) -> list[dict[str, str]]:
        """The settings that differ."""
        return differences(
            *([side.settings(run)] for side, run in zip(self._sides, self._names, strict=True))
        )


def _votes(handle: Handle, a: str, b: str, *, match: Match | None, **options: Any) -> _Votes:
    arms = matching.select(handle, (a, b), "accuracy", options, match=match or "question")
    for selector, arm in zip((a, b), arms, strict=True):
        if len(arm.names) != 1:
            raise MadError(
                f'"{selector}" selects {len(arm.names):,} runs ({listed(arm.names)}), and diff takes '
                "one for A and one for B. Name one, or compare the groups with mad compare."
            )
    (first, [run_a]), (second, [run_b]) = arms
    assert isinstance(first, Runs) and isinstance(second, Runs)
    first.partners = second.partners = [run_a, run_b]
    [pair] = matching.matched(first, second, [Pair(run_a, run_b)], options)
    for source, run in ((first, run_a), (second, run_b)):
        if run not in source.values:
            raise MadError(
                f"{run} has no finished problem with a gold answer, so it has no accuracy to compare. "
                f"See mad vote {run}."
            )
    if pair is None:
        raise MadError(f"{run_a} and {run_b} have no scored problem in common. {matching.HOW_PROBLEMS_PAIR}")
    return _Votes(Comparison(first, second, [pair]), first, second)


def diff(
    handle: Handle,
    a: str,
    b: str,
    *,
    problem: Problem | None,
    by_problem: bool,
    prompts: bool,
    match: Match | None,
    metric: Spec | None,
    **options: Any,
) -> Table:
    if metric is not None:
        of_votes = {"problem": problem, "by_problem": by_problem, "prompts": prompts, "match": match}
        refuse_unused([], given(of_votes), "a diff by --metric")
        [first], [second] = (handle.scope(side).one("Each of A and B").names for side in (a, b))
        row = matching.tested(matching.side_by_side(handle, [(first, second)], metric, **options), metric)
        return result(handle, ["run_a", "run_b"], [((first, second), row)])
    if problem is not None and by_problem:
        raise MadError("--problem reads one problem and --by-problem lists them all. Give one of the two.")
    if by_problem and not prompts:
        return handle.table(_votes(handle, a, b, match=match, **options).problems, _PAIR)
    if problem is None and not prompts:
        row = _votes(handle, a, b, match=match, **options).row
        return handle.table([row], schema_of([row]))
    found = review(handle, a, b, problem=problem, limit=0, prompts=prompts, match=match, **options)
    [(key, (turns_a, turns_b))], row = found.turns.items(), found.row or {}
    turns = _TURNS % (f", messages: {MESSAGES}" * prompts)
    schema = schema_of([row]) | {"problem_key": "string", "turns_a": turns, "turns_b": turns}
    return handle.table([row | {"problem_key": key, "turns_a": turns_a, "turns_b": turns_b}], schema)


def review(
    handle: Handle,
    a: str,
    b: str,
    *,
    problem: Problem | None,
    limit: int,
    prompts: bool,
    match: Match | None,
    **options: Any,
) -> Review:
    def scopes() -> list[Scope]:
        return [scope.one("Each of A and B") for scope in handle.sides(a, b, **options)]

    if problem is None:
        if prompts:
            raise MadError("--prompts shows the prompts of one problem. Name it with --problem.")
        votes = _votes(handle, a, b, match=match, **options)
        drawn = [
            pair
            for change in ("fixed", "broken")
            for pair in [pair for pair in votes.problems if pair["change"] == change][:limit]
        ]
        return Review(votes.row, votes.problems, votes.settings, _both(scopes(), drawn) if drawn else {})
    first, second = scopes()
    [one] = find_problems(first, [str(problem)])
    same = "problem" if match == "id" else "problem_key"
    others = second.rows(second.problems.filter(lambda t: t[same] == one[same]).select("problem"))
    pairs = [one | {"problem_a": one["problem"], "problem_b": other["problem"]} for other in others[:1]]
    if not (turns := _both((first, second), pairs, replay.TEXT + replay.PROMPT * prompts)):
        raise MadError(
            f'Problem "{problem}" has no turns in one of the two runs. Problems pair by their question; '
            "`mad diff --by-problem` lists those that both have."
        )
    if any(turn["correct"] is None for own in turns[one["problem_key"]] for turn in own if turn["ballot"]):
        return Review(None, [], [], turns)
    votes = _votes(handle, a, b, match=match, **options)
    return Review(votes.row, votes.problems, votes.settings, turns)


def _both(
    scopes: Sequence[Scope], pairs: Sequence[Row], columns: Sequence[str] = ()
) -> dict[str, tuple[list[Row], list[Row]]]:
    def turns(scope: Scope, side: str) -> dict[str, list[Row]]:
        kept = keeping(scope, [pair[f"problem_{side}"] for pair in pairs])
        rows: Iterable[Row] = scope.rows(replay.transcript(kept, columns))
        rows = replay.with_messages(rows) if "prompt" in columns else rows
        return {problem: list(group) for problem, group in groupby(rows, itemgetter("problem"))}

    a, b = map(turns, scopes, "ab")
    return {
        pair["problem_key"]: (a[pair["problem_a"]], b[pair["problem_b"]])
        for pair in pairs
        if pair["problem_a"] in a and pair["problem_b"] in b
    }
