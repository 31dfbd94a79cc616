"""mad personas, mad teams."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from mad_store.cli.options import (
    FormatOption,
    RunsArgument,
    StoreOption,
    flags,
    open_store,
)
from mad_store.cli.options import pairs as key_values
from mad_store.display.output import emit

logger = logging.getLogger(__name__)


def personas(
    size: Annotated[int, Option("--size", metavar="N", help="The personas in a team.")] = 3,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="The debating model, which embeds the personas.")
    ] = None,
    embedder: Annotated[
        str | None,
        Option(
            "--embedder",
            metavar="MODEL",
            help="Embed in this model instead, such as a quantised model's parent.",
        ),
    ] = None,
    embeddings: Annotated[
        Path | None,
        Option("--embeddings", metavar="FILE.npy", help="Your own embeddings, a row per persona."),
    ] = None,
    pool: Annotated[
        str | None,
        Option("--pool", metavar="moderate|extreme|FILE", help="The candidates. Default: extreme."),
    ] = None,
    objective: Annotated[
        Literal["maxdet", "maxmin"],
        Option("--objective", help="Maximise the log-determinant, or the least distance."),
    ] = "maxdet",
    ladder: Annotated[
        bool, Option("--ladder", help="Give 11 teams, from the least diverse to the most.")
    ] = False,
    against: Annotated[
        str | None,
        Option(
            "--against",
            metavar="maxmin|MODEL|FILE.npy",
            help="Show how far another objective or embedder agrees.",
        ),
    ] = None,
    store: Annotated[Path | None, Option("--store", hidden=True)] = None,
    format: FormatOption = "table",
) -> None:
    """Choose the most diverse team of personas.

    The result is exact: no team of the pool scores higher. No store is needed.

    \b
    Examples:
      mad personas --model HuggingFaceTB/SmolLM2-360M-Instruct --size 5
      mad personas --embeddings mine.npy --size 3 --ladder
      mad personas --model HuggingFaceTB/SmolLM2-360M-Instruct --against maxmin
    """
    result = open_store(store).personas(
        size=size,
        model=model,
        embedder=embedder,
        embeddings=embeddings,
        pool=pool,
        objective=objective,
        ladder=ladder,
        against=against,
    )
    emit(result, format, percent=["bottom_percentile", "top_percentile"])


@flags("where", "parser")
def teams(
    runs: RunsArgument = None,
    output: Annotated[
        Path | None, Option("--output", metavar="FILE", help="Write the study file here.")
    ] = None,
    triples: Annotated[
        int | None,
        Option(
            "--triples", metavar="N", help="Teams of three, a tenth per tier composition. Default: up to 80."
        ),
    ] = None,
    pairs: Annotated[
        int | None, Option("--pairs", metavar="N", help="Pairs, each seated AAB and ABB. Default: up to 15.")
    ] = None,
    quads: Annotated[
        int | None,
        Option(
            "--quads",
            metavar="N",
            help="Teams of four, with the strongest and the weakest doubled. Default: up to 20.",
        ),
    ] = None,
    strong: Annotated[
        float, Option("--strong", metavar="X", help="The least solo accuracy of the strong tier.")
    ] = 0.85,
    mid: Annotated[
        float, Option("--mid", metavar="X", help="The least solo accuracy of the mid tier.")
    ] = 0.60,
    lineage: Annotated[
        list[str] | None,
        Option("--lineage", metavar="MODEL=NAME", help="Correct a model's lineage. Repeat for more."),
    ] = None,
    seed: Annotated[int, Option("--seed", metavar="S", help="The seed of the teams and their seating.")] = 0,
    task: Annotated[
        list[str] | None,
        Option("--task", metavar="NAME|FILE", help="A task for the study. Default: those of the solo runs."),
    ] = None,
    limit: Annotated[
        int | None, Option("--limit", metavar="K", help="The study's problems per task.")
    ] = None,
    rounds: Annotated[int, Option("--rounds", metavar="R", help="The rounds of each debate.")] = 3,
    by_model: Annotated[
        bool, Option("--by-model", help="Show each model's tier, lineage and appearances.")
    ] = False,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Draw mixed-model teams, and write them as a study.

    Models are tiered by their solo runs among RUNS. No team holds two models of one lineage, and each debate
    gets a matched control.

    \b
    Examples:
      mad teams --by-model
      mad teams task=gsm8k --triples 40 --pairs 10 --quads 0 --output teams.toml
    """
    result = open_store(store).teams(
        runs,
        output=output,
        triples=triples,
        pairs=pairs,
        quads=quads,
        strong=strong,
        mid=mid,
        lineages=key_values("--lineage", lineage),
        seed=seed,
        tasks=task,
        limit=limit,
        rounds=rounds,
        by_model=by_model,
        **options,
    )
    emit(result, format, percent=["accuracy"])
    if output is None:
        logger.info("Nothing was written. Add --output FILE for the study.")
