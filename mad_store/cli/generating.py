"""`mad run`."""

from __future__ import annotations

import json
import logging
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from mad_store.cli.options import FormatOption, StoreOption, TagOption, forwarded, open_store, pairs
from mad_store.schemas.errors import MadError

logger = logging.getLogger(__name__)


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


Text = str | None
Texts = list[str] | None
Number = int | None

ContextOption = Annotated[Number, _option("--context", "W", "The window in tokens. Default: the engine's.")]
EngineOption = Annotated[
    Text, _option("--engine", "E", "server if there is a URL, else vllm if installed, else transformers.")
]
BaseUrlOption = Annotated[
    Texts, _option("--base-url", "URL", "An OpenAI-compatible server. Once, or once per --model.")
]
ApiKeyEnvOption = Annotated[Text, _option("--api-key-env", "VAR", "The variable with the server's key.")]
EngineOptionsOption = Annotated[
    Texts, _option("--engine-option", "KEY=VALUE", "For the engine, such as tensor_parallel_size=2.")
]
TemplateOptionsOption = Annotated[
    Texts, _option("--template-option", "KEY=VALUE", "For the chat template, such as enable_thinking=false.")
]
ShardOption = Annotated[str, _option("--shard", "I/N", "Do part I of N of the problems. I counts from 0.")]
RayOption = Annotated[Text, _option("--ray", "ADDRESS", "Run local engines on this Ray cluster.")]


def settings(flag: str, texts: list[str] | None) -> dict[str, Any]:
    """Read a repeated KEY=VALUE flag, whose values are JSON or else text."""

    def value(text: str) -> Any:
        try:
            return json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            return text

    return {key: value(text) for key, text in pairs(flag, texts).items()}


def _temperature(text: str | None) -> float | str | None:
    try:
        return text if text is None or text == "spread" else float(text)
    except ValueError:
        raise MadError(f'--temperature takes a number or "spread", not "{text}".') from None


def shard_of(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())):
        raise MadError(f'--shard takes I/N, with I counting from 0, such as 0/4. "{text}" is not that.')
    return int(found[1]), int(found[2])


def run(
    study: Annotated[Path | None, typer.Argument(metavar="STUDY.toml", help="A study file.")] = None,
    models: Annotated[
        Texts, _option("--model", "M", "A model. Repeat to fill the seats in speaking order.")
    ] = None,
    task: Annotated[
        Text, _option("--task", "NAME|FILE", "A task, such as arithmetic or gsm8k, or a file.")
    ] = None,
    protocol: Annotated[
        Text, _option("--protocol", "P", "debate (default), sequential, sample or solo.")
    ] = None,
    agents: Annotated[
        Number, _option("--agents", "N", "Seats. Default: 3, 9 samples, or one per model.")
    ] = None,
    rounds: Annotated[
        Number, _option("--rounds", "R", "Default: 3 for debate, 4 for sequential, else 1.")
    ] = None,
    limit: Annotated[Number, _option("--limit", "K", "Problems. Default: all (100 of arithmetic).")] = None,
    control: Annotated[Text, _option("--control", "uniform|spread", "Also run the matched control.")] = None,
    name: Annotated[Text, _option("--name", "RUN", "The run's name, or the study's.")] = None,
    tags: TagOption = None,
    extend: Annotated[Text, _option("--extend", "RUN", "Start from this run's settings and turns.")] = None,
    seed: Annotated[Number, _option("--seed", "S", "The seed of the draws. Default: 0.")] = None,
    problem_seed: Annotated[
        Number, _option("--problem-seed", "S", "Picks the problems. Default: 42.")
    ] = None,
    difficulty: Annotated[
        Text, _option("--difficulty", "D", "Of arithmetic: easy, medium, hard or paper.")
    ] = None,
    personas: Annotated[
        Texts,
        _option("--persona", "P", "A name such as low-agreeableness, a prompt, or none. Once, or per seat."),
    ] = None,
    temperature: Annotated[
        Text, _option("--temperature", "X|spread", "Default: spread for a debate, else 1.")
    ] = None,
    top_p: Annotated[float | None, _option("--top-p", "X", "The nucleus-sampling bound. Default: 1.")] = None,
    max_tokens: Annotated[
        Number, _option("--max-tokens", "T", "A turn's cap. Default: 1/16 of the window.")
    ] = None,
    context: ContextOption = None,
    engine: EngineOption = None,
    base_url: BaseUrlOption = None,
    api_key_env: ApiKeyEnvOption = None,
    engine_options: EngineOptionsOption = None,
    template_options: TemplateOptionsOption = None,
    revision: Annotated[
        Texts, _option("--revision", "REV", "A hub branch or commit. Once, or once per --model.")
    ] = None,
    quantization: Annotated[Text, _option("--quantization", "Q", "vLLM's method, such as fp8.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan. Write nothing.")] = False,
    shard: ShardOption = "0/1",
    ray: RayOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Generate and record a run, or a whole study.

    The same command again generates only what is missing, so it is safe to stop at any time.

    \b
    Examples:
      mad run --model Qwen/Qwen3-8B --task gsm8k --limit 100 --control uniform
      mad run --model small --model small --model large --task mmlu-pro --protocol sequential --name wws
      mad run --extend wws --rounds 6 --name wws-longer
      mad run study.toml --dry-run
      mad run study.toml --shard 0/8
    """
    options: dict[str, Any] = forwarded(locals()) | {
        "tags": pairs("--tag", tags),
        "engine_options": settings("--engine-option", engine_options),
        "template_options": settings("--template-option", template_options),
        "temperature": _temperature(temperature),
        "shard": shard_of(shard),
    }
    from mad_store.cli.progress import progress_bar
    from mad_store.display.output import emit

    with progress_bar("turns") as progress:
        table = open_store(store).run(**options, progress=progress)
    rows = table.to_pyarrow().to_pylist()
    counts = ("generate", "generated", "shared", "stored", "failed")
    emit(rows, format, columns=("run", "turns", *counts, "window_needed", "window"))
    if dry_run:
        _sum_up(rows)
    elif any(row["failed"] for row in rows):
        raise typer.Exit(2)


def _sum_up(rows: list[dict[str, Any]]) -> None:
    arms: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        arms.setdefault(row["arm"] or row["protocol"], []).append(row)
    for arm, runs in (arms | {"In all": rows} if len(arms) > 1 else arms).items():
        generate, shared, stored = (sum(row[key] for row in runs) for key in ("generate", "shared", "stored"))
        line = f"{arm}: {len(runs):,} run{'s' * (len(runs) > 1)}, {generate:,} turns to generate"
        line += f", {shared:,} shared" * bool(shared) + f", {stored:,} stored" * bool(stored)
        if runs is not rows or len(arms) == 1:
            tightest = max(runs, key=lambda row: row["window_needed"] / (row["window"] or float("inf")))
            window = f"{tightest['window']:,}" if tightest["window"] else "an unknown one"
            line += f"; needs a window of {tightest['window_needed']:,}, has {window}"
            line += " (too small)" * (tightest["fits"] is False)
        logger.info("%s.", line)
