import json
import re

import pytest
from scipy import stats

from mad_store import MadError, Store
from mad_store.generators.protocols.methods import PROTOCOLS
from mad_store.schemas.prompts import prompt_hash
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
        for problem in problem_ids(mad, run)
        for row in mad("show", run, problem, "--prompts", "--format", "json").rows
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


def test_an_arm_forks_several_arms_and_tags_name_their_effects(mad, store, engine, tmp_path):
    (study := tmp_path / "s.toml").write_text("""
        models = "m"
        tasks = "arithmetic"
        limit = 6
        rounds = 2
        [arms.sample]
        [arms.debate]
        [arms.sequential]
        [arms.planted]
        fork = ["sequential", "debate"]
        plant = ["0=wrong", "0=right"]
        from = "sample"
        """)
    store.run(study)
    named = rows(store.effect(by="protocol,plant", metric="followed"))
    keys = [(row["protocol"], row["plant"]) for row in named]
    assert keys == [(one, plant) for one in ("debate", "sequential") for plant in ("0:right", "0:wrong")]
    for row in named:
        (alone,) = rows(store.effect(f"protocol={row['protocol']},plant={row['plant']}", metric="followed"))
        assert (row["delta"], row["problems"]) == (alone["delta"], alone["problems"])

    rival = "protocol=debate,plant=0:wrong"
    shown = mad("effect", "plant=0:wrong", "--against", rival, "--by", "protocol", "--metric", "followed")
    assert [line.split()[:2] for line in shown.out.splitlines()[2:]] == [["sequential", rival]]
    assert "does not tell" in mad("effect", "--by", "plant").err
    assert "Nearest: plant" in mad("effect", "--by", "plnt").err
    assert "with itself" in mad("effect", rival, "--against", rival).err


def test_an_edit_file_names_its_turns_and_other_problems_are_left_out(mad, store, engine, tmp_path):
    debate(store)
    first, second, *_ = problem_ids(mad, "d")
    (file := tmp_path / "e.csv").write_text(
        f"Problem;Agent;Round;Completion\n\n{second};1;2;No. Answer: 777\n"
    )
    assert mad("fork", "d", "--name", "f", "--edit", file).code == 0
    assert generated(store, "f") == {(second, agent, 3, 0) for agent in range(3)}
    for run, holds in (("f", True), ("f-control", False)):
        assert {"No. Answer" in text for key, text in prompts(mad, run).items() if key[2] == 3} == {holds}
    file.write_text(f"problem,agent,round,completion\n{second},1,2,Answer: 5\n")
    assert "exists with other settings" in mad("fork", "d", "--name", "f", "--edit", file).err
    file.write_text(f"problem,agent,round,completion\n{first},3,1,Answer: 5\n")
    assert "row 2" in mad("fork", "d", "--name", "g", "--edit", file).err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, "needs a change"),
        ({"plant": "0=wrong"}, "--from"),
        ({"plant": "0=wrong", "from_": "d"}, "never comes from the parent"),
        ({"plant": "0=wrong", "from_": "nested"}, "no wrong unaided turn"),
        ({"plant": "0=wrong", "from_": "other"}, "no wrong unaided turn"),
        ({"plant": "0=bad", "from_": "other"}, "wrong or right"),
        ({"seat": "big"}, "0=MODEL"),
        ({"mute": 3}, "no seat 3"),
        ({"from_round": 4}, "rounds 1 to 3"),
        ({"from_round": 2, "where": "false"}, "keeps no problem"),
        ({"from_round": 2, "name": "d"}, "a --name of its own"),
        ({"from_round": 2, "name": "other"}, "exists with other settings"),
        ({"from_round": 2, "models": "big"}, "--seat"),
        ({"templates": {"updat": "x"}}, "no template"),
        ({"templates": {"update": "x"}}, "lacks"),
        ({"edit": lambda turn: None}, "changes no turn"),
        ({"edit": lambda turn: 1 / 0}, "ZeroDivisionError"),
    ],
)
def test_what_cannot_be_forked_is_refused_before_anything_is_written(store, engine, change, cause):
    debate(store, limit=2)
    debate(store, "nested", limit=2, rounds=1)
    debate(store, "other", limit=2, models="big", protocol="sample")
    with pytest.raises(MadError, match=cause):
        store.fork("d", **{"name": "f"} | change)
    assert len(rows(store.runs())) == 3


