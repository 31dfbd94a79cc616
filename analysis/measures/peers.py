"""What seats did with the answers that they saw: adoption and conformity."""

import logging

from ibis import Table, _

from mad_store.analysis.equality import Equality
from mad_store.analysis.measures.metrics import READING, metric
from mad_store.analysis.progress import ballots, finished
from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.analysis.twins import told_apart, twins
from mad_store.schemas.errors import MadError, some

log = logging.getLogger(__name__)

_PEERS = ("debater", "peer", "script")
"""The roles in which a seat that casts no ballot is a peer all the same."""
_GRAPHS = {"debate": "round - 1", "sequential": "round - (peer >= agent)::INT"}
"""The round in which a seat last saw a peer, in a run of which nothing but the protocol's name tells."""
_UNRECORDED = """
SELECT run, agent, round, protocol, min(list_sort(saw)) = max(list_sort(saw)) AS usual, if(
    usual, min(saw), [{{agent: peer, round: CASE protocol {} END, step: 0}} FOR peer IN range(agents)]
) AS saw
FROM turns JOIN (SELECT run, protocol, agents FROM runs) USING (run) WHERE ballot AND round > 1
GROUP BY run, agent, round, protocol, agents HAVING bool_or(turns.saw IS NULL)
""".format(" ".join(f"WHEN '{name}' THEN {seen}" for name, seen in _GRAPHS.items()))

# Turns that saw the same share one list of edges, so that no query holds a row for every turn and peer.
_LISTENERS = """
SELECT row_number() OVER () AS turn, t.run, t.problem, t.problem_key, t.agent, t.round, t.answer,
    t.model, t.persona, own.answer AS before, hash(t.saw) AS sight
FROM spoken AS t
JOIN (SELECT run, problem, agent, round + 1 AS round, answer FROM held) AS own
    USING (run, problem, agent, round)
"""
_EDGES = """
SELECT sight, ref.agent AS source, max(ref) AS latest
FROM (SELECT sight, unnest(saw) AS ref FROM (SELECT hash(saw) AS sight, any_value(saw) AS saw
    FROM spoken GROUP BY ALL))
GROUP BY ALL
"""

# Nothing says that the unnamed models of two runs are one. A copy counts only where its original is absent.
_POOL = """
SELECT coalesce(model, run) AS model, coalesce(persona, '') AS persona, problem_key, answer, count(*) AS draws
FROM (
    FROM drawn WHERE origin IS NULL UNION ALL
    SELECT DISTINCT ON (draw, problem_key) * FROM drawn
    WHERE origin IS NOT NULL AND origin NOT IN (SELECT run FROM runs)
) GROUP BY 1, 2, 3, 4
"""
# How often the seat's model and persona give the peers' answer unaided. The run's draws of the round before
# are left out: they made the majority, and so hold its answer too often.
_CHANCE = """
WITH used AS (
    SELECT turn, count(*) FILTER (t.answer = theirs) AS draws, count(*) AS total
    FROM ballots AS b JOIN said AS t ON t.run = b.run AND t.problem = b.problem AND t.round = b.round - 1
        AND t.model IS NOT DISTINCT FROM b.model AND t.persona IS NOT DISTINCT FROM b.persona
    WHERE unaided AND ballot AND NOT edited AND (t.run IN (FROM lenders) OR origin IN (FROM lenders))
    GROUP BY turn
), drawn AS (
    SELECT turn, sum(draws) FILTER (p.answer = theirs) AS draws, sum(draws) AS total
    FROM ballots AS b JOIN pool AS p ON p.problem_key = b.problem_key
        AND p.model = coalesce(b.model, b.run) AND p.persona = coalesce(b.persona, '')
    GROUP BY turn
)
SELECT run, problem, problem_key, agent, round, checkpoint AS model, persona, value,
    (coalesce(drawn.draws, 0) - coalesce(used.draws, 0))
        / nullif(drawn.total - coalesce(used.total, 0), 0) AS chance
FROM ballots LEFT JOIN drawn USING (turn) LEFT JOIN used USING (turn)
"""


def _assumed_sights(scope: Scope) -> Table:
    """A `saw` for the turns that lack one: that of their seat and round, if the other problems agree."""
    blind = scope.having("""SELECT run FROM turns SEMI JOIN (FROM seats WHERE agent = 1) USING (run)
        WHERE ballot AND round > 1 AND saw IS NULL""")
    assumed = scope.keep(blind.whole.sql(_UNRECORDED))
    found = scope.rows("SELECT DISTINCT run, protocol, usual FROM assumed", assumed=assumed)
    named = {row["run"]: row["protocol"] for row in found if not row["usual"]}
    if unknown := [run for run, protocol in named.items() if protocol not in _GRAPHS]:
        raise MadError(
            f"Who saw whom is not recorded in {some(unknown)}, and cannot be told from the protocol. "
            'Import or record the turns with "saw" or with their prompts, or select other runs.'
        )
    grounds = {row["run"]: "each seat saw the same turns on every problem" for row in found}
    for run, protocol in named.items():
        grounds[run] = (
            f"every seat saw all peers, as in a {protocol.replace('sequential', 'sequential debate')}"
        )
    for ground in sorted(set(grounds.values())):
        runs = some(run for run in grounds if grounds[run] == ground)
        log.warning("Who saw whom is not fully recorded in %s. This assumes that %s.", runs, ground)
    return assumed


