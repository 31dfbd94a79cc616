"""Runs as a turns table that imports again unchanged."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain, pairwise, repeat
from operator import attrgetter
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from mad_store.generators.importers import records
from mad_store.generators.importers.records import Columns, RunRecord
from mad_store.generators.importers.rows import READERS, RECORD
from mad_store.generators.inputs import cells
from mad_store.generators.inputs.formulas import guard
from mad_store.generators.inputs.tabular import plain_name, read_rows, table_kind
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ProblemPosed, TurnLabelled, TurnParsed, TurnRef, TurnTaken
from mad_store.schemas.prompts import place

Further = Mapping[str, str]
"""The columns of tags, meta and labels, with their Arrow types."""

_COLUMNS = {
    **dict.fromkeys(("run", "task", "protocol", "problem"), "string"),
    **dict.fromkeys(("agent", "round", "step"), "int64"),
    **dict.fromkeys(("role", "model", "persona"), "string"),
    "temperature": "double",
    **dict.fromkeys(
        ("passage", "question", "choices", "gold", "reference", "completion", "reasoning", "answer"), "string"
    ),
    **dict.fromkeys(("correct", "ballot"), "bool"),
    "saw": "string",
    **dict.fromkeys(("prompt_tokens", "completion_tokens"), "int64"),
    "finish_reason": "string",
    **dict.fromkeys(("overflow", "truncated", "edited"), "bool"),
    **dict.fromkeys(("confidence", "seconds"), "double"),
}
_UNIQUE = ("completion", "reasoning", "confidence", "seconds", RECORD)
"""The columns whose cells seldom repeat."""
_BATCH = 2**22
_ROW_GROUP = 2**25

TurnKey = tuple[str, int, int, int]
turn_key = attrgetter("problem", "agent", "round", "step")


class StoredRun(NamedTuple):
    record: RunRecord
    problems: dict[str, ProblemPosed]
    endings: dict[str, int]
    parses: dict[TurnKey, list[TurnParsed]]
    labels: dict[TurnKey, list[TurnLabelled]]
    turns: Iterator[TurnTaken]
    """Each problem's together, round by round."""


def is_export(path: Path) -> bool:
    try:
        if table_kind(path) == "parquet":
            from mad_store.generators.inputs.parquet import read_parquet

            return RECORD in read_parquet(path)[0]
        return RECORD in next(read_rows(path, list(READERS)), (0, {}))[1]
    except MadError:
        return False


def further_columns(texts: Iterable[str], numbers: Iterable[str]) -> Further:
    """The tags, meta and labels that can be columns. Any other travels in the record alone."""
    taken = {plain_name(name) for name in (*READERS, *_COLUMNS)}
    types = dict.fromkeys(numbers, "double") | dict.fromkeys(texts, "string")
    return {
        name: types[name]
        for name in sorted(types)
        if name and name == name.strip() and plain_name(name) not in taken
    }


@lru_cache(maxsize=1024)
def _pairs(saw: tuple[TurnRef, ...] | None) -> tuple[tuple[int, ...], ...] | None:
    return None if saw is None else tuple(place(seen.agent, seen.round, seen.step) for seen in saw)


def _batches(turns: Iterable[TurnTaken]) -> Iterator[list[TurnTaken]]:
    batch, size = [], 0
    for turn in turns:
        batch.append(turn)
        size += 1000 + len(turn.completion) + len(turn.reasoning or "") + len(turn.prompt or "")
        if size >= _BATCH:
            yield batch
            batch, size = [], 0
    yield from [batch] * bool(batch)


