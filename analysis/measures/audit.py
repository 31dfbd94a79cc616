"""Whether a result measures the models, or the window, the cap and the budget."""

from collections.abc import Sequence

import ibis
from ibis import Table, _

from mad_store.analysis.frames import Column
from mad_store.analysis.measures.columns import matching
from mad_store.analysis.measures.cost import total
from mad_store.analysis.outcomes import frame
from mad_store.analysis.progress import ended_early
from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.analysis.voting.accuracy import SCORES, totals
from mad_store.analysis.voting.choosing import assigned


def audit(scope: Scope, *, by_round: bool) -> Table:
    """A row per run, or per run and round."""
    keys = ["run", "round"] if by_round else ["run"]
    votes = frame(scope, *SCORES, round="each" if by_round else "last")
    spared = votes.known("score") & votes.known("affected") & ~votes["affected"]
    votes = votes.add(accuracy_unaffected=Column.of_numbers(votes["score"], spared))
    scores = scope.table(totals(scope, assigned(scope), votes, "accuracy_unaffected", by_round=by_round))
    runs = scope.runs.select("run", "agents", "rounds", "status", "context", "irregular", posed="problems")
    faults = scope.keep(_faults(scope, keys))
    ends = ended_early(scope)
    essays = scope.problems.filter(_.kind == "essay").select("run", essays=True).distinct()
    rows = (
        scores.join(runs, "run")
        .left_join(faults, keys, rname="{name}_faults")
        .left_join(_room_for_overflows(scope, faults, keys), keys, rname="{name}_room")
        .left_join(_mismatches(scope, faults, ends), "run", rname="{name}_arms")
        .left_join(ends, "run", rname="{name}_ends")
        .left_join(essays, "run", rname="{name}_essays")
    )
    turns = rows.turns.fill_null(0)
    counts = {
        name: (turns == 0).ifelse(0, rows[name])
        for name in ("overflowed", "truncated", "unparsed", "empty", "unknown")
    }
    counts["unparsed"] = rows.essays.ifelse(None, counts["unparsed"])  # They have no answer to parse.
    planned = rows.irregular.ifelse(None, rows.posed * rows.agents * (1 if by_round else rows.rounds))
    partial = rows.status == "partial"
    needed = rows.reruns.isnull().ifelse(rows.longest, ibis.greatest(rows.longest, rows.room))
    rows = rows.select(
        *keys,
        turns=turns,
        **counts,
        missing=partial.ifelse(planned - turns, 0),
        **{name: name for name in ("rule", "problems", "accuracy", "accuracy_split", "left_out", "affected")},
        accuracy_unaffected="accuracy_unaffected",
        ended_early=rows.ended_early.fill_null(0),
        context="context",
        window_needed=(rows.longest.isnull() | (rows.reruns.notnull() & rows.room.isnull())).ifelse(
            None, needed
        ),
        mismatch="mismatch",
        passed=(~partial & (counts["overflowed"] == 0) & ~rows.spoilt.fill_null(False)).fill_null(False),
    )
    return scope.keep(rows.order_by(keys))


def _faults(scope: Scope, keys: Sequence[str]) -> Table:
    turns = scope.turns
    length = turns.prompt_tokens + turns.completion_tokens
    return turns.group_by(keys).aggregate(
        turns=turns.count(),
        overflowed=total(turns.overflow),
        lost=turns.overflow.any(),
        truncated=total(turns.truncated),
        unparsed=turns.answer.isnull().sum(),
        empty=turns["empty"].sum(),
        unknown=turns.overflow.isnull().sum(),
        spoilt=(turns.truncated | turns["empty"]).any(),
        aided=(~turns.unaided).any(),
        longest=(length.notnull() | turns.overflow.fill_null(False)).all().ifelse(length.max(), None),
    )


def _room_for_overflows(scope: Scope, faults: Table, keys: Sequence[str]) -> Table:
    """An overflowed turn needs its prompt, its cap, and the cap again for each lost turn that it saw.

    Those would have had text, and so lengthened its prompt. Without `saw`, it is those of earlier rounds.
    """
    lost = scope.having(faults.filter(_.lost)).turns.filter(_.overflow)
    lost = lost.join(scope.seats.select("run", "agent", "max_tokens"), ["run", "agent"])
    ref = ibis.struct({name: lost[name] for name in ("agent", "round", "step")})
    lost = lost.mutate(
        every=ref.collect().over(group_by=PROBLEM), rank=ibis.rank().over(group_by=PROBLEM, order_by="round")
    )
    earlier = lost.saw.isnull().ifelse(
        lost["rank"], lost.saw.filter(lambda one: lost.every.contains(one)).length()
    )
    lost = lost.mutate(room=lost.prompt_tokens + lost.max_tokens * (earlier + 1))
    return lost.group_by(keys).aggregate(
        reruns=lost.count(), room=lost.room.notnull().all().ifelse(lost.room.max(), None)
    )


def _mismatches(scope: Scope, faults: Table, ends: Table) -> Table:
    """Among runs of the same models on the same task: unequal caps, and debates that no sample matches."""
    seats = scope.seats.join(scope.runs.select("run", "agents"), "run").filter(_.agent < _.agents)
    models = seats.group_by("run").aggregate(models=_.model.collect(distinct=True).sort().join("+"))
    aided, arms = faults.group_by("run").aggregate(aided=_.aided.any()), ["task", "models"]
    runs = scope.runs.join(models, "run").left_join(aided, "run").left_join(ends, "run", rname="{name}_ends")
    runs = runs.select(
        *("run", "task", "max_tokens", "models", "agents", "ended_early"),
        sample=(runs.rounds == 1) & ~runs.aided.fill_null(False),
        budget=runs.agents * runs.rounds,
    )
    peers = runs.group_by(arms).aggregate(
        caps=runs.max_tokens.collect(distinct=True).sort(),
        draws=runs.budget.collect(distinct=True, where=runs["sample"] & (runs.agents > 1)).sort(),
    )
    rows = runs.join(peers, matching(runs, peers, arms))
    compared = (rows.agents > 1) & ~rows["sample"] & (rows.draws.length() > 0)
    budget = (
        rows.budget.cast("string") + " generations a problem, but the samples have " + _listed(rows.draws)
    )
    notes = ibis.array(
        [
            (compared & ~rows.draws.contains(rows.budget)).ifelse(budget, None),
            (compared & (rows.ended_early > 0)).ifelse("problems end early, but the samples do not", None),
            (rows.caps.length() > 1).ifelse("caps of " + _listed(rows.caps), None),
        ]
    )
    return rows.select("run", mismatch=notes.join("; ").nullif(""))


def _listed(numbers: ibis.Value) -> ibis.Value:
    return numbers.cast("array<string>").join(", ")
