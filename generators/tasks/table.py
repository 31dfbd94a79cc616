"""The user's own table of questions, options and golds."""

import re
from string import ascii_lowercase

from mad_store.generators.inputs import cells
from mad_store.generators.questions import unlabelled
from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, meta, options, text
from mad_store.schemas.errors import MadError

ROLE = "You are a careful problem solver. You think a question through before you commit to an answer."

# Of each group, the first column that the table has.
IDS = ("id", "problem_id", "question_id", "problem")
CHOICES = ("choices", "options")
GOLDS = ("gold", "gold_answer", "correct_answer", "answer", "target", "label", "correct")
_OPTION_COLUMN = re.compile(r"(?:(?:option|choice)_?)?([a-z])|(?:option|choice)_?(\d\d?)")


def _option_columns(row: Row) -> list[str]:
    """Columns such as A, B, C or option_1, option_2."""
    places = {
        ascii_lowercase.index(found[1]) if found[1] else int(found[2]): column
        for column in row
        if (found := _OPTION_COLUMN.fullmatch(column))
    }
    columns = [places[place] for place in sorted(places)]
    in_a_row = len(places) > 1 and min(places) <= 1 and max(places) - min(places) == len(places) - 1
    return columns if in_a_row else []


def read(row: Row, _seed: int) -> Problem:
    id_column, choice_column, gold_column = (
        next((column for column in group if column in row), "") for group in (IDS, CHOICES, GOLDS)
    )
    spread = [] if choice_column else _option_columns(row)
    choices = options(row.get(choice_column) or [text(row[column]) for column in spread])
    while spread and choices[-1:] == ("",):
        choices = choices[:-1]
    if len(choices) == 1:
        raise MadError('The problem has only one option. List them all, as ["red", "blue"].')
    gold = text(row.get(gold_column))
    used = {"question", "reference", id_column, choice_column, gold_column, *spread}
    return Problem(
        id=cells.label(row.get(id_column)) or "",
        question=text(row["question"]),
        choices=unlabelled(choices) or None,
        gold=gold if gold and gold in choices else cells.text(gold),  # An option may read "N/A".
        reference=None if gold_column else cells.text(row.get("reference")),
        meta=meta(row, *(column for column in row if column not in used)),
    )


TABLE = Layout("table", ROLE, {"question"}, read)
