"""`mad report`."""

import logging
from pathlib import Path
from typing import Any, Literal

from mad_store.cli.flags import RUNS, SOLO, Flag, command
from mad_store.store import Store

logger = logging.getLogger(__name__)


@command(
    RUNS,
    Flag("--output -o FILE", "The page to write.", Path),
    Flag("--figures DIR", "Also save each figure in this folder.", Path),
    Flag("--figure-format", "The format of those files.", Literal["pdf", "svg"]),
    Flag("--title TEXT", "The page's heading."),
    Flag("--by COLS", "Also give the results for each value of these meta keys or tags.", list[str]),
    Flag("--no-text", "Leave out questions and transcripts.", bool),
    SOLO,
)
def report(store: Store, no_text: bool, **given: Any) -> None:
    """Write one HTML page of comparisons and plots, ready to send.

    Each comparison opens to the problems behind it, and names its command. The page needs no network.

    \b
    Examples:
      mad report --output report.html
      mad report task=math --by level --no-text --output math.html --figures figures
    """
    page = store.report(text=not no_text, **given)
    quoted = (
        "without questions or transcripts"
        if no_text
        else "with questions and transcripts (--no-text omits them)"
    )
    figures = f" Its figures are in {given['figures']}." if "figures" in given else ""
    logger.info("Wrote %s, %s.%s", page, quoted, figures)
