import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from mad_store import DamageError
from mad_store.analysis.replay import with_messages
from mad_store.display.marked import flow
from mad_store.display.turns import in_order
from mad_store.schemas.prompts import pack, prompt_hash
from tests.debates import ACTIVE, HOSTILE, record, widest
from tests.scripted import script

OVERFLOW = {"completion": "", "finish_reason": "length", "overflow": True}
CUT = {"completion": "Let me think", "finish_reason": "length", "overflow": False}


@pytest.fixture
def debate(store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    problems = {
        "10": [[1, 2, 2], [1, 1, 2]],
        "9": [[1, 1, 1], [3, 3, 1]],
        "tied": [[2, 3, 4], [2, 3, OVERFLOW]],
        "cut": [[1, 1, CUT], [1, 1, 1]],
    }
    record(store, "debate", problems, personas=["poet", "judge", "clerk"])


def test_rows_are_turns_in_the_order_of_the_run(mad, debate):
    rows = mad("show", "debate", "--format", "json").rows
    assert [(row["problem"], row["round"], row["agent"]) for row in rows] == [
        (problem, round, agent)
        for problem in ("10", "9", "tied", "cut")
        for round in (1, 2)
        for agent in range(3)
    ]
    one = mad("show", "debate", "9", "--format", "json").rows
    assert one == rows[6:12]
    assert [one[3][name] for name in ("completion", "answer", "vote", "gold")] == ["Answer: 3", "3", "3", "1"]


@pytest.mark.parametrize(
    ("only", "problems"),
    [
        ("wrong", ["9", "tied"]),
        ("right", ["10", "cut"]),
        ("ties", ["tied"]),
        ("harmful", ["9"]),
        ("corrective", ["10", "cut"]),
        ("overflow", ["tied"]),
        ("truncated", ["cut"]),
        ("unparsed", ["tied", "cut"]),
        ("unparsed,right", ["cut"]),
        ("harmful,right", []),
    ],
)
def test_filters_pick_whole_problems(mad, debate, only, problems):
    rows = mad("show", "debate", "--only", only, "--format", "json").rows
    assert [row["problem"] for row in rows] == [problem for problem in problems for _ in range(6)]


def test_limit_counts_problems(mad, debate):
    result = mad("show", "debate", "--only", "wrong", "--limit", 1, "--format", "json")
    assert {row["problem"] for row in result.rows} == {"9"}
    assert "first 1 of 2" in result.err


def test_the_screen_marks_flips_losses_and_the_parse(mad, debate):
    out = mad("show", "debate").out
    assert widest(out) <= 80
    assert "round 2  3 ✗↓    3 ✗↓    1 ✓     3 ✗\n" in out
    assert "round 2  2 ✗     3 ✗     –~!     2 ✗ tie\n" in out
    assert "round 2 · seat 1 · m · judge" in out
    assert "answer 3 ✗ · ↓ harmful flip from 1 · 10 tokens\n\n  Answer: 3\n          ^\n" in out
    assert "truncated: the cap ended the text" in out
    assert "Answer:" not in mad("show", "debate", "--grid").out


def test_long_reasoning_is_folded_until_asked_for(mad, store):
    thought = "hmm " * 300 + "needle"
    turns = [
        f"<think>{thought}</think>\nAnswer: 1",
        {"completion": "Answer: 1", "reasoning": thought},
        f"<think>{thought}",
    ]
    record(store, "r", {"p": [turns]})
    out = mad("show", "r").out
    assert (
        out.count("needle"),
        " ".join(out.split()).count("more words of reasoning"),
        out.count("Answer: 1"),
    ) == (0, 3, 2)
    assert mad("show", "r", "--full").out.count("needle") == 3


def test_many_seats_fit(mad, store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    record(store, "r", {"p": [list(range(1000, 1045))]}, protocol="sample")
    out = mad("show", "r", "--grid").out
    assert widest(out) <= 80
    assert all(f"{answer} ✗" in out for answer in range(1000, 1045))


def test_hostile_text_is_shown_and_not_obeyed(mad, store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    turn = {"completion": HOSTILE, "reasoning": HOSTILE, "messages": [{"role": HOSTILE, "content": HOSTILE}]}
    record(store, HOSTILE, {HOSTILE: [[turn, 1]]}, models=[HOSTILE] * 2, task=HOSTILE, tags={"k": HOSTILE})
    record(store, "other", {HOSTILE: [[2, 2]]})
    for command in (
        ["show", HOSTILE, "--prompts"],
        ["runs"],
        ["diff", HOSTILE, "other"],
        ["diff", HOSTILE, "other", "--problem", HOSTILE],
    ):
        result = mad(*command)
        assert "[bold red]x[/] \\x1b]0;title" in result.out, result.err
        assert not set(result.out + result.err) & set(ACTIVE)


def test_prompts_are_those_that_were_sent(mad, store):
    first = "A first completion, long enough to be quoted. Answer: 1"
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": f"A peer said: {first}"},
    ]
    record(store, "r", {"p": [[first], [{"completion": "Answer: 1", "messages": messages}]]})
    assert [row["messages"] for row in mad("show", "r", "--prompts", "--format", "json").rows] == [
        None,
        messages,
    ]
    out = mad("show", "r", "--prompts").out
    assert "> system:\n  >   Be brief." in out
    assert "did not record this prompt" in out


@pytest.mark.parametrize(("kept", "cause"), [(0, "is missing"), (1, "does not match the hash")])
def test_a_prompt_that_does_not_rebuild_is_damage(kept, cause):
    said = "A completion that is long enough to be quoted."
    messages = [{"role": "user", "content": said}]
    place = {"run": "r", "problem": "p", "question": None, "agent": 0, "step": 0}
    changed = place | {"round": 1, "completion": said.upper(), "prompt": None, "prompt_hash": None}
    quoting = place | {"round": 2, "completion": "", "prompt": pack(messages, None, {(0, 1): said})}
    with pytest.raises(DamageError, match=cause):
        list(with_messages([changed] * kept + [quoting | {"prompt_hash": prompt_hash(messages)}]))


def test_essays_and_unfinished_problems_show_without_a_vote(mad, store):
    with store.record("r", models=["m", "m"], rounds=2) as recorder:
        recorder.problem("bio", question="Who was Ada?", reference="A mathematician.")
        recorder.problem("sum", question="1?", gold="1")
        recorder.turn("bio", 0, 1, "- She wrote notes.")
        recorder.turn("sum", 0, 1, "Answer: 1")
    assert [row["vote"] for row in mad("show", "r", "--format", "json").rows] == [None, None]
    assert "- She wrote notes." in mad("show", "r").out


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["debat"], "debate"),
        (["debate", "tie"], "tied"),
        (["debate", "--only", "x"], "harmful"),
        (["debate", "--limit", 0], "at least 1"),
    ],
)
def test_mistakes_name_the_way_out(mad, debate, arguments, hint):
    result = mad("show", *arguments)
    assert (result.code, result.out) == (2, "")
    assert hint in result.err


