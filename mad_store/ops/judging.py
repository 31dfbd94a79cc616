"""Judging biographies."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from mad_store.analysis.measures.factuality import ESSAY, PANEL, final_essays
from mad_store.analysis.scope import Scope
from mad_store.db.handle import Handle, Selectors, fetch
from mad_store.generators.labelling import asking, biographies
from mad_store.generators.labelling.biographies import Essay, Judge
from mad_store.generators.lineages import assign, vendor
from mad_store.ops.factuality import biography_runs, note_shared_vendors, stored_vendors
from mad_store.schemas.errors import MadError

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.generators.engines.base import ModelSpec
    from mad_store.generators.running.scheduler import Progress

logger = logging.getLogger(__name__)


def judge(
    handle: Handle,
    runs: Selectors,
    *,
    models: Sequence[str],
    base_url: str | Sequence[str] | None,
    vendors: Mapping[str, str] | None,
    name: str | None,
    max_tokens: int,
    temperature: float,
    shard: tuple[int, int],
    ray: str | None,
    progress: Progress | None,
    **options: Any,
) -> Table:
    specs = biographies.specs_by_judge(models, name, base_url, options)
    if PANEL in specs:
        raise MadError(f'"{PANEL}" names the judges together. Give this one another --name.')
    asking.check_options(shard, max_tokens, temperature)
    names = biography_runs(handle.scope(runs))
    scope = handle.scope(names)
    makers = _judges_vendors(handle, specs, vendors)
    note_shared_vendors(scope, makers)
    subjects = defaultdict(list)
    essays = final_essays(scope)
    essays = essays.filter(essays.position % shard[1] == shard[0]).order_by("position", "run", "agent")
    for essay in map(Essay.of, fetch(essays)):
        subjects[essay.subject].append(essay)
    with ExitStack() as stack:
        panel = []
        for judge in specs:
            writer = stack.enter_context(handle.writer((), names, scope=f"judge:{judge}", shard=shard))
            panel.append(Judge(judge, makers[judge], subjects, writer.append))
            _resume_judge(handle, panel[-1], scope)
        inquiries = [judge.inquiry(specs[judge.name]) for judge in panel]
        asking.ask(inquiries, temperature=temperature, max_tokens=max_tokens, ray=ray, progress=progress)
    return handle.table([{"judge": judge.name, "vendor": judge.vendor, **judge.counts} for judge in panel])


def _judges_vendors(
    handle: Handle, specs: Mapping[str, ModelSpec], given: Mapping[str, str] | None
) -> dict[str, str]:
    stored = stored_vendors(handle.scope())
    makers = assign(specs, lambda judge: stored.get(judge) or vendor(specs[judge].name), given, "--vendor")
    for judge, maker in makers.items():
        if stored.get(judge, maker) != maker:
            raise MadError(
                f'The stored verdicts of {judge} name the vendor "{stored[judge]}", not "{maker}". '
                "Drop --vendor here, and give it to `mad factuality`."
            )
    return makers


def _resume_judge(handle: Handle, judge: Judge, scope: Scope) -> None:
    """Skip what the judge has labelled here, and copy what it has labelled anywhere in the store."""
    here = scope.verdicts.filter(scope.verdicts.judge == judge.name)
    judge.skip(fetch(here.group_by(*ESSAY, "direction").aggregate(positions=here.position.collect())))
    if not (subjects := [{"subject": subject} for subject in judge.open_subjects()]):
        return
    everything = handle.scope()
    given = everything.verdicts.filter(everything.verdicts.judge == judge.name)
    # A text that was cut off gave no label, and this call may have more room.
    given = given.filter(~(given.overflow | given.truncated).fill_null(False))
    essays = final_essays(everything)
    essays = essays.filter(essays.subject.isin(handle.table(subjects).subject)).semi_join(given, ESSAY)
    lenders = {(essay.run, essay.problem, essay.agent): essay for essay in map(Essay.of, fetch(essays))}
    stored = given.join(essays.select(*ESSAY, "subject"), ESSAY).order_by("subject", *ESSAY, "position")
    judge.remember(fetch(stored), lenders)
