"""Reading the answer out of a completion, and comparing it with the gold."""

from mad_store.generators.answers.finding import Reading, parse
from mad_store.generators.answers.golds import bare_gold, canonical, read_gold
from mad_store.generators.answers.grading import grade, is_correct, read
from mad_store.generators.answers.kinds import declare
from mad_store.generators.answers.reasoning import visible

__all__ = [
    "PARSER",
    "Reading",
    "bare_gold",
    "canonical",
    "declare",
    "grade",
    "is_correct",
    "parse",
    "read",
    "read_gold",
    "visible",
]

PARSER = "mad-3"
"""Count this up with any change that reads a text differently: stored readings go by this name."""
