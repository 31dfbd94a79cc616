"""What a fork reads off the store: the problems to fork, and the turns to plant in them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mad_store.analysis.outcomes import outcomes
from mad_store.analysis.scope import Scope
from mad_store.analysis.sql import literal
from mad_store.analysis.twins import told_apart, twins

if TYPE_CHECKING:
    from ibis import Table


def picked(parent: Scope, where: str) -> tuple[Scope, bool]:
    """The problems for which some SQL holds, and whether it reads `correct`, the parent's final vote."""
    known = [*parent.problems.columns, *parent.meta_keys, "correct"]
    advice = (
        'Give one SQL condition on a problem\'s columns, its meta keys or correct, such as "NOT correct".'
    )
    with parent.source.database.expression(where, "--where", known, advice) as parsed:
        others = [name for name in parsed.reads if name.lower() != "correct"]
        posed = parent.with_meta(others)
        if by_outcome := len(others) < len(parsed.reads):
            joined = "SELECT posed.*, correct FROM posed LEFT JOIN voted USING (run, problem)"
            posed = parent.sql(joined, posed=posed, voted=outcomes(parent, "correct"))
        return parent.keeping(parent.sql(f"FROM posed WHERE {parsed.sql}", posed=posed)), by_outcome


def plants(parent: Scope, lenders: Scope, seat: int, *, right: bool, seed: Sequence[int]) -> Table:
    """For each problem that has one, the key of a `lent` turn, and the `round` and `step` that it is to take.

    A turn that several runs hold has one chance, and one that the parent holds or drew alike has none.
    """
    alike = twins(parent, lenders)
    return parent.sql(
        f"""
        WITH opening AS (
            SELECT problem, problem_key, round, step, model, persona FROM seated
            WHERE agent = {seat} AND ballot
            QUALIFY row_number() OVER (PARTITION BY problem ORDER BY round) = 1
        ), drawn AS (
            SELECT o.problem, o.round, o.step, struct_pack(t.run, t.problem, t.round, t.agent, t.step) AS key,
                md5_number(concat_ws('/', {literal(str([*seed, seat]))}, o.problem_key, draw)) AS lot
            FROM (
                FROM lent ANTI JOIN turns AS own USING (problem_key, draw)
                ANTI JOIN turns AS alike USING (problem_key, seed, prompt_hash)
            ) AS t JOIN opening AS o ON o.problem_key = t.problem_key
                AND o.model IS NOT DISTINCT FROM t.model AND o.persona IS NOT DISTINCT FROM t.persona
            WHERE unaided AND ballot AND NOT edited AND answer IS NOT NULL AND correct = {right}
        )
        SELECT problem, round, step, arg_min(key, lot) AS lent FROM drawn GROUP BY problem, round, step""",
        lent=told_apart(lenders.turns, lenders, alike),
        seated=told_apart(parent.turns, parent, alike),
    )
