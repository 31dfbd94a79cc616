"""The package as users install and import it."""

import os
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from mad_store import Store
from mad_store.cli.app import COMMANDS
from tests.transcripts import write

ROOT = Path(__file__).parents[1]
FOLDERS = ("analysis", "generators", "schemas")


def test_the_wheel_holds_every_file_and_works_beside_a_users_analysis_py(tmp_path):
    source, site, project = tmp_path / "source", tmp_path / "site", tmp_path / "project"
    for folder in (*FOLDERS, "mad_store"):
        shutil.copytree(
            ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    files = {
        Path(folder, name).relative_to(source).as_posix()
        for folder, _, names in os.walk(source / "mad_store", followlinks=True)
        for name in names
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files
        wheel.extractall(site)

    project.mkdir()
    for folder in FOLDERS:
        (project / f"{folder}.py").write_text("raise SystemExit('shadowed')")
    code = "import mad_store as m; s = m.Store(); s.example(); print(m.__file__, s.vote().count().execute())"
    environment = os.environ | {"PYTHONPATH": str(site), "MAD_STORE": ""}
    where, runs = subprocess.check_output(
        [sys.executable, "-c", code], cwd=project, env=environment, text=True
    ).split()
    assert Path(where).is_relative_to(site)
    assert int(runs) > 1


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        (["--help"], {"ibis", "scipy", "duckdb", "pyarrow", "numpy"}),
        (["vote", "--rule", "majority"], {"torch", "transformers", "vllm", "scipy", "pandas", "pydantic"}),
        (["report"], {"torch", "transformers", "vllm"}),
    ],
)
def test_a_command_imports_only_what_it_needs(store, tmp_path, command, unwanted):
    write(store, "run")
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mad_store", *command],
        cwd=tmp_path,
        env=os.environ | {"MAD_STORE": str(store.path)},
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


def test_each_command_is_a_method_and_has_examples(mad):
    for command in COMMANDS:
        assert callable(getattr(Store, command.replace("import", "import_")))
        assert f"mad {command}" in mad(command, "--help").out.partition("Examples:")[2]


def test_no_family_of_methods_overrides_another():
    names = Counter(
        name for family in Store.__mro__[:-1] for name in vars(family) if not name.startswith("__")
    )
    assert [name for name, count in names.items() if count > 1] == []