def _cells(run: StoredRun, turns: Columns, parses: Sequence[Sequence[TurnParsed]]) -> Columns:
    """The columns that every export has, but for the record."""
    start, posed = run.record.start, [run.problems[problem] for problem in turns["problem"]]
    found: Columns = turns | {"task": [start.task] * len(posed), "protocol": [start.protocol] * len(posed)}
    found |= {
        name: list(map(attrgetter(name), posed)) for name in ("passage", "question", "choices", "reference")
    }
    found |= {"gold": [one.gold_text or one.gold for one in posed], "saw": list(map(_pairs, turns["saw"]))}
    if run.record.parser is not None:
        read = [next((one for one in own if one.parser == run.record.parser), None) for own in parses]
        for name in ("answer", "correct"):
            found[name] = [
                getattr(one, name) if one else old for one, old in zip(read, turns[name], strict=True)
            ]
    return {name: found[name] for name in _COLUMNS}


def _label(labels: Sequence[TurnLabelled], name: str, kind: str) -> float | str | None:
    for label in labels:
        if label.name == name:
            value = label.text if label.number is None else label.number
            return value if kind == "double" else cells.verbatim(value)
    return None


def tables(run: StoredRun, further: Further) -> Iterator[Columns]:
    """A run's rows as columns, a few megabytes at a time."""
    tags, untouched, checks = run.record.tags, dict(run.problems), 0
    labelled = {label.name for own in run.labels.values() for label in own}
    for batch, following in pairwise(chain(_batches(run.turns), [[]])):
        turns, keys = records.by_field(batch), list(map(turn_key, batch))
        parses = [run.parses.get(key, ()) for key in keys]
        labels = [run.labels.get(key, ()) for key in keys]
        opened = {
            row: (untouched.pop(problem), run.endings.get(problem))
            for row, problem in enumerate(turns["problem"])
            if problem in untouched
        }
        closing = None
        if not following:
            meta = {name for problem in run.problems.values() for name in problem.meta}
            closing = replace(
                run.record,
                untouched=list(untouched.values()),
                derived=sorted(meta - tags.keys()),
                labels=sorted(labelled),
                checks=checks,
            )
        table = _cells(run, turns, parses)
        check, written = records.write(table, run.record.start, turns, parses, labels, opened, closing)
        checks += check
        for name, kind in further.items():
            if name in labelled:
                table[name] = [_label(own, name, kind) for own in labels]
            elif name in tags:
                table[name] = [tags[name]] * len(batch)
            else:
                table[name] = [run.problems[problem].meta.get(name) for problem in turns["problem"]]
        yield table | {RECORD: written}


def write_jsonl(file: IO[bytes], tables: Iterable[Columns], further: Further) -> None:
    encoder = msgspec.json.Encoder()
    for table in tables:
        rows = map(dict, map(zip, repeat(list(table)), zip(*table.values(), strict=True)))
        file.write(encoder.encode_lines(rows))


def _csv_cell(value: Any) -> str:
    """As `csv.writer` spells it. That goes by the character, which took half of an export's time."""
    if type(value) is tuple:
        value = cells.verbatim([*value])
    if type(value) is not str:
        return "" if value is None else str(value)
    text = guard(value)
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',"\n\r') else text


def write_csv(file: IO[bytes], tables: Iterable[Columns], further: Further) -> None:
    heading: Columns = {name: [name] for name in (*_COLUMNS, *further, RECORD)}
    for table in chain([heading], tables):
        columns = (
            map(_csv_cell if name in _UNIQUE else cache(_csv_cell), column) for name, column in table.items()
        )
        file.writelines(f"{','.join(row)}\r\n".encode() for row in zip(*columns, strict=True))


def write_parquet(file: IO[bytes], tables: Iterable[Columns], further: Further) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    lists = {"choices": pa.list_(pa.string()), "saw": pa.list_(pa.list_(pa.int64()))}
    schema = pa.schema({**_COLUMNS, **lists, **further, RECORD: "string"}.items())
    with pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer:
        group, size = [], 0
        for table, following in pairwise(chain(tables, [{}])):
            group.append(pa.record_batch(list(map(pa.array, table.values(), schema.types)), schema=schema))
            size += group[-1].nbytes
            if size >= _ROW_GROUP or not following:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0


WRITERS = {".parquet": write_parquet, ".jsonl": write_jsonl, ".csv": write_csv}
