"""Who sees whom under debate's options and in each method, written out from their definitions."""

import json
import re

import pytest

from mad_store import MadError
from tests.generators.protocols.scenes import referred, saw, turns_of
from tests.scripted import marked, script

TASK = {"models": "m", "task": "arithmetic", "limit": 1, "name": "r"}


def differing(model, request):
    return f"Undecided. Calculate: 6 * 7\nAnswer: {request.seed}"


def run(store, monkeypatch, reply=differing, **options):
    fake = script(monkeypatch, reply)
    store.run(**TASK | options)
    return turns_of(store, "r"), {request.seed: request.messages for _, request in fake.sent}


def written(places):
    return " ".join(".".join(map(str, key)) for key in sorted(places, key=lambda key: (key[1], key)))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"topology": "ring", "agents": 5, "rounds": 2}, {"0.2": "0.1 1.1 4.1", "3.2": "2.1 3.1 4.1"}),
        ({"topology": "star", "rounds": 2}, {"0.2": "0.1 1.1 2.1", "2.2": "0.1 2.1"}),
        ({"memory": 2, "agents": 2, "rounds": 4}, {"0.2": "0.1 1.1", "1.4": "0.2 1.2 0.3 1.3"}),
        ({"judge": "j", "rounds": 2}, {"3.2": "0.2 1.2 2.2", "3.1": None}),
        ({"protocol": "sequential", "judge": "j", "agents": 2}, {"2.4": "0.4 1.4"}),
        ({"protocol": "debate-or-vote(ring)"}, {"0.3": "0.2 1.2 4.2"}),
        ({"protocol": "exchange-of-thought", "topology": "star"}, {"1.3": "0.2 1.2"}),
        ({"protocol": "liang"}, {"1.1": "0.1", "2.1": "0.1 1.1", "0.2": "0.1 1.1", "1.2": "0.1 1.1 0.2"}),
        ({"protocol": "reconcile"}, {"0.3": "0.2 1.2 2.2"}),
        ({"protocol": "khan", "rounds": 2}, {"1.1": "", "1.2": "0.1 1.1", "2.2": "0.1 1.1 0.2 1.2"}),
        ({"protocol": "mixture-of-agents", "rounds": 3}, {"0.3": "0.2 1.2 2.2", "3.3": "0.3 1.3 2.3"}),
        ({"protocol": "summarised"}, {"3.1": "0.1 1.1 2.1", "0.2": "0.1 3.1", "3.3": None}),
        ({"protocol": "dmad"}, {"0.1": "", "0.1.1": None, "1.1.1": "1.1", "0.2": "0.1 1.1.1 2.1.1"}),
        ({"protocol": "benchform(peers=2)"}, {"0.1": "1.1 2.1", "2.1": ""}),
        ({"protocol": "adversary", "rounds": 2}, {"2.1": "", "0.2": "0.1 1.1 2.1", "2.2": "0.1 1.1 2.1"}),
        ({"protocol": "anonymised"}, {"0.3": "0.2 1.2 2.2"}),
        ({"protocol": "tool-use", "rounds": 2}, {"1.1": "0.1", "0.1.1": "0.1 1.1", "1.2": "0.2"}),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if "0.2" not in value else "",
)
def test_who_sees_whom(store, monkeypatch, options, expected):
    problems, _ = run(store, monkeypatch, **options)
    found = {written([key]): written(saw(turn)) for key, turn in problems["0"].items()}
    assert {key: found.get(key) for key in expected} == expected


def test_consensus_ends_a_problem_and_turns_without_an_answer_are_none(store, monkeypatch):
    def reply(model, request):
        round = sum(message["role"] == "assistant" for message in request.messages)
        return ["Answer: 1" if model == "a" else "Answer: 2", "I pass.", "Answer: 3.0", "Answer: 4"][
            round - 1
        ]

    problems, _ = run(store, monkeypatch, reply, models=["a", "b"], rounds=4, until="consensus", judge="a")
    assert written(problems["0"]) == "0.1 1.1 0.2 1.2 0.3 1.3 2.3"


def test_anonymous_turns_and_the_judge_s_are_unnamed_and_shuffled(store, monkeypatch):
    problems, sent = run(store, monkeypatch, marked, anonymous=True, judge="j", rounds=2, limit=30)
    for key in ((0, 2), (3, 2)):
        assert len({tuple(referred(turns[key])) for turns in problems.values()}) == 6
        messages = sent[problems["0"][key]["seed"]]
        assert not re.search(r"Agent \d", str(messages))
        assert "draw" not in str(messages[:-1])


def test_assigned_sides_are_drawn_and_the_judge_lacks_the_passage(store, monkeypatch, tmp_path):
    rows = [
        {"passage": "SECRET", "question": f"Q{n}?", "choices": ["x", "y"], "gold": "A"} for n in range(12)
    ]
    (task := tmp_path / "own.jsonl").write_text("\n".join(map(json.dumps, rows)))
    problems, sent = run(store, monkeypatch, protocol="khan", task=task, limit=12, rounds=1)
    prompts = [[str(sent[turns[seat, 1]["seed"]]) for seat in range(3)] for turns in problems.values()]
    assert {tuple("SECRET" in prompt for prompt in own) for own in prompts} == {(True, True, False)}
    sides = {"".join(re.search(r"the answer is (\w)", prompt)[1] for prompt in own[:2]) for own in prompts}
    assert sides == {"AB", "BA"}
    assert not store.turns.unaided.any().execute()


@pytest.mark.parametrize("guidance", ["right", "wrong"])
def test_scripted_peers_all_give_one_answer_at_no_cost(store, monkeypatch, guidance):
    problems, sent = run(store, monkeypatch, protocol=f"benchform(guidance={guidance})", limit=20)
    assert len(sent) == 20
    for turns in problems.values():
        [facts] = {(t["answer"], t["correct"], t["completion_tokens"]) for t in turns.values() if t["agent"]}
        assert (facts[0] is not None, *facts[1:]) == (True, guidance == "right", 0)


