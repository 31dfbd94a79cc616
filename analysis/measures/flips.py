"""Changes of mind: an agent's first answer against its last."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import ibis
from ibis import Table, _

from mad_store.analysis.measures.columns import by_problem_id, matching, with_columns
from mad_store.analysis.measures.equality import Equality
from mad_store.analysis.measures.metrics import PROBLEM, metric
from mad_store.analysis.measures.standalone import Standalone
from mad_store.analysis.outcomes import ballots, outcomes

if TYPE_CHECKING:
    from mad_store.analysis.options import Selectors
    from mad_store.analysis.scope import Scope

log = logging.getLogger(__name__)

KINDS = ("corrective", "harmful", "neutral")
_SEAT = (*PROBLEM, "agent")
_LISTED = (*_SEAT, "round", "problem_key", "model", "persona", "before", "after", "kind", "toward_majority")


class Pairs:
    """Each debater's two answers to each problem: its first and last, or `stepwise` those of adjacent rounds.

    Where a debater has heard another seat before its first ballot, all start from their standalone answers.
    A `lenient` one leaves out a seat that lacks these.
    """

    def __init__(
        self, scope: Scope, solo: Selectors = None, *, stepwise: bool = False, lenient: bool = False
    ) -> None:
        self.scope, self.stepwise, self.fault = scope, stepwise, None
        turns = scope.turns.filter(_["round"] == 1, _.ballot, ~_.unaided, ~_.edited).select("run").distinct()
        company = scope.seats.filter(_.agent == 1)  # A solo run's turns are unaided in its last round alone.
        self.heard = sorted(row["run"] for row in scope.rows(turns.semi_join(company, "run")))
        self.alone = None
        if self.heard:
            self.alone, opened = Standalone(scope, solo), scope.narrow(self.heard)
            seats = self.alone.debaters(opened).select("run", "agent", "model", "persona")
            rows = ballots(opened, round=1).select(*_SEAT, "problem_key").join(seats, ["run", "agent"])
            if lenient:
                self.fault = self.alone.unserved(self.alone.join(rows))
            rows = (
                self.alone.join(rows, unrivalled=True)
                if lenient
                else self.alone.served(self.alone.join(rows))
            )
            self._openings = rows.filter(_.found).select(*_SEAT, before="alone", was_correct="alone_correct")
        self.equal = self.alone.equal if self.alone else Equality(scope)

    def table(self, scope: Scope | None = None) -> Table:
        """Each pair's later turn, with `before`, `was_correct` and `kind`. `scope` is a part of the whole."""
        scope = scope or self.scope
        rows = self._steps(scope) if self.stepwise else self._ends(scope)
        equal = (rows.before.isnull() & rows.answer.isnull()) | self.equal(rows.run, rows.before, rows.answer)
        kind = ibis.cases(
            (rows.correct & ~rows.was_correct, "corrective"),
            (rows.was_correct & ~rows.correct, "harmful"),
            (~equal & ~rows.correct, "neutral"),
        )
        return rows.mutate(
            after="answer", kind=kind, changed=kind.notnull() | (rows.correct.isnull() & ~equal)
        )

    def _ends(self, scope: Scope) -> Table:
        # In a run of one round that starts unaided, the first turn is the last, and needs no join.
        still = {run for run, facts in scope.facts.items() if facts.rounds == 1} - {*self.heard}
        moving = scope.narrow({*scope.names} - still)
        rows = self._paired(ballots(moving, round="last"), ballots(moving, round=1), _SEAT)
        single = ballots(scope.narrow(still), round=1).mutate(before="answer", was_correct="correct")
        return rows.union(single.mutate(single=True)) if still else rows

    def _steps(self, scope: Scope) -> Table:
        turns = ballots(scope, round="each")
        return self._paired(turns, turns.mutate(round=_["round"] + 1), (*_SEAT, "round"))

    def _paired(self, later: Table, earlier: Table, keys: Sequence[str]) -> Table:
        earlier = earlier.select(*keys, before="answer", was_correct="correct").view()
        if self.alone:
            kept = earlier if self.stepwise else earlier.filter(earlier.run.notin(self.heard))
            openings = self._openings.mutate(round=ibis.literal(1, "int64"))
            earlier = kept.union(openings.select(*kept.columns))
        return later.join(earlier, keys).mutate(single=False)

    def flips(self, pairs: Table) -> Table:
        """The changed pairs. `toward_majority`: more than half of the peers started from the new answer."""
        pairs = pairs.filter(~pairs.single)
        changed, moment = pairs.filter(pairs.changed), [*PROBLEM, "round"]
        held = pairs.group_by(*moment, after="before").aggregate(holders=pairs.count())
        if (
            not self.equal.plain
        ):  # Not as a condition of the outer join: DuckDB would compare all pairs of rows.
            near = changed.select(*moment, "after").distinct().join(held.rename(before="after"), moment)
            held = near.group_by(*moment, "after").aggregate(
                holders=near.holders.sum(where=self.equal(near.run, near.before, near.after))
            )
        rows = changed.left_join(held, [*moment, "after"])
        # A flip can cross the edge of the gold's tolerance, and yet be to an equal answer.
        peers = rows.holders.fill_null(0) - self.equal(rows.run, rows.before, rows.after).ifelse(1, 0)
        return rows.select(*changed.columns, toward_majority=peers * 2 > rows.seats - 1)


