"""What weighted rules know of a ballot: its voter's skill, and its problem's number of options."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from mad_store.analysis.frames import Column, Frame, changes, keys, matches, ratio
from mad_store.analysis.voting.deciding import highest, tally

if TYPE_CHECKING:
    from mad_store.analysis.scope import Scope
    from mad_store.analysis.views import RunFacts

VOTER = ("model", "persona")
EVIDENCE = (*VOTER, "problem_key", "unaided", "edited")
"""The columns of a run's own turns that show its voters' skill."""

OPEN_OPTIONS = 10


def calibration(teachers: Scope) -> Frame:
    """How many unaided turns each voter has `taken` on each problem, and got `right`. Copies count once."""
    return teachers.frame(
        teachers.sql("""
        WITH shown AS NOT MATERIALIZED (
            SELECT task, t.model, t.persona, seats.label AS arm, problem_key, draw, origin, correct
            FROM turns AS t JOIN runs USING (run) JOIN seats USING (run, agent)
            WHERE unaided AND correct IS NOT NULL AND agent < agents AND NOT edited
        ), copies AS (
            SELECT task, model, persona, arm, problem_key, draw, bool_or(correct) AS correct
            FROM shown WHERE origin IS NOT NULL GROUP BY ALL
        ), own AS NOT MATERIALIZED (FROM shown WHERE origin IS NULL)
        SELECT task, model, persona, arm, problem_key, count_if(correct)::BIGINT AS "right", count(*) AS taken
        FROM (
            SELECT task, model, persona, arm, problem_key, correct FROM own UNION ALL
            SELECT task, model, persona, arm, problem_key, correct FROM copies
            ANTI JOIN (FROM own SEMI JOIN copies USING (problem_key)) AS o
            ON o.draw = copies.draw AND o.problem_key = copies.problem_key
                AND o.task IS NOT DISTINCT FROM copies.task
        ) GROUP BY ALL
        """)
    )


def with_arms(turns: Frame, runs: Collection[RunFacts]) -> Frame:
    """Add each seat's `arm`, if any run has some."""
    if not any(run.arms for run in runs):
        return turns
    arms = [run.arms or [None] for run in runs]
    sizes = np.array([len(seats) for seats in arms])
    seat = (np.cumsum(sizes) - sizes)[turns["run"]] + np.minimum(turns["agent"], sizes[turns["run"]] - 1)
    return turns.add(arm=Column.of_texts(itertools.chain(*arms)).take(seat))


def own_evidence(turns: Frame, debating: np.ndarray) -> Frame:
    shown = turns["unaided"] & turns.known("correct") & ~turns["edited"] & debating
    return turns.select("run", *VOTER, "problem_key", *["arm"] * ("arm" in turns)).add(
        right=turns["correct"] & shown, taken=shown
    )


def skill(ballots: Frame, evidence: Frame, *, in_sample: bool) -> Column:
    """The share correct among the voter's unaided turns, in its run or else on its task. NULL without any."""
    voter = ["run" if "run" in evidence else "task", *VOTER]

    def totals(*names: str) -> list[np.ndarray]:
        ours, theirs, size = keys(ballots, evidence, names)
        return [np.bincount(theirs, evidence[name], size)[ours] for name in ("right", "taken")]

    def share(*names: str) -> Column:
        right, taken = totals(*names)
        right_here, taken_here = (0, 0) if in_sample else totals(*names, "problem_key")
        return ratio(right - right_here, taken - taken_here)

    pooled = share(*voter)
    if "arm" not in ballots:
        return pooled
    own = share(*voter, "arm")  # Two settings of one model are two voters, where there is evidence of each.
    return Column.of_numbers(
        np.where(own.mask() & ballots.known("arm"), own.values, pooled.values), pooled.mask()
    )


def listed_options(scope: Scope) -> Frame:
    """The problems that list options, and how many."""
    listed = (
        "SELECT run, problem, len(choices) AS options FROM problems WHERE kind = 'choice' AND options > 1"
    )
    return scope.frame(scope.whole.sql(listed))


def options(votes: Frame, listed: Frame, otherwise: int | None) -> np.ndarray:
    return np.append(listed["options"], otherwise or OPEN_OPTIONS)[matches(votes, listed, ("run", "problem"))]


def inferred(ballots: Frame, pool: np.ndarray) -> Column:
    """Each voter's skill without golds, by EM on the one-coin model of Dawid and Skene.

    A voter is right with probability p, and otherwise picks evenly among the other `options`. `pool` says
    which ballots learn together. Each pool stops by itself, so that none depends on another.
    """
    pooled = ballots.select(*VOTER, *["arm"] * ("arm" in ballots)).add(pool=pool)
    voters, _, size = keys(pooled, pooled.take(slice(0)), list(pooled.columns))
    voters = (np.cumsum(np.bincount(voters, minlength=size) > 0) - 1)[voters]
    p = np.full(int(voters.max(initial=-1)) + 1, np.nan)
    pool_of = highest(voters, pool, len(p), 0)
    learning = ballots["choice"] >= 0
    steps = 0
    while learning.any():
        answers = tally(ballots["vote"], ballots["choice"], learning)
        voter, answer = voters[answers.rows], np.repeat(np.arange(len(answers.sizes)), answers.sizes)
        opens = changes(answers.vote)
        vote, starts = np.cumsum(opens) - 1, np.flatnonzero(opens)
        choices = ballots["options"][answers.first]
        unvoted = np.maximum(choices[starts] - np.bincount(vote), 0)
        head_start, cast = answers.sizes * np.log(choices - 1), np.bincount(voter, minlength=len(p))
        active = cast > 0
        settled = np.zeros(int(pool_of.max()) + 1, bool)
        # The arrays above are made anew once the pools that have settled hold half of the ballots.
        while 2 * cast[active].sum() > len(voter):
            if steps:
                odds = np.bincount(answer, np.log(p / (1 - p))[voter]) + head_start
                top = np.maximum(np.maximum.reduceat(odds, starts), np.where(unvoted > 0, 0, -np.inf))
                likely = np.exp(odds - top[vote])
                belief = likely / (np.bincount(vote, likely) + unvoted * np.exp(-np.maximum(top, 0)))[vote]
            else:
                belief = answers.sizes / np.bincount(vote, answers.sizes)[vote]
            new = (np.bincount(voter, belief[answer], len(p))[active] / cast[active]).clip(0.02, 0.98)
            change = np.nan_to_num(np.abs(new - p[active]), nan=1)
            settled = highest(pool_of[active], change, len(settled), 0) < 1e-6
            p[active], steps = new, steps + 1
            active &= ~settled[pool_of] & (steps < 200)
        learning &= active[voters]
    return Column.of_numbers(p[voters], ~np.isnan(p)[voters])
