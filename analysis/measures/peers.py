"""What seats did with the answers that they saw: adoption and conformity."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

import ibis
from ibis import Table, _

from mad_store.analysis.measures.columns import matching
from mad_store.analysis.measures.equality import Equality
from mad_store.analysis.measures.metrics import PROBLEM, READING, metric
from mad_store.analysis.outcomes import finished
from mad_store.schemas.errors import MadError, some

if TYPE_CHECKING:
    from mad_store.analysis.scope import Scope

log = logging.getLogger(__name__)

_TURN = (*PROBLEM, "agent", "round")
_PEERS = ("debater", "peer", "script")
"""The roles in which a seat that casts no ballot is a peer all the same."""
_GRAPHS = {"debate": "round - 1", "sequential": "round - (peer >= agent)::INT"}
"""Where `saw` is unknown, the round in which a seat last saw a peer under a built-in protocol."""

# Turns that saw the same share one list of edges, so that no query holds a row for every turn and peer.
_LISTENERS = """
SELECT t.run, t.problem, t.problem_key, t.agent, t.round, t.answer, t.last, t.model, t.persona,
    own.answer AS before, hash(list_sort(t.saw)) AS sight
FROM spoken AS t
JOIN (SELECT run, problem, agent, round + 1 AS round, answer FROM said WHERE ballot) AS own
    USING (run, problem, agent, round)
"""
_EDGES = """
SELECT sight, ref.agent AS source, max(ref) AS latest
FROM (SELECT sight, unnest(saw) AS ref FROM (SELECT hash(list_sort(saw)) AS sight, any_value(saw) AS saw
    FROM spoken GROUP BY ALL))
GROUP BY ALL
"""


def _assume_graphs(scope: Scope) -> None:
    """Say which runs do not record what their turns saw, and refuse those whose graph is unknown."""
    blind = scope.turns.filter(_.ballot, _["round"] > 1, _.saw.isnull()).select("run").distinct()
    runs = scope.runs.semi_join(blind, "run").semi_join(scope.seats.filter(_.agent == 1), "run")
    protocols = {row["run"]: row["protocol"] for row in scope.rows(runs.select("run", "protocol"))}
    if unknown := [run for run, protocol in protocols.items() if protocol not in _GRAPHS]:
        raise MadError(
            f"Who saw whom is not recorded in {some(unknown)}, and cannot be told from the protocol. "
            'Import or record the turns with "saw" or with their prompts, or select other runs.'
        )
    for protocol in sorted(set(protocols.values())):
        log.warning(
            "Who saw whom is not recorded in %s. This assumes that every seat saw all peers, as in a %s.",
            some(run for run in protocols if protocols[run] == protocol),
            protocol.replace("sequential", "sequential debate"),
        )


def _sightings(scope: Scope, round: int | str | None) -> Table:
    """A row per ballot and peer: the seat's `answer`, its own one `before`, and the last of `theirs` seen."""
    turns = finished(scope)
    spoken = turns.filter(_.ballot, ~_.edited, _["round"] > 1)
    if round != "each":
        spoken = spoken.filter(_["round"] == (round or _["last"]))
    cases = " ".join(f"WHEN '{name}' THEN {seen}" for name, seen in _GRAPHS.items())
    assumed = f"[{{agent: peer, round: CASE protocol {cases} END, step: 0}} FOR peer IN range(seats)]"
    spoken = scope.sql(
        f"SELECT ballots.* REPLACE (CASE WHEN saw IS NULL THEN {assumed} ELSE saw END AS saw) "
        "FROM ballots JOIN (SELECT run, protocol FROM runs) USING (run)",
        ballots=spoken,
    )
    listeners = scope.keep(scope.sql(_LISTENERS, spoken=spoken, said=turns))
    edges = scope.keep(scope.sql(_EDGES, spoken=spoken))
    edges = edges.select("sight", "source", seen=_.latest["round"], step=_.latest["step"])
    peers = turns.filter((_.agent < _.seats) | _.role.lower().isin(_PEERS))
    theirs = scope.keep(peers.select(*PROBLEM, "step", source="agent", seen="round", theirs="answer"))
    rows = listeners.join(edges, "sight").filter(_.source != _.agent)
    return rows.join(theirs, [*PROBLEM, "source", "seen", "step"])


