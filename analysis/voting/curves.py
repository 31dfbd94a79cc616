"""Accuracy against the number of samples: the mean vote over all subsets of k unaided seats."""

from __future__ import annotations

import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mad_store.analysis.frames import Column, Frame, changes, ratio, sums
from mad_store.analysis.voting import accuracy, deciding, subsets
from mad_store.analysis.voting.intervals import wilson
from mad_store.analysis.voting.polls import LOST, Poll, polls
from mad_store.analysis.voting.rules import RULES
from mad_store.analysis.voting.stopping import TOKENS
from mad_store.analysis.voting.weighing import Rule, parts_of, weigh
from mad_store.schemas.errors import MadError
from mad_store.schemas.limits import MAX_AGENTS

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.outcomes import Assignment
    from mad_store.analysis.scope import Scope

logger = logging.getLogger(__name__)

# Every k would cost the square of the number of samples.
_STEPS = [*range(1, 16), *(2**power for power in range(4, MAX_AGENTS.bit_length()))]
_ALL = 1_000
"""Up to so many subsets of a problem are all voted on."""
_ERROR = 0.0005
"""The standard error of an accuracy from sampled subsets, so that it is within 0.2 points."""
_PILOT = 20_000
"""The subsets of a run that show how many more are needed."""
_AT_ONCE = 2**18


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


