"""mad judge, mad factuality."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from mad_store.cli.generating import (
    ApiKeyEnvOption,
    BaseUrlOption,
    ContextOption,
    EngineOption,
    EngineOptionsOption,
    RayOption,
    ShardOption,
    TemplateOptionsOption,
    settings,
    shard_of,
)
from mad_store.cli.options import FormatOption, RunsArgument, StoreOption, flags, open_store, pairs
from mad_store.display.output import emit

VendorOption = Annotated[
    list[str] | None,
    Option(
        "--vendor", metavar="JUDGE=NAME", help="A judge's vendor, where its name misleads. Repeat for more."
    ),
]

_RATES = ("precision", "strict_precision", "recall")
_SCORES = ("run", "judge", "problem", "problems", *_RATES, "refusals", "unparsed", "unjudged")


def judge(
    model: Annotated[list[str], Option("--model", metavar="M", help="A judge. Repeat for a panel.")],
    runs: RunsArgument = None,
    vendor: VendorOption = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Store one judge's verdicts under this name.")
    ] = None,
    max_tokens: Annotated[int, Option("--max-tokens", metavar="T", help="The cap on a judge's text.")] = 4096,
    temperature: Annotated[
        float, Option("--temperature", metavar="X", help="The judges' temperature.")
    ] = 0.0,
    context: ContextOption = None,
    engine: EngineOption = None,
    base_url: BaseUrlOption = None,
    api_key_env: ApiKeyEnvOption = None,
    engine_option: EngineOptionsOption = None,
    template_option: TemplateOptionsOption = None,
    shard: ShardOption = "0/1",
    ray: RayOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Have a panel of models label biographies' claims.

    Each judge checks every claim against the reference, and every reference fact against the biography. The
    same command again makes only the verdicts that are missing. `mad factuality` scores them.

    \b
    Examples:
      mad judge --model google/gemma-3-27b-it --model openai/gpt-oss-20b
      mad judge arm=debate --model openai/gpt-oss-120b --base-url http://localhost:8000/v1
    """
    from mad_store.cli.progress import progress_bar

    with progress_bar("verdicts") as progress:
        result = open_store(store).judge(
            runs,
            models=model,
            vendors=pairs("--vendor", vendor),
            name=name,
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


@flags("where")
def factuality(
    runs: RunsArgument = None,
    judge: Annotated[
        list[str] | None,
        Option("--judge", metavar="NAME", help="A judge of the panel. Repeat for more. Default: all."),
    ] = None,
    vendor: VendorOption = None,
    by_problem: Annotated[bool, Option("--by-problem", help="Give a row per subject.")] = False,
    agreement: Annotated[bool, Option("--agreement", help="Give Cohen's kappa per pair of judges.")] = False,
    disagreements: Annotated[
        bool, Option("--disagreements", help="List the claims on which judges differ.")
    ] = False,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Score judged biographies: precision, recall and kappa.

    It reads stored verdicts and loads no model. The "panel" row averages within vendors, then over them.

    \b
    Examples:
      mad factuality
      mad factuality arm=debate --agreement
      mad factuality --disagreements --format csv
    """
    result = open_store(store).factuality(
        runs,
        judges=judge,
        vendors=pairs("--vendor", vendor),
        by_problem=by_problem,
        agreement=agreement,
        disagreements=disagreements,
        **options,
    )
    shown = None if agreement or disagreements else _SCORES
    emit(result, format, percent=(*_RATES, "agreement"), columns=shown)
