"""What a metric is: a function from a scope to a value for each turn, problem or run."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from mad_store.analysis.options import VOTE, unused
from mad_store.analysis.progress import finished
from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.schemas.errors import DamageError, MadError
from mad_store.schemas.functions import Resolved

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.frames import Frame

SHARE, DIFFERENCE = "share", "difference of shares"
"""The units of fractions, which tables show in percent and points."""
READING, VOTING = ("parser", "round"), ("parser", *VOTE)

F = TypeVar("F", bound=Callable[..., Any])


class Traits(NamedTuple):
    unit: str | None = None
    lower_is_better: bool = False
    paired: bool = True
    options: tuple[str, ...] | None = None


def metric(
    *,
    unit: str | None = None,
    lower_is_better: bool = False,
    paired: bool = True,
    options: tuple[str, ...] | None = None,
) -> Callable[[F], F]:
    """Say more of a metric than its function does.

    The `unit` "share" is shown in percent, and is the default for true and false. With `paired=False`, runs
    are compared as wholes and not problem by problem. `options` names the scope's options that bear on the
    value; by default, it is seen from what the function reads.
    """

    def mark(function: F) -> F:
        function.traits = Traits(unit, lower_is_better, paired, options)  # type: ignore[attr-defined]
        return function

    return mark


@dataclass
class Metric:
    """A metric as a user asked for it."""

    found: Resolved
    arguments: dict[str, Any] = field(default_factory=dict)
    """Those of the command's flags that are the function's own arguments, such as `solo`."""

    def __post_init__(self) -> None:
        self.name = self.found.label
        traits: Traits = getattr(self.found.function, "traits", Traits())
        self.unit, self.lower_is_better, self.paired, self.options = traits
        own = inspect.signature(self.found.function).parameters
        self.arguments = {name: value for name, value in self.arguments.items() if name in own}
        for name in self.arguments.keys() & self.found.options.keys():
            raise MadError(f"--metric {self.name} and a flag both give {name}. Keep one.")

    @property
    def votes(self) -> bool:
        return self.options is None or "rule" in self.options

    def uses(self, option: str) -> bool:
        declared = VOTING if self.options is None else self.options
        return option == "where" or option in declared or option in self.arguments

    def rows(self, scope: Scope, *, by_round: bool = False) -> Table | Frame:
        """The function's rows that have a `value`: of the scope's round, or of each."""
        from mad_store.analysis.frames import Frame

        ignored = {name: None for name in scope.options.given if name != "parser" and not self.uses(name)}
        scope = scope.with_(**ignored | ({"round": "each"} if by_round else {}))
        round = scope.voted_round()
        if self.found.built_in:
            rows = self.found(scope, **self.arguments)
        else:
            rows = self._checked(scope)
            rows = _of_round(rows, scope, round) if "round" in rows.columns else rows
        self.paired &= "problem" in rows.columns
        if isinstance(rows, Frame):  # The votes are counted outside DuckDB, and need not pass through it.
            return rows.take(rows.known("value"))
        self.unit = self.unit or (SHARE if rows.value.type().is_boolean() else None)
        return rows.filter(rows.value.notnull())

    def _checked(self, scope: Scope) -> Table:
        """Call a user's function, and see which options it has a use for."""
        try:
            rows = _as_table(self.found(scope, **self.arguments), scope)
        except DamageError:
            raise
        except Exception as error:
            raise MadError(f"The metric {self.name} failed: {self.found.failure(error)}.") from error
        if self.options is None:
            rounds = "round" in rows.columns or "ballots" in vars(scope)
            self.options = VOTING if "outcomes" in vars(scope) else READING if rounds else ("parser",)
        value = rows.value.cast("float64")
        return rows.filter(~value.isnan(), ~value.isinf())


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in options.items() if value is not False and value not in (None, [], ())
    }


def refuse_unused(metrics: list[Metric], options: Iterable[str], reason: str | None = None) -> None:
    for name in sorted(options):
        if not any(metric.uses(name) for metric in metrics):
            reason = reason or " or ".join(f"--metric {metric.name}" for metric in metrics)
            raise unused("judge" if name == "judges" else name, reason)


def _as_table(result: Any, scope: Scope) -> Table:
    """A column stands for its table, with that column as `value`."""
    import ibis

    if isinstance(result, ibis.Column):
        table = scope.source.database.backend.table_of(result)
        result = None if table is None else table.mutate(value=result)
    if not isinstance(result, ibis.Table) or not {"run", "value"} <= set(result.columns):
        raise MadError(
            "it must return a column of one table, such as scope.ballots.words > 100, "
            'or a table with the columns "run" and "value"'
        )
    if not (result.value.type().is_numeric() or result.value.type().is_boolean()):
        raise MadError(f"its values are {result.value.type()}, and must be numbers or true and false")
    return result


def _of_round(rows: Table, scope: Scope, round: int | str) -> Table:
    """Keep the finished problems, and of them the round asked for."""
    import ibis

    if "problem" in rows.columns:
        turns = finished(scope)
        ends = turns.filter(turns.ballot).group_by(*PROBLEM).aggregate(closing=ibis._["round"].max())
        joined = rows.join(ends.view(), PROBLEM)
    else:
        joined = rows.join(scope.runs.select("run", closing="rounds").view(), "run")
    if round != "each":
        own = joined["round"]  # A judge may have a round of its own, after the last with ballots.
        joined = joined.filter(own >= joined.closing if round == "last" else own == round)
    return joined.select(*rows.columns)
