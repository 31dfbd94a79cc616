"""AQuA-RAT: algebra word problems with five options."""

from mad_store.generators.questions import unlabelled
from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, options, text

ROLE = "You teach algebra. You turn a problem into equations, solve them, and find the matching option."


def _read(row: Row, _seed: int) -> Problem:
    choices = unlabelled(options(row["options"]))
    return Problem(id="", question=text(row["question"]), choices=choices, gold=text(row["correct"]))


AQUA_RAT = Layout(
    "aqua-rat",
    ROLE,
    {"question", "options", "rationale", "correct"},
    _read,
    ("deepmind/aqua_rat", "raw/test-00000-of-00001.parquet"),
)
