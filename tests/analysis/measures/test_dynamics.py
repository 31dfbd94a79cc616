import random
from dataclasses import replace

import pytest

from mad_store import Store
from mad_store.schemas.errors import MadError
from tests import plain_loops as plain
from tests.plain_loops import assert_rows
from tests.random_stores import equal, fill, random_problems, random_run, random_runs, written_run
from tests.statistics_data import rows

KINDS = ("corrective", "harmful", "neutral")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    runs = random_runs(5)
    return fill(Store(tmp_path_factory.mktemp("dynamics") / "runs.mad"), runs), runs


def alone(runs, side, problem):
    solos = [run for run in runs if run.protocol == "solo" and run.seats == [side]]
    return next((t for run in solos for t in plain.turns_of(run, problem) if t.round == run.rounds), None)


def plain_pairs(runs, run, stepwise=False):
    for problem in run.problems:
        last = plain.last_round(run, problem)
        if not last:
            continue
        grid = {(turn.agent, turn.round): turn for turn in plain.turns_of(run, problem)}
        start = 1
        if run.protocol == "sequential":
            start = 0
            grid |= {(agent, 0): alone(runs, side, problem) for agent, side in enumerate(run.seats)}
        steps = [(round, round + 1) for round in range(start, last)] if stepwise else [(start, last)]
        for agent in range(len(run.seats)):
            for first, final in steps:
                before, after = grid.get((agent, first)), grid.get((agent, final))
                if not (before and after):
                    continue
                moved = before.answer != after.answer and not equal(before.answer, after.answer)
                kinds = {
                    (False, True): "corrective",
                    (True, False): "harmful",
                    (False, False): moved and "neutral",
                }
                kind = kinds.get((before.correct, after.correct)) or None
                # Peers count if they have a pair of their own.
                peers = [
                    grid.get((a, first)) for a in range(len(run.seats)) if a != agent and (a, final) in grid
                ]
                holders = sum(equal(peer.answer, after.answer) for peer in peers if peer)
                yield {
                    "run": run.name,
                    "problem": problem.id,
                    "agent": agent,
                    "round": final,
                    "kind": kind,
                    "model": after.model,
                    "persona": after.persona,
                    "graded": problem.gold is not None,
                    "before": before.answer,
                    "after": after.answer,
                    "changed": bool(kind) or (moved and problem.gold is None),
                    "toward_majority": holders > (len(run.seats) - 1) / 2,
                }


def plain_counts(pairs):
    changed = [pair for pair in pairs if pair["changed"]]
    graded = [pair["kind"] for pair in pairs if pair["graded"]]
    return {
        "pairs": len(pairs),
        "changed": len(changed),
        **{kind: graded.count(kind) for kind in KINDS},
        **{f"{kind}_rate": graded.count(kind) / len(graded) for kind in KINDS},
        "unparsed": sum(None in (pair["before"], pair["after"]) for pair in changed),
        "toward_majority": sum(pair["toward_majority"] for pair in changed),
    }


def test_flips_and_overturns(world):
    store, runs = world
    expected = []
    for run in runs:
        first, last = plain.votes(run, round=1), plain.votes(run)
        wrong = [id for id in first if id in last and first[id]["correct"] is False]
        overturns = {"wrong_first": len(wrong), "overturned": sum(last[id]["correct"] for id in wrong)}
        expected.append({"run": run.name} | plain_counts(list(plain_pairs(runs, run))) | overturns)
    assert all(expected[0][name] for name in (*KINDS, "unparsed", "toward_majority", "overturned"))
    assert_rows(rows(store.flips()), expected)


def test_the_list_and_the_sql_view_hold_the_changed_pairs(world):
    store, runs = world
    shown = ("run", "problem", "agent", "before", "after", "kind", "toward_majority")
    pairs = [pair for run in runs for pair in plain_pairs(runs, run) if pair["changed"]]
    expected = [{name: pair[name] for name in shown} for pair in pairs]
    assert_rows(rows(store.flips(by_problem=True)), expected)
    assert_rows(rows(store.sql("from flips order by run, problem::int, agent")), expected)


