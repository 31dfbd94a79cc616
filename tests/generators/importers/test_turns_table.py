import random
import re

import pytest

from mad_store.schemas.errors import MadError
from tests.generators.importers.formats import write_csv, write_jsonl
from tests.generators.importers.found import column, read, replay, saw


def grid(problems=("p",), agents=(0, 1), rounds=(1, 2), **more):
    return [
        {"problem": problem, "agent": agent, "round": round, "completion": f"{agent} says: Answer: {round}"}
        | more
        for problem in problems
        for agent in agents
        for round in rounds
    ]


@pytest.fixture(params=[write_jsonl, write_csv], ids=["jsonl", "csv"])
def table(request, tmp_path):
    path = tmp_path / f"t.{request.param.__name__[6:]}"
    return lambda rows, **told: read(request.param(path, rows), **told)


def test_the_order_of_rows_does_not_matter(table):
    rows = grid(["q10", "007", "q2", "7"], ["b", "a"], gold="2", run="y") + grid(run="x", arm="solo")
    found = table(rows)
    assert column(found.problems, "run", "problem") == [
        ("x", "p"),
        *(("y", id) for id in ("007", "7", "q2", "q10")),
    ]
    for seed in range(3):
        assert table(random.Random(seed).sample(rows, len(rows))).events == found.events


@pytest.mark.parametrize(
    ("agents", "seats", "order"),
    [
        ([10, 2, 1], None, "1 2 10"),
        (["cy", "al", "bo"], None, "al bo cy"),
        (["cy", "al", "bo"], [1, 3, 2], "cy bo al"),
    ],
)
def test_seats(table, agents, seats, order):
    rows = grid(agents=agents, rounds=[1])
    rows = [row | {"seat": seat} for row, seat in zip(rows, seats, strict=True)] if seats else rows
    assert [(turn.agent, turn.completion.split()[0]) for turn in table(rows).turns] == list(
        enumerate(order.split())
    )


def test_rounds_from_zero_are_shifted_run_by_run(table):
    found = table(grid(agents=[0], rounds=[0, 1], run="a") + grid(agents=[0], rounds=[1, 2], run="b"))
    assert column(found.turns, "round", "answer") == [(1, "0"), (2, "1"), (1, "1"), (2, "2")]


@pytest.mark.parametrize(
    ("agents", "rounds", "protocol"),
    [([0], [1, 2], "solo"), ([0, 1], [0], "sample"), ([0, 1], [1, 2], "debate")],
)
def test_the_protocol_is_inferred_and_named(table, agents, rounds, protocol):
    found = table(grid(agents=agents, rounds=rounds))
    assert found.run.protocol == protocol and f"took {protocol}" in found.notes


def test_a_column_beats_a_flag(table):
    found = table(
        grid(run="r", protocol="Sequential", model="m"), name="n", protocol="debate", models=("other",)
    )
    assert (found.run.run, found.run.protocol, found.run.seats[0].model) == ("r", "sequential", "m")
    assert all(flag in found.notes for flag in ("--name", "--protocol", "--model"))
    assert column(found.turns, "unaided") == [True, False, False, False]


def test_other_columns(table):
    rows = grid(["p", "q"], arm="debate", k=3.0, seed=7, team="red")
    found = table([row | {"topic": row["problem"] * 2, "latency": place} for place, row in enumerate(rows)])
    assert (found.tags, found.run.seed) == ({"arm": "debate", "k": "3"}, 7)
    assert column(found.problems, "meta") == [{"team": "red", "topic": "pp"}, {"team": "red", "topic": "qq"}]
    assert column(found.labels, "name", "number")[:2] == [("latency", 0), ("latency", 2)]
    assert '"team" is kept in' in found.notes


def test_the_sources_answer_is_kept_beside_ours(table):
    rows = [
        row | {"answer": answer}
        for row, answer in zip(grid(rounds=[1], gold="1,250"), ["1250.0", None], strict=True)
    ]
    found = table(rows)
    assert column(found.turns, "answer", "correct") == [("1", False)] * 2
    assert column(found.parses, "parser", "answer", "correct") == [
        ("source", "1250", True),
        ("source", None, False),
    ]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, (None, None, "5")),
        ({"finish_reason": "length"}, (None, True, None)),
        ({"finish_reason": "MAX_TOKENS", "overflow": False}, (False, True, None)),
        ({"finish_reason": "length", "overflow": True}, (True, False, None)),
        ({"finish_reason": "repetition"}, (False, True, None)),
        ({"finish_reason": "content_filter"}, (False, True, None)),
    ],
)
def test_overflow_and_truncation(table, facts, expected):
    (turn,) = table(grid(agents=[0], rounds=[1], completion="So we have 5", gold=5, **facts)).turns
    assert (turn.overflow, turn.truncated, turn.answer) == expected


def test_ragged_problems_and_missing_seats(table):
    found = table(grid(["p"])[1:] + grid(["q"], rounds=[1]))
    assert found.run.irregular and column(found.endings, "problem", "round") == [("p", 2), ("q", 1)]
    assert found.run.rounds == 2 and "lacks a turn in 1 problem" in found.notes


