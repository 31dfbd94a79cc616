"""Runs as a turns table that imports again unchanged."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, pairwise
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from mad_store.generators.importers import records
from mad_store.generators.importers.records import RunRecord
from mad_store.generators.importers.rows import READERS, RECORD, read_row
from mad_store.generators.inputs import cells
from mad_store.generators.inputs.formulas import guard
from mad_store.generators.inputs.tabular import plain_name, read_rows, table_kind
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ProblemPosed, TurnLabelled, TurnParsed, TurnRef, TurnTaken
from mad_store.schemas.prompts import place

Cells = dict[str, Any]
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
_OF_TURN = [name for name in _COLUMNS if name in TurnTaken.__struct_fields__]
_of_turn = attrgetter(*_OF_TURN)
_long_texts = itemgetter("passage", "question", "reference", "completion", "reasoning", RECORD)
_ROW_GROUP = 2**25


class StoredRun(NamedTuple):
    record: RunRecord
    problems: dict[str, ProblemPosed]
    endings: dict[str, int]
    attached: dict[tuple[str, int, int, int], list[TurnParsed | TurnLabelled]]
    """By problem, agent, round and step."""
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
def _pairs(saw: tuple[TurnRef, ...]) -> list[tuple[int, ...]]:
    return [place(seen.agent, seen.round, seen.step) for seen in saw]


def table_rows(run: StoredRun, further: Further) -> Iterator[Cells]:
    start, tags = run.record.start, run.record.tags
    untouched, checks = dict(run.problems), 0
    labels = {
        event.name for events in run.attached.values() for event in events if type(event) is TurnLabelled
    }
    for turn, following in pairwise(chain(run.turns, [None])):
        assert turn
        if first := untouched.pop(turn.problem, None):
            shared = dict.fromkeys(_COLUMNS) | {"task": start.task, "protocol": start.protocol}
            shared |= {
                "question": first.question,
                "choices": first.choices,
                "gold": first.gold_text or first.gold,
            }
            shared |= {"passage": first.passage, "reference": first.reference}
            others = {
                name: None if name in labels else tags.get(name, first.meta.get(name)) for name in further
            }
        row = shared.copy()
        row.update(zip(_OF_TURN, _of_turn(turn), strict=True))
        row["saw"] = None if turn.saw is None else _pairs(turn.saw)
        attached = run.attached.get((turn.problem, turn.agent, turn.round, turn.step), ())
        values: Cells = {}
        for event in attached:
            if isinstance(event, TurnParsed):
                if event.parser == run.record.parser:
                    row |= {"answer": event.answer, "correct": event.correct}
            elif event.name in further:
                value = event.text if event.number is None else event.number
                values[event.name] = value if further[event.name] == "double" else cells.verbatim(value)
        closing = None
        if following is None:
            meta = {name for problem in run.problems.values() for name in problem.meta}
            closing = replace(
                run.record,
                untouched=list(untouched.values()),
                derived=sorted(meta - tags.keys()),
                labels=sorted(labels),
                checks=checks,
            )
        ended = run.endings.get(turn.problem)
        check, record = records.write(read_row(row), start, turn, attached, first, ended, closing)
        checks += check
        yield {**row, **others, **values, RECORD: record}


def write_jsonl(file: IO[bytes], rows: Iterable[Cells], further: Further) -> None:
    encode = msgspec.json.Encoder().encode
    file.writelines(encode(row) + b"\n" for row in rows)


def write_csv(file: IO[bytes], rows: Iterable[Cells], further: Further) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
    writer = csv.writer(text)
    guarded = lru_cache(maxsize=64)(guard)
    writer.writerow(map(guard, [*_COLUMNS, *further, RECORD]))
    for row in rows:
        row["choices"], row["saw"] = (
            cells.verbatim(row["choices"] and [*row["choices"]]),
            cells.verbatim(row["saw"]),
        )
        writer.writerow([guarded(cell) if type(cell) is str else cell for cell in row.values()])
    text.detach()


def write_parquet(file: IO[bytes], rows: Iterable[Cells], further: Further) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    lists = {"choices": pa.list_(pa.string()), "saw": pa.list_(pa.list_(pa.int64()))}
    schema = pa.schema({**_COLUMNS, **lists, **further, RECORD: "string"}.items())
    with pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer:
        rows = iter(rows)
        while group := list(_filling(rows)):
            columns = zip(*map(dict.values, group), strict=True)
            writer.write_table(pa.table(list(map(pa.array, columns, schema.types)), schema=schema))


def _filling(rows: Iterator[Cells]) -> Iterator[Cells]:
    """The rows of one row group."""
    size = 0
    for row in rows:
        yield row
        size += 1000 + sum(map(len, filter(None, _long_texts(row))))
        if size >= _ROW_GROUP:
            return


WRITERS = {".parquet": write_parquet, ".jsonl": write_jsonl, ".csv": write_csv}
