import io
import json
import subprocess
import sys

import duckdb
import pytest

from tests.debates import record


@pytest.fixture(autouse=True)
def debate(store):
    record(store, "debate", {"p": [[1, 2, 2], [1, 1, 2]], "q": [[1, 1, 1], [3, 3, 1]]})


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("select count(*) n from turns; -- all of them", [{"n": 12}]),
        ("/* a; b */ SELECT ';' AS \"it's\";;", [{"it's": ";"}]),
        ("from turns select agent group by all order by agent desc", [{"agent": n} for n in (2, 1, 0)]),
        ('select 1 a, 2 a, 3 "x""y.z", count(*)', [{"a": 1, "a_1": 2, 'x"y.z': 3, "count_star()": 1}]),
        ("select [x * 2 for x in [1, 2]] l, 7 // 2 d, 7 / 2 f", [{"l": [2, 4], "d": 3, "f": 3.5}]),
        ("pivot turns on round in (1, 2) using count(*) group by run", [{"run": "debate", "1": 6, "2": 6}]),
        ("select sum(prompt_tokens) s, map {'a': 1} m from turns", [{"s": 120, "m": {"a": 1}}]),
        (
            "select row(1, 2) r, union_value(a := 1) u, map {true: 1} m",
            [{"r": "(1, 2)", "u": "1", "m": "{true=1}"}],
        ),
        ("select answer from VOTES where round = 2 order by problem", [{"answer": "1"}, {"answer": "3"}]),
        ("select count(*) n from flips where kind = 'harmful'", [{"n": 2}]),
        ("select 'enable_logging()' t", [{"t": "enable_logging()"}]),
        ("select run from runs where false", []),
    ],
)
def test_duckdb_runs_the_query_as_written(mad, query, rows):
    assert mad("sql", query, "--format", "json").rows == rows


@pytest.mark.parametrize(
    "query",
    [
        "copy runs to '{}'",
        "select 1; copy runs to '{}'",
        "explain analyze copy runs to '{}'",
        "attach '{}'",
        "delete from runs",
        "create table t as select 1",
        "set threads = 1",
        "select 1; select 2",
        "from enable_logging(storage = 'file', storage_path = '{}')",
        "from \"ENABLE_PROFILING\"(save_location = '{}')",
        "from query('select 1')",
    ],
)
def test_anything_but_one_select_is_refused(mad, tmp_path, query):
    result = mad("sql", query.format(tmp_path / "written"))
    assert (result.code, result.out) == (2, "")
    assert "`mad sql`" in result.err
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    ("query", "hint"),
    [
        ("select anser from turns", '"answer"'),
        ("from turn", 'Did you mean "turns"'),
        ("selec 1", "LINE 1: selec 1"),
        ("select run::int from runs", "Could not convert"),
        ("select ?", "placeholder"),
        ("pivot turns on round using count(*)", "IN (1, 2, 3)"),
        (";", "empty"),
        ("missing.sql", "missing.sql: No such file"),
    ],
)
def test_bad_sql_gets_a_short_message(mad, query, hint):
    result = mad("sql", query, "--format", "json")
    assert (result.code, result.out) == (2, "")
    assert hint in result.err
    assert len(result.err.splitlines()) <= 5


def test_a_query_comes_from_a_file_or_stdin(mad, tmp_path, monkeypatch):
    query = "-- How many?\r\nselect count(*) n\r\nfrom turns;\r\n"
    (file := tmp_path / "my query.sql").write_text(query, encoding="utf-8-sig")
    for arguments in ([file], ["--file", file], ["-"], []):
        monkeypatch.setattr("sys.stdin", io.StringIO(query))
        assert mad("sql", *arguments, "--format", "json").rows == [{"n": 12}]


def test_no_query_lists_the_views(mad):
    listed = {(row["view"], row["column"]): row["type"] for row in mad("sql", "--format", "json").rows}
    assert listed["turns", "overflow"] == listed["votes", "tie"] == "BOOLEAN"
    assert {"runs", "problems", "turns", "votes", "flips", "verdicts"} <= {view for view, _ in listed}
    assert "turns: a row per turn\n  run, problem," in mad("sql").out


def test_the_result_is_a_live_table_without_retracted_runs(store):
    table = store.sql("select run from runs order by run desc")
    record(store, "later", {"p": [[1]]})
    assert table.to_pandas()["run"].tolist() == ["later", "debate"]
    store.retract("later", reason="a test")
    assert table.count().execute() == 1


def test_a_union_of_large_queries_ends(store, tmp_path):
    rows = tmp_path / "rows.parquet"
    duckdb.sql(
        f"COPY (SELECT (i % 5000)::TEXT AS id, i // 5000 % 10 AS seat FROM range(5000000) t(i)) TO '{rows}'"
    )
    query = " UNION ALL ".join(
        "(SELECT n FROM (SELECT range::TEXT AS id FROM range(5000)) LEFT JOIN "
        f"(SELECT id, count(*) n FROM '{rows}' WHERE seat = {seat} GROUP BY id) USING (id) ORDER BY id)"
        for seat in range(10)
    )
    # In a process of its own, since nothing interrupts DuckDB once it hangs.
    command = [sys.executable, "-m", "mad_store", "sql", query, "--store", store.path, "--format", "json"]
    assert json.loads(subprocess.check_output(command, timeout=120)) == [{"n": 100}] * 50_000


def test_a_query_of_correct_says_whose_verdicts_they_are(mad, tmp_path):
    table = tmp_path / "graded.csv"
    table.write_text("problem,agent,round,completion,correct\n1,0,1,print(1),true\n")
    assert mad("import", table).code == 0
    assert "graded: scored by the source's own verdicts" in mad("sql", "SELECT correct FROM turns").err
    assert "verdicts" not in mad("sql", "SELECT completion FROM turns").err
