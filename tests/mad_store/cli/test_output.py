import csv
import datetime
import io
import json
import re
import subprocess
import sys
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mad_store.display import cells, layout
from mad_store.display.output import emit
from tests.debates import ACTIVE, HOSTILE, record, widest

FORMATS = ["table", "json", "csv", "markdown", "latex"]


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*args, **options):
        emit(*args, **options)
        return capsys.readouterr().out

    return run


def test_json_is_one_exact_array(printed):
    row = {"rate": 1 / 3, "nan": float("nan"), "sum": Decimal(10**20), "day": datetime.date(2027, 1, 2)}
    row |= {"tags": {"arm": "solo"}, "blob": b"\xff", "text": HOSTILE}
    assert json.loads(printed([row], "json", percent=["rate"], columns=["rate"])) == [
        row | {"nan": None, "sum": 10**20, "day": "2027-01-02", "blob": "/w=="}
    ]
    assert json.loads(printed([], "json")) == []


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("count", "text"), [(25_000, ""), (100, "x" * 100_000)], ids=["many", "long"])
def test_rows_are_printed_before_the_last_is_fetched(format, count, text, capsys):
    seen = []

    def rows():
        yield from ({"n": f"row{n}", "text": text} for n in range(count))
        seen.append(capsys.readouterr().out)

    emit(rows(), format, columns=["n"])
    whole = seen[0] + capsys.readouterr().out
    assert "row0" in seen[0]
    assert re.findall(r"row(\d+)", whole) == [str(n) for n in range(count)]
    if format == "json":
        assert len(json.loads(whole)) == count


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "- a bullet"])
def test_csv_guards_formulas(printed, text):
    assert list(csv.reader(io.StringIO(printed([{text: text}], "csv")))) == [["'" + text]] * 2


def test_csv_leaves_numbers_and_plain_text(printed):
    row = {"answer": "-7", "small": "-1e-5", "delta": -1 / 3, "text": 'a,"b"\nc', "none": None, "ok": True}
    [read] = csv.DictReader(io.StringIO(printed([row], "csv", points=["delta"])))
    assert read == row | {"delta": repr(-1 / 3), "none": "", "ok": "true"}


@pytest.mark.parametrize("format", FORMATS)
def test_no_format_passes_on_a_terminal_escape(printed, format):
    out = printed([{HOSTILE: HOSTILE, "nested": {HOSTILE: [HOSTILE]}}], format, title=HOSTILE)
    assert "alert" in out
    assert not set(out) & set(ACTIVE)


def test_markdown_escapes_and_bolds(printed):
    out = printed([{"a_b": "<b>|*x* [a](b) _y_\nz", "n": 2}], "markdown", bold=lambda row: ["n"])
    assert out.splitlines() == [
        "| a_b | n |",
        "| --- | ---: |",
        r"| &lt;b&gt;\|\*x\* \[a\](b) \_y\_<br>z | **2** |",
    ]


def test_latex_is_booktabs_and_escaped(printed):
    out = printed([{"a_b": r"[\input{x}] & $#~^", "n": 0.5}], "latex", percent=["n"], bold=lambda row: ["n"])
    assert out.splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & n \\",
        r"\midrule",
        r"{[}\textbackslash{}input\{x\}{]} \& \$\#\textasciitilde{}\textasciicircum{} & \textbf{50.0\%} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_tables_show_percent_points_p_and_null(printed):
    rows = [
        {"rate": 0.85, "delta": 0.05, "p": 0.01039, "n": 12345, "seed": 12345},
        {"rate": 0.0002, "delta": -0.125, "p": 3.2e-7, "n": None, "seed": 0},
        {"rate": 0.9999, "delta": 0.0, "p": None, "n": 0, "seed": 1},
        {"rate": 1.0, "delta": -0.0002, "p": 1.0, "n": 1, "seed": 2},
    ]
    lines = printed(rows, "table", percent=["rate"], points=["delta"]).splitlines()[2:]
    assert [line.split() for line in lines] == [
        ["85.0%", "+5.0", "0.0104", "12,345", "12345"],
        ["0.02%", "-12.5", "3.2e-07", "–", "0"],
        ["99.99%", "0.0", "–", "0", "1"],
        ["100.0%", "-0.02", "1.0000", "1", "2"],
    ]


