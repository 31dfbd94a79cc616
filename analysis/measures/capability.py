"""How well each model does alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ibis import Table, _

if TYPE_CHECKING:
    from mad_store.analysis.views import Views


def solo_accuracy(views: Views) -> Table:
    """A row per model and task, from standalone answers without a persona. Copies of a turn count once."""
    solos = views.runs.filter(_.protocol == "solo").select("run", task=_.task.fill_null(""))
    turns = views.turns.filter(_.unaided, _.persona.isnull(), _.model.notnull(), _.correct.notnull())
    draws = (
        turns.join(solos, "run")
        .group_by("model", "task", "problem_key", "draw")
        .aggregate(correct=_.correct.any())
    )
    return draws.group_by("model", "task").aggregate(accuracy=_.correct.mean()).order_by("model", "task")
