"""The texts that a fork puts in place of turns, from a file or from a function of the turn."""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mad_store.generators import turn_rows
from mad_store.generators.inputs import cells, tabular
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ProblemPosed, TurnRef, TurnTaken
from mad_store.schemas.functions import load_function, resolve


class Edit(NamedTuple):
    completion: str
    reasoning: str | None = None
    cut_off: bool = False
    """A planted turn that was cut off is read as strictly as where it came from."""


Edits = dict[str, dict[TurnRef, Edit]]
"""By problem and place."""


def digest(edits: Edits) -> str:
    whole = hashlib.sha256()
    for problem, own in sorted(edits.items()):
        whole.update(msgspec.json.encode([problem, sorted(map(msgspec.json.encode, own.items()))]))
    return whole.hexdigest()[:16]


def read_edits(
    source: Any, run: str, problems: Mapping[str, ProblemPosed], turns: Iterable[TurnTaken]
) -> Edits:
    """`turns` are all of the parent's. Only the edits of `problems` are returned."""
    if callable(source) or re.search(r"\.py:\w+$", str(source)):
        return _of_function(source, problems, turns)
    path = Path(source).expanduser()
    rows, posed = _of_file(path, run), set()
    edits: Edits = {}
    for turn in turns:
        posed.add(turn.problem)
        row = rows.pop((turn.problem, turn.round, turn.agent, turn.step), None)
        if row and turn.problem in problems:
            edits.setdefault(turn.problem, {})[TurnRef(turn.agent, turn.round, turn.step)] = Edit(row[1])
    for key, (number, _) in rows.items():
        raise MadError(f"{path}, row {number}: {turn_rows.no_turn(run, key, posed)}.")
    return edits


def _of_file(path: Path, run: str) -> dict[turn_rows.Key, tuple[int, str]]:
    """Each turn's row and text."""
    found: dict[turn_rows.Key, tuple[int, str]] = {}
    for number, row in tabular.read_rows(path, ("problem", "agent", "round", "completion", "step", "run")):
        try:
            if cells.label(row.get("run")) not in (None, run):
                raise ValueError(f'it is of another run than "{run}". Remove it, or its run')
            key, text = turn_rows.key_of(row), cells.verbatim(row.get("completion")) or ""
            if "completion" not in row:
                raise turn_rows.blank("completion")
            first, known = found.setdefault(key, (number, text))
            if known != text:
                raise ValueError(f"row {first} gives that turn another text. Keep one")
        except ValueError as error:
            raise MadError(f"{path}, row {number}: {error}.") from None
    return found


def _of_function(
    spec: str | Callable[..., Any], problems: Mapping[str, ProblemPosed], turns: Iterable[TurnTaken]
) -> Edits:
    function = resolve(load_function(spec) if isinstance(spec, str) else spec, {}, "edit")
    wants_problem = "problem" in inspect.signature(function.function).parameters
    edits: Edits = {}
    for turn in (turn for turn in turns if turn.problem in problems):
        try:
            text = function(turn, **{"problem": problems[turn.problem]} if wants_problem else {})
            if not isinstance(text, str | None):
                raise MadError(
                    f"it gave {type(text).__name__}, not text. Return the new text, or None for no edit"
                )
        except Exception as error:
            raise MadError(
                f'The edit {function.name} failed on problem "{turn.problem}", agent {turn.agent}, '
                f"round {turn.round}: {function.failure(error)}."
            ) from error
        if text not in (None, turn.completion):
            edits.setdefault(turn.problem, {})[TurnRef(turn.agent, turn.round, turn.step)] = Edit(text)
    return edits
