"""Votes as users read them: by run, or by problem."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mad_store.analysis import outcomes
from mad_store.analysis.frames import Column, Frame, ranges, ratio, sums
from mad_store.analysis.voting.deciding import highest
from mad_store.analysis.voting.intervals import wilson
from mad_store.analysis.voting.weighing import assigned, defaults

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.outcomes import Assignment
    from mad_store.analysis.scope import Scope

SCORES = ("score", "split", "tie", "affected")
"""The columns of votes that `totals` needs."""


def side_by_side(scope: Scope) -> list[Assignment]:
    """Each rule asked for over all the runs, or else each run under its default."""
    if scope.options.rule or scope.options.weight is not None:
        return [[(rule, scope)] for rule in scope.rules]
    return [assigned(scope)]


def vote(scope: Scope, *, by_problem: bool) -> Table:
    asked = side_by_side(scope)
    if by_problem:
        shown = ("rule", "problem_key", "answer", "correct", "score", "tie", "affected")
        frames = [outcomes.frame(scope, *shown, rules=rules) for rules in asked]
        rows = Frame.concat(frames)
        # Problem 9 comes before problem 10.
        ids = rows.texts("problem")
        order = np.array(sorted(range(len(ids)), key=ids.__getitem__), int)
        ranks = order[np.fromiter(map(len, ids), int)[order].argsort(kind="stable")].argsort()
        rows = rows.take(np.lexsort((ranks[rows["problem"]], rows["run"])))
        return scope.table(rows.select("run", "rule", "problem", "problem_key", "round", *shown[2:]))
    default = outcomes.frame(scope, "score", rules=defaults(scope)) if len(asked) > 1 else None
    return scope.table(in_order([_by_run(scope, rules, default) for rules in asked]))


def in_order(frames: Sequence[Frame]) -> Frame:
    """One frame from one per rule, run by run."""
    rows = Frame.concat(frames)
    return rows.take(np.argsort(rows["run"], kind="stable"))


def for_each_run(scope: Scope, rules: Assignment) -> Frame:
    """A row per run: its `rule`, and the problems `posed`."""
    named = {run: rule.name for rule, runs in rules for run in runs.names}
    posed = {run: facts.problems for run, facts in scope.facts.items()}
    if scope.kept is not None:
        posed = {row["run"]: row["problems"] for row in scope.rows(scope.runs.select("run", "problems"))}
    return Frame(
        {
            "run": Column(np.arange(len(scope.names), dtype=np.int32), texts=scope.names),
            "rule": Column.of_texts(named[run] for run in scope.names),
            "posed": np.array([posed[run] for run in scope.names], int),
        }
    )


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
        name: "a ceiling: it looks at the gold"
        for rule, runs in rules
        if rule.reads_gold
        for name in runs.names
    }
    notes |= dict.fromkeys(scope.source.essays, "no vote applies to essays")
    rows = rows.add(
        round=Column.of_numbers(highest(run, votes["round"], size, 0), rows["problems"] > 0),
        correct=count(votes, "score" if scope.options.ties == "split" else "correct", size),
        ci_low=Column.of_numbers(low, scored > 0),
        ci_high=Column.of_numbers(high, scored > 0),
        undecided=sums(run, votes["answer"] < 0, size),
        no_gold=rows["problems"] - scored,
        note=Column.of_texts(map(notes.get, scope.names)),
        **paired,
    )
    first = ("run", "rule", "round", "problems", "correct", "accuracy", "ci_low", "ci_high", "ties")
    return rows.select(
        *first, "accuracy_split", *paired, "undecided", "left_out", "no_gold", "affected", "note"
    )
