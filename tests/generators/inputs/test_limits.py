"""Files that are small on disk and vast in memory."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mad_store.generators.inputs.files import read_toml
from mad_store.generators.inputs.tabular import read_rows
from mad_store.schemas.errors import MadError
from tests.generators.importers import formats

MIB = "x" * 2**20


def repeated(text, times):
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), times), [text])


def write_bombs(folder):
    def parquet(name, column, **options):
        table = pa.table({"completion": column})
        pq.write_table(table, folder / f"{name}.parquet", compression="zstd", store_schema=False, **options)

    parquet("cells", repeated(MIB, 5000))
    parquet("list", pa.ListArray.from_arrays([0, 5000], repeated(MIB, 5000)))
    parquet("rows", pa.repeat(True, 30_000_000), row_group_size=30_000_000)
    parquet("cell", [MIB * 140], use_dictionary=False, write_statistics=False)
    with zipfile.ZipFile(folder / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(formats.inspect_header()))
        archive.writestr("samples/1.json", '{"id":1,"input":"","messages":[' + "{}," * 20_000_000 + "{}]}")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces ulimit -v.")
def test_what_unpacks_past_the_limit_is_refused_in_little_memory(tmp_path):
    write_bombs(tmp_path)
    script = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)
from mad_store import Store
from mad_store.schemas.errors import MadError
for file in sys.argv[2:]:
    try:
        Store(sys.argv[1]).import_(file)
    except MadError as error:
        print("more than the limit" in str(error) or error)
print(next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) < 300_000)
"""
    command = [sys.executable, "-c", script, tmp_path / "s.mad", *tmp_path.iterdir()]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == ["True"] * 6


@pytest.mark.parametrize(
    "options", [{}, {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}}]
)
def test_repeated_text_below_the_limit_is_read(tmp_path, options):
    rows = [{"text": MIB, "list": ["a", None], "struct": {"a": "b", "n": 1}}] * 20
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet", compression="zstd", **options)
    assert [row for _, row in read_rows(tmp_path / "t.parquet")] == rows


def test_a_colon_in_a_name_makes_no_uri(tmp_path, monkeypatch):
    formats.turns_parquet(tmp_path).rename(tmp_path / "qwen3:8b.parquet")
    monkeypatch.chdir(tmp_path)
    assert len(list(read_rows(Path("qwen3:8b.parquet")))) == 4


@pytest.mark.parametrize("depth", [101, 900, 100_000])
def test_deep_nesting_is_refused(mad, tmp_path, depth):
    nested = "[" * depth + "]" * depth
    row = json.dumps(formats.table()[0])[:-1] + f', "x": {nested}}}'
    files = {
        "lines.jsonl": row,
        "array.json": f"[{row}]",
        "arrays.toml": f"x = {nested}",
        "tables.toml": "x = " + "{a = " * depth + "1" + "}" * depth,
        "keys.toml": "a." * depth + "a = 1",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        result = mad("run" if name.endswith("toml") else "import", tmp_path / name)
        assert result.code == 2 and "limit of 100 levels" in result.err, name


def test_toml_with_a_number_too_long_to_read(tmp_path):
    (tmp_path / "s.toml").write_text("seed = " + "9" * 5000)
    with pytest.raises(MadError, match="not valid TOML"):
        read_toml(tmp_path / "s.toml")


@pytest.mark.parametrize("depth", [500, 5000])
def test_deep_nesting_in_a_flag(mad, depth):
    result = mad(
        "run", "--model", "m", "--task", "arithmetic", "--engine-option", f"a={'[' * depth}{']' * depth}"
    )
    assert (result.code, "--engine-option nests deeper" in result.err) == (2, True)
