"""The turns table: CSV, JSON Lines or Parquet with a row per turn, in any order and of any size."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any

from msgspec import Struct
from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.importers import mapping, records
from mad_store.generators.importers.base import Format, Source, Transcript
from mad_store.generators.importers.builder import build
from mad_store.generators.importers.labels import Labels
from mad_store.generators.importers.layout import Layout
from mad_store.generators.importers.restoring import restore
from mad_store.generators.importers.rows import LISTED, READERS, REQUIRED, Row, read_row
from mad_store.generators.importers.survey import Survey
from mad_store.generators.inputs import cells, tabular
from mad_store.generators.inputs.files import WrongKindError, decode_json
from mad_store.generators.inputs.formulas import unguard
from mad_store.generators.questions import unlabelled
from mad_store.generators.recording.events import Problem
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event


class _Table(Struct):
    """What holds for all the runs of a file."""

    columns: set[str]
    listed: set[str]
    """The columns that came out of lists beside a list of completions."""
    labels: Labels
    parsed: bool = True
    """A blank `answer` means that the source found none. It cannot, if such a turn is right."""


def is_json_table(start: bytes) -> bool:
    with suppress(MadError):
        first = decode_json(start.partition(b"\n")[0], "") if start.startswith(b"{") else None
        return isinstance(first, dict) and first.keys() >= set(REQUIRED)
    return False


def read(source: Source) -> Iterator[Event]:
    ours = {tabular.plain_name(name): name for name in READERS}
    columns = {ours.get(tabular.plain_name(name), name): theirs for name, theirs in source.columns.items()}
    source = replace(source, columns=columns)
    with TemporaryFile(dir=source.scratch) as file:
        runs, table = _survey(source, file)
        if source.named and source.name not in runs:
            source.notes.warn('its "run" column names the runs, so --name is not used.')
        for name in sorted(runs):
            run = runs.pop(name)
            if record := run.proof.record():
                yield from restore(run, record, table.labels)
                continue
            if run.proof.exported:
                source.notes.warn(
                    "the rows of {n run} changed since the export, so only the visible columns are read: "
                    "no prompts, other readings or seat settings."
                )
            yield from _build(run, table)


def _rows(source: Source, known: list[str]) -> tabular.Rows:
    """The rows, if the first shows that this is a turns table or the user says how to make it one."""
    path = source.path
    try:
        rows = tabular.read_rows(path, known)
        first = next(rows, None)
    except MadError as error:
        if path.suffix.lower() in {".csv", ".tsv", ".jsonl", ".json", ".parquet"}:
            raise
        raise WrongKindError(str(error)) from None
    if first is None:
        raise WrongKindError(f"{path} is no log that mad reads, and has no rows under a header.")
    number, found = first
    if source.columns or isinstance(found.get("completion"), list):
        return mapping.mapped_rows(source, partial(tabular.read_rows, path, known))
    if missing := [name for name in REQUIRED if name not in found]:
        raise (MadError if len(missing) == 1 else WrongKindError)(
            f"{path} is no log that mad reads, and as a turns table it lacks {', '.join(missing)} "
            f"(row {number} has {', '.join(map(cells.quoted, list(found)[:16]))}). "
            f"If it holds completions, say which column is which. Check this guess, and run it:\n"
            f"  {mapping.suggestion(path, found)}"
        )
    rows = chain([first], rows)
    if found.keys() >= records.GUARDED and tabular.table_kind(path) == "csv":
        return (
            (number, {unguard(name): unguard(cell) for name, cell in row.items()}) for number, row in rows
        )
    return rows


def _survey(source: Source, file: IO[bytes]) -> tuple[dict[str, Survey], _Table]:
    known = [*READERS, "step", *filter(None, source.columns.values())]
    rows = _rows(source, known)
    decimal_commas = tabular.has_decimal_commas(source.path, known)
    runs: dict[str, Survey] = {}
    table = _Table(set(), set(), Labels(source.notes))
    end = unnamed = 0
    for number, found in rows:
        table.listed.update(found.pop(LISTED, ()) if LISTED in found else ())
        try:
            row = read_row(found, decimal_commas=decimal_commas)
        except ValueError as error:
            raise MadError(f"{source.path}, row {number}: {error}.") from None
        row.number = number
        table.columns.update(found)
        table.labels.add(row)
        if row.correct and row.answer is None:
            table.parsed = False
        if row.run is None:
            unnamed = unnamed or number
        if (name := row.run or source.name) not in runs:
            runs[name] = Survey(source, name, row, file)
        runs[name].add(row)
        end = runs[name].rows.add(row, end)
    if unnamed and len(runs) > 1 and not source.named:
        raise MadError(f'{source.path}, row {unnamed}: "run" is blank, unlike in other rows. Fill it in.')
    return runs, table


def _build(run: Survey, table: _Table) -> Iterator[Event]:
    source = run.source
    agents = run.agents()
    if not (debaters := len(run.debaters())):
        raise MadError(
            f'{source.path}: no turn of run "{run.name}" is a ballot. Set "ballot" to true for some.'
        )
    # A flag fills in for a column, and yields to one.
    stated = {
        "protocol": run.setting("protocol"),
        "task": run.setting("task"),
        "models": any(run.values("model")),
        "personas": any(run.values("persona")),
    }
    overruled = {
        flag: None
        for flag, value in stated.items()
        if value and getattr(source, flag) not in (None, (), value)
    }
    for flag in overruled:
        source.notes.warn(f"--{flag.rstrip('s')} is not used for {{n run}}, where the table states its own.")
    stepped = run.has_steps()
    used = {"step"} if stepped or run.constant.get("step") == "0" else set()
    listed = table.listed & {*run.constant, *run.varied}
    meta = run.meta_columns(ignore=used | listed)
    tags = {name: text for name, text in run.constant.items() if name not in used | listed}
    seed = int(tags.pop("seed")) if tags.get("seed", "").isdecimal() and len(tags["seed"]) < 19 else None
    labels = (run.varied | listed) - meta - used
    for name in sorted(name for name in tags if not run.may_tag(name)):
        source.notes.warn(f'column "{name}" is kept in the problems\' meta, as no tag may have that name.')
        meta.add(name)
        del tags[name]
    table.labels.declare(labels - {"prompt"})
    layout = Layout(
        run,
        seats={agent: seat for seat, agent in enumerate(agents)},
        stepped=stepped,
        unanswered="" if table.parsed and "answer" in table.columns else None,
        labels=table.labels,
        labelled=labels,
    )
    in_order = run.numbered() and agents == sorted(agents, key=int)
    return build(
        replace(source, name=run.name, **overruled),
        (Transcript(_problem(run, rows, meta), layout.turns(rows)) for rows in run.rows),
        seats=[run.seat(agent) for agent in agents],
        agents=debaters,
        rounds=run.last_round + layout.shift,
        irregular=stepped or run.irregular(),
        protocol=stated["protocol"],
        task=stated["task"],
        tags=dict(sorted(tags.items())),
        seed=seed,
        settings={} if in_order else {"agent_names": ", ".join(agents)},
        source="turns",
    )


def _agreed(run: Survey, rows: list[Row], name: str, meaning: Callable[[Any], object]) -> Any:
    """A problem's fact may be on any of its rows, and all must mean the same."""
    given = {getattr(row, name): row.number for row in reversed(rows)}
    given.pop(None, None)
    meanings = {}
    for value, number in given.items():
        try:
            meanings[meaning(value)] = value
        except MadError as error:
            raise run.fault(number, str(error)) from None
    if len(meanings) > 1:
        first, other, *_ = sorted(meanings.values(), key=given.__getitem__)
        raise run.fault(
            given[other],
            f'problem "{rows[0].problem}" has {name} {cells.quoted(other)}, but {cells.quoted(first)} '
            f"in row {given[first]}. Correct one, or give different problems different ids.",
        )
    return min(given, default=None)


def _problem(run: Survey, rows: list[Row], meta: set[str]) -> Problem:
    facts = {
        name: _agreed(run, rows, name, lambda value: tuple(str(value).split()))
        for name in ("passage", "question", "choices", "reference")
    }
    choices = facts["choices"] = facts["choices"] and unlabelled(facts["choices"])
    facts["gold"] = _agreed(run, rows, "gold", lambda gold: answers.read_gold(gold, choices, run.source.kind))
    others = rows[0].others
    if facts["reference"] and (facts["gold"] or facts["choices"]):  # A worked solution, so this is no essay.
        others, meta = others | {"reference": facts.pop("reference")}, meta | {"reference"}
    return Problem(
        id=rows[0].problem, **facts, meta={name: others[name] for name in sorted(meta & others.keys())}
    )


FORMAT = Format("a turns table", lambda path, start: True, read)
