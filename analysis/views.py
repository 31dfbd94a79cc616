"""The views: events folded into the present state of each run.

They are SQL rather than Ibis because Ibis takes longer to compile them than DuckDB takes to vote on a small
store.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from mad_store.analysis.sql import from_json, identifier, literal, to_json
from mad_store.schemas.columns import RUN_COLUMNS
from mad_store.schemas.finish_reasons import STOPPED

SETUP = "nullif(concat(seat.label, seat.template_options, seat.quantization, nullif(seat.options, '{}')), '')"
"""What makes a `seat` another voter than its model and persona alone."""

_DECIMAL = "[-+]?([0-9]{1,15}[.]?|[0-9]*[.][0-9]+)([eE][-+]?[0-9]{1,2})?"

_TRUNCATED = f"""CASE WHEN finish_reason = 'stop' THEN truncated
    WHEN regexp_matches(finish_reason, '(?i)^ *({"|".join(STOPPED)}) *(:|$)') THEN overflow IS NOT true
    ELSE truncated END"""
"""Release 0.2.0 stored a text that a server's filter had ended as whole. The first case only saves time."""

Events = Callable[[str, Collection[str]], str]
"""An event table and some runs -> the SQL that reads their rows."""


class Size(msgspec.Struct):
    run: str
    problems: int
    turns: int
    endings: int
    live: bool


class RunFacts(NamedTuple):
    """Columns of the catalogue."""

    agents: int
    rounds: int
    rule: str
    task: str | None
    problems: int
    turns: int
    complete: bool
    ragged: bool
    irregular: bool
    parser: str | None
    retracted: str | None
    lenders: list[str] | None
    """The runs whose turns an assembled ensemble seats."""
    setups: list[str | None] | None
    """Each seat's alias and settings, which tell apart two voters of one model."""

    @property
    def even(self) -> bool:
        """Every problem has one ballot for each debater and round, and no other turn."""
        return self.complete and not (self.ragged or self.irregular)


def _in_seat_order(field: str) -> str:
    firsts = f"list_filter({field}, lambda name, place: list_position({field}, name) = place)"
    return f"nullif(array_to_string({firsts}, '+'), '')"


def catalogue(runs: str, amendments: str, sizes: Sequence[Size]) -> str:
    """Every run, retracted or not, with its amendments applied and the few settings that a vote needs."""
    counts = '"problems": "BIGINT", "turns": "BIGINT", "endings": "BIGINT"'
    shape = f'[{{"run": "VARCHAR", {counts}, "live": "BOOLEAN"}}]'
    return f"""
    WITH life AS (
        SELECT run,
            map_from_entries(list_sort(list((key, value)) FILTER (kind = 'tagged'))) AS tags,
            bool_or(kind = 'finished') AS finished,
            any_value(value) FILTER (kind = 'retracted') AS retracted,
            any_value(value) FILTER (kind = 'reparsed') AS parser
        FROM (SELECT run, kind, key, arg_max_null(value, "at") AS value FROM {amendments} GROUP BY ALL)
        WHERE value IS NOT NULL GROUP BY run
    ), listed AS (
        SELECT *, lenders IS NOT NULL AS assembled,
            if(list_count(of_seats) > 0, of_seats, NULL) AS setups,
            if(irregular, NULL, planned * agents * rounds) AS planned_turns
        FROM (
            SELECT run, task, rule, agents, rounds, planned, irregular,
                if(seats[1].source_run IS NULL, NULL, [seat.source_run FOR seat IN seats]) AS lenders,
                [{SETUP} FOR seat IN seats] AS of_seats
            FROM {runs}
        )
        JOIN (SELECT unnest({from_json(sizes, shape)}, recursive := true)) USING (run)
        LEFT JOIN life USING (run)
    ), counted AS (
        -- An assembled ensemble has all its turns, unless a run that lends them is retracted.
        SELECT listed.* REPLACE (
            coalesce(tags, MAP {{}}) AS tags,
            CASE WHEN NOT assembled THEN turns
                WHEN list_has_any(lenders, withdrawn) THEN 0
                ELSE problems * agents END AS turns
        )
        FROM listed, (SELECT list(run) AS withdrawn FROM life WHERE retracted IS NOT NULL)
    )
    SELECT *,
        CASE WHEN assembled THEN turns > 0
            ELSE coalesce(finished OR if(irregular, endings = planned, turns = planned_turns), false)
        END AS complete,
        complete AND NOT irregular AND turns != problems * agents * rounds AS ragged
    FROM counted ORDER BY run
    """


