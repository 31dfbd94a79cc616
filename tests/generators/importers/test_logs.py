"""Each format's own traps."""

import json
import math
import sys
import zipfile

import pytest

from mad_store.db.handle import Handle
from mad_store.generators.recording.events import Problem, problem_key
from mad_store.schemas.errors import MadError
from mad_store.schemas.prompts import unpack
from tests.generators.importers.formats import (
    inspect_header,
    inspect_sample,
    mallm_debate,
    mallm_message,
    message,
    vote_round,
    write_eval,
    write_json,
    write_jsonl,
)
from tests.generators.importers.found import column, read, replay, saw


def text(agent, round):
    return f"Agent {agent} reasons at some length in round {round}. Answer: 18"


def talk(agent, quoted, system=None):
    peers = "".join(f"\nOne agent: {text(*turn)}" for turn in quoted) or "They mostly agree."
    said = [
        ("user", "Solve it."),
        ("assistant", text(agent, 1)),
        ("user", peers),
        ("assistant", text(agent, 2)),
    ]
    return [message(*each) for each in [("system", system)] * bool(system) + said]


def test_du_personas_prompts_and_a_third_item(tmp_path):
    talks = [talk(0, [(1, 1)], "You are a poet."), talk(1, [(0, 1)], "You are a helpful assistant.")]
    found = read(write_json(tmp_path / "d.json", {"How many?": [talks, "9 * 2 = 18\n#### 18", {"id": 4}]}))
    assert column(found.run.seats, "persona", "persona_prompt") == [("You are a poet.",) * 2, (None, None)]
    assert (found.run.task, found.run.protocol, found.problems[0].gold) == ("gsm8k", "debate", "18")
    assert [replay(found, turn) for turn in found.turns] == [
        talks[0][:2],
        talks[1][:2],
        talks[0][:4],
        talks[1][:4],
    ]
    assert "reasons at some length" not in found.turns[-1].prompt


def test_du_saw_is_what_the_prompts_quote(tmp_path):
    talks = [talk(0, [(2, 1)]), talk(1, [(0, 2), (2, 1)]), talk(2, [])]
    found = read(write_json(tmp_path / "d.json", {"How many?": [talks, 18]}))
    assert list(map(saw, found.turns[3:])) == [[(0, 1), (2, 1)], [(1, 1), (2, 1), (0, 2)], None]
    assert column(found.turns, "unaided") == [True] * 3 + [False] * 3 and "same round" in found.notes


def test_du_short_answers_between_fences_are_seen_and_kept_by_reference(tmp_path):
    said = ["(A)", "(B)", "(B)"]
    talks = [
        [
            message("user", "Is it (A) or (B)?"),
            message("assistant", own),
            message("user", " ".join(f"```{text}```" for peer, text in enumerate(said) if peer != agent)),
            message("assistant", "(B)"),
        ]
        for agent, own in enumerate(said)
    ]
    found = read(write_json(tmp_path / "d.json", {"Which?": [talks, "B"]}))
    assert list(map(saw, found.turns)) == [[]] * 3 + [[(0, 1), (1, 1), (2, 1)]] * 3
    edited = unpack(found.turns[4].prompt, "Which?", {(0, 1): "zero", (1, 1): "one", (2, 1): "two"})
    assert [each["content"] for each in edited] == ["Is it (A) or (B)?", "one", "```zero``` ```two```"]


@pytest.mark.parametrize("key", ["1+2*3", "(1, 2, 3)"])
def test_du_arithmetic_pairs_with_ours(tmp_path, key):
    asked = "What is the result of 1+2*3? Make sure to state your answer at the end of the response."
    found = read(
        write_json(tmp_path / "d.json", {key: [[[message("user", asked), message("assistant", "7")]], 7]})
    )
    assert found.problems[0].problem_key == problem_key(Problem(id="0", question="What is 1 + 2 * 3?"), None)
    assert (found.run.task, found.run.protocol, found.turns[0].correct) == ("arithmetic", "solo", True)


def test_du_biographies(tmp_path):
    talks = [[message("user", "Give a biography of Ada."), message("assistant", "- Born in 1815")]] * 2
    found = read(write_json(tmp_path / "d.json", {"Ada ": talks, "Nobody": [[], []]}))
    assert column(found.problems, "question", "kind", "gold") == [("Ada", "essay", None)]
    assert column(found.turns, "answer") == [None, None] and "skipped 1 problem" in found.notes


