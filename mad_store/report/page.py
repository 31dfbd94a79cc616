"""The report as one HTML page that loads nothing and runs nothing."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import jinja2

from mad_store.report.figures import KINDS, Drawn
from mad_store.schemas import spelling

Row = Mapping[str, Any]
FAULTS = ("overflowed", "truncated", "unparsed", "empty")


def _shown(value: Any) -> Any:
    """Every value on its way into the page, before Jinja escapes it."""
    if value is None:
        return spelling.NULL
    if type(value) is int:
        return f"{value:,}"
    return spelling.printable(value) if type(value) is str else value


def _total(rows: Sequence[Row], column: str) -> int | None:
    values = [row[column] for row in rows]
    return None if None in values else sum(values)


def render(
    *,
    title: str,
    runs: Sequence[Row],
    summary: Sequence[Row],
    audit: Sequence[Row],
    figures: Sequence[Drawn],
    notes: Sequence[str],
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mad_store.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for spell in (spelling.percent, spelling.points, spelling.p_value):
        environment.filters[spell.__name__] = lambda value, spell=spell: (
            spelling.NULL if value is None else spell(value)
        )
    environment.filters["counted"] = spelling.counted
    return environment.get_template("page.jinja").render(
        title=title,
        version=version("mad-store"),
        runs=runs,
        tasks=sorted({task for row in summary for task in row["tasks"]}),
        summary=summary,
        faults=FAULTS,
        totals={name: _total(audit, name) for name in ("turns", *FAULTS)},
        affected=sorted(
            (row for row in audit if any(row[name] for name in FAULTS)),
            key=lambda row: -max(row[name] or 0 for name in FAULTS) / row["turns"],
        ),
        sections=[
            (kind, spec, own)
            for kind, spec in KINDS.items()
            if (own := [f for f in figures if f.kind == kind])
        ],
        notes=notes,
    )
