import re

import pytest

from mad_store.db.handle import Handle, fetch_all
from mad_store.generators.answers import PARSER
from mad_store.schemas.errors import MadError

# Gold 5. The built-in parser reads each last number, and `first` each first one.
TEXTS = {"p1": ["1 then 5", "2 then 5", "5"], "p2": ["5 then 3", "4 then 3", "none"], "p3": ["5", "5", "5"]}
FIRST = 'import re\ndef first(text):\n    found = re.search(r"\\d+", text)\n    return found and found[0]\n'


def first(text):
    found = re.search(r"\d+", text)
    return found and int(found[0])


def record(store, run, *, seats=3):
    with store.record(run, protocol="sample", models=["m"] * 3, rounds=1) as recorder:
        for problem, texts in TEXTS.items():
            recorder.problem(problem, question=problem, gold="5")
            for agent, text in enumerate(texts[:seats]):
                recorder.turn(problem, agent, 1, text)


@pytest.fixture(autouse=True)
def run(store):
    record(store, "a")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(FIRST)
    return tmp_path / "mine.py"


def answers(store, run="a", parser=None):
    turns = store.scope(run, parser=parser).turns.order_by("problem", "agent")
    return "".join(row["answer"] or "-" for row in fetch_all(turns))


BUILT_IN, BY_FIRST = "55533-555", "12554-555"


def test_a_new_reading_is_in_force_and_the_old_one_reachable(mad, store, file):
    [row] = mad("reparse", "--function", f"{file}:first", "--name", "first", "--format", "json").rows
    assert row == {
        "run": "a",
        "parser_before": PARSER,
        "parser": "first",
        "turns": 9,
        "changed": 4,
        "fixed": 1,
        "broken": 2,
        "unparsed_before": 1,
        "unparsed": 1,
        "accuracy_before": 2 / 3,
        "accuracy": 2 / 3,
        "delta": 0,
    }
    assert (answers(store), answers(store, parser=PARSER)) == (BY_FIRST, BUILT_IN)
    votes = mad("vote", "--by-problem", "--format", "json").rows
    assert [vote["answer"] for vote in votes] == ["1", "5", "5"]


def test_a_dry_run_shows_the_vote_and_the_answers_and_stores_nothing(mad, store, file):
    [row] = fetch_all(store.reparse(function=lambda text: 5, dry_run=True))
    assert (row["accuracy_before"], row["accuracy"], row["delta"]) == pytest.approx((2 / 3, 1, 1 / 3))
    rows = mad("reparse", "--function", f"{file}:first", "--dry-run", "--by-turn", "--format", "json").rows
    assert [(row["problem"], row["agent"], row["before"], row["after"]) for row in rows] == [
        ("p1", 0, "5", "1"),
        ("p1", 1, "5", "2"),
        ("p2", 0, "3", "5"),
        ("p2", 1, "3", "4"),
    ]
    assert (answers(store), Handle(store.path).counts("parses").get("a", 0)) == (BUILT_IN, 0)


def test_repeating_and_switching_add_no_reading(store):
    store.reparse()
    for _ in range(2):
        store.reparse(function=first, name="first")
    store.reparse(parser=PARSER)
    assert answers(store) == BUILT_IN
    store.reparse(parser="first")
    assert answers(store) == BY_FIRST
    store.reparse()
    assert (answers(store), Handle(store.path).counts("parses")["a"]) == (BUILT_IN, 9)


def test_an_edited_file_gets_a_new_name(store, file):
    [old] = fetch_all(store.reparse(function=f"{file}:first"))
    file.write_text(FIRST.replace("found[0]", "7"))
    [new] = fetch_all(store.reparse(function=f"{file}:first"))
    assert answers(store, parser=old["parser"]) == BY_FIRST
    assert answers(store, parser=new["parser"]) == answers(store) == "77777-777"


def test_one_name_never_means_two_functions_even_across_runs(store):
    def always(answer):
        return lambda text: answer

    record(store, "b")
    names = [
        fetch_all(store.reparse(run, function=always(n)))[0]["parser"] for run, n in (("a", 1), ("b", 2))
    ]
    assert names[0] != names[1]
    store.reparse("a", function=first, name="mine")
    with pytest.raises(MadError, match="with other answers"):
        store.reparse("b", function=always(3), name="mine")
    assert answers(store, "b") == "2" * 9


def test_a_run_that_may_grow_is_left_out(mad, store, file):
    record(store, "growing", seats=2)
    result = mad("reparse", "--function", f"{file}:first", "--format", "json")
    assert [row["run"] for row in result.rows] == ["a"]
    assert "growing" in result.err
    assert mad("reparse", "growing").code == 2


def test_a_function_gets_what_it_asks_for_by_name(store):
    with store.record("c", protocol="sample", models=["m"], rounds=1) as recorder:
        recorder.problem("p", question="Sky?", choices=["red", "blue"], gold="B")
        recorder.turn("p", 0, 1, "<think>a</think>b", finish_reason="length")
    calls = []

    def read(completion, visible, choices, question, kind, cut_off):
        calls.append((completion, visible, choices, question, kind, cut_off))
        return "blue"

    store.reparse("c", function=read)
    assert calls == [("<think>a</think>b", "b", ("red", "blue"), "Sky?", "choice", True)]
    assert answers(store, "c") == "B"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"function": lambda text: int(text)}, 'run "a", problem "p1", agent 0, round 1: ValueError'),
        ({"function": lambda text: [text]}, "returned a list"),
        ({"function": lambda text, gold: gold}, "must be among: visible"),
        ({"function": first, "name": "source"}, "taken"),
        ({"function": first, "parser": PARSER}, "takes no --function"),
        ({"parser": "other"}, f"which has: {PARSER}"),
    ],
)
def test_bad_input_changes_nothing(options, cause, store):
    with pytest.raises(MadError, match=cause):
        store.reparse(**options)
    assert answers(store) == BUILT_IN


@pytest.mark.shared
def test_the_built_in_parser_keeps_imported_endorsements(mad, data):
    file = next((data / "debates" / "mallm_demo").glob("*relay*"))
    assert mad("import", file, "--name", "mallm").code == 0
    [row] = mad("reparse", "mallm", "--format", "json").rows
    assert (row["turns"], row["changed"]) == (21, 0)


def test_a_run_resumed_under_a_newer_parser_is_promised_no_old_reading(mad, store, monkeypatch):
    assert f"--parser {PARSER} gives the old one" in mad("reparse", "--name", "again").err
    for parser, problem in (("mad-0", "p1"), (PARSER, "p2")):
        monkeypatch.setattr("mad_store.generators.answers.PARSER", parser)
        with store.record("resumed", protocol="sample", models=["m"], rounds=1) as recorder:
            recorder.problem(problem, question=problem, gold="5")
            recorder.turn(problem, 0, 1, "5")
    assert f"in force, in place of mad-0+{PARSER}." in mad("reparse", "resumed").err
    assert answers(store, "resumed", PARSER) == "55"
    assert "in force already" in mad("reparse", "resumed").err