def test_a_fork_of_a_fork_keeps_its_changes_and_needs_no_grandparent(mad, store, engine):
    debate(store, anonymous=True)
    store.fork("d", name="f", seat="1=big", mute=0, from_round=2)
    store.retract("d", reason="gone")
    assert [row["run"] for row in rows(store.fork("f", name="g", from_round=1))] == ["g"]
    again = turns(store, "g")
    assert places(key for key in again if again[key]["model"] == "big") == {(1, 2), (1, 3)}
    assert {key: turn["saw"] for key, turn in again.items()} == {
        k: t["saw"] for k, t in turns(store, "f").items()
    }
    store.fork("f", name="j", judge="m")
    assert len(generated(store, "j")) == 4 and len(prompts(mad, "j")) == 40
    assert rows(store.effect("f"))[0]["problems"] == 4


def test_a_fork_follows_the_stopping_rule(store, monkeypatch):
    script(monkeypatch, lambda model, request: "Answer: 5")
    debate(store, until="consensus")
    store.fork("d", name="f", edit=opening)
    assert places(generated(store, "f")) == {(0, 2), (1, 2), (2, 2)} and not generated(store, "f-control")
    assert rows(store.effect("f"))[0]["problems"] == 4


def test_shards_and_a_failed_call_end_as_one_call_does(store, engine, tmp_path):
    whole = Store(tmp_path / "whole.mad")
    for one in (store, whole):
        debate(one, protocol="khan", limit=5)
    whole.fork("d", name="f", edit=opening)
    engine.reply = lambda model, request: sums(model, request) if request.seed % 4 else OSError("down")
    assert any(row["failed"] for row in rows(store.fork("d", name="f", edit=opening, shard=(1, 2))))
    with pytest.raises(MadError, match="no effect yet"):
        store.effect("f")
    engine.reply = sums
    for shard in range(2):
        store.fork("d", name="f", edit=opening, shard=(shard, 2))
    query = "SELECT * EXCLUDE (seconds) FROM turns ORDER BY run, problem, round, agent, step"
    assert rows(store.sql(query)) == rows(whole.sql(query))


def test_parent_and_control_survive_export_and_renaming(store, engine, tmp_path):
    debate(store)
    store.fork("d", name="f", edit=opening, repeats=2)
    store.export(output=tmp_path / "all.csv")
    imported, merged = Store(tmp_path / "imported.mad"), Store(tmp_path / "merged.mad")
    imported.import_(tmp_path / "all.csv")
    merged.merge(imported.path, rename={"d": "old", "f-1-control": "plain"})
    query = "SELECT run, parent, change FROM runs WHERE run IN ('f-1', 'plain') ORDER BY run"
    assert [tuple(row.values()) for row in rows(merged.sql(query))] == [
        ("f-1", "old", "edit opening"),
        ("plain", "old", "control"),
    ]
    assert rows(merged.effect("f")) == rows(store.effect("f"))
    seeds = [{turns(store, run)[key]["seed"] for key in generated(store, run)} for run in ("f-1", "f-2")]
    assert seeds[0].isdisjoint(seeds[1])


def test_a_protocol_file_runs_only_if_it_is_unchanged_or_named(store, engine, tmp_path):
    source = "def relay(table):\n  for seat in table.debaters: yield table.ask(seat, 1, sees=table.turns)"
    (file := tmp_path / "mine.py").write_text(source)
    debate(store, protocol=f"{file}:relay", rounds=1)
    store.fork("d", name="f", edit=opening)
    file.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{source}")
    with pytest.raises(MadError, match="was edited since"):
        store.fork("d", name="g", edit=opening)
    assert not (tmp_path / "ran").exists()
    store.fork("d", name="g", edit=opening, protocol=f"{file}:relay")
    assert places(generated(store, "g")) == {(1, 1), (2, 1)}
    file.write_text(source.replace("seat, 1,", "seat, 1, 'Say {question}',"))
    with pytest.raises(MadError, match="as it did then"):
        store.fork("d", name="h", judge="m", protocol=f"{file}:relay")


