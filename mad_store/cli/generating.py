"""`mad run`."""

from __future__ import annotations

import inspect
import json
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec.inspect import BoolType, DictType, FloatType, IntType, ListType, NoneType, type_info

from mad_store.cli.options import Format, FormatOption, StoreOption, open_store, pairs
from mad_store.schemas.errors import MadError
from mad_store.schemas.run_options import RunOptions, described, flag_of

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)


Text = str | None
Texts = list[str] | None
Number = int | None
_KINDS: dict[type, Any] = {
    ListType: Texts,
    DictType: Texts,
    IntType: Number,
    FloatType: float | None,
    BoolType: bool,
}


def _option(key: str) -> Any:
    meta = described(key)
    return typer.Option(flag_of(key), metavar=(meta.extra or {})["metavar"] or None, help=meta.description)


ContextOption = Annotated[Number, _option("context")]
EngineOption = Annotated[Text, _option("engine")]
BaseUrlOption = Annotated[Texts, _option("base_url")]
ApiKeyEnvOption = Annotated[Text, _option("api_key_env")]
EngineOptionsOption = Annotated[Texts, _option("engine_options")]
TemplateOptionsOption = Annotated[Texts, _option("template_options")]
ShardOption = Annotated[
    str, typer.Option("--shard", metavar="I/N", help="Do part I of N of the problems. I counts from 0.")
]
RayOption = Annotated[
    Text, typer.Option("--ray", metavar="ADDRESS", help="Run local engines on this Ray cluster.")
]


def settings(flag: str, texts: list[str] | None) -> dict[str, Any]:
    """Read a repeated KEY=VALUE flag, whose values are JSON or else text."""
    from mad_store.generators.inputs.files import shallow, too_deep

    def value(text: str) -> Any:
        try:
            found = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            return text
        except RecursionError:
            raise too_deep(flag) from None
        return shallow(found, flag)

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


def _with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each of a run's options, after its first argument."""
    first, *own, _ = inspect.signature(command, eval_str=True).parameters.values()
    flags = []
    for field in type_info(RunOptions).fields:  # type: ignore[attr-defined]
        bare = field.type.type
        kinds = {type(one) for one in getattr(bare, "types", [bare])} - {NoneType}
        kind = _KINDS.get(kinds.pop(), Text) if len(kinds) == 1 else Text
        flags.append(
            first.replace(
                name=field.name,
                annotation=Annotated[kind, _option(field.name)],
                default=False if kind is bool else None,
            )
        )
    command.__signature__ = inspect.Signature([first, *flags, *own])  # type: ignore[attr-defined]
    command.__annotations__ = {}
    return command


@_with_run_options
def run(
    study: Annotated[Path | None, typer.Argument(metavar="STUDY.toml", help="A study file.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan. Write nothing.")] = False,
    shard: ShardOption = "0/1",
    ray: RayOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Generate and record a run, or a whole study.

    The same command again generates only what is missing, so it is safe to stop at any time.

    \b
    Examples:
      mad run --model Qwen/Qwen3-8B --task gsm8k --limit 100 --control uniform
      mad run --model small --model small --model large --task mmlu-pro --protocol sequential --name wws
      mad run --extend wws --rounds 6 --name wws-longer
      mad run --model small --task gsm8k --agents 5 --topology ring --until consensus --judge large
      mad run --model small --task gsm8k --protocol mine.py:relay --control uniform
      mad run study.toml --dry-run
      mad run study.toml --shard 0/8
    """
    options["tags"], options["temperature"] = (
        pairs("--tag", options["tags"]),
        _temperature(options["temperature"]),
    )
    for key in ("engine_options", "template_options"):
        options[key] = settings(flag_of(key), options[key])
    part = shard_of(shard)
    from mad_store.cli.progress import progress_bar

    with progress_bar("turns") as progress:
        table = open_store(store).run(
            study, dry_run=dry_run, shard=part, ray=ray, progress=progress, **options
        )
    show_turns(table, format, dry_run=dry_run)


def show_turns(table: Table, format: Format, *, dry_run: bool) -> list[dict[str, Any]]:
    """Print each run's turns, and fail if some are missing."""
    from mad_store.display.output import emit

    rows = table.to_pyarrow().to_pylist()
    unasked = [key for key in ("scripted", "edited") if any(row[key] for row in rows)]
    counts = ("generate", "generated", "shared", *unasked, "stored", "failed")
    emit(rows, format, columns=("run", "turns", *counts, "window_needed", "window"))
    if dry_run:
        _sum_up(rows)
    elif any(row["failed"] for row in rows):
        raise typer.Exit(2)
    return rows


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