@pytest.mark.parametrize("by", [["round"], ["model", "persona"], ["agent"]], ids=str)
def test_flips_by_group(world, by):
    store, runs = world
    groups = {}
    for run in runs:
        for pair in plain_pairs(runs, run, "round" in by):
            groups.setdefault(tuple(pair[name] for name in ("run", *by)), []).append(pair)
    order = sorted(groups, key=lambda key: [(value is None, value) for value in key])
    expected = [dict(zip(("run", *by), key, strict=True)) | plain_counts(groups[key]) for key in order]
    assert_rows(rows(store.flips(by=by)), expected)


def plain_winners(runs, run):
    """The side that won each eligible problem."""
    final, sides = plain.votes(run, "majority"), list(dict.fromkeys(run.seats))
    for problem in run.problems:
        own = [alone(runs, side, problem) for side in sides]
        if problem.id in final and all(turn and turn.answer is not None for turn in own):
            won = [
                side
                for side, t in zip(sides, own, strict=True)
                if equal(t.answer, final[problem.id]["answer"])
            ]
            if len(won) == 1:
                yield problem.id, won[0]


def plain_strengths(runs, run, problems):
    models = sorted({model for model, _ in run.seats}, key=lambda model: (model is None, model))
    shared = [p for p in problems if all(alone(runs, (model, None), p) for model in models)]
    return shared, {
        model: plain.average(alone(runs, (model, None), p).correct for p in shared) for model in models
    }


def test_influence(world):
    store, runs = world
    sides, problems = [], []
    for run in runs[:6]:
        winners = dict(plain_winners(runs, run))
        _, strength = plain_strengths(runs, run, run.problems)
        strong = max(strength, key=strength.get)
        problems += [
            {"run": run.name, "problem": id, "won": side[0] == strong} for id, side in winners.items()
        ]
        for side in dict.fromkeys(run.seats):
            won = list(winners.values()).count(side)
            words = [len(t.completion.split()) for t in run.turns if (t.model, t.persona) == side]
            sides.append(
                {"run": run.name, "model": side[0], "persona": side[1], "eligible": len(winners), "won": won}
                | {"influence": won / len(winners) if winners else None, "strong": side[0] == strong}
                | {"gap": max(strength.values()) - min(strength.values()), "words": plain.average(words)}
            )
    assert len(problems) > 8
    assert_rows(rows(store.influence()), sides)
    shares = {
        run: [row["won"] for row in problems if row["run"] == run] for run in (r.name for r in runs[:6])
    }
    found = {row["run"]: row["value"] for row in rows(store.measure(metric="influence")) if row["problems"]}
    assert found == pytest.approx({run: plain.average(won) for run, won in shares.items() if won})
    weak = plain.average(side[0] == "weak" for _, side in plain_winners(runs, runs[0]))
    assert_rows(rows(store.measure("debate", metric="influence", side="weak")), [{"value": weak}])


def test_rescue(world):
    store, runs = world
    expected = []
    for run in runs:
        votes = plain.votes(run)
        shared, strength = plain_strengths(runs, run, [p for p in run.problems if p.id in votes])
        team, best = plain.average(votes[p.id]["score"] for p in shared), max(strength.values())
        expected.append(
            {"run": run.name, "problems": len(shared), "accuracy": team, "rescue": team - best}
            | {"best_model": max(strength, key=strength.get), "gap": float(best - min(strength.values()))}
        )
    assert_rows(rows(store.rescue()), expected)


def test_adoption(world):
    store, runs = world
    counts = {}
    for run in (run for run in runs if run.protocol in ("debate", "sequential")):
        for problem in (problem for problem in run.problems if plain.last_round(run, problem)):
            said = {(turn.agent, turn.round): turn.answer for turn in plain.turns_of(run, problem)}
            for (agent, round), answer in said.items():
                for source in set(range(len(run.seats))) - {agent} if round > 1 else ():
                    theirs = said[source, round - (run.protocol == "debate" or source > agent)]
                    pair = counts.setdefault((run.name, agent, source), {"disagreed": 0, "adopted": 0})
                    if theirs is not None and not equal(theirs, said[agent, round - 1]):
                        pair["disagreed"] += 1
                        pair["adopted"] += equal(answer, theirs)
    expected = [
        dict(zip(("run", "agent", "source"), key, strict=True)) | counts[key] for key in sorted(counts)
    ]
    assert_rows(rows(store.influence(adoption=True)), expected)