@pytest.mark.parametrize(
    ("search", "problems"),
    [("ME THINK", ["cut"]), ("is tied", ["tied"]), ("answer: 3", ["9", "tied"]), ("%'", [])],
)
def test_search_finds_text_as_it_stands(mad, debate, search, problems):
    rows = mad("show", "debate", "--search", search, "--format", "json").rows
    assert list(dict.fromkeys(row["problem"] for row in rows)) == problems


def test_a_match_is_marked_and_never_folded_away(mad, store):
    record(store, "r", {"p": [[{"completion": "Answer: 1", "reasoning": "hmm " * 300 + "\nA Needle"}]]})
    assert "  A Needle\n    ~~~~~~\n" in mad("show", "r", "--search", "needle").out
    assert "  Answer: 1\n     ~~~~~~\n" in mad("show", "r", "--search", "wer: 1").out


@pytest.mark.parametrize(
    ("options", "problems"),
    [
        (["--where", "problem < 'a'"], ["9"]),
        (["--round", 1], ["10", "tied"]),
        (["--rule", "unanimous"], ["10", "9", "tied"]),
    ],
)
def test_wrong_follows_the_options_of_the_vote(mad, debate, options, problems):
    rows = mad("show", "debate", "--only", "wrong", *options, "--format", "json").rows
    assert [row["problem"] for row in rows[::6]] == problems


