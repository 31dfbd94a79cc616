"""The report's figures. Each takes one panel's rows, and gives every team the same weight in a mean."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from pandas import DataFrame, Series

from mad_store.report.series import CURVE

# Okabe and Ito's colours, which colour-blind readers tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#555555")
_MARKERS = "osD^vPX"
_FLIPS = {"corrective": "#009e73", "harmful": "#d55e00", "neutral": "#aaaaaa"}
_GUIDE: dict[str, Any] = {"color": "#888888", "linewidth": 0.8, "linestyle": "--"}


def _styles(lines: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Marks are not clipped, so that one at 0% or 100% shows whole."""
    return {
        name: {
            "color": COLOURS[place % len(COLOURS)],
            "marker": _MARKERS[place % len(_MARKERS)],
            "clip_on": False,
        }
        for place, name in enumerate(sorted(set(lines)))
    }


def _means(rows: DataFrame, by: list[str], values: list[str]) -> DataFrame:
    return rows.groupby([*by, "team_key"])[values].mean().groupby(by).mean()


def _wrapped(label: str, width: int) -> str:
    return "\n".join(textwrap.wrap(label, width, max_lines=5, placeholder="…"))


def _legend(axes: Axes, entries: Sequence[tuple[Any, str]]) -> None:
    """Under the plot, where long names hide nothing."""
    axes.legend(
        [handle for handle, _ in entries],
        [_wrapped(label, 64) for _, label in entries],
        loc="upper left",
        bbox_to_anchor=(0, -0.19),
        borderaxespad=0,
        ncols=2 if all(len(label) <= 28 for _, label in entries) else 1,
    )


def _share(axis: Any, label: str) -> None:
    """Within 0% and 100%, and at least ten points wide, so that noise does not fill the plot."""
    low, high = np.clip(axis.get_view_interval(), 0, 1)
    if high - low < 0.1:
        low = min(max((low + high) / 2 - 0.05, 0), 0.9)
        high = low + 0.1
    axis.axes.set(**{f"{axis.axis_name}lim": (low, high)})
    axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")
    axis.set_label_text(label)


def _doubling(axes: Axes, values: Series, label: str) -> None:
    if values.min() > 0 and values.max() >= 8 * values.min():
        axes.set_xscale("log", base=2)
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel(label)


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    """A labelled row per category, from the top."""
    wrapped = [_wrapped(label, 28) for label in labels]
    axes.set_yticks(range(len(labels)), wrapped)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.yaxis.grid(False)
    lines = max(label.count("\n") for label in wrapped) + 1
    axes.figure.set_size_inches(3.4, 0.5 + len(labels) * (0.2 + 0.16 * lines))  # type: ignore[union-attr]


def _strip(axes: Axes, place: int, rows: DataFrame, value: str) -> None:
    """A dot per run, and a bar at their mean."""
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(rows)) * (len(rows) > 1)
    dots: dict[str, Any] = {
        "alpha": max(0.15, min(0.9, 3 / len(rows) ** 0.5)),
        "markeredgewidth": 0,
        "markersize": 8,
    }
    axes.plot(rows[value], place + jitter, ".", color=COLOURS[0], clip_on=False, **dots)
    mean = rows.groupby("team_key")[value].mean().mean()
    axes.plot(
        [mean] * 2, [place - 0.35, place + 0.35], color="black", linewidth=1.2, zorder=1.9, clip_on=False
    )


def _lines(axes: Axes, rows: DataFrame, x: str, y: str, x_label: str, y_label: str) -> None:
    """A share against a whole number, a line for each `line`."""
    means = _means(rows, ["line", x], [y])[y]
    entries = [
        (axes.plot(means[name].index, means[name].to_numpy(), **look)[0], name)
        for name, look in _styles(rows["line"]).items()
    ]
    _legend(axes, entries)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(11, integer=True, min_n_ticks=1))
    axes.set_xlabel(x_label)
    _share(axes.yaxis, y_label)


