"""`mad runs`, `show`, `diff` and `sql`."""

import io
import logging
import sys
from pathlib import Path
from select import select
from typing import Annotated, Any, Literal

import typer

from mad_store.cli.measures import SoloOption
from mad_store.cli.options import (
    FormatOption,
    RunsArgument,
    StoreOption,
    columns,
    complete_run,
    flags,
    open_store,
)
from mad_store.display import terminal
from mad_store.display.output import emit
from mad_store.schemas.errors import MadError

log = logging.getLogger(__name__)

FullOption = Annotated[bool, typer.Option("--full", help="Unfold reasoning and all other folded text.")]
PromptsOption = Annotated[bool, typer.Option("--prompts", help="Show the exact messages that each turn got.")]
_SCREEN = 80
"""The width of a screen in a pipe."""


def _run_argument(name: str, help: str) -> Any:
    return typer.Argument(metavar=name, help=help, autocompletion=complete_run)


def runs(runs: RunsArgument = None, store: StoreOption = None, format: FormatOption = "table") -> None:
    """List the runs, with the progress of unfinished ones.

    A wide terminal also gets a fork's parent and change, and each run's task, model and tags;
    json and csv have every column.

    \b
    Examples:
      mad runs
      mad runs 'gsm8k-*' protocol=sample,agents=9
      mad runs status=partial
    """
    from mad_store.display import listing

    table = open_store(store).runs(runs)
    if format == "table":
        terminal.page(listing.runs(table))
    else:
        emit(table, format, columns=(*listing.ALWAYS, "task", "model", "tags"))


