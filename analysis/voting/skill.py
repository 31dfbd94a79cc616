"""What weighted rules know of a ballot: its voter's skill, and its problem's number of options."""

from __future__ import annotations

import itertools
from collections.abc import Collection

import numpy as np

from mad_store.analysis.frames import Column, Frame, groups, keys, matches, ratio, sums
from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.analysis.views import SETUP, RunFacts

VOTER = ("model", "persona")
EVIDENCE = (*VOTER, "problem_key", "unaided", "edited")
"""The columns of a run's own turns that show its voters' skill."""

_TAUGHT = ("task", *VOTER, "_setup", "problem_key")

OPEN_OPTIONS = 10


def calibration(teachers: Scope) -> Frame:
    """How many unaided turns each voter has `taken` on each problem, and got `right`. Copies count once."""
    pieces, copied = [], False
    for turns in teachers.batches(*EVIDENCE, "agent", "correct", "origin"):
        facts = teachers.narrow(turns.texts("run")).facts.values()
        shown, copies = own_evidence(with_setups(turns, facts), facts), turns.known("origin")
        copied |= bool((shown["taken"] & copies).any())
        shown = with_tasks(shown.take(shown["taken"] & ~copies), facts)
        group, found = groups(shown.add(_setup=_setups(shown)), _TAUGHT)
        pieces.append(found.add(right=sums(group, shown["right"], len(found)), taken=np.bincount(group)))
    return Frame.concat([*pieces, _copies(teachers)] if copied else pieces)


def _copies(teachers: Scope) -> Frame:
    """The same for the copies whose original is not among these runs."""
    return teachers.frame(
        teachers.sql(f"""
        WITH shown AS NOT MATERIALIZED (
            SELECT task, t.model, t.persona, {SETUP} AS _setup, problem_key, draw, origin, correct
            FROM turns AS t JOIN runs USING (run) JOIN seats AS seat USING (run, agent)
            WHERE unaided AND correct IS NOT NULL AND agent < agents AND NOT edited
        )
        SELECT task, model, persona, _setup, problem_key,
            bool_or(correct)::BIGINT AS "right", 1::BIGINT AS taken
        FROM (FROM shown WHERE origin IS NOT NULL) AS copy
        ANTI JOIN (FROM shown WHERE origin IS NULL) AS own ON own.draw = copy.draw
            AND own.problem_key = copy.problem_key AND own.task IS NOT DISTINCT FROM copy.task
        GROUP BY task, model, persona, _setup, problem_key, draw
        """)
    )


def with_setups(turns: Frame, runs: Collection[RunFacts]) -> Frame:
    """Add each seat's `_setup`, if any run has some."""
    if not any(run.setups for run in runs):
        return turns
    setups = [run.setups or [None] for run in runs]
    sizes = np.array([len(seats) for seats in setups])
    seat = (np.cumsum(sizes) - sizes)[turns["run"]] + np.minimum(turns["agent"], sizes[turns["run"]] - 1)
    return turns.add(_setup=Column.of_texts(itertools.chain(*setups)).take(seat))


def with_tasks(rows: Frame, runs: Collection[RunFacts]) -> Frame:
    return rows.add(task=Column.of_texts(run.task for run in runs).take(rows["run"]))


def _setups(rows: Frame) -> Column:
    return rows.columns.get("_setup") or Column(np.full(len(rows), -1, np.int32), texts=())


def own_evidence(turns: Frame, runs: Collection[RunFacts]) -> Frame:
    """For each turn, whether it is `taken` as a sign of its voter's skill, and whether it is then `right`."""
    debating = turns["agent"] < np.array([run.agents for run in runs], int)[turns["run"]]
    shown = turns["unaided"] & turns.known("correct") & ~turns["edited"] & debating
    return turns.select("run", *VOTER, "problem_key", *["_setup"] * ("_setup" in turns)).add(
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
    if not _setups(evidence).mask().any():
        return pooled
    ballots = ballots.add(_setup=_setups(ballots))
    # Two settings of one model are two voters, where there is evidence of each.
    own = share(*voter, "_setup")
    return Column.of_numbers(np.where(own.mask(), own.values, pooled.values), pooled.mask())


def listed_options(scope: Scope) -> Frame:
    """The problems that list options, and how many."""
    listed = (
        "SELECT run, problem, len(choices) AS options FROM problems WHERE kind = 'choice' AND options > 1"
    )
    return scope.frame(scope.whole.sql(listed))


def options(votes: Frame, listed: Frame, otherwise: int | None) -> np.ndarray:
    """The number of possible answers in each vote."""
    return np.append(listed["options"], otherwise or OPEN_OPTIONS)[matches(votes, listed, PROBLEM)]
