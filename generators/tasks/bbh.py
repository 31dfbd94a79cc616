"""BIG-Bench Hard: a file for each subtask, with any options inside the question."""

from pathlib import Path
from string import ascii_uppercase

from mad_store.generators.questions import split_options
from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, text

ROLE = "You solve puzzles of logic and language. You follow the instructions exactly, one step at a time."


def subtask(file: Path) -> str:
    """The makers name the file for it, and the hub the folder."""
    return file.parent.name if file.stem.startswith("test-") else file.stem


def _read(row: Row, _seed: int) -> Problem:
    question, gold = text(row["input"]), text(row["target"])
    bare, choices = split_options(question) or (question, ())
    # A few of the makers' rows have options that were split wrongly, and a gold that is none of them.
    if gold in [f"({label})" for label in ascii_uppercase[: len(choices)]]:
        return Problem(id="", question=bare, choices=choices, gold=gold)
    return Problem(id="", question=question, gold=gold)


BBH = Layout(
    "bbh",
    ROLE,
    {"input", "target"},
    _read,
    ("lukaemon/bbh", "*/test-00000-of-00001.parquet"),
    sign=lambda row: len(row) == 2,
)
