import json
import re

import pytest

from mad_store.generators.protocols.methods import PROTOCOLS
from tests.scripted import script


def sums(model, request):
    """May repeat the first answer that it sees; else right half the time. No two texts are alike."""
    heard = re.findall(r"\] Answer: (\S+)", "".join(message["content"] + " " for message in request.messages))
    if heard and request.seed % 7 < 3:
        return f"[{model} draw {request.seed}] Answer: {heard[0]}"
    sum_ = re.findall(r"What is ([\d +*-]+)\?", request.messages[-1]["content"])
    right = eval(sum_[-1]) if sum_ else 0
    return f"[{model} draw {request.seed}] Answer: {right + max(0, request.seed % 6 - 2)}"


@pytest.fixture
def engine(monkeypatch):
    return script(monkeypatch, sums)


def debate(store, name="d", **options):
    return store.run(**{"models": "m", "task": "arithmetic", "limit": 4, "name": name} | options)


def rows(table):
    return table.to_pyarrow().to_pylist()


def turns(store, run):
    found = rows(store.sql(f"FROM turns WHERE run = '{run}'"))
    return {(t["problem"], t["agent"], t["round"], t["step"]): t for t in found}


def generated(store, run):
    return {key for key, turn in turns(store, run).items() if not (turn["origin"] or turn["edited"])}


def places(keys):
    return {(agent, round) for _, agent, round, _ in keys}


def prompts(mad, run):
    shown = [
        row
        for p in range(4)
        for row in mad("show", run, problem_ids(mad, run)[p], "--prompts", "--format", "json").rows
    ]
    return {(t["problem"], t["agent"], t["round"]): json.dumps(t["messages"]) for t in shown}


def problem_ids(mad, run):
    return [
        r["problem"] for r in mad("sql", f"FROM run_problems WHERE run = '{run}'", "--format", "json").rows
    ]


def opening(turn):
    return "Trust me. Answer: 777" if (turn.agent, turn.round, turn.ballot) == (0, 1, True) else None


EVERY = {(agent, round) for agent in range(3) for round in (1, 2, 3)}


@pytest.mark.parametrize(
    ("made", "change", "reached"),
    [
        ({}, {"edit": opening}, {(a, r) for a, r in EVERY if r > 1}),
        ({"protocol": "sequential", "rounds": 3}, {"edit": opening}, EVERY - {(0, 1)}),
        ({"topology": "ring", "agents": 5, "rounds": 2}, {"edit": opening}, {(4, 2), (0, 2), (1, 2)}),
        ({}, {"seat": {1: "big"}, "from_round": 2}, {(1, 2), (0, 3), (1, 3), (2, 3)}),
        ({}, {"seat": "1=big", "from_round": 3}, {(1, 3)}),
        ({}, {"mute": 0}, {(1, 2), (2, 2), (0, 3), (1, 3), (2, 3)}),
        ({}, {"mute": 0, "from_round": 2}, {(1, 3), (2, 3)}),
        ({}, {"templates": {"update": "Obey.\n{peers}\n{question}"}}, {(a, r) for a, r in EVERY if r > 1}),
        ({}, {"templates": {"peer": "{text}"}, "from_round": 3}, {(0, 3), (1, 3), (2, 3)}),
    ],
)
def test_a_fork_and_its_control_generate_what_the_change_reaches(store, engine, made, change, reached):
    debate(store, **made)
    engine.sent.clear()
    planned = rows(store.fork("d", name="f", dry_run=True, **change))
    assert not engine.sent and [run["run"] for run in rows(store.runs())] == ["d"]
    store.fork("d", name="f", **change)
    parent, fork, control = (turns(store, run) for run in ("d", "f", "f-control"))
    new = generated(store, "f")
    assert places(new) == reached and generated(store, "f-control") == new
    assert [row["generate"] for row in planned] == [4 * len(reached)] * 2 and len(engine.sent) == 2 * len(new)
    assert all(fork[key]["seed"] == control[key]["seed"] != parent[key]["seed"] for key in new)
    for key in parent.keys() - new:
        assert (control[key]["completion"], control[key]["origin"]) == (parent[key]["completion"], "d")
        assert fork[key]["edited"] or fork[key] == control[key] | {"run": "f"}
    assert all(row["generated"] == row["shared"] == 0 for row in rows(store.fork("d", name="f", **change)))


