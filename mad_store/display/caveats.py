"""Tables that show their caveats only where there are some."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mad_store.db.handle import fetch_all
from mad_store.display.output import Format, emit
from mad_store.schemas.errors import some

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)

_PERCENT = (
    *("accuracy", "accuracy_split", "accuracy_full", "accuracy_unaffected", "unanimous", "standalone"),
    *("best_solo", "influence", "adoption", "corrective_rate", "harmful_rate", "overturn_rate"),
    *("generations_saved", "tokens_saved", "ci_low", "ci_high"),
)
CAVEATS = {
    "accuracy_split": "the accuracy with ties split evenly, not won by the lowest seat",
    "undecided": "no answer won, which scores as wrong",
    "left_out": "not scored, being essays, unfinished, or without a turn that is needed",
    "no_gold": "no gold answer, so not scored",
    "affected": "problems with an overflowed or truncated turn (see `mad audit`)",
}


def show(
    result: Table,
    format: Format,
    always: Sequence[str],
    if_any: Collection[str] = (),
    spare: Collection[str] = (),
) -> list[dict[str, Any]]:
    """Print a summary. People see the columns `always`, and those of `if_any` that have something to say.

    `spare` is as for `emit`.
    """
    rows = fetch_all(result)

    def telling(name: str) -> bool:
        if name == "accuracy_split":
            return any(abs((row[name] or 0) - (row["accuracy"] or 0)) > 1e-12 for row in rows)
        if name == "changed":  # Else it is the sum of the three kinds.
            return any(row["corrective"] is None for row in rows)
        return any(row[name] is not None if name == "accuracy_unaffected" else row[name] for row in rows)

    shown = [name for name in result.columns if name in always or (name in if_any and telling(name))]
    footnotes = []
    if format == "table":
        footnotes = [f"{name}: {CAVEATS[name]}." for name in shown if name in CAVEATS and name in if_any]
        if "note" in shown:  # A column of sentences would crowd out the numbers.
            shown.remove("note")
            footnotes = [*_notes(rows), *footnotes]
    points = ("delta", "rescue", "gap")
    emit(rows or result, format, percent=_PERCENT, points=points, columns=shown, spare=spare)
    for footnote in footnotes:
        logger.info(footnote)
    return rows


def _notes(rows: Sequence[dict[str, Any]]) -> Iterator[str]:
    """Each note once, after the rules or else the runs that it is about."""
    for note in dict.fromkeys(row["note"] for row in rows if row["note"]):
        noted = [row for row in rows if row["note"] == note]
        rules = {row["rule"] for row in noted}
        by_rule = len(noted) == sum(row["rule"] in rules for row in rows) < len(rows)
        yield f"{some(rules if by_rule else {row['run'] for row in noted})}: {note}."
