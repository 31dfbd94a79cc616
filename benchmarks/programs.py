"""The programs that pip cannot install beside mad-store. Each is found, or else installed."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks.inputs import DATA


def rscript() -> Path:
    """R with lme4 and lmerTest: the machine's own, or else conda-forge's."""
    own = shutil.which("Rscript")
    if own and not subprocess.run([own, "-e", "library(lmerTest)"], capture_output=True).returncode:
        return Path(own)
    home = Path.home() / ".cache" / "r-lme4"
    if not (home / "bin" / "Rscript").exists():
        install = [
            "micromamba",
            "create",
            "-q",
            "-y",
            "-p",
            home,
            "-c",
            "conda-forge",
            "r-lme4",
            "r-lmertest",
        ]
        subprocess.run(install, check=True)
    return home / "bin" / "Rscript"


def python_with_vllm(arguments: list[str]) -> list[str]:
    """The command to run. vLLM pins its own torch and transformers, so it has an environment of its own."""
    if find_spec("vllm"):
        return [sys.executable, *arguments]
    installer = DATA.parent / "bin" / "install-vllm-cpu"
    activate = os.environ.get("MAD_BENCH_VLLM") or subprocess.check_output([installer], text=True).strip()
    script = '. "$0" && { pip show -q mad-store || pip install -q --editable .; } && exec python "$@"'
    return ["bash", "-c", script, activate, *arguments]
