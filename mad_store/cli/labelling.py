"""mad label, mad agreement."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mad_store.cli.generating import (
    ApiKeyEnvOption,
    ContextOption,
    EngineOption,
    EngineOptionsOption,
    RayOption,
    ShardOption,
    TemplateOptionsOption,
    settings,
    shard_of,
)
from mad_store.cli.options import FormatOption, RunsArgument, StoreOption, columns, open_store
from mad_store.display.output import emit


def label(
    name: Annotated[
        str, Option("--name", metavar="NAME", help="The label, which becomes a column of turns.")
    ],
    runs: RunsArgument = None,
    from_: Annotated[
        Path | None, Option("--from", metavar="FILE", help="A table of run, problem, agent, round and NAME.")
    ] = None,
    function: Annotated[
        str | None, Option(metavar="FILE.py:F", help="A function from a list of turns to a list of values.")
    ] = None,
    batch: Annotated[int | None, Option(metavar="N", help="Turns in each call of it. Default: 64.")] = None,
    model: Annotated[str | None, Option(metavar="M", help="A model to ask about each turn.")] = None,
    prompt: Annotated[str | None, Option(metavar="TEXT", help="The question that it is asked.")] = None,
    choices: Annotated[
        list[str] | None, Option(metavar="A,B", help="The answers that it picks from. Default: yes,no.")
    ] = None,
    round: Annotated[int | None, Option(metavar="N", help="Label this round only.")] = None,
    max_tokens: Annotated[int | None, Option(metavar="T", help="The cap on a reply. Default: 4096.")] = None,
    temperature: Annotated[float | None, Option(metavar="X", help="The model's. Default: 0.")] = None,
    context: ContextOption = None,
    engine: EngineOption = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server.")] = None,
    api_key_env: ApiKeyEnvOption = None,
    engine_option: EngineOptionsOption = None,
    template_option: TemplateOptionsOption = None,
    shard: ShardOption = "0/1",
    ray: RayOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Attach a number or a text to stored turns.

    The values come from a file, from your function, or from a model that is asked about each turn. The same
    command again labels only what is missing. A stored value is never replaced.

    \b
    Examples:
      mad label --name reward --from rewards.csv
      mad label arm=sample --name reward --function score.py:reward
      mad label debate --name defers --model Qwen/Qwen3-8B --prompt "Does it defer to a peer?"
    """
    from mad_store.cli.progress import progress_bar

    with progress_bar("turns") as progress:
        result = open_store(store).label(
            runs,
            name=name,
            from_=from_,
            function=function,
            batch=batch,
            model=model,
            prompt=prompt,
            choices=columns(choices) if choices else None,
            round=round,
            max_tokens=max_tokens,
            temperature=temperature,
            context=context,
            engine=engine,
            base_url=base_url,
            api_key_env=api_key_env,
            engine_options=settings("--engine-option", engine_option),
            template_options=settings("--template-option", template_option),
            shard=shard_of(shard),
            ray=ray,
            progress=progress,
        )
    emit(result, format)


def agreement(
    a: Annotated[str, Argument(metavar="A", help="A label.")],
    b: Annotated[str, Argument(metavar="B", help="Another label.")],
    runs: RunsArgument = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLS", help="A row for each value of these columns of turns.")
    ] = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Give Cohen's kappa between two labels.

    It compares the turns that have both, and counts copies of a turn once.

    \b
    Examples:
      mad agreement defers defers_by_hand
      mad agreement defers defers_by_hand arm=debate --by round
    """
    emit(open_store(store).agreement(a, b, runs, by=columns(by)), format, percent=("agreement",))
