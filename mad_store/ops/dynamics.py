"""What a debate did and cost: flips, influence and cost."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mad_store.analysis.measures import cost as costs
from mad_store.analysis.measures import flips as changes
from mad_store.analysis.measures import peers
from mad_store.analysis.measures.columns import Columns, by_problem_id, within_runs
from mad_store.analysis.measures.influence import by_side
from mad_store.analysis.options import Selectors
from mad_store.analysis.scope import Scope
from mad_store.db.handle import Handle
from mad_store.schemas.errors import MadError

if TYPE_CHECKING:
    from ibis import Table


def flips(scope: Scope, *, solo: Selectors, by: Columns, by_problem: bool) -> Table:
    by = within_runs(scope, by)
    if by_problem and set(by) - {"round"}:
        raise MadError("--by-problem lists single flips, so it takes only --by round.")
    if by_problem:
        rows = changes.listed(scope, solo, stepwise=bool(by))
        return scope.keep(rows.order_by("run", *by_problem_id(rows), "agent", "round"))
    return changes.by_columns(scope, solo, by) if by else changes.by_run(scope, solo)


def influence(scope: Scope, *, solo: Selectors, adoption: bool) -> Table:
    if adoption and solo:
        raise MadError("--solo has no bearing on --adoption. Leave it out.")
    return scope.keep(peers.adoption(scope) if adoption else by_side(scope, solo))


def cost(
    handle: Handle, runs: Selectors, *, baseline: str | None, by: Columns, by_problem: bool, **options: Any
) -> Table:
    scope = handle.scope(runs, **options)
    rows = costs.cost(scope, within_runs(scope, by), by_problem=by_problem)
    if baseline is not None:
        [spent] = scope.rows(costs.cost(handle.scope(baseline, **options).one("--baseline")))
        rows = costs.against(rows, spent)
    return scope.keep(rows)
