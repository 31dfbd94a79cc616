"""`mad judge` and `mad factuality`."""

from typing import Any

from mad_store.cli.flags import BY_PROBLEM, RUNS, Flag, command, pairs
from mad_store.cli.generating import ENGINE
from mad_store.cli.progress import progress_bar
from mad_store.display.output import Format, emit
from mad_store.store import Store

_VENDOR = Flag(
    "--vendor JUDGE=NAME",
    "A judge's vendor, where its name misleads. Repeat for more.",
    list[str],
    "vendors",
    pairs,
)
_RATES = ("precision", "strict_precision", "recall")
_SCORES = ("run", "judge", "problem", "problems", *_RATES, "refusals", "unparsed", "unjudged")


@command(
    RUNS,
    Flag("--model M", "A judge. Repeat for a panel.", list[str], "models"),
    _VENDOR,
    Flag("--name NAME", "Store one judge's verdicts under this name."),
    Flag("--max-tokens T", "The cap on a judge's text.", int),
    Flag("--temperature X", "The judges' temperature.", float),
    *ENGINE,
)
def judge(store: Store, format: Format, **given: Any) -> None:
    """Have a panel of models check biographies' claims.

    Each judge checks every claim against the reference, and every reference fact against the biography. The
    same command again makes only the verdicts that are missing. `mad factuality` scores them.

    \b
    Examples:
      mad judge --model google/gemma-3-27b-it --model openai/gpt-oss-20b
      mad judge arm=debate --model openai/gpt-oss-120b --base-url http://localhost:8000/v1
    """
    with progress_bar("verdicts") as progress:
        result = store.judge(progress=progress, **given)
    emit(result, format)


@command(
    RUNS,
    Flag("--judge NAME", "A judge of the panel. Repeat for more. Default: all.", list[str], "judges"),
    _VENDOR,
    BY_PROBLEM._replace(help="Give a row per person."),
    Flag("--agreement", "Give Cohen's kappa for each two judges.", bool),
    Flag("--disagreements", "List the claims on which judges differ.", bool),
)
def factuality(store: Store, format: Format, **given: Any) -> None:
    """Score judged biographies: precision, recall and kappa.

    It reads stored verdicts and loads no model. The "panel" row averages within vendors, then over them.

    \b
    Examples:
      mad factuality
      mad factuality arm=debate --agreement
      mad factuality --disagreements --format csv
    """
    shown = None if given["agreement"] or given["disagreements"] else _SCORES
    emit(store.factuality(**given), format, percent=(*_RATES, "agreement"), columns=shown)