def test_a_side_needs_exactly_one_solo_run(store):
    rng = random.Random(0)
    problems = random_problems(rng)
    weak, strong = (random_run(rng, model, "solo", [model], 1, problems) for model in ("weak", "strong"))
    fill(store, [random_run(rng, "wws", "sequential", ["weak", "weak", "strong"], 2, problems), weak])
    for analysis in (store.influence, store.flips, store.rescue):
        with pytest.raises(MadError, match=r'"wws": no solo run .* model "strong"'):
            analysis("wws")

    copy = replace(strong, name="copy", turns=[replace(turn, origin="strong") for turn in strong.turns])
    fill(
        store,
        [strong, copy, random_run(rng, "elsewhere", "solo", ["strong"], 1, random_problems(rng, task="x"))],
    )
    expected = rows(store.influence("wws"))

    fill(store, [random_run(rng, "again", "solo", ["strong"], 1, problems)])
    with pytest.raises(MadError, match=r'several solo runs .* "strong".*: again, copy, strong\. .*--solo'):
        store.influence("wws")
    assert rows(store.influence("wws", solo=["weak", "strong"])) == expected


def test_each_seed_takes_its_own_solo_runs_and_else_the_only_one(store):
    def seeded(name, seed, protocol, models, *rounds):
        return written_run(name, protocol, models, {"p": ("A", *rounds)}, seed=seed)

    team = ["weak", "weak", "strong"]
    fill(store, [seeded(f"team-{seed}", seed, "sequential", team, "AAA") for seed in (1, 2)])
    fill(store, [seeded("weak-1", 1, "solo", ["weak"], "B"), seeded("weak-2", 2, "solo", ["weak"], "A")])
    fill(store, [seeded("strong", 7, "solo", ["strong"], "C")])
    assert [row["corrective"] for row in rows(store.flips("team-*"))] == [3, 1]
    assert [row["won"] for row in rows(store.influence())] == [0, 0, 1, 0]
    assert [row["rescue"] for row in rows(store.rescue("team-*"))] == [1, 0]
    assert store.sql("FROM flips").count().execute() == 4

    fill(store, [seeded("team-3", 3, "sequential", team, "AAA")])
    with pytest.raises(MadError, match=r'"team-3": several solo runs .*: weak-1, weak-2\.'):
        store.influence()


@pytest.mark.parametrize("gold", ["B", None])
def test_a_solo_run_with_another_gold_is_refused(store, gold):
    solos = [written_run(model, "solo", [model], {"p": (gold, "B")}) for model in "ab"]
    fill(store, [*solos, written_run("team", "sequential", ["a", "b"], {"p": ("A", "AA")})])
    for analysis in (store.influence, store.flips, store.rescue):
        with pytest.raises(MadError, match=f'gold A in "team", and {gold or "none"} in the solo run "a"'):
            analysis("team")


def test_sql_warns_of_missing_solo_runs_only_when_it_reads_flips(store, mad):
    fill(store, [written_run("team", "sequential", ["a", "b"], {"p": ("A", "AA")})])
    for query in (["SELECT count(*) AS flips FROM votes"], []):
        assert "leaves out" not in mad("sql", *query).err
    assert "leaves out" in mad("sql", "FROM Flips").err


def test_an_agent_is_not_its_own_peer_where_its_two_answers_are_nearly_equal(store):
    rounds = ["1.00015", "1.00012", "5"], ["1.00008", "1.00012", "5"]
    run = written_run("near", "debate", ["a"] * 3, {"p": ("1", *rounds)}, parser="mad-2")
    for turn in run.turns:
        turn.correct = equal(turn.answer, "1")
    fill(store, [run])
    assert_rows(rows(store.flips()), [{"corrective": 1, "toward_majority": 0}])


def test_without_gold_the_kinds_of_flip_are_unknown(store):
    fill(store, [written_run("blind", "debate", ["a", "b"], {"p": (None, "AB", "AA")})])
    unknown = dict.fromkeys((*KINDS, "wrong_first", "overturned"))
    assert_rows(rows(store.flips()), [{"pairs": 2, "changed": 1, **unknown}])


def test_a_sequential_seat_that_never_spoke_last_has_no_pair(store):
    solo = written_run("solo", "solo", ["a"], {"p": ("A", "B")})
    fill(store, [solo, written_run("cut", "sequential", ["a", "a"], {"p": ("A", "BB", "A")})])
    assert_rows(rows(store.flips("cut")), [{"pairs": 1, "changed": 1, "corrective": 1, "left_out": 1}])
