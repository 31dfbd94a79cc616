"""The columns of the views, and which of their names a tag or label may not take."""

import re

from mad_store.schemas.events import TurnTaken

RUN_COLUMNS = {
    **dict.fromkeys(("run", "task", "protocol", "agents", "rounds")),
    "model": "The distinct models in seat order, joined by `+`.",
    "team": "The models, sorted and in their lowest ratio, so that a debate and its control match: `a+a+b`.",
    "status": "`complete` or `partial`.",
    "tags": "The tags, as in `tags['arm']`.",
    "problems": "The number of problems posed.",
    "turns": "The number of turns stored.",
    "rule": None,
    "persona": "The distinct personas in seat order, joined by `+`.",
    "temperature": "The seats' temperature, or `spread` if they differ.",
    "max_tokens": "The lowest cap of any seat.",
    "context": "The smallest window of any seat.",
    **dict.fromkeys(("seed", "problem_seed", "engine", "engine_version", "source")),
    "parser": "The reading that `mad reparse` put in force, if any.",
    "planned_turns": "The number of turns planned, if that was known at the start.",
    "ragged": "The run is complete, but some problems have fewer rounds or seats.",
    **dict.fromkeys(("irregular", "parent", "change")),
    "assembled": "The run is an ensemble of other runs' turns.",
    "live": "A process is writing the run, or crashed while writing it.",
    **dict.fromkeys(("templates", "settings")),
}
"""The columns of `runs`. Those without a description are fields of RunStarted."""

NO_TAGS = RUN_COLUMNS.keys() - {"irregular", "parent", "change"}
"""The names that no tag may take. Stored tags have the other three, and a selector then means the tag."""

TURN_COLUMNS = (*TurnTaken.__struct_fields__, "draw")
"""The columns of `turns`, before its labels."""

# What votes, `show` and metrics put beside the columns of `turns`.
_BESIDE_TURNS = """
arm carried choice choices gold inferred kind last messages meta options position question seat seats side
skill value vote voted weight
"""
_METRICS = (
    "accuracy turn_accuracy unanimity entropy conformity flip_rate corrective_rate harmful_rate neutral_rate "
    "influence rescue gap generations tokens precision strict_precision recall followed"
)
_TAKEN = {*_METRICS.split(), *RUN_COLUMNS, *TURN_COLUMNS, *_BESIDE_TURNS.split()}


def label_name_fault(name: str) -> str | None:
    """Why a label cannot have this name, if it cannot."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        return "a name is a letter, then up to 63 letters, digits or underscores"
    return "that is the name of a column or a metric" if name.lower() in _TAKEN else None
