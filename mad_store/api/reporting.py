"""The report: the results of the other methods, gathered on one page."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mad_store.api.measuring import Scoring
from mad_store.api.statistics import Statistics
from mad_store.schemas.errors import DamageError, MadError

if TYPE_CHECKING:
    from ibis import Table
    from pandas import DataFrame

    from mad_store.api.core import Selectors

log = logging.getLogger(__name__)

_MOST_TASKS = 12


class _Notes(logging.Handler):
    """What the analyses warn of, and what they refuse. The page's reader needs both as much as its maker."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.texts[record.getMessage()] = None


@contextmanager
def _optional(part: str) -> Iterator[None]:
    try:
        yield
    except DamageError:
        raise
    except MadError as error:
        log.warning("%s is left out. %s", part, error)


class Reporting(Statistics):
    def report(
        self,
        runs: Selectors = None,
        *,
        output: str | os.PathLike[str] = "report.html",
        figures: str | os.PathLike[str] | None = None,
        figure_format: Literal["pdf", "svg"] = "pdf",
        title: str | None = None,
        solo: Selectors = None,
        parser: str | None = None,
    ) -> Path:
        """Write a self-contained HTML page, and return its path.

        `figures` is a folder in which to save each figure too.
        """
        page = Path(output).expanduser()
        folder = None if figures is None else Path(figures).expanduser()
        if figure_format not in ("pdf", "svg"):
            raise MadError(f'--figure-format takes pdf or svg, not "{figure_format}".')
        if page.suffix.lower() not in (".html", ".htm", ""):
            raise MadError(
                f"{page}: the report is a web page, so end its name in .html. --figures saves PDF or SVG."
            )
        names = self._scope(runs, parser=parser).names
        if not names:
            raise MadError(f"{self.path} has no runs to report on. Add some with `mad run` or `mad import`.")

        from mad_store.report.figures import draw
        from mad_store.report.page import render
        from mad_store.report.series import labelled

        notes = _Notes()
        logging.getLogger("mad_store").addHandler(notes)
        try:
            rows = self._scored_runs(names, parser)
            frame = labelled(_frame(rows))
            tasks = list(frame["task"].value_counts().index)
            if len(tasks) > _MOST_TASKS:
                log.warning("Only the %s tasks with most runs are plotted, of %s.", _MOST_TASKS, len(tasks))
            summary = self._conditions(frame[frame["accuracy"].notna()], parser)
            audit = self._rows(self.audit(names, parser=parser))
            data = self._plot_data(frame, solo, parser)
        finally:
            logging.getLogger("mad_store").removeHandler(notes)
        drawn = list(
            draw(data, frame, sorted(tasks[:_MOST_TASKS]), {"svg", figure_format} if folder else {"svg"})
        )
        html = render(
            title=title or self.path.name,
            runs=rows,
            summary=summary,
            audit=audit,
            figures=drawn,
            notes=list(notes.texts),
        )
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            for figure in drawn:
                (folder / f"{figure.name}.{figure_format}").write_bytes(figure.saved[figure_format])
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(html, encoding="utf-8", errors="backslashreplace")
        return page

    def _scored_runs(self, names: list[str], parser: str | None) -> list[dict[str, Any]]:
        """Each run with its vote, its cost per problem, its models by seat, and a hash of its problems."""
        views = self._scope(names)

        def by_run(table: Table) -> dict[str, dict[str, Any]]:
            return defaultdict(dict, {row["run"]: row for row in self._rows(table)})

        posed = by_run(views.problems.group_by("run").agg(hash=views.problems.problem_key.hash().bit_xor()))
        seated = by_run(views.seats.group_by("run").agg(models=views.seats.model.collect(order_by="agent")))
        costs, votes = by_run(self.cost(names)), {}
        with _optional("Accuracy"):
            votes = by_run(self.vote(names, parser=parser))
        rows = self._rows(self.runs(names).drop("templates", "settings"))
        for row in rows:
            run = row["run"]
            cost, vote = costs[run], votes.get(run, {})
            row |= {name: vote.get(name) for name in ("accuracy", "correct", "ties")}
            row |= {
                name: cost.get(name) and cost[name] / cost["problems"] for name in ("tokens", "generations")
            }
            row["scored"] = vote["problems"] - vote["no_gold"] if vote else None
            row["roster"] = " / ".join(seated[run]["models"] or ())
            row["problem_set"] = str(posed[run].get("hash"))
        return rows

    def _conditions(self, scored: DataFrame, parser: str | None) -> list[dict[str, Any]]:
        """A row per condition: its mean on each task, and its paired difference from its baseline."""
        from mad_store.analysis.cells import Pair
        from mad_store.analysis.comparison import compare_group, diff_runs
        from mad_store.report.conditions import contrasts

        if scored["condition"].nunique() < 2:
            return []
        found = contrasts(scored)
        cells = {}
        if paired := sorted({run for contrast in found for pair in contrast.pairs for run in pair}):
            cells = {cell.name: cell for cell in self._cells(paired)}
            self._prepare(list(cells.values()), "accuracy", Scoring.of({"parser": parser}))
        task_of = dict(zip(scored["run"], scored["task"], strict=True))
        rows = []
        for condition, baseline, names in found:
            own = scored[scored["condition"] == condition].groupby("task")["accuracy"]
            tasks = own.agg(accuracy="mean", runs="size").assign(test=None).to_dict("index")
            pairs = [pair for a, b in names if (pair := Pair(cells[a], cells[b])).means]
            for task, entry in tasks.items():
                if matched := [pair for pair in pairs if task_of[pair.b.name] == task]:
                    with _optional(f"The test of {condition} on {task}"):
                        self._check_golds(matched)
                        if matched[1:]:
                            test = compare_group(matched)
                        elif (test := diff_runs(matched[0], self_taught=False))["note"]:
                            log.warning("%s on %s: %s", condition, task or "its task", test["note"])
                        entry["test"] = test | {"pairs": len(matched)}
            rows.append({"condition": condition, "baseline": baseline if pairs else None, "tasks": tasks})
        return rows

    def _plot_data(self, runs: DataFrame, solo: Selectors, parser: str | None) -> dict[str, DataFrame]:
        """The rows of each kind of figure that the runs support."""
        import pandas as pd

        from mad_store.report import series

        scored = runs[runs["accuracy"].notna()]
        data = {"accuracy": scored}
        if scored.empty:
            return data
        data |= {
            "personas": series.persona_deltas(scored),
            "ladder": series.rungs(scored),
            "window": series.windows(scored),
        }

        def labelled(table: Table) -> DataFrame:
            return table.to_pandas().merge(
                runs[["run", "task", "series", "rounds", "agents", "order", "personas"]], on="run"
            )

        def named(chosen: Any) -> list[str]:
            return list(scored.loc[chosen, "run"])

        if longer := named(scored["rounds"] > 1):
            rounds = series.by_round(labelled(self.rounds(longer, parser=parser)).dropna(subset="accuracy"))
            data |= {"rounds": rounds, "unanimity": rounds[rounds["agents"] > 1]}
        points = [scored.assign(curve=False)]
        if samples := series.largest_samples(scored):
            with _optional("The sampling curve"):
                curves = labelled(self.curve(samples, parser=parser))
                points.append(
                    curves.assign(
                        curve=True, generations=curves["k"], run=curves["run"].map(series.printable)
                    )
                )
        budget = pd.concat(points)
        data["budget"] = budget[budget.groupby("task")["run"].transform("size") > 1]
        sequential, flips = scored["protocol"] == "sequential", []
        # Apart, since a sequential run's flips need solo runs that may not be there.
        for chosen in filter(None, (named(~sequential & (scored["rounds"] > 1)), named(sequential))):
            with _optional("A plot of flips"):
                flips.append(labelled(self.flips(chosen, solo=solo, parser=parser)))
        if flips:
            data["flips"] = pd.concat(flips).loc[lambda rows: rows["pairs"] > 0]
        if mixed := named(
            sequential & (scored["model"] + scored["persona"].fillna("")).str.contains("+", regex=False)
        ):
            with _optional("The plot of influence"):
                sides = labelled(
                    self.influence(mixed, solo=solo, parser=parser).rename(
                        side_model="model", side_persona="persona"
                    )
                )
                strong = sides[sides["strong"].eq(True) & sides["influence"].notna()]
                seats = self._scope(mixed).seats.select("run", "agent", "model", "persona").to_pandas()
                data["influence"] = series.speaking_order(strong, seats)
        return data


def _frame(rows: list[dict[str, Any]]) -> DataFrame:
    import pandas as pd

    numbers = ("accuracy", "correct", "scored", "tokens", "generations", "context", "max_tokens")
    return pd.DataFrame(rows).astype(dict.fromkeys(numbers, "float64"))
