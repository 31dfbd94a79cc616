"""The commands that add to stored turns: `mad label`, `agreement` and `reparse`."""

from pathlib import Path
from typing import Any

from mad_store.cli.flags import RUNS, Flag, command, items
from mad_store.cli.generating import ENGINE
from mad_store.cli.progress import progress_bar
from mad_store.display.output import Format, emit
from mad_store.store import Store


@command(
    RUNS,
    Flag("--name NAME", "The label, which becomes a column of turns."),
    Flag("--from FILE", "A table of run, problem, agent, round and NAME.", Path),
    Flag("--function FILE.py:F", "A function from a list of turns to a list of values."),
    Flag("--batch N", "The turns in each call of the function. Default: 64.", int),
    Flag("--model M", "A model to ask about each turn."),
    Flag("--prompt TEXT", "The question that the model is asked."),
    Flag("--choices A,B", "The replies that it picks from. Default: yes,no.", list[str], read=items),
    Flag("--round N", "Label this round only.", int),
    Flag("--max-tokens T", "The cap on a reply. Default: 4096.", int),
    Flag("--temperature X", "The model's temperature. Default: 0.", float),
    *ENGINE,
    Flag("--base-url URL", "An OpenAI-compatible server."),
)
def label(store: Store, format: Format, **given: Any) -> None:
    """Attach a number or a text to stored turns.

    The values come from a file, from your function, or from a model that is asked about each turn. The same
    command again labels only what is missing. A stored value is never replaced.

    \b
    Examples:
      mad label --name reward --from rewards.csv
      mad label arm=sample --name reward --function score.py:reward
      mad label debate --name defers --model Qwen/Qwen3-8B --prompt "Does it defer to a peer?"
    """
    with progress_bar("turns") as progress:
        result = store.label(progress=progress, **given)
    emit(result, format)


@command(
    Flag("A", "A label."),
    Flag("B", "Another label."),
    RUNS,
    Flag("--by COLS", "A row for each value of these columns of turns.", list[str]),
)
def agreement(store: Store, format: Format, **given: Any) -> None:
    """Give Cohen's kappa between two labels.

    It compares the turns that have both, and counts copies of a turn once.

    \b
    Examples:
      mad agreement defers defers_by_hand
      mad agreement defers defers_by_hand arm=debate --by round
    """
    emit(store.agreement(**given), format, percent=("agreement",))


@command(
    RUNS,
    Flag("--function FILE.py:NAME", "Your own parser, from a completion to an answer or None."),
    Flag("--kind KIND", "Which open answers are equal: math, exact or FILE.py:NAME."),
    Flag("--name NAME", "The reading's name. Default: the parser's, with its version."),
    Flag("--parser NAME", "Put this stored reading back in force instead."),
    Flag("--dry-run", "Show the changes and store nothing.", bool),
    Flag("--by-turn", "A row per changed answer.", bool),
)
def reparse(store: Store, format: Format, **given: Any) -> None:
    """Read the stored answers again, with a newer or own parser.

    The new reading is added and put in force; --parser on any analysis still reaches the old one.
    Accuracy is the vote's under each run's default rule. Fixed and broken count turns.

    \b
    Examples:
      mad reparse --function strict.py:read --dry-run --by-turn
      mad reparse 'gsm8k-*' --function strict.py:read --name strict
      mad reparse --parser mad-2
    """
    shown = (
        ("run", "problem", "agent", "round", "before", "after", "gold", "how")
        if given["by_turn"]
        else ("run", "turns", "changed", "fixed", "broken", "accuracy_before", "accuracy", "delta")
    )
    rates = ("accuracy_before", "accuracy")
    emit(store.reparse(**given), format, percent=rates, points=("delta",), columns=shown)
