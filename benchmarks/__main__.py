"""Run the benchmarks, print their tables and write them into the docs: `python -m benchmarks [NAME ...]`.

A benchmark is a module whose `PARTS` are functions that yield rows. Each module runs in a process of its own.
"""

import compileall
import logging
import os
import re
import subprocess
import sys
import time
import traceback
from importlib import import_module

import mad_store
from benchmarks import programs
from benchmarks.inputs import DATA, ROOT, SOURCE, TINY
from benchmarks.rows import COLUMNS, FAILED, MISSED, Row, header

NAMES = (
    *("revote", "analyses", "labels", "aggregating", "parsing", "protocols", "viewer", "engines", "demo"),
    *("forks", "startup", "log_files", "storage", "importing", "statistics", "personas", "scheduling"),
    *("commands", "simulations", "scale"),
)
PAGE = ROOT / "docs" / "benchmarks.md"
HERE = "--here"


def publish(name: str, lines: list[str]) -> None:
    """Replace what the page has between the module's markers."""
    before, _, after = re.split(
        rf"(?<=<!-- {name} -->\n)(.*)(?=<!-- end of {name} -->)", PAGE.read_text(), flags=re.S
    )
    PAGE.write_text(before + "\n" + "\n".join(lines) + "\n\n" + after)


def measure(name: str) -> bool:
    """Run a module's parts in this process. One that fails is reported, and the others go on."""
    start, lines, failures = time.perf_counter(), list[str](), list[str]()

    def show(text: str) -> None:
        lines.append(text)
        print(text, flush=True)

    for part in import_module(f"benchmarks.{name}").PARTS:
        try:
            for row in part():
                if isinstance(row, Row) and not lines:
                    show(header(*COLUMNS))
                show(str(row))
        except Exception:
            traceback.print_exc()
            failures.append(f"\n`{name}.{part.__name__}` {FAILED}, so some rows are missing.")
    for failure in failures:
        show(failure)
    seconds = time.perf_counter() - start
    show(
        f"\n*`{name}` took {seconds:,.0f} s, with release {mad_store.__version__} on {os.cpu_count()} cores.*"
    )
    if not TINY:
        publish(name, lines)
    return not failures


def launch(name: str) -> bool:
    command = ["-m", "benchmarks", HERE, name]
    try:
        words = programs.python_with_vllm(command) if name == "engines" else [sys.executable, *command]
        return subprocess.run(words, cwd=ROOT).returncode == 0
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"`{name}` cannot run: {error}", flush=True)
        return False


def main(names: list[str]) -> str | None:
    """Gives the message to exit with, if a benchmark did not run to its end."""
    if unknown := set(names) - set(NAMES):
        return f"There is no benchmark {', '.join(unknown)}. Choose from: {' '.join(NAMES)}."
    if not DATA.is_dir():
        return f"The benchmarks read real transcripts from {DATA}, which is missing."
    # An installed package has its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for folder in SOURCE:
        compileall.compile_dir(ROOT / folder, quiet=1)
    start, done = time.perf_counter(), []
    try:
        for name in names:
            print(f"\n### {name}, after {(time.perf_counter() - start) / 60:.1f} minutes\n", flush=True)
            if launch(name):
                done.append(name)
    except KeyboardInterrupt:
        print("\nStopped.")
    print(
        f"\n{len(done)} of {len(names)} benchmarks ran in {(time.perf_counter() - start) / 60:.1f} minutes."
    )
    if not TINY:
        missed = sum(MISSED in row for row in PAGE.read_text().splitlines() if row.startswith("|"))
        print(f"{PAGE.relative_to(ROOT)} has their tables. {missed} of its rows miss a target.")
    left = [name for name in names if name not in done]
    return f'These failed or did not run: make bench ONLY="{" ".join(left)}"' if left else None


if __name__ == "__main__":
    if sys.argv[1:2] == [HERE]:
        logging.disable(logging.WARNING)
        sys.exit(not measure(sys.argv[2]))
    sys.exit(main(sys.argv[1:] or list(NAMES)))