def test_a_problems_facts_may_be_on_one_row(table):
    rows = grid()
    rows[2] |= {"question": "Why?", "gold": "2"}
    rows[3] |= {"gold": "2.0"}
    assert column(table(rows).problems, "question", "gold", "kind") == [("Why?", "2", "number")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"round": 1}, r"second turn for agent b, round 1 \(the first is in row \d\)"),
        ({"gold": "A"}, r'gold "A", but "B" in row \d'),
        ({"question": "Other?"}, 'question "Other'),
        ({"task": "other"}, 'task "other", but "t"'),
        ({"seat": 0}, 'agent "b" has seat "0", but "1"'),
        ({"round": 1.5}, "not a whole number"),
        ({"round": 10**9}, "past the limit"),
        ({"agent": None}, '"agent" is missing'),
        ({"overflow": "maybe"}, "neither true nor false"),
        ({"choices": "red, blue"}, "not a list"),
        ({"prompt_tokens": "1.000"}, "may separate thousands"),
        ({"gold": "Z"}, "not exactly one of the options"),
        ({"correct": "0.5"}, "neither true nor false"),
        ({"saw": "everyone"}, r"list of \[agent, round\]"),
        ({"saw": [["b", 2]]}, "no earlier turn"),
        ({"saw": [["c", 1]]}, "no earlier turn"),
        ({"completion_tokens": "many"}, "not a whole number"),
        ({"run": None}, '"run" is blank'),
    ],
)
def test_a_conflict_names_the_file_the_row_and_the_cause(table, change, cause):
    rows = grid(agents="ab", run="r", task="t", question="Why?", choices=["x", "y"], gold="B")
    rows = [row | {"seat": "ab".index(row["agent"])} for row in rows]
    rows[3] |= change
    with pytest.raises(MadError, match=cause) as refusal:
        table(rows)
    assert re.search(r"t\.jsonl, row 4:|t\.csv, row 5:", str(refusal.value))


CLEAN = (
    "problem,agent,round,completion,gold,choices,temperature,overflow,top_k\n"
    '7,0,1,"So,\nAnswer: 3.5",3.5,,0.7,false,0.5\nq,0,1,B,B,"[""x"", ""y""]",0.7,true,0.5\n'
)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("5\nq", "5\r\n\r\n,,,,\r\nq"),
        "Results, final\n\n" + CLEAN.replace("problem,agent", " Problem , AGENT").replace("top_k", "Top K"),
        CLEAN.replace("7,0,1,", "7.0,0.0,1.0,").replace("false", "NO").replace("true", "TRUE"),
        CLEAN.replace('""x"", ""y""', "'x', 'y'").replace("3.5,,", "3.5,NA,"),
        "sep=;\nproblem;agent;round;completion;gold;choices;temperature;overflow;top_k\n"
        '7;0;1;"So,\nAnswer: 3.5";3,5;;0,7;0;0,5\nq;0;1;B;B;"[""x"", ""y""]";0,7;1;0,5\n',
    ],
)
def test_as_people_save_it(tmp_path, text):
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "saved.csv").write_bytes(text.encode())
    clean = read(tmp_path / "clean.csv", name="t")
    assert column(clean.turns, "problem", "temperature", "overflow") == [("7", 0.7, False), ("q", 0.7, True)]
    assert read(tmp_path / "saved.csv", name="t").events == clean.events


def test_a_reference_makes_an_essay_unless_there_is_a_gold(table):
    found = table(grid(["p"], reference="Born.") + grid(["q"], reference="1 + 1", gold=2))
    assert column(found.problems, "kind", "reference", "meta") == [
        ("essay", "Born.", {}),
        ("number", None, {"reference": "1 + 1"}),
    ]


def test_an_option_that_reads_like_a_blank_can_be_the_gold(table):
    found = table(grid(choices=["yes", "N/A"], gold="N/A", answer="N/A"))
    assert (found.problems[0].gold, found.parses[0].answer) == ("B", "B")


def test_options_pair_with_or_without_their_labels(table):
    labelled, bare = (
        table(grid(question="Which?", choices=choices, gold="y")).problems
        for choices in (["A)x", "B)y"], ["x", "y"])
    )
    assert labelled == bare


def test_a_negative_confidence_is_refused(table):
    with pytest.raises(MadError, match=r"row \d: .*confidence.* is negative"):
        table(grid(confidence=-0.3))


def test_among_semicolons_a_point_may_separate_thousands(tmp_path):
    def gold(cell):
        (path := tmp_path / "t.csv").write_text(f"problem;agent;round;completion;gold\nq;0;1;x;{cell}\n")
        return read(path).problems[0].gold

    golds = {"1.250.000": "1250000", "1.250,5": "1250.5", "1.2500": "1.25", "0.125": "0.125", "3,5": "3.5"}
    assert {cell: gold(cell) for cell in golds} == golds
    with pytest.raises(MadError, match=r"row 2.*may be 1250 or 1\.2500"):
        gold("1.250")


