"""From a rule's function, or from SQL, to a weight for each ballot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mad_store.analysis.frames import Frame, sums
from mad_store.analysis.scope import Scope
from mad_store.analysis.sql import SqlError
from mad_store.analysis.voting import rules
from mad_store.analysis.voting.rules import RULES, Count
from mad_store.schemas.errors import DamageError, MadError, some
from mad_store.schemas.functions import Resolved

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.db.database import Database

ADDED = {"vote": "int64", "voted": "int64", "seats": "int64", "options": "int64"}
ADDED |= {"skill": "float64", "inferred": "float64"}
"""The columns that ballots have beside those of `turns`."""

_LOOKED_AT = (
    *("run", "problem", "problem_key", "vote", "agent", "round", "seats", "model", "persona", "temperature"),
    *("answer", "unaided", "confidence", "prompt_tokens", "completion_tokens", "words"),
)
_ADVICE = (
    "A rule takes the Ibis table of ballots and returns each one's weight, such as `ballots.confidence`."
)
_SQL_ADVICE = "Give one SQL expression over a turn's columns, such as 'confidence / completion_tokens'."


class Rule(NamedTuple):
    name: str
    reads: tuple[str, ...] = ()
    """The columns of the ballots that it needs."""
    parts: Callable[[Frame], Frame] | None = None
    """Ballots -> the parts of `Count` that it gives. None counts each ballot once."""
    windowed: bool = False
    """A ballot's weight depends on other ballots."""
    spans_runs: bool = False
    """Those may be another run's, so that it needs all the runs at once."""
    spans_problems: bool | None = False
    """They may be another problem's. None for a rule that looks at the data, where that cannot be told."""
    built_in: Callable[..., Any] | None = None

    @property
    def learns(self) -> bool:
        """Its weights are learnt from gold answers."""
        return "skill" in self.reads

    @property
    def reads_gold(self) -> bool:
        return "correct" in self.reads

    @property
    def ceiling(self) -> bool:
        """It is right wherever any ballot is, and so cannot tie."""
        return self.built_in is rules.oracle


def _blank(scope: Scope) -> Table:
    import ibis

    return ibis.table({**scope.narrow([]).whole.turns.schema(), **ADDED}, name="ballots")


def _is_expression(part: Any) -> bool:
    import ibis

    return isinstance(part, ibis.Expr | ibis.Deferred)


def _parts(rule: Resolved, ballots: Table) -> dict[str, Any]:
    """Call a rule. A yes or no says which ballots count, and a number how much."""
    if (result := rule(ballots)) is None:
        raise MadError("It returned nothing.")
    if not isinstance(result, Count):
        if _is_expression(result):
            boolean = ballots.select(result=result).result.type().is_boolean()
        else:
            boolean = np.asarray(result).dtype == bool
        result = Count(only=result) if boolean else Count(weight=result)
    return {name: part for name, part in result._asdict().items() if part is not None}


def _selected(ballots: Table, parts: dict[str, Any], *kept: str) -> Table:
    table = ballots.select(*kept, **parts)
    for name in parts:
        if not (table[name].type().is_numeric() or table[name].type().is_boolean()):
            raise MadError(f"It returned {table[name].type()}, not numbers.")
    return table


def of_function(scope: Scope, found: Resolved) -> Rule:
    """Try the function on a table without rows, to find its faults and the columns that it reads."""
    # A function called `accuracy` must not pass for the rule of that name.
    name = found.label if found.built_in or found.name not in RULES else f"own {found.label}"
    rule = Rule(name, built_in=found.function if found.built_in else None)
    if found.function is rules.plurality:  # The usual rule need not wait for a trial.
        return rule
    ballots, database = _blank(scope), scope.source.database
    declared = tuple(getattr(found.function, "reads", ()))
    try:
        if unknown := [column for column in declared if column not in ballots.columns]:
            raise MadError(f'It reads "{unknown[0]}", which is no column of the ballots.')
        parts = _parts(found, ballots)
        table = _selected(ballots, parts) if parts else None
    except Exception as error:
        if not database.backend.lacks_rows(error):
            raise _failure(found, error) from error
        reads = tuple(dict.fromkeys((*_LOOKED_AT, *scope.labels, *declared)))
        rule = rule._replace(windowed=True, spans_runs=True, spans_problems=None)
        return rule._replace(reads=reads, parts=partial(_with_rows, database, found))
    if table is None:
        return rule
    names, windows = database.backend.inputs(table)
    rule = rule._replace(reads=tuple(sorted(names & {*ballots.columns} | {*declared})), **_reach(windows))
    if windows:
        return rule._replace(parts=partial(_with_rows, database, found))
    doubles = ", ".join(f'"{name}"::DOUBLE AS "{name}"' for name in table.columns)
    select = f"SELECT {doubles} FROM ({database.backend.sql_of(table)})"
    return rule._replace(parts=partial(database.frame, select))


def _reach(windows: Sequence[set[str]]) -> dict[str, Any]:
    """From the columns that each window is grouped by."""
    return {
        "windowed": bool(windows),
        "spans_runs": any(not by & {"run", "vote"} for by in windows),
        "spans_problems": any(not by & {"problem", "problem_key", "vote"} for by in windows),
    }


def _failure(found: Resolved, error: Exception) -> MadError:
    advice = "" if found.built_in else f" {_ADVICE}"
    return MadError(f'The rule "{found.label}" failed: {found.failure(error)}.{advice}')


