"""Run the benchmarks: `python -m benchmarks [NAME ...]`. Prints a Markdown table."""

import logging
import sys
from importlib import import_module
from importlib.util import find_spec

from benchmarks.measure import Row

NAMES = (
    *("scale", "revote", "log_files", "aggregating", "startup", "storage", "parsing", "importing", "labels"),
    *(
        "analyses",
        "statistics",
        "personas",
        "scheduling",
        "protocols",
        "forks",
        "engines",
        "demo",
        "viewer",
        "commands",
    ),
)


def line(row: Row) -> str:
    if row.faster:
        ratio, met = row.baseline / row.ours, row.baseline / row.ours >= row.faster
        verdict = f"{ratio:,.1f}x better | {row.faster:g}x{'' if met else ': **missed**'}"
    elif row.within:
        ratio, met = row.ours / row.baseline, row.ours / row.baseline <= row.within
        verdict = f"{ratio:,.2f}x | within {row.within:g}x{'' if met else ': **missed**'}"
    else:
        verdict = f"{row.ours / row.baseline:,.2f}x | "
    ours, baseline = (
        f"{value:,.{0 if value >= 100 else 2 if value >= 0.1 else 4}f} {row.unit}"
        for value in (row.ours, row.baseline)
    )
    memory = " / ".join(f"{size:,.0f}" for size in (row.peak_mb, row.baseline_mb) if size)
    return f"| {row.work} | {ours} | {row.against} | {baseline} | {verdict} | {memory} |"


def main() -> None:
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or NAMES:
        print(f"\n### {name}\n", flush=True)
        if name == "engines" and not find_spec("vllm"):
            print("Not run: vLLM is not installed.")
        elif name == "commands":
            for text in import_module("benchmarks.commands").table():
                print(text, flush=True)
        else:
            print(
                "| work | mad-store | against | its figure | ratio | target | peak MB, ours / its |\n"
                + "|---" * 7
                + "|"
            )
            for row in import_module(f"benchmarks.{name}").run():
                print(line(row), flush=True)


if __name__ == "__main__":
    main()
