import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mad_store.generators.inputs import files
from mad_store.generators.inputs.tabular import read_rows, read_table
from mad_store.schemas.errors import MadError


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@given(st.lists(st.text('ab ,;|\t"\r\né\0', max_size=12), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_any_separator(tmp_path_factory, texts, separator):
    csv.writer(buffer := io.StringIO(), delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    (path := tmp_path_factory.mktemp("csv") / "t.csv").write_bytes(buffer.getvalue().encode())
    assert [row["text"] for _, row in read_rows(path, ["id", "text"])] == texts


def test_rows_are_numbered_as_a_spreadsheet_shows_them(saved):
    path = saved('Title\n\n,Gold Answer,Note\n0,"a\nb",x\n,,\n,Gold Answer,Note\n1,c\n')
    assert list(read_rows(path, ["gold_answer"])) == [
        (4, {"gold_answer": "a\nb", "note": "x"}),
        (7, {"gold_answer": "c", "note": ""}),
    ]


def test_a_long_cell(saved):
    assert (
        next(read_rows(saved('a,b\n1,"' + "line\n" * 100_000 + '"\n'), ["a", "b"]))[1]["b"]
        == "line\n" * 100_000
    )


def test_json_as_python_writes_it(saved):
    assert list(read_rows(saved('\n{"a": NaN, "b": "\\ud83d"}\n', "t.jsonl"))) == [
        (2, {"a": None, "b": "\ufffd"})
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Id,Gap,n,ok\n007,0.5,1200,true\n8,1.125,,false\n",
        "Scores, final\nId;Gap;n;ok\n007;0,5;1.200;TRUE\n8;1,125;NA;FALSE\n",
        "Id\tGap\tn\tok\r\n007\t0.5\t1200.0\tTrue\r\n8\t1.125\t\tFalse",
    ],
)
def test_a_typed_table(saved, text):
    assert read_table(saved(text)).to_pydict() == {
        "Id": ["007", "8"],
        "Gap": [0.5, 1.125],
        "n": [1200, None],
        "ok": [True, False],
    }


def test_a_stray_text_among_numbers_is_named(saved, caplog):
    assert read_table(saved("a,b\nx,1\ny,about 2\nz,3\n"))["b"].to_pylist() == ["1", "about 2", "3"]
    assert 'row 3: column "b" holds "about 2"' in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,caf\xe9\n".encode("latin-1"), "line 2 is not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        ('a,b\n1,2\n3,"open\n', "row 3 has a quote that is not closed"),
        ("a,b\n1,2\n3,4,5\n", "row 3 has more cells"),
        ("a,b,c\n1,2,3\n4,5", "row 3 ends after 2 of 3"),
        ("a,a\n1,2\n", 'two columns named "a"'),
        ("a,b,c\nx,y,1\nTotal,,1\n", 'row 3 is a "Total" row'),
        ('a,b\nx,"1,250"\n', "may be 1250 or 1.250"),
        ('{"a": 1}\n{"a": \n', "row 2 is not valid JSON"),
        (b'{"a": "\xe9"}\n', "row 1 is not UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 cut", "not a whole Parquet file"),
        ("\n", "is empty"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(MadError, match=cause):
        read_table(saved(content))


@pytest.mark.parametrize("text", ["a,b\n1," + "x" * 100, '{"a": "' + "x" * 100 + '"}'])
def test_a_line_past_the_limit_is_refused(saved, monkeypatch, text):
    monkeypatch.setattr(files, "MAX_LINE", 50)
    with pytest.raises(MadError, match="longer than the limit"):
        read_table(saved(text))


@pytest.mark.parametrize("title", ["", "Scores\n\n", "Scores,,\n", "Scores, final\n", "Made,today,\n,,\n"])
@pytest.mark.parametrize("separator", ",;\t")
def test_the_header_is_found_without_knowing_its_names(saved, title, separator):
    table = read_table(saved(title + "a,b,c\nx,y,z\nu,v,w\n".replace(",", separator)))
    assert table.to_pydict() == {"a": ["x", "u"], "b": ["y", "v"], "c": ["z", "w"]}
