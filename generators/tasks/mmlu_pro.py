"""MMLU-Pro: up to ten options."""

from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, meta, options, text

ROLE = "You are a specialist in the question's discipline. You reason first, then look at the options."


def without_filler(choices: tuple[str, ...]) -> tuple[str, ...]:
    """`N/A` fills the options up to ten, and the makers' own evaluation drops it too."""
    while choices[-1:] == ("N/A",):
        choices = choices[:-1]
    return choices


def _read(row: Row, _seed: int) -> Problem:
    return Problem(
        id=text(row["question_id"]),
        question=text(row["question"]),
        choices=without_filler(options(row["options"])),
        gold=text(row["answer"]),
        meta=meta(row, "category", "src"),
    )


MMLU_PRO = Layout(
    "mmlu-pro",
    ROLE,
    {"question_id", "question", "options", "answer", "answer_index"},
    _read,
    ("TIGER-Lab/MMLU-Pro", "data/test-00000-of-00001.parquet"),
)
