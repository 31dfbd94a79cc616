"""From weighed ballots to winners. Every vote is counted here.

The ballots lie in order of `vote`, and within a vote in the order that breaks ties.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mad_store.analysis.frames import Column, Frame, changes, highest

EQUAL = 1e-9


class Tally(NamedTuple):
    """Ballots in groups, one for each vote and answer."""

    rows: np.ndarray
    """The ballots, group by group."""
    starts: np.ndarray
    """Where each group starts in `rows`."""
    sizes: np.ndarray
    first: np.ndarray
    """Each group's first ballot."""
    vote: np.ndarray


def tally(vote: np.ndarray, choice: np.ndarray, counts: np.ndarray) -> Tally:
    """Group the ballots that count. `choice` is equal for equal answers."""
    shift, width = len(vote).bit_length(), int(choice.max(initial=0)).bit_length()
    rows = np.flatnonzero(counts)
    key = vote << width | choice
    key = key if len(rows) == len(key) else key[rows]
    if int(vote[-1:].sum()).bit_length() + width + shift < 63:  # Sorting values is quicker than `argsort`.
        key <<= shift
        key |= rows
        key.sort()
        rows = key & (2**shift - 1)
        key >>= shift
    else:
        order = np.argsort(key, kind="stable")
        key, rows = key[order], rows[order]
    starts = np.flatnonzero(changes(key))
    return Tally(rows, starts, np.diff(starts, append=len(rows)), rows[starts], key[starts] >> width)


def decide(ballots: Frame, votes: int, ties: str | None) -> Frame:
    """A row per vote: answer, correct, tie, score (the credit under `ties`) and split (with ties split).

    `ties` is None for a rule that cannot tie. The rule's parts are the columns `_weight`, `_quota`, `_only`
    and `_best`, where it gives them.
    """
    vote, counts = ballots["vote"], ballots["choice"] >= 0
    if "_only" in ballots:
        counts &= ballots["_only"]
    if "_best" in ballots:
        best = ballots["_best"]
        counts &= ~np.isnan(best)
        counts &= best == highest(vote[counts], best[counts], votes, -np.inf)[vote]
    groups = tally(vote, ballots["choice"], counts)
    total, place = np.ones_like(groups.sizes) if "_best" in ballots else groups.sizes, groups.first
    weightless = None
    if "_weight" in ballots and len(place):
        weights = ballots["_weight"][groups.rows]
        total = np.add.reduceat(weights, groups.starts)
        if not weights.all():  # A ballot of weight 0 does not speak for its answer in a tie.
            first = np.minimum.reduceat(np.where(weights != 0, groups.rows, len(vote)), groups.starts)
            weightless = first == len(vote)
            place = np.where(weightless, place, first)

    if total.dtype.kind == "f":
        leads = total >= highest(groups.vote, total, votes, -np.inf)[groups.vote] - EQUAL
    else:
        leads = total == highest(groups.vote, total, votes, 0)[groups.vote]
    if "_quota" in ballots:
        quota = ballots["_quota"][place]
        standing = total >= quota - EQUAL
        top = highest(groups.vote[standing], total[standing].astype(float), votes, -np.inf)
        leads = standing & (total >= top[groups.vote] - EQUAL)
    leaders = np.flatnonzero(leads)
    tie = np.bincount(groups.vote[leaders], minlength=votes) > 1
    if weightless is not None:
        leaders = leaders[~(weightless[leaders] & tie[groups.vote[leaders]])]
    return _score(ballots, groups.vote[leaders], place[leaders], tie & (ties is not None), ties)


def _score(ballots: Frame, led: np.ndarray, leaders: np.ndarray, tie: np.ndarray, ties: str | None) -> Frame:
    """`leaders` holds the first ballot of each leading answer, and `led` its vote."""
    votes, nobody = len(tie), len(ballots)
    winner = np.full(votes, nobody)
    np.minimum.at(winner, led, leaders)
    if ties == "wrong":
        winner[tie] = nobody
    right, known, _ = ballots.columns["correct"]
    correct = np.append(right, False)[winner]
    graded = None if known is None else np.bincount(ballots["vote"][known], minlength=votes) > 0
    share = np.bincount(led, right[leaders], votes) / np.maximum(np.bincount(led, minlength=votes), 1)
    split = np.where(tie, share, correct)
    return Frame(
        {
            "answer": Column(
                np.append(ballots["answer"], np.int32(-1))[winner], texts=ballots.texts("answer")
            ),
            "correct": Column(correct, graded),
            "score": Column(split if ties == "split" else correct.astype(float), graded),
            "split": Column(split, graded),
            "tie": tie,
        }
    )


def spread(ballots: Frame, votes: int) -> Frame:
    """A row per vote: `agreeing`, the most ballots that one answer has, and the `entropy` of the answers."""
    groups = tally(ballots["vote"], ballots["choice"], ballots["choice"] >= 0)
    parsed = np.bincount(groups.vote, groups.sizes, votes)
    share = groups.sizes / parsed[groups.vote]
    entropy = np.bincount(groups.vote, share * np.log2(1 / share), votes).astype(float)
    agreeing = highest(groups.vote, groups.sizes, votes, 0)
    return Frame({"agreeing": agreeing, "entropy": Column.of_numbers(entropy, parsed > 0)})
