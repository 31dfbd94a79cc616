"""Effects of known size go in through the real scheduler, and must come out of the analyses."""

import json
import random
import re

import pytest

from mad_store.db.handle import fetch_all
from tests.scripted import script

PROBLEMS = 300


@pytest.fixture
def task(tmp_path):
    """Problems whose answer is always 1."""
    path = tmp_path / "ones.jsonl"
    rows = ({"question": f"Item {index}?", "answer": "#### 1"} for index in range(PROBLEMS))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read(request):
    """The problem's number, and the answers that the prompt quotes."""
    text = "\n".join(message["content"] for message in request.messages)
    return int(re.search(r"Item (\d+)", text)[1]), re.findall(r"I say\. Answer: (\d+)", text)


def strong_influence(store, task, rounds):
    for model in "WS":
        store.run(models=model, task=task, protocol="solo", rounds=1, name=model)
    for order in ("SWW", "WWS"):
        store.run(models=list(order), task=task, protocol="sequential", rounds=rounds, name=order)
    return {row["run"]: row for row in fetch_all(store.influence()) if row["strong"]}


def test_a_first_speaker_bias_comes_back_as_influence(store, task, monkeypatch):
    def reply(model, request):
        problem, heard = read(request)
        own = "1" if model == "S" else "2"
        # On 3 problems in 10 everyone follows the first speaker; on the rest each keeps its own answer.
        return f"I say. Answer: {heard[0] if heard and problem % 10 < 3 else own}"

    script(monkeypatch, reply, capacity=64)
    strong = strong_influence(store, task, 2)
    assert [(row["model"], row["eligible"], row["influence"]) for row in strong.values()] == [
        ("S", PROBLEMS, 0.3),
        ("S", PROBLEMS, 0.0),
    ]
    [flips] = fetch_all(store.flips("SWW"))
    assert (flips["corrective"], flips["harmful"]) == (2 * 0.3 * PROBLEMS, 0)


def test_agents_that_ignore_each_other_show_no_order_effect(store, task, monkeypatch):
    def reply(model, request):
        right = random.Random(request.seed).random() < (0.6 if model == "S" else 0.4)
        return f"I say. Answer: {1 if right else 2}"

    script(monkeypatch, reply, capacity=64)
    # In a single round the opening turn is a ballot, so a draw shared with the solo run would show.
    first, last = strong_influence(store, task, 1).values()
    # The standalone answers differ with S right 0.36 of the time and W right 0.16; a majority is right 0.448.
    expected = (0.36 * 0.448 + 0.16 * 0.552) / 0.52
    error = (0.25 / first["eligible"]) ** 0.5
    assert abs(first["influence"] - expected) < 2.5 * error
    assert abs(last["influence"] - expected) < 2.5 * error
    assert abs(first["influence"] - last["influence"]) < 2 * error * 2**0.5


def test_a_deficit_made_only_of_overflow_is_exposed_by_audit(store, task, monkeypatch, mad):
    def reply(model, request):
        problem, heard = read(request)
        if heard and problem % 4 == 0:
            return {"completion": "", "finish_reason": "length", "overflow": True, "prompt_tokens": 9000}
        return f"I say. Answer: {1 if problem % 5 else 2}"

    script(monkeypatch, reply, capacity=64)
    settings = {"models": "m", "task": task, "limit": PROBLEMS, "max_tokens": 100}
    store.run(protocol="debate", agents=2, rounds=2, name="debate", **settings)
    store.run(protocol="sample", agents=4, name="sample", **settings)
    debate, sample = mad("audit", "--format", "json").rows
    assert (debate["accuracy"], sample["accuracy"]) == pytest.approx((0.6, 0.8))
    assert (debate["accuracy_unaffected"], sample["accuracy_unaffected"]) == pytest.approx((0.8, 0.8))
    assert (debate["overflowed"], debate["affected"], debate["window_needed"]) == (150, 75, 9100)
    assert [row["overflowed"] for row in mad("audit", "debate", "--by-round", "--format", "json").rows] == [
        0,
        150,
    ]
    assert (mad("audit", "--strict").code, mad("audit", "sample", "--strict").code) == (1, 0)