def view(scope: Scope) -> Table:
    """Every run's flips. SQL has no --solo, so a seat without one solo run is left out."""
    pairs = Pairs(scope, lenient=True)
    if pairs.fault:
        log.warning(f"The view flips leaves out seats that lack one solo run. {pairs.fault}")
    return pairs.flips(pairs.table()).select(*_LISTED)


def listed(pairs: Pairs, part: Scope) -> Table:
    rows = pairs.flips(pairs.table(part)).select(*_LISTED)
    return rows.order_by("run", *by_problem_id(rows), "agent", "round")


def counted(pairs: Pairs, part: Scope, by: Sequence[str] = ()) -> Table:
    """Counts and rates by run and `by`. Without gold, the kinds are unknown."""
    keys, rows = ["run", *by], with_columns(pairs.table(part), part, by)
    of_kind = {kind: _of_kind(rows, kind) for kind in KINDS}
    counts = rows.group_by(keys).aggregate(
        pairs=rows.count(),
        changed=rows.changed.sum(),
        **{kind: found.sum() for kind, found in of_kind.items()},
        **{f"{kind}_rate": found.mean() for kind, found in of_kind.items()},
        unparsed=(rows.changed & (rows.before.isnull() | rows.after.isnull())).sum(),
    )
    toward = pairs.flips(rows).group_by(keys).aggregate(toward_majority=_.toward_majority.sum())
    rows = counts.left_join(toward, matching(counts, toward, keys))
    return rows.select(*counts.columns, toward_majority=rows.toward_majority.fill_null(0)).order_by(keys)


def by_run(counts: Table, scope: Scope) -> Table:
    """Give every run a row, and add how often the last vote put right a wrong first one."""
    first = outcomes(scope, "correct", round=1).select(*PROBLEM, was_correct="correct")
    both = outcomes(scope, "correct", round="last").filter(_.correct.notnull()).left_join(first, PROBLEM)
    repairs = both.group_by("run").aggregate(
        wrong_first=(~both.was_correct).sum(), overturned=(both.correct & ~both.was_correct).sum()
    )
    runs = scope.runs.select("run", "rule", all_pairs=_.problems * _.agents)
    rows = runs.left_join(counts, "run").left_join(repairs, "run", rname="{name}_repairs")
    # With no pair at all nothing flipped; with pairs but no gold, the count is unknown.
    values = {
        name: name if name.endswith("_rate") else rows.pairs.isnull().ifelse(0, rows[name])
        for name in (*counts.columns[1:], "wrong_first", "overturned")
    }
    return rows.select(
        "run",
        **values,
        overturn_rate=rows.overturned / rows.wrong_first.nullif(0),
        rule="rule",
        left_out=rows.all_pairs - rows.pairs.fill_null(0),
    ).order_by("run")


def _of_kind(pairs: Table, kind: str) -> ibis.Value:
    return pairs.correct.notnull().ifelse(pairs.kind.identical_to(kind), None)


def moves(scope: Scope, solo: Selectors = None) -> Table:
    """The pairs, with a yes or no for `flip` and for each kind. Kinds are NULL where there is no gold."""
    pairs = Pairs(scope, solo, stepwise=scope.options.round == "each").table()
    return pairs.mutate(flip="changed", **{kind: _of_kind(pairs, kind) for kind in KINDS}).drop("kind")


@metric(options=("parser",))
def flip_rate(scope: Scope, *, solo: Selectors = None) -> Table:
    return moves(scope, solo).mutate(value="flip")


@metric(options=("parser",))
def corrective_rate(scope: Scope, *, solo: Selectors = None) -> Table:
    return moves(scope, solo).mutate(value="corrective")


@metric(lower_is_better=True, options=("parser",))
def harmful_rate(scope: Scope, *, solo: Selectors = None) -> Table:
    return moves(scope, solo).mutate(value="harmful")


@metric(lower_is_better=True, options=("parser",))
def neutral_rate(scope: Scope, *, solo: Selectors = None) -> Table:
    return moves(scope, solo).mutate(value="neutral")
