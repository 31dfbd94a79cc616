"""What holds for every importer."""

import json
import pickle

import pytest

from mad_store.generators.importers import FORMATS
from mad_store.generators.recording.events import Problem, problem_key
from mad_store.schemas.errors import MadError
from tests.generators.importers import formats
from tests.generators.importers.formats import COLOURS, PROBLEMS, WRITERS, said
from tests.generators.importers.found import column, read


@pytest.fixture(params=WRITERS, ids=lambda writer: writer.__name__)
def writer(request):
    return request.param


@pytest.fixture
def log(writer, tmp_path):
    return writer(tmp_path)


def test_every_format_is_in_the_suite():
    assert set(WRITERS.values()) == set(FORMATS)


def test_the_format_is_told_by_content(writer, log):
    found = read(log.rename(log.with_name("other.txt")))
    assert (found.run.source, found.run.run) == (WRITERS[writer], "other")


def test_turns_answers_and_golds(log):
    found = read(log)
    assert (found.run.agents, found.run.rounds, found.finished) == (2, 1, True)
    assert column(found.problems, "kind", "gold") == [("choice", "B"), ("choice", "C")]
    expected = [
        (agent, 1, said(agent, answer), answer, answer == gold)
        for _, gold, answers in PROBLEMS
        for agent, answer in enumerate(answers)
    ]
    assert column(found.turns, "agent", "round", "completion", "answer", "correct") == expected
    if found.run.source != "du":
        assert column(found.parses, "parser", "answer", "correct") == [
            ("source", *turn[3:]) for turn in expected
        ]


def test_problems_pair_with_the_bare_question(log):
    found = read(log)
    if found.run.source == "debate-or-vote":
        assert column(found.problems, "question") == [None, None]
        return
    bare = [Problem(id="any", question=question, choices=tuple(COLOURS)) for question, *_ in PROBLEMS]
    assert column(found.problems, "question", "choices") == column(bare, "question", "choices")
    assert column(found.problems, "problem_key") == [problem_key(problem, None) for problem in bare]


def test_what_the_source_does_not_say_is_null(log):
    assert set(column(read(log).turns, "prompt_tokens", "completion_tokens", "confidence", "seconds")) == {
        (None,) * 4
    }


def test_flags(log):
    told = {"protocol": "debate", "task": "t", "models": ("a",), "personas": ("p", "q"), "tags": {"arm": "x"}}
    found = read(log, name="mine", **told)
    assert (found.run.run, found.run.protocol, found.run.task, found.tags) == (
        "mine",
        "debate",
        "t",
        {"arm": "x"},
    )
    assert column(found.run.seats, "model", "persona") == [("a", "p"), ("a", "q")]
    assert column(found.turns, "model", "persona") == [("a", "p"), ("a", "q")] * 2


def test_it_lands_once_and_votes(mad, log):
    assert [row["added"] for _ in range(2) for row in mad("import", log, "--format", "json").rows] == [
        True,
        False,
    ]
    (vote,) = mad("vote", "--rule", "plurality", "--format", "json").rows
    assert (vote["problems"], vote["correct"], vote["ties"]) == (2, 1, 1)
    assert mad("verify").code == 0


def test_a_file_cut_anywhere_is_refused_or_loses_only_whole_rows(log):
    whole, texts = log.read_bytes(), set(column(read(log).turns, "completion"))
    refused = 0
    for size in range(0, len(whole), 13):
        log.write_bytes(whole[:size])
        try:
            assert set(column(read(log).turns, "completion")) <= texts
        except MadError as error:
            assert log.name in str(error)
            refused += 1
    assert refused > len(whole) / 13 * 0.8


def test_another_format_named_by_mistake_is_refused(writer, log):
    for other in FORMATS.keys() - {WRITERS[writer]}:
        with pytest.raises(MadError, match=log.name):
            read(log, format=other)


def mutations(value):
    """The value with each of its parts replaced in turn by things of other types."""
    yield from (None, [], {}, -1, "x")
    for key in (
        value if isinstance(value, dict) else range(min(len(value), 2)) if isinstance(value, list) else ()
    ):
        for changed in mutations(value[key]):
            yield (
                {**value, key: changed}
                if isinstance(value, dict)
                else [*value[:key], changed, *value[key + 1 :]]
            )


@pytest.mark.parametrize(
    "writer", [each for each in WRITERS if not each.__name__.endswith(("csv", "quet", "t_eval"))]
)
def test_no_shape_of_json_gives_a_traceback(writer, log):
    value = json.loads(log.read_text().splitlines()[0] if log.suffix == ".jsonl" else log.read_text())
    for changed in mutations(value):
        log.write_text(json.dumps(changed))
        try:
            assert read(log, format=WRITERS[writer]).turns
        except MadError as error:
            assert log.name in str(error)


def test_a_pickle_is_refused(mad, store, tmp_path):
    (tmp_path / "debates.json").write_bytes(pickle.dumps({"q": [[], 1]}))
    result = mad("import", tmp_path / "debates.json")
    assert (result.code, "is a pickle" in result.err, store.path.exists()) == (2, True, False)


def test_a_folder_skips_what_is_no_log_and_tells_namesakes_apart(mad, tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        formats.turns_csv(tmp_path / name)
    formats.du(tmp_path / "a")
    (tmp_path / "notes.md").write_text('# Notes\nOne "quote, and more.\n')
    (tmp_path / "plot.png").write_bytes(b"\x89PNG\r\n\x1a\n\xff")
    (tmp_path / "config.json").write_text('{\n "seed": 1\n}')
    for added in (True, False):  # The second time, the folder holds the store too.
        result = mad("import", tmp_path, "--format", "json")
        assert [(row["run"], row["added"]) for row in result.rows] == [
            ("log.csv", added),
            ("log.json", added),
            ("log", added),
        ]
        assert result.err.count("Skipped") == 3
    assert [row["run"] for row in mad("import", *tmp_path.glob("?/*.csv"), "--format", "json").rows] in (
        ["a-log", "b-log"],
        ["b-log", "a-log"],
    )


def test_files_land_whole_or_not_at_all(mad, store, tmp_path):
    formats.du(tmp_path)
    formats.write_jsonl(tmp_path / "twice.jsonl", formats.table() * 2)
    result = mad("import", tmp_path)
    assert (result.code, store.path.exists()) == (2, False)
    assert "twice.jsonl, row 5" in result.err and "Nothing was imported." in result.err


def test_two_files_cannot_share_a_run(mad, tmp_path):
    result = mad("import", formats.du(tmp_path), formats.turns_csv(tmp_path), "--name", "one")
    assert result.code == 2 and 'log.csv would both be run "one"' in result.err


def test_the_same_name_with_other_content_is_refused(mad, tmp_path):
    mad("import", formats.turns_jsonl(tmp_path))
    result = mad("import", formats.write_jsonl(tmp_path / "log.jsonl", formats.table()[:2]))
    assert result.code == 2 and mad("runs", "--format", "json").rows[0]["turns"] == 4
