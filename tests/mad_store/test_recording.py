import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mad_store import MadError
from mad_store.db.handle import Handle, fetch_all
from mad_store.generators.recording import events
from mad_store.schemas.events import RunAmended
from mad_store.schemas.limits import MAX_TEXT
from tests.transcripts import fill, recording, stored, write


def status(store):
    [row] = fetch_all(store.scope().runs.select("status", "ragged"))
    return tuple(row.values())


def test_a_run_is_complete_only_with_every_turn_or_when_declared_so(store):
    write(store, "run", [0])
    assert status(store) == ("complete", False)
    with recording(store, "run") as recorder:
        turns = fill(recorder, "run", [1])
        next(turns), next(turns)
    assert status(store) == ("partial", False)
    with recording(store, "run") as recorder:
        recorder.finish()
    assert status(store) == ("complete", True)


def test_an_exception_keeps_the_turns_and_leaves_the_run_partial(store):
    with pytest.raises(KeyboardInterrupt), recording(store, "run") as recorder:
        keys = list(fill(recorder, "run", [0]))
        raise KeyboardInterrupt
    assert list(stored(store)) == keys
    assert status(store) == ("partial", False)


@pytest.mark.parametrize(
    ("turn", "facts", "cause"),
    [
        (("p", 0, 1, "again"), {}, "stored already"),
        (("q", 0, 1, "x"), {}, "not posed"),
        (("p", 2, 1, "x"), {}, "agents 0 to 1"),
        (("p", 1, 0, "x"), {}, "rounds 1 to 2"),
        (("p", 0, 2, "x"), {"saw": [(1, 1)]}, "saw agent 1, round 1"),
        (("p", 0, 2, "x"), {"saw": [0, 1]}, "saw"),
        (("p", 0, 1, "x"), {"step": 1}, "irregular=True"),
        (("p", 1, 1, "x"), {"role": "judge"}, "roles="),
        (("p", 1, 1, "x"), {"finish_reason": "abort"}, "broke off"),
        (("p", 1, 1, None), {}, "completion"),
        (("p", 1, 1, "x"), {"prompt_tokens": "many"}, "prompt_tokens"),
        (("p", 1, 1, "x"), {"confidence": float("nan")}, "confidence"),
        (("p", 1, 1, "x"), {"confidence": -0.3}, "confidence"),
        (("p", 1, 1, "x"), {"messages": "hello"}, "messages"),
        (("p", 1, 1, "x" * (MAX_TEXT + 1)), {}, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_turn_is_refused_alone(store, turn, facts, cause):
    with recording(store, "run") as recorder:
        recorder.problem("p", gold=4)
        assert recorder.turn("p", np.int64(0), 1, "Answer: 4", prompt_tokens=np.int32(9)).correct
        with pytest.raises(MadError, match=cause):
            recorder.turn(*turn, **facts)
    assert stored(store) == {("run", "p", 0, 1): "Answer: 4"}


def test_other_settings_under_one_name_are_refused_with_the_difference(store):
    write(store, "run")
    difference = r"rounds: 2 is stored, 3 was given\n  seats.1.model: 'm' is stored, 'n' was given"
    with (
        pytest.raises(MadError, match=difference),
        store.record("run", models=["m", "n"], rounds=3, task="sums"),
    ):
        pass
    with recording(store, "run") as recorder, pytest.raises(MadError, match="another question"):
        recorder.problem(0, question="Something else?", gold=3)


def test_a_recorder_refuses_turns_after_its_block(store):
    with recording(store, "run") as recorder:
        recorder.problem("p")
    with pytest.raises(MadError, match="closed"):
        recorder.turn("p", 0, 1, "late")


def test_values_from_a_dataframe_are_read_as_meant(store):
    with store.record("run", models=np.array(["m", "n"]), temperatures=np.array([0.5, 1.0])) as recorder:
        recorder.problem("blank", gold=np.nan)
        recorder.problem("choice", choices=np.array(["red", "blue"]), gold="blue")
        assert recorder.turn("blank", 0, 1, "Answer: 4").correct is None
        assert recorder.turn("choice", 1, 1, "Answer: B").correct
    assert store.seats.order_by("agent").temperature.to_list() == [0.5, 1.0]


@pytest.mark.parametrize(
    "settings", [{"run": 5}, {"rounds": "2"}, {"models": "m"}, {"personas": "ab"}, {"tags": {1: "x"}}]
)
def test_bad_settings_are_refused_before_anything_is_written(store, settings):
    with pytest.raises(MadError), store.record(**{"run": "run", "models": ["m", "m"]} | settings):
        pass
    assert not store.path.exists()


def test_a_reparsed_run_can_be_opened_again_but_takes_no_new_turn(store):
    keys = write(store, "run")
    Handle(store.path).amend([RunAmended(run="run", kind="reparsed", value="mine")])
    assert write(store, "run") == []
    with pytest.raises(MadError, match="reparsed"):
        write(store, "run", [9])
    assert (sorted(stored(store)), status(store)) == (sorted(keys), ("complete", False))


def test_a_run_resumed_where_the_clock_is_behind_ends_complete(store, monkeypatch):
    write(store, "run", [0])
    monkeypatch.setattr(time, "time_ns", lambda: 0)
    write(store, "run", [1])
    assert store.verify().count().execute() == 0
    assert status(store) == ("complete", False)


def test_threads_that_race_for_a_turn_store_it_once(store, monkeypatch):
    take_turn = events.take_turn
    monkeypatch.setattr(
        events, "take_turn", lambda *args, **facts: time.sleep(0.05) or take_turn(*args, **facts)
    )
    with recording(store, "run") as recorder, ThreadPoolExecutor(4) as pool:
        recorder.problem("p")
        tries = [pool.submit(recorder.turn, "p", 0, 1, "x") for _ in range(4)]
    assert sum(one.exception() is None for one in tries) == len(stored(store)) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_refused_rather_than_losing_its_turns(store):
    def work():
        with pytest.raises(MadError, match="process that opened"):
            recorder.turn("p", 0, 1, "x")

    with recording(store, "run") as recorder:
        recorder.problem("p")
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("text", "words"), [("", 0), (" one\n\ttwo  ", 2), ("<think>a b</think>naïve 3 − 2", 4)]
)
def test_words_are_counted_outside_reasoning(store, text, words):
    with recording(store, "run") as recorder:
        recorder.problem("p")
        assert recorder.turn("p", 0, 1, text).words == words
