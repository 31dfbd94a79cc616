"""Drawn teams as a study file, with the settings of the solo runs that placed their models in tiers."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from mad_store.generators import tasks
from mad_store.generators.teams import Roster
from mad_store.schemas.errors import MadError, some

logger = logging.getLogger(__name__)

Row = Mapping[str, Any]
_PINNED = ("revision", "template_options", "max_tokens", "context")


def _agreed(rows: Sequence[Row], columns: Sequence[str]) -> dict[str, Any]:
    """The columns that have one value in all the rows."""
    first = {column: rows[0][column] for column in columns if rows[0][column] is not None}
    return {column: value for column, value in first.items() if all(row[column] == value for row in rows)}


def inherited_tasks(runs: Sequence[Row]) -> dict[str, Any]:
    """The solo runs' tasks and problems, so that the teams can be compared with them."""
    tables: dict[str, dict[str, str]] = {}
    for run in runs:
        name, settings = run["task"] or "", run["settings"]
        own = {key: settings[key] for key in ("difficulty", "kind") if key in settings}
        if "difficulty" in own and name != "arithmetic":  # No other task has one, so the name is an alias.
            own["name"] = "arithmetic"
        if tables.setdefault(name, own) != own:
            raise MadError(
                f'The solo runs on "{name}" differ in its difficulty or kind. Select those of one.'
            )
    names = sorted(tables)
    if unknown := [
        name or "(unnamed)" for name in names if not tasks.task_named(tables[name].get("name", name))
    ]:
        raise MadError(
            f"The study cannot load {some(unknown)} by name. Give each task's name or file with --task."
        )
    study: dict[str, Any] = {"tasks": names, "limit": max(run["problems"] for run in runs)}
    if seed := _agreed(runs, ["problem_seed"]):
        study["problem_seeds"] = seed["problem_seed"]
    if any(tables.values()):
        study["task"] = {name: own for name, own in tables.items() if own}
    return study


def given_tasks(names: Sequence[str | Path]) -> dict[str, Any]:
    """Files get their whole path, since a study reads them relative to itself."""
    for name in names:
        if not (tasks.task_named(str(name)) or Path(name).exists()):
            raise MadError(f'--task "{name}" is neither a file nor one of {", ".join(tasks.NAMES)}.')
    return {"tasks": [tasks.task_named(str(name)) or str(Path(name).resolve()) for name in names]}


def study_text(rosters: Sequence[Roster], seats: Sequence[Row], settings: Row, *, rounds: int) -> str:
    """`seats` are the solo runs' seats, and `settings` the file's top-level keys."""
    by_model = defaultdict(list)
    for seat in seats:
        by_model[seat["model"]].append(seat)
    models = {}
    for model in sorted({model for roster in rosters for model in roster.seats}):
        pinned = _agreed(by_model[model], _PINNED)
        if "template_options" in pinned:
            pinned["template_options"] = json.loads(pinned["template_options"])
        models[model] = pinned
    teams = [
        {
            "name": roster.name,
            "seats": roster.seats,
            "tags": {"kind": roster.kind, "tiers": roster.tiers}
            | ({"doubled": roster.doubled} if roster.doubled else {}),
        }
        for roster in rosters
    ]
    arms = {"debate": {"protocol": "debate", "rounds": rounds, "control": "uniform"}}
    return tomli_w.dumps({**settings, "arms": arms, "model": models, "teams": teams})


def write_study(path: Path, text: str) -> None:
    if path.exists() and path.read_bytes() != text.encode():
        raise MadError(f"{path} exists with other content. Remove it, or choose another --output.")
    path.write_bytes(text.encode())
    logger.info("Wrote %s. Check it with: mad run %s --dry-run", path, path)