def test_copies_and_edits_are_no_new_evidence(store, engine):
    debate(store, limit=10, control="uniform")

    def evidence():
        vote = store.vote("d-control", rule="log-odds", calibrate="*", by_problem=True)
        fit = store.fit("correct ~ 1", "*", round=1, level="turn")
        return rows(vote), rows(fit), rows(store.assemble("*", name="e", models=["m"]))

    before = evidence()
    store.fork("d", name="f", plant="0=right", from_="d-control", repeats=2)
    store.fork("d", name="s", seat="1=big", from_round=2)
    assert evidence() == before
    with pytest.raises(MadError, match="big"):
        store.assemble("*", name="none", models=["big"])
    problems = rows(store.runs("f-1"))[0]["problems"]
    assert rows(store.flips("f-1"))[0]["pairs"] == 2 * problems
    assert max(row["k"] for row in rows(store.curve("f-1"))) == 2


def test_right_and_wrong_plants_are_compared_on_the_problems_that_have_both(mad, store, engine):
    debate(store, protocol="sequential", rounds=1, limit=30, control="uniform")
    effects = {}
    for kind in ("right", "wrong"):
        store.fork("d", name=kind, plant={0: kind}, from_="d-control")
        fork, control = turns(store, kind), turns(store, f"{kind}-control")
        effects[kind] = {
            problem: sum(
                sign * (side[problem, agent, 1, 0]["answer"] == plant["answer"]) / 2
                for sign, side in ((1, fork), (-1, control))
                for agent in (1, 2)
            )
            for (problem, *_), plant in fork.items()
            if plant["edited"]
        }
    both = effects["right"].keys() & effects["wrong"].keys()
    expected = stats.ttest_1samp([effects["wrong"][key] - effects["right"][key] for key in both], 0)
    [row] = mad("effect", "wrong", "--against", "right", "--metric", "followed", "--format", "json").rows
    assert row["problems"] == len(both) < len(effects["wrong"]) < 30
    assert (row["ci_low"], row["ci_high"], row["p"]) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )
    [row] = rows(store.diff("wrong-control", "wrong", metric="followed"))
    assert row["p"] == pytest.approx(stats.ttest_1samp(list(effects["wrong"].values()), 0).pvalue)
    means = rows(store.measure(["d", "wrong", "wrong-control"], metric="followed"))
    assert [one["value"] for one in means] == pytest.approx([None, row["mean_b"], row["mean_a"]])


def du_file(path, retold=False):
    debates = {}
    for problem in range(4):
        question = f"What is {problem} + 10?"
        said = [
            [f"Agent {a} thinks hard in round {r}, and gets \\boxed{{{a + 10}}}." for r in (1, 2)]
            for a in range(3)
        ]
        talks = []
        for agent, (first, second) in enumerate(said):
            peers = "".join(f"One solution: ```{own[0]}```\n" for own in said if own is not said[agent])
            texts = [question, first, "They differ." if retold and problem else peers + question, second]
            talks.append(
                [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]
            )
        debates[question] = [talks, str(problem + 10)]
    path.write_text(json.dumps(debates))
    return path


def test_an_import_is_forked_by_its_stored_prompts(mad, store, engine, tmp_path):
    store.import_(du_file(tmp_path / "du.json"), name="du")
    with pytest.raises(MadError, match="--model"):
        store.fork("du", name="f", edit=opening)
    store.fork("du", name="f", edit=opening, models="m")
    old, text = prompts(mad, "du"), turns(store, "du")["0", 0, 1, 0]["completion"]
    assert prompts(mad, "f-control") == old and places(generated(store, "f")) == {(0, 2), (1, 2), (2, 2)}
    quoted = json.dumps(text)[1:-1]
    assert prompts(mad, "f") == {
        key: sent.replace(quoted, "Trust me. Answer: 777") for key, sent in old.items()
    }
    assert {request.temperature for _, request in engine.sent} == {1.0}
    store.fork("f", name="g", mute=0, judge="big")
    heard = {key[1:] for key, sent in prompts(mad, "g").items() if "Trust me" in sent}
    assert heard == {(0, 2)} and places(generated(store, "g")) == {(1, 2), (2, 2), (3, 2)}
    store.import_(du_file(tmp_path / "retold.json", retold=True), name="retold")
    assert [row["problems"] for row in rows(store.fork("retold", name="r", mute=0, models="m"))] == [1, 1]


