"""`saw` is given, or read off the prompt, or unknown. It is never taken from a protocol's name."""

import json

import pytest

from mad_store import MadError

LONG = [f"Seat {seat} worked it through with care, and found {seat}." for seat in range(5)]


def seen(turn):
    return None if turn.saw is None else [(one.agent, one.round) for one in turn.saw]


def user(*texts):
    return {"role": "user", "content": "Others said:\n" + "\n".join(texts)}


def own(text):
    return {"role": "assistant", "content": text}


def second_round(store, said, protocol="debate", **facts):
    with store.record("r", protocol=protocol, models=["m"] * len(said), rounds=2) as run:
        run.problem("p", question="How many are there?", gold=1)
        for seat, text in enumerate(said):
            run.turn("p", seat, 1, text)
        return run.turn("p", 0, 2, "Answer: 1", **facts)


@pytest.mark.parametrize(
    ("said", "messages", "expected"),
    [
        (LONG, [own(LONG[0]), user(LONG[4], LONG[1])], [0, 1, 4]),
        (LONG, None, None),
        (LONG, [own(LONG[0]), user("Most of them found 2.")], None),
        ([LONG[0], LONG[1], LONG[1]], [user(LONG[1])], None),
        ([LONG[0]] * 3, [own(LONG[0]), user(LONG[0], LONG[0])], [0, 1, 2]),
        ([LONG[0], "Answer: 4", "Answer: 42"], [user("Answer: 42")], [2]),
        ([LONG[0], f"{LONG[1]} Answer: 4", "Answer: 4"], [user(f"{LONG[1]} Answer: 4")], [1]),
        ([LONG[0], LONG[1], "4"], [user(LONG[1], "Check it 4 times.")], None),
        ([LONG[0], f"<think>Hm.</think> {LONG[1]}"], [user(LONG[1])], [1]),
    ],
)
def test_saw_is_what_the_prompt_quotes(store, said, messages, expected):
    turn = second_round(store, said, messages=messages)
    assert seen(turn) == (expected and [(seat, 1) for seat in expected])


def test_a_stated_saw_stands_and_each_quotation_points_to_its_own_turn(store):
    same = "Answer: 4"
    turn = second_round(
        store, [same] * 4, "ring", messages=[own(same), user(same, same)], saw=[(3, 1), (0, 1), (1, 1)]
    )
    assert seen(turn) == [(0, 1), (1, 1), (3, 1)]
    assert json.loads(turn.prompt) == [
        ["assistant", [0, 1]],
        ["user", "Others said:\n", [1, 1], "\n", [3, 1]],
    ]


@pytest.mark.parametrize(
    ("protocol", "unaided"),
    [("debate", "1100"), ("sequential", "1000"), ("solo", "0011"), ("sample", "1111"), ("mine", "1100")],
)
def test_without_saw_the_name_tells_only_what_is_unaided(store, protocol, unaided):
    with store.record("r", protocol=protocol, models=["m"] * 2, rounds=2) as run:
        run.problem("p")
        turns = [run.turn("p", seat, round, "x") for round in (1, 2) for seat in (0, 1)]
    assert "".join(str(int(turn.unaided)) for turn in turns) == unaided
    assert {turn.saw for turn in turns} == {None}


def test_a_first_round_that_quotes_a_peer_is_not_unaided(store):
    with store.record("r", models=["m"] * 2) as run:
        run.problem("p")
        first = run.turn("p", 0, 1, LONG[0], messages=[user()])
        second = run.turn("p", 1, 1, LONG[1], messages=[user(LONG[0])])
    assert [(seen(turn), turn.unaided) for turn in (first, second)] == [([], True), ([(0, 1)], False)]


def test_a_judge_a_draft_and_an_early_end_are_recorded_and_resumed(store):
    def opened():
        return store.record("r", protocol="court", models=["m", "j"], roles=["critic", "judge"], rounds=3)

    with opened() as run:
        run.problem("p", gold=2)
        run.turn("p", 0, 1, "Answer: 1", ballot=False)
        run.turn("p", 0, 1, "Answer: 2", step=1, saw=[(0, 1)])
    with opened() as run:
        assert (run.has("p", 0, 1, step=1), run.done("p")) == (True, False)
        with pytest.raises(MadError, match="has cast its ballot"):
            run.turn("p", 0, 1, "Answer: 3", step=2)
        run.turn("p", 1, 1, "Answer: 2", saw=[(0, 1, 1)])
        run.end("p")
    with opened() as run, pytest.raises(MadError, match="has ended"):
        run.turn("p", 0, 2, "late")
    turns = store.turns.order_by("agent", "step").select("role", "ballot", "unaided").to_pyarrow().to_pylist()
    expected = [("critic", False, False), ("critic", True, True), ("judge", False, False)]
    assert [tuple(turn.values()) for turn in turns] == expected
    [row] = store.sql("SELECT agents, rule, status FROM runs").to_pyarrow().to_pylist()
    assert row == {"agents": 1, "rule": "judge", "status": "complete"}


def test_a_judge_decides_in_any_letter_case_and_from_a_seat_of_its_own(store):
    with store.record("r", models=["m", "j"], roles=["Debater", "Judge"]) as run:
        run.problem("p", question="How many are there?", gold=2)
        with pytest.raises(MadError, match="a seat of its own"):
            run.turn("p", 0, 1, "Answer: 2", role="judge")
        run.turn("p", 0, 1, "Answer: 1")
        run.turn("p", 1, 1, "Answer: 2", role="JUDGE")
        run.end("p")
    [row] = store.vote("r").to_pyarrow().to_pylist()
    assert (row["rule"], row["correct"]) == ("judge", 1)
