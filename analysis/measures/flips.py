"""Changes of mind: an agent's first answer against its last."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
from ibis import Table

from mad_store.analysis import outcomes
from mad_store.analysis.frames import Column, Frame, changes, groups, matches, ranges, ratio, sums
from mad_store.analysis.measures.columns import apart
from mad_store.analysis.measures.metrics import SHARE, metric
from mad_store.analysis.options import Selectors
from mad_store.analysis.progress import ballots
from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.analysis.twins import told_apart, twins
from mad_store.analysis.voting.accuracy import for_each_run
from mad_store.analysis.voting.choosing import defaults
from mad_store.analysis.voting.polls import Poll, polls
from mad_store.analysis.voting.weighing import Rule

log = logging.getLogger(__name__)

KINDS = ("corrective", "harmful", "neutral")
_SEAT = (*PROBLEM, "agent")
_ABOUT = ("problem_key", "model", "persona")
_HEARD = """
WITH opening AS (FROM turns JOIN (SELECT run, agents FROM runs) USING (run) WHERE round = 1),
seen AS (SELECT run, agent, unnest(saw).agent AS source FROM opening WHERE agent < agents)
SELECT run FROM opening WHERE ballot AND saw IS NULL AND agents > 1
    AND run NOT IN (SELECT run FROM turns WHERE unaided AND round > 1)
UNION SELECT run FROM (SELECT DISTINCT run, source FROM seen WHERE source != agent)
SEMI JOIN (SELECT DISTINCT run, agent AS source FROM opening WHERE lower(role) != 'tool') USING (run, source)
"""


def _heard(scope: Scope) -> list[str]:
    """The runs in which a debater has heard another seat before its first ballot."""
    found: set[str] = set()
    for turns in scope.batches("round", "ballot", "unaided", "edited"):
        aided = (turns["round"] == 1) & turns["ballot"] & ~turns["unaided"] & ~turns["edited"]
        found.update(turns.texts("run")[code] for code in np.unique(turns["run"][aided]))
    # A turn is also aided if it is a solo run's early one, or was told what to argue, or used a tool.
    return scope.narrow(found).having(_HEARD).names if found else []


def _openings(scope: Scope, solo: Selectors, *, lenient: bool) -> Frame:
    """The standalone answers that the debaters of these runs start from."""
    from mad_store.analysis.measures.standalone import Standalone

    alone = Standalone(scope, solo)
    seats = alone.debaters(scope).select("run", "agent", "model", "persona", "checkpoint")
    rows = ballots(scope, round=1).select(*_SEAT, "problem_key", opener="model")
    rows = rows.join(seats, ["run", "agent"])
    # A fork may have handed the seat to another model since.
    rows = rows.mutate(model=rows.opener.nullif(rows.checkpoint).coalesce(rows.model))
    if lenient and (fault := alone.unserved(alone.join(rows))):
        log.warning(f"The view flips leaves out seats that lack one solo run. {fault}")
    rows = alone.join(rows, unrivalled=True) if lenient else alone.served(alone.join(rows))
    return scope.frame(rows.filter(rows.found).select(*_SEAT, answer="alone", correct="alone_correct"))


def pairs(
    scope: Scope,
    solo: Selectors = None,
    columns: Sequence[str] = (),
    *,
    stepwise: bool = False,
    lenient: bool = False,
) -> Iterator[Frame]:
    """Each debater's first and last answer to each problem, or `stepwise` those of adjacent rounds.

    They come a few runs at a time, with these `columns` of the later turn. Where a debater has heard another
    seat before its first ballot, all start from their standalone answers. `lenient` leaves out who has none.
    """
    heard = _heard(scope)
    openings = _openings(scope.narrow(heard), solo, lenient=lenient) if heard else None
    for poll in polls(scope, Rule(""), "each", [*columns, "edited"], full=False):
        yield _paired(poll, columns, stepwise, np.isin(poll.scope.names, heard), openings)


def _earlier(poll: Poll, ballots: Frame, later: np.ndarray, *, stepwise: bool) -> np.ndarray:
    """For these ballots, their seat's in the first round, or `stepwise` in the round before. -1 if none."""
    votes, vote, agent = poll.votes, ballots["vote"], ballots["agent"]
    problem, round = np.cumsum(changes(votes["run"], votes["problem"])) - 1, votes["round"]
    start = np.arange(len(votes)) - 1 if stepwise else np.flatnonzero(changes(problem))[problem]
    sound = (problem[start] == problem) & (round[start] == (round - 1 if stepwise else 1))
    first_slot = np.cumsum(votes["seats"]) - votes["seats"]
    seated = np.full(int(votes["seats"].sum()), -1)
    seated[first_slot[vote] + agent] = np.arange(len(vote))
    found = seated.take(first_slot[start[vote[later]]] + agent[later], mode="clip") if len(later) else later
    return np.where(sound[vote[later]], found, -1)


