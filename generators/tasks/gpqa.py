"""GPQA Diamond. The file gives the right option first, so the problem seed shuffles the four."""

from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, lot, meta, text

ROLE = "You are a research scientist in biology, physics and chemistry. You argue from first principles."
_OPTIONS = ("correct_answer", "incorrect_answer_1", "incorrect_answer_2", "incorrect_answer_3")


def _read(row: Row, seed: int) -> Problem:
    question = text(row["question"])
    order = sorted(_OPTIONS, key=lambda column: lot(seed, question, column))
    return Problem(
        id=text(row.get("record_id")),
        question=question,
        choices=tuple(text(row[column]) for column in order),
        gold="ABCD"[order.index("correct_answer")],
        meta=meta(row, "high-level_domain", "subdomain"),
    )


GPQA_DIAMOND = Layout(
    "gpqa-diamond", ROLE, {"question", *_OPTIONS}, _read, ("Idavidrein/gpqa", "gpqa_diamond.csv")
)
