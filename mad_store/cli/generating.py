"""`mad run`, and the flags of every command that loads a model."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from msgspec.inspect import BoolType, DictType, FloatType, IntType, ListType, NoneType, type_info

from mad_store.cli.flags import Flag, command, pairs
from mad_store.cli.progress import progress_bar
from mad_store.db.handle import fetch_all
from mad_store.display.output import Format, emit
from mad_store.schemas.errors import MadError
from mad_store.schemas.run_options import RunOptions, described, flag_of
from mad_store.store import Store

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)


def _settings(flag: str, texts: list[str]) -> dict[str, Any]:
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


def _temperature(flag: str, text: str) -> float | str:
    try:
        return text if text == "spread" else float(text)
    except ValueError:
        raise MadError(f'{flag} takes a number or "spread", not "{text}".') from None


def _shard(flag: str, text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())):
        raise MadError(f'{flag} takes I/N, with I counting from 0, such as 0/4. "{text}" is not that.')
    return int(found[1]), int(found[2])


def _run_flags() -> Iterator[Flag]:
    kinds: dict[type, Any] = {
        ListType: list[str],
        DictType: list[str],
        IntType: int,
        FloatType: float,
        BoolType: bool,
    }
    readers: dict[str, Any] = {"tags": pairs, "temperature": _temperature}
    readers |= {"engine_options": _settings, "template_options": _settings}
    for field in type_info(RunOptions).fields:  # type: ignore[attr-defined]
        about, bare = described(field.name), field.type.type
        types = {type(one) for one in getattr(bare, "types", [bare])} - {NoneType}
        kind = kinds.get(types.pop(), str) if len(types) == 1 else str
        usage = f"{flag_of(field.name)} {(about.extra or {})['metavar']}"
        yield Flag(usage, about.description, kind, field.name, readers.get(field.name))


OF_RUN = {flag.parameter: flag for flag in _run_flags()}
DRY_RUN = Flag("--dry-run", "Show the plan. Write nothing.", bool)
_CLUSTER = (
    Flag("--shard I/N", "Do part I of N of the problems. I counts from 0.", read=_shard),
    Flag("--ray ADDRESS", "Run local engines on this Ray cluster."),
)
_OF_ENGINE = ("context", "engine", "base_url", "api_key_env", "engine_options", "template_options")
ENGINE = (*(OF_RUN[name] for name in _OF_ENGINE), *_CLUSTER)


@command(Flag("STUDY.toml", "A study file.", Path, "study"), *OF_RUN.values(), DRY_RUN, *_CLUSTER)
def run(store: Store, format: Format, **given: Any) -> None:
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
    with progress_bar("turns") as progress:
        table = store.run(progress=progress, **given)
    show_turns(table, format, dry_run=given["dry_run"])


def show_turns(table: Table, format: Format, *, dry_run: bool) -> list[dict[str, Any]]:
    """Print each run's turns, and fail if some are missing."""
    rows = fetch_all(table)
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
