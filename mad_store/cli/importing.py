"""`mad import` and `mad export`."""

import logging
from pathlib import Path
from typing import Any, Literal

from mad_store.cli.flags import RUNS, TAG, Flag, command, pairs
from mad_store.display.output import Format, emit
from mad_store.store import Store

logger = logging.getLogger(__name__)


@command(
    Flag("FILE", "Files, or folders of them.", list[Path], "files"),
    Flag("--name RUN", "The run's name. Default: the file's."),
    Flag("--protocol NAME", "debate, sequential, sample, solo or your own."),
    Flag("--task NAME", "The task's name."),
    Flag("--kind KIND", "The kind of answer, or FILE.py:F. Default: by the gold."),
    Flag("--model NAME", "The model. Repeat to fill seats in turn.", list[str], "models"),
    Flag("--persona NAME", "A persona. Repeat to fill seats in turn.", list[str], "personas"),
    Flag(
        "--column OURS=YOURS",
        "Which column holds the completion, question, gold, a label… Repeat for each.",
        list[str],
        "columns",
        pairs,
    ),
    TAG,
    Flag("--reference FILE", "Biographies' reference texts, for mad judge.", Path),
    Flag("--from FORMAT", "turns, du, inspect, lm-eval, mallm or debate-or-vote. Default: by content."),
)
def import_(store: Store, format: Format, **given: Any) -> None:
    """Add runs from a turns table or another tool's logs.

    Reads Du et al.'s debate JSON, Inspect logs, lm-evaluation-harness samples, MALLM, debate-or-vote, and
    any CSV, JSON Lines or Parquet table with the columns problem, agent, round and completion. With
    --column it reads any other table of samples, and a list of completions becomes seats. The files
    land whole or not at all, and importing the same run again adds nothing.

    \b
    Examples:
      mad import turns.csv --name pilot --tag arm=debate
      mad import gsm_3_2.json --model gpt-3.5-turbo
      mad import logs/
      mad import samples.jsonl --column completion=responses --column gold=answer
    """
    rows = store.import_(**given)
    shown = ("run", "source", "protocol", "agents", "rounds", "problems", "turns", "added")
    emit(rows, format, columns=shown)
    if not any(row["added"] for row in rows):
        logger.info("The store already has these runs, so no turns were added.")


@command(
    RUNS,
    Flag("--output -o FILE", "A .parquet, .jsonl or .csv file; .json for du.", Path),
    Flag("--to", "The layout.", Literal["turns", "du"]),
    Flag("--force", "Replace a file that is no earlier export.", bool),
)
def export(store: Store, **given: Any) -> None:
    """Write runs as a turns table or as Du et al.'s JSON.

    The turns table is exact and imports again unchanged, prompts, labels and tags included. Its CSV puts an
    apostrophe before text that a spreadsheet would run as a formula.

    \b
    Examples:
      mad export --output turns.parquet
      mad export pilot --to du --output pilot.json
    """
    store.export(**given)
