"""StrategyQA: yes-or-no questions that take several steps."""

from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, meta, text

ROLE = "You answer questions with yes or no. You work out which facts one turns on, and combine them."


def _read(row: Row, _seed: int) -> Problem:
    return Problem(
        id=text(row["qid"]), question=text(row["question"]), gold=text(row["answer"]), meta=meta(row, "term")
    )


STRATEGYQA = Layout(
    "strategyqa",
    ROLE,
    {"qid", "term", "question", "answer"},
    _read,
    ("ChilleD/StrategyQA", "data/test-00000-of-00001-bae602f3ee37f4ca.parquet"),
)