def _with_rows(database: Database, found: Resolved, ballots: Frame) -> Frame:
    """Call a rule on a table that it may query. It may then return an array, with a value for each row."""
    table = _numbered(database, ballots)
    try:
        parts = _parts(found, table)
        plain = {name: part for name, part in parts.items() if not _is_expression(part)}
        arrays = {name: np.asarray(part, float) for name, part in plain.items() if np.ndim(part)}
        if any(values.shape != (len(ballots),) for values in arrays.values()):
            raise MadError(f"It did not return one value for each of the {len(ballots):,} ballots.")
        computed = _selected(
            table, {name: part for name, part in parts.items() if name not in arrays}, "_row"
        )
    except DamageError:
        raise
    except Exception as error:
        raise _failure(found, error) from error
    return _in_order(database, computed).add(**arrays)


def _numbered(database: Database, ballots: Frame) -> Table:
    """A window may reorder the rows, so `_row` says where each was."""
    return database.result(ballots.add(_row=np.arange(len(ballots), dtype=np.int32)))


def _in_order(database: Database, table: Table) -> Frame:
    frame = database.frame(table.cast(dict.fromkeys(table.drop("_row").columns, "float64")))
    order = frame["_row"].argsort()  # DuckDB's sort would hold every row twice more.
    return frame.select(*(name for name in frame.columns if name != "_row")).take(order)


def of_sql(scope: Scope, text: str) -> Rule:
    blank, database = _blank(scope), scope.source.database
    checked = partial(database.expression, text, "--weight", blank.columns, _SQL_ADVICE)
    with checked() as parsed:
        added = ", ".join(
            f"NULL::{kind} AS {name}" for name, kind in database.backend.sql_types(ADDED).items()
        )
        trial = scope.narrow([]).whole.sql(
            f"SELECT vote, {parsed.sql} AS weight FROM (SELECT *, {added} FROM turns)"
        )
    part = "only" if trial.weight.type().is_boolean() else "weight"

    def count(ballots: Frame) -> Frame:
        value = f'{parsed.sql}::DOUBLE AS "{part}"'
        with checked():
            if not parsed.windows:
                return database.frame(f"SELECT vote, {value} FROM ballots", ballots).select(part)
            table = _numbered(database, ballots.select(*parsed.reads or ["vote"]))
            return _in_order(database, scope.sql(f"SELECT _row, {value} FROM ballots", ballots=table))

    return Rule(f"weight({text.strip()})", parsed.reads, count, **_reach(parsed.windows))


def parts_of(rule: Rule, ballots: Frame) -> Frame:
    """Those of `_weight`, `_quota`, `_only` and `_best` that the rule gives, as floats with NaN for NULL."""
    if rule.parts is None or not len(ballots):
        return Frame()
    try:
        parts = rule.parts(ballots.select("vote", *rule.reads))
    except SqlError as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise MadError(f"The rule {rule.name} cannot be computed. {cause}. Change it.") from error
    return Frame({f"_{name}": parts.numbers(name) for name in parts.columns})


def weigh(scope: Scope, rule: Rule, ballots: Frame) -> Frame:
    """Add the rule's parts unless they are there, and make sure that each ballot that counts has a weight."""
    if rule.learns and not ballots.known("skill").all():
        raise MadError(_no_skill(scope, ballots.row(int(ballots.known("skill").argmin()))))
    if not any(f"_{name}" in ballots for name in Count._fields):
        ballots = ballots.add(**parts_of(rule, ballots).columns)
    counts = ballots["answer"] >= 0
    if "_only" in ballots:
        ballots = ballots.add(_only=np.nan_to_num(ballots["_only"]) != 0)
        counts &= ballots["_only"]
    for name in ("weight", "quota"):
        if f"_{name}" in ballots and (faults := counts & ~np.isfinite(ballots[f"_{name}"])).any():
            raise MadError(_no_weight(rule, name, ballots.row(int(faults.argmax()))))
    if "_best" in ballots:
        runs = len(ballots.texts("run"))
        cast, valued = (
            sums(ballots["run"], rows, runs) > 0 for rows in (counts, ~np.isnan(ballots["_best"]))
        )
        if len(lacking := np.flatnonzero(cast & ~valued)):
            names = some(ballots.texts("run")[code] for code in lacking.tolist())
            raise MadError(f"The rule {rule.name} has no value for any ballot of {names}. Select other runs.")
    return ballots


def _place(ballot: dict[str, Any]) -> str:
    return f'Run "{ballot["run"]}", problem "{ballot["problem"]}", agent {ballot["agent"]}'


def _no_skill(scope: Scope, ballot: dict[str, Any]) -> str:
    voter = f'model "{ballot["model"]}"' if ballot["model"] else "the unnamed model"
    voter += f' with persona "{ballot["persona"]}"' if ballot["persona"] else ""
    task = f' on task "{task}"' if (task := scope.facts[ballot["run"]].task) else ""
    where = "this run" if scope.options.calibrate is None else f"the --calibrate runs{task}"
    apart = "" if scope.options.in_sample else ", apart from this problem"
    return (
        f"{_place(ballot)}: {voter} has no unaided turn with a gold answer in {where}{apart}, so its skill "
        "is unknown. Name runs of the same task that have some, such as its samples, with --calibrate RUNS."
    )


def _no_weight(rule: Rule, part: str, ballot: dict[str, Any]) -> str:
    unknown = [name for name in rule.reads if ballot[name] is None]
    cause = f"its {unknown[0]} is not recorded" if unknown else f"it comes to {ballot[f'_{part}']}"
    example = f"coalesce({unknown[0] if unknown else 'confidence'}::DOUBLE, 0.5)"
    return (
        f"{_place(ballot)}: the rule {rule.name} gives this ballot no {part}, since {cause}. "
        f"Select other runs, or give such ballots a weight, as in --weight '{example}'."
    )
