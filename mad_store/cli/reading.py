"""`mad runs`, `show`, `view`, `diff` and `sql`."""

import io
import logging
import sys
from pathlib import Path
from select import select
from typing import Any, Literal

from mad_store.cli.flags import RUNS, SHARED, SOLO, Flag, command, items
from mad_store.db.handle import fetch
from mad_store.display import listing, terminal
from mad_store.display.effects import show_effects
from mad_store.display.output import EXACT, Format, emit
from mad_store.schemas.errors import MadError
from mad_store.store import Store

logger = logging.getLogger(__name__)

MATCH = Flag(
    "--match", "Pair problems by their question (the default) or by their id.", Literal["question", "id"]
)
_FULL = Flag("--full", "Unfold reasoning and all other folded text.", bool)
_PROMPTS = Flag("--prompts", "Show the exact messages that each turn got.", bool)
_SCREEN = 80
"""The width of a screen in a pipe."""


@command(RUNS)
def runs(store: Store, format: Format, **given: Any) -> None:
    """List the runs, with the progress of unfinished ones.

    A wide terminal also gets a fork's parent and change, and each run's task, model and tags;
    json and csv have every column.

    \b
    Examples:
      mad runs
      mad runs 'gsm8k-*' protocol=sample,agents=9
      mad runs status=partial
    """
    table = store.runs(**given)
    if format == "table":
        terminal.page(listing.runs(table))
    else:
        emit(table, format, columns=(*listing.ALWAYS, "task", "model", "tags"))


@command(
    Flag("RUN", "The run.", completes=True),
    Flag("PROBLEM", "A problem's id. Default: all."),
    Flag(
        "--only FILTER",
        "Keep the problems whose last vote is wrong or right or has ties, that have a harmful or "
        "corrective flip, or a turn that is overflow, truncated or unparsed. Repeat to require several.",
        list[str],
        read=items,
    ),
    Flag("--search TEXT", "Keep the problems that hold this text, in any case, and mark it."),
    Flag("--limit N", "Show the first N problems.", int),
    Flag("--grid", "Show the grids of answers, without the text.", bool),
    _PROMPTS,
    _FULL,
    SOLO,
    SHARED["round"]._replace(help="The round whose vote --only reads. Default: each problem's last."),
)
def show(store: Store, format: Format, grid: bool, full: bool, **given: Any) -> None:
    """Replay a run: its answers by seat and round, then its turns.

    \b
    Examples:
      mad show first 7
      mad show first --only harmful --only wrong
      mad show first --search "I was wrong" --grid
      mad show first 7 --prompts --format json
    """
    turns = store.show(**given)
    if format == "table":
        from mad_store.display.replay import replay
        from mad_store.display.turns import Look

        look = Look(full, search=given.get("search"))
        terminal.page(replay(fetch(turns), terminal.width(_SCREEN), look, brief=grid))
    else:
        text = () if grid else ("messages", "completion")
        emit(turns, format, columns=("problem", "round", "agent", "answer", "correct", *text))


@command(RUNS, Flag("--follow", "Keep up with runs that are being written.", bool))
def view(store: Store, **given: Any) -> None:
    """Browse runs, problems and transcripts, full screen.

    Enter opens a row and Esc goes back. ? lists the keys, and c gives the command that prints the screen.

    \b
    Examples:
      mad view
      mad view task=gsm8k --rule majority
      mad view status=partial --follow
    """
    store.view(**given)


@command(
    Flag("A", "The baseline run.", completes=True),
    Flag("B", "The run to compare with it, which may be A again.", completes=True),
    Flag("--problem ID", "Read this problem's two transcripts in two columns. Its id is A's."),
    Flag("--by-problem", "A row per paired problem.", bool),
    Flag("--limit N", "Draw this many fixed and this many broken problems.", int),
    _PROMPTS,
    _FULL,
    MATCH,
    Flag("--metric METRIC", "Test this metric in place of the vote."),
)
def diff(store: Store, format: Format, by_problem: bool, full: bool, limit: int = 10, **given: Any) -> None:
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
    if limit < 0:
        raise MadError(f"--limit is a number of problems, so at least 0, not {limit}.")
    if "metric" in given:
        show_effects(store.diff(by_problem=by_problem, **given), format)
    elif by_problem:
        shown = ("problem_a", "answer_a", "correct_a", "answer_b", "correct_b", "change")
        emit(store.diff(by_problem=True, **given), format, columns=shown)
    elif format == "table":
        from mad_store.display import review
        from mad_store.display.turns import Look

        found, width = store.review(limit=limit, **given), terminal.width(_SCREEN)
        if "problem" in given:
            terminal.page(review.one_problem(found, width, Look(full)))
        else:
            terminal.page(review.summary(found, width, full=full))
    else:
        [row] = fetch(store.diff(**given))
        _emit_diff(row, format)


def _emit_diff(row: dict[str, Any], format: Format) -> None:
    if format not in EXACT and "turns_a" in row:
        emit(_aligned(row), format)
        return
    if format not in EXACT and row["ci_low"] == row["ci_high"]:
        row |= {"ci_low": None, "ci_high": None}  # An interval without width would read as certainty.
    rates, differences = ("accuracy_a", "accuracy_b"), ("delta", "ci_low", "ci_high")
    shown = ("run_a", "run_b", "paired", "only_a", "only_b", *rates, *differences, "p", "fixed", "broken")
    emit([row], format, percent=rates, points=differences, columns=shown)


def _aligned(row: dict[str, Any]) -> list[dict[str, Any]]:
    """A row per round and seat, from the turns that a diff of one problem holds."""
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
        logger.info("Waiting for a query on stdin. `mad sql < /dev/null` lists the views.")
    return sys.stdin.read()


@command(
    Flag("QUERY", "One SELECT, a file ending in .sql, or - for stdin."),
    Flag("--file PATH", "Read the query from this file.", Path),
)
def sql(store: Store, format: Format, query: str | None = None, file: Path | None = None) -> None:
    """Run one SELECT on the store, or list its views.

    The dialect is DuckDB's. Without a query here or on stdin, the views and their columns are listed.

    \b
    Examples:
      mad sql
      mad sql "select run, avg(correct::int) from turns group by all"
      mad sql flips.sql --format csv > flips.csv
    """
    from mad_store.db.queries import VIEWS

    if query is not None and file:
        raise MadError("There is a query and a --file. Give one of the two.")
    source: str | Path | None = file or query
    if query and query.lower().endswith(".sql") and (len(query.split()) == 1 or Path(query).is_file()):
        source = Path(query)
    elif query == "-":
        source = _read_stdin()
    elif source is None and sys.stdin and sys.stdin.readable() and not sys.stdin.isatty():
        source = _read_stdin().strip() or None
    table = store.sql(source)
    if source is None and format == "table":
        terminal.page(listing.views(fetch(table), VIEWS))
    else:
        emit(table, format)
