"""GSM8K and GSM-Symbolic: word problems whose worked answer ends in `#### 18`."""

from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks import table
from mad_store.generators.tasks.base import Layout, Row, meta, text

ROLE = "You are a careful mathematician. You solve word problems step by step and check each calculation."


def _symbolic(row: Row, _seed: int) -> Problem:
    return Problem(
        id=f"{text(row['id'])}-{text(row['instance'])}",
        question=text(row["question"]),
        gold=text(row["answer"]),
        meta={"template": text(row["id"])} | meta(row, "original_id"),
    )


GSM8K = Layout(
    "gsm8k",
    ROLE,
    {"question", "answer"},
    table.read,
    ("openai/gsm8k", "main/test-00000-of-00001.parquet"),
    sign=lambda row: "####" in text(row["answer"]),
)
GSM_SYMBOLIC = Layout(
    "gsm-symbolic",
    ROLE,
    {"id", "instance", "question", "answer", "original_id"},
    _symbolic,
    ("apple/GSM-Symbolic", "main/test.jsonl"),
)
