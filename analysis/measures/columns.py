"""The names that `--by`, `--pair` and formulas may use: what runs, problems and turns each have."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from ibis import Table, Value

from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.analysis.stats.settings import as_numbers
from mad_store.analysis.stats.values import Cells
from mad_store.analysis.twins import told_apart, twins
from mad_store.schemas.errors import MadError, near

log = logging.getLogger(__name__)

Columns = str | Sequence[str] | None
"""Names: a list, or one text with commas between."""

OF_PROBLEMS = ("problem", "problem_key", "gold")
OF_TURNS = ("agent", "model", "persona", "role", "unaided", "overflow", "truncated")
"""With the labels, what rows of turns can be grouped by."""
_ALIASES = {"seat": ("agent",), "side": ("model", "persona")}


def names_in(columns: Columns) -> list[str]:
    texts = [columns] if isinstance(columns, str) else columns or ()
    return list(dict.fromkeys(name.strip() for text in texts for name in text.split(",") if name.strip()))


def by_problem_id(rows: Table) -> list[Value]:
    """Sort keys that put problem 9 before problem 10."""
    return [rows.problem.length(), rows.problem]


def matching(left: Table, right: Table, columns: Sequence[str]) -> list[Value]:
    """Join conditions under which NULL, such as no persona, is a value like any other."""
    return [left[name].identical_to(right[name]) for name in columns]


def run_columns(scope: Scope, alike: Collection[str] | None = None) -> Cells:
    """Each run's columns and tags side by side, as numbers where a whole column is numbers.

    `model` and `team` tell apart the labels of the models in `alike`, by default the scope's twins.
    """
    runs = scope.rows("SELECT * EXCLUDE (templates, settings) FROM runs ORDER BY run")
    tags = [dict(run.pop("tags") or {}) for run in runs]
    for name in sorted({"temperature"}.union(*tags)):
        texts = [own.get(name, run.get(name)) for run, own in zip(runs, tags, strict=True)]
        numbers = as_numbers(text for text in texts if text is not None) or {}
        for run, text in zip(runs, texts, strict=True):
            run[name] = None if text is None else numbers.get(text, text)
    cells = {run["run"]: run for run in runs}
    if alike := twins(scope) if alike is None else alike:
        teams: dict[str, Counter[str]] = defaultdict(Counter)
        seats = told_apart(scope.seats.select("run", "agent", "model"), scope, alike)
        for seat in scope.rows(seats.order_by("agent")):
            if seat["model"] and seat["agent"] < cells[seat["run"]]["agents"]:
                teams[seat["run"]][seat["model"]] += 1
        for name, team in teams.items():
            shares = sorted(team.elements())[:: math.gcd(*team.values())]
            cells[name] |= {"model": "+".join(team), "team": "+".join(shares)}
    return cells


def untagged(scope: Scope, runs: Cells, names: Iterable[str]) -> list[str]:
    """The names that are no column of `runs` and no tag, or a tag that other runs have as meta or a label.

    A column of an imported table is a tag in the runs where it is constant, and one of those in the others.
    """
    found = []
    for name in names:
        tagged = [run.get(name) is not None for run in runs.values()]
        if name in scope.runs.columns:
            if len({str(run.get(name)) for run in runs.values()}) == 1 and name in scope.meta_keys:
                log.warning('"%s" is the column of runs. For the problems\' own, write meta.%s.', name, name)
        elif not any(tagged) or (not all(tagged) and name in (*scope.labels, *scope.meta_keys)):
            found.append(name)
    return found


def of_turns(scope: Scope) -> list[str]:
    return [*OF_TURNS, *scope.labels]


def of_problems(scope: Scope) -> list[str]:
    """`meta.KEY` reaches a key whose name a run or a result has too, such as `source`."""
    return [*OF_PROBLEMS, *scope.meta_keys, *(f"meta.{key}" for key in scope.meta_keys)]


def within_runs(scope: Scope, by: Columns) -> list[str]:
    """The columns of turns and problems that `--by` names, for a table that has a row per run anyway."""
    names: list[str] = []
    known = ["round", *of_turns(scope)]
    for name in names_in(by):
        if name.lower() in _ALIASES or name.lower() in ("round", *OF_TURNS):
            names += _ALIASES.get(name.lower(), [name.lower()])
        elif name in known or name in of_problems(scope):
            names.append(name)
        elif name != "run":
            raise MadError(
                f'--by takes round, seat, model, persona, side, role, a label or a meta key, not "{name}". '
                f"Nearest: {near(name, [*known, *_ALIASES, *of_problems(scope)])}. "
                "mad measure groups runs by their tags."
            )
    return list(dict.fromkeys(names))


def with_turn_columns(
    rows: Table, scope: Scope, names: Sequence[str], alike: Collection[str] | None = None
) -> Table:
    """Add those of the named columns of `turns` that these rows of turns lack. `alike` is as above."""
    if lacking := [name for name in dict.fromkeys(names) if name not in rows.columns]:
        rows = _joined_to_turns(rows, scope, lacking)
    return told_apart(rows, scope, twins(scope) if alike is None else alike) if "model" in names else rows


def _joined_to_turns(rows: Table, scope: Scope, lacking: Sequence[str]) -> Table:
    # A ballot that stands in a later round says where it was `cast_in`.
    round = "cast_in" if "cast_in" in rows.columns else "round"
    keys = [*PROBLEM, "agent", *["step"] * ("step" in rows.columns)]
    turns = (scope.turns if "step" in keys else scope.turns.filter(scope.turns.ballot)).view()
    if round in rows.columns:
        turns, keys = turns.mutate({round: turns["round"]}), [*keys, round]
    else:  # The rows are of whole seats, so of their last turns.
        turns = turns.filter(turns["round"] == turns["round"].max().over(group_by=keys))
    return rows.left_join(turns.select(*keys, *lacking), keys).select(*rows.columns, *lacking)


def with_problem_columns(rows: Table, scope: Scope, names: Iterable[str]) -> Table:
    """Add columns of `problems` and meta keys. A key such as `split` replaces a column of its name."""
    held = {"problem", "problem_key"}.intersection(rows.columns)
    if not (wanted := [name for name in dict.fromkeys(names) if name not in held]):
        return rows
    rows = rows.drop(*(name for name in wanted if name in rows.columns))
    problems = scope.with_meta(wanted).select(*PROBLEM, *wanted).view()
    return rows.join(problems, PROBLEM).select(*rows.columns, *wanted)


def apart(scope: Scope, names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The names of what turns have, and the rest."""
    names, own = list(names), {"round", *of_turns(scope)}
    return [name for name in names if name in own], [name for name in names if name not in own]
