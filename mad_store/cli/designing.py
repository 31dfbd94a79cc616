"""`mad personas` and `mad teams`."""

import logging
from pathlib import Path
from typing import Any, Literal

from mad_store.cli.flags import RUNS, STORE, Flag, command, pairs
from mad_store.display.output import Format, emit
from mad_store.store import Store

logger = logging.getLogger(__name__)


@command(
    Flag("--size N", "The personas in a set.", int),
    Flag("--model MODEL", "The debating model, which embeds the personas."),
    Flag("--embedder MODEL", "Embed in this model instead, such as a quantised model's parent."),
    Flag("--embeddings FILE.npy", "Your own embeddings, a row per persona.", Path),
    Flag("--pool moderate|extreme|FILE", "The candidates. Default: extreme."),
    Flag("--objective", "Maximise the log-determinant, or the least distance.", Literal["maxdet", "maxmin"]),
    Flag("--ladder", "Give 11 sets, from the least diverse to the most.", bool),
    Flag("--against maxmin|MODEL|FILE.npy", "Show how far another objective or embedder agrees."),
    STORE._replace(help=None),
)
def personas(store: Store, format: Format, size: int = 3, **given: Any) -> None:
    """Choose the most diverse set of personas.

    The result is exact: no set from the pool scores higher. No store is needed.

    \b
    Examples:
      mad personas --model HuggingFaceTB/SmolLM2-360M-Instruct --size 5
      mad personas --embeddings mine.npy --size 3 --ladder
      mad personas --model HuggingFaceTB/SmolLM2-360M-Instruct --against maxmin
    """
    emit(store.personas(size=size, **given), format, percent=["bottom_percentile", "top_percentile"])


@command(
    RUNS,
    Flag("--output FILE", "Write the study file here.", Path),
    Flag("--triples N", "Teams of three, a tenth for each mix of tiers. Default: up to 80.", int),
    Flag("--pairs N", "Teams of two models, each seated AAB and ABB. Default: up to 15.", int),
    Flag("--quads N", "Teams of four, with the strongest and the weakest doubled. Default: up to 20.", int),
    Flag("--strong X", "The least solo accuracy of the strong tier.", float),
    Flag("--mid X", "The least solo accuracy of the mid tier.", float),
    Flag("--lineage MODEL=NAME", "Correct a model's lineage. Repeat for more.", list[str], "lineages", pairs),
    Flag("--seed S", "The seed of the teams and their seating.", int),
    Flag("--task NAME|FILE", "A task for the study. Default: those of the solo runs.", list[str], "tasks"),
    Flag("--limit K", "The study's problems per task.", int),
    Flag("--rounds R", "The rounds of each debate.", int),
    Flag("--by-model", "Show each model's tier, lineage and appearances.", bool),
)
def teams(store: Store, format: Format, **given: Any) -> None:
    """Draw mixed-model teams, and write them as a study.

    Models are tiered by their solo runs among RUNS. No team holds two models of one lineage, and each debate
    gets a sampling control.

    \b
    Examples:
      mad teams --by-model
      mad teams task=gsm8k --triples 40 --pairs 10 --quads 0 --output teams.toml
    """
    emit(store.teams(**given), format, percent=["accuracy"])
    if "output" not in given:
        logger.info("Nothing was written. Add --output FILE for the study.")
