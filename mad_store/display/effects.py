"""The table of `mad effect`, whose rows may each have another unit."""

from __future__ import annotations

from itertools import takewhile
from typing import TYPE_CHECKING, Any

from mad_store.db.handle import fetch_all
from mad_store.display.output import EXACT, Format, emit
from mad_store.schemas import spelling

if TYPE_CHECKING:
    from ibis import Table


def spelt(row: dict[str, Any], *, of_effects: bool = False) -> dict[str, Any]:
    """Shares in percent and points, and other metrics as they are."""
    share = row["unit"] == "share"
    change = spelling.points if share else "{:+,.4g}".format
    mean = change if of_effects else spelling.percent if share else "{:,.4g}".format
    interval = None if row["ci_low"] is None else f"{change(row['ci_low'])} to {change(row['ci_high'])}"
    baseline = row.get("against")
    a, b = ("mean_a", "mean_b") if of_effects or not baseline else (baseline, "changed")
    leading = takewhile(lambda name: name != "metric", row)
    names = (*(name for name in leading if of_effects or name != "against"), "metric", "problems")
    return {name: row[name] for name in names} | {
        a: mean(row["mean_a"]),
        b: mean(row["mean_b"]),
        "delta": change(row["delta"]),
        "95% interval": interval or spelling.NULL,
        "p": spelling.NULL if row["p"] is None else spelling.p_value(row["p"]),
    }


def show_effects(found: Table, format: Format, *, of_effects: bool = False) -> None:
    """With `of_effects`, the two means are themselves differences."""
    if format in EXACT:
        emit(found, format)
        return
    rows = [spelt(row, of_effects=of_effects) for row in fetch_all(found)]
    places = {name: place for row in rows for place, name in enumerate(row)}
    emit([{name: row.get(name) for name in sorted(places, key=places.__getitem__)} for row in rows], format)
