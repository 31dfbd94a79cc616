"""The views: events folded into the present state of each run.

They are SQL rather than Ibis because every command defines them before it does anything else, and Ibis
takes longer to compile them than DuckDB takes to vote on a small store. `sources` maps each event table
to the SQL that reads it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import msgspec

if TYPE_CHECKING:
    from ibis import Table

RUN_COLUMNS = {
    **dict.fromkeys(("run", "task", "protocol", "agents", "rounds")),
    "model": "The distinct models in seat order, joined by `+`.",
    "team": "The roster in sorted order and lowest terms: `a+a+b` for AAB in any order, and for its control.",
    "status": "`complete` or `partial`.",
    "tags": "The tags, as in `tags['arm']`.",
    "problems": "The number of problems posed.",
    "turns": "The number of turns stored.",
    "rule": None,
    "persona": "The distinct personas in seat order, joined by `+`.",
    "temperature": "The seats' temperature, or `spread` if they differ.",
    "max_tokens": "The lowest cap of any seat.",
    "context": "The smallest window of any seat.",
    **dict.fromkeys(("seed", "problem_seed", "engine", "engine_version", "source")),
    "parser": "The reading that `mad reparse` put in force, if any.",
    "planned_turns": "The turns that it will have, if that was known at the start.",
    "ragged": "It is complete, yet some problems have fewer rounds or seats.",
    "assembled": "It is an ensemble of other runs' turns.",
    "live": "A writer has it open, or crashed while it did.",
    **dict.fromkeys(("templates", "settings")),
}
"""The columns of `runs`. Those without a description are fields of RunStarted."""


class Views:
    """The views, for some runs."""

    def __init__(self, names: list[str], table: Callable[[str], Table]) -> None:
        self.names, self._table = names, table

    @cached_property
    def runs(self) -> Table:
        return self._table("runs")

    @cached_property
    def seats(self) -> Table:
        return self._table("seats")

    @cached_property
    def problems(self) -> Table:
        """A row per run and problem."""
        return self._table("run_problems")

    @cached_property
    def turns(self) -> Table:
        return self._table("turns")

    @cached_property
    def verdicts(self) -> Table:
        return self._table("verdicts")


class Size(msgspec.Struct):
    run: str
    problems: int
    turns: int
    live: bool


class Features(NamedTuple):
    """What any run of the store has. A view leaves out the joins that none needs."""

    retracted: bool
    reparsed: bool
    assembled: bool


FEATURES = """
SELECT list(run) FILTER (retracted IS NULL), list(run) FILTER (retracted IS NOT NULL),
    count(retracted) > 0, count(parser) > 0, count(*) FILTER (assembled) > 0
