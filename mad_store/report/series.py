"""Results arranged for plotting: which runs share a line, and which are set against each other."""

import pandas as pd
from pandas import DataFrame

from mad_store.report.conditions import conditions, tag
from mad_store.schemas.spelling import printable

FEW = 8
"""Up to this many runs of a task are drawn one by one; else up to as many conditions; else the arms."""
_MOST_CATEGORIES = 20
_SHAPE = ["task", "protocol", "agents", "rounds", "roster", "problem_set"]


def labelled(runs: DataFrame) -> DataFrame:
    """Add each run's `arm`, `condition` and `series`, and the tags that plots use."""
    arm = tag(runs, "arm").fillna(runs["protocol"])
    if arm.nunique() > _MOST_CATEGORIES:
        arm = runs["protocol"]
    task = runs["task"].fillna("")
    runs = runs.assign(task=task, arm=arm.map(printable))
    condition = conditions(runs)
    pooled = condition.where(condition.groupby(task).transform("nunique") <= FEW, runs["arm"])
    return runs.assign(
        condition=condition,
        series=runs["run"].map(printable).where(task.map(task.value_counts()) <= FEW, pooled),
        personas=runs["persona"].notna(),
        order=tag(runs, "order"),
        rung=pd.to_numeric(tag(runs, "rung"), errors="coerce"),
        model=runs["model"].fillna("unnamed model").map(printable),
    )


def by_round(rows: DataFrame) -> DataFrame:
    """Runs of different lengths get lines of their own, or a line's later rounds would be of other runs."""
    mixed = rows.groupby(["task", "series"])["rounds"].transform("nunique") > 1
    return rows.assign(
        line=rows["series"].where(~mixed, rows["series"] + ", " + rows["rounds"].astype(str) + " rounds")
    )


def largest_samples(runs: DataFrame) -> list[str]:
    """For each task and team, the sampling run whose curve goes furthest."""
    samples = runs[(runs["protocol"] == "sample") & (runs["agents"] > 1) & ~runs["assembled"]]
    samples = samples.sort_values(["agents", "problems"], ascending=False, kind="stable")
    return list(samples.drop_duplicates(["task", "team"]).groupby("task").head(_MOST_CATEGORIES)["run"])


def speaking_order(strong: DataFrame, seats: DataFrame) -> DataFrame:
    """The `order` tag, or else the seats spelt out as S for the strong side's and W for the others."""
    sides = seats.fillna("").merge(strong[["run", "side_model", "side_persona"]].fillna(""), on="run")
    is_strong = (sides["model"] == sides["side_model"]) & (sides["persona"] == sides["side_persona"])
    letters = sides.assign(letter=is_strong.map({True: "S", False: "W"})).sort_values("agent")
    spelt = strong["run"].map(letters.groupby("run")["letter"].agg("-".join))
    order = strong["order"].fillna(spelt).astype(str).map(printable)
    return strong.assign(order=order.where(~strong["personas"], order + ", with personas"))


def _by_model(rows: DataFrame) -> DataFrame:
    """A line per model, and per arm if there are several; by arm alone where that would be too many."""
    line = rows["model"] if rows["arm"].nunique() == 1 else rows["model"] + ", " + rows["arm"]
    return rows.assign(line=line if line.nunique() <= _MOST_CATEGORIES else rows["arm"])


def persona_deltas(scored: DataFrame) -> DataFrame:
    """Each run with personas, against the mean of the runs that differ from it only in having none."""
    alike = [*_SHAPE, "context", "max_tokens"]
    complete = scored[(scored["status"] == "complete") & scored["rung"].isna()]
    plain = (
        complete[complete["persona"].isna()].groupby(alike, dropna=False)["accuracy"].mean().rename("plain")
    )
    rows = complete[complete["persona"].notna()].merge(plain.reset_index(), on=alike)
    rows = rows.assign(delta=rows["accuracy"] - rows["plain"])
    # Opposite traits would cancel in one model's mean.
    return rows.assign(line=rows["condition"]) if rows["condition"].nunique() > 1 else _by_model(rows)


def rungs(scored: DataFrame) -> DataFrame:
    rows = scored[scored["rung"].notna()]
    return _by_model(rows[rows.groupby(["task", "model"])["rung"].transform("nunique") > 1])


def windows(scored: DataFrame) -> DataFrame:
    """The runs that were repeated at another window. A line pools only runs that have the same windows."""
    rows = scored[scored["context"].notna() & (scored["status"] == "complete")]
    sizes = rows.groupby([*_SHAPE, "persona"], dropna=False)["context"]
    rows = rows.assign(windows=sizes.transform(lambda found: hash(frozenset(found)) % 2**31))[
        sizes.transform("nunique") > 1
    ]
    shape = rows["arm"] + ", " + rows["agents"].astype(str) + " × " + rows["rounds"].astype(str)
    rows = rows.assign(line=shape)
    mixed = rows.groupby(["task", "line"])["windows"].transform("nunique") > 1
    return rows.assign(line=shape.where(~mixed, shape + ", " + rows["model"]))