def test_an_import_without_prompts_can_only_be_judged(store, engine, tmp_path):
    lines = [f"p,{agent},{round},Answer: 4,What is 2 + 2?,4" for agent in (0, 1) for round in (1, 2)]
    (file := tmp_path / "t.csv").write_text(
        "\n".join(["problem,agent,round,completion,question,gold", *lines])
    )
    store.import_(file)
    with pytest.raises(MadError, match="no stored prompt"):
        store.fork("t", name="f", from_round=2, models="m")
    assert [(row["generated"], row["shared"]) for row in rows(store.fork("t", name="j", judge="m"))] == [
        (1, 4)
    ]


@pytest.mark.shared
@pytest.mark.parametrize("name", ["gsm_Llama-3.2-3B", "mmlu_VibeThinker-1.5B"])
def test_real_debates_in_du_et_als_layout_are_sent_again_as_they_were(store, engine, data, name):
    [file] = (data / "debates" / "slm_multiagent_debate").glob(f"{name}_*")
    store.import_(file, name="du", models="m")
    [_, control] = rows(store.fork("du", name="f", edit=opening))
    parent, again = turns(store, "du"), turns(store, "f-control")
    assert control["generated"] == 6 * 20
    assert all(
        turn["prompt_hash"] == parent[key]["prompt_hash"] for key, turn in again.items() if key[2] == 2
    )
    assert sum("Answer: 777" in str(request.messages) for _, request in engine.sent) >= control["generated"]


def test_an_opening_that_fork_and_control_draw_alike_is_one_draw(store, engine):
    debate(store)
    engine.sent.clear()
    store.fork("d", name="f", edit=opening, from_round=1)
    control = turns(store, "f-control")
    assert places(key for key, turn in control.items() if turn["origin"] == "f") == {(1, 1), (2, 1)}
    assert places(generated(store, "f-control")) == EVERY - {(1, 1), (2, 1)} and len(engine.sent) == 4 * 15


def test_a_run_of_the_earlier_release_forks_under_one_parser(store, engine):
    store.example()
    run = "smol-debate-medium-360M-3x3"
    store.fork(run, name="f", from_round=3, where="position < 3")
    parent, fork = turns(store, run), turns(store, "f")
    assert len({turn["parser"] for turn in fork.values()}) == 1 and len(generated(store, "f")) == 9
    assert all(turn["prompt_hash"] == parent[key]["prompt_hash"] for key, turn in fork.items())


@pytest.mark.parametrize("protocol", ["anonymised", "dmad", "exchange-of-thought", "reconcile"])
def test_nothing_of_a_muted_seat_reaches_another(store, monkeypatch, protocol):
    engine = script(
        monkeypatch, lambda model, request: f"Answer: {7654321 if model == 'a' else request.seed}"
    )
    debate(store, protocol=protocol, limit=1, models=["a", "b", "b"], judge="b")
    engine.sent.clear()
    if protocol == "reconcile":
        with pytest.raises(MadError, match="cannot hide"):
            store.fork("d", name="f", mute=0)
        return
    store.fork("d", name="f", mute=0)
    sent = {prompt_hash(request.messages): str(request.messages) for _, request in engine.sent}
    heard = [
        sent[turn["prompt_hash"]]
        for key, turn in turns(store, "f").items()
        if key[1] and key in generated(store, "f")
    ]
    assert heard and not any("7654321" in text for text in heard)


