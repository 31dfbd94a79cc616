"""A study's conditions: its arms, split by whatever varies within them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from mad_store.report.runs import Run
from mad_store.schemas.forks import CONTROL, NAME

K = TypeVar("K", bound=Hashable)
Factor = Callable[[Run], str | None]

REPEATS = ("seed", "problem_seed", "repeat")
"""Runs that differ in these alone are draws of one condition."""
_MOST = 50
"""Conditions in one arm, and arms in a study."""


def value(run: Run, key: str) -> object:
    """A tag, or else a column."""
    return run["tags"].get(key, run.get(key))


def fork_name(run: Run) -> str:
    """What a fork shares with its repeats and controls."""
    return run["tags"].get(NAME, run["run"])


def grouped(runs: Iterable[Run], by: Callable[[Run], K]) -> dict[K, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[by(run)].append(run)
    return dict(groups)


def _factors(runs: Sequence[Run]) -> Iterator[Factor]:
    """What may vary within an arm, in words, the most telling first."""

    def named(label: str, key: str) -> Factor:
        return lambda run: None if value(run, key) is None else label.format(value(run, key))

    def entry(column: str, key: str) -> Factor:
        return lambda run: f"{key} {run[column][key]}" if key in run[column] else None

    yield named("{}", "protocol")
    yield lambda run: f"{run['agents']} × {run['rounds']}"
    yield from (named("{}", "order"), named("{}", "control"), named("rung {}", "rung"))
    yield lambda run: run["persona"] and run["tags"].get("personas", run["persona"])
    yield lambda run: "with a judge" if run["rule"] == "judge" else None
    yield from (named("window {:,}", "context"), named("cap {:,}", "max_tokens"))
    yield from (named("temperature {}", "temperature"), named("{}", "persona"))
    for column in ("tags", "settings"):
        yield from (
            entry(column, key) for key in sorted({k for run in runs for k in run[column]} - {*REPEATS})
        )
    yield named("{}", "roster")
    yield named("{:,} problems", "scored")


def label(runs: Sequence[Run]) -> None:
    """Give each run its `arm`, and its `condition`: whatever else tells it from its team's other runs."""
    tagged = len({run["tags"].get("arm") for run in runs}) <= _MOST
    for run in runs:
        run["arm"] = run["condition"] = (tagged and run["tags"].get("arm")) or run["protocol"]
        if run["parent"]:  # It is set beside its control alone, and never beside its parent.
            control = ", control" if run["change"] == CONTROL else ""
            run["arm"] = run["condition"] = f"fork {fork_name(run)}{control}"
            run["problem_set"] += fork_name(run)
    scored = [run for run in runs if run["scored"] and not run["parent"]]  # No other is compared or drawn.
    for members in grouped(scored, lambda run: run["arm"]).values():
        cells = [(run["task"], run["team_key"], *(value(run, key) for key in REPEATS)) for run in members]
        traits: list[tuple[str | None, ...]] = [() for _ in members]
        for factor in _factors(members):
            if (told := len(set(zip(cells, traits, strict=True)))) == len(members):
                break
            finer = [(*own, factor(run)) for own, run in zip(traits, members, strict=True)]
            if len(set(zip(cells, finer, strict=True))) > told and len(set(finer)) <= _MOST:
                traits = finer
        for run, own in zip(members, traits, strict=True):
            run["condition"] += f" ({', '.join(filter(None, own))})" * any(own)
