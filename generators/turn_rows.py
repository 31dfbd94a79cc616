"""Which turn a row of a user's table means, as in a file of edits or of labels."""

import sys
from collections.abc import Collection, Mapping
from typing import Any

from mad_store.generators.inputs import cells
from mad_store.schemas.errors import near

Key = tuple[str, int, int, int]
"""A turn within its run: problem, round, agent and step."""

_COLUMNS = {"problem": cells.label, "round": cells.count, "agent": cells.count, "step": cells.count}


def key_of(row: Mapping[str, Any]) -> Key:
    """A ValueError says which column is at fault."""
    values: list[Any] = []
    for name, read in _COLUMNS.items():
        try:
            values.append(read(row.get(name)))
        except ValueError as error:
            raise ValueError(f'column "{name}" {error}') from None
        if values[-1] is None and name != "step":
            raise blank(name)
    problem, round, agent, step = values
    return sys.intern(problem), round, agent, step or 0


def blank(column: str) -> ValueError:
    return ValueError(f'column "{column}" is blank or missing. Each row needs one')


def shown(key: Key) -> str:
    problem, round, agent, step = key
    return f'problem "{problem}", agent {agent}, round {round}' + (f", step {step}" if step else "")


def no_turn(run: str, key: Key, problems: Collection[str]) -> str:
    known = key[0] in problems
    hint = "Agents count from 0, and rounds from 1" if known else f"Its problems: {near(key[0], problems)}"
    return f'run "{run}" has no turn for {shown(key)}. {hint}'
