"""Which figures there are, and how each is drawn and saved."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from mad_store.report import plots
from mad_store.schemas.spelling import printable


class Kind(NamedTuple):
    draw: Callable[[Axes, DataFrame, plots.Styles], None]
    title: str
    caption: str


KINDS = {
    "accuracy": Kind(
        plots.accuracy,
        "Accuracy",
        "A single run has its 95% Wilson interval. Several have a dot each and a bar at their mean.",
    ),
    "rounds": Kind(plots.rounds, "Accuracy by round", "The vote, had the run stopped at that round."),
    "unanimity": Kind(
        plots.unanimity,
        "Unanimity by round",
        "The share of problems on which every seat gives the same parsed answer.",
    ),
    "budget": Kind(
        plots.budget,
        "Accuracy against tokens",
        "A mark per run: its prompt and completion tokens, or its generations where tokens were not "
        "recorded. A dark line is the vote of k independent samples, the bar for a debate of the same models "
        "to beat; at most 20 teams have one.",
    ),
    "flips": Kind(
        plots.flips,
        "Flips",
        "Answers that changed between an agent's first round and its last: to right, from right, or neither.",
    ),
    "influence": Kind(
        plots.influence,
        "Influence by speaking order",
        "How often the final answer was the strong side's standalone answer, among problems where it was "
        "exactly one side's. A dot per run, and a bar at their mean.",
    ),
    "personas": Kind(
        plots.personas,
        "Persona deltas",
        "Each run with personas, against the same models and problems without. A bar marks the mean.",
    ),
    "ladder": Kind(plots.ladder, "The persona ladder", "Accuracy from the least diverse team to the most."),
    "window": Kind(
        plots.window,
        "Accuracy against window",
        "Runs that were repeated at another window, by arm and agents × rounds.",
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
    task: str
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


def draw(
    data: Mapping[str, DataFrame], runs: DataFrame, tasks: Sequence[str], formats: set[str]
) -> Iterator[Drawn]:
    """A figure for each kind and task that has rows. Accuracy on different tasks never shares an axis."""
    stems = [re.sub(r"[^a-z0-9]+", "-", task.lower())[:60].strip("-") for task in tasks]
    for kind, spec in KINDS.items():
        for place, (task, stem) in enumerate(zip(tasks, stems, strict=True), 1):
            if kind not in data or (rows := data[kind][data[kind]["task"] == task]).empty:
                continue
            name = "-".join(filter(None, (kind, stem, str(place) * (stems.count(stem) > 1))))
            with style.context(["default", _STYLE]), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")
                figure = Figure(figsize=(5.4, 3.2))
                spec.draw(figure.subplots(), rows, plots.styles(runs.loc[runs["task"] == task, "series"]))
                saved = {format: io.BytesIO() for format in formats}
                for format, file in saved.items():
                    figure.savefig(file, format=format, metadata=_UNDATED[format])
            yield Drawn(
                kind, printable(task), name, {format: file.getvalue() for format, file in saved.items()}
            )