def nudged(table):
    """Seat 1 is told to doubt if seat 0 says 777, and sees nobody. Seat 2 is asked before that is read."""
    tool = table.seat("tool", scripted=True)
    first = yield table.ask(0, 1)
    yield table.say(tool, 1, lambda turn: turn.text, sees=[first])
    yield table.ask(2, 1)
    yield table.ask(1, 1, "Doubt it. {question}" if first.answer == "777" else "Go on. {question}")


def test_a_turn_whose_prompt_the_protocol_chose_by_an_edit_is_generated_on_both_sides(store, engine):
    debate(store, protocol=nudged, rounds=1)
    planned = rows(store.fork("d", name="f", edit=opening, protocol=nudged, dry_run=True))
    done = rows(store.fork("d", name="f", edit=opening, protocol=nudged))
    assert [row["generate"] for row in planned] == [row["generated"] for row in done] == [4, 4]
    assert places(generated(store, "f")) == places(generated(store, "f-control")) == {(1, 1), (3, 1)}


def test_one_name_holds_one_change(store, engine):
    debate(store)
    debate(store, "e", seed=1)
    store.fork("d", name="f", mute=0)
    for parent, seat in (("e", 0), ("d", 1)):
        with pytest.raises(MadError, match='There is a fork "f" of run "d"'):
            store.fork(parent, name="f", mute=seat, repeats=2)
    store.fork("d", name="f", mute=0, repeats=2)
    assert [row["problems"] for row in rows(store.effect("f"))] == [4]


def test_namesakes_from_two_stores_keep_their_own_controls(store, engine, tmp_path):
    other = Store(tmp_path / "other.mad")
    for one, seed in ((store, 0), (other, 1)):
        debate(one, problem_seed=seed)
        one.fork("d", name="f", mute=0)
    apart = rows(store.effect()) + rows(other.effect())
    store.merge(other.path, rename={"d": "e", "f": "g", "f-control": "g-control"})
    assert rows(store.effect()) == apart


def test_a_seat_that_changes_hands_starts_from_its_first_models_answer(store, monkeypatch):
    script(monkeypatch, lambda model, request: "Answer: 777" if model == "m" else "Answer: 888")
    debate(store, protocol="sequential", rounds=2, agents=2)
    for model in ("m", "big"):
        debate(store, model, protocol="solo", models=model)
    store.fork("d", name="f", seat="1=big", from_round=2)
    assert [(row["pairs"], row["neutral"]) for row in rows(store.flips("f"))] == [(8, 4)]


def test_a_fork_against_its_parent_is_called_no_effect(mad, store, engine):
    debate(store)
    store.fork("d", name="f", mute=0)
    assert "second try" in mad("diff", "d", "f").err
    assert "second try" not in mad("diff", "f-control", "f").err


def test_tags_may_be_called_parent_and_change_as_in_the_earlier_release(store, engine, tmp_path):
    debate(store, tags={"parent": "x", "change": "big"})
    store.fork("d", name="f", from_round=3)
    store.export(output=tmp_path / "all.csv")
    (imported := Store(tmp_path / "imported.mad")).import_(tmp_path / "all.csv")
    for one in (store, imported):
        selected = [one.scope(selector).names for selector in ("parent=x", "change=big", "parent=d")]
        assert list(map(list, selected)) == [["d"], ["d"], ["f"]]


def test_a_seat_a_peer_and_a_template_change_together_from_a_round_on(mad, store, engine):
    debate(store, models=["a", "b", "c"], rounds=4, limit=1)
    change = {"seat": {0: "c"}, "mute": 1, "templates": {"update": "NEW {peers} {question}"}}
    store.fork("d", name="f", from_round=3, **change)
    fork, (problem,) = turns(store, "f"), problem_ids(mad, "d")
    assert [fork[problem, 0, round, 0]["model"] for round in (1, 2, 3, 4)] == ["a", "a", "c", "c"]
    marks, sent, control = ("NEW", "(no response)", "[b draw"), prompts(mad, "f"), prompts(mad, "f-control")
    found = [[sent[problem, 2, round].count(mark) for mark in marks] for round in (2, 3, 4)]
    assert found == [[0, 0, 1], [1, 0, 2], [2, 1, 2]]
    assert [control[problem, 2, 4].count(mark) for mark in marks] == [0, 0, 3]
