"""From a store to the files of its report."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mad_store.analysis.measures.columns import names_in
from mad_store.db.handle import Selectors, fetch_all
from mad_store.display.notes import collected
from mad_store.report import conditions, page, series
from mad_store.report.contrasts import contrasts
from mad_store.report.evidence import evidence
from mad_store.report.figures import draw
from mad_store.report.findings import find
from mad_store.report.runs import gathered, optional
from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import several

if TYPE_CHECKING:
    from mad_store.store import Store

logger = logging.getLogger(__name__)

_MOST_FINDINGS = 30


def write(
    store: Store,
    runs: Selectors,
    *,
    output: str | os.PathLike[str],
    figures: str | os.PathLike[str] | None,
    figure_format: str,
    title: str | None,
    by: str | Sequence[str],
    text: bool,
    solo: Selectors,
    where: str | None = None,
    parser: str | None = None,
) -> Path:
    path = Path(output).expanduser()
    folder = None if figures is None else Path(figures).expanduser()
    if figure_format not in ("pdf", "svg"):
        raise MadError(f'--figure-format takes pdf or svg, not "{figure_format}".')
    if path.suffix.lower() not in (".html", ".htm", ""):
        raise MadError(
            f"{path}: the report is a web page, so end its name in .html. --figures saves PDF or SVG."
        )
    chosen = fetch_all(store.runs(runs).drop("templates"))
    if not chosen:
        raise MadError(f"{store.path} has no runs to report on. Add some with `mad run` or `mad import`.")
    names = [run["run"] for run in chosen]
    keys = names_in(by)
    shared: dict[str, Any] = {name: value for name, value in (("where", where), ("parser", parser)) if value}
    stored = chosen if runs is None else fetch_all(store.runs().drop("templates"))
    notes: dict[str, None] = {}
    with collected(notes, logging.WARNING):
        rows = gathered(store, chosen, where, parser)
        conditions.label(rows)
        sliced = {
            key: fetch_all(store.measure(names, metric="accuracy", by=["run", key], **shared)) for key in keys
        }
        asked, findings = contrasts(rows, stored), []
        if len(asked) > _MOST_FINDINGS:
            logger.warning(
                "Only %s of %s comparisons are made. Select runs for others.", _MOST_FINDINGS, len(asked)
            )
        for contrast in asked[:_MOST_FINDINGS]:
            with optional(f"The comparison of {contrast.words_b} with {contrast.words_a}"):
                findings.append(find(store, contrast, stored, keys, shared))
        behind = evidence(store, findings, text=text, parser=parser)
        audit = fetch_all(store.audit(names, **shared))
        panels = series.panels(store, rows, findings, solo, shared)
        drawn = list(draw(panels, figure_format if folder else None))
    html = page.render(
        title=title or store.path.name,
        selection=several(runs),
        shared=shared,
        text=text,
        runs=rows,
        sliced=sliced,
        findings=list(zip(findings, behind, strict=True)),
        audit=audit,
        figures=drawn,
        notes=list(notes),
    )
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        for figure in drawn:
            (folder / f"{figure.name}.{figure_format}").write_bytes(figure.saved[figure_format])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(html, encoding="utf-8", errors="backslashreplace")
    return path