def test_inspect_attachments_parts_and_cached_tokens(tmp_path):
    parts = [{"type": "reasoning", "reasoning": "Answer: 9?"}, {"type": "text", "text": "attachment://a"}]
    usage = {
        "input_tokens": 5,
        "output_tokens": 7,
        "input_tokens_cache_read": 100,
        "input_tokens_cache_write": 20,
    }
    sample = inspect_sample(1, parts, usage=usage, attachments={"a": "It is 4", "b": "Question 1"})
    sample["messages"][0]["content"] = "attachment://b"
    sample["scores"] = {"match": {"value": "C", "answer": "4"}, "odd": {"value": math.nan}}
    found = read(write_eval(tmp_path / "l.eval", [sample]))
    assert column(found.turns, "completion", "reasoning", "prompt_tokens", "completion_tokens", "answer") == [
        ("It is 4", "Answer: 9?", 125, 7, "4")
    ]
    assert replay(found, found.turns[0]) == [message("user", "Question 1")]
    assert column(found.parses, "parser", "correct") == [
        ("source", True),
        ("source:match", True),
    ]


def test_inspect_cap_window_and_errors_stay_apart(tmp_path):
    samples = [
        inspect_sample(1, "So far 4", stop="max_tokens"),
        inspect_sample(2, "Error: the limit is 4", stop="model_length"),
        inspect_sample(3, "", error={"message": "boom"}),
    ]
    found = read(write_eval(tmp_path / "l.eval", samples))
    assert column(found.turns, "truncated", "overflow", "empty", "answer") == [
        (True, None, False, None),
        (False, True, True, None),
    ]
    assert "skipped 1 sample" in found.notes


def test_a_crashed_inspect_log_with_zstd_members(tmp_path):
    module = zipfile if sys.version_info >= (3, 14) else pytest.importorskip("backports.zstd").zipfile
    start = {"eval": inspect_header()["eval"], "plan": {"config": {"temperature": 0.5, "max_tokens": 9}}}
    path = write_eval(
        tmp_path / "l.eval",
        [inspect_sample(1, "4")],
        start,
        member="_journal/start.json",
        module=module,
        compression=93,
    )
    found = read(path)
    assert (found.finished, column(found.run.seats, "temperature", "max_tokens")) == (False, [(0.5, 9)])
    assert column(found.turns, "correct") == [True]


def test_no_path_or_key_of_an_inspect_log_is_kept(tmp_path):
    header = inspect_header(model="hf//home/someone/tuned", model_args={"api_key": "sk-secret"})
    meta = {"api_key": "secret", "image": "/home/someone/a.png", "level": 2}
    found = read(write_eval(tmp_path / "l.eval", [inspect_sample(1, "4", metadata=meta)], header))
    assert (found.run.seats[0].model, found.problems[0].meta) == ("tuned", {"level": "2"})
    assert "someone" not in repr(found.events) and "secret" not in repr(found.events)


def test_an_odd_target_does_not_cost_the_log(tmp_path):
    samples = [
        inspect_sample(1, "Answer: 1, 2", target="1,2"),
        inspect_sample(2, "A", target="none of them", choices=["x", "y"]),
    ]
    found = read(write_eval(tmp_path / "l.eval", samples))
    assert column(found.turns, "correct") == [True, None] and "cannot be a gold" in found.notes


def harness_line(filter, answer, match, **more):
    prompt = [json.dumps([message("user", "Question: How many?\nAnswer:")])]
    return {
        "doc_id": 3,
        "doc": {"question": "How many?"},
        "target": "So.\n#### 4",
        "resps": [["It is 4"]],
    } | {
        "arguments": {"gen_args_0": {"arg_0": prompt, "arg_1": {"temperature": 0.0}}},
        "filtered_resps": [answer],
        "filter": filter,
        "exact_match": match,
        **more,
    }


def test_lm_eval_filters_are_readings_of_one_turn(tmp_path):
    write_json(
        tmp_path / "results_2025-01-02T03-04-05.6.json", {"results": {}, "model_name": "/scratch/me/tuned"}
    )
    lines = [harness_line("strict", "[invalid]", 0.0), harness_line("flexible", "4", 1.0)]
    found = read(write_jsonl(tmp_path / "samples_gsm8k_cot_2025-01-02T03-04-05.6.jsonl", lines))
    assert (found.run.task, column(found.turns, "model", "temperature", "correct")) == (
        "gsm8k_cot",
        [("tuned", 0.0, True)],
    )
    assert column(found.parses, "parser", "answer") == [
        ("source", None),
        ("source:strict", None),
        ("source:flexible", "4"),
    ]
    assert replay(found, found.turns[0]) == [message("user", "Question: How many?\nAnswer:")]


def test_lm_eval_a_vote_over_repeats_is_no_turns_answer(tmp_path):
    found = read(write_jsonl(tmp_path / "s.jsonl", [harness_line("maj@2", "4", 1.0, resps=[["4", "5"]])]))
    assert (found.run.protocol, column(found.turns, "answer"), found.parses) == ("sample", ["4", "5"], [])


