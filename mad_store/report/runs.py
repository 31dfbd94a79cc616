"""Each run, with all that the report says of it alone."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ibis import Table

from mad_store.analysis.measures.columns import run_columns
from mad_store.db.handle import fetch_all
from mad_store.display.notes import silenced
from mad_store.schemas.errors import DamageError, MadError

if TYPE_CHECKING:
    from mad_store.store import Store

logger = logging.getLogger(__name__)

Run = dict[str, Any]
_UNITS = ("tokens", "generations")
_OF_VOTE = ("accuracy", "ci_low", "ci_high", "ties", "undecided", "left_out")


@contextmanager
def optional(part: str) -> Iterator[None]:
    """A part that the store refuses becomes a note."""
    try:
        yield
    except DamageError:
        raise
    except MadError as error:
        logger.warning("%s is left out. %s", part, error)


def _by_run(table: Table) -> dict[str, dict[str, Any]]:
    return defaultdict(dict, {row["run"]: row for row in fetch_all(table)})


def _costs(store: Store, runs: list[Run], where: str | None) -> dict[tuple[str, str], float | None]:
    """By run and unit, for a finished problem: one that is half done would make a run look cheap."""
    done = {run["run"] for run in runs if run["status"] == "complete"}
    costs = {
        (row["run"], unit): row[unit] and row[unit] / row["problems"]
        for row in fetch_all(store.cost([run["run"] for run in runs], where=where))
        for unit in _UNITS
        if row["run"] in done
    }
    if others := [run["run"] for run in runs if run["run"] not in done]:
        # These may have no finished problem, and so no cost.
        with suppress(MadError), silenced():
            rows = fetch_all(store.measure(others, metric=_UNITS, by="run", where=where))
            costs |= {(row["run"], row["metric"]): row["value"] for row in rows}
    return costs


def gathered(store: Store, runs: list[Run], where: str | None, parser: str | None) -> list[Run]:
    """Rows of `runs`, each with its vote, its cost per problem and a hash of its scored problems."""
    names = [run["run"] for run in runs]
    options: dict[str, Any] = {"where": where, "parser": parser}
    costs, votes = _costs(store, runs, where), _by_run(store.vote(names, **options))
    each = store.vote(names, by_problem=True, **options).filter(lambda vote: vote.correct.notnull())
    scored = _by_run(each.group_by("run").agg(problems=each.count(), hash=each.problem_key.hash().bit_xor()))
    turns, seats = store.turns, store.seats
    parsers = {} if parser else _by_run(turns.group_by("run").agg(names=turns.parser.collect(distinct=True)))
    seated = _by_run(seats.group_by("run").agg(models=seats.model.collect(order_by="agent")))
    teams = {name: row["team"] for name, row in run_columns(store.scope(names)).items()}

    def whole(run: Run) -> Run:
        name = run["run"]
        return (
            run
            | {column: votes[name].get(column) for column in _OF_VOTE}
            | {unit: costs.get((name, unit)) for unit in _UNITS}
            | {
                "scored": scored[name].get("problems", 0),
                "problem_set": str(scored[name].get("hash")),
                "read_by": parser or ", ".join(sorted(parsers[name].get("names") or ())),
                "roster": " / ".join(seated[name].get("models") or ()),
                # Nothing says that two runs without a model's name had the same one.
                "team_key": teams[name] or f"\0{name}",
                "team": teams[name],
            }
        )

    return list(map(whole, runs))
