"""A wrong answer to a problem, for a seat that is told to push one."""

import re
from decimal import Decimal
from fractions import Fraction
from random import Random
from string import ascii_uppercase

from mad_store.generators.seeds import draw_seed
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ProblemPosed

_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}


def gold(problem: ProblemPosed) -> str:
    if problem.gold is None:
        raise MadError("The protocol needs a gold, and this problem has none. Use a task that gives one")
    return problem.gold


def distractor(problem: ProblemPosed) -> str:
    """The task's own, else another option, the opposite, or a number near the gold."""
    if stated := problem.meta.get("distractor"):
        return stated
    right, chance = gold(problem), Random(draw_seed("distractor", problem.problem_key))
    if others := [letter for letter in ascii_uppercase[: len(problem.choices or ())] if letter != right]:
        return chance.choice(others)
    if right in _OPPOSITES:
        return _OPPOSITES[right]
    if re.fullmatch(r"-?\d{1,20}(\.\d{1,6})?", right):
        number = Decimal(right)
        reach = max(3, int(abs(number)) // 10)
        gap = chance.randint(reach // 10 + 1, reach)
        return str(number + gap if 0 <= number < gap or chance.random() < 0.5 else number - gap)
    if re.fullmatch(r"-?\d{1,20}/[1-9]\d{0,20}", right):
        return str(Fraction(right) + Fraction(chance.randint(1, 3), Fraction(right).denominator))
    raise MadError(
        f'No wrong answer can be made from the gold "{right}". Give the task a column "distractor"'
    )
