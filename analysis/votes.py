"""From ballots to winners."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import ibis
from ibis import Table

from mad_store.analysis.ballots import PROBLEM, Round, Selection, ballots
from mad_store.analysis.old_numbers import join_numbers
from mad_store.analysis.own_rules import weigh
from mad_store.analysis.rules import Rule
from mad_store.analysis.skill import with_options, with_skill

if TYPE_CHECKING:
    from mad_store.analysis.views import Views

Ties = Literal["first", "split", "wrong"]

_EQUAL = 1e-9
_ROUNDS = 2**20  # More than any run has, so that the seat decides a ballot's place before its round does.


class Method(NamedTuple):
    """How to vote."""

    rule: Rule
    ties: Ties = "first"
    calibration: Views | None = None
    in_sample: bool = False
    options: int = 10


def weighed(selection: Selection, method: Method, round: Round, columns: Iterable[str] = ()) -> Table:
    """The ballots, with a `weight` if the rule gives one."""
    rule = method.rule
    voter = ("task", "model", "persona") if "skill" in rule.reads else ()
    cast = ballots(selection, round, ("rule", *voter, *rule.reads, *columns), all_rounds=rule.all_rounds)
    if voter:
        cast = with_skill(cast, selection.views, method.calibration, in_sample=method.in_sample)
    if "options" in rule.reads:
        cast = with_options(cast, selection.views, method.options)
    return cast if rule.weight is None else weigh(cast, rule.weight)


def unweighable(cast: Table) -> Table:
    """The first ballot, if any, whose voter has no skill or whose weight is no finite number."""
    bad = cast.answer.notnull() & (cast.weight.isnan() | cast.weight.isinf()).fill_null(True)
    if "skill" in cast.columns:
        bad |= cast.skill.isnull()
    return cast.filter(bad).order_by(*PROBLEM, "round", "agent").limit(1)


def decide(cast: Table, selection: Selection, method: Method, by: Sequence[str] = ()) -> Table:
    """A row per vote in which every seat took its turn.

    Columns: run, problem, problem_key, `by`, round, last, seats, rule, answer, correct, score (the credit
    under `method.ties`), split (the credit with ties split), tie, and agreeing (the most ballots that one
    answer has in the voted round).
    """
    rule = method.rule
    keys = [*PROBLEM, *by, "voted"]
    if rule.quota:
        cast = cast.mutate(quota=rule.quota(cast))
    # Constant within a vote. As aggregates, they cost nothing in a query that does not read them.
    carried = ["problem_key", "last", "seats", "rule", *(["quota"] if rule.quota else [])]

    def group(rows: Table, *more: str, **values: ibis.Value) -> Table:
        return rows.aggregate(
            by=[*keys, *more], **{name: rows[name].arbitrary() for name in carried}, **values
        )

    tally = group(
        cast,
        "answer",
        total=cast.count() if rule.weight is None else cast.weight.sum(),
        place=(cast.agent * _ROUNDS + cast["round"] if rule.all_rounds else cast.agent).min(),
        present=cast.count(where=cast["round"] == cast.voted) if rule.all_rounds else cast.count(),
        correct=cast.correct.any(),
    )
    if selection.decimals and not rule.ceiling:
        plain, near = join_numbers(tally, keys)
        sums = {"total": near.total.sum(), "place": near.place.min(), "present": near.present.sum()}
        tally = plain.union(group(near, "answer", **sums, correct=near.correct.any()))

    parsed = tally.answer.notnull()
    standing = parsed & (tally.total >= tally.quota) if rule.quota else parsed
    # Lists spare the sort that a window over every vote would need.
    candidate = ibis.struct({name: tally[name] for name in ("place", "total", "correct", "answer")})
    votes = group(
        tally,
        candidates=candidate.collect(where=standing),
        top=tally.total.max(where=standing),
        present=tally.present.sum(),
        agreeing=tally.present.max(where=parsed),
        graded=tally.correct.notnull().any(),
    )
    votes = votes.filter(votes.present == votes.seats)
    votes = votes.mutate(leaders=votes.candidates.filter(lambda one: one["total"] >= votes.top - _EQUAL))
    return _score(votes, method, [*PROBLEM, "problem_key", *by, "last", "seats", "rule", "agreeing"])


def _score(votes: Table, method: Method, columns: Sequence[str]) -> Table:
    leaders = votes.leaders
    count, winner = leaders.length(), leaders.mins()
    tie = ibis.literal(False) if method.rule.ceiling else (count > 1).fill_null(False)
    if method.ties == "wrong":
        winner = tie.ifelse(None, winner)
    correct = votes.graded.ifelse(winner["correct"].fill_null(False), None)
    share = leaders.filter(lambda one: one["correct"]).length() / count
    split = (votes.graded & tie).ifelse(share, correct.cast("float64"))
    return votes.select(
        *columns,
        round="voted",
        answer=winner["answer"],
        correct=correct,
        score=split if method.ties == "split" else correct.cast("float64"),
        split=split,
        tie=tie,
    )


def vote(selection: Selection, method: Method, round: Round = None) -> Table:
    """Decide one round, or each round, of every finished problem."""
    return decide(weighed(selection, method, round), selection, method)


def rule_name(rows: Table, rule: Rule) -> ibis.Value:
    """The rule's name, given rows whose `rule` is their run's default."""
    return rows.rule if rule.name is None else ibis.literal(rule.name)
