"""What a model answers alone: the last round of its solo run."""

from functools import cached_property
from typing import Any

import ibis
from ibis import Table, _

from mad_store.analysis.equality import Equality
from mad_store.analysis.measures.columns import matching
from mad_store.analysis.options import Selectors
from mad_store.analysis.progress import finished
from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.analysis.twins import told_apart, twins
from mad_store.schemas.errors import MadError
from mad_store.schemas.golds import same_gold

SIDE = ("run", "model", "persona")
_KEY = ("model", "persona", "problem_key")

# One sample is a standalone answer too, but gives way to a run that was made to be one. Over several
# rounds, its late unaided turn shows that. Over one round, the two are stored alike but for the name.
_SOLOS = """
SELECT run,
    protocol = 'solo' OR run IN (SELECT run FROM turns WHERE ballot AND unaided AND round > 1) AS meant
FROM runs JOIN (SELECT run, max(label) AS label FROM seats GROUP BY run HAVING count(*) = 1) USING (run)
QUALIFY meant = max(meant) OVER (PARTITION BY model, label, persona, task)
"""


def solo_runs(scope: Scope) -> Scope:
    """The runs in which one seat works alone."""
    return scope.narrow(run for run, facts in scope.facts.items() if facts.agents == 1).having(_SOLOS)


def last_words(solos: Scope) -> Table:
    """The standalone turns."""
    return finished(solos).filter(_.ballot, _.unaided, ~_.edited, _["round"] == _["last"])


def solo_answers(solos: Scope) -> Table:
    """The standalone answers of named models without a persona. Copies of a turn count once."""
    turns = last_words(solos).filter(_.persona.isnull(), _.model.notnull())
    turns = turns.join(solos.runs.select("run", task=_.task.fill_null("")), "run")
    return turns.group_by("model", "task", "problem_key", "draw").aggregate(correct=_.correct.any())


def solo_accuracy(solos: Scope) -> Table:
    """A row per model and task."""
    graded = solo_answers(solos).filter(_.correct.notnull())
    return graded.group_by("model", "task").aggregate(accuracy=_.correct.mean()).order_by("model", "task")