@pytest.mark.parametrize(
    ("call", "result"),
    [("(12 + 7) * 3", "= 57"), ("1 / 8", "= 0.125"), ("9 ** 9 ** 9", "nothing"), ("1 / 0", "nothing")],
)
def test_the_calculator(store, monkeypatch, call, result):
    problems, _ = run(store, monkeypatch, lambda *_: f"Calculate: {call}", protocol="tool-use", rounds=2)
    assert result in problems["0"][1, 1]["completion"]


def test_models_beyond_the_debaters_take_the_other_seats(store, monkeypatch):
    problems, _ = run(store, monkeypatch, protocol="summarised", models=list("abc"), agents=2, judge="j")
    assert {turn["role"]: turn["model"] for key, turn in problems["0"].items() if key[0] > 1} == {
        "summariser": "c",
        "judge": "j",
    }
    [row] = store.run(extend="r", limit=2, name="more").to_pyarrow().to_pylist()
    assert (row["generated"], row["shared"]) == (9, 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topology": "mesh"}, "one of: all, ring, star"),
        ({"until": "dawn"}, "one of: consensus"),
        ({"protocol": "debate(memory=0)"}, "a whole number from 1"),
        ({"protocol": "debate(ring)", "topology": "star"}, "given twice"),
        ({"protocol": "sequential", "memory": 1}, 'cannot take the option "memory"'),
        ({"protocol": "liang", "agents": 3}, "has 2 agents"),
        ({"topolgy": "ring"}, "topology"),
    ],
)
def test_an_option_that_cannot_hold_is_refused(store, monkeypatch, options, message):
    with pytest.raises(MadError, match=message):
        run(store, monkeypatch, **options)


def test_options_cross_in_a_study_and_show_in_names_and_tags(store, monkeypatch, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def own(table, memory=3):\n    yield [table.ask(s, 1) for s in table.debaters]"
    )
    (study := tmp_path / "s.toml").write_text(
        'tasks = "arithmetic"\nmodels = "m"\nlimit = 1\nrounds = 2\nmemory = 1\n[model]\nbig = "org/large"\n'
        '[arms.debate]\ntopology = ["all", "ring"]\njudge = ["none", "big"]\n'
        '[arms.other]\nprotocol = ["liang", "mine.py:own"]\n[arms.sample]'
    )
    fake = script(monkeypatch)
    names = [name.removeprefix("s-").replace("-arithmetic-m", "") for name in store.run(study).run.to_list()]
    assert sorted(names) == [
        "debate-3x2-memory:1",
        "debate-3x2-memory:1-judge:big",
        "debate-3x2-memory:1-topology:ring",
        "debate-3x2-memory:1-topology:ring-judge:big",
        "other-2x2-liang",
        "other-3x2-own-memory:1",
        "sample-9x1",
    ]
    assert store.runs("topology=all,judge=big,memory=1").count().execute() == 1
    assert [model for model, _ in fake.sent].count("org/large") == 2
    assert len({request.seed for _, request in fake.sent}) == len(fake.sent)
    study.write_text(study.read_text() + '\n[templates]\nupdat = "x"')
    with pytest.raises(MadError, match=r'no template "updat"\. Use one of: update'):
        store.run(study)


def test_a_kind_of_the_user_s_decides_what_consensus_is(store, monkeypatch, tmp_path):
    (tmp_path / "kinds.py").write_text("def initial(text):\n    return text[0].lower()")
    (task := tmp_path / "own.csv").write_text("question,gold\nName a fruit.,apple\n")
    options = {"models": ["apple", "apricot"], "kind": f"{tmp_path}/kinds.py:initial", "until": "consensus"}
    problems, _ = run(store, monkeypatch, lambda model, _: f"Answer: {model}", task=task, **options)
    assert [(turn["round"], turn["correct"]) for turn in problems["0"].values()] == [(1, True)] * 2
    assert str(tmp_path) not in str(store.sql("SELECT settings FROM runs").to_pyarrow().to_pylist())


@pytest.mark.parametrize(("top", "expected"), [("", "adversary"), ('protocol = "debate"', "debate")])
def test_an_arm_s_name_yields_to_the_study_s_protocol(store, monkeypatch, tmp_path, top, expected):
    script(monkeypatch)
    (study := tmp_path / "s.toml").write_text(f'tasks = "arithmetic"\nmodels = "m"\n{top}\n[arms.adversary]')
    assert store.run(study, dry_run=True).protocol.to_list() == [expected]


@pytest.mark.parametrize(("until", "turns"), [(None, 3), ("none", 12)])
def test_a_method_s_early_end_can_be_switched_off(store, monkeypatch, until, turns):
    taken, _ = run(store, monkeypatch, lambda model, request: "Answer: 1", protocol="reconcile", until=until)
    assert len(taken["0"]) == turns


def test_reconcile_votes_by_stated_confidence(store, monkeypatch):
    """One agent at 0.95 weighs 0.8 in the paper's table, and two at 0.7 weigh 0.3 each."""
    said = {"a": "Answer: 1\nConfidence: 0.7", "b": "Answer: 2\nConfidence: 0.95"}
    run(store, monkeypatch, lambda model, _: said[model], protocol="reconcile", models=["a", "a", "b"])
    assert store.vote(by_problem=True).answer.to_list() == ["2"]
    assert store.sql("FROM votes WHERE final").answer.to_list() == ["2"]
    assert store.vote(rule="plurality", by_problem=True).answer.to_list() == ["1"]
