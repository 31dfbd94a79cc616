"""MMLU as its makers ship it: a CSV file for each subject, with no header."""

import re
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from mad_store.generators.inputs.tabular import Rows, read_cells
from mad_store.schemas.errors import MadError

SUBJECT_FILE = re.compile(r"(.+)_(?:test|val|dev)")


def fits(row: list[str]) -> bool:
    return len(row) >= 6 and row[5].strip().upper() in {"A", "B", "C", "D"} and not "".join(row[6:]).strip()


def untitled(path: Path) -> Iterator[tuple[int, list[str]]]:
    """A CSV file's rows, from the first that is more than a title or a note."""
    return dropwhile(lambda numbered: sum(map(bool, numbered[1])) < 3, read_cells(path))


def headerless_rows(path: Path) -> Rows:
    """A subject's file, with the columns that the hub gives it."""
    subject = named[1] if (named := SUBJECT_FILE.fullmatch(path.stem)) else path.stem
    for number, row in untitled(path):
        if not fits(row):
            raise MadError(
                f"{path}, row {number} is not in MMLU's layout: a question, four options and a letter from "
                "A to D. Correct the row, or give the file a header with question, choices and gold."
            )
        yield number, {"question": row[0], "subject": subject, "choices": row[1:5], "answer": row[5]}
