"""Exactly which turns each prompt held."""

import json
import re

import pytest

from mad_store.generators.protocols.catalogue import protocol_named
from mad_store.generators.protocols.prompts import templates_for
from mad_store.schemas.errors import MadError
from tests.scripted import marked, script


def prompts(store, fake):
    """The messages that were sent for each turn of the first problem, by seat and round."""
    sent = {request.seed: request.messages for _, request in fake.sent}
    turns = store.turns.filter(store.turns.problem == "0").to_pyarrow().to_pylist()
    return {f"{turn['agent']}.{turn['round']}": (turn, sent[turn["seed"]]) for turn in turns}


# Own turns are the assistant's, shown in brackets; the others are quoted by the user.
HELD = {
    "debate": {
        **dict.fromkeys(("0.1", "1.1", "2.1"), ""),
        "0.2": "[0.1] 1.1 2.1",
        "1.2": "[1.1] 0.1 2.1",
        "2.2": "[2.1] 0.1 1.1",
        "0.3": "[0.1] 1.1 2.1 [0.2] 1.2 2.2",
        "1.3": "[1.1] 0.1 2.1 [1.2] 0.2 2.2",
        "2.3": "[2.1] 0.1 1.1 [2.2] 0.2 1.2",
    },
    "sequential": {
        "0.1": "",
        "1.1": "0.1",
        "2.1": "0.1 1.1",
        "0.2": "[0.1] 1.1 2.1",
        "1.2": "0.1 [1.1] 2.1 0.2",
        "2.2": "0.1 1.1 [2.1] 0.2 1.2",
    },
    "sample": {"0.1": "", "1.1": "", "2.1": ""},
    "solo": {"0.1": "", "0.2": "[0.1]", "0.3": "[0.1] [0.2]"},
}
UNAIDED = {
    "debate": {"0.1", "1.1", "2.1"},
    "sequential": {"0.1"},
    "sample": {*HELD["sample"]},
    "solo": {"0.3"},
}


@pytest.mark.parametrize("protocol", HELD)
def test_which_turns_each_prompt_held(store, monkeypatch, mad, protocol):
    fake = script(monkeypatch)
    seat, rounds = map(int, max(HELD[protocol]).split("."))
    store.run(
        models="m", task="arithmetic", limit=4, protocol=protocol, agents=seat + 1, rounds=rounds, name="r"
    )
    found = prompts(store, fake)
    place_of = {str(turn["seed"]): place for place, (turn, _) in found.items()}
    held = {
        place: " ".join(
            f"[{place_of[draw]}]" if message["role"] == "assistant" else place_of[draw]
            for message in messages
            for draw in re.findall(r"draw (\d+)", message["content"])
        )
        for place, (_, messages) in found.items()
    }
    assert held == HELD[protocol]
    assert {place for place, (turn, _) in found.items() if turn["unaided"]} == UNAIDED[protocol]
    for place, (turn, _) in found.items():
        saw = {f"{seen['agent']}.{seen['round']}" for seen in turn["saw"]}
        assert saw == set(re.findall(r"\d\.\d", held[place]))
    replayed = mad("show", "r", "0", "--prompts", "--format", "json").rows
    assert {f"{row['agent']}.{row['round']}": row["messages"] for row in replayed} == {
        place: messages for place, (_, messages) in found.items()
    }


@pytest.mark.parametrize("shared", [False, True])
def test_peers_see_reasoning_only_if_the_study_asks(store, monkeypatch, tmp_path, shared):
    replies = {
        "a": "<think>inline musing</think> Answer: 1",
        "b": {"completion": "2", "reasoning": "field musing"},
    }
    fake = script(monkeypatch, lambda model, _: replies[model])
    study = tmp_path / "s.toml"
    study.write_text(
        f'tasks = "arithmetic"\nlimit = 1\nteams = [["a", "b"]]\nshare_reasoning = {str(shared).lower()}\n'
        "[arms.debate]\nrounds = 2"
    )
    store.run(study)
    found = prompts(store, fake)
    assert ("field musing" in str(found["0.2"][1])) == ("inline musing" in str(found["1.2"][1])) == shared
    assert "inline musing" not in str(found["0.2"][1])
    assert (found["0.1"][0]["completion"], found["1.1"][0]["reasoning"]) == (replies["a"], "field musing")


def test_an_overflowed_turn_is_recorded_and_the_debate_goes_on(store, monkeypatch):
    lost = {"completion": "", "overflow": True, "finish_reason": "length"}
    fake = script(monkeypatch, lambda model, request: lost if model == "a" else marked(model, request))
    store.run(models=["a", "b"], task="arithmetic", limit=1, rounds=2)
    found = prompts(store, fake)
    assert [found["0.2"][0][key] for key in ("overflow", "truncated", "answer")] == [True, False, None]
    assert "Agent 1 wrote:\n(no response)" in found["1.2"][1][-1]["content"]


def test_braces_in_questions_options_and_turns_stay_text(store, monkeypatch, tmp_path):
    task = tmp_path / "own.jsonl"
    task.write_text(
        json.dumps({"question": "Is {format} {0} \\1?", "choices": ["{peers}", "{text}"], "gold": "B"})
    )
    fake = script(monkeypatch, lambda *_: "{question} {agent} \\g<0> Answer: B")
    store.run(models="m", task=task, agents=2, rounds=2, personas="Say {question} often.")
    system, *_, update = (message["content"] for message in fake.sent[-1][1].messages)
    assert system.endswith("\n\nSay {question} often.")
    assert "Is {format} {0} \\1?\nA) {peers}\nB) {text}\n" in update
    assert "wrote:\n{question} {agent} \\g<0> Answer: B" in update


@pytest.mark.parametrize("protocol", HELD)
def test_biographies_are_asked_for_as_bullets(store, monkeypatch, tmp_path, protocol):
    task = tmp_path / "article.json"
    task.write_text(json.dumps({"Ada Lovelace": "- She wrote a program.\n- She was born in 1815."}))
    fake = script(monkeypatch, lambda *_: "- She was born in 1815.")
    store.run(models="m", task=task, protocol=protocol)
    for _, request in fake.sent:
        assert re.search(r"Ada Lovelace\n\n.*bullet points", request.messages[-1]["content"])
        assert "Answer:" not in str(request.messages)
        assert "wrote a program" not in str(request.messages)
    assert set(store.turns.answer.to_pyarrow().to_pylist()) == {None}


@pytest.mark.parametrize(
    ("replaced", "message"),
    [
        ({"update": "Think again."}, '"update" lacks {peers}'),
        ({"first": "{question} {fromat}"}, "cannot fill {fromat}"),
        ({"first": "{question} {peers}"}, "cannot fill {peers}"),
        ({"example_question": "Why?"}, "needs both"),
    ],
)
def test_a_template_that_would_spoil_a_run_is_refused(replaced, message):
    with pytest.raises(MadError, match=re.escape(message)):
        templates_for(protocol_named("debate"), replaced)
