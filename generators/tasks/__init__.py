"""Tasks: the problems that a run poses, by name or from a file."""

import logging
import re
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from mad_store.generators.answers import declare
from mad_store.generators.recording.events import Problem, problem_key
from mad_store.generators.tasks.arithmetic import arithmetic
from mad_store.generators.tasks.base import Task, lot
from mad_store.generators.tasks.benchmarks import ALIASES, BENCHMARKS
from mad_store.generators.tasks.files import read_problems
from mad_store.generators.tasks.hub import download
from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import Spec

__all__ = ["NAMES", "Task", "load_task", "task_named"]

NAMES = ("arithmetic", *sorted(BENCHMARKS))

log = logging.getLogger(__name__)


def task_named(name: str) -> str | None:
    """The built-in task that a name spells, in any case and with any hyphens."""
    spellings = {known.replace("-", ""): known for known in NAMES} | ALIASES
    return spellings.get(re.sub("[-_ ]", "", name.lower()))


def load_task(
    name_or_file: str | Path,
    *,
    limit: int | None = None,
    problem_seed: int = 42,
    kind: Spec | None = None,
    passages: bool = True,
    **settings: object,
) -> Task:
    """The first `limit` problems in the seed's order. `mmlu` is the built-in task, and `./mmlu` a file.

    `kind` says which answers are equal: a built-in kind's name, `file.py:name` or a function.
    """
    if limit is not None and limit < 1:
        raise MadError(f"--limit is {limit}. Give 1 or more, or leave it out for all problems.")
    name = task_named(name_or_file) if isinstance(name_or_file, str) else None
    if unknown := settings.keys() - ({"difficulty"} if name == "arithmetic" else set()):
        raise MadError(
            f'The task "{name_or_file}" has no setting "{min(unknown)}". Only arithmetic has one: difficulty.'
        )
    if name == "arithmetic":
        if kind:
            raise MadError("Arithmetic's answers are numbers, so it takes no --kind.")
        return arithmetic(limit or 100, problem_seed, **{key: str(value) for key, value in settings.items()})
    if name:
        path = download(BENCHMARKS[name])
    elif not (path := Path(name_or_file).expanduser()).exists() or not name_or_file:
        raise MadError(f'The task "{name_or_file}" is no file, and none of the names: {", ".join(NAMES)}.')
    declared = declare(kind)
    file_name, layout, problems = read_problems(path, problem_seed, declared)
    if declared and all(problem.choices or problem.reference for problem in problems):
        raise MadError(f'The task "{name_or_file}" has no open answers, so it takes no --kind.')
    if not passages:
        problems = [replace(problem, passage=None) for problem in problems]
    if limit and limit > len(problems):
        log.info(f"{name_or_file} has {len(problems):,} problems, fewer than the limit. All are used.")
    problems = _shuffled(problems, problem_seed)[:limit]
    return Task(name or file_name, problems, layout.role, {"kind": declared} if declared else {})


def _shuffled(problems: list[Problem], seed: int) -> list[Problem]:
    """Order by content, so that two copies of a benchmark give one subset whatever their row order."""
    repeats: Counter[str] = Counter()

    def place(problem: Problem) -> int:
        key = problem_key(problem, None)
        repeats[key] += 1
        return lot(seed, key, repeats[key])

    return sorted(problems, key=place)
