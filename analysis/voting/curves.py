"""Accuracy against the number of samples: the mean vote over all subsets of k unaided seats."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mad_store.analysis.frames import Column, Frame, changes, highest, ratio, sums
from mad_store.analysis.outcomes import LOST, TOKENS, affected, by_run
from mad_store.analysis.scope import Scope
from mad_store.analysis.voting import accuracy, subsets
from mad_store.analysis.voting.choosing import Assignment
from mad_store.analysis.voting.polls import Poll, polls
from mad_store.analysis.voting.rules import RULES
from mad_store.analysis.voting.weighing import Rule
from mad_store.schemas.errors import MadError
from mad_store.schemas.limits import MAX_AGENTS

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)

# Every k would cost the square of the number of samples.
_STEPS = [*range(1, 16), *(2**power for power in range(4, MAX_AGENTS.bit_length()))]


def _samples(poll: Poll, rule: Rule) -> tuple[Frame, np.ndarray]:
    """Each problem's unaided ballots, from its round that has most. Also how many each problem has."""
    turns, votes = poll.turns, poll.votes
    unaided = turns["unaided"] & turns["ballot"] if "ballot" in turns else turns["unaided"]
    before = np.append(0, np.cumsum(unaided))
    sizes = np.where(votes["round"] <= votes["last"], before[votes["stop"]] - before[votes["start"]], 0)
    order = np.lexsort((-votes["round"], -sizes, votes["opening"]))
    best = order[changes(votes["opening"][order])]
    poll.votes = votes.take(best[sizes[best] > 0])
    reads = [name for name in rule.reads if name not in ("voted", "ballot")]
    ballots = poll.cast([*reads, *LOST, *TOKENS], only=unaided)
    ballots = ballots.add(voted=ballots["round"], ballot=np.ones(len(ballots), bool))
    ballots = ballots.take(poll.kept[ballots["vote"]])
    ballots = ballots.add(vote=np.cumsum(changes(ballots["vote"])) - 1)
    return ballots, np.bincount(ballots["vote"])


def _points(poll: Poll, rule: Rule, asked: Sequence[int]) -> Iterator[Frame]:
    """For each k, a row for each run that has so many samples."""
    ballots, sizes = _samples(poll, rule)
    if not len(sizes):
        return
    vote, count, runs = ballots["vote"], len(sizes), len(poll.scope.names)
    run = ballots["run"][np.cumsum(sizes) - sizes]
    most = highest(run, sizes, runs, 0)
    ks = sorted({k for k in asked or [*_STEPS, *most.tolist()] if 0 < k <= most.max()})
    graded = sums(vote, ballots.known("correct"), count) > 0
    spent = {name: sums(vote, ballots.numbers(name), count) / sizes for name in TOKENS}
    lost = affected(ballots, np.cumsum(sizes) - sizes, np.cumsum(sizes))
    for k, score in zip(ks, subsets.means(poll.scope, rule, ballots, sizes, ks) if ks else (), strict=True):
        rows = Frame({"run": run, "score": score, "graded": graded, "affected": lost, **spent})
        rows = rows.take(sizes >= k)
        problems, scored = np.bincount(rows["run"], minlength=runs), sums(rows["run"], rows["graded"], runs)
        tokens = {name: ratio(k * sums(rows["run"], rows[name], runs), problems) for name in TOKENS}
        yield (
            Frame({"run": Column.of_texts(poll.scope.names)})
            .add(k=np.full(runs, k), problems=problems, **_estimate(rows, scored))
            .add(affected=accuracy.count(rows, "affected", runs), **tokens)
            .take((problems > 0) & (bool(asked) | (k in _STEPS) | (most == k)))
        )


def _estimate(rows: Frame, scored: np.ndarray) -> dict[str, Column]:
    """The mean over problems, with Wilson's interval for as many yes-or-no votes as are as precise."""
    with np.errstate(all="ignore"):
        mean, square = (sums(rows["run"], rows["score"] ** power, len(scored)) / scored for power in (1, 2))
        variance = square - mean**2
        size = np.where(variance > 1e-12, scored * mean * (1 - mean) / variance, scored)
        figures = zip(
            ("accuracy", "ci_low", "ci_high"), (mean, *accuracy.wilson(mean * size, size)), strict=True
        )
    return {name: Column.of_numbers(values, scored > 0) for name, values in figures}


def _curve(scope: Scope, rules: Assignment, asked: Sequence[int]) -> Frame:
    runs = accuracy.for_each_run(scope, rules)
    whole, fraction = np.zeros(len(runs), int), np.zeros(len(runs))
    unknown = np.zeros(len(runs), bool)
    blank = runs.select("run").add(k=Column(whole, unknown), problems=whole)
    blank = blank.add(**dict.fromkeys(("accuracy", "ci_low", "ci_high"), Column(fraction, unknown)))
    blank = blank.add(affected=Column(whole, unknown), **dict.fromkeys(TOKENS, Column(fraction, unknown)))
    points = [
        point
        for rule, names in rules
        for poll in polls(scope.narrow(names), rule, None, ("unaided", *LOST, *TOKENS), full=False)
        for point in _points(poll, rule, asked)
    ]
    rows = Frame.concat([blank, *points])
    # A run without a point keeps its blank row.
    rows = rows.take(rows.known("k") | (np.bincount(rows["run"], minlength=len(runs)) == 1)[rows["run"]])
    own = runs.take(rows["run"])
    tokens = rows.numbers("prompt_tokens") + rows.numbers("completion_tokens")
    rows = rows.add(tokens=Column.of_floats(tokens), left_out=own["posed"] - rows["problems"])
    return own.select("run", "rule").add(**rows.columns)


def _unjudged(scope: Scope, rules: Assignment) -> Assignment:
    """No judge saw a subset, so a run that has one votes as in the rounds before its judge speaks."""
    if scope.options.rule and any(rule.built_in is RULES["judge"] for rule, _ in rules):
        raise MadError(
            "The rule judge has no curve, since no judge saw a subset of the seats. Choose another."
        )
    return [(Rule("plurality") if rule.built_in is RULES["judge"] else rule, runs) for rule, runs in rules]


def curve(scope: Scope, sizes: Sequence[int] | None) -> Table:
    """A row per run, rule and k. Tokens are means per problem."""
    if sizes and min(sizes) < 1:
        raise MadError(f"--k counts samples, so it is at least 1, not {min(sizes)}.")
    rows = by_run(scope, [_curve(scope, _unjudged(scope, one), sizes or ()) for one in scope.assignments])
    if missing := sorted(set(sizes or ()) - set(rows["k"].tolist())):
        fault = f"--k {missing[0]}: no selected run has so many unaided seats on a finished problem."
        if len(missing) == len(set(sizes or ())):
            raise MadError(fault)
        logger.warning(fault)
    return scope.table(rows)
