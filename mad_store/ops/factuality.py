"""Scoring judged biographies."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mad_store.analysis.measures import factuality as verdict_tables
from mad_store.analysis.measures.metrics import SHARE, metric
from mad_store.analysis.scope import Scope
from mad_store.db.handle import Handle, Selectors, fetch
from mad_store.schemas.errors import MadError, near, some
from mad_store.schemas.functions import several

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)

Judges = Sequence[str] | None


def _of_panel(scope: Scope, judges: Judges, rate: str) -> Table:
    rows = _scored(scope, judges=judges, by_problem=True)
    return rows.filter(rows.judge == verdict_tables.PANEL).select("run", "problem", "problem_key", value=rate)


@metric(unit=SHARE, options=())
def precision(scope: Scope, *, judges: Judges = None) -> Table:
    """Per biography: supported claims, as a share of those supported or contradicted."""
    return _of_panel(scope, judges, "precision")


@metric(unit=SHARE, options=())
def strict_precision(scope: Scope, *, judges: Judges = None) -> Table:
    """Per biography: supported claims, as a share of all claims."""
    return _of_panel(scope, judges, "strict_precision")


@metric(unit=SHARE, options=())
def recall(scope: Scope, *, judges: Judges = None) -> Table:
    """Per biography: the share of the reference's facts that it supports."""
    return _of_panel(scope, judges, "recall")


def factuality(handle: Handle, runs: Selectors, *, where: str | None = None, **views: Any) -> Table:
    return _scored(handle.scope(runs, where=where), **views)


def _scored(
    scope: Scope,
    *,
    judges: Judges = None,
    vendors: Mapping[str, str] | None = None,
    by_problem: bool = False,
    agreement: bool = False,
    disagreements: bool = False,
) -> Table:
    from mad_store.generators.lineages import assign

    if by_problem + agreement + disagreements > 1:
        raise MadError("Give one of --by-problem, --agreement and --disagreements at a time.")
    scope = scope.narrow(biography_runs(scope))
    stored = stored_vendors(scope)
    if not stored:
        raise MadError(f"No judge has labelled {some(scope.names)}. Run `mad judge --model JUDGE` first.")
    chosen = several(judges) or stored
    for judge in set(chosen).difference(stored):
        raise MadError(f'"{judge}" has judged none of these runs. Their judges: {near(judge, stored)}.')
    makers = assign(chosen, stored.__getitem__, vendors, "--vendor")
    verdicts = scope.verdicts.filter(scope.verdicts.judge.isin(list(makers)))
    if agreement or disagreements:
        if len(makers) < 2:
            raise MadError(
                f"Agreement takes two judges, and there is only {some(makers)}. Add one with `mad judge`."
            )
        return scope.keep((verdict_tables.agreement if agreement else verdict_tables.disagreements)(verdicts))
    note_shared_vendors(scope, makers)
    panel = scope.table({"judge": list(makers), "vendor": list(makers.values())})
    rows = scope.keep(verdict_tables.by_judge(_essay_sizes(scope), verdicts, panel))
    _note_gaps_in_verdicts(scope, rows)
    rows = verdict_tables.with_panel(rows)
    return scope.keep((verdict_tables.by_problem if by_problem else verdict_tables.by_run)(rows))


def biography_runs(scope: Scope) -> list[str]:
    essays = scope.problems.filter(scope.problems.kind == "essay")
    usable = essays.reference.re_search(r"\S").fill_null(False)
    found = {
        row["run"]: row["usable"] for row in fetch(essays.group_by("run").aggregate(usable=usable.all()))
    }
    lacking = [run for run, usable in found.items() if not usable]
    cause = (
        f"A person has no reference text in {some(lacking)}. "
        "Import the run under a new name, with --reference FILE."
        if lacking
        else f"There are no biographies in {some(scope.names)}. `mad run --task biography` writes some."
    )
    if len(lacking) == len(found):
        raise MadError(cause)
    if lacking:
        logger.warning("%s Going on with the other runs.", cause)
    return sorted(found.keys() - lacking)


def _essay_sizes(scope: Scope) -> Table:
    from mad_store.generators.labelling.biographies import Essay

    kept = {"run": "string", "problem": "string", "problem_key": "string", "affected": "boolean"}
    rows = []
    for row in fetch(verdict_tables.final_essays(scope)):
        essay = Essay.of(row)
        sizes = {"claims": len(essay.claims), "facts": len(essay.facts), "refused": essay.refused}
        rows.append({column: row[column] for column in kept} | sizes)
    return scope.table(rows, kept | {"claims": "int64", "facts": "int64", "refused": "boolean"})


def stored_vendors(scope: Scope) -> dict[str, str]:
    rows = scope.verdicts.group_by("judge").aggregate(vendor=scope.verdicts.vendor.min()).order_by("judge")
    return {row["judge"]: row["vendor"] for row in fetch(rows)}


def note_shared_vendors(scope: Scope, makers: Mapping[str, str]) -> None:
    from mad_store.generators.lineages import vendor

    debaters = [row["model"] for row in fetch(scope.seats.select("model").distinct()) if row["model"]]
    for judge, maker in makers.items():
        if kin := [model for model in debaters if vendor(model) in (maker, vendor(judge))]:
            logger.warning(
                "The judge %s shares its vendor (%s) with %s, whom it judges.", judge, maker, some(kin)
            )


def _note_gaps_in_verdicts(scope: Scope, rows: Table) -> None:
    gaps = rows.group_by("judge").aggregate(
        missing=rows.unjudged.sum(),
        runs=rows.run.collect(where=rows.unjudged > 0, distinct=True),
        unparsed=rows.unparsed.sum(),
    )
    for row in scope.rows(gaps.order_by("judge")):
        if row["missing"]:
            logger.warning(
                "%s has %s verdicts still to give in %s. Those people are left out of its figures and "
                "the panel's. `mad judge` resumes; --judge picks the panel.",
                *(row["judge"], f"{row['missing']:,}", some(row["runs"])),
            )
        if row["unparsed"]:
            logger.warning(
                "%s gave no verdict in %s of its replies. Strict precision and recall count those as not "
                "supported, and are unknown for a person who got no verdict. --judge picks the panel.",
                *(row["judge"], f"{row['unparsed']:,}"),
            )
