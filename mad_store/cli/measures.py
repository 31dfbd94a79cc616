"""The options and tables that compare, trend, fit and summary share."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from mad_store.cli import voting
from mad_store.cli.options import Format, FormatOption, ParserOption, StoreOption, forwarded, open_store

Row = dict[str, Any]


def option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


ByOption = Annotated[
    list[str] | None, option("--by", "COLS", "A row for each value of these tags or columns.")
]
MetricOption = Annotated[
    str,
    option(
        "--metric",
        "NAME",
        "accuracy, influence, flip_rate, corrective_rate, harmful_rate, neutral_rate, words, generations, "
        "tokens, prompt_tokens, completion_tokens, seconds, gap, rescue, precision, strict_precision or "
        "recall. With --data, any column.",
    ),
]
PreferOption = Annotated[
    str | None,
    option("--prefer", "max:COL", "Of two runs for one cell, take that with the max: or min: COL."),
]
DataOption = Annotated[
    Path | None,
    option("--data", "FILE", "Read this CSV or Parquet file, a row per cell, in place of the store."),
]
JudgesOption = Annotated[
    list[str] | None, option("--judge", "MODEL", "For precision and recall, use these judges alone.")
]
OneRuleOption = Annotated[str | None, typer.Option(metavar="RULE", help="The rule for this side alone.")]
OneRoundOption = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="The round for this side alone.")
]
OneParserOption = Annotated[str | None, typer.Option(metavar="NAME", help="The reading for this side alone.")]


def _shared(
    data: DataOption = None,
    rule: voting.RuleOption = None,
    round: voting.RoundOption = None,
    parser: ParserOption = None,
    ties: voting.TiesOption = "first",
    calibrate: voting.CalibrateOption = None,
    solo: voting.SoloOption = None,
    side: voting.SideOption = None,
    judges: JudgesOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """The options with which trend, fit and summary all end."""


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the options of `_shared` in place of the command's `**shared`."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = [one.replace(kind=one.KEYWORD_ONLY) for one in inspect.signature(_shared).parameters.values()]
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return command


def call(method: str, flags: dict[str, Any]) -> list[Row]:
    """Call the method whose parameters have the names of the command's."""
    from mad_store.api.core import fetch_all

    flags = flags | flags.get("shared", {})
    result = getattr(open_store(flags["store"]), method)(**forwarded(flags, "shared"))
    return result if isinstance(result, list) else fetch_all(result)


def is_rate(metric: str, data: Path | None) -> bool:
    from mad_store.analysis.metrics import METRICS

    return data is None and METRICS[metric].rate


def emit_sections(
    rows: list[Row], format: Format, keys: Sequence[str], sections: Mapping[str, Sequence[str]], *, rate: bool
) -> None:
    """A table for each section that has something to show. `json` and `csv` carry them all in one."""
    from mad_store.display.output import emit

    if format in ("json", "csv"):
        return emit(rows, format)
    shares = ["overflow_a", "overflow_b", "truncated_a", "truncated_b"] + rate * ["mean_a", "mean_b"]
    points = rate * ["delta", "ci_low", "ci_high", "detectable", "boot_low", "boot_high", "delta_unaffected"]
    for place, (title, names) in enumerate(sections.items()):
        known = [name for name in names if any(row.get(name) is not None for row in rows)]
        if known:
            print(end="\n" * bool(place))
            shown = [
                name for name in names if name in known or name in ("p", *shares, "tokens_a", "tokens_b")
            ]
            emit(rows, format, columns=[*keys, *shown], percent=shares, points=points, title=title)
    return None