def test_roles_steps_endings_and_labels_are_shown(mad, store, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    turns = [
        ("long", 0, 1, 0, "debater", "Answer: 2"),
        ("long", 1, 1, 0, "debater", "Answer: 2"),
        ("long", 2, 1, 0, "judge", "I cannot decide yet, so please go on with it."),
        ("long", 0, 2, 0, "debater", "Answer: 3"),
        ("long", 0, 2, 1, "debater", "Answer: 1"),
        ("long", 1, 2, 0, "debater", "Answer: 2"),
        ("long", 2, 2, 0, "judge", "Answer: 1"),
        *(
            ("short", agent, 1, 0, role, "Answer: 1")
            for agent, role in enumerate(["debater"] * 2 + ["judge"])
        ),
    ]
    columns = ["problem", "agent", "round", "step", "role", "completion"]
    pd.DataFrame(turns, columns=columns).assign(gold=1, tie=range(10)).to_csv(
        file := tmp_path / "r.csv", index=False
    )
    store.import_(file)
    script(monkeypatch, lambda *_: "calm")
    store.label("r", name="tone", model="grader", prompt="How does it sound?", choices=["calm", "rude"])
    out = mad("show", "r").out
    text = " ".join(out.split())
    assert "seat 0 seat 1 judge 2 vote round 1 2 ✗ 2 ✗ · – round 2 3 ✗ › 1 ✓↑ 2 ✗ 1 ✓ 1 ✓" in text
    assert re.findall(r"── (round 2 .*?) ─", out) == [
        "round 2 · seat 0",
        "round 2 · seat 1",
        "round 2 · seat 0 · step 1",
        "round 2 · judge 2",
    ]
    assert "answer 3 ✗ · not a ballot" in text
    assert text.count("ended early, after round 1") == 1
    assert text.count("tone: calm (model-labelled, by grader)") == 10
    assert "label_tie: 4 tone" in text
    assert {
        row["problem"] for row in mad("show", "r", "--only", "right", "--round", 2, "--format", "json").rows
    } == {"long", "short"}


def test_a_turn_comes_after_those_that_it_saw():
    def turn(agent, *saw):
        return {
            "round": 1,
            "agent": agent,
            "step": 0,
            "saw": [{"round": 1, "agent": one, "step": 0} for one in saw],
        }

    assert [one["agent"] for one in in_order([turn(0, 2), turn(1, 0, 2), turn(2), turn(3)])] == [2, 0, 1, 3]


@given(st.lists(st.tuples(st.text("ab 模\n"), st.sampled_from(["", "answer", "dim"]))), st.integers(2, 9))
def test_wrapping_fits_the_width_and_loses_nothing(pieces, width):
    lines = [line.text for line in flow(pieces, width)]
    assert max(map(cell_len, lines)) <= width
    shown = "".join("".join(lines).split())
    assert shown.replace("^", "") == "".join("".join(text for text, _ in pieces).split())
    assert shown.count("^") >= cell_len(
        "".join("".join(text for text, style in pieces if style == "answer").split())
    )


def test_an_ensemble_shows_the_labels_of_the_runs_that_lend_its_turns(store, mad):
    record(store, "samples", {"p": [[1, 2, 3]]}, protocol="sample")
    store.assemble("samples", name="duo", agents=2)
    store.label("duo", name="reward", function=lambda turns: [turn.agent + 0.5 for turn in turns])
    assert [row["reward"] for row in mad("show", "duo", "--format", "json").rows] == [0.5, 1.5]
    assert "reward: 1.5" in mad("show", "duo").out
