"""Where the benchmarks' inputs lie, and how each is built once and kept."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

TINY = bool(os.environ.get("MAD_BENCH_TINY"))
"""Every input is small and nothing is repeated. That shows whether the benchmarks run, and no more."""

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
WORK = Path(os.environ.get("MAD_BENCH_DIR", ROOT / ".bench"), "tiny" * TINY).absolute()
DEBATES = sorted((DATA / "debates" / "slm_multiagent_debate").glob("*.json"))
SOURCE = ("mad_store", "analysis", "generators", "schemas")
RELEASE, _COMMIT = "0.2.0", "2d00ccf"

T = TypeVar("T")


def size(full: T, tiny: T) -> T:
    return tiny if TINY else full


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder on the inputs' disk, since /tmp may be memory and links cannot cross disks."""
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


def kept(name: str, build: Callable[[Path], object]) -> Path:
    """The file or folder that `build` writes. It appears whole or not at all."""
    if not (WORK / name).exists():
        with scratch() as folder:
            build(folder / name)
            (folder / name).rename(WORK / name)
    return WORK / name


def link(store: Path, copy: Path) -> Path:
    """Copy a store. Stored files never change, so links will do."""
    return shutil.copytree(store, copy, copy_function=os.link)


@contextmanager
def copied(store: Path) -> Iterator[Path]:
    with scratch() as folder:
        yield link(store, folder / store.name)


def released() -> Path:
    """The source of the last release, from git."""

    def extract(tree: Path) -> None:
        tree.mkdir()
        archive = subprocess.check_output(["git", "archive", _COMMIT, *SOURCE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)

    return kept(f"release-{RELEASE}", extract)