def test_lm_eval_log_likelihoods_are_refused(tmp_path):
    line = harness_line("none", ["-1.5", "False"], None, resps=[[["-1.5", "False"]]])
    with pytest.raises(MadError, match=r"no completions.*log-likelihoods"):
        read(write_jsonl(tmp_path / "s.jsonl", [line]))


def test_mallm_agreement_visibility_and_speaking_twice(tmp_path):
    memory = [
        mallm_message(0, 1, "x", "I propose blue.", "The solution is B."),
        mallm_message(1, 1, "y", "Red, surely.", "A) Red, or crimson", [0]),
        mallm_message(2, 1, "z", "Green.", "C) Green", [0], additional_args={"agent_memory": None}),
        mallm_message(3, 1, "y", "[AGREE]", "C) Green", [0, 1, 2]),
    ]
    found = read(write_json(tmp_path / "m.json", mallm_debate("Which?", "B) Blue", memory, "debate")))
    assert column(found.turns, "agent", "step", "ballot", "answer", "unaided", "persona") == [
        (0, 0, True, "B", True, "Expert x"),
        (1, 0, False, "A", False, "Expert y"),
        (2, 0, True, "C", True, "Expert z"),
        (1, 1, True, "C", False, "Expert y"),
    ]
    assert list(map(saw, found.turns)) == [[], [(0, 1)], [], [(0, 1), (1, 1), (2, 1)]]
    assert found.run.irregular and column(found.endings, "round") == [1]
    assert "someone" not in repr(found.events)


def test_mallm_a_judge_has_the_last_seat_and_no_say(tmp_path):
    memory = [
        mallm_message(0, 1, "x", "Blue.", "B"),
        mallm_message(1, 1, "j", "Stay on topic.", "A", [0], contribution="judge"),
        mallm_message(2, 2, "x", "Blue.", "B", [0, 1]),
    ]
    found = read(write_json(tmp_path / "m.json", mallm_debate("Which?", "B", memory)))
    assert (found.run.agents, found.run.rule, column(found.run.seats, "role")) == (
        1,
        "majority",
        ["debater", "judge"],
    )
    assert column(found.turns, "agent", "ballot") == [(0, True), (1, False), (0, True)]
    assert saw(found.turns[2]) == [(0, 1), (1, 1)]


def test_mallm_ablation_and_baseline_are_solo_runs(tmp_path):
    alone = {"personas": None, "paradigm": None}
    ablation = [
        mallm_debate(
            question,
            "B",
            [{"message_id": at, "turn": at, "message": "Hm.", "solution": x} for at, x in enumerate(xs)],
        )
        | alone
        for question, xs in {"Which one?": "ACB", "And which?": "C"}.items()
    ]
    found = read(write_json(tmp_path / "out-ablation.json", ablation))
    assert (found.run.protocol, found.run.agents, column(found.endings, "round")) == ("solo", 1, [3, 1])
    assert column(found.turns, "round", "answer", "unaided") == [
        (1, "A", False),
        (2, "C", False),
        (3, "B", True),
        (1, "C", True),
    ]
    baseline = [
        mallm_debate(question, "B", None) | alone | {"finalAnswer": answer}
        for question, answer in {"Which one?": "B) Blue", "And which?": None}.items()
    ]
    found = read(write_json(tmp_path / "baseline.json", baseline))
    assert (found.run.protocol, column(found.turns, "correct")) == ("solo", [True, False])


def call(model, tokens, **more):
    usage = {"input_tokens": tokens, "output_tokens": 1, "input_tokens_cache_read": 10}
    output = {"model": model.partition("/")[2], "usage": usage, "time": 0.5}
    return {"event": "model", "model": model, "config": {"temperature": 0.3}, "output": output} | more


@pytest.mark.parametrize(
    "scoring",
    [
        [
            {"event": "span_begin", "type": "scorers", "id": "s"},
            call("judge/big", 999),
            {"event": "span_end", "id": "s"},
        ],
        [{"event": "step", "type": "scorer", "action": "begin"}, call("judge/big", 999)],
    ],
)
def test_inspect_model_and_cost_come_from_the_solvers_calls(tmp_path, scoring):
    events = [call("other/small", 0, error="429"), *[call("other/small", 90)] * 9, *scoring]
    sample = inspect_sample(1, "4", usage={"input_tokens": 90, "output_tokens": 1}, events=events)
    found = read(write_eval(tmp_path / "l.eval", [sample]))
    assert column(found.turns, "model", "temperature", "prompt_tokens", "completion_tokens", "seconds") == [
        ("other/small", 0.3, 900, 9, 4.5)
    ]
    assert found.run.seats[0].model == "other/small"


