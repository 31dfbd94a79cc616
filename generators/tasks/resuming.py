"""A task as release 0.2.0 posed it, for the runs that it began."""

import logging
from collections.abc import Iterable

from msgspec.structs import replace

from mad_store.generators.tasks.answer_keys import ARC, COMMONSENSEQA
from mad_store.generators.tasks.base import Task
from mad_store.generators.tasks.competition import MATH_500
from mad_store.generators.tasks.strategyqa import STRATEGYQA
from mad_store.generators.tasks.table import PASSAGES, TABLE
from mad_store.schemas.events import ProblemPosed, RunStarted

log = logging.getLogger(__name__)

# That release took these benchmarks' files for another layout.
_ROLE_THEN = {ARC.role: COMMONSENSEQA.role, MATH_500.role: TABLE.role, STRATEGYQA.role: TABLE.role}


def as_begun(task: Task, run: RunStarted, stored: Iterable[ProblemPosed]) -> Task:
    """A task that was loaded without passages, under the name, role and ids that the run has."""
    posed = {problem.position: problem for problem in stored}
    if any(column in problem.meta for problem in posed.values() for column in PASSAGES):
        log.warning('Run "%s" goes on without its passages, as it began. A new --name shows them.', run.run)
    if task.role not in _ROLE_THEN:
        return task
    problems = [
        replace(problem, id=posed[place].problem) if place in posed else problem
        for place, problem in enumerate(task.problems)
    ]
    return task._replace(name=run.task or task.name, role=_ROLE_THEN[task.role], problems=problems)