@flags(round="The round whose vote --only reads. Default: each problem's last.")
def show(
    run: Annotated[str, _run_argument("RUN", "The run.")],
    problem: Annotated[
        str | None, typer.Argument(metavar="PROBLEM", help="A problem's id. Default: all.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILTER",
            help="Keep the problems whose last vote is wrong or right or has ties, that have a harmful or "
            "corrective flip, or a turn that is overflow, truncated or unparsed. Repeat to require several.",
        ),
    ] = None,
    search: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Keep the problems that hold this text, in any case, and mark it."),
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Show the first N problems.")] = None,
    grid: Annotated[
        bool, typer.Option("--grid", help="Show the grids of answers, without the text.")
    ] = False,
    prompts: PromptsOption = False,
    full: FullOption = False,
    solo: SoloOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Replay a run: its answers by seat and round, then its turns.

    \b
    Examples:
      mad show first 7
      mad show first --only harmful --only wrong
      mad show first --search "I was wrong" --grid
      mad show first 7 --prompts --format json
    """
    from mad_store.db.handle import fetch

    turns = open_store(store).show(
        run,
        problem,
        prompts=prompts,
        only=columns(only),
        search=search,
        limit=limit,
        solo=solo,
        **options,
    )
    if format == "table":
        from mad_store.display.replay import replay
        from mad_store.display.turns import Look

        terminal.page(replay(fetch(turns), terminal.width(_SCREEN), Look(full, search=search), brief=grid))
    else:
        text = () if grid else ("messages", "completion")
        emit(turns, format, columns=("problem", "round", "agent", "answer", "correct", *text))


@flags(sides=True)
def diff(
    a: Annotated[str, _run_argument("A", "The baseline run.")],
    b: Annotated[str, _run_argument("B", "The run to compare with it, which may be A again.")],
    problem: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Read this problem's two transcripts side by side. Its id is A's."),
    ] = None,
    by_problem: Annotated[bool, typer.Option("--by-problem", help="A row per paired problem.")] = False,
    limit: Annotated[
        int, typer.Option(metavar="N", min=0, help="Draw this many fixed and this many broken problems.")
    ] = 10,
    prompts: PromptsOption = False,
    full: FullOption = False,
    match: Annotated[
        Literal["question", "id"] | None,
        typer.Option("--match", help="Pair problems by their question (the default) or by their id."),
    ] = None,
    metric: Annotated[
        str | None, typer.Option("--metric", metavar="METRIC", help="Test this metric in place of the vote.")
    ] = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Review B against A: settings, accuracy, fixed and broken.

    Problems pair by their question. The interval is a paired bootstrap, and p is McNemar's exact test.

    \b
    Examples:
      mad diff control debate
      mad diff control debate --problem 7
      mad diff debate debate --round-a 1
      mad diff debate debate --rule-b majority
      mad diff imported imported --parser-a source
    """
    asked = {"a": a, "b": b, "problem": problem, "prompts": prompts, "match": match, **options}
    from mad_store.db.handle import fetch

    opened = open_store(store)
    if metric is not None:
        from mad_store.cli.forking import show_effects

        show_effects(opened.diff(by_problem=by_problem, metric=metric, **asked), format)
        return
    if format == "table" and not by_problem:
        from mad_store.display import review
        from mad_store.display.turns import Look

        found, width = opened.review(limit=limit, **asked), terminal.width(_SCREEN)
        if problem is None:
            terminal.page(review.summary(found, width, full=full))
        else:
            terminal.page(review.one_problem(found, width, Look(full)))
        return
    table = opened.diff(by_problem=by_problem, **asked)
    if by_problem:
        emit(table, format, columns=("problem_a", "answer_a", "correct_a", "answer_b", "correct_b", "change"))
    elif problem is not None and format in ("markdown", "latex"):
        emit(_aligned(table), format)
    else:
        rates, differences = ("accuracy_a", "accuracy_b"), ("delta", "ci_low", "ci_high")
        shown = ("run_a", "run_b", "paired", "only_a", "only_b", *rates, *differences, "p", "fixed", "broken")
        [row] = fetch(table)
        if format in ("markdown", "latex") and row.get("ci_low") == row.get("ci_high"):
            row |= {"ci_low": None, "ci_high": None}  # An interval without width would read as certainty.
        emit([row], format, percent=rates, points=differences, columns=shown)


def _aligned(table: Any) -> list[dict[str, Any]]:
    """A row per round and seat, from the turns that a diff of one problem holds."""
    from mad_store.db.handle import fetch

    [row] = fetch(table)
    key = ("round", "agent", *["step"] * any(turn["step"] for turn in row["turns_a"] + row["turns_b"]))
    places: dict[tuple[int, ...], dict[str, Any]] = {}
    for side in "ab":
        for turn in row[f"turns_{side}"]:
            place = places.setdefault(tuple(turn[name] for name in key), {name: turn[name] for name in key})
            place |= {f"{name}_{side}": turn[name] for name in ("answer", "completion")}
    return [places[place] for place in sorted(places)]


def _read_stdin() -> str:
    if isinstance(sys.stdin, io.TextIOWrapper):  # Whatever the locale, `sql` is left to refuse other bytes.
        sys.stdin.reconfigure(encoding="utf-8", errors="surrogateescape")
    # ssh, cron and subprocesses may leave a pipe open and never write to it.
    if not (sys.stdin.seekable() or select([sys.stdin], [], [], 1)[0]):
        log.info("Waiting for a query on stdin. `mad sql < /dev/null` lists the views.")
    return sys.stdin.read()


def sql(
    query: Annotated[
        str | None,
        typer.Argument(metavar="QUERY", help="One SELECT, a file ending in .sql, or - for stdin."),
    ] = None,
    file: Annotated[Path | None, typer.Option(metavar="PATH", help="Read the query from this file.")] = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
    """Run one SELECT on the store, or list its views.

    The dialect is DuckDB's. Without a query here or on stdin, the views and their columns are listed.

    \b
    Examples:
      mad sql
      mad sql "select run, avg(correct::int) from turns group by all"
      mad sql flips.sql --format csv > flips.csv
    """
    from mad_store.db.handle import fetch
    from mad_store.db.queries import VIEWS
    from mad_store.display import listing

    if query is not None and file:
        raise MadError("There is a query and a --file. Give one of the two.")
    source: str | Path | None = file or query
    if query and query.lower().endswith(".sql") and (len(query.split()) == 1 or Path(query).is_file()):
        source = Path(query)
    elif query == "-":
        source = _read_stdin()
    elif source is None and sys.stdin and sys.stdin.readable() and not sys.stdin.isatty():
        source = _read_stdin().strip() or None
    table = open_store(store).sql(source)
    if source is None and format == "table":
        terminal.page(listing.views(fetch(table), VIEWS))
    else:
        emit(table, format)
