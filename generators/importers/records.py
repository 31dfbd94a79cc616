"""The column that makes an export exact: what the other columns cannot say, and a check of what they do.

A run comes back from its records only if none of its rows was changed, added or removed. Otherwise the
records would contradict what the user sees, and the table is read like any other.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from mad_store.generators.importers.rows import Row
from mad_store.generators.protocols import PROTOCOLS
from mad_store.generators.recording.events import seen_by
from mad_store.schemas.events import ProblemPosed, RunStarted, TurnParsed, TurnTaken

Fields = dict[str, Any]

_SHOWN = tuple(name for name in Row.__struct_fields__ if name in TurnTaken.__struct_fields__)


class RunRecord(Struct, kw_only=True):
    start: RunStarted
    tags: dict[str, str]
    finished: bool
    parser: str | None
    """The reading in force, if the run was reparsed."""
    untouched: list[ProblemPosed] = []
    """The problems that have no turn."""
    derived: list[str] = []
    """The further columns that are not tags."""
    checks: int = 0
    """The sum of the checks of the run's other rows."""


class Record(Struct, omit_defaults=True):
    turn: Fields
    parses: list[Fields] = []
    problem: Fields | None = None
    """In the first row of each problem."""
    run: RunRecord | None = None
    """In the last row of each run."""


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode


def _check(row: Row, record: str) -> int:
    """Renaming a run, or adding a column, leaves its turns as they are."""
    shown = replace(row, run=None, mad_store=record, others={}, number=0)
    return crc32(msgspec.msgpack.encode(shown))


def _shown_turn(row: Row, run: RunStarted) -> Fields:
    shown = {name: getattr(row, name) for name in _SHOWN} | {"run": run.run, "agent": int(row.agent)}
    if run.protocol in PROTOCOLS:
        shown["saw"] = seen_by(run.protocol, shown["agent"], row.round, run.agents)
    return shown


def _shown_problem(row: Row, run: RunStarted) -> Fields:
    return {
        "run": run.run,
        "problem": row.problem,
        "question": row.question,
        "choices": row.choices,
        "gold": row.gold,
        "reference": row.reference,
    }


def _beyond(event: Struct, shown: Mapping[str, Any]) -> Fields:
    return {name: value for name, value in asdict(event).items() if value != shown.get(name)}


def _key(turn: TurnTaken) -> Fields:
    return {"run": turn.run, "problem": turn.problem, "agent": turn.agent, "round": turn.round}


def write(
    row: Row,
    run: RunStarted,
    turn: TurnTaken,
    parses: Iterable[TurnParsed],
    problem: ProblemPosed | None,
    closing: RunRecord | None,
) -> tuple[int, str]:
    """A row's check, and the cell that holds it and the record."""
    record = Record(
        _beyond(turn, _shown_turn(row, run)),
        [_beyond(parse, _key(turn)) for parse in parses],
        _beyond(problem, _shown_problem(row, run)) if problem else None,
        closing,
    )
    text = _encode(record).decode()
    check = _check(row, text)
    return check, f"{check:08x}{text}"


def read(rows: Iterable[Row], run: RunStarted) -> Iterator[ProblemPosed | TurnTaken | TurnParsed]:
    """The events in the rows of one problem."""
    records = [(row, _decode((row.mad_store or "")[8:])) for row in rows]
    for row, record in records:
        if record.problem is not None:
            yield msgspec.convert(_shown_problem(row, run) | record.problem, ProblemPosed)
    for row, record in records:
        turn = msgspec.convert(_shown_turn(row, run) | record.turn, TurnTaken)
        yield turn
        for parse in record.parses:
            yield msgspec.convert(_key(turn) | parse, TurnParsed)


class Proof:
    """Whether a run's rows are the ones that were exported."""

    def __init__(self) -> None:
        self.exported = self.changed = False
        self.checks = 0
        self.closing: RunRecord | None = None

    def add(self, row: Row) -> None:
        if row.mad_store is None:
            self.changed = True
            return
        self.exported = True
        check = _check(row, text := row.mad_store[8:])
        if row.mad_store[:8] != f"{check:08x}":
            self.changed = True
        elif self.closing is None and '"run":{"start":' in text and (closing := _decode(text).run):
            self.closing = closing
        else:
            self.checks += check

    def record(self) -> RunRecord | None:
        return (
            self.closing if self.closing and not self.changed and self.checks == self.closing.checks else None
        )
