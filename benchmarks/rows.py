"""A measured figure beside its baseline and its target, as a row of a Markdown table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from benchmarks.measure import Timed

MISSED, FAILED = "**missed**", "**failed**"
GB = 1000
LINEAR = 1.2
"""Time counts as linear if ten times the input takes within this of ten times as long."""
COLUMNS = ("work", "mad-store", "against", "its figure", "ratio", "target", "peak MB")


def line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def header(*columns: str) -> str:
    return line(columns) + "\n" + "|---" * len(columns) + "|"


def _value(figure: Timed | float) -> float:
    return figure.seconds if isinstance(figure, Timed) else figure


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:#.3g}"


@dataclass(frozen=True)
class Row:
    work: str
    ours: Timed | float
    against: str = ""
    baseline: Timed | float | None = None
    faster: float | None = None
    """A target: the least baseline / ours."""
    within: float | None = None
    """A target: the greatest ours / baseline."""
    least: float | None = None
    most: float | None = None
    """Targets for our figure itself."""
    peak: float | None = None
    """A target for our peak memory, in MB."""
    unit: str = "s"

    def _figure(self, figure: Timed | float | None) -> str:
        return "" if figure is None else f"{_number(_value(figure))} {self.unit}".replace(" %", "%")

    def _targets(self) -> Iterator[tuple[str, bool]]:
        ours = _value(self.ours)
        if self.faster:
            yield f"{self.faster:g}x", _value(self.baseline) / ours >= self.faster
        if self.within:
            yield f"within {self.within:g}x", ours / _value(self.baseline) <= self.within
        if self.least and self.least == self.most:
            yield f"exactly {self._figure(self.least)}", ours == self.least
        elif self.least and self.most:
            yield f"{self.least} to {self._figure(self.most)}", self.least <= ours <= self.most
        elif self.least:
            yield f"at least {self._figure(self.least)}", ours >= self.least
        elif self.most:
            yield f"at most {self._figure(self.most)}", ours <= self.most
        if self.peak:
            yield f"{self.peak / GB:g} GB", self.ours.peak_mb <= self.peak

    def _ratio(self) -> str:
        if self.baseline is None:
            return ""
        ratio = _value(self.ours) / _value(self.baseline)
        return f"{_number(1 / ratio)}x faster" if self.faster and ratio < 1 else f"{ratio:.2f}x"

    def __str__(self) -> str:
        sides = (self.ours, self.baseline)
        targets = ", ".join(text if met else f"{text} {MISSED}" for text, met in self._targets())
        peaks = " / ".join(f"{side.peak_mb:,.0f}" for side in sides if getattr(side, "peak_mb", None))
        ours, baseline = map(self._figure, sides)
        return line([self.work, ours, self.against, baseline, self._ratio(), targets, peaks])
