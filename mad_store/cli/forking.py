"""`mad fork` and `mad effect`."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mad_store.cli import generating
from mad_store.cli.generating import Number, Text, Texts
from mad_store.cli.measures import option
from mad_store.cli.options import Format, FormatOption, StoreOption, flags, open_store, pairs
from mad_store.schemas import spelling
from mad_store.schemas.errors import MadError

if TYPE_CHECKING:
    from ibis import Table

logger = logging.getLogger(__name__)


def fork(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The parent.")],
    name: Annotated[str, option("--name", "NEW", "The fork's name.")],
    edit: Annotated[
        Text,
        option("--edit", "FILE", "A table of problem, agent, round and completion, or FILE.py:FUNCTION."),
    ] = None,
    plant: Annotated[
        Texts, option("--plant", "I=wrong|right", "Open seat I with a stored turn that is wrong, or right.")
    ] = None,
    from_: Annotated[Texts, option("--from", "RUNS", "The runs that lend the turns to plant.")] = None,
    seat: Annotated[Texts, option("--seat", "I=MODEL", "Another model takes seat I.")] = None,
    mute: Annotated[list[int] | None, option("--mute", "I", "Nobody hears seat I. It still votes.")] = None,
    template: Annotated[Texts, option("--template", "NAME=TEXT", "Another text for a template.")] = None,
    judge: Annotated[Text, option("--judge", "M", "Add this model as a judge.")] = None,
    from_round: Annotated[
        Number,
        option(
            "--from-round",
            "R",
            "Where --seat, --mute and --template start. Without those, generate all from this round again.",
        ),
    ] = None,
    where: Annotated[
        Text, option("--where", "SQL", "Fork only these problems. `correct` is the parent's final vote.")
    ] = None,
    repeats: Annotated[int, option("--repeats", "K", "Make K forks, each with its own draws.")] = 1,
    seed: Annotated[Number, option("--seed", "S", "The seed of the draws and of the plants.")] = None,
    tag: Annotated[Texts, option("--tag", "KEY=VALUE", "A tag for the new runs. Repeat for more.")] = None,
    model: Annotated[Texts, option("--model", "M", "Who goes on in the seats of an imported run.")] = None,
    protocol: Annotated[
        Text, option("--protocol", "FILE.py:FUNCTION", "The parent's protocol, if its file moved or changed.")
    ] = None,
    kind: Annotated[
        Text, option("--kind", "FILE.py:FUNCTION", "The parent's kind of answer, if it is your own.")
    ] = None,
    max_tokens: Annotated[Number, option("--max-tokens", "T", "A turn's cap. Default: the parent's.")] = None,
    context: generating.ContextOption = None,
    engine: generating.EngineOption = None,
    base_url: generating.BaseUrlOption = None,
    api_key_env: generating.ApiKeyEnvOption = None,
    engine_options: generating.EngineOptionsOption = None,
    template_options: generating.TemplateOptionsOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan. Write nothing.")] = False,
    shard: generating.ShardOption = "0/1",
    ray: generating.RayOption = None,
    store: StoreOption = None,
    format: FormatOption = "table",
) -> None:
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
    from mad_store.cli.progress import progress_bar

    opened, part = open_store(store), generating.shard_of(shard)
    with progress_bar("turns") as progress:
        table = opened.fork(
            run,
            name=name,
            edit=edit,
            plant=plant,
            from_=from_,
            seat=seat,
            mute=mute,
            templates=pairs("--template", template),
            judge=judge,
            from_round=from_round,
            where=where,
            repeats=repeats,
            seed=seed,
            dry_run=dry_run,
            shard=part,
            ray=ray,
            progress=progress,
            tags=pairs("--tag", tag),
            models=model,
            protocol=protocol,
            kind=kind,
            max_tokens=max_tokens,
            context=context,
            engine=engine,
            base_url=base_url,
            api_key_env=api_key_env,
            engine_options=generating.settings("--engine-option", engine_options),
            template_options=generating.settings("--template-option", template_options),
        )
    rows = generating.show_turns(table, format, dry_run=dry_run)
    if dry_run or not (edit or plant or seat or mute or template or judge):
        return
    try:
        found = opened.effect([row["run"] for row in rows])
    except MadError as error:  # The turns are stored, so the command has not failed.
        logger.info("%s", error)
        return
    if format in ("json", "csv"):
        for row in map(_spelt, found.to_pyarrow().to_pylist()):
            logger.info("%s.", ", ".join(f"{key}: {text}" for key, text in row.items()))
    else:
        typer.echo()
        show_effects(found, format)


@flags()
def effect(
    runs: Annotated[list[str] | None, typer.Argument(metavar="FORKS", help="Default: all forks.")] = None,
    metric: Annotated[
        Texts, option("--metric", "METRIC", "As in mad measure. Default: followed and accuracy.")
    ] = None,
    against: Annotated[
        Text, option("--against", "FORK", "Compare with this fork's effect, on the problems that both have.")
    ] = None,
    store: StoreOption = None,
    format: FormatOption = "table",
    **options: Any,
) -> None:
    """Test forks against their controls.

    A fork's name stands for all its repeats, and a problem counts once however many there are.

    \b
    Examples:
      mad effect misled
      mad effect misled --against helped
      mad effect misled --metric words --where "level >= 4"
    """
    found = open_store(store).effect(runs or None, metric=metric, against=against, **options)
    show_effects(found, format, of_effects=against is not None)


def _spelt(row: dict[str, Any], *, of_effects: bool = False) -> dict[str, Any]:
    """Shares in percent and points, and other metrics as they are."""
    share = row["unit"] == "share"
    change = spelling.points if share else "{:+,.4g}".format
    mean = change if of_effects else spelling.percent if share else "{:,.4g}".format
    interval = None if row["ci_low"] is None else f"{change(row['ci_low'])} to {change(row['ci_high'])}"
    baseline = row.get("against")
    a, b = ("mean_a", "mean_b") if of_effects or not baseline else (baseline, "changed")
    names = ("run_a", "run_b", "fork", *["against"] * of_effects, "metric", "problems")
    return {name: row[name] for name in names if name in row} | {
        a: mean(row["mean_a"]),
        b: mean(row["mean_b"]),
        "delta": change(row["delta"]),
        "95% interval": interval or spelling.NULL,
        "p": spelling.NULL if row["p"] is None else spelling.p_value(row["p"]),
    }


def show_effects(found: Table, format: Format, *, of_effects: bool = False) -> None:
    from mad_store.display.output import emit

    if format in ("json", "csv"):
        emit(found, format)
        return
    rows = [_spelt(row, of_effects=of_effects) for row in found.to_pyarrow().to_pylist()]
    places = {name: place for row in rows for place, name in enumerate(row)}
    emit([{name: row.get(name) for name in sorted(places, key=places.__getitem__)} for row in rows], format)
