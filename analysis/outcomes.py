"""A row per run, problem and round: the vote, whether a turn was lost, and what it all took."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mad_store.analysis.frames import Column, Frame
from mad_store.analysis.progress import progress
from mad_store.analysis.voting import deciding
from mad_store.analysis.voting.polls import LOST, PROBLEM, Poll, Round, polls
from mad_store.analysis.voting.weighing import Rule, assigned
from mad_store.schemas.errors import MadError

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.scope import Scope

VOTE = ("answer", "correct", "score", "split", "tie")
SPREAD = ("agreeing", "entropy")
COLUMNS = ("problem_key", "last", "final", "carried", "seats", "rule", *VOTE, *SPREAD, "affected")
"""`score` is the vote's credit under --ties, and `split` its credit with ties split. A `carried` round
comes after the problem's `last`. `affected` says that a turn so far overflowed or was truncated."""
USAGE = ("generations", "prompt_tokens", "completion_tokens", "seconds", *LOST)
"""Totals over the turns of all roles so far. They are computed only if named."""
PAID = ("prompt_tokens", "completion_tokens", "edited")
"""The columns that tell a generation."""

Assignment = Sequence[tuple[Rule, "Scope"]]


def voted_round(scope: Scope, round: Round | None = None) -> Round:
    """The round named, or else that of the options, or else the last."""
    chosen: Round = next(one for one in (round, scope.options.round, "last") if one is not None)
    most = max((run.rounds for run in scope.facts.values()), default=1)
    if chosen not in ("each", "last") and not (isinstance(chosen, int | np.integer) and 1 <= chosen <= most):
        raise MadError(f"There is no round {chosen}: the selected runs have rounds 1 to {most}.")
    return chosen


def outcomes(scope: Scope, *columns: str, round: Round | None = None) -> Table:
    """The votes on finished problems in which every seat took its turn, with the columns named."""
    return scope.table(frame(scope, *columns, round=round))


def frame(scope: Scope, *columns: str, round: Round | None = None, rules: Assignment | None = None) -> Frame:
    """The same in order of run, whose codes follow `scope.names`. `rules` overrides the options'."""
    round, columns = voted_round(scope, round), columns or COLUMNS
    needs = [name for name in columns if name in ("problem_key", *USAGE[1:])]
    needs += LOST * ("affected" in columns) + PAID * ("generations" in columns)
    if rules is None:
        rules = assigned(scope) if {*columns} & {"rule", *VOTE} else []
    pieces = [
        of_poll(poll, rule, columns).take(poll.kept)
        for rule, runs in rules or [(Rule(""), scope)]
        for poll in polls(runs, rule, round, needs)
    ]
    return gathered(scope, pieces)


def gathered(scope: Scope, pieces: Sequence[Frame]) -> Frame:
    """The rows of several polls in order of run, whose codes follow `scope.names`."""
    none = pieces[0].take(slice(0)).add(run=Column(np.zeros(0, np.int32), texts=scope.names))
    rows = Frame.concat([none, *pieces])
    return rows.take(np.argsort(rows["run"], kind="stable")) if (np.diff(rows["run"]) < 0).any() else rows


def of_poll(poll: Poll, rule: Rule, columns: Sequence[str]) -> Frame:
    """The outcome of each of a poll's votes."""
    votes, wanted = poll.votes, set(columns)
    so_far = votes["opening"], votes["stop"]
    found = votes.add(
        final=votes["round"] == votes["last"],
        carried=votes["round"] > votes["last"],
        rule=Column(np.zeros(len(votes), np.int32), texts=[rule.name]),
        **{name: poll.total(name, *so_far) for name in wanted.intersection(USAGE[1:])},
    )
    if wanted.intersection(VOTE):
        ties = None if rule.ceiling else poll.scope.options.ties or "first"
        found = found.add(**deciding.decide(poll.weighed(rule), len(votes), ties).columns)
    if wanted.intersection(SPREAD):
        found = found.add(**deciding.spread(poll.cast(), len(votes)).columns)
    if "generations" in wanted:
        found = found.add(generations=generations(poll, *so_far))
    if "affected" in wanted:
        found = found.add(affected=poll.affected(*so_far))
    if "problem_key" in wanted:
        found = found.add(problem_key=poll.turns.columns["problem_key"].take(votes["start"]))
    return found.select(*PROBLEM, "round", *columns)


def generations(poll: Poll, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """How many turns of each stretch a model was asked for. A script's or a tool's took no tokens."""
    turns = poll.turns
    free = (turns.numbers("prompt_tokens") == 0) & (turns.numbers("completion_tokens") == 0)
    unpaid = np.flatnonzero(free | turns["edited"])
    return stop - start - (unpaid.searchsorted(stop) - unpaid.searchsorted(start))


def cast(scope: Scope, *columns: str, round: Round | None = None) -> Iterator[Frame]:
    """The ballots of those votes, a few runs at a time, with these columns of turns or `seats`.

    They are numbered by `vote`, and `choice` is equal, within a vote, for equal answers.
    """
    for poll in polls(scope, Rule("", columns), voted_round(scope, round)):
        rows = poll.cast(columns)
        vote = rows["vote"]
        voted = poll.votes["round"][vote]
        rows = rows.add(round=voted, last=poll.votes["last"][vote], carried=voted > rows["round"])
        yield rows.take(poll.kept[vote])


def _even(scope: Scope) -> bool:
    return all(run.complete and not (run.ragged or run.irregular) for run in scope.facts.values())


def finished(scope: Scope) -> Table:
    """The turns of finished problems, of all roles, with the run's `seats` and the problem's `last` round."""
    scope.tell_reading()
    if _even(scope):
        return scope.sql(
            "FROM turns JOIN (SELECT run, agents AS seats, rounds AS last FROM runs) USING (run)"
        )
    ends = "SELECT * EXCLUDE (kind) FROM ends"
    return scope.sql(f"FROM turns JOIN ({ends}) USING (run, problem)", ends=progress(scope))


def ballots(scope: Scope, round: Round | None = None) -> Table:
    """The ballots of finished problems, parsed or not. A `carried` one was cast before its `round`."""
    round = voted_round(scope, round)
    rows = "FROM finished WHERE ballot"
    if scope.source.essays.intersection(scope.names):
        rows = f"FROM ({rows}) ANTI JOIN (FROM problems WHERE kind = 'essay') USING (run, problem)"
    if any(run.irregular for run in scope.facts.values()):
        rows = f"""
        SELECT t.* REPLACE (voted AS round), voted > round AS carried FROM ({rows}) AS t JOIN (
            SELECT run, problem, round, unnest(range(round, if(irregular, later, round + 1))) AS voted FROM (
                SELECT *, lead(round, 1, rounds + 1) OVER (PARTITION BY run, problem ORDER BY round) AS later
                FROM (SELECT DISTINCT run, problem, round FROM finished WHERE ballot)
                JOIN (SELECT run, rounds, irregular FROM runs) USING (run)
            )
        ) USING (run, problem, round)"""
    else:
        rows = f"SELECT *, false AS carried FROM ({rows})"
    return scope.sql(
        rows if round == "each" else f"FROM ({rows}) WHERE round = {round}", finished=finished(scope)
    )