def _holders(poll: Poll, vote: np.ndarray, before: Column, after: Column, rows: np.ndarray) -> np.ndarray:
    """For some rows, how many seats of their vote started from the answer that they ended with."""
    width, stirred = len(before.texts or ()) + 1, np.bincount(vote[rows], minlength=len(poll.votes)) > 0
    held, holders = np.unique((vote * width + before.values + 1)[stirred[vote]], return_counts=True)
    camp, own = ranges(*(held.searchsorted((vote[rows] + end) * width) for end in (0, 1)))
    theirs = Column(held[camp] % width - 1, texts=before.texts)
    return sums(own, holders[camp] * poll.same(theirs, after.take(rows[own]), vote[rows[own]]), len(rows))


def _paired(
    poll: Poll, columns: Sequence[str], stepwise: bool, heard: np.ndarray, openings: Frame | None
) -> Frame:
    votes, ballots = poll.votes, poll.cast([*columns, "edited"])
    later = np.flatnonzero((poll.kept & (stepwise | (votes["round"] == votes["last"])))[ballots["vote"]])
    vote, earlier = ballots["vote"][later], _earlier(poll, ballots, later, stepwise=stepwise)
    said = ballots.select("answer", "correct", "edited")
    if openings is not None:
        opens = (heard[votes["run"]] & ((not stepwise) | (votes["round"] == 1)))[vote]
        found = matches(ballots.select(*_SEAT).take(later[opens]), openings, _SEAT)
        earlier[opens] = np.where(found < 0, -1, len(ballots) + found)
        said = Frame.concat([said, openings.add(edited=np.zeros(len(openings), bool))])
    later, vote, earlier = (rows[earlier >= 0] for rows in (later, vote, earlier))
    before, after = said.take(earlier), said.take(later)
    was, now = before.columns["answer"], after.columns["answer"]

    graded, moved = after.known("correct"), ~poll.same(was, now, vote)
    corrective = after["correct"] & before.known("correct") & ~before["correct"]
    harmful = before["correct"] & graded & ~after["correct"]
    neutral = moved & graded & ~after["correct"] & ~harmful
    flip = corrective | harmful | neutral | (moved & ~graded)

    # More than half of the peers started from the new answer. A flip of the verdict alone may keep its own.
    flips, toward = np.flatnonzero(flip & now.mask()), np.zeros(len(flip), bool)
    peers = _holders(poll, vote, was, now, flips) - ~moved[flips]
    toward[flips] = peers * 2 > votes["seats"][vote[flips]] - 1

    kinds = zip(KINDS, (corrective, harmful, neutral), strict=True)
    rows = ballots.select(*_SEAT, *columns).take(later)
    rows = rows.add(round=votes["round"][vote], cast_in=ballots["round"][later], before=was, after=now)
    rows = rows.add(was_correct=before.columns["correct"], flip=flip, toward_majority=toward)
    rows = rows.add(**{kind: Column.of_numbers(found, graded) for kind, found in kinds})
    # A fork's edit counts among the peers' answers, but no model held it or came to it.
    return rows.take(~(before["edited"] | after["edited"]))


def listed(scope: Scope, solo: Selectors = None, *, stepwise: bool = False, lenient: bool = False) -> Table:
    """The pairs that changed."""
    found = pairs(scope, solo, _ABOUT, stepwise=stepwise, lenient=lenient)
    rows = Frame.concat([batch.take(batch["flip"]) for batch in found])
    kind = Column(np.select([rows[kind] for kind in KINDS], range(len(KINDS)), -1), texts=KINDS)
    shown = (*_SEAT, "round", *_ABOUT, "before", "after", "kind", "toward_majority")
    return scope.table(rows.add(kind=kind).select(*shown))


