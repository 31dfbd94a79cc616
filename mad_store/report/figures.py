"""Which figures there are, and how each is drawn and saved."""

import io
import logging
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from mad_store.report import fonts, plots
from mad_store.report.series import Panel

logger = logging.getLogger(__name__)


class Kind(NamedTuple):
    draw: Callable[[Axes, DataFrame], None]
    title: str
    caption: str
    command: str | None = None
    """The one that prints its numbers."""


KINDS = {
    "comparisons": Kind(plots.comparisons, "Differences", "Each comparison above, with its 95% interval."),
    "accuracy": Kind(
        plots.accuracy,
        "Accuracy",
        "A single run has its 95% Wilson interval. Several have a dot each and a bar at their teams' mean.",
        "vote",
    ),
    "rounds": Kind(
        plots.rounds, "Accuracy by round", "The vote, had the run stopped at that round.", "rounds"
    ),
    "unanimity": Kind(
        plots.unanimity,
        "Unanimity by round",
        "The share of problems on which every seat gives the same parsed answer.",
        "rounds",
    ),
    "budget": Kind(
        plots.budget,
        "Accuracy against tokens",
        "A mark per condition: its prompt and completion tokens, or its generations where tokens were not "
        "recorded. The dark curve is the vote of k independent samples from the same teams, with ties split "
        "evenly. A dotted line joins a debate to the point on it that has as many generations, which is the "
        "one to beat.",
        "curve",
    ),
    "flips": Kind(
        plots.flips,
        "Flips",
        "Answers that changed between an agent's first round and its last: to right, from right, or neither.",
        "flips",
    ),
    "influence": Kind(
        plots.influence,
        "Influence by speaking order",
        "How often the final answer was the strong side's standalone answer, among the eligible problems, "
        "where it was exactly one side's. A dot per run, and a bar at their teams' mean.",
        "influence",
    ),
    "ladder": Kind(
        plots.ladder, "The persona ladder", "Accuracy from the least diverse team to the most.", "vote"
    ),
    "window": Kind(
        plots.window,
        "Accuracy against window",
        "Runs that were repeated at another window, by arm and agents × rounds.",
        "vote",
    ),
}

_STYLE = {
    "text.parse_math": False,  # A $ in a run's name is a dollar sign.
    "svg.fonttype": "none",
    "svg.hashsalt": "mad-store",
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "grid.color": "#e8e8e8",
    "savefig.bbox": "tight",
}
_UNDATED = {"svg": dict.fromkeys(("Creator", "Date", "Format", "Type")), "pdf": {"CreationDate": None}}


class Drawn(NamedTuple):
    kind: str
    caption: str
    name: str
    """Fit for a file, and unique."""
    saved: dict[str, bytes]
    """By format."""

    @property
    def inline(self) -> str:
        """The SVG, with ids that no other figure on the page has."""
        svg = self.saved["svg"].decode()
        own = re.compile(r'( id="| xlink:href="#|"url\(#)')
        return re.sub("<[^>]*>", lambda tag: own.sub(rf"\1{self.name}-", tag[0]), svg[svg.index("<svg") :])


def _saved(panel: Panel, format: str) -> bytes:
    rows = panel.rows
    families, lacking = fonts.covering(set(rows["line"]))
    if lacking and format == "pdf":  # An SVG keeps its text, for the reader's fonts to draw.
        logger.warning("No installed font draws some names, so the PDF figures spell their code points.")
        rows = rows.assign(line=rows["line"].map(lambda name: fonts.spelt(name, lacking)))
    # Other scripts often come as OpenType, which matplotlib embeds soundly only as Type 3.
    own = {"font.family": [*families, "sans-serif"]} | ({"pdf.fonttype": 3} if families[1:] else {})
    with style.context(["default", _STYLE, own]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, file = Figure(figsize=(4.8, 2.9)), io.BytesIO()
        KINDS[panel.kind].draw(figure.subplots(), rows)
        figure.savefig(file, format=format, metadata=_UNDATED[format])
    return file.getvalue()


def draw(panels: Iterable[Panel], also: str | None) -> Iterator[Drawn]:
    """Each panel as SVG, and in one more format if asked."""
    taken = Counter[str]()
    for panel in panels:
        stem = re.sub(r"[^a-z0-9]+", "-", f"{panel.kind}-{panel.task.lower()}")[:70].strip("-")
        taken[stem] += 1
        name = stem if taken[stem] == 1 else f"{stem}--{taken[stem]}"
        yield Drawn(
            panel.kind,
            panel.caption,
            name,
            {format: _saved(panel, format) for format in {"svg", also or "svg"}},
        )