def test_inspect_invalidated_and_failed_samples_are_left_out(tmp_path):
    scored = {"scores": {"match": {"value": "I", "answer": ""}}}
    samples = [
        inspect_sample(1, "4", usage={"input_tokens": -1, "output_tokens": 2**64}),
        inspect_sample(2, "5", invalidation={"author": "someone"}, **scored),
        inspect_sample(3, "5", error={"message": "boom"}, **scored),
    ]
    found = read(write_eval(tmp_path / "l.eval", samples))
    assert column(found.turns, "problem", "prompt_tokens", "completion_tokens") == [("1", None, None)]
    assert "1 sample that the log marks as invalidated" in found.notes


def test_debate_or_vote_scores_and_missing_answers(tmp_path):
    score = "\n\nUncertainty score (Average Negative Log Likelihood) for this response: 0.5000"
    rounds = {
        "0": vote_round(["It is 12" + score] * 4, [12.0, "", 12.0, 12.0], 12.0),
        "1": vote_round(["No idea"] * 4, [3.0], 12.0),
    }
    found = read(write_jsonl(tmp_path / "x_SPARSE.jsonl", [rounds]))
    assert column(found.turns[:1], "round", "completion", "answer", "confidence") == [
        (1, "It is 12", "12", math.exp(-0.5))
    ]
    assert column(found.parses, "answer") == ["12", None, "12", "12"] and "1 round" in found.notes
    assert saw(found.turns[4]) == [(0, 1), (1, 1), (3, 1)]
    assert (found.run.task, found.run.seats[0].model, found.run.seats[0].persona) == (
        "colours",
        "small",
        None,
    )


def test_biographies_take_their_references(mad, store, tmp_path):
    talks = [[message("user", "Give a biography."), message("assistant", "- Born in 1815")]]
    texts = write_json(tmp_path / "article.json", {"Ada (writer)": "- Born in London"})
    result = mad(
        "import", write_json(tmp_path / "d.json", {"Ada ": talks, "Bo": talks}), "--reference", texts
    )
    assert "no text for 1 problem" in result.err
    assert column(Handle(store.path).events("problems", ["d"]), "reference") == ["- Born in London", None]


def test_lm_eval_a_list_of_accepted_answers_is_not_one_text(tmp_path):
    line = harness_line("none", "Lutetia", 1.0, target=str(["Paris", "Lutetia"]), resps=[["Answer: Paris"]])
    found = read(write_jsonl(tmp_path / "s.jsonl", [line]))
    assert column(found.problems, "gold", "meta") == [("paris", {"targets": '["Paris","Lutetia"]'})]
    assert column(found.turns, "correct") == column(found.parses, "correct") == [True]
    assert found.problems[0].also == ("Lutetia",)


def test_lm_eval_sampling_is_what_the_harness_made_of_it(tmp_path):
    settings = {"do_sample": False, "temperature": 0.7, "max_new_tokens": 64, "max_tokens": 9}
    line = harness_line("none", "4", 1.0, arguments={"gen_args_0": {"arg_0": "How many?", "arg_1": settings}})
    found = read(write_jsonl(tmp_path / "s.jsonl", [line]))
    assert column(found.run.seats, "temperature", "max_tokens") == [(0.0, 64)]


def test_inspect_verdicts_in_words_and_without_an_answer(tmp_path):
    scores = [{"value": "Yes", "answer": "5"}, {"value": False, "answer": "4"}, {"value": "C"}]
    samples = [inspect_sample(id, "4", scores={"judge": score}) for id, score in enumerate(scores)]
    found = read(write_eval(tmp_path / "l.eval", samples))
    assert column(found.parses, "correct") == [True, False, True]
    assert column(found.parses, "answer") == ["5", "4", "4"] and found.parser == "source"


def test_mallm_collective_refinement_sees_the_last_round(tmp_path):
    logged = {"agent_memory": None, "current_draft": ""}
    memory = [
        mallm_message(id, id // 2 + 1, "xy"[id % 2], "Blue.", "B", [0, 1] * (id // 2), additional_args=logged)
        for id in range(4)
    ]
    found = read(
        write_json(tmp_path / "m.json", mallm_debate("Which?", "B", memory, "collective_refinement"))
    )
    assert list(map(saw, found.turns)) == [[], [], [(0, 1), (1, 1)], [(0, 1), (1, 1)]]
    assert (found.run.protocol, column(found.turns, "unaided")) == ("debate", [True, True, False, False])


def test_debate_or_vote_scores_a_centralised_debate_by_its_hub(tmp_path):
    rounds = dict.fromkeys("01", vote_round(["It is 12"] * 3, [12.0], 12.0))
    found = read(write_jsonl(tmp_path / "x_CENTRAL.jsonl", [rounds]))
    assert list(map(saw, found.turns[3:])) == [[(0, 1), (1, 1), (2, 1)], [(0, 1), (1, 1)], [(0, 1), (2, 1)]]
    assert "seat 0's alone" in found.notes