def _counts(rows: Frame, group: np.ndarray, size: int) -> Frame:
    """Without gold, the kinds are unknown. With no pair at all, nothing flipped."""
    every, graded = np.bincount(group, minlength=size), sums(group, rows.known("neutral"), size)
    kinds = {kind: sums(group, rows[kind], size) for kind in KINDS}
    return Frame({"pairs": every, "changed": sums(group, rows["flip"], size)}).add(
        **{kind: Column.of_numbers(found, (graded > 0) | (every == 0)) for kind, found in kinds.items()},
        **{f"{kind}_rate": ratio(found, graded) for kind, found in kinds.items()},
        unparsed=sums(group, rows["flip"] & ((rows["before"] < 0) | (rows["after"] < 0)), size),
        toward_majority=sums(group, rows["toward_majority"], size),
    )


def by_columns(scope: Scope, solo: Selectors, by: Sequence[str]) -> Table:
    """Counts and rates by run and by columns of turns or problems."""
    own, meta = apart(scope, [name for name in by if name not in (*_SEAT, "round")])
    posed = scope.frame(scope.with_meta(meta).select(*PROBLEM, *meta)) if meta else None
    alike, pieces = twins(scope) if "model" in by else (), []
    for rows in pairs(scope, solo, own, stepwise="round" in by):
        if alike:
            rows = scope.frame(told_apart(scope.table(rows), scope, alike))
        if posed is not None:
            rows = rows.add(**posed.select(*meta).take(matches(rows, posed, PROBLEM)).columns)
        group, firsts = groups(rows, ["run", *by])
        pieces.append(firsts.add(**_counts(rows, group, len(firsts)).columns))
    return scope.keep(scope.table(Frame.concat(pieces)).order_by("run", *by))


def by_run(scope: Scope, solo: Selectors = None) -> Table:
    """A row for every run, with how often its last vote put right a wrong first one."""
    counts = Frame.concat([_counts(rows, rows["run"], len(rows.texts("run"))) for rows in pairs(scope, solo)])
    votes = outcomes.frame(scope, "correct", "final", round="each")
    votes = votes.take(votes.known("correct"))
    firsts, lasts = votes.take(votes["round"] == 1), votes.take(votes["final"])
    place = matches(lasts, firsts, PROBLEM)
    lasts, wrong = lasts.take(place >= 0), ~firsts["correct"][place[place >= 0]]
    known = (np.bincount(lasts["run"], minlength=len(counts)) > 0) | (counts["pairs"] == 0)
    for name, found in (("wrong_first", wrong), ("overturned", wrong & lasts["correct"])):
        counts = counts.add(**{name: Column.of_numbers(sums(lasts["run"], found, len(counts)), known)})
    runs, agents = for_each_run(scope, defaults(scope)), [facts.agents for facts in scope.facts.values()]
    return scope.table(
        runs.select("run").add(
            **counts.columns,
            overturn_rate=ratio(counts["overturned"], counts["wrong_first"]),
            rule=runs.columns["rule"],
            left_out=runs["posed"] * np.array(agents, int) - counts["pairs"],
        )
    )


def moves(
    scope: Scope, solo: Selectors = None, *, kept: Sequence[str] = ("was_correct", "flip", *KINDS)
) -> Frame:
    """The pairs, with a yes or no for `flip` and for each kind. Kinds are NULL where there is no gold."""
    found = pairs(scope, solo, ["problem_key"], stepwise=scope.options.round == "each")
    return Frame.concat([rows.select(*_SEAT, "round", "cast_in", "problem_key", *kept) for rows in found])


def _rate(scope: Scope, solo: Selectors, name: str) -> Frame:
    rows = moves(scope, solo, kept=[name])
    return rows.add(value=rows.columns[name])


@metric(unit=SHARE, options=("parser",))
def flip_rate(scope: Scope, *, solo: Selectors = None) -> Frame:
    """Per turn: whether a debater's last answer differs from its first.

    With `--by round`, this and the next three compare each round with the one before.
    """
    return _rate(scope, solo, "flip")


@metric(unit=SHARE, options=("parser",))
def corrective_rate(scope: Scope, *, solo: Selectors = None) -> Frame:
    """Per turn: whether a debater ends right after starting wrong."""
    return _rate(scope, solo, "corrective")


@metric(unit=SHARE, lower_is_better=True, options=("parser",))
def harmful_rate(scope: Scope, *, solo: Selectors = None) -> Frame:
    """Per turn: whether a debater ends wrong after starting right."""
    return _rate(scope, solo, "harmful")


@metric(unit=SHARE, lower_is_better=True, options=("parser",))
def neutral_rate(scope: Scope, *, solo: Selectors = None) -> Frame:
    """Per turn: whether a debater ends on another wrong answer than it started with."""
    return _rate(scope, solo, "neutral")