def runs(started: str, catalogue: str) -> str:
    """The columns of `runs`, and `seats` and `retracted`."""
    return f"""
    WITH seated AS (
        SELECT *,
            [seat.model FOR seat IN seats][:agents] AS models,
            [seat.persona FOR seat IN seats][:agents] AS personas,
            list_distinct([seat.temperature FOR seat IN seats][:agents]) AS temperatures,
            list_min([seat.max_tokens FOR seat IN seats]) AS max_tokens,
            list_min([seat.context FOR seat IN seats]) AS context
        FROM {catalogue}
        JOIN (SELECT * EXCLUDE (task, rule, agents, rounds, planned, irregular) FROM {started}) USING (run)
    ), shared AS (
        SELECT *, list_reduce(map_values(shares) || [0], lambda a, b: gcd(a, b)) AS common
        FROM (SELECT *, coalesce(list_aggregate(models, 'histogram'), MAP {{}}) AS shares FROM seated)
    ), described AS (
        SELECT *,
            {_in_seat_order("models")} AS model,
            {_in_seat_order("personas")} AS persona,
            -- A team is its models in their proportions, so that a debate pairs with its larger control.
            nullif(array_to_string(list_sort(flatten(
                [repeat([share.key], share.value::BIGINT // common::BIGINT) FOR share IN map_entries(shares)]
            )), '+'), '') AS team,
            if(len(temperatures) > 1, 'spread', temperatures[1]::VARCHAR) AS temperature,
            if(complete, 'complete', 'partial') AS status
        FROM shared
    )
    SELECT {", ".join(RUN_COLUMNS)}, seats, retracted FROM described ORDER BY run
    """


def seats(runs: str) -> str:
    columns = "run, generate_subscripts(seats, 1) - 1 AS agent, unnest(seats, max_depth := 2)"
    return f"SELECT {columns} FROM {runs}"


def problems(run_problems: str) -> str:
    """A row per key, so that a join with turns keeps their number. It holds what the runs agree on."""
    gold, kind, reference = (
        f"if(min({name}) = max({name}), min({name}), NULL) AS {name}"
        for name in ("gold", "kind", "reference")
    )
    shared = "lambda a, b: [entry FOR entry IN a IF list_contains(b, entry)]"
    return f"""
    SELECT problem_key, arg_min(question, run) AS question, arg_min(choices, run) AS choices, {gold},
        map_from_entries(list_sort(list_reduce(list(DISTINCT map_entries(meta)), {shared}))) AS meta,
        {kind}, {reference}, if(min(gold) = max(gold), min(gold_text), NULL) AS gold_text,
        min(passage) AS passage
    FROM {run_problems} GROUP BY problem_key
    """


def labels(stored: Iterable[Any], runs: Collection[str]) -> str:
    """A row per run and label, from the manifest's list of labels."""
    kinds = dict.fromkeys(("run", "name", "type", "turns", "source", "model"), "VARCHAR")
    rows = [
        dict(zip(kinds, (run, one.name, one.type, turns, one.source, one.model), strict=True))
        for one in stored
        for run, turns in one.runs.items()
        if run in runs
    ]
    shape = to_json([kinds | {"turns": "BIGINT"}]).decode()
    return f"SELECT unnest({from_json(rows, shape)}, recursive := true)"


