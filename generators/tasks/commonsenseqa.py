"""CommonsenseQA. The test split has no golds, so the hub's file is the development split."""

from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, meta, options, text

ROLE = "You know how everyday life works. You choose the option that most people would find the most natural."


def _read(row: Row, _seed: int) -> Problem:
    if isinstance(row["question"], dict):  # The makers nest what the hub keeps in columns.
        row = {**row, **row["question"], "question": row["question"]["stem"]}
    return Problem(
        id=text(row["id"]),
        question=text(row["question"]),
        choices=options(row["choices"]),
        gold=text(row["answerkey"]),
        meta=meta(row, "question_concept"),
    )


COMMONSENSEQA = Layout(
    "commonsenseqa",
    ROLE,
    {"id", "question", "answerkey"},
    _read,
    ("tau/commonsense_qa", "data/validation-00000-of-00001.parquet"),
)
