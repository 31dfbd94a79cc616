"""The turns table: CSV, JSON Lines or Parquet with a row per turn, in any order and of any size."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any

from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.importers import records
from mad_store.generators.importers.base import SOURCE, Claim, Format, Source, Transcript, Turn
from mad_store.generators.importers.builder import build
from mad_store.generators.importers.rows import READERS, REQUIRED, Row, read_other, read_row
from mad_store.generators.importers.survey import Survey
from mad_store.generators.inputs import cells, tabular
from mad_store.generators.inputs.files import WrongKindError, decode_json
from mad_store.generators.protocols import protocol_named
from mad_store.generators.questions import unlabelled
from mad_store.generators.recording.events import Problem, tag_run
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event, ProblemPosed, RunAmended

_CAPPED = {"length", "max_tokens", "max_new_tokens", "max_output_tokens"}


def is_json_table(start: bytes) -> bool:
    with suppress(MadError):
        first = decode_json(start.partition(b"\n")[0], "") if start.startswith(b"{") else None
        return isinstance(first, dict) and first.keys() >= set(REQUIRED)
    return False


def read(source: Source) -> Iterator[Event]:
    with TemporaryFile(dir=source.scratch) as file:
        runs, columns = _survey(source, file)
        if source.named and source.name not in runs:
            source.notes.warn('its "run" column names the runs, so --name is not used.')
        for name in sorted(runs):
            run = runs.pop(name)
            if record := run.proof.record():
                yield from _restore(run, record)
                continue
            if run.proof.exported:
                source.notes.warn(
                    "the rows of {n run} changed since the export, so only the visible columns are read: "
                    "no prompts, other readings or seat settings."
                )
            yield from _build(run, claims="answer" in columns)


def _rows(source: Source) -> tabular.Rows:
    """The rows, if the first shows that this is a turns table."""
    try:
        rows = tabular.read_rows(source.path, list(READERS))
        first = next(rows, None)
    except MadError as error:
        if source.path.suffix.lower() in {".csv", ".tsv", ".jsonl", ".json", ".parquet"}:
            raise
        raise WrongKindError(str(error)) from None
    if first is None:
        raise WrongKindError(f"{source.path} is no log that mad reads, and has no rows under a header.")
    if missing := [name for name in REQUIRED if name not in first[1]]:
        raise (MadError if len(missing) == 1 else WrongKindError)(
            f"{source.path} is no log that mad reads, and as a turns table it lacks {', '.join(missing)} "
            f"(row {first[0]} has {', '.join(map(cells.quoted, list(first[1])[:8]))}). "
            "Add or rename columns; mad import --help lists the formats."
        )
    return chain([first], rows)


def _survey(source: Source, file: IO[bytes]) -> tuple[dict[str, Survey], set[str]]:
    rows = _rows(source)
    decimal_commas = tabular.has_decimal_commas(source.path, list(READERS))
    runs: dict[str, Survey] = {}
    columns: set[str] = set()
    end = unnamed = 0
    for number, found in rows:
        try:
            row = read_row(found, decimal_commas=decimal_commas)
        except ValueError as error:
            raise MadError(f"{source.path}, row {number}: {error}.") from None
        row.number = number
        columns.update(found)
        if row.run is None:
            unnamed = unnamed or number
        if (name := row.run or source.name) not in runs:
            runs[name] = Survey(source, name, row, file)
        runs[name].add(row)
        end = runs[name].rows.add(row, end)
    if unnamed and len(runs) > 1 and not source.named:
        raise MadError(f'{source.path}, row {unnamed}: "run" is blank, unlike in other rows. Fill it in.')
    return runs, columns


def _build(run: Survey, *, claims: bool) -> Iterator[Event]:
    source = run.source
    agents = run.agents()
    seats = [run.seat(agent) for agent in agents]
    # A flag fills in for a column, and yields to one.
    stated = {
        "protocol": run.setting("protocol"),
        "task": run.setting("task"),
        "models": any(model for voices in run.voices.values() for model, _ in voices),
        "personas": any(persona for voices in run.voices.values() for _, persona in voices),
    }
    overruled = {
        flag: None
        for flag, value in stated.items()
        if value and getattr(source, flag) not in (None, (), value)
    }
    for flag in overruled:
        source.notes.warn(f"--{flag.rstrip('s')} is not used for {{n run}}, where the table states its own.")
    if stated["protocol"]:
        try:
            protocol_named(stated["protocol"])
        except MadError as error:
            raise run.fault(run.stated["protocol", None][1], str(error)) from None
    tags, meta = dict(run.constant), run.meta_columns()
    seed = int(tags.pop("seed")) if tags.get("seed", "").isdecimal() and len(tags["seed"]) < 19 else None
    for name in sorted(name for name in tags if not _may_tag(name, source)):
        source.notes.warn(f'column "{name}" is kept in the problems\' meta, as no tag may have that name.')
        meta.add(name)
        del tags[name]
    shift = int(run.first_round == 0)
    places = {agent: place for place, agent in enumerate(agents)}
    return build(
        replace(source, name=run.name, **overruled),
        (
            Transcript(_problem(run, rows, meta), _turns(run, rows, places, shift, claims))
            for rows in run.rows
        ),
        seats=seats,
        rounds=run.last_round + shift,
        protocol=stated["protocol"],
        task=stated["task"],
        tags=dict(sorted(tags.items())),
        seed=seed,
        settings={} if run.numbered() else {"agent_names": ", ".join(agents)},
        source="turns",
    )


def _may_tag(name: str, source: Source) -> bool:
    return name.lower() not in source.reserved and "=" not in name and "," not in name


def _problem(run: Survey, rows: list[Row], meta: set[str]) -> Problem:
    """A problem's facts may be on any of its rows, and must agree."""
    facts: dict[str, Any] = {}
    for name in ("question", "choices", "gold", "reference"):
        given = {getattr(row, name): row.number for row in reversed(rows)}
        given.pop(None, None)
        facts[name] = min(given, default=None)
        if name == "choices" and given:
            facts[name] = unlabelled(facts[name])
        meanings: dict[object, Any] = {}
        for value, number in given.items():
            try:
                gold = name == "gold" and answers.read_gold(value, facts["choices"])
            except MadError as error:
                raise run.fault(number, str(error)) from None
            meanings[gold or " ".join(str(value).split())] = value
        if len(meanings) > 1:
            first, other, *_ = sorted(meanings.values(), key=given.__getitem__)
            raise run.fault(
                given[other],
                f'problem "{rows[0].problem}" has {name} {cells.quoted(other)}, but {cells.quoted(first)} '
                f"in row {given[first]}. Correct one, or give different problems different ids.",
            )
    others = rows[0].others
    if facts["reference"] and (facts["gold"] or facts["choices"]):  # A worked solution, so this is no essay.
        others, meta = others | {"reference": facts.pop("reference")}, meta | {"reference"}
    return Problem(
        id=rows[0].problem, **facts, meta={name: others[name] for name in sorted(meta & others.keys())}
    )


