"""A row per run, problem and round: the vote, whether a turn was lost, and what it all took."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mad_store.analysis.frames import Column, Frame, changes, matches
from mad_store.analysis.scope import PROBLEM, Round, Scope
from mad_store.analysis.voting import deciding
from mad_store.analysis.voting.choosing import Assignment, assigned
from mad_store.analysis.voting.polls import Poll, polls
from mad_store.analysis.voting.weighing import Rule

if TYPE_CHECKING:
    from ibis import Table

VOTE = ("answer", "correct", "score", "split", "tie")
SPREAD = ("agreeing", "entropy")
COLUMNS = ("problem_key", "last", "final", "carried", "seats", "rule", *VOTE, *SPREAD, "affected")
"""`score` is the vote's credit under --ties, and `split` its credit with ties split. A `carried` round
comes after the problem's `last`. `affected` says that a turn so far overflowed or was truncated."""
LOST, TOKENS = ("overflow", "truncated"), ("prompt_tokens", "completion_tokens")
SPENDING = (*TOKENS, *LOST, "edited")
"""The columns of turns that `usage` reads."""


def outcomes(scope: Scope, *columns: str, round: Round | None = None) -> Table:
    """The votes on finished problems in which every seat took its turn, with the columns named."""
    return scope.table(frame(scope, *columns, round=round))


def frame(scope: Scope, *columns: str, round: Round | None = None, rules: Assignment | None = None) -> Frame:
    """The same in order of run, whose codes follow `scope.names`. `rules` overrides the options'."""
    round, columns = scope.voted_round(round), columns or COLUMNS
    needs = [*["problem_key"] * ("problem_key" in columns), *LOST * ("affected" in columns)]
    if rules is None:
        rules = assigned(scope) if {*columns} & {"rule", *VOTE} else [(Rule(""), scope.names)]
    pieces = [
        of_poll(poll, rule, columns).take(poll.kept)
        for rule, runs in rules
        for poll in polls(scope.narrow(runs), rule, round, needs)
    ]
    return by_run(scope, pieces)


def by_run(scope: Scope, pieces: Sequence[Frame]) -> Frame:
    """The rows of several frames in order of run, whose codes follow `scope.names`."""
    none = pieces[0].take(slice(0)).add(run=Column(np.zeros(0, np.int32), texts=scope.names))
    rows = Frame.concat([none, *pieces])
    return rows.take(np.argsort(rows["run"], kind="stable")) if (np.diff(rows["run"]) < 0).any() else rows


def of_poll(poll: Poll, rule: Rule, columns: Sequence[str]) -> Frame:
    """The outcome of each of a poll's votes."""
    votes, wanted = poll.votes, set(columns)
    found = votes.add(
        final=votes["round"] == votes["last"],
        carried=votes["round"] > votes["last"],
        rule=Column(np.zeros(len(votes), np.int32), texts=[rule.name]),
    )
    if wanted.intersection(VOTE):
        ties = None if rule.ceiling else poll.scope.options.ties or "first"
        found = found.add(**deciding.decide(poll.weighed(rule), len(votes), ties).columns)
    if wanted.intersection(SPREAD):
        found = found.add(**deciding.spread(poll.cast(), len(votes)).columns)
    if "affected" in wanted:
        found = found.add(affected=affected(poll.turns, votes["opening"], votes["stop"]))
    if "problem_key" in wanted:
        found = found.add(problem_key=poll.turns.columns["problem_key"].take(votes["start"]))
    return found.select(*PROBLEM, "round", *columns)


def _count(flags: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(flags)
    return rows.searchsorted(stop) - rows.searchsorted(start) if len(rows) else np.zeros(len(start), int)


def affected(turns: Frame, start: np.ndarray, stop: np.ndarray) -> Column:
    """Whether a turn of each stretch overflowed or was truncated. NULL if its source does not say."""
    lost = _count(turns["overflow"] | turns["truncated"], start, stop) > 0
    unknown = _count(~(turns.known("overflow") & turns.known("truncated")), start, stop) > 0
    return Column.of_numbers(lost, lost | ~unknown)


def usage(turns: Frame, start: np.ndarray, stop: np.ndarray) -> Frame:
    """What each stretch of turns took and lost. A total is unknown if any of its values is."""

    def total(name: str) -> Column:
        values, known, _ = turns.columns[name]
        if values.dtype == bool:
            found = _count(values, start, stop)
        else:
            before = np.append(0, values.cumsum())
            found = before[stop] - before[start]
        return Column(found) if known is None else Column.of_numbers(found, _count(~known, start, stop) == 0)

    # No model was asked for an edit, or for a script's or a tool's turn, which took no tokens.
    read, wrote = ((turns[name] != 0) | ~turns.known(name) for name in TOKENS)
    generations = stop - start - _count(turns["edited"] | ~(read | wrote), start, stop)
    return Frame({"generations": generations, **{name: total(name) for name in (*TOKENS, *LOST)}})


def usage_by_problem(scope: Scope, key: str, round: int | None) -> Frame:
    """The `usage` of each problem up to a round, finished or not, by `run` and by the column `key`."""
    pieces = []
    for turns in scope.batches("problem", key, *["round"] * (round is not None), *SPENDING):
        turns = turns if round is None else turns.take(turns["round"] <= round)
        edges = np.append(np.flatnonzero(changes(turns["run"], turns["problem"])), len(turns))
        spent = usage(turns, edges[:-1], edges[1:]).add(
            affected=affected(turns, edges[:-1], edges[1:]).values
        )
        pieces.append(turns.select("run", key).take(edges[:-1]).add(**spent.columns))
    rows = Frame.concat(pieces)
    if scope.kept is None:
        return rows
    return rows.take(matches(rows, scope.frame(scope.problems.select("run", key)), ["run", key]) >= 0)