@given(st.integers(1, 60), st.integers(0, 30), st.integers(1, 70), st.integers(80, 160))
def test_a_table_fits_and_cuts_nothing(rows, more, name, width):
    columns = [cells.column("run", [f"{'r' * (1 + name * (row % 2))}-{row}" for row in range(rows)])]
    columns += (
        cells.column(f"some_count_{n}", [10**6 * n + row for row in range(rows)]) for n in range(more)
    )
    out = "\n".join(layout.table(columns, width))
    assert widest(out) <= width
    assert {cell for column in columns for cell in column.cells} <= set(out.split())


@pytest.mark.parametrize("text", ["words and more words " * 30, "漢字" * 200, "x" * 5000, "a\tb\n\nc"])
def test_long_text_wraps_whole(printed, text):
    out = printed([{"n": n, "text": f"{text}{n}"} for n in range(2)], "table")
    assert widest(out) <= 80
    assert "".join(text.split()) in "".join(out.split())


def test_a_long_name_heads_all_its_rows(printed):
    rows = [{"run": run * 75, "round": round, "best_solo": round} for run in "ab" for round in (1, 2)]
    lines = printed(rows, "table").splitlines()[2:]
    assert [line.split()[0] for line in lines] == ["a" * 75, "1", "2", "b" * 75, "1", "2"]


def test_spare_columns_go_only_to_keep_one_table(printed, monkeypatch):
    rows = [{"n": n} | {name * 30: n for name in "abc"} for n in (1, 2)]
    narrow = printed(rows, "table", spare=["c" * 30]).splitlines()
    assert (narrow[0], narrow[-1].split()) == ("With more width: " + "c" * 30, ["2"] * 3)
    for width in ("40", "120"):  # Too narrow either way, and wide enough.
        monkeypatch.setenv("COLUMNS", width)
        assert printed(rows, "table", spare=["c" * 30]) == printed(rows, "table")


@pytest.mark.parametrize(
    "command",
    [["flips"], ["vote", "--rule", "log-odds-multiclass", "--rule", "oracle"]],
    ids=["flips", "vote"],
)
def test_the_widest_summaries_are_one_table_in_80_columns(mad, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    assert mad("example").code == 0
    out = mad(*command, "smol-debate-*", "smol-persona-*").out
    assert widest(out) <= 80
    assert sum("──" in line for line in out.splitlines()) == 1


def test_notes_follow_the_table_and_essays_are_not_called_unfinished(mad, store):
    record(store, "sums", {"p": [[1, 2]]})
    ceiling = mad("vote", "--rule", "plurality", "--rule", "oracle")
    assert "oracle: a ceiling" in ceiling.err
    assert "a ceiling" in mad("vote", "--rule", "oracle", "--format", "markdown").out
    with store.record("lives", models=["m"], protocol="solo") as recorder:
        recorder.problem("p", question="Who?", reference="She.")
        recorder.turn("p", 0, 1, "Her.")
    notes = mad("vote").err
    assert "lives: no vote applies to essays." in notes
    assert "left_out: not scored, being essays," in notes


def test_a_pipe_gets_a_line_per_row(printed, monkeypatch):
    monkeypatch.delenv("COLUMNS")
    rows = [{"run": "r" * 120 + str(row)} | {f"c{n}": row for n in range(30)} for row in range(3)]
    assert [line.split()[0] for line in printed(rows, "table").splitlines()[2:]] == [r["run"] for r in rows]


def test_colour_is_only_for_those_who_want_it(printed, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1mbest\x1b[0m" in printed([{"a": "best"}], "table", bold=lambda row: ["a"])
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in printed([{"a": "best"}], "table", bold=lambda row: ["a"])


def test_reading_imports_nothing_heavy(store):
    """Only `show` holds a vote, which takes NumPy and PyArrow."""
    record(store, "r", {"p": [[1, 2]]})
    script = f"""
import sys
from mad_store.cli import main
for args in (["runs"], ["sql", "from runs", "--format", "csv"], ["show", "r", "--format", "json"]):
    try:
        main([*args, "--store", {str(store.path)!r}])
    except SystemExit as stop:
        assert not stop.code
    unwanted = {{"pandas", "rich.console"}} | (set() if args[0] == "show" else {{"numpy", "pyarrow"}})
    assert not (heavy := unwanted & set(sys.modules)), (args, heavy)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
