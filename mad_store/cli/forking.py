"""`mad fork` and `mad effect`."""

import logging
from typing import Any

from mad_store.cli.flags import RUNS, TAG, Flag, command, items, pairs
from mad_store.cli.generating import DRY_RUN, ENGINE, show_turns
from mad_store.cli.progress import progress_bar
from mad_store.db.handle import fetch_all
from mad_store.display.effects import show_effects, spelt
from mad_store.display.output import EXACT, Format
from mad_store.schemas.errors import MadError
from mad_store.store import Store

logger = logging.getLogger(__name__)

_CHANGES = (
    Flag("--edit FILE", "A table of problem, agent, round and completion, or FILE.py:FUNCTION."),
    Flag("--plant I=wrong|right", "Open seat I with a stored turn that is wrong, or right.", list[str]),
    Flag("--seat I=MODEL", "Another model takes seat I.", list[str]),
    Flag("--mute I", "Nobody hears seat I. It still votes.", list[int]),
    Flag("--template NAME=TEXT", "Another text for a template.", list[str], "templates", pairs),
    Flag("--judge M", "Add this model as a judge."),
)


@command(
    Flag("RUN", "The parent.", completes=True),
    Flag("--name NEW", "The fork's name."),
    *_CHANGES,
    Flag("--from RUNS", "The runs that lend the turns to plant.", list[str]),
    Flag(
        "--from-round R",
        "Where --seat, --mute and --template start. Without those, generate all from this round again.",
        int,
    ),
    Flag("--where SQL", "Fork only these problems. `correct` is the parent's final vote."),
    Flag("--repeats K", "Make K forks, each with its own draws.", int),
    Flag("--seed S", "The seed of the draws and of the plants.", int),
    TAG._replace(help="A tag for the new runs. Repeat for more."),
    Flag("--model M", "Who goes on in the seats of an imported run.", list[str], "models"),
    Flag("--protocol FILE.py:FUNCTION", "The parent's protocol, if its file moved or changed."),
    Flag("--kind FILE.py:FUNCTION", "The parent's kind of answer, if it is your own."),
    Flag("--max-tokens T", "A turn's cap. Default: the parent's.", int),
    DRY_RUN,
    *ENGINE,
)
def fork(store: Store, format: Format, **given: Any) -> None:
    """Change one thing in a stored run, generate only what follows, and measure the effect.

    The control, NEW-control, generates the same turns again without the change. The same command again
    generates only what is missing.

    \b
    Examples:
      mad fork debate --name misled --plant 0=wrong --from debate-control
      mad fork debate --name rescued --seat 2=large --from-round 3 --where "NOT correct" --repeats 3
      mad fork debate --name edited --edit edits.csv --dry-run
      mad fork debate --name judged --judge large
    """
    with progress_bar("turns") as progress:
        table = store.fork(progress=progress, **given)
    rows = show_turns(table, format, dry_run=given["dry_run"])
    if given["dry_run"] or not any(given.get(change.parameter) for change in _CHANGES):
        return
    try:
        found = store.effect([row["run"] for row in rows])
    except MadError as error:  # The turns are stored, so the command has not failed.
        logger.info("%s", error)
        return
    if format in EXACT:
        for row in map(spelt, fetch_all(found)):
            logger.info("%s.", ", ".join(f"{key}: {text}" for key, text in row.items()))
    else:
        print()
        show_effects(found, format)


@command(
    RUNS._replace(usage="FORKS", help="Default: all forks.", name="runs"),
    Flag("--metric METRIC", "As in mad measure. Default: followed and accuracy.", list[str]),
    Flag("--against FORK", "Compare with this fork's effect, on the problems that both have."),
    Flag("--by COLS", "Name the rows by these tags or columns of the forks.", list[str], read=items),
)
def effect(store: Store, format: Format, **given: Any) -> None:
    """Test forks against their controls.

    A fork's name stands for all its repeats, and a problem counts once however many there are.

    \b
    Examples:
      mad effect misled
      mad effect misled --against helped
      mad effect arm=misled --by model,plant
      mad effect misled --metric words --where "level >= 4"
    """
    show_effects(store.effect(**given), format, of_effects="against" in given)
