"""Other people's tables, with --column."""

import shlex

import pandas as pd
import pytest

from mad_store.schemas.errors import MadError
from tests.generators.importers.formats import write_csv, write_json, write_jsonl
from tests.generators.importers.found import column, read

SAMPLES = [
    {"idx": 7, "query": "What is 1 + 1?", "gt": 2, "level": 1, "config": {"temperature": 0.7}}
    | {"response": ["Answer: 2", "Answer: 3"], "rm": [[0.5], [0.5]], "score": [True, False]},
    {"idx": 9, "query": "What is 2 + 2?", "gt": 4, "level": 2, "config": {"temperature": 0.7}}
    | {"response": ["Answer: 5", "Answer: 4"], "rm": [[-1.0], [-1.0]], "score": [False, True]},
]
COLUMNS = {"completion": "response", "question": "query", "gold": "gt", "reward": "rm", "correct": "score"}


def write_parquet(path, rows):
    pd.DataFrame(rows).to_parquet(path)
    return path


def write_frame(path, rows):
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("write", [write_jsonl, write_json, write_csv, write_frame, write_parquet])
def test_completions_become_seats_and_lists_beside_them_labels(tmp_path, write):
    found = read(write(tmp_path / "samples", SAMPLES), columns=COLUMNS | {"idx": ""})
    assert column(found.turns, "problem", "agent", "round", "answer", "correct") == [
        ("0", 0, 1, "2", True),
        ("0", 1, 1, "3", False),
        ("1", 0, 1, "5", False),
        ("1", 1, 1, "4", True),
    ]
    assert column(found.labels, "name", "number") == [("reward", 0.5)] * 2 + [("reward", -1)] * 2
    assert column(found.parses, "correct") == [True, False, False, True]
    assert (found.run.protocol, column(found.problems, "meta")) == (
        "sample",
        [{"level": "1"}, {"level": "2"}],
    )


def test_the_error_for_an_unknown_layout_is_the_command(mad, tmp_path):
    result = mad("import", write_jsonl(tmp_path / "my samples.jsonl", SAMPLES))
    (command,) = (line for line in result.err.splitlines() if line.startswith("  mad import"))
    assert result.code == 2 and mad(*shlex.split(command)[1:]).code == 0
    rows = mad(
        "sql",
        "select problem, temperature, correct from turns where agent = 0 order by 1",
        "--format",
        "json",
    ).rows
    assert [tuple(row.values()) for row in rows] == [("7", 0.7, True), ("9", 0.7, False)]


def test_rows_of_one_problem_are_its_seats(tmp_path):
    rows = [{"task_id": id, "text": text} for id, text in ("ax", "by", "az", "bw")]
    found = read(write_csv(tmp_path / "t.csv", rows), columns={"Problem": "Task ID", "completion": "text"})
    assert column(found.turns, "problem", "agent", "completion") == [
        ("a", 0, "x"),
        ("a", 1, "z"),
        ("b", 0, "y"),
        ("b", 1, "w"),
    ]


def test_an_agents_list_is_its_rounds(tmp_path):
    rows = [{"problem": "p", "agent": name, "completion": ["first", "second"]} for name in "ab"]
    found = read(write_jsonl(tmp_path / "t.jsonl", rows))
    assert column(found.turns, "round", "completion") == [(1, "first")] * 2 + [(2, "second")] * 2


def test_a_list_of_objects_may_hold_samples_or_problems(tmp_path):
    items = [
        {"q": "One?", "text": "Answer: A", "gold": ["A"], "n": 1},
        {"q": "Two?", "text": "Answer: A", "gold": ["B"], "n": 2},
    ]
    path = write_json(tmp_path / "t.json", {"model": "m", "items": items})
    found = read(path, columns={"completion": "items.text", "question": "items.q", "gold": "items.gold"})
    assert column(found.turns, "problem", "agent", "model", "correct") == [
        ("0", 0, "m", True),
        ("1", 0, "m", False),
    ]
    found = read(
        path, columns={"completion": "items.text", "reward": "items.n", "items.q": "", "items.gold": ""}
    )
    assert column(found.labels, "name", "problem", "agent", "number") == [
        ("reward", "0", 0, 1),
        ("reward", "0", 1, 2),
    ]


def test_as_many_options_as_samples_stay_options(tmp_path):
    rows = [{"completion": ["Answer: A", "Answer: B"], "choices": ["red", "blue"], "gold": "blue"}]
    assert column(read(write_jsonl(tmp_path / "t.jsonl", rows)).turns, "correct") == [False, True]


@pytest.mark.parametrize(
    ("change", "columns", "cause"),
    [
        ({}, {"completion": "responce"}, r'no column "responce".*Near names: response'),
        ({"rm": [1.0]}, COLUMNS, 'row 2: column "reward" does not hold a value for each'),
        ({"answer": 4}, {"completion": "response"}, "--column gold=answer"),
        ({}, {"gold": "gt"}, "--column completion="),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, change, columns, cause):
    with pytest.raises(MadError, match=cause):
        read(write_jsonl(tmp_path / "t.jsonl", [SAMPLES[0], SAMPLES[1] | change]), columns=columns)


def test_one_stray_row_does_not_turn_lists_into_texts(tmp_path):
    with pytest.raises(MadError, match="row 2 has no list of completions"):
        read(write_csv(tmp_path / "t.csv", [{"response": "(text)"}, *SAMPLES]), columns=COLUMNS)


@pytest.mark.shared
@pytest.mark.parametrize(
    ("pattern", "shape", "right"),
    [
        ("qwen_math/*", (100, 8), None),
        ("esc/*", (500, 40), None),
        ("zeroeval/*", (1319, 1), None),
        ("zeroeval_math_l5/gpt-3*", (721, 1), None),
        ("cumulative_reasoning/*-cot-*", (500, 1), 244),
        ("cumulative_reasoning/*-cr-*", (500, 1), 271),
    ],
)
def test_real_files_import_with_the_command_that_is_suggested(data, pattern, shape, right):
    (path,) = (data / "completions").glob(pattern)
    with pytest.raises(MadError) as refusal:
        read(path)
    flags = shlex.split(str(refusal.value).splitlines()[-1])[4::2]
    found = read(path, columns=dict(flag.split("=") for flag in flags))
    assert (len(found.problems), found.run.agents) == shape and len(found.turns) == shape[0] * shape[1]
    assert all(problem.gold and problem.question for problem in found.problems)
    assert right in (None, sum(column(found.parses, "correct")))
