"""Adaptive stopping: what each run would have scored and spent had it stopped once the vote was settled."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mad_store.analysis import outcomes
from mad_store.analysis.frames import Column, Frame, changes, ratio, sums
from mad_store.analysis.scope import Scope
from mad_store.analysis.voting import accuracy, deciding, rules
from mad_store.analysis.voting.choosing import assigned
from mad_store.analysis.voting.polls import Poll, polls
from mad_store.analysis.voting.weighing import Rule
from mad_store.schemas.errors import MadError

if TYPE_CHECKING:
    from ibis import Table

_SPENT = ("generations", "generations_full", "tokens", "tokens_full")


def _settling_seats(ballots: Frame, seats: np.ndarray, lead: int | None) -> np.ndarray:
    """How many ballots it takes in each vote to put the leader out of reach, or `lead` ahead."""
    groups = deciding.tally(ballots["vote"], ballots["choice"], ballots["choice"] >= 0)
    support = np.zeros(len(ballots), int)  # For the ballot's answer, with this one.
    support[groups.rows] = np.arange(1, len(groups.rows) + 1) - np.repeat(groups.starts, groups.sizes)
    needed, row, waiting = seats.copy(), np.cumsum(seats) - seats, np.arange(len(seats))
    top = second = np.zeros(len(seats), int)
    taken = 0
    while len(waiting):
        now, taken = support[row + taken], taken + 1
        top, second = np.maximum(top, now), np.where(now > top, second, np.maximum(second, now))
        left = seats[waiting] - taken
        settled = (top - second > left) | (top - second >= (lead or np.inf)) | (left == 0)
        needed[waiting[settled]] = taken
        waiting, row, top, second = (one[~settled] for one in (waiting, row, top, second))
    return needed


def _stops(poll: Poll, rule: Rule, lead: int | None, agreement: float) -> Frame:
    """A row per problem: its vote at the stop, and the `full` run's score, and what each took."""
    votes = poll.votes.add(**outcomes.of_poll(poll, rule, (*outcomes.VOTE, "agreeing", "affected")).columns)
    opens = changes(votes["opening"])
    problem, final = np.cumsum(opens) - 1, votes["round"] == votes["last"]
    settled = votes["agreeing"] / votes["seats"] >= agreement - deciding.EQUAL
    if (alone := votes["seats"] == 1).any():  # A lone seat has to agree with itself.
        answer, each = votes.columns["answer"], np.arange(len(votes))
        repeats = poll.same(answer.take(each - 1), answer, each) & answer.mask() & ~opens
        settled = np.where(alone, repeats, settled)
    candidates, ends = np.flatnonzero(settled | final), np.flatnonzero(final & poll.kept)
    first = np.full(len(votes), len(votes))
    np.minimum.at(first, problem[candidates], candidates)
    at = first[problem[ends]]
    early, full = votes.take(at), votes.take(ends)

    sampled = np.flatnonzero((early["last"] == 1) & ~poll.irregular[early["run"]])
    if rule.built_in is rules.plurality and len(sampled):
        chosen = np.zeros(len(votes), bool)
        chosen[at[sampled]] = True
        ballots = poll.cast()
        ballots = ballots.take(chosen[ballots["vote"]])
        ballots = ballots.add(vote=(np.cumsum(chosen) - 1)[ballots["vote"]])
        needed = _settling_seats(ballots, early["seats"][sampled], lead)
        early["stop"][sampled] = early["start"][sampled] + needed
        if lead:  # Otherwise no vote changes.
            taken = ballots.take(ballots["agent"] < needed[ballots["vote"]])
            decided = deciding.decide(taken, len(sampled), poll.scope.options.ties or "first")
            for name in ("score", "split", "tie"):
                early[name][sampled] = decided[name]

    def spent(until: Frame, suffix: str) -> dict[str, np.ndarray]:
        took = outcomes.usage(poll.turns, until["opening"], until["stop"])
        tokens = took.numbers("prompt_tokens") + took.numbers("completion_tokens")
        return {f"generations{suffix}": took["generations"], f"tokens{suffix}": tokens}

    return early.select(*accuracy.SCORES, "run").add(
        full=full.columns["score"], **spent(early, ""), **spent(full, "_full")
    )


def stopping(scope: Scope, *, lead: int | None, agreement: float) -> Table:
    if lead is not None and lead < 1:
        raise MadError(f"--lead counts ballots, so it is at least 1, not {lead}.")
    if not 0 < agreement <= 1:
        raise MadError(f"--agreement is a share of the seats, above 0 and at most 1, not {agreement}.")
    facts = scope.facts.values()
    if lead and not any((run.rounds == 1 or run.ragged) and run.rule == "plurality" for run in facts):
        raise MadError("--lead has no bearing on runs that are not samples under plurality. Leave it out.")
    if agreement < 1 and not any(run.rounds > 1 and run.agents > 1 for run in facts):
        raise MadError("--agreement has no bearing on runs that are not debates. Leave it out.")
    assignment, size = assigned(scope), len(scope.names)
    stops = [
        _stops(poll, rule, lead, agreement)
        for rule, runs in assignment
        for poll in polls(scope.narrow(runs), rule, "each", outcomes.SPENDING)
    ]
    votes = outcomes.by_run(scope, stops)
    rows = accuracy.totals(scope, assignment, votes)
    votes = votes.add(delta=Column.of_numbers(votes["score"] - votes["full"], votes.known("score")))
    spent = {
        name: np.where(rows["problems"] > 0, sums(votes["run"], votes[name], size), np.nan) for name in _SPENT
    }
    rows = rows.add(
        accuracy_full=accuracy.mean(votes, "full", size),
        delta=accuracy.mean(votes, "delta", size),
        **{
            name: Column.of_numbers(np.nan_to_num(one).astype(int), ~np.isnan(one))
            for name, one in spent.items()
        },
        **{
            f"{name}_saved": ratio(spent[f"{name}_full"] - spent[name], spent[f"{name}_full"])
            for name in _SPENT[::2]
        },
    )
    return scope.table(rows.select(*(name for name in rows.columns if name != "left_out"), "left_out"))