class _Subsets:
    """Votes among k of each problem's ballots."""

    def __init__(self, scope: Scope, rule: Rule, ballots: Frame, sizes: np.ndarray, k: int) -> None:
        self.scope, self.rule, self.sizes, self.k = scope, rule, sizes, k
        self.starts, self.spans_problems = np.cumsum(sizes) - sizes, rule.spans_problems
        self.ballots = ballots.add(seats=np.full(len(ballots), k))
        if not rule.windowed:
            weighed = weigh(scope, rule, self.ballots) if "seats" in rule.reads else ballots
            parts = (name for name in weighed.columns if name.startswith("_"))
            self.ballots = weighed.select("answer", "choice", "correct", *parts)

    def _scores(self, problems: np.ndarray, seats: np.ndarray) -> np.ndarray:
        """The mean score of each problem over its subsets, given as `seats[problem, subset]`."""
        rows = self.starts[problems, None, None] + seats
        count = len(problems) * seats.shape[1]
        chosen = self.ballots.take(rows.ravel()).add(vote=np.repeat(np.arange(count), self.k))
        if self.rule.windowed:
            chosen = weigh(self.scope, self.rule, self._apart(chosen))
        ties = None if self.rule.ceiling else self.scope.options.ties or "split"
        return deciding.decide(chosen, count, ties)["score"].reshape(len(problems), -1).mean(axis=1)

    def _apart(self, chosen: Frame) -> Frame:
        """Add the rule's parts. Each subset is a problem of its own, so the rule sees no other ballot."""
        for name in {"problem", "problem_key"}.intersection(chosen.columns):
            ids = chosen.take(slice(None, None, self.k)).array(name)
            apart = [f"{problem}#{vote}" for vote, problem in enumerate(ids)]
            chosen = chosen.add(**{name: Column(chosen["vote"], texts=apart)})
        parts = parts_of(self.rule, chosen)
        if self.spans_problems is None:  # Then a subset must be weighed the same when it is alone.
            self.spans_problems = any(
                not np.allclose(alone[name], parts[name][rows], equal_nan=True)
                for rows in (slice(self.k), slice(-self.k, None))
                for alone in [parts_of(self.rule, chosen.take(rows))]
                for name in parts.columns
            )
        if self.spans_problems:
            raise MadError(
                f"The rule {self.rule.name} weighs a ballot by those of other problems, and in a curve it "
                "may see one subset alone. Group it by `vote`, or store its weights with `mad label`."
            )
        return chosen.add(**parts.columns)

    def every(self, problems: np.ndarray, n: int) -> np.ndarray:
        seats = np.array([list(itertools.combinations(range(n), self.k))])
        return np.concatenate([self._scores(some, seats) for some in _chunks(problems, seats.size)])

    def sampled(self, problems: np.ndarray, n: int) -> np.ndarray:
        """Each shuffle of a problem's seats is cut into subsets."""
        chance, each = np.random.default_rng([n, self.k]), n // self.k

        def shuffled(times: int) -> np.ndarray:
            found = []
            for some in _chunks(np.repeat(problems, times), n):
                seats = chance.permuted(np.tile(np.arange(n, dtype=np.int16), (len(some), 1)), axis=1)
                seats = seats[:, : each * self.k].reshape(len(some), each, self.k)
                found.append(
                    self._scores(some, np.sort(seats) if self.scope.options.ties == "first" else seats)
                )
            return np.concatenate(found).reshape(len(problems), times)

        scores = shuffled(max(16, _PILOT // (each * len(problems))))
        needed = math.ceil(scores.var(axis=1, ddof=1).sum() / (len(problems) * _ERROR) ** 2)
        if needed > scores.shape[1]:
            scores = np.hstack([scores, shuffled(needed - scores.shape[1])])
        return scores.mean(axis=1)

    def means(self, run: np.ndarray) -> np.ndarray:
        """Each problem's mean score, or NaN if it has fewer than k ballots."""
        found = np.full(len(self.sizes), np.nan)
        hopeless = ~np.logical_or.reduceat(self.ballots["correct"], self.starts)
        found[hopeless & (self.sizes >= self.k)] = 0
        for n in np.unique(self.sizes[self.sizes >= self.k]).tolist():
            problems = np.flatnonzero((self.sizes == n) & ~hopeless)
            if len(problems) and math.comb(n, self.k) <= _ALL:
                found[problems] = self.every(problems, n)
            elif len(problems):  # Run by run, so that a run's curve does not depend on the others.
                for own in np.split(problems, np.flatnonzero(changes(run[problems]))[1:]):
                    found[own] = self.sampled(own, n)
        return found


def _chunks(problems: np.ndarray, ballots: int) -> list[np.ndarray]:
    step = max(1, _AT_ONCE // ballots)
    return [problems[start : start + step] for start in range(0, len(problems), step)]


def _means(
    scope: Scope, rule: Rule, ballots: Frame, sizes: np.ndarray, ks: Sequence[int]
) -> Iterator[np.ndarray]:
    """For each k, each problem's mean score."""
    ties, run = scope.options.ties or "split", ballots["run"][np.cumsum(sizes) - sizes]
    if rule.ceiling:
        yield from subsets.any_right(sums(ballots["vote"], ballots["correct"], len(sizes)), sizes, ks)
        return
    if not (rule.windowed or "seats" in rule.reads):
        ballots = weigh(scope, rule, ballots)
    counted = None
    if ties != "first" and not rule.windowed and set(rule.reads) <= {"seats"}:
        trial = ballots.take(np.full(len(ks), (ballots["answer"] >= 0).argmax())).add(seats=np.array(ks))
        trial = weigh(scope, rule, trial)
        if not any(part in trial for part in ("_weight", "_only", "_best")):
            quotas = np.nan_to_num(trial["_quota"]) if "_quota" in trial else np.ones(len(ks))
            counted = subsets.most_ballots(ballots, sizes, ks, quotas, split=ties == "split")
    for place, k in enumerate(ks):
        if counted is None:
            yield _Subsets(scope, rule, ballots, sizes, k).means(run)
        elif (left := np.isnan(counted[place]) & (sizes >= k)).any():
            rest = ballots.take(left[ballots["vote"]])
            counted[place, left] = _Subsets(scope, rule, rest, sizes[left], k).means(run[left])
            yield counted[place]
        else:
            yield counted[place]


def _points(poll: Poll, rule: Rule, asked: Sequence[int]) -> Iterator[Frame]:
    """For each k, a row for each run that has so many samples."""
    ballots, sizes = _samples(poll, rule)
    if not len(sizes):
        return
    vote, count, runs = ballots["vote"], len(sizes), len(poll.scope.names)
    run = ballots["run"][np.cumsum(sizes) - sizes]
    most = deciding.highest(run, sizes, runs, 0)
    ks = sorted({k for k in asked or [*_STEPS, *most.tolist()] if 0 < k <= most.max()})
    graded = sums(vote, ballots.known("correct"), count) > 0
    spent = {name: sums(vote, ballots.numbers(name), count) / sizes for name in TOKENS}
    lost = sums(vote, ballots["overflow"] | ballots["truncated"], count) > 0
    told = lost | (sums(vote, ballots.known("overflow") & ballots.known("truncated"), count) == sizes)
    for k, score in zip(ks, _means(poll.scope, rule, ballots, sizes, ks) if ks else (), strict=True):
        rows = Frame(
            {"run": run, "score": score, "graded": graded, "affected": Column.of_numbers(lost, told), **spent}
        )
        rows = rows.take(sizes >= k)
        problems, scored = np.bincount(rows["run"], minlength=runs), sums(rows["run"], rows["graded"], runs)
        tokens = {name: ratio(k * sums(rows["run"], rows[name], runs), problems) for name in TOKENS}
        yield (
            Frame({"run": Column(np.arange(runs, dtype=np.int32), texts=poll.scope.names)})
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
        figures = zip(("accuracy", "ci_low", "ci_high"), (mean, *wilson(mean * size, size)), strict=True)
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
        for rule, part in rules
        for poll in polls(part, rule, None, ("unaided", *LOST, *TOKENS), full=False)
        for point in _points(poll, rule, asked)
    ]
    rows = Frame.concat([blank, *points])
    # A run without a point keeps its blank row.
    rows = rows.take(rows.known("k") | (np.bincount(rows["run"], minlength=len(runs)) == 1)[rows["run"]])
    own = runs.take(rows["run"])
    tokens = rows.numbers("prompt_tokens") + rows.numbers("completion_tokens")
    rows = rows.add(
        tokens=Column.of_numbers(tokens, ~np.isnan(tokens)), left_out=own["posed"] - rows["problems"]
    )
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
    rows = accuracy.in_order(
        [_curve(scope, _unjudged(scope, one), sizes or ()) for one in accuracy.side_by_side(scope)]
    )
    if missing := sorted(set(sizes or ()) - set(rows["k"].tolist())):
        fault = f"--k {missing[0]}: no selected run has so many unaided seats on a finished problem."
        if len(missing) == len(set(sizes or ())):
            raise MadError(fault)
        logger.warning(fault)
    return scope.table(rows)
