"""Results arranged for plotting. A panel holds only lines that share their teams and problems."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from ibis import Table
from pandas import DataFrame

from mad_store.db.handle import Selectors, fetch_all
from mad_store.report.findings import Finding, off_scale
from mad_store.report.runs import Run, optional
from mad_store.schemas.spelling import counted, printable

if TYPE_CHECKING:
    from mad_store.store import Store

logger = logging.getLogger(__name__)

CURVE = "k independent samples"
_MOST_PANELS = 12
_UNIT = ["task", "problem_set", "team_key"]
_ABOUT = ["run", *_UNIT, "scored", "condition", "rounds", "agents", "order", "persona"]


class Panel(NamedTuple):
    kind: str
    task: str
    caption: str
    rows: DataFrame
    """Each belongs to a `line`."""


def _split(kind: str, rows: DataFrame, least: int = 1) -> Iterator[Panel]:
    """Teams share a panel if they have the same lines on the same problems. `least` is the lines needed."""
    if rows.empty:
        return
    rows = rows.assign(line=rows["line"].map(printable))
    rows["lines"] = rows.groupby(_UNIT)["line"].transform(lambda own: "\0".join(sorted(set(own))))
    groups = [
        own for _, own in rows.groupby(["task", "problem_set", "lines"]) if own["line"].nunique() >= least
    ]
    if len(groups) > _MOST_PANELS:
        logger.warning(
            "Only the %s largest %s figures of %s are drawn. Select runs for others.",
            _MOST_PANELS,
            kind,
            len(groups),
        )
    kept = sorted(sorted(range(len(groups)), key=lambda place: -len(groups[place]))[:_MOST_PANELS])
    for own in (groups[place] for place in kept):
        first, teams = own.iloc[0], own["team_key"].nunique()
        team = counted(teams, "team") if teams > 1 else first["team_key"].strip("\0")
        caption = " · ".join(filter(None, (first["task"], team, counted(int(first["scored"]), "problem"))))
        yield Panel(kind, first["task"], caption, own)


def _steps(kind: str, runs: DataFrame, column: str) -> Iterator[Panel]:
    """Runs that a team repeated at several values of a column. Teams with the same values are pooled."""
    rows = runs[runs[column].notna()]
    rows = rows.assign(
        track=rows["arm"] + ", " + rows["agents"].astype(str) + " × " + rows["rounds"].astype(str)
    )
    rows = rows[rows.groupby([*_UNIT, "track"])[column].transform("nunique") > 1]
    for panel in _split(kind, rows.assign(line=rows["track"] + rows[column].astype(str))):
        yield panel._replace(rows=panel.rows.assign(line=panel.rows["track"].map(printable)))


def _order(strong: DataFrame, seats: DataFrame) -> pd.Series:
    """The `order` tag, or else the seats spelt out as S for the strong side's and W for the others."""
    sides = seats.fillna("").merge(strong[["run", "side_model", "side_persona"]].fillna(""), on="run")
    is_strong = (sides["model"] == sides["side_model"]) & (sides["persona"] == sides["side_persona"])
    letters = sides.assign(letter=is_strong.map({True: "S", False: "W"})).sort_values("agent")
    order = (
        strong["order"].fillna(strong["run"].map(letters.groupby("run")["letter"].agg("-".join))).astype(str)
    )
    return order.where(strong["persona"].isna(), order + ", with personas")


def _frame(table: Table) -> DataFrame:
    return pd.DataFrame(fetch_all(table), columns=table.columns)


def _about(table: Table, scored: DataFrame) -> DataFrame:
    """A result's rows, each with what is known of its run."""
    rows = _frame(table).drop(columns=_ABOUT[1:], errors="ignore").merge(scored[_ABOUT], on="run")
    return rows.assign(line=rows["condition"])


def _comparisons(findings: Sequence[Finding]) -> Panel:
    differences = [
        {name: one.row[name] for name in ("delta", "ci_low", "ci_high")}
        | {"line": printable(one.title), "off_scale": off_scale(one.row)}
        for one in findings
    ]
    return Panel("comparisons", "", "", DataFrame(differences).astype({"ci_low": float, "ci_high": float}))


