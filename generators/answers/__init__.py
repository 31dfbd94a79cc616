"""Reading the answer out of a completion, and comparing it with the gold.

1. `finding` chooses among a text's candidates. `reasoning` hides the thinking, `statements` finds cues such
   as "Answer:", and `stance` tells whether the writer holds what follows. `options` reads a label there and
   `values` anything else, as far as `extents` says that it runs. With no statement, `picks` and
   `numbers` are the fallbacks.
2. `kinds` gives that answer its key. `markup` respells it, `numerals` reads plain numbers, `formulas` lists,
   equations and intervals, and `algebra` the expressions in them.
3. `grading` compares the key with one from `golds`.

`prose` and `languages` hold the patterns that these share, and `readers` serves `mad reparse`.
"""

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
