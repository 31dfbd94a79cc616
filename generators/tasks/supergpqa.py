"""SuperGPQA: graduate questions from 285 disciplines."""

from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, meta, options, text

ROLE = (
    "You hold a graduate degree in the question's field. You recall what it turns on, then test each option."
)


def _read(row: Row, _seed: int) -> Problem:
    return Problem(
        id=text(row["uuid"]),
        question=text(row["question"]),
        choices=options(row["options"]),
        gold=text(row["answer_letter"]),
        meta=meta(row, "discipline", "field", "subfield", "difficulty"),
    )


SUPERGPQA = Layout(
    "supergpqa",
    ROLE,
    {"uuid", "question", "options", "answer_letter"},
    _read,
    ("m-a-p/SuperGPQA", "SuperGPQA-all.jsonl"),
)