def adoption(scope: Scope) -> Table:
    """For each seat and peer: how often it saw that peer disagree with it, and how often it went over."""
    _assume_graphs(scope)
    equal = Equality(scope)

    def count(part: Scope) -> Table:
        rows = _sightings(part, "each")
        disagreed = rows.theirs.notnull() & ~equal(rows.run, rows.theirs, rows.before)
        return rows.group_by("run", "agent", "source").aggregate(
            disagreed=disagreed.sum(), adopted=(disagreed & equal(rows.run, rows.answer, rows.theirs)).sum()
        )

    seats, counts = scope.seats, scope.keep(map(count, scope.split()))
    rows = counts.join(seats.select("run", "agent", "model", "persona"), ["run", "agent"]).join(
        seats.select("run", source="agent", source_model="model", source_persona="persona"), ["run", "source"]
    )
    return rows.mutate(adoption=rows.adopted / rows.disagreed.nullif(0)).order_by("run", "agent", "source")


@metric(options=(*READING, "calibrate"))
def conformity(scope: Scope) -> Table:
    """Whether a seat went over to an answer that most of the peers it saw held against it."""
    _assume_graphs(scope)
    equal, own = Equality(scope), ("problem_key", "model", "persona", "answer", "before")

    def outnumbered(part: Scope) -> Table:
        rows = _sightings(part, scope.options.round)
        held = rows.group_by(*_TURN, *own, "theirs").aggregate(holders=_.count())
        if not equal.plain:
            others = held.select(*_TURN, other="theirs", others="holders").view()
            held = held.join(others, _TURN)
            held = held.group_by(*_TURN, *own, "theirs").aggregate(
                peers=_.others.sum(), holders=held.others.sum(where=equal(held.run, held.theirs, held.other))
            )
        else:
            held = held.mutate(peers=_.holders.sum().over(group_by=_TURN))
        held = held.filter(_.theirs.notnull(), _.holders * 2 > _.peers)
        held = held.group_by(*_TURN, *own).aggregate(theirs=_.theirs.min())
        held = held.filter(~equal(held.run, held.theirs, held.before))
        return held.mutate(value=equal(held.run, held.answer, held.theirs))

    rows = scope.keep(map(outnumbered, scope.split()))
    return _with_chance(rows, scope, scope.other(scope.options.calibrate))


def _with_chance(rows: Table, scope: Scope, others: Scope) -> Table:
    """Add `chance`: how often the seat's model and persona give the peers' answer to this problem unaided.

    The draws of the round before are left out. They made the majority, and so hold its answer too often.
    """

    def voter(turns: Table) -> Table:  # Nothing says that the unnamed models of two runs are one.
        return turns.mutate(voter=ibis.struct({"model": _.model.coalesce(_.run), "persona": _.persona}))

    def draws(turns: Table) -> Table:
        turns = voter(turns.filter(_.unaided, _.ballot, ~_.edited))
        return turns.semi_join(rows.select("problem_key").view(), "problem_key")

    rows, drawn, key = voter(rows), draws(others.turns), ["voter", "problem_key"]
    copied = drawn.origin.notnull()
    orphans = drawn.filter(copied).anti_join(others.runs.select(origin="run"), "origin")
    pool = drawn.filter(~copied).select(*key, "answer")
    pool = pool.union(orphans.select(*key, "answer", "draw").distinct().drop("draw"))
    pool = pool.group_by(*key, "answer").aggregate(draws=_.count())
    before = draws(scope.turns)
    before = before.filter(before.run.isin(others.runs.run) | before.origin.isin(others.runs.run))
    before = before.group_by(*PROBLEM, "voter", "answer", round=_["round"] + 1).aggregate(draws=_.count())
    for name, counts, keys in (("pool", pool, key), ("used", before, [*PROBLEM, "voter", "round"])):
        counts = counts.group_by(*keys).aggregate(
            found=ibis.struct({"answer": counts.answer, "draws": counts.draws}).collect(), total=_.draws.sum()
        )
        joined = rows.left_join(counts, matching(rows, counts, keys))
        alike = joined.found.filter(lambda one, joined=joined: one["answer"] == joined.theirs)
        given = alike.map(lambda one: one["draws"]).sums().fill_null(0)
        rows = joined.select(*rows.columns, **{name: given, f"{name}_total": joined.total.fill_null(0)})
    chance = (rows.pool - rows.used) / (rows.pool_total - rows.used_total).nullif(0)
    return rows.select(*_TURN, "problem_key", "model", "persona", "value", chance=chance)
