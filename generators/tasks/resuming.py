"""A task as release 0.2.0 posed it, for the runs that it began."""

import logging
from collections.abc import Iterable

from msgspec.structs import replace

from mad_store.generators.tasks.base import Task
from mad_store.generators.tasks.benchmarks import BENCHMARKS
from mad_store.generators.tasks.table import PASSAGES, TABLE
from mad_store.schemas.events import ProblemPosed, RunStarted

log = logging.getLogger(__name__)

# That release took these benchmarks' files for another layout.
_ROLE_THEN = {BENCHMARKS[name].role: TABLE.role for name in ("math-500", "strategyqa")}
_ROLE_THEN[BENCHMARKS["arc"].role] = BENCHMARKS["commonsenseqa"].role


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