FROM mad.runs
"""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def to_json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda scalar: scalar.item())  # NumPy's scalars


def from_json(value: object, shape: str) -> str:
    """A long list as one string, which DuckDB parses far sooner than as many literals."""
    return f"from_json({literal(to_json(value).decode())}, '{shape}')"


def among(runs: Sequence[str]) -> str:
    if 0 < len(runs) <= 32:
        return f"run IN ({', '.join(map(literal, runs))})"
    return f"""run IN (SELECT unnest({from_json(runs, '["VARCHAR"]')}))"""


def _in_seat_order(field: str) -> str:
    firsts = f"list_filter({field}, lambda name, place: list_position({field}, name) = place)"
    return f"nullif(array_to_string({firsts}, '+'), '')"


def catalogue(sources: Mapping[str, str], sizes: Sequence[Size]) -> str:
    """Define `mad.runs`: every run, retracted or not, with its amendments applied."""
    shape = '[{"run": "VARCHAR", "problems": "BIGINT", "turns": "BIGINT", "live": "BOOLEAN"}]'
    return f"""
    CREATE OR REPLACE TABLE mad.runs AS
    WITH life AS (
        SELECT run,
            map_from_entries(list_sort(list((key, value)) FILTER (kind = 'tagged'))) AS tags,
            bool_or(kind = 'finished') AS finished,
            any_value(value) FILTER (kind = 'retracted') AS retracted,
            any_value(value) FILTER (kind = 'reparsed') AS parser
        FROM (
            SELECT run, kind, key, arg_max_null(value, "at") AS value
            FROM {sources["amendments"]} GROUP BY ALL
        )
        WHERE value IS NOT NULL GROUP BY run
    ), listed AS (
        SELECT *,
            [seat.model FOR seat IN seats] AS models,
            [seat.persona FOR seat IN seats] AS personas,
            list_distinct([seat.temperature FOR seat IN seats]) AS temperatures,
            list_min([seat.max_tokens FOR seat IN seats]) AS max_tokens,
            list_min([seat.context FOR seat IN seats]) AS context,
            seats[1].source_run IS NOT NULL AS assembled,
            planned * agents * rounds AS planned_turns
        FROM {sources["runs"]}
        JOIN (SELECT unnest({from_json(sizes, shape)}, recursive := true)) USING (run)
        LEFT JOIN life USING (run)
    ), counted AS (
        -- An assembled ensemble has all its turns, unless a run that lends them is retracted.
        SELECT listed.* REPLACE (
            coalesce(tags, MAP {{}}) AS tags,
            CASE WHEN NOT assembled THEN turns
                WHEN list_has_any([seat.source_run FOR seat IN seats], withdrawn) THEN 0
                ELSE problems * agents END AS turns
        ), coalesce(list_aggregate(models, 'histogram'), MAP {{}}) AS shares
        FROM listed, (SELECT list(run) AS withdrawn FROM life WHERE retracted IS NOT NULL)
    ), judged AS (
        SELECT *, if(assembled, turns > 0, coalesce(finished OR turns = planned_turns, false)) AS complete,
            list_reduce(map_values(shares) || [0], lambda a, b: gcd(a, b)) AS common
        FROM counted
    )
    SELECT *,
        {_in_seat_order("models")} AS model,
        {_in_seat_order("personas")} AS persona,
        -- A team is its models in their proportions, so that a debate pairs with its larger control.
        nullif(array_to_string(list_sort(flatten(
            [repeat([share.key], share.value::BIGINT // common::BIGINT) FOR share IN map_entries(shares)]
        )), '+'), '') AS team,
        if(len(temperatures) > 1, 'spread', temperatures[1]::VARCHAR) AS temperature,
        if(complete, 'complete', 'partial') AS status,
        complete AND turns != problems * agents * rounds AS ragged
    FROM judged ORDER BY run
    """


def _unretracted(source: str, features: Features) -> str:
    if not features.retracted:
        return source
    return f"(FROM {source} ANTI JOIN (FROM mad.runs WHERE retracted IS NOT NULL) USING (run))"


def _read_by(stored: str, parses: str, parser: str | None) -> str:
    """Turns as a parser read them: the one named, or else the one in force for each run."""
    if parser is None:
        readings, own = f"FROM {parses} SEMI JOIN mad.runs USING (run, parser)", "p.parser IS NULL"
    else:
        readings, own = f"FROM {parses} WHERE parser = {literal(parser)}", f"t.parser = {literal(parser)}"
    return f"""(
        SELECT t.* REPLACE (
            if({own}, t.answer, p.answer) AS answer,
            CASE WHEN {own} THEN t.correct
                WHEN t.correct IS NOT NULL THEN coalesce(p.correct, false) END AS correct,
            if({own}, t.parser, p.parser) AS parser,
            if({own}, t.how, p.how) AS how
        )
        FROM {stored} AS t LEFT JOIN ({readings}) AS p USING (run, problem, agent, round, step)
    )"""


def turns(sources: Mapping[str, str], features: Features, parser: str | None = None) -> str:
    stored = _unretracted(sources["turns"], features)
    if features.reparsed or parser is not None:
        stored = _read_by(stored, sources["parses"], parser)
    draw = "concat_ws('/', coalesce(origin, run), agent, round, nullif(step, 0))"
    own = f"SELECT *, {draw} AS draw FROM {stored}"
    if not features.assembled:
        return own
    return f"""{own} UNION ALL
    SELECT t.* REPLACE (
        s.run AS run, p.problem AS problem, s.agent AS agent, 1 AS round, coalesce(t.origin, t.run) AS origin,
        NULL AS saw, NULL AS prompt, NULL AS prompt_hash
    )
    FROM ({own}) AS t
    JOIN (FROM main.seats SEMI JOIN (FROM main.runs WHERE assembled AND turns > 0) USING (run)) AS s
        ON t.run = s.source_run AND t.agent = s.source_agent AND t.round = s.source_round
    JOIN {sources["problems"]} AS p ON p.run = s.run AND p.problem_key = t.problem_key
    """


def public(sources: Mapping[str, str], features: Features) -> str:
    """Define the views that users query."""
    views = {
        "runs": f"SELECT {', '.join(RUN_COLUMNS)} FROM mad.runs WHERE retracted IS NULL",
        "seats": """
            SELECT run, generate_subscripts(seats, 1) - 1 AS agent, unnest(seats, max_depth := 2)
            FROM mad.runs WHERE retracted IS NULL""",
        "run_problems": f"FROM {_unretracted(sources['problems'], features)}",
        # A row per key, so that a join with turns keeps their number. The first run by name speaks for all.
        "problems": """
            SELECT problem_key, question, choices, gold, meta, kind, reference FROM run_problems
            SEMI JOIN (SELECT problem_key, min(run) AS run FROM run_problems GROUP BY ALL)
            USING (problem_key, run)""",
        "turns": turns(sources, features),
        "verdicts": f"FROM {_unretracted(sources['verdicts'], features)}",
    }
    return ";".join(f"CREATE OR REPLACE VIEW main.{name} AS {query}" for name, query in views.items())
