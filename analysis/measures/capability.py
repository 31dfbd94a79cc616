"""How well each model does alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ibis import Table, _

from mad_store.analysis.measures.standalone import last_words

if TYPE_CHECKING:
    from mad_store.analysis.scope import Scope


def answers(solos: Scope) -> Table:
    """The standalone answers of named models without a persona. Copies of a turn count once."""
    turns = last_words(solos).filter(_.persona.isnull(), _.model.notnull())
    turns = turns.join(solos.runs.select("run", task=_.task.fill_null("")), "run")
    return turns.group_by("model", "task", "problem_key", "draw").aggregate(correct=_.correct.any())


def solo_accuracy(solos: Scope) -> Table:
    """A row per model and task."""
    graded = answers(solos).filter(_.correct.notnull())
    return graded.group_by("model", "task").aggregate(accuracy=_.correct.mean()).order_by("model", "task")
