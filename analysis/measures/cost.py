"""What runs cost. A shared turn counts in full in every run that has it, and every role counts."""

from collections.abc import Callable, Sequence

import ibis
from ibis import Table
from ibis.expr.types import BooleanValue, NumericColumn, NumericValue

from mad_store.analysis.measures.columns import apart, by_problem_id, with_problem_columns
from mad_store.analysis.measures.metrics import metric
from mad_store.analysis.progress import finished
from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.analysis.twins import told_apart, twins
from mad_store.schemas.errors import MadError

_SPENT = ("prompt_tokens", "completion_tokens", "seconds")


def total(values: NumericColumn) -> NumericValue:
    """The sum, which is unknown if any value is."""
    return values.notnull().all().ifelse(values.sum(), None)


def _generated(turns: Table) -> BooleanValue:
    """A model was asked for the turn. A script's or a tool's took no tokens."""
    free = (turns.prompt_tokens == 0) & (turns.completion_tokens == 0)
    return ~free.fill_null(False) & ~turns.edited


def _generations(turns: Table) -> NumericValue:
    return turns.count(where=_generated(turns))


def cost(scope: Scope, by: Sequence[str] = (), *, by_problem: bool = False) -> Table:
    for name in {"problems", "generations", "tokens", "words", *_SPENT}.intersection(by):
        raise MadError(f'The result has a column "{name}" of its own. For a meta key, write meta.{name}.')
    turns = with_problem_columns(scope.turns, scope, apart(scope, by)[1])
    turns = told_apart(turns, scope, twins(scope) if "model" in by else ())
    keys = list(dict.fromkeys(["run", *by, *(["problem", "problem_key"] if by_problem else [])]))
    rows = turns.group_by(keys).aggregate(
        problems=turns.problem.nunique(),
        generations=_generations(turns),
        **{name: total(turns[name]) for name in _SPENT},
        words=turns.words.mean(where=_generated(turns)),
    )
    if len(keys) == 1:
        joined = scope.runs.select("run").left_join(rows, "run")
        none = joined.generations.isnull()
        counts = {name: none.ifelse(0, joined[name]) for name in ("problems", "generations", *_SPENT)}
        rows = joined.select("run", **counts, words="words")
    rows = rows.mutate(tokens=rows.prompt_tokens + rows.completion_tokens).relocate(
        "tokens", before="seconds"
    )
    return rows.order_by("run", *(by_problem_id(rows) if by_problem else ()), *by)


def against(costs: Table, baseline: dict[str, float | None]) -> Table:
    """Add each cost per problem as a multiple of the baseline's."""

    def ratio(name: str) -> NumericValue:
        theirs, problems = baseline[name], baseline["problems"]
        if not (theirs and problems):
            return ibis.null("float64")
        return costs[name] / costs.problems.nullif(0) / (theirs / problems)

    return costs.mutate({f"{name}_ratio": ratio(name) for name in ("generations", "tokens", "seconds")})


def _so_far(scope: Scope, amount: Callable[[Table], NumericValue]) -> Table:
    """Each finished problem's total up to the round. One that has ended adds nothing in later rounds."""
    turns, round, keys = finished(scope), scope.options.round, [*PROBLEM, "problem_key"]
    if round == "each":
        turns = turns.join(scope.runs.select("run", most="rounds"), "run")
        turns, keys = (
            turns.mutate(round=ibis.range(turns["round"], turns.most + 1).unnest()),
            [*keys, "round"],
        )
    elif round is not None:
        turns = turns.filter(turns["round"] <= round)
    return turns.group_by(keys).aggregate(value=amount(turns))


@metric(unit="generations", lower_is_better=True, options=("round",))
def generations(scope: Scope) -> Table:
    """Per problem: the turns that models generated, in all roles and all rounds so far."""
    return _so_far(scope, _generations)


@metric(unit="tokens", lower_is_better=True, options=("round",))
def tokens(scope: Scope) -> Table:
    """Per problem: the prompt and completion tokens of those turns."""
    return _so_far(scope, lambda turns: total(turns.prompt_tokens + turns.completion_tokens))


@metric(unit="tokens", lower_is_better=True, options=("round",))
def prompt_tokens(scope: Scope) -> Table:
    """Per problem: their prompt tokens alone."""
    return _so_far(scope, lambda turns: total(turns.prompt_tokens))


@metric(unit="tokens", lower_is_better=True, options=("round",))
def completion_tokens(scope: Scope) -> Table:
    """Per problem: their completion tokens alone."""
    return _so_far(scope, lambda turns: total(turns.completion_tokens))


@metric(unit="seconds", lower_is_better=True, options=("round",))
def seconds(scope: Scope) -> Table:
    """Per problem: the engine's time that they took."""
    return _so_far(scope, lambda turns: total(turns.seconds))


TOTALS = (generations, tokens, prompt_tokens, completion_tokens, seconds)


@metric(unit="words", options=("round",))
def words(scope: Scope) -> Table:
    """Per turn: the words that a model wrote outside any reasoning block.

    It covers every round so far, or with `--by round` each round alone.
    """
    turns, round = finished(scope).filter(_generated), scope.options.round
    return (turns.filter(turns["round"] <= round) if isinstance(round, int) else turns).mutate(
        value=ibis._.words
    )
