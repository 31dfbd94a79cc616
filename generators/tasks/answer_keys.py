"""CommonsenseQA and ARC, whose gold is the label that a row gives one of its options."""

from string import ascii_uppercase

from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, meta, options, text


def _flat(row: Row) -> Row:
    """The makers nest what the hub keeps in columns."""
    nested = isinstance(row["question"], dict)
    return {**row, **row["question"], "question": row["question"]["stem"]} if nested else row


def _read(row: Row, _seed: int) -> Problem:
    row = _flat(row)
    listed, gold = row["choices"], text(row["answerkey"])
    if isinstance(listed, dict):
        labels = listed.get("label", ())
    else:
        labels = [option.get("label") for option in listed if isinstance(option, dict)]
    return Problem(
        id=text(row["id"]),
        question=text(row["question"]),
        choices=options(listed),
        gold=dict(zip(map(text, labels), ascii_uppercase, strict=False)).get(gold, gold),
        meta=meta(row, "question_concept"),
    )


# Its test split has no golds, so the hub's file is the development split.
COMMONSENSEQA = Layout(
    "commonsenseqa",
    "You know how everyday life works. You choose the option that most people would find the most natural.",
    {"id", "question", "answerkey"},
    _read,
    ("tau/commonsense_qa", "data/validation-00000-of-00001.parquet"),
    sign=lambda row: "choices" in _flat(row),
)
ARC = Layout(
    "arc",
    "You teach science at school. You find the principle that a question tests, and try each option by it.",
    COMMONSENSEQA.columns,
    _read,
    ("allenai/ai2_arc", "ARC-Challenge/test-00000-of-00001.parquet"),
    sign=lambda row: (
        "question_concept" not in (flat := _flat(row)) and len(options(flat.get("choices"))) == 4
    ),
)