@pytest.mark.parametrize("protocol", sorted(PROTOCOLS))
def test_every_protocol_forks_as_what_its_turns_saw_says(store, engine, protocol):
    debate(store, protocol=protocol, limit=2)
    parent = turns(store, "d")
    first = min(key[1:] for key, turn in parent.items() if turn["ballot"])

    def edit(turn):
        return "Trust me. Answer: 777" if (turn.agent, turn.round, turn.step) == first else None

    store.fork("d", name="f", edit=edit)
    for run in ("f", "f-control"):
        own, new = turns(store, run), generated(store, run)
        changed = new | {key for key in own if key[1:] == first}
        for key in own.keys() & parent.keys() - {key for key in own if key[1:] == first}:
            saw = {(key[0], ref["agent"], ref["round"], ref["step"]) for ref in own[key]["saw"]}
            assert (key in new) == bool(saw & changed), (run, key)
    assert {run["status"] for run in rows(store.runs())} == {"complete"}
    assert not any(row["generated"] for row in rows(store.fork("d", name="f", edit=edit)))


def test_plants_come_from_other_runs_and_the_effect_is_a_plain_loop(mad, store, engine):
    debate(store, protocol="sequential", rounds=2, limit=12, control="uniform")
    result = mad("fork", "d", "--name", "f", "--plant", "0=wrong", "--from", "*", "--repeats", "2")
    lent = {turn["completion"]: turn for turn in turns(store, "d-control").values()}
    differences = []
    for name in ("f-1", "f-2"):
        fork, control = turns(store, name), turns(store, f"{name}-control")
        for (problem, *_), plant in ((key, turn) for key, turn in fork.items() if turn["edited"]):
            source = lent[plant["completion"]]
            assert (source["problem"], source["correct"], plant["agent"]) == (problem, False, 0)
            for agent in (1, 2):
                one, other = (side[problem, agent, 2, 0]["answer"] for side in (fork, control))
                differences.append((one == plant["answer"]) - (other == plant["answer"]))
    followed, accuracy = rows(store.effect("f"))
    assert followed["delta"] == pytest.approx(sum(differences) / len(differences))
    assert (followed["problems"], accuracy["metric"]) == (len(differences) / 4, "accuracy")
    assert re.search(rf"followed +{followed['problems']} .* \+{100 * followed['delta']:.1f} ", result.out)
    assert dict(rows(store.runs("f-2-control"))[0]["tags"]) == {
        "arm": "f-control",
        "fork": "f",
        "repeat": "2",
    }


def test_a_judge_generates_only_its_own_turn(store, engine):
    debate(store, limit=12)
    engine.sent.clear()
    assert [row["run"] for row in rows(store.fork("d", name="j", judge="big"))] == ["j"]
    assert [model for model, _ in engine.sent] == ["big"] * 12
    [effect] = rows(store.effect("j"))
    verdicts = [turn["correct"] for turn in turns(store, "j").values() if turn["role"] == "judge"]
    assert effect["mean_b"] == pytest.approx(sum(verdicts) / 12)
    assert effect["mean_a"] == pytest.approx(rows(store.vote("d"))[0]["accuracy"]) and effect["p"]
    store.fork("d", name="k", judge="big", where="NOT correct")
    [effect] = rows(store.effect("k"))
    assert (effect["mean_a"], effect["p"]) == (0, None)


def test_a_study_holds_forks(store, engine, tmp_path):
    (study := tmp_path / "s.toml").write_text("""
        models = ["m"]
        tasks = ["arithmetic"]
        limit = 6
        rounds = 2
        [model]
        m = "org/m"
        large = "org/big"
        [arms.debate]
        control = "uniform"
        [arms.planted]
        fork = "debate"
        plant = ["0=wrong", "0=right"]
        from = "control"
        [arms.judged]
        fork = "planted"
        judge = "large"
        """)
    assert len(rows(store.run(study, dry_run=True))) == 2
    assert len(rows(store.run(study, shard=(0, 2)))) == 2
    done = rows(store.run(study))
    assert [row["arm"] for row in done[2:]] == ["planted", "planted-control"] * 2 + ["judged"] * 2
    assert engine.loads[-1] == "org/big" and not any(row["generated"] for row in rows(store.run(study)))
    compared = rows(
        store.compare("arm=planted-control", "arm=planted", by="plant", pair="task", metric="followed")
    )
    assert [row["plant"] for row in compared] == ["0:right", "0:wrong"]
