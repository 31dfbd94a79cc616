"""Arithmetic questions, made from the seed."""

from itertools import count

from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Task, lot
from mad_store.schemas.errors import MadError

ROLE = "You are good at arithmetic. You work out an expression one operation at a time, in the right order."
MOST = 100_000

# Each difficulty: the expression, its value, and the range of every operand.
FORMS = {
    "easy": ("{} + {}", lambda a, b: a + b, range(1, 100)),
    "medium": ("{} + {} - {}", lambda a, b, c: a + b - c, range(1, 30)),
    "hard": ("{} + {} * {}", lambda a, b, c: a + b * c, range(1, 30)),
    "paper": ("{} + {} * {} + {} - {} * {}", lambda a, b, c, d, e, f: a + b * c + d - e * f, range(30)),
}


def arithmetic(limit: int, problem_seed: int, *, difficulty: str = "medium") -> Task:
    if difficulty not in FORMS:
        raise MadError(f'Arithmetic has no difficulty "{difficulty}". Choose one of: {", ".join(FORMS)}.')
    form, value, operands = FORMS[difficulty]
    places = range(form.count("{}"))
    most = min(MOST, len(operands) ** len(places))
    if limit > most:
        raise MadError(f"Arithmetic has {most:,} {difficulty} problems, not {limit:,}. Lower --limit.")
    golds: dict[str, int] = {}
    draws = (lot(problem_seed, difficulty, attempt) for attempt in count())
    while len(golds) < limit:
        draw = next(draws)
        numbers = [operands[draw // len(operands) ** place % len(operands)] for place in places]
        golds[f"What is {form.format(*numbers)}?"] = value(*numbers)  # type: ignore[operator]
    problems = [
        Problem(id=str(place), question=question, gold=str(gold))
        for place, (question, gold) in enumerate(golds.items())
    ]
    return Task("arithmetic", problems, ROLE, {"difficulty": difficulty})