def _rounds(store: Store, scored: DataFrame, **options: Any) -> Iterator[Panel]:
    if longer := list(scored.loc[scored["rounds"] > 1, "run"]):
        rounds = _about(store.rounds(longer, **options), scored).dropna(subset="accuracy")
        # Else a line's later rounds would be of other runs than its first.
        mixed = rounds.groupby("condition")["rounds"].transform("nunique") > 1
        rounds.loc[mixed, "line"] += ", " + rounds["rounds"].astype(str) + " rounds"
        yield from _split("rounds", rounds)
        yield from _split("unanimity", rounds[rounds["agents"] > 1])


def _budget(store: Store, scored: DataFrame, **options: Any) -> Iterator[Panel]:
    spent = scored.assign(k=scored["generations"])
    samples = scored[(scored["protocol"] == "sample") & (scored["agents"] > 1) & ~scored["assembled"]]
    samples = samples.assign(plain=samples["persona"].isna())
    samples = samples.sort_values(["plain", "agents"], ascending=False)
    if largest := list(samples.drop_duplicates(_UNIT)["run"]):
        with optional("The sampling curve"):
            curves = _about(store.curve(largest, **options), scored).dropna(subset="accuracy")
            curves = curves.assign(line=CURVE, generations=curves["k"]).astype({"tokens": float})
            spent = pd.concat([spent, curves], ignore_index=True)
            # Where some teams have a curve to beat, the others' marks would say little.
            spent = spent[spent["line"].eq(CURVE).groupby([spent[name] for name in _UNIT]).transform("any")]
    return _split("budget", spent, least=2)


def _flips(store: Store, scored: DataFrame, **options: Any) -> Iterator[Panel]:
    flips, debates = [], scored[(scored["protocol"] == "sequential") | (scored["rounds"] > 1)]
    # By protocol, since the flips of some start from solo runs that may not be there.
    for protocol, own in debates.groupby("protocol"):
        with optional(f"The plot of flips in {protocol}"):
            flips.append(_about(store.flips(list(own["run"]), **options), scored))
    if flips:
        yield from _split("flips", pd.concat(flips, ignore_index=True).loc[lambda rows: rows["pairs"] > 0])


def _influence(store: Store, scored: DataFrame, **options: Any) -> Iterator[Panel]:
    two_sided = (scored["team"].fillna("") + scored["persona"].fillna("")).str.contains("+", regex=False)
    if runs := list(scored.loc[(scored["protocol"] == "sequential") & two_sided, "run"]):
        with optional("The plot of influence"):
            won = store.influence(runs, **options).rename(side_model="model", side_persona="persona")
            strong = _about(won, scored).loc[lambda rows: rows["strong"].eq(True) & rows["influence"].notna()]
            seats = _frame(store.seats.select("run", "agent", "model", "persona"))
            yield from _split("influence", strong.assign(line=_order(strong, seats)))


def panels(
    store: Store, runs: Sequence[Run], findings: Sequence[Finding], solo: Selectors, shared: Mapping[str, Any]
) -> Iterator[Panel]:
    if findings:
        yield _comparisons(findings)
    scored = DataFrame(
        run | {"task": run["task"] or ""} | {tag: run["tags"].get(tag) for tag in ("order", "rung")}
        for run in runs
        if run["scored"]
    )
    if scored.empty:
        return
    scored = scored.astype(dict.fromkeys(("tokens", "generations", "context"), float))
    scored = scored.assign(line=scored["condition"], rung=pd.to_numeric(scored["rung"], errors="coerce"))
    yield from list(_split("accuracy", scored, least=2)) or _split("accuracy", scored)
    yield from _rounds(store, scored, **shared)
    yield from _budget(store, scored, **shared)
    yield from _flips(store, scored, solo=solo, **shared)
    yield from _influence(store, scored, solo=solo, **shared)
    yield from _steps("ladder", scored, "rung")
    yield from _steps("window", scored, "context")
