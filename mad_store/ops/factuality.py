"""Scoring judged biographies."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from mad_store.db.handle import Handle, Selectors, fetch
from mad_store.schemas.errors import MadError, near, some

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.views import Views

logger = logging.getLogger(__name__)


def factuality(
    handle: Handle,
    runs: Selectors = None,
    *,
    judges: Sequence[str] | None = None,
    vendors: Mapping[str, str] | None = None,
    by_problem: bool = False,
    agreement: bool = False,
    disagreements: bool = False,
) -> Table:
    from mad_store.analysis.measures import factuality
    from mad_store.generators.lineages import assign

    if by_problem + agreement + disagreements > 1:
        raise MadError("Give one of --by-problem, --agreement and --disagreements at a time.")
    views = handle.scope(biography_runs(handle, handle.scope(runs)))
    stored = stored_vendors(handle, views)
    if not stored:
        raise MadError(f"No judge has labelled {some(views.names)}. Run `mad judge --model JUDGE` first.")
    chosen = [judges] if isinstance(judges, str) else judges or stored
    for judge in set(chosen).difference(stored):
        raise MadError(f'"{judge}" has judged none of these runs. Their judges: {near(judge, stored)}.')
    makers = assign(chosen, stored.__getitem__, vendors, "--vendor")
    verdicts = views.verdicts.filter(views.verdicts.judge.isin(list(makers)))
    if agreement or disagreements:
        if len(makers) < 2:
            raise MadError(
                f"Agreement takes two judges, and there is only {some(makers)}. Add one with `mad judge`."
            )
        return factuality.agreement(verdicts) if agreement else factuality.disagreements(verdicts)
    note_shared_vendors(handle, views, makers)
    panel = handle.table([{"judge": judge, "vendor": maker} for judge, maker in makers.items()])
    rows = factuality.by_judge(_essay_sizes(handle, views), verdicts, panel)
    _note_gaps_in_verdicts(handle, rows)
    rows = factuality.with_panel(rows)
    return factuality.by_problem(rows) if by_problem else factuality.by_run(rows)


def biography_runs(handle: Handle, views: Views) -> list[str]:
    essays = views.problems.filter(views.problems.kind == "essay")
    usable = essays.reference.re_search(r"\S").fill_null(False)
    found = {
        row["run"]: row["usable"] for row in fetch(essays.group_by("run").aggregate(usable=usable.all()))
    }
    lacking = [run for run, usable in found.items() if not usable]
    cause = (
        f"A subject has no reference text in {some(lacking)}. "
        "Import the run under a new name, with --reference FILE."
        if lacking
        else f"There are no biographies in {some(views.names)}. `mad run --task biography` writes some."
    )
    if len(lacking) == len(found):
        raise MadError(cause)
    if lacking:
        logger.warning("%s Going on with the other runs.", cause)
    return sorted(found.keys() - lacking)


def _essay_sizes(handle: Handle, views: Views) -> Table:
    from mad_store.analysis.measures.factuality import final_essays
    from mad_store.generators.labelling.biographies import Essay

    kept = {"run": "string", "problem": "string", "problem_key": "string", "affected": "boolean"}
    rows = []
    for row in fetch(final_essays(views)):
        essay = Essay.of(row)
        sizes = {"claims": len(essay.claims), "facts": len(essay.facts), "refused": essay.refused}
        rows.append({column: row[column] for column in kept} | sizes)
    return handle.table(rows, kept | {"claims": "int64", "facts": "int64", "refused": "boolean"})


def stored_vendors(handle: Handle, views: Views) -> dict[str, str]:
    rows = views.verdicts.group_by("judge").aggregate(vendor=views.verdicts.vendor.min()).order_by("judge")
    return {row["judge"]: row["vendor"] for row in fetch(rows)}


def note_shared_vendors(handle: Handle, views: Views, makers: Mapping[str, str]) -> None:
    from mad_store.generators.lineages import vendor

    debaters = [row["model"] for row in fetch(views.seats.select("model").distinct()) if row["model"]]
    for judge, maker in makers.items():
        if kin := [model for model in debaters if vendor(model) in (maker, vendor(judge))]:
            logger.warning(
                "The judge %s shares its vendor (%s) with %s, whom it judges.", judge, maker, some(kin)
            )


def _note_gaps_in_verdicts(handle: Handle, rows: Table) -> None:
    gaps = rows.group_by("judge").aggregate(
        missing=rows.unjudged.sum(),
        runs=rows.run.collect(where=rows.unjudged > 0, distinct=True),
        unparsed=rows.unparsed.sum(),
    )
    for row in handle.rows(gaps.order_by("judge")):
        if row["missing"]:
            logger.warning(
                "%s has %s verdicts still to give in %s. Those subjects are left out of its figures and "
                "the panel's. `mad judge` resumes; --judge picks the panel.",
                *(row["judge"], f"{row['missing']:,}", some(row["runs"])),
            )
        if row["unparsed"]:
            logger.warning(
                "%s gave no label in %s of its verdicts. Strict precision and recall count those as not "
                "supported, and are unknown for a subject that got no label. --judge picks the panel.",
                *(row["judge"], f"{row['unparsed']:,}"),
            )
