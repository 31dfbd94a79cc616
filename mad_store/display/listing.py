"""The screens of `mad runs`, and of `mad sql` without a query."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from mad_store.db.handle import fetch_all
from mad_store.display import cells, layout, terminal
from mad_store.schemas.errors import listed
from mad_store.schemas.spelling import counted, printable

if TYPE_CHECKING:
    from ibis import Table

Row = Mapping[str, Any]

ALWAYS = ("run", "protocol", "agents", "rounds", "problems", "turns", "status")
IF_ROOM = ("parent", "change", "task", "model", "tags")
COLUMNS = (*ALWAYS, *IF_ROOM, "live", "planned_turns")
_MANY = 30
_WIDEST = 100


def status(run: Row) -> str:
    if run["status"] == "complete":
        return "complete"
    state = "live" if run["live"] else "partial"
    # Rounded down: 100% is for a run that is done.
    return f"{state} {100 * run['turns'] // run['planned_turns']}%" if run["planned_turns"] else state


def tags(run: Row) -> str:
    """As a selector spells them."""
    return ",".join(map("=".join, run["tags"].items()))


def overview(runs: Sequence[Row]) -> str:
    parts = [counted(len(runs), "run"), counted(sum(run["turns"] for run in runs), "turn")]
    unfinished = [run for run in runs if run["status"] != "complete"]
    states = Counter("live" if run["live"] else "partial" for run in unfinished)
    parts += (f"{count:,} {state}" for state, count in sorted(states.items()))
    if left := sum(run["planned_turns"] - run["turns"] for run in unfinished if run["planned_turns"]):
        parts.append(f"{counted(left, 'turn')} to go")
    return " · ".join(parts)


def _facets(runs: Sequence[Row]) -> Iterator[str]:
    """What there is to select by, for a list too long to read."""
    values = {name: {run[name] for run in runs} - {None} for name in ("task", "protocol", "model", "status")}
    for key, value in {pair for run in runs for pair in run["tags"].items()}:
        values.setdefault(key, set()).add(value)
    for key, found in sorted(values.items()):
        if len(found) > 1:
            ordered = sorted(found, key=lambda value: (len(value) * value.isdigit(), value))
            yield f"  {key} = {listed(ordered, 4)}"


def runs(table: Table) -> Iterator[str]:
    width = terminal.width(in_pipe=sys.maxsize)
    rows = fetch_all(table.select(*COLUMNS))
    if len(rows) > _MANY:
        heading = [overview(rows), "Narrow the list with a glob or with key=value:", *_facets(rows), ""]
        yield from (line for text in heading for line in layout.wrap(printable(text), width, "    "))
    columns = [cells.column(name, [row[name] for row in rows]) for name in ALWAYS[:-1]]
    styles = {place: "yellow" for place, row in enumerate(rows) if row["status"] != "complete"}
    columns.append(cells.Column("status", list(map(status, rows)), False, styles))
    room = terminal.width(in_pipe=80) - sum(map(layout.span, columns))
    for name in IF_ROOM:
        if room >= len(name) + 2 and any(row[name] for row in rows):
            column = cells.column(name, [tags(row) if name == "tags" else row[name] for row in rows])
            if (needed := layout.span(column)) <= room:
                columns.append(column)
                room -= needed
    yield from layout.table(columns, width)
    if len(rows) <= _MANY:
        yield from (terminal.paint(line, "dim") for line in layout.wrap(overview(rows), width))


def views(columns: Iterable[Row], grains: Mapping[str, str]) -> Iterator[str]:
    width = min(terminal.width(in_pipe=80), _WIDEST)
    for view, group in groupby(columns, itemgetter("view")):
        first, *rest = layout.wrap(f"{view}: a row per {grains[view]}", width, "  ")
        yield from (terminal.paint(view, "heading") + first.removeprefix(view), *rest)
        yield from ("  " + line for line in layout.wrap(", ".join(row["column"] for row in group), width - 2))
        yield ""
    yield from layout.wrap('`mad sql "describe turns"` gives the types.', width)
