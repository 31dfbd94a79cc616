import pytest
from hypothesis import given
from hypothesis import strategies as st

from mad_store.display.word_changes import changed_words
from tests.debates import record, widest
from tests.scripted import script

SUM = "First add the apples.\nThen take away the {} that were eaten.\nAnswer: {}"


@pytest.fixture
def runs(store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    a = {"f1": [[2, 2, 1], [2, 2, 1]], "f2": [[2] * 3] * 2, "b": [[1, 1, 1], [SUM.format("two", 1), 1, 1]]}
    b = {
        "f1": [[1] * 3] * 2,
        "f2": [[1] * 3] * 2,
        "b": [[1, 1, 1], [SUM.format("five", 3), 3, "I really cannot tell what the sum comes to here."]],
    }
    record(store, "a", a | {"same": [[2, 2, 1], [1, 2, 3]], "extra": [[1] * 3] * 2}, context=4096)
    record(store, "b", b | {"same": [[2, 2, 1], [1, 2, 3]]}, context=8192, tokens=20)


def test_json_is_one_row(mad, runs):
    [row] = mad("diff", "a", "b", "--format", "json").rows
    expected = {"paired": 4, "only_a": 1, "only_b": 0, "accuracy_a": 0.5, "accuracy_b": 0.75, "delta": 0.25}
    expected |= {"fixed": 2, "broken": 1, "p": 1.0}
    assert {name: row[name] for name in expected} == expected
    assert row["ci_low"] < 0.25 < row["ci_high"]
    [one] = mad("diff", "a", "b", "--problem", "b", "--format", "json").rows
    assert one.items() >= row.items()
    assert [turn["answer"] for turn in one["turns_b"]] == ["1", "1", "1", "3", "3", None]


def test_by_problem_lists_the_pairs(mad, runs):
    rows = mad("diff", "a", "b", "--by-problem", "--format", "json").rows
    assert [(row["problem_a"], row["change"]) for row in rows] == [
        ("f1", "fixed"),
        ("f2", "fixed"),
        ("b", "broken"),
        ("same", None),
    ]


def test_the_screen_reads_settings_result_problems(mad, runs):
    out = mad("diff", "a", "b").out
    assert widest(out) <= 80
    out = " ".join(out.split())
    story = [
        "context 4096 → 8192",
        f"A {'■' * 25}{'·' * 25} 50.0%",
        "75.0% B − A = +25.0 points",
        "1 only in A",
        "completion tokens 240 480 ×2.00",
        "2 fixed",
        "+ problem f1 · gold 1 · vote 2 ✗ → 1 ✓",
        "round 2 2 ✗ 2 ✗ 1 ✓ │ round 2 1 ✓ 1 ✓ 1 ✓",
        "1 broken",
        "- problem b · gold 1 · vote 1 ✓ → 3 ✗",
    ]
    places = [out.index(text) for text in story]
    assert places == sorted(places)
    assert "1 more (--limit draws them): f2" in mad("diff", "a", "b", "--limit", 1).out


def test_one_run_under_two_rules_or_rounds(mad, runs):
    out = mad("diff", "a", "a", "--rule-b", "majority").out
    assert "rule  plurality  →  majority" in out
    assert "- problem same · gold 1 · vote 1 ✓ tie → –" in out
    assert "A and B" in out
    assert mad("diff", "a", "a", "--round-a", 1, "--format", "json").rows[0]["fixed"] == 1


def test_a_grid_ends_at_the_round_that_was_voted(mad, runs):
    out = " ".join(mad("diff", "a", "a", "--round-a", 1).out.split())
    assert "round 1 → last" in out
    assert "round 1 2 ✗ 2 ✗ 1 ✓ │ round 1 2 ✗ 2 ✗ 1 ✓ │ round 2 1 ✓↑ 2 ✗ 3 ✗↓" in out


def test_a_control_fits_beside_its_debate_in_80_columns(mad, store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    cut = {"completion": "So", "finish_reason": "length"}
    record(store, "control", {"p": [[200] * 7 + [cut]]}, protocol="sample", tokens=None)
    record(store, "debate", {"p": [[1, 1, 200]] * 3}, tokens=None)
    out = mad("diff", "control", "debate").out
    assert widest(out) <= 80
    out = " ".join(out.split())
    assert "seats 3–5 200 ✗ 200 ✗ 200 ✗ │ round 2 1 ✓ 1 ✓ 200 ✗ seats 6–7 200 ✗ –† │ round 3" in out
    assert "† truncated" in out
    assert "Unknown: prompt tokens, completion tokens" in out


def test_one_run_under_two_parsers(mad, tmp_path):
    (file := tmp_path / "t.csv").write_text(
        "problem,agent,round,completion,gold,answer\np,0,1,Answer: 1,1,7\n"
    )
    assert mad("import", file).code == 0
    assert "vote 7 ✗ → 1 ✓" in mad("diff", "t", "t", "--parser-a", "source").out
    assert "answer 7 ✗ │ answer 1 ✓" in " ".join(
        mad("diff", "t", "t", "--parser-a", "source", "--problem", "p").out.split()
    )


def test_transcripts_mark_where_they_part_and_the_changed_words(mad, runs):
    out = mad("diff", "a", "b", "--problem", "b").out
    assert widest(out) <= 80
    assert "A and B share 3 turns; --full shows all" in out
    assert "round 1 · seat" not in out
    assert mad("diff", "a", "b", "--problem", "b", "--full").out.count("the same in A and B") == 3
    assert out.count("part here") == out.count("round 2 · seat 0 · ▶ A and B part here") == 1
    lines = out.splitlines()
    [place] = [n for n, line in enumerate(lines) if "the two" in line]
    marked = "".join(
        letter for letter, mark in zip(lines[place], lines[place + 1], strict=False) if mark in "+-"
    )
    assert marked == "twofive"
    assert "The transcripts are the same." in mad("diff", "a", "b", "--problem", "same").out


def test_transcripts_of_other_shapes_and_without_gold(mad, store):
    for run, agents in (("one", 1), ("two", 2)):
        with store.record(run, models=["m"] * agents) as recorder:
            recorder.problem(f"id-{run}", question="Who was Ada?", reference="A mathematician.")
            for agent in range(agents):
                recorder.turn(f"id-{run}", agent, 1, f"Essay {agent}")
    out = mad("diff", "one", "two", "--problem", "id-one").out
    assert "A has no such turn" in out
    assert "Essay 1" in out
    [row] = mad("diff", "one", "two", "--problem", "id-one", "--format", "json").rows
    assert len(row["turns_b"]) == 2


@pytest.mark.parametrize("format", ["csv", "markdown", "latex"])
def test_other_formats(mad, runs, format):
    assert ("0.75" if format == "csv" else "75.0") in mad("diff", "a", "b", "--format", format).out
    assert "cannot tell" in mad("diff", "a", "b", "--problem", "b", "--format", format).out


def test_a_problem_that_one_run_lacks_is_refused(mad, runs):
    result = mad("diff", "a", "b", "--problem", "extra")
    assert result.code == 2
    assert "--by-problem" in result.err


texts = st.lists(st.sampled_from(["a ", "b ", "c", "\n", "  "]), max_size=12).map("".join)


@given(texts, texts)
def test_changed_words_lose_no_text(a, b):
    a, b = (f"{'the same ' * 20}\n{text}\nend" for text in (a, b))
    blocks = changed_words(a, b)
    assert ["\n".join("".join(text for text, _ in block[side]) for block in blocks) for side in (0, 1)] == [
        a,
        b,
    ]


def test_unlike_texts_are_not_marked():
    assert changed_words("one two three four", "five six seven four") is None


def test_an_interval_without_width_is_not_printed(mad, runs):
    assert "0.0 points · no interval: none changed" in mad("diff", "a", "a").out
    assert "| 0.0 | – | – | 1.0000 |" in mad("diff", "a", "a", "--format", "markdown").out


def test_runs_recorded_under_two_versions_of_the_parser_say_so(store, mad, monkeypatch):
    for run, version in (("old", "mad-1"), ("new", "mad-2")):
        monkeypatch.setattr("mad_store.generators.answers.PARSER", version)
        record(store, run, {"p": [[1]]})
    assert "parser mad-1 → mad-2" in " ".join(mad("diff", "old", "new").out.split())


def test_a_fork_is_marked_and_opens_where_it_parts_from_its_control(mad, store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    script(monkeypatch, lambda _, request: "Answer: 5")
    store.run(models="m", task="arithmetic", limit=1, agents=2, rounds=2, name="d")
    store.fork("d", name="f", edit=lambda turn: "Answer: 7" if (turn.agent, turn.round) == (1, 1) else None)
    assert [row["forked"] for row in mad("show", "f", "--format", "json").rows] == [
        "copied",
        "edited",
        "new",
        "new",
    ]
    assert {row["forked"] for row in mad("show", "d", "--format", "json").rows} == {None}
    out = " ".join(mad("show", "f").out.split())
    assert "round 1 5 ✗= 7 ✗✎ 5 ✗ tie round 2 5 ✗+ 5 ✗~+" in out
    assert [out.count(words) for words in ("· copied from d", "· edited", "· new in this fork")] == [1, 1, 2]
    out = mad("diff", "f-control", "f", "--problem", "0", "--prompts").out
    assert "share 1 turn" in out
    assert "round 1 · seat 1 · ▶ A and B part here" in out
    assert "> user:" in out
    assert "complete d control" in " ".join(mad("runs").out.split())
