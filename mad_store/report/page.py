"""The report as one HTML page that loads nothing and runs nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from mad_store import __version__
from mad_store.display.cells import plain
from mad_store.display.commands import command
from mad_store.report import evidence, findings
from mad_store.report.figures import KINDS, Drawn
from mad_store.schemas import spelling

Row = Mapping[str, Any]
FAULTS = ("overflowed", "truncated", "unparsed", "empty")
_MOST_ROWS = 500
"""Of a table that has a row for each pair of runs, or for each run and slice."""


def _shown(value: Any) -> Any:
    """Every value on its way into the page, before Jinja escapes it."""
    if value is None:
        return spelling.NULL
    if type(value) is int:
        return f"{value:,}"
    return spelling.printable(value) if type(value) is str else value


def _total(rows: Sequence[Row], column: str) -> int | None:
    """Of the runs that say. It is unknown only if no run has any and some do not say."""
    values = [row[column] for row in rows]
    return sum(filter(None, values)) or (None if None in values else 0)


def render(*, runs: Sequence[Row], audit: Sequence[Row], figures: Sequence[Drawn], **parts: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mad_store.report", "."),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for spell in (spelling.percent, spelling.p_value, findings.points, findings.short_p, plain):
        environment.filters[spell.__name__] = lambda value, spell=spell: (
            None if value is None else spell(value)
        )
    environment.filters |= {"counted": spelling.counted, "interval": findings.interval}
    return environment.get_template("page.jinja").render(
        **parts,
        version=__version__,
        command=command,
        limits=evidence,
        most_rows=_MOST_ROWS,
        runs=sorted(runs, key=lambda run: (run["task"] or "", run["team"] or "")),
        parsers=sorted({run["read_by"] for run in runs} - {""}),
        faults=FAULTS,
        totals={name: _total(audit, name) for name in ("turns", *FAULTS)},
        unsaid={name for name in FAULTS if any(row[name] is None for row in audit)},
        affected=sorted(
            (row for row in audit if any(row[name] for name in FAULTS)),
            key=lambda row: -max(row[name] or 0 for name in FAULTS) / row["turns"],
        ),
        sections=[
            (kind, spec, own)
            for kind, spec in KINDS.items()
            if (own := [f for f in figures if f.kind == kind])
        ],
    )
