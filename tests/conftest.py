import gc
import importlib.util
import json
import logging
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import duckdb
import pytest
from hypothesis import settings

from mad_store import Store
from mad_store.cli import main

DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    if config.option.numprocesses:  # Workers fill the cores, so threads of torch and BLAS would only wait.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    for size in ("COLUMNS", "LINES"):  # Tables would take the terminal's width, which readline exports.
        os.environ.pop(size, None)
    gc.set_threshold(400_000)  # As `main` does in the first test that runs a command.


def pytest_collection_modifyitems(items):
    """A worker takes a whole file, so that its fixtures are built once.

    One worker takes all the files that load a model. The longest files come first, so that the workers
    end together: those with models, and then those of whole commands, which lie in the upper folders.
    """
    with_models = {item.path for item in items if item.get_closest_marker("model")}
    for item in items:
        group = "models" if item.path in with_models else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: (item.path not in with_models, len(item.path.parts)))


def pytest_collection_finish():
    gc.freeze()  # Modules and tests last to the end, and scanning them for garbage takes a tenth of the time.


def pytest_runtest_setup(item):
    """Skip a test that lacks what it needs, except in CI, where that is a failure."""
    present = {
        "shared": DATA.is_dir,
        "vllm": lambda: importlib.util.find_spec("vllm"),
        "gguf": lambda: shutil.which("llama-server") and shutil.which("ollama"),
        "model": lambda: importlib.util.find_spec("transformers"),
    }
    for marker, found in present.items():
        if item.get_closest_marker(marker) and not found():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs: {marker}")


@pytest.fixture(autouse=True)
def one_duckdb_thread(request, worker_id):
    """On a worker, more threads add a third to a small command's time.

    Tests of queries and of real data keep them, since no result may depend on which thread ends first.
    """
    connect, folders = duckdb.connect, request.path.relative_to(request.config.rootpath).parts
    keeps = {"analysis", "db"}.intersection(folders) or request.node.get_closest_marker("shared")
    with pytest.MonkeyPatch.context() as patch:
        if worker_id != "master" and not keeps:
            patch.setattr(duckdb, "connect", lambda config: connect(config=config | {"threads": 1}))
        yield


@pytest.fixture(scope="session")
def data():
    return DATA


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "runs.mad")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def mad(store, capsys, monkeypatch):
    """Run the command in this process, on the `store` fixture. `.rows` reads `--format json`."""
    monkeypatch.setenv("MAD_STORE", str(store.path))
    logger = logging.getLogger("mad_store")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def run(*args):
        capsys.readouterr()
        try:
            main([str(arg) for arg in args])
            code = 0
        except SystemExit as stop:
            code = stop.code or 0
        return Result(code, *capsys.readouterr())

    return run