_TAGGED = "problems JOIN (SELECT run, tags FROM runs) USING (run)"


def _meta(key: str) -> str:
    """A column of an imported table is `meta` in most runs, but a tag in those where it is constant."""
    return f"coalesce(meta[{literal(key)}], meta[{literal(key.removeprefix('meta.'))}], tags[{literal(key)}])"


def meta_types(keys: Sequence[str]) -> str:
    """One row: the SQL type that holds all the values of each key in `problems`."""
    values = (f"nullif(trim({_meta(key)}), '')" for key in keys)
    kinds = (
        f"""CASE WHEN bool_and(regexp_full_match({value}, '[-+]?[0-9]{{1,18}}')) THEN 'BIGINT'
            WHEN bool_and(regexp_full_match({value}, '{_DECIMAL}')) THEN 'DOUBLE'
            ELSE 'VARCHAR' END AS key_{place}"""
        for place, value in enumerate(values)
    )
    return f"SELECT {', '.join(kinds)} FROM {_TAGGED}"


def with_meta(kinds: Mapping[str, str]) -> str:
    columns = (f"try_cast({_meta(key)} AS {kind}) AS {identifier(key)}" for key, kind in kinds.items())
    own = "problems.* EXCLUDE (kind)" if "kind" in kinds else "problems.*"
    return f"SELECT {own}, {', '.join(columns)} FROM {_TAGGED}"


def _read_by(stored: str, parses: str, catalogue: str, parser: str | None) -> str:
    """Turns as a parser read them: the one named, or else the one in force for each run."""
    if parser is None:
        readings, own = f"FROM {parses} SEMI JOIN {catalogue} USING (run, parser)", "p.parser IS NULL"
    else:
        readings, own = f"FROM {parses} WHERE parser = {literal(parser)}", f"t.parser = {literal(parser)}"
    return f"""(
        SELECT t.* REPLACE (
            if({own}, t.answer, p.answer) AS answer,
            if({own}, t.correct, coalesce(p.correct, if(t.correct IS NULL, NULL, false))) AS correct,
            if({own}, t.parser, p.parser) AS parser,
            if({own}, t.how, p.how) AS how
        )
        FROM {stored} AS t LEFT JOIN ({readings}) AS p USING (run, problem, agent, round, step)
    )"""


def turns(
    events: Events, catalogue: str, facts: Mapping[str, RunFacts], names: Sequence[str], parser: str | None
) -> str:
    """The turns of some runs. It leaves out the joins that none of them needs."""

    def own(runs: Collection[str]) -> str:
        stored = events("turns", runs)
        if reread := [run for run in runs if parser or facts[run].parser]:
            stored = _read_by(stored, events("parses", reread), catalogue, parser)
        draw = "concat_ws('/', coalesce(origin, run), agent, round, nullif(step, 0))"
        return f"SELECT * REPLACE ({_TRUNCATED} AS truncated), {draw} AS draw FROM {stored}"

    if not (ensembles := [run for run in names if facts[run].lenders and facts[run].turns]):
        return own(names)
    lenders = {lender for run in ensembles for lender in facts[run].lenders or () if lender in facts}
    return f"""{own(names)} UNION ALL
    SELECT t.* REPLACE (
        s.run AS run, p.problem AS problem, s.agent AS agent, 1 AS round, 0 AS step,
        coalesce(t.origin, t.run) AS origin, NULL AS saw, NULL AS prompt, NULL AS prompt_hash
    )
    FROM (FROM ({own(lenders)}) WHERE ballot) AS t
    JOIN ({seats(events("runs", ensembles))}) AS s
        ON t.run = s.source_run AND t.agent = s.source_agent AND t.round = s.source_round
    JOIN {events("problems", ensembles)} AS p ON p.run = s.run AND p.problem_key = t.problem_key
    """
