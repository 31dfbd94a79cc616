"""What must hold of two runs that are compared, and their votes side by side."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ibis import Table

from mad_store.analysis.measures.runs import Runs
from mad_store.analysis.outcomes import outcomes
from mad_store.analysis.scope import Scope
from mad_store.analysis.stats.comparison import Comparison
from mad_store.analysis.stats.pairing import Matched, Pair
from mad_store.analysis.stats.values import Source
from mad_store.analysis.views import literal
from mad_store.schemas.errors import MadError, listed
from mad_store.schemas.golds import same_gold

_SHOWN = ("problem", "round", "answer", "correct", "tie")


def check_golds(a: Source, b: Source, pairs: Sequence[Pair | Matched]) -> None:
    if not (isinstance(a, Runs) and isinstance(b, Runs)):
        return
    disputed = a.scope.rows(
        f"""WITH graded AS NOT MATERIALIZED (
            SELECT run, problem, {a.key} AS key, gold, gold_text
            FROM ({"FROM a" if a is b else "FROM a UNION ALL FROM b"}) WHERE gold IS NOT NULL
        )
        FROM graded SEMI JOIN (SELECT key FROM graded GROUP BY key HAVING min(gold) != max(gold)) USING (key)
        """,
        a=a.measured.problems,
        b=b.measured.problems,
    )
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in disputed:
        found[row["run"]][row["key"]] = row
    for run_a, run_b in dict.fromkeys((a.run(pair.a), b.run(pair.b)) for pair in pairs) if found else ():
        both = [
            (found[run_a][key], found[run_b][key])
            for key in sorted(found[run_a].keys() & found[run_b].keys())
        ]
        if clashes := [rows for rows in both if not same_gold(*((r["gold"], r["gold_text"]) for r in rows))]:
            first, second = clashes[0]
            raise MadError(
                f'Problem "{first["problem"]}" of {run_a} has the gold answer {first["gold"]}, '
                f'but its partner in {run_b} ("{second["problem"]}") has {second["gold"]}. '
                f"Golds differ on {len(clashes):,} of their problems. Import a corrected source."
            )


def unmatched(compared: Comparison) -> str | None:
    """A note, if one side of a pair saved turns by ending problems early and the other did not."""
    a, b, pairs = compared
    if not (isinstance(a, Runs) and isinstance(b, Runs)):
        return None
    runs = [(a.run(pair.a), b.run(pair.b)) for pair in pairs]
    early = [x if x in a.early else y for x, y in runs if x != y and (x in a.early) != (y in b.early)]
    return f"the budgets are not matched, since problems end early in {listed(early)}" if early else None


def side_by_side(a: Scope, b: Scope, pairs: Sequence[tuple[str, str]], key: str = "problem_key") -> Table:
    """For pairs of a run of A and one of B, their votes on each problem that both scored, in A's order."""
    first, second = (outcomes(scope, "problem_key", "score", "affected", *_SHOWN[2:]) for scope in (a, b))
    shown = ", ".join(f"{side}.{name} AS {name}_{side}" for name in _SHOWN for side in "ab")
    listed = ", ".join(f"({literal(one)}, {literal(other)})" for one, other in pairs)
    return a.sql(
        f"""SELECT run_a, run_b, a.problem_key, {shown},
        coalesce(a.affected OR b.affected, false) AS affected,
        CASE sign(round(b.score - a.score, 9)) WHEN 1 THEN 'fixed' WHEN -1 THEN 'broken' END AS change
        FROM (VALUES {listed}) AS pairs(run_a, run_b)
        JOIN first_ AS a ON a.run = run_a JOIN second_ AS b ON b.run = run_b AND b.{key} = a.{key}
        JOIN problems AS p ON p.run = a.run AND p.problem = a.problem
        WHERE a.score IS NOT NULL AND b.score IS NOT NULL ORDER BY p.position""",
        first_=first,
        second_=second,
    )