def comparisons(axes: Axes, rows: DataFrame) -> None:
    for place, row in enumerate(rows.to_dict("records")):
        if not row["off_scale"]:
            axes.plot(
                [100 * row["ci_low"], 100 * row["ci_high"]], [place] * 2, color=COLOURS[0], linewidth=1.2
            )
        else:
            axes.text(
                1.02,
                place,
                "wider than\nthe scale",
                size=7,
                va="center",
                transform=axes.get_yaxis_transform(),
            )
        axes.plot(100 * row["delta"], place, "o", color=COLOURS[0], clip_on=False)
    axes.axvline(0, **_GUIDE)
    _rows(axes, list(rows["line"]))
    axes.set_xlim(*np.clip(axes.get_xlim(), -100, 100))
    axes.set_xlabel("difference, in points")


def accuracy(axes: Axes, rows: DataFrame) -> None:
    groups = dict(list(rows.groupby("line")))
    for place, group in enumerate(groups.values()):
        if len(group) > 1:
            _strip(axes, place, group, "accuracy")
        else:
            run = group.iloc[0]
            axes.plot([run["ci_low"], run["ci_high"]], [place] * 2, color=COLOURS[0], linewidth=1)
            axes.plot(run["accuracy"], place, "o", color=COLOURS[0], clip_on=False)
    _rows(axes, list(groups))
    _share(axes.xaxis, "accuracy")


def rounds(axes: Axes, rows: DataFrame) -> None:
    _lines(axes, rows, "round", "accuracy", "round", "accuracy of the vote")


def unanimity(axes: Axes, rows: DataFrame) -> None:
    _lines(axes, rows, "round", "unanimous", "round", "problems on which all seats agree")


def budget(axes: Axes, rows: DataFrame) -> None:
    unit = "tokens" if rows["tokens"].notna().all() else "generations"
    marks, samples = rows[rows["line"] != CURVE], rows[rows["line"] == CURVE]
    samples = samples[samples.groupby("k")["team_key"].transform("nunique") == samples["team_key"].nunique()]
    curve, means = (
        _means(samples, ["k"], [unit, "accuracy"]),
        _means(marks, ["line"], [unit, "accuracy", "k"]),
    )
    entries = []
    if len(curve):
        entries.append((axes.plot(curve[unit], curve["accuracy"], color="#333333", linewidth=1.2)[0], CURVE))
    debates = set(marks.loc[~marks["protocol"].isin(["solo", "sample"]), "line"])
    for name, look in _styles(marks["line"]).items():
        spent, right, k = means.loc[name]
        entries.append((axes.plot(spent, right, linestyle="", zorder=3, markersize=6, **look)[0], name))
        if name in debates and len(curve) and k <= curve.index.max():
            x, y = (np.interp(k, curve.index, curve[column]) for column in (unit, "accuracy"))
            axes.plot([spent, x], [right, y], ":", color=look["color"], linewidth=1)
    _legend(axes, entries)
    _doubling(axes, rows[unit], f"{unit} per problem")
    _share(axes.yaxis, "accuracy")


def flips(axes: Axes, rows: DataFrame) -> None:
    shares = _means(rows.assign(**{kind: rows[kind] / rows["pairs"] for kind in _FLIPS}), ["line"], [*_FLIPS])
    bars = [
        axes.barh(np.arange(len(shares)) + 0.27 * step, shares[kind], 0.27, color=colour)
        for step, (kind, colour) in enumerate(_FLIPS.items(), -1)
    ]
    _rows(axes, [f"{name} ({n:,} chances)" for name, n in rows.groupby("line")["pairs"].sum().items()])
    _share(axes.xaxis, "share of chances to flip (a debater on a problem)")
    axes.legend(bars, list(_FLIPS), loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)


def influence(axes: Axes, rows: DataFrame) -> None:
    groups = dict(list(rows.groupby("line")))
    for place, group in enumerate(groups.values()):
        _strip(axes, place, group, "influence")
    axes.axvline(0.5, **_GUIDE)
    _rows(axes, [f"{name} ({group['eligible'].sum():,} eligible)" for name, group in groups.items()])
    axes.set_xlim(0, 1)
    _share(axes.xaxis, "influence of the strong side")


def ladder(axes: Axes, rows: DataFrame) -> None:
    _lines(axes, rows, "rung", "accuracy", "rung, from the least diverse team to the most", "accuracy")


def window(axes: Axes, rows: DataFrame) -> None:
    _lines(axes, rows, "context", "accuracy", "", "accuracy")
    _doubling(axes, rows["context"], "window, in tokens")
    axes.set_xticks(sorted(set(rows["context"])))
