"""A short selector for a set of runs, so that a comparison can be typed again."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from mad_store.db.handle import fetch_all
from mad_store.report.conditions import value
from mad_store.report.runs import Run
from mad_store.schemas.errors import MadError

if TYPE_CHECKING:
    from mad_store.store import Store

_COLUMNS = (
    *("protocol", "task", "agents", "rounds", "rule", "persona", "context", "max_tokens", "status", "seed"),
    *("model", "change"),
)


def selector(store: Store, runs: Sequence[Run], stored: Sequence[Run]) -> str:
    """One that matches these runs and no other of the `stored` ones. At worst it lists their names."""
    names = sorted(run["run"] for run in runs)
    if not names[1:]:
        return names[0]
    first, prefix = runs[0], os.path.commonprefix(names)  # noqa: RUF071 (these are no paths)
    keys = dict.fromkeys(["arm"] * ("arm" in first["tags"]) + [*first["tags"], *_COLUMNS])
    terms = {
        f"{key}={'' if value(first, key) is None else value(first, key)}": {
            run["run"] for run in stored if value(run, key) == value(first, key)
        }
        for key in keys
        if all(value(run, key) == value(first, key) for run in runs)
    }
    terms[f"run={prefix}*"] = {run["run"] for run in stored if run["run"].startswith(prefix)}
    matched, chosen = {run["run"] for run in stored}, list[str]()
    while terms and (not chosen or len(matched) > len(names)):
        best = min(terms, key=lambda term: (not term.startswith("arm="), len(matched & terms[term])))
        if not chosen or not matched <= terms[best]:
            chosen.append(best)
        matched &= terms.pop(best)
    with suppress(MadError):  # A value with a comma or a glob's characters may mean something else.
        if [row["run"] for row in fetch_all(store.runs(",".join(chosen)).select("run"))] == names:
            return ",".join(chosen)
    return "run=" + "|".join(names)
