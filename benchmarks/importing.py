"""An Inspect log into a table that can be queried, against Inspect's own `samples_df`."""

from collections.abc import Iterator
from pathlib import Path

from inspect_ai.analysis import SampleColumn, SampleSummary, samples_df
from inspect_ai.log import read_eval_log, write_eval_log

from benchmarks.inputs import DATA, kept, scratch, size
from benchmarks.measure import call, in_turn, python
from benchmarks.rows import Row
from mad_store import Store

LOG = next((DATA / "logs" / "inspect_demo").glob("*.eval"))
COPIES = size(20, 1)
AGAINST = ("`samples_df` with completions", "`samples_df` of summaries, its default")

# Each side is a whole script, which ends by counting the samples and the right ones.
OURS = """
import sys, tempfile
from mad_store import Store
with tempfile.TemporaryDirectory() as folder:
    store = Store(folder + "/runs.mad")
    store.import_(sys.argv[1])
    table = store.turns[["problem", "completion", "correct"]].to_pandas()
    print(len(table), table.correct.sum())
"""
THEIRS = """
import sys
from inspect_ai.analysis import SampleColumn, SampleSummary, samples_df
more = [SampleColumn("completion", path="output.completion", full=True)] if sys.argv[2:] else []
table = samples_df(sys.argv[1], columns=[*SampleSummary, *more], quiet=True)
print(len(table), (table.score_choice == "C").sum())
"""


def whole_process() -> Iterator[Row]:
    ours, *others = in_turn(python(OURS, LOG), python(THEIRS, LOG, "full"), python(THEIRS, LOG), passes=2)
    for against, theirs in zip(AGAINST, others, strict=True):
        assert ours.result.split() == theirs.result.split() == ["285", "223"]
        yield Row(
            "an Inspect log of 285 samples into a table, as a whole process", ours, against, theirs, faster=2
        )


def enlarge(path: Path) -> None:
    """The real log's samples many times over, as today's Inspect writes them."""
    log = read_eval_log(LOG)
    log.samples = [
        sample.model_copy(update={"id": place, "uuid": f"sample{place}"})
        for place, sample in enumerate(log.samples * COPIES, 1)
    ]
    write_eval_log(log, path)


def libraries_loaded() -> Iterator[Row]:
    log = kept("larger.eval", enlarge)

    def ours() -> tuple[int, int]:
        with scratch() as folder:
            (store := Store(folder / "runs.mad")).import_(log)
            table = store.turns[["problem", "completion", "correct"]].to_pandas()
        return len(table), table.correct.sum()

    def theirs(*more: SampleColumn) -> tuple[int, int]:
        table = samples_df(log, columns=[*SampleSummary, *more], quiet=True)
        return len(table), (table.score_choice == "C").sum()

    mine, summaries = in_turn(call(ours), call(theirs))
    full = call(theirs, SampleColumn("completion", path="output.completion", full=True))()
    for against, timed in zip(AGAINST, (full, summaries), strict=True):
        assert mine.result == timed.result
        yield Row(f"one of {mine.result[0]:,} samples, with libraries loaded", mine, against, timed, faster=2)


PARTS = (whole_process, libraries_loaded)
