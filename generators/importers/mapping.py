"""Anyone's table of samples as a turns table: columns under other names, and lists as rows."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mad_store.generators.importers.base import Source
from mad_store.generators.importers.rows import LISTED, READERS
from mad_store.generators.inputs import cells
from mad_store.generators.inputs.files import WrongKindError
from mad_store.generators.inputs.tabular import Rows, plain_name, table_kind
from mad_store.schemas.errors import MadError, near

Cells = dict[str, Any]

# What others call our columns, likeliest first. These only ever fill in a command for the user to check.
_USUAL_NAMES = {
    "completion": "completion completions response responses generation generations generated_answer "
    "final_solution model_output output outputs prediction samples text content message solution",
    "question": "question problem_content problem query input prompt",
    "problem": "problem problem_id question_id example_id task_id id idx index qid",
    "agent": "agent agent_id speaker",
    "round": "round turn",
    "choices": "choices options",
    "gold": "gold gt ground_truth_answer ground_truth gold_answer standard_answer target label answer",
    "answer": "pred final_answer model_answer extracted_answer answer",
    "correct": "correct correctness is_correct passed score",
    "model": "model generator model_name",
    "temperature": "temperature",
}
_LISTS = ("choices", "saw", "messages")


def _flat(row: Mapping[str, Any], whole: Iterable[str] = (), prefix: str = "") -> Cells:
    """Objects, and lists of them, as columns with dotted names. Those named `whole` stay as they are."""
    flat: Cells = {}
    for key, cell in row.items():
        name = prefix + key
        if plain_name(name) not in whole and type(cell) is list and set(map(type, cell)) == {dict}:
            cell = {
                key: [item.get(key) for item in cell] for key in {key: 0 for item in cell for key in item}
            }
        if plain_name(name) not in whole and type(cell) is dict:
            flat |= _flat(cell, whole, f"{name}.")
        else:
            flat[name] = None if cell == [] else cell
    return flat


def suggestion(path: Path, first: Mapping[str, Any]) -> str:
    """The command that would probably import a table with this first row."""
    row = _flat(first, _LISTS)
    chosen: dict[str, str] = {}
    for ours, usual in _USUAL_NAMES.items():
        ends = {plain_name(name.rpartition(".")[2]): name for name in reversed(row) if name not in chosen}
        found = (ends[end] for end in map(plain_name, usual.split()) if end in ends)
        if theirs := next((name for name in found if _may_be(ours, row[name])), None):
            chosen[theirs] = ours
    flags = [f"{ours}={theirs}" for theirs, ours in chosen.items() if ours != theirs or ours == "completion"]
    flags = flags if "completion" in chosen.values() else ["completion=COLUMN", *flags]
    return shlex.join(["mad", "import", str(path), *(word for flag in flags for word in ("--column", flag))])


def _may_be(ours: str, cell: Any) -> bool:
    cell = cell[0] if isinstance(cell, list) and ours not in _LISTS else cell
    if ours == "question":
        return isinstance(cell, str) and len(cell.split()) > 2
    try:
        READERS[ours](cell)
    except ValueError:
        return False
    return ours != "completion" or isinstance(cell, str)


def mapped_rows(source: Source, read: Callable[[], Rows]) -> Rows:
    """A row per turn, with every required column. The file is read twice, first to see which lists align."""
    parallel, columns = _survey(source, read)
    if "answer" in columns and not {"gold", "correct"} & columns and "answer" not in source.columns:
        raise MadError(
            f'{source.path}: is column "answer" the right answer or the model\'s? '
            "Say which, with --column gold=answer or --column answer=answer."
        )
    counted = "round" if "agent" in columns else "agent"
    taken: Counter[tuple[str | None, ...]] = Counter()
    problems = 0
    for number, row in _renamed(source, read()):
        lists = {name: _list(row[name]) for name in parallel if row.get(name) not in (None, "")}
        draws = len(lists.get("completion", [None]))
        if "completion" in parallel and "completion" not in lists:
            source.notes.warn("skipped {n row} without completions.")
            draws = 0
        for name in ("answer", "correct"):
            if draws > 1 and name in row and name not in parallel:  # It is no one turn's.
                row[f"source_{name}"] = row.pop(name)
        for draw in range(draws):
            turn = row | {name: _bare(name, values[draw]) for name, values in lists.items()}
            turn[LISTED] = () if "question" in parallel else parallel  # Lists of problems hold their meta.
            if "problem" not in columns:
                turn["problem"] = problems + draw * ("question" in parallel)
            if counted not in columns:
                key = tuple(cells.label(turn.get(name)) for name in ("run", "problem", "agent", "round"))
                turn[counted] = taken[key]
                taken[key] += 1
            for name in ("gold", "answer"):
                if isinstance(turn.get(name), list):
                    turn[name] = ", ".join(cells.verbatim(part) or "" for part in turn[name])
            yield number, turn if "round" in columns or counted == "round" else turn | {"round": 1}
        problems += draws if "question" in parallel else 1
    if max(taken.values(), default=0) > 1:
        each = "seat" if counted == "agent" else "round of its agent"
        source.notes.say(f'there is no "{counted}" column, so each completion of a problem is a {each}.')


def _bare(name: str, cell: Any) -> Any:
    """Reward models give `[3.5]` for 3.5."""
    return cell[0] if name not in _LISTS and isinstance(cell, list) and len(cell) == 1 else cell


def _list(cell: Any) -> list[Any]:
    return cells.sequence(cell) or [cell]


def _renamed(source: Source, rows: Rows) -> Iterator[tuple[int, Cells]]:
    wanted: dict[str, list[str]] = {}
    for ours, theirs in source.columns.items():
        wanted.setdefault(plain_name(theirs or ours), []).extend([ours] * bool(theirs))
    whole = {*wanted, *_LISTS}
    names: dict[str, list[str]] = {}
    for number, row in rows:
        flat = _flat(row, whole)
        for name in flat.keys() - names.keys():
            displaced = f"source_{name}" if name in source.columns else name
            names[name] = wanted.get(plain_name(name), [displaced])
        yield number, {new: cell for name, cell in flat.items() for new in names[name]}
    found = set(map(plain_name, names))
    for ours, theirs in source.columns.items():
        if plain_name(theirs or ours) not in found:
            raise (WrongKindError if ours == "completion" else MadError)(
                f'{source.path} has no column "{theirs or ours}" for --column {ours}={theirs}. '
                f"Near names: {near(theirs or ours, names)}."
            )


def _survey(source: Source, read: Callable[[], Rows]) -> tuple[frozenset[str], set[str]]:
    """The columns that hold a value for each completion of their row, and all columns."""
    typed = table_kind(source.path) != "csv"
    columns: set[str] = set()
    aligned: set[str] = set()
    strays: dict[str, int] = {}
    listed = 0
    for number, row in _renamed(source, read()):
        columns.update(row)
        texts = row.get("completion")
        drawn = cells.sequence(texts) if not typed or isinstance(texts, list) else None
        if drawn is None or not all(isinstance(text, str | None) for text in drawn):
            if cells.text(texts):
                strays.setdefault("completion", number)
                listed -= 1
            continue
        listed += 1
        for name, cell in row.items():
            values = cells.sequence(cell) if not typed or isinstance(cell, list) else None
            if values and len(values) == len(drawn) and (name not in _LISTS or _nested(name, values)):
                aligned.add(name)
            elif cell not in (None, ""):
                strays.setdefault(name, number)
    if "completion" not in columns:
        raise WrongKindError(f"{source.path} has no completions. Name their column: --column completion=NAME")
    if "completion" in strays and listed > 0:
        raise MadError(
            f"{source.path}, row {strays['completion']} has no list of completions, though most rows have. "
            "Correct or remove it."
        )
    if "completion" in strays:  # In a CSV, a text may look like a list by chance.
        return frozenset(), columns
    for name in sorted(aligned & strays.keys() - {"gold"}):
        fault = f'row {strays[name]}: column "{name}" does not hold a value for each completion, as others do'
        if name in READERS or name in source.columns:
            raise MadError(f"{source.path}, {fault}. Correct it, or leave it out with --column {name}=")
        source.notes.warn(f"{fault}, so it is no label.")
    return frozenset(aligned - strays.keys()), columns


def _nested(name: str, values: list[Any]) -> bool:
    """Whether these are several lists of options, messages or turns seen, and not one."""
    inner = [item for value in values if isinstance(value, list) for item in value]
    lists = all(isinstance(value, list) for value in values)
    return lists and (name != "saw" or all(isinstance(item, list | dict) for item in inner))
