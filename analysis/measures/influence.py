"""Teams against their members alone: whose answer prevailed, and what the team added."""

import logging

import ibis
from ibis import Table, _

from mad_store.analysis.measures.columns import matching
from mad_store.analysis.measures.metrics import DIFFERENCE, VOTING, metric
from mad_store.analysis.measures.standalone import SIDE, Standalone, gaps, on_common_ground
from mad_store.analysis.options import Selectors
from mad_store.analysis.outcomes import by_run, outcomes
from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.analysis.voting.accuracy import SCORES, totals
from mad_store.analysis.voting.choosing import assigned
from mad_store.schemas.errors import MadError

log = logging.getLogger(__name__)


def _contested(scope: Scope, alone: Standalone) -> Scope:
    """The runs that have two sides or more."""
    sides = alone.debaters(scope).select(*SIDE).distinct().group_by("run").aggregate(sides=_.count())
    contested = scope.having(sides.filter(_.sides > 1))
    if not contested.names:
        raise MadError(
            "Influence needs seats that differ in model or persona, and no selected run has them. "
            "`mad influence --adoption` shows who adopted whose answer in any debate."
        )
    if skipped := len(scope.names) - len(contested.names):
        log.info(f"Left out {skipped:,} run(s) with a single side.")
    return contested


def _contests(scope: Scope, alone: Standalone) -> Table:
    """A row per side and problem that was voted on and that every side met alone, with who `won`."""
    final = outcomes(scope.with_(rule="majority"), "answer", "affected", round="last")
    rows = alone.served(alone.sides(scope)).join(final.drop("round"), PROBLEM)
    rows = rows.mutate(prevailed=alone.equal(rows.run, rows.alone, rows.answer))
    problem = ibis.window(group_by=PROBLEM)
    rows = rows.mutate(
        shared=rows.found.all().over(problem),
        eligible=rows.alone.notnull().all().over(problem) & (rows.prevailed.sum().over(problem) == 1),
    )
    return rows.filter(rows.shared).mutate(won=rows.eligible & rows.prevailed)


def by_side(scope: Scope, solo: Selectors = None) -> Table:
    alone = Standalone(scope, solo)
    scope = _contested(scope, alone)
    counts = _contests(scope, alone).aggregate(
        by=SIDE,
        compared=_.count(),
        eligible=_.eligible.sum(),
        won=_.won.sum(),
        standalone=_.alone_correct.mean(),
        affected=_.affected.sum(),
    )
    said = scope.turns.group_by("run", "agent").aggregate(said=_.words.sum(), spoke=_.count())
    seats = alone.debaters(scope).left_join(said, ["run", "agent"])
    seats = seats.group_by(*SIDE).aggregate(
        first=_.agent.min(),
        seats=seats.agent.cast("string").group_concat("+", order_by=seats.agent),
        words=_.said.sum() / _.spoke.sum(),
    )
    rows = (
        seats.join(scope.runs.select("run", "problems"), "run")
        .left_join(counts, matching(seats, counts, SIDE), rname="{name}_counts")
        .left_join(gaps(alone.sides(scope, personas=False)), "run")
        .order_by("run", "first")
    )
    return rows.select(
        *SIDE,
        "seats",
        eligible=rows.eligible.fill_null(0),
        won=rows.won.fill_null(0),
        influence=rows.won / rows.eligible.nullif(0),
        standalone="standalone",
        strong=(rows.models > 1).ifelse(rows.model.identical_to(rows.best_model), None),
        gap="gap",
        words="words",
        left_out=rows.problems - rows.compared.fill_null(0),
        affected="affected",
    )


@metric(paired=False, options=("parser",))  # Each run has its own eligible problems.
def influence(scope: Scope, side: str | None = None, *, solo: Selectors = None) -> Table:
    """Per eligible problem: whether the team ends on its strongest model's standalone answer.

    `--side` names another model.
    """
    alone = Standalone(scope, solo)
    scope = _contested(scope, alone)
    rows, seats = _contests(scope, alone).filter(_.won), alone.debaters(scope)
    if side is None:
        strong = gaps(alone.served(alone.sides(scope, personas=False))).filter(_.models > 1)
        chosen = seats.join(strong, ["run", seats.model.identical_to(strong.best_model)])
        lack = "no stronger and weaker model with graded solo runs. Name a model or persona with --side"
    else:
        chosen = seats.filter(
            ibis.or_(*(seats[n] == side for n in ("checkpoint", "model", "label", "persona")))
        )
        lack = f'no model or persona "{side}". `mad influence` lists the sides'
    chosen = scope.keep(chosen.select(*SIDE).distinct())
    if lacking := set(scope.names).difference(scope.having(chosen).names):
        raise MadError(f'Run "{min(lacking)}" has {lack}.')
    rows = rows.left_join(chosen, matching(rows, chosen, SIDE))
    return rows.select(*PROBLEM, "problem_key", value=rows.run_right.notnull())


def _members(scope: Scope, solo: Selectors) -> Table:
    alone = Standalone(scope, solo)
    return alone.served(alone.sides(scope, personas=False))


def _against_members(scope: Scope, solo: Selectors) -> tuple[Table, Table]:
    """The votes and the members' standalone answers, on the problems that team and members all met."""
    models = _members(scope, solo)
    shared = models.group_by(*PROBLEM).aggregate(met=models.found.all()).filter(_.met)
    votes = outcomes(scope, *SCORES).semi_join(shared, PROBLEM)
    return votes, models.semi_join(votes, PROBLEM)


def by_team(scope: Scope, solo: Selectors = None) -> Table:
    """Each team's accuracy against its best member's."""
    votes, models = _against_members(scope, solo)
    rows = scope.table(totals(scope, assigned(scope), by_run(scope, [scope.frame(votes)])))
    rows = rows.left_join(gaps(models), "run")
    rows = rows.select(
        *("run", "rule", "problems", "accuracy", "accuracy_split", "best_model"),
        best_solo="best",
        rescue=rows.accuracy - rows.best,
        gap="gap",
        left_out="left_out",
        affected="affected",
    )
    return scope.keep(rows.order_by("run"))


def _ends(models: Table) -> Table:
    """Whether the run's best model, and its worst, got each problem right alone."""
    rows = on_common_ground(models).join(gaps(models).view(), "run")
    right = rows.alone_correct.cast("float64")
    return rows.group_by(*PROBLEM, "problem_key").aggregate(
        **{end: right.max(where=rows.model.identical_to(rows[f"{end}_model"])) for end in ("best", "worst")}
    )


@metric(unit=DIFFERENCE, paired=False, options=VOTING)
def rescue(scope: Scope, *, solo: Selectors = None) -> Table:
    """Per problem: the team's score minus that of its best model working alone."""
    if scope.options.round == "each":
        raise MadError("rescue has no value per round. Name one with --round.")
    votes, models = _against_members(scope, solo)
    return _ends(models).join(votes, PROBLEM).select(*PROBLEM, "problem_key", value=_.score - _.best)


@metric(unit=DIFFERENCE, paired=False, options=("parser",))
def gap(scope: Scope, *, solo: Selectors = None) -> Table:
    """Per problem: the score of the team's best model minus its worst's, each working alone."""
    return _ends(_members(scope, solo)).select(*PROBLEM, "problem_key", value=_.best - _.worst)
