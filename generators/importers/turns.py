"""The turns table: CSV, JSON Lines or Parquet with a row per turn, in any order and of any size."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, groupby
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.importers import mapping, records
from mad_store.generators.importers.base import SOURCE, Claim, Format, Source, Transcript, Turn
from mad_store.generators.importers.builder import build
from mad_store.generators.importers.labels import Labels
from mad_store.generators.importers.restoring import restore
from mad_store.generators.importers.rows import LISTED, READERS, REQUIRED, Row, read_messages, read_row
from mad_store.generators.importers.survey import Survey, may_vote
from mad_store.generators.inputs import cells, tabular
from mad_store.generators.inputs.files import WrongKindError, decode_json
from mad_store.generators.inputs.formulas import unguard
from mad_store.generators.questions import unlabelled
from mad_store.generators.recording.events import Problem
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import DEBATER, Event, TurnRef
from mad_store.schemas.finish_reasons import is_fault


class _Table(Struct):
    """What holds for all the runs of a file."""

    columns: set[str]
    listed: set[str]
    """The columns that came out of lists beside a list of completions."""
    labels: Labels
    parsed: bool = True
    """A blank `answer` means that the source found none. It cannot, if such a turn is right."""


class _Layout(NamedTuple):
    """How one run's rows become turns."""

    places: dict[str, int]
    shift: int
    stepped: bool
    prompted: bool
    """Column `prompt` differs between a problem's turns, so it is what each was sent."""
    labels: set[str]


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
    places = {agent: place for place, agent in enumerate(agents)}
    layout = _Layout(places, int(run.first_round == 0), stepped, "prompt" in labels, labels - {"prompt"})
    table.labels.declare(layout.labels)
    renumbered = run.numbered() and agents != sorted(agents, key=int)
    return build(
        replace(source, name=run.name, **overruled),
        (Transcript(_problem(run, rows, meta), _turns(run, rows, table, layout)) for rows in run.rows),
        seats=[run.seat(agent) for agent in agents],
        agents=debaters,
        rounds=run.last_round + layout.shift,
        irregular=stepped or run.irregular(),
        protocol=stated["protocol"],
        task=stated["task"],
        tags=dict(sorted(tags.items())),
        seed=seed,
        settings={} if run.numbered() and not renumbered else {"agent_names": ", ".join(agents)},
        source="turns",
    )


def _problem(run: Survey, rows: list[Row], meta: set[str]) -> Problem:
    """A problem's facts may be on any of its rows, and must agree."""
    facts: dict[str, Any] = {}
    for name in ("passage", "question", "choices", "gold", "reference"):
        given = {getattr(row, name): row.number for row in reversed(rows)}
        given.pop(None, None)
        facts[name] = min(given, default=None)
        if name == "choices" and given:
            facts[name] = unlabelled(facts[name])
        meanings: dict[object, Any] = {}
        for value, number in given.items():
            try:
                gold = name == "gold" and answers.read_gold(value, facts["choices"], run.source.kind)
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


def _turns(run: Survey, rows: list[Row], table: _Table, layout: _Layout) -> list[Turn]:
    ordered = _in_order(run, rows, layout)
    unanswered = "" if table.parsed and "answer" in table.columns else None
    turns = []
    for (round, agent, _), row in ordered:
        turn = Turn(agent, round, row.completion, _facts(row), row.messages)
        if row.answer or unanswered is not None or row.correct is not None:
            turn.claims = {SOURCE: Claim(row.answer or unanswered, row.correct)}
        if layout.labels:
            turn.labels = table.labels.of(row, layout.labels)
        if layout.prompted and not row.messages:
            with suppress(ValueError):
                turn.messages = read_messages(row.others.get("prompt"))
        turns.append(turn)
    pairs = [(row, turn) for (_, row), turn in zip(ordered, turns, strict=True)]
    if layout.stepped:
        for _, spoken in groupby(pairs, key=lambda pair: (pair[1].round, pair[1].agent)):
            _number(run, list(spoken))
    if "saw" in table.columns:
        refs: dict[tuple[str, int, int | None], TurnRef] = {}
        for ((*_, given), row), turn in zip(ordered, turns, strict=True):
            ref = refs[row.agent, row.round, given] = TurnRef(turn.agent, turn.round, turn.step)
            refs.setdefault((row.agent, row.round, None), ref)
        for row, turn in pairs:
            if row.saw is not None:
                turn.facts["saw"] = tuple(_seen(run, row, turn, seen, refs, layout) for seen in row.saw)
    return turns


def _in_order(run: Survey, rows: list[Row], layout: _Layout) -> list[tuple[tuple[int, int, int], Row]]:
    """The rows by round, seat and the table's step. A turn that failed gives way to its retry."""
    by_key: dict[tuple[int, int, int], Row] = {}
    for row in rows:
        if row.others.get("error", "0") not in ("false", "0", "None") and not row.completion.strip():
            row.finish_reason = "error"
        try:
            step = (cells.count(row.others.get("step")) or 0) if layout.stepped else 0
        except ValueError as error:
            raise run.fault(row.number, f'column "step" {error}.') from None
        key = row.round + layout.shift, layout.places[row.agent], step
        if (first := by_key.setdefault(key, row)) is row or is_fault(row.finish_reason):
            continue
        if not is_fault(first.finish_reason):
            raise run.fault(
                row.number,
                f'problem "{row.problem}" has a second turn for agent {row.agent}, round {row.round} '
                f'(the first is in row {first.number}). If these are separate runs, add a "run" column. '
                'If the agent spoke twice, number its turns in a "step" column.',
            )
        by_key[key] = row
    return sorted(by_key.items())


def _number(run: Survey, spoken: list[tuple[Row, Turn]]) -> None:
    """Count a seat's turns in one round. Its ballot is the one so marked, else the last that may be one."""
    marked = [row for row, _ in spoken if row.ballot]
    if marked[1:]:
        cause = f"this turn and that of row {marked[0].number} are both ballots of one agent and round."
        raise run.fault(marked[1].number, f"{cause} Keep one.")
    ballots = marked or [row for row, turn in spoken if turn.facts["ballot"]][-1:]
    for step, (row, turn) in enumerate(spoken):
        turn.step, turn.facts["ballot"] = step, row in ballots


def _seen(
    run: Survey,
    row: Row,
    turn: Turn,
    seen: tuple[str, int, int | None],
    refs: dict[tuple[str, int, int | None], TurnRef],
    layout: _Layout,
) -> TurnRef:
    agent, round, step = seen
    ref = refs.get(seen if layout.stepped else (agent, round, None))
    if ref is None and agent in layout.places and run.first_round <= round <= row.round:
        run.source.notes.warn('"saw" lists {n turn} that the table lacks.')
        return TurnRef(layout.places[agent], round + layout.shift, step or 0)
    if ref and (ref.round, ref.step if ref.agent == turn.agent else -1) < (turn.round, turn.step):
        return ref
    raise run.fault(
        row.number,
        f'"saw" lists agent {agent}, round {round}, which is no earlier turn of problem "{row.problem}". '
        "Name agents and rounds as their own columns do.",
    )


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
        "role": row.role or DEBATER,
        "ballot": may_vote(row.role, row.ballot),
        "edited": bool(row.edited),
    }
    if row.model:
        facts["model"] = row.model
    return facts


FORMAT = Format("a turns table", lambda path, start: True, read)
