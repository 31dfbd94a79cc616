"""Competition mathematics: MATH-500, and the American Invitational Mathematics Examination of 2024."""

from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, meta, text

ROLE = "You are a competition mathematician. You work exactly, and give each result in its simplest form."


def _read(row: Row, _seed: int) -> Problem:
    return Problem(
        id=text(row.get("unique_id", row.get("id"))),
        question=text(row["problem"]),
        gold=text(row.get("answer", row.get("solution"))),  # MATH's own files have only the boxed solution.
        kind="math",  # Asking for a number wherever the gold is one would give that away.
        meta=meta(row, "subject", "type", "level", "year"),
    )


MATH_500 = Layout(
    "math-500", ROLE, {"problem", "solution", "level"}, _read, ("HuggingFaceH4/MATH-500", "test.jsonl")
)
AIME = Layout(
    "aime",
    ROLE,
    {"id", "problem", "solution", "answer"},
    _read,
    ("HuggingFaceH4/aime_2024", "data/train-00000-of-00001.parquet"),
    sign=lambda row: "AIME" in text(row.get("url")) or "-I" in text(row["id"]),
)
