"""What can read a stored turn again: the built-in parser, or the user's own function."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mad_store.generators import answers
from mad_store.generators.answers.grading import Graded
from mad_store.generators.answers.kinds import returned, versioned
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ProblemPosed, TurnTaken
from mad_store.schemas.finish_reasons import overflow_and_truncated
from mad_store.schemas.functions import Resolved, Spec, load_function, resolve

Read = Callable[[TurnTaken, ProblemPosed], Graded]


def cut_off(turn: TurnTaken) -> bool:
    return any(overflow_and_truncated(turn.finish_reason, turn.completion, turn.overflow, turn.truncated))


# What a function may ask for by name. The gold is not on offer: a parser that sees it inflates accuracy.
_OFFERED: dict[str, Callable[[TurnTaken, ProblemPosed], object]] = {
    "visible": lambda turn, _: answers.visible(turn.completion),
    "cut_off": lambda turn, _: cut_off(turn),
    "question": lambda _, problem: problem.question,
    "choices": lambda _, problem: problem.choices,
    "kind": lambda _, problem: problem.kind,
}


class Reader(NamedTuple):
    name: str
    read: Read
    kind: str | None
    """In place of the kind of each problem that has an open answer."""


def _built_in(turn: TurnTaken, problem: ProblemPosed) -> Graded:
    return answers.read(turn.completion, problem, cut_off=cut_off(turn))


def reader(function: Spec | None, kind: Spec | None = None) -> Reader:
    """The built-in parser, or a function under a name that changes with its source."""
    name = answers.PARSER
    read: Read = _built_in
    if function is not None:
        source = b""
        if isinstance(spec := function, str):
            function = load_function(spec)
            source = Path(spec.rpartition(":")[0]).expanduser().read_bytes()
        found = resolve(function, {}, "parser")
        name, read = versioned(found, source), _adapted(found)
    declared = answers.declare(kind)
    return Reader(f"{name}-{declared}" if declared else name, read, declared)


def _adapted(function: Resolved) -> Read:
    try:
        signature = inspect.signature(function.function)
        first, *others = [*signature.parameters] or [""]
        wanted = [name for name in others if name in _OFFERED]
        signature.bind("", **dict.fromkeys(wanted))
    except (TypeError, ValueError) as error:
        raise MadError(
            f"{function.name} cannot be called as a parser ({error}). Its first parameter takes the "
            f"completion, and any others must be among: {', '.join(_OFFERED)}."
        ) from None

    def read(turn: TurnTaken, problem: ProblemPosed) -> Graded:
        text = answers.visible(turn.completion) if first == "visible" else turn.completion
        place = f'run "{turn.run}", problem "{turn.problem}", agent {turn.agent}, round {turn.round}'
        given = returned(function, place, text, **{name: _OFFERED[name](turn, problem) for name in wanted})
        answer = answers.canonical(given, problem.kind, problem.choices)
        return answer, answers.grade(answer, problem), answer and "function"

    return read
