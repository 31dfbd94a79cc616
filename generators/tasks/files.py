"""A task file, or a folder of them, as checked problems."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from string import ascii_uppercase

from msgspec.structs import replace

from mad_store.generators.answers import bare_gold, read_gold
from mad_store.generators.inputs import cells
from mad_store.generators.inputs.files import json_records
from mad_store.generators.inputs.tabular import Rows, has_decimal_commas, read_rows, table_kind
from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks import mmlu, table
from mad_store.generators.tasks.base import Layout, Row
from mad_store.generators.tasks.benchmarks import ALIASES, BENCHMARKS
from mad_store.schemas.errors import MadError

log = logging.getLogger(__name__)

_KNOWN: tuple[str, ...] = ("question", "reference", "input", "answer_kind")
_KNOWN += (*table.PASSAGES, *table.IDS, *table.CHOICES, *table.GOLDS)
# Beside a gold with a decimal point, or a formula, `3,5` may be a list.
_DOUBTS_COMMAS = re.compile(r"\A-?\d+\.(\d\d?|\d{4,})\Z|\\[a-z]|\d, -?\d|\d,-\d|\d,\d+,\d|[(\[]-?\d+,")
_SPLIT_WORDS = re.compile(
    r"test|train|dev|val(idation)?|rand|split|all|data|article|\d{5}-of-\d{5}(-[0-9a-f]{16})?|[\W_]"
)


def read_problems(path: Path, seed: int, kind: str | None = None) -> tuple[str, Layout, list[Problem]]:
    """The task's name, its layout, and its problems in the order of the file."""
    places: list[str] = []
    problems: list[Problem] = []
    for file in _subject_files(path) if path.is_dir() else [path]:
        layout = None
        rows = _cleaned(_rows(file))
        respell = None
        if has_decimal_commas(file, _KNOWN):
            golds = (str(row.get(column)) for _, row in rows for column in table.GOLDS)
            respell = partial(cells.gold_among_semicolons, doubted=any(map(_DOUBTS_COMMAS.search, golds)))
        for position, (number, row) in enumerate(rows):
            layout = layout or _layout_of(file, row)
            places.append(f"{file}, row {number}")
            problem = _read(layout, row, seed, places[-1], respell)
            if layout.name == "bbh":
                subtask = _subtask(file)
                problem = replace(problem, id=f"{subtask}-{position}", meta={"subtask": subtask})
            problems.append(replace(problem, kind=kind) if kind else problem)
        if layout is None:
            raise MadError(f"{file} has no problems. It needs a header, then a row for each question.")
    assert layout
    problems = _index_golds(path, _without_blank_golds(problems), from_zero=layout.name == "mmlu")
    return _name(path, layout), layout, _checked(path, problems, places)


def _subject_files(folder: Path) -> list[Path]:
    """The test split wherever the makers' archive has it, else the folder's own files."""
    of_mmlu = ("*_test.csv", "test/*_test.csv", "data/test/*_test.csv", "*_val.csv", "*_dev.csv")
    for pattern in (*of_mmlu, "*/test-*.parquet", "bbh/*.json", "*.json"):
        if files := sorted(folder.glob(pattern)):
            return files
    raise MadError(f"{folder} is a folder of neither MMLU's nor BBH's files. Name one task file.")


def _rows(path: Path) -> Rows:
    kind = table_kind(path)
    if kind == "csv":
        first = next(mmlu.untitled(path), (0, [""]))[1]
        if mmlu.fits(first) and "question" not in (cell.strip().lower() for cell in first):
            return mmlu.headerless_rows(path)
    if kind == "json" and len(records := list(islice(json_records(path), 2))) == 1:
        people = records[0][1]
        if isinstance(people, dict) and isinstance(examples := people.get("examples"), list):  # BBH
            return enumerate((example for example in examples if isinstance(example, dict)), 1)
        texts = isinstance(people, dict) and all(isinstance(text, str) for text in people.values())
        if texts and not {*_KNOWN, "name"} & set(map(str.lower, people)):
            return enumerate(({"name": name, "reference": text} for name, text in people.items()), 1)
    return read_rows(path, _KNOWN)


def _cleaned(rows: Rows) -> list[tuple[int, Row]]:
    """Columns in lower case, without an empty gold column that would hide a filled one."""
    named = [
        (number, {"_".join(key.lower().split()): cell for key, cell in row.items()}) for number, row in rows
    ]
    filled = {gold for gold in table.GOLDS if any(row.get(gold) not in (None, "") for _, row in named)}
    empty = set(table.GOLDS) - filled if filled else set()
    return [(number, {key: cell for key, cell in row.items() if key not in empty}) for number, row in named]


