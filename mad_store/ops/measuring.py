"""The metrics by name, `mad measure`, and what the commands that test a metric share."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mad_store.analysis.measures import accuracy, cost, flips, forks, influence, peers
from mad_store.analysis.measures.columns import Columns, names_in, run_columns
from mad_store.analysis.measures.labels import of_label
from mad_store.analysis.measures.metrics import SHARE, Metric, given, refuse_unused
from mad_store.analysis.measures.runs import Runs
from mad_store.analysis.stats.means import means
from mad_store.analysis.stats.pairing import Arm, Key, check_columns, in_order, label, warn_about
from mad_store.analysis.stats.values import Row
from mad_store.db.handle import Handle, Selectors
from mad_store.ops import factuality
from mad_store.schemas.errors import MadError, listed
from mad_store.schemas.functions import Spec, resolve, several

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)

Data = str | os.PathLike[str]

METRICS = {
    function.__name__: function
    for function in (
        *(accuracy.accuracy, accuracy.turn_accuracy, accuracy.unanimity, accuracy.entropy, peers.conformity),
        *(flips.flip_rate, flips.corrective_rate, flips.harmful_rate, flips.neutral_rate),
        *(influence.influence, influence.rescue, influence.gap, forks.followed),
        *(cost.words, *cost.TOTALS),
        *(factuality.precision, factuality.strict_precision, factuality.recall),
    )
}

_ARGUMENTS = ("solo", "side", "judges")
_TEXT = ("note", "rule", "answer", "unit")
_COUNTS = ("round", "unaffected", "prompt_tokens", "completion_tokens", "tokens", "problems")
_KINDS = {bool: "boolean", int: "int64", float: "float64", str: "string"}


def of_scope(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that a scope takes, without those that are a metric's own arguments."""
    return {name: value for name, value in given(options).items() if name not in _ARGUMENTS}


def find(spec: Spec, options: Mapping[str, Any], labels: Collection[str] = ()) -> Metric:
    arguments = {name: value for name, value in given(options).items() if name in _ARGUMENTS}
    found = of_label(spec) if isinstance(spec, str) and spec in labels else resolve(spec, METRICS, "metric")
    return Metric(found, arguments)


def data_arms(
    data: Data,
    metric: Spec,
    columns: Sequence[str],
    selectors: Sequence[Selectors],
    options: Mapping[str, Any],
) -> list[Arm]:
    """The rows of a file that each of the selectors matches."""
    from mad_store.ops.datafiles import DataFile, FileSource

    refuse_unused([], given(options), "--data, whose values are taken as they stand")
    if not isinstance(metric, str):
        raise MadError("With --data, the metric is the name of a column of the file.")
    source = FileSource(DataFile(data, [*columns, metric], selectors), metric)
    return [source.arm(each) for each in selectors]


def schema_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The column types of a result, including those of columns that are NULL throughout."""
    types = {}
    for name in rows[0]:
        kinds = {type(row.get(name)) for row in rows} - {type(None)}
        stem = name.removesuffix("_a").removesuffix("_b")
        usual = str if stem in _TEXT or str in kinds else int if stem in _COUNTS and not kinds else float
        types[name] = _KINDS[kinds.pop() if len(kinds) == 1 else usual]
    return types


def result(handle: Handle, columns: Sequence[str], rows: Sequence[tuple[Key, Row]]) -> Table:
    """A table of results, each row led by its values of the `columns`. Notes are also logged."""
    for name in set(columns) & set(rows[0][1]):
        raise MadError(f'The result has a column "{name}" of its own. Group by a tag with another name.')
    for note in dict.fromkeys(row["note"] for _, row in rows if row.get("note")):
        groups = [f"[{label(columns, key)}]" for key, row in rows if row["note"] == note]
        place = f", for {listed(groups, 2)}" if len(groups) < len(rows) else ""
        logger.warning("%s%s%s.", note[0].upper(), note[1:], place)
    whole = [dict(zip(columns, key, strict=True)) | row for key, row in rows]
    return handle.table(whole, schema_of(whole))


def measure(
    handle: Handle, runs: Selectors, *, metric: Spec | Sequence[Spec], by: Columns, **options: Any
) -> Table:
    specs = list(dict.fromkeys(several(metric)))
    labels = handle.log.snapshot().labels
    metrics, by = [find(spec, options, labels) for spec in specs or ["accuracy"]], names_in(by) or ["run"]
    refuse_unused(metrics, given(options))
    if "round" in by and options.get("round") is not None:
        raise MadError("--round picks one round, and --by round gives each. Keep one of them.")
    scope = handle.scope(runs, **of_scope(options))
    known = run_columns(scope)
    groups: dict[Key, list[Row]] = {}
    for one in metrics:
        source = Runs(scope, one, split=by, runs=known, pooled=one.found.function not in cost.TOTALS)
        arm = Arm(source, list(source.cells))
        check_columns(by, [arm] if arm.names else [], "--by")
        source.measure(scope.names)
        valued = {source.run(cell) for cell in source.values.spans}
        if not valued:
            logger.warning("None of these runs has a value for %s.", one.name)
        elif by != ["run"]:
            lacking = [run for run in scope.names if run not in valued]
            warn_about(lacking, f"without a value for {one.name}", "run")
        cells = arm.grouped(by)
        proportion = one.found.function is accuracy.accuracy
        found = means(source.values, [group.names for group in cells.values()], proportion=proportion)
        for key, row in zip(cells, found, strict=True):
            groups.setdefault(key, []).append({"metric": one.name, **row, "unit": one.unit})
    refuse_unused(metrics, given(options))  # Only now is it known what a user's metric reads.
    rows = [(key, row) for key in sorted(groups, key=in_order) for row in groups[key]]
    if not rows:
        raise MadError("There is nothing to measure in these runs. Choose another --metric, or other runs.")
    if any(row["unit"] == SHARE and row["ci_low"] == row["ci_high"] is not None for _, row in rows):
        logger.info("Where all problems are alike, the interval has no width. That is not certainty.")
    if any("chance" in row for _, row in rows):
        rows = [(key, row | {"chance": row.get("chance")}) for key, row in rows]
    return result(handle, by, rows)
