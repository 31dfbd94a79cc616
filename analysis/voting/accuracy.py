"""Votes as users read them: by run, or by problem."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mad_store.analysis import outcomes
from mad_store.analysis.frames import Column, Frame, highest, ranges, ratio, sums
from mad_store.analysis.scope import Scope
from mad_store.analysis.voting.choosing import Assignment, defaults

if TYPE_CHECKING:
    from ibis import Table

SCORES = ("score", "split", "tie", "affected")
"""The columns of votes that `totals` needs."""
_Z = 1.959963984540054


def vote(scope: Scope, *, by_problem: bool) -> Table:
    asked = scope.assignments
    if by_problem:
        return scope.table(_by_problem(scope))
    default = outcomes.frame(scope, "score", rules=defaults(scope)) if len(asked) > 1 else None
    return scope.table(outcomes.by_run(scope, [_by_run(scope, rules, default) for rules in asked]))


def _by_problem(scope: Scope) -> Frame:
    shown = ("answer", "correct", "score", "tie", "affected")
    frames = [
        outcomes.frame(scope, "rule", "problem_key", *shown, rules=rules) for rules in scope.assignments
    ]
    rows = Frame.concat(frames).select("run", "rule", "problem", "problem_key", "round", *shown)
    # Each rule's votes are in the order of their ids as text. Problem 9 must come before problem 10.
    place = np.concatenate([np.arange(len(votes)) for votes in frames])
    length = np.fromiter(map(len, rows.texts("problem")), int)[rows["problem"]]
    return rows.take(np.lexsort((place, length, rows["run"])))


def for_each_run(scope: Scope, rules: Assignment) -> Frame:
    """A row per run: its `rule`, and the problems `posed`."""
    named = {run: rule.name for rule, runs in rules for run in runs}
    posed = {run: facts.problems for run, facts in scope.facts.items()}
    if scope.kept is not None:
        posed = {row["run"]: row["problems"] for row in scope.rows("SELECT run, problems FROM runs")}
    return Frame({"run": Column.of_texts(scope.names)}).add(
        rule=Column.of_texts(named[run] for run in scope.names),
        posed=np.array([posed[run] for run in scope.names], int),
    )


def wilson(right: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's 95% interval. NaN where `size` is 0."""
    with np.errstate(all="ignore"):
        size = np.asarray(size, float)
        share, pull = right / size, _Z**2 / size
        middle = share + pull / 2
        half = np.sqrt(np.maximum(share * (1 - share), 0) * pull + pull**2 / 4)
        low, high = (middle - half) / (1 + pull), (middle + half) / (1 + pull)
    return np.where(share == 0, 0.0, low), np.where(share == 1, 1.0, high)


def _known(votes: Frame, name: str, size: int) -> np.ndarray:
    known = votes.columns[name].known
    return np.bincount(votes["run"] if known is None else votes["run"][known], minlength=size)


def count(votes: Frame, name: str, size: int) -> Column:
    """The sum of a column's known values in each run. NULL if it has none."""
    return Column.of_numbers(sums(votes["run"], votes[name], size), _known(votes, name, size) > 0)


def mean(votes: Frame, name: str, size: int) -> Column:
    return ratio(sums(votes["run"], votes[name], size), _known(votes, name, size))


def totals(scope: Scope, rules: Assignment, votes: Frame, *means: str, by_round: bool = False) -> Frame:
    """What every table of accuracies shows of each run, or run and round, and the `means` of more."""
    rows = for_each_run(scope, rules)
    if by_round:
        rounds = np.array([run.rounds for run in scope.facts.values()], int)
        round, run = ranges(np.ones_like(rounds), rounds + 1)
        rows = rows.take(run).add(round=round)
        votes = votes.add(run=(np.cumsum(rounds) - rounds)[votes["run"]] + votes["round"] - 1)
    size = len(rows)
    problems = np.bincount(votes["run"], minlength=size)
    return rows.select("run", "rule", *["round"] * by_round).add(
        problems=problems,
        accuracy=mean(votes, "score", size),
        accuracy_split=mean(votes, "split", size),
        **{name: mean(votes, name, size) for name in means},
        ties=sums(votes["run"], votes["tie"], size),
        left_out=rows["posed"] - problems,
        affected=count(votes, "affected", size),
    )


def _by_run(scope: Scope, rules: Assignment, default: Frame | None) -> Frame:
    """With the `default` rule's votes, also the paired difference from them."""
    votes, size = outcomes.frame(scope, "answer", "correct", *SCORES, rules=rules), len(scope.names)
    votes = votes.add(run=votes["run"].astype(np.intp))
    run, graded = votes["run"], votes.known("score")
    rows = totals(scope, rules, votes)
    paired = {}
    if default is not None:
        change = votes["score"] - default["score"]
        moves = {"delta": change, "fixed": change > 0, "broken": change < 0}
        moved = votes.add(**{name: Column.of_numbers(values, graded) for name, values in moves.items()})
        paired = {name: (mean if name == "delta" else count)(moved, name, size) for name in moves}
    scored = _known(votes, "score", size)
    low, high = wilson(sums(run, votes["score"], size), scored)
    notes = {
        run: "a ceiling: it looks at the gold" for rule, runs in rules if rule.reads_gold for run in runs
    }
    notes |= dict.fromkeys(scope.source.essays, "no vote applies to essays")
    rows = rows.add(
        round=Column.of_numbers(highest(run, votes["round"], size, 0), rows["problems"] > 0),
        correct=count(votes, "score" if scope.options.ties == "split" else "correct", size),
        ci_low=Column.of_floats(low),
        ci_high=Column.of_floats(high),
        undecided=sums(run, votes["answer"] < 0, size),
        no_gold=rows["problems"] - scored,
        note=Column.of_texts(map(notes.get, scope.names)),
        **paired,
    )
    first = ("run", "rule", "round", "problems", "correct", "accuracy", "ci_low", "ci_high", "ties")
    return rows.select(
        *first, "accuracy_split", *paired, "undecided", "left_out", "no_gold", "affected", "note"
    )
