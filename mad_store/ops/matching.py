"""What every comparison of A with B starts from: selecting cells, measuring them, and matching problems."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from mad_store.analysis.measures import pairs as paired
from mad_store.analysis.measures.columns import run_columns
from mad_store.analysis.measures.metrics import Metric, given, refuse_unused
from mad_store.analysis.measures.runs import Runs
from mad_store.analysis.stats import comparison, pairing
from mad_store.analysis.stats.comparison import Comparison
from mad_store.analysis.stats.pairing import Arm, Matched, Pair, warn_about
from mad_store.analysis.stats.values import Row, Source
from mad_store.analysis.twins import twins
from mad_store.db.handle import Handle, Selectors
from mad_store.ops.measuring import find, of_scope
from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import Spec

logger = logging.getLogger(__name__)


HOW_PROBLEMS_PAIR = (
    "Problems pair by their question and options: check the task and --problem-seed, "
    "or pair a reworded set with --match id."
)


def select(
    handle: Handle, selectors: Sequence[Selectors], metric: Spec, options: Mapping[str, Any], **shape: Any
) -> list[Arm]:
    """The cells of one selection, or of A and B. If those are scored alike, they share a source."""
    if len(selectors) == 1:
        scopes = [handle.scope(*selectors, **of_scope(options))]
    else:
        scopes = handle.sides(*selectors, **of_scope(options))
    found, names = find(metric, options, scopes[0].labels), [run for scope in scopes for run in scope.names]
    _refuse_unused(found, options)
    if "round" in shape.get("split", ()) and all(scope.options.round for scope in scopes):
        raise MadError("--round picks one round, so there are no rounds to tell apart. Leave it out.")
    # Where each side has one label of a model, the labels are what is compared, and they pair by the model.
    shape["alike"] = alike = {model for scope in scopes for model in twins(scope)}
    if len(scopes) == 1:
        sources = [Runs(scopes[0], found, **shape)]
    elif scopes[0].options == scopes[1].options:
        sources = [Runs(scopes[0].source.scope(names, scopes[0].options), found, **shape)] * 2
    else:
        runs = run_columns(scopes[0].with_(parser=None).other(names), alike)
        sources = [Runs(scope, found, runs=runs, **shape) for scope in scopes]
    return [
        Arm(source, [cell for cell in source.cells if source.run(cell) in own])
        for source, own in zip(sources, (set(scope.names) for scope in scopes), strict=True)
    ]


def _refuse_unused(metric: Metric, options: Mapping[str, Any]) -> None:
    refuse_unused([metric], {name.removesuffix("_a").removesuffix("_b") for name in given(options)})


def measure(arms: Sequence[Arm], options: Mapping[str, Any]) -> None:
    cells: dict[Source, list[str]] = defaultdict(list)
    for arm in arms:
        cells[arm.source] += arm.names
    for source, names in cells.items():
        source.measure(names)
        if isinstance(source, Runs):  # Only now is it known what a user's metric reads.
            _refuse_unused(source.metric, options)


def metric_name(source: Source, metric: Spec) -> str:
    return source.metric.name if isinstance(source, Runs) else str(metric)


def unit(source: Source) -> Row:
    return {"unit": source.metric.unit if isinstance(source, Runs) else None}


def matched(a: Source, b: Source, pairs: Sequence[Pair], options: Mapping[str, Any]) -> list[Matched | None]:
    measure([Arm(a, [pair.a for pair in pairs]), Arm(b, [pair.b for pair in pairs])], options)
    paired.check_golds(a, b, pairs)
    forks = [pair.b for pair in pairs if b.cells[pair.b].get("parent") == a.run(pair.a)]
    warn_about(forks, "set against the parent, which takes a second try for an effect (see mad effect)")
    return [pairing.match(a, b, pair) for pair in pairs]


def comparable(
    a: Source, b: Source, pairs: Sequence[Pair], metric: Spec, options: Mapping[str, Any]
) -> list[Matched]:
    """The pairs that have the metric in both A and B."""
    matches, name = matched(a, b, pairs, options), metric_name(a, metric)
    kept = list(filter(None, matches))
    lost = [pair for pair, found in zip(pairs, matches, strict=True) if not found]
    lacking = list(dict.fromkeys(c for p in lost for s, c in ((a, p.a), (b, p.b)) if c not in s.values))
    if not kept:
        raise MadError(
            f"{lacking[0]} has no value for {name}, and no pair has one in both A and B. "
            "Check that its source states what the metric needs, or choose another --metric."
            if lacking
            else f"The paired cells have no problem in common. {HOW_PROBLEMS_PAIR}"
        )
    warn_about(lacking, f"without a value for {name} left out, partners too")
    apart = [pair.b for pair in lost if pair.a in a.values and pair.b in b.values]
    warn_about(apart, "left out for want of a problem in common with the partner")
    warn_about(
        [pair.b for pair in kept if pair.uneven], "compared on only the problems that the partner has too"
    )
    return kept


def side_by_side(
    handle: Handle, pairs: Sequence[tuple[str, str]], metric: Spec, **options: Any
) -> Comparison:
    """Pairs of runs, each on the problems that both have."""
    (a, _), (b, _) = select(handle, [list(runs) for runs in zip(*pairs, strict=True)], metric, options)
    asked = [Pair(*runs) for runs in pairs]
    kept = comparable(a, b, asked, metric, options)
    if not a.paired:
        raise MadError(f"{metric_name(a, metric)} cannot be paired on problems. Test it with mad compare.")
    return Comparison(a, b, kept)


def tested(compared: Comparison, metric: Spec) -> Row:
    return {"metric": metric_name(compared.a, metric)} | comparison.over_problems(compared) | unit(compared.a)