def _parts(scope: Scope) -> list[Scope]:
    """The runs in which a seat can have an earlier answer, a few at a time."""
    return scope.narrow(run for run, facts in scope.facts.items() if facts.rounds > 1).split(300_000)


def _sightings(scope: Scope, round: int | str | None, assumed: Table) -> tuple[Table, Table]:
    """The ballots, each with its seat's answer `before`; and for each peer too, the last of `theirs` seen."""
    turns = finished(scope)
    spoken = turns.filter(_.ballot, ~_.edited, _["round"] > 1)
    if round is None and any(run.irregular for run in scope.facts.values()):
        spoken = spoken.filter(_["round"] == _["round"].max().over(group_by=PROBLEM))  # A judge may follow.
    elif round != "each":
        spoken = spoken.filter(_["round"] == (round or _["last"]))
    spoken = scope.sql(
        "SELECT ballots.* REPLACE (coalesce(ballots.saw, assumed.saw) AS saw) "
        "FROM ballots LEFT JOIN assumed USING (run, agent, round)",
        ballots=spoken,
        assumed=assumed,
    )
    listeners = scope.keep(scope.sql(_LISTENERS, spoken=spoken, held=ballots(scope, "each")))
    edges = scope.keep(scope.sql(_EDGES, spoken=spoken))
    edges = edges.select("sight", "source", seen=_.latest["round"], step=_.latest["step"])
    peers = turns.filter((_.agent < _.seats) | _.role.lower().isin(_PEERS))
    theirs = scope.keep(peers.select(*PROBLEM, "step", source="agent", seen="round", theirs="answer"))
    rows = listeners.join(edges, "sight").filter(_.source != _.agent)
    return listeners, rows.join(theirs, [*PROBLEM, "source", "seen", "step"])


def adoption(scope: Scope) -> Table:
    """For each seat and peer: how often it saw that peer disagree with it, and how often it went over."""
    assumed, equal = _assumed_sights(scope), Equality(scope)

    def count(part: Scope) -> Table:
        rows = _sightings(part, "each", assumed)[1]
        disagreed = rows.theirs.notnull() & ~equal(rows.run, rows.theirs, rows.before)
        return rows.group_by("run", "agent", "source").aggregate(
            disagreed=disagreed.sum(), adopted=(disagreed & equal(rows.run, rows.answer, rows.theirs)).sum()
        )

    seats, counts = told_apart(scope.seats, scope, twins(scope)), scope.keep(map(count, _parts(scope)))
    rows = counts.join(seats.select("run", "agent", "model", "persona"), ["run", "agent"]).join(
        seats.select("run", source="agent", source_model="model", source_persona="persona"), ["run", "source"]
    )
    return rows.mutate(adoption=rows.adopted / rows.disagreed.nullif(0)).order_by("run", "agent", "source")


@metric(options=(*READING, "calibrate"))
def conformity(scope: Scope) -> Table:
    """Per turn: whether a debater who disagreed with most of its peers then gives their answer."""
    assumed = _assumed_sights(scope)
    equal, others = Equality(scope), scope.other(scope.options.calibrate)
    alike = twins(scope, others)
    drawn = told_apart(others.turns.filter(_.unaided, _.ballot, ~_.edited), others, alike)
    pool = scope.keep(others.sql(_POOL, drawn=drawn))

    def outnumbered(part: Scope) -> Table:
        listeners, rows = _sightings(part, scope.options.round, assumed)
        held = rows.group_by("turn", "theirs").aggregate(holders=_.count(), run=_.run.arbitrary())
        held = held.mutate(own="holders")
        if not equal.plain:
            held = held.join(held.select("turn", other="theirs", others="holders").view(), "turn")
            held = held.group_by("turn", "theirs", "own").aggregate(
                holders=held.others.sum(where=equal(held.run, held.theirs, held.other))
            )
        most = held.group_by("turn").aggregate(
            theirs=held.theirs.argmax(held.holders, where=held.theirs.notnull()),
            majority=held.holders.max(where=held.theirs.notnull()) * 2 > held.own.sum(),
        )
        rows = listeners.join(most.filter(_.majority), "turn")
        rows = rows.filter(~equal(rows.run, rows.theirs, rows.before))
        rows = rows.mutate(value=equal(rows.run, rows.answer, rows.theirs), checkpoint=rows.model)
        rows = part.keep(told_apart(rows, part, alike))
        said = told_apart(part.turns, part, alike)
        return part.sql(_CHANCE, ballots=rows, said=said, pool=pool, lenders=others.runs.select("run"))

    return scope.keep(map(outnumbered, _parts(scope)))