def _turns(run: Survey, rows: list[Row], places: dict[str, int], shift: int, claims: bool) -> list[Turn]:
    by_key: dict[tuple[int, int], Row] = {}
    for row in rows:
        if (first := by_key.setdefault((row.round + shift, places[row.agent]), row)) is not row:
            raise run.fault(
                row.number,
                f'problem "{row.problem}" has a second turn for agent {row.agent}, round {row.round} '
                f'(the first is in row {first.number}). If these are separate runs, add a "run" column.',
            )
    return [
        Turn(agent, round, row.completion, _facts(row), claims={SOURCE: Claim(row.answer)} if claims else {})
        for (round, agent), row in sorted(by_key.items())
    ]


def _facts(row: Row) -> dict[str, Any]:
    facts = {
        "persona": row.persona,
        "temperature": row.temperature,
        "prompt_tokens": row.prompt_tokens,
        "completion_tokens": row.completion_tokens,
        "finish_reason": row.finish_reason,
        "overflow": row.overflow,
        "truncated": row.truncated,
        "confidence": row.confidence,
        "seconds": row.seconds,
        "reasoning": row.reasoning,
    }
    if row.model:
        facts["model"] = row.model
    if row.truncated is None and row.finish_reason in _CAPPED:
        facts["truncated"] = not row.overflow
    return facts


def _restore(run: Survey, record: records.RunRecord) -> Iterator[Event]:
    """A run as it was exported, under the table's name for it and with any columns that were added."""
    source, start = run.source, record.start
    if source.protocol or source.task or source.models or source.personas:
        source.notes.warn(
            "restored {n run} as exported, so --protocol, --task, --model and --persona are not used."
        )
    if cells.label(start.run) != run.name:
        start = replace(start, run=run.name)
    lent = any(seat.source_run for seat in start.seats)
    if lent and not source.assembled(start.run):  # Away from its lenders, an ensemble holds its own turns.
        lent = False
        seats = (replace(seat, source_run=None, source_agent=None, source_round=None) for seat in start.seats)
        start = replace(start, seats=tuple(seats))
    yield start
    yield from (replace(problem, run=start.run) for problem in record.untouched)
    meta = run.meta_columns(ignore=record.derived)
    for rows in run.rows:
        added = {name: rows[0].others[name] for name in sorted(meta & rows[0].others.keys())}
        for event in records.read(rows, start):
            if type(event) is ProblemPosed:
                yield replace(event, meta=event.meta | added)
            elif not lent:
                yield event
    shown = {name: read_other(value) for name, value in record.tags.items()}
    edited = {
        name: text
        for name, text in run.constant.items()
        if name not in record.derived and _may_tag(name, source) and text != shown.get(name)
    }
    yield from tag_run(start.run, {**record.tags, **edited, **source.tags})
    if record.parser:
        yield RunAmended(run=start.run, kind="reparsed", value=record.parser)
    if record.finished:
        yield RunAmended(run=start.run, kind="finished")


FORMAT = Format("a turns table", lambda path, start: True, read)