@pytest.mark.parametrize(
    "fault", [{"finish_reason": "abort"}, {"finish_reason": "ERROR"}, {"completion": "", "error": "503"}]
)
def test_a_turn_that_the_server_broke_off_is_missing(mad, tmp_path, fault):
    rows = grid("pq", gold=2)
    rows[7] |= fault
    assert "left out 1 turn" in mad("import", write_jsonl(tmp_path / "t.jsonl", rows)).err
    (run,), (vote,) = (mad(command, "--format", "json").rows for command in ("runs", "vote"))
    assert (run["turns"], run["status"], vote["problems"], vote["correct"]) == (7, "partial", 1, 1)


def test_a_retry_takes_the_place_of_a_failed_turn(table):
    found = table(grid(finish_reason="abort") + grid(finish_reason="stop") + grid(finish_reason="abort"))
    assert column(found.turns, "finish_reason") == ["stop"] * 4 and found.finished


def test_token_counts_that_cannot_be_true_are_null(table):
    rows = [
        row | {"completion_tokens": count}
        for row, count in zip(grid(rounds=[1], agents=range(4)), [-1, 2**64, 10.0, 0], strict=True)
    ]
    assert column(table(rows).turns, "completion_tokens") == [None, None, 10, 0]


def test_saw_is_the_tables_word_or_else_unknown(table):
    rows = grid(agents=["al", "bo", "cy"], rounds=[0, 1], protocol="my-ring")
    rows[1]["saw"], rows[2]["saw"], rows[4]["saw"] = [["al", 0], ["cy", 0]], [["al", 0]], []
    found = table(rows)
    assert list(map(saw, found.turns)) == [None, [(0, 1)], [], [(0, 1), (2, 1)], None, None]
    assert column(found.turns, "unaided") == [True, False, True, False, False, False]
    assert found.run.protocol == "my-ring"


@pytest.mark.parametrize("name", ["messages", "prompt"])
def test_saw_is_read_off_a_prompt(table, name):
    rows = grid(agents=[0, 1, 2])
    for row in rows:
        text = "Solve it." if row["round"] == 1 else f"A peer: {(row['agent'] + 1) % 3} says: Answer: 1"
        row[name] = text if name == "prompt" else [{"role": "user", "content": text}]
    found = table(rows)
    assert list(map(saw, found.turns)) == [[], [], [], [(1, 1)], [(2, 1)], [(0, 1)]]
    assert replay(found, found.turns[3]) == [{"role": "user", "content": "A peer: 1 says: Answer: 1"}]


def test_a_judge_sits_last_and_casts_no_ballot(table):
    found = table(grid(agents=["arbiter"], rounds=[2], role="Judge") + grid(agents=["con", "pro"]))
    assert (found.run.agents, found.run.rule, found.run.settings) == (
        2,
        "judge",
        {"agent_names": "con, pro, arbiter"},
    )
    assert column(found.turns, "agent", "role", "ballot")[2:] == [
        (0, "debater", True),
        (1, "debater", True),
        (2, "judge", False),
    ]
    assert "lacks a turn" not in found.notes


def test_a_seat_that_speaks_twice_votes_with_its_last_turn(table):
    rows = grid(agents=[0], rounds=[1], step=7, saw=[[0, 1, 3]]) + grid(rounds=[1], step=3)
    found = table(rows)
    assert column(found.turns, "agent", "step", "ballot") == [(0, 0, False), (0, 1, True), (1, 0, True)]
    assert (found.labels, saw(found.turns[1])) == ([], [(0, 1)])
    rows[1]["ballot"] = True
    assert column(table(rows).turns, "ballot") == [True, False, True]


def test_a_checkpoints_step_is_a_tag(table):
    assert table(grid(step=1000)).tags == {"step": "1000"}


def test_labels_are_numbers_or_text_under_names_that_sql_can_use(table):
    cells = {
        "rm/score": [0.5, None],
        "safe": [True, False],
        "tone": ["calm", "7"],
        "words": [1, 2],
        "id": ["007", "008"],
    }
    found = table(
        [row | {name: cell[row["agent"]] for name, cell in cells.items()} for row in grid(rounds=[1])]
    )
    assert sorted(column(found.labels, "name", "agent", "number", "text")) == [
        ("id", 0, None, "007"),
        ("id", 1, None, "008"),
        ("rm_score", 0, 0.5, None),
        ("safe", 0, 1, None),
        ("safe", 1, 0, None),
        ("source_words", 0, 1, None),
        ("source_words", 1, 2, None),
        ("tone", 0, None, "calm"),
        ("tone", 1, None, "7"),
    ]


def test_a_declared_kind_decides_what_is_equal(mad, tmp_path):
    (tmp_path / "kinds.py").write_text("def letters(text):\n    return ''.join(sorted(text))\n")
    path = write_jsonl(tmp_path / "t.jsonl", grid(completion="Answer: tops", gold="spot"))
    mad("import", path, "--name", "plain")
    mad("import", path, "--name", "anagram", "--kind", f"{tmp_path}/kinds.py:letters")
    rows = mad("vote", "--format", "json").rows
    assert {row["run"]: row["correct"] for row in rows} == {"anagram": 1, "plain": 0}
