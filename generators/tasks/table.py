"""The user's own table of questions, options and golds."""

import re
from string import ascii_lowercase

from mad_store.generators.answers.kinds import BUILT_IN
from mad_store.generators.inputs import cells
from mad_store.generators.questions import unlabelled
from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, meta, options
from mad_store.schemas.errors import MadError

ROLE = "You are a careful problem solver. You think a question through before you commit to an answer."

# Of each group, the first column that the table has.
QUESTIONS = ("question", "problem", "input")
PASSAGES = ("passage", "context")
IDS = ("id", "problem_id", "question_id", "problem")
CHOICES = ("choices", "options")
GOLDS = ("gold", "gold_answer", "correct_answer", "answer", "target", "label", "correct", "answerkey")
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
    asked = next((column for column in QUESTIONS if column in row), "question")
    id_column, choice_column, gold_column = (
        next((column for column in group if column in row and column != asked), "")
        for group in (IDS, CHOICES, GOLDS)
    )
    spread = [] if choice_column else _option_columns(row)
    choices = options(row.get(choice_column) or [cells.stripped(row[column]) for column in spread])
    while spread and choices[-1:] == ("",):
        choices = choices[:-1]
    if len(choices) == 1:
        raise MadError('The problem has only one option. List them all, as ["red", "blue"].')
    # A data file must not be able to name code to run.
    if (kind := cells.stripped(row.get("answer_kind")).lower()) and kind not in {*BUILT_IN, "choice"}:
        raise MadError(
            f'There is no answer kind "{kind}". Use {", ".join(BUILT_IN)}, or --kind for your own.'
        )
    used = {asked, "reference", "answer_kind", id_column, choice_column, gold_column, *PASSAGES, *spread}
    return Problem(
        id=cells.label(row.get(id_column)) or "",
        question=cells.stripped(row[asked]),
        passage="\n\n".join(filter(None, (cells.text(row.get(column)) for column in PASSAGES))) or None,
        choices=unlabelled(choices) or None,
        gold=cells.stripped(row.get(gold_column)),
        kind=None if kind == "choice" else kind or None,
        reference=None if gold_column else cells.text(row.get("reference")),
        meta=meta(row, *(column for column in row if column not in used)),
    )


TABLE = Layout("table", ROLE, "", read, sign=lambda row: any(column in row for column in QUESTIONS))