class Standalone:
    """The standalone answers of a scope's debaters, from the `solo` runs or else from any in the store."""

    def __init__(self, scope: Scope, solo: Selectors = None) -> None:
        # A reading that the solo runs lack is an error; one that unrelated runs lack is not.
        self.scope, self.solos = scope, scope.other(solo_runs(scope.with_(parser=None).other(solo)).names)
        self._twins = twins(scope, self.solos)

    @cached_property
    def equal(self) -> Equality:
        return Equality(self.scope, self.solos)

    def debaters(self, scope: Scope) -> Table:
        seats = scope.seats.join(scope.runs.select("run", "agents"), "run").filter(_.agent < _.agents)
        seats = seats.select("run", "agent", "persona", "label", "model", checkpoint="model")
        return told_apart(seats, scope, self._twins)

    @cached_property
    def answers(self) -> Table:
        """A row per model, persona, problem and `solo_seed`, which is NULL for the row that spans all seeds.

        `rivals`: different draws of several runs could serve.
        """
        solos = self.solos
        turns = last_words(solos).select(*PROBLEM, "problem_key", "answer", "correct", "draw")
        turns = turns.join(solos.runs.select("run", solo_seed="seed"), "run")
        turns = turns.join(self.debaters(solos).select(*SIDE), "run")
        turns = turns.join(solos.problems.select(*PROBLEM, "gold", "gold_text"), PROBLEM)
        turns = turns.mutate(solo_seed=ibis.array([turns.solo_seed, ibis.null("int64")]).unique().unnest())
        kept = {
            "alone": "answer",
            "alone_correct": "correct",
            "alone_gold": "gold",
            "alone_text": "gold_text",
        }
        return self.scope.keep(
            turns.group_by(*_KEY, "solo_seed").aggregate(
                first=ibis.struct(
                    {"run": turns.run} | {name: turns[own] for name, own in kept.items()}
                ).min(),
                rivals=(turns.run.min() != turns.run.max()) & (turns.draw.min() != turns.draw.max()),
                solos=turns.run.collect(),
            )
        )

    def join(self, rows: Table, *, unrivalled: bool = False) -> Table:
        """Add `alone`, `alone_correct` and `found` to rows of sides: of the run's own seed, if any."""
        alone = self.answers.filter(~_.rivals) if unrivalled else self.answers
        seeded = rows.join(self.scope.runs.select("run", "seed"), "run")
        seeds = alone.select(*_KEY, "solo_seed")
        seeded = seeded.left_join(seeds, [*matching(seeded, seeds, _KEY), seeded.seed == seeds.solo_seed])
        seeded = seeded.select(*rows.columns, "solo_seed")
        joined = seeded.left_join(alone, matching(seeded, alone, [*_KEY, "solo_seed"]))
        taken = {
            name: joined["first"][name] for name in ("alone", "alone_correct", "alone_gold", "alone_text")
        }
        return joined.select(*rows.columns, "rivals", "solos", **taken, found=joined.rivals.notnull())

    def sides(self, scope: Scope, *, personas: bool = True) -> Table:
        """A row per problem and side, with its standalone answer. Without `personas`, a side is a model."""
        seats = self.debaters(scope)
        seats = seats if personas else seats.mutate(persona=ibis.null("string"))
        posed = scope.problems.select(*PROBLEM, "problem_key")
        return self.join(seats.select(*SIDE).distinct().join(posed, "run"))

    def unserved(self, rows: Table) -> str | None:
        """What is amiss, if a side among these rows has no solo run, or several that could serve."""
        found = rows.group_by(*SIDE).aggregate(
            found=rows.found.any(), solos=rows.solos.first(where=rows.rivals, order_by=rows.problem_key)
        )
        faults = found.filter(~found.found | found.solos.notnull()).order_by(*SIDE).limit(1)
        return next(map(_unserved, self.scope.rows(faults)), None)

    def served(self, rows: Table) -> Table:
        """The rows, once it is sure that each side has one solo run, graded against the same golds."""
        rows = self.scope.keep(rows)
        if fault := self.unserved(rows):
            raise MadError(fault)
        golds = self.scope.problems.select(*PROBLEM, "gold", "gold_text")
        others = rows.filter(rows.found).join(golds, PROBLEM)
        others = others.filter(_.gold.notnull(), ~_.gold.identical_to(_.alone_gold))
        others = others.group_by("gold", "gold_text", "alone_gold", "alone_text").aggregate(
            at=ibis.struct({"run": others.run, "problem": others.problem, "solo": others.solos.mins()}).min()
        )
        for row in self.scope.rows(others.order_by("at")):
            theirs = row["alone_gold"], row["alone_text"]
            if theirs[0] is None or not same_gold((row["gold"], row["gold_text"]), theirs):
                run, problem, solo = row["at"].values()
                raise MadError(
                    f'Problem "{problem}" has the gold {row["gold"]} in "{run}", '
                    f'and {theirs[0] or "none"} in the solo run "{solo}". '
                    "Import one of them again with the right gold, or name other solo runs with --solo RUNS."
                )
        return rows


def _unserved(side: dict[str, Any]) -> str:
    who = f'model "{side["model"]}"' if side["model"] else "the unnamed model"
    who += f' with persona "{side["persona"]}"' if side["persona"] else " without a persona"
    if side["solos"]:
        return (
            f'Run "{side["run"]}": several solo runs could give the standalone answers of {who}: '
            f"{', '.join(sorted(set(side['solos'])))}. Name those to use with --solo RUNS."
        )
    return (
        f'Run "{side["run"]}": no solo run gives the standalone answers of {who} on its problems. '
        "Record one with `mad run --protocol solo`, and if you give --solo RUNS, include it."
    )


def on_common_ground(models: Table) -> Table:
    """The graded rows of the problems that all of a run's `models` met alone."""
    models = models.mutate(
        shared=models.found.all().over(group_by=PROBLEM), rivals=models.rivals.any().over(group_by="run")
    )
    return models.filter(models.shared, ~models.rivals, models.alone_correct.notnull())


def gaps(models: Table) -> Table:
    """Each run's best and worst model, by standalone accuracy."""
    each = on_common_ground(models).group_by("run", "model").aggregate(solo=_.alone_correct.mean())
    return each.group_by("run").aggregate(
        # Equal models go by name, not by seat, so that both speaking orders of a team agree.
        best_model=each.model.first(order_by=[each.solo.desc(), each.model], include_null=True),
        worst_model=each.model.first(order_by=[each.solo, each.model], include_null=True),
        best=each.solo.max(),
        gap=each.solo.max() - each.solo.min(),
        models=each.count(),
    )