def _layout_of(path: Path, row: Row) -> Layout:
    for layout in (*BENCHMARKS.values(), table.TABLE):
        if row.keys() >= set(layout.columns.split()) and layout.sign(row):
            return layout
    raise MadError(
        f'{path} has no "question" column and is no benchmark that mad knows. Its columns are '
        f"{', '.join(map(cells.quoted, islice(row, 12)))}. Name them question, choices and gold."
    )


def _read(layout: Layout, row: Row, seed: int, place: str, respell: Callable[[str], str] | None) -> Problem:
    try:
        problem = layout.read(row, seed)
    except MadError as error:
        raise MadError(f"{place}: {error}") from None
    except (KeyError, TypeError) as error:
        cause = f"has no {error}" if isinstance(error, KeyError) else f"is not in the {layout.name} layout"
        raise MadError(f"{place} {cause}. Give every row the columns of the first.") from None
    try:
        if respell and problem.gold and not problem.choices:
            return replace(problem, gold=respell(problem.gold))
    except ValueError as error:
        raise MadError(f"{place}: the gold {error}.") from None
    return problem


def _name(path: Path, layout: Layout) -> str:
    """The benchmark's name if the file's says nothing more, since `gsm8k_hard` is not GSM8K."""
    if path.is_dir():
        return path.resolve().name if layout is table.TABLE else layout.name
    if layout.name == "mmlu" and mmlu.SUBJECT_FILE.fullmatch(path.stem):
        return layout.name
    if layout.name == "bbh":
        return _subtask(path)
    names = {"", layout.name, *(alias for alias, name in ALIASES.items() if name == layout.name)}
    shipped = _SPLIT_WORDS.sub("", path.stem.lower()) in {name.replace("-", "") for name in names}
    return layout.name if shipped and layout is not table.TABLE else path.stem


def _subtask(file: Path) -> str:
    """BBH's makers name the file for it, and the hub the folder."""
    return file.parent.name if file.stem.startswith("test-") else file.stem


def _without_blank_golds(problems: list[Problem]) -> list[Problem]:
    """`NA` marks a missing gold among numbers and letters. Among words, and as an option, it is a gold."""
    golds = (cells.text(bare_gold(each.gold)) for each in problems if not each.choices)
    worded = any(gold and re.fullmatch(r"[^\W\d]{2,}[\D ]*", gold) for gold in golds)

    def blank(each: Problem) -> bool:
        return not cells.text(each.gold) and (each.gold not in each.choices if each.choices else not worded)

    return [replace(each, gold=None) if blank(each) else each for each in problems]


def _index_golds(path: Path, problems: list[Problem], *, from_zero: bool) -> list[Problem]:
    """Turn golds that count options into letters. Only the whole column shows that they do, and how."""
    posed = [(cells.label(each.gold) or "", each.choices) for each in problems if each.gold and each.choices]
    if not all(re.fullmatch(r"[0-9]{1,2}", gold) and int(gold) <= len(choices) for gold, choices in posed):
        return problems
    from_one = any(int(gold) == len(choices) for gold, choices in posed)
    if (from_one or not from_zero) and all(gold in choices for gold, choices in posed):
        return problems
    from_zero = (from_zero and not from_one) or any(int(gold) == 0 for gold, _ in posed)
    if from_zero == from_one:
        raise MadError(
            f"{path}: the golds are numbers, and do not show whether options count from 0 or from 1. "
            "Write each gold as a letter or as the option's text."
        )
    letters = ascii_uppercase if from_zero else "_" + ascii_uppercase
    return [
        replace(each, gold=letters[int(float(each.gold)) :][:1]) if each.gold and each.choices else each
        for each in problems
    ]


def _checked(path: Path, problems: Sequence[Problem], places: Sequence[str]) -> list[Problem]:
    checked = []
    first_place: dict[str, str] = {}
    for position, (problem, place) in enumerate(zip(problems, places, strict=True)):
        if not problem.question:
            raise MadError(f"{place}: the question is blank. Fill it in or remove the row.")
        try:
            _, key = read_gold(problem.gold, problem.choices, problem.kind)
        except MadError as error:
            raise MadError(f"{place}: {error}") from None
        gold = key if problem.choices or key is None else bare_gold(problem.gold)
        checked.append(replace(problem, id=problem.id or str(position), gold=gold))
        if (first := first_place.setdefault(checked[-1].id, place)) != place:
            raise MadError(
                f'{place} repeats the id "{checked[-1].id}" of {first}. Give each problem its own.'
            )
    if ungraded := sum(problem.gold is None and problem.reference is None for problem in checked):
        log.warning(f"{path}: {ungraded:,} of {len(checked):,} problems have no gold and will not be scored.")
    return checked
