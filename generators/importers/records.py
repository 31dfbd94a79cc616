"""The column that makes an export exact: what the other columns cannot say, and a check of what they do.

A run comes back from its records only if none of its rows was changed, added or removed. Otherwise the
records would contradict what the user sees, and the table is read like any other.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, astuple

from mad_store.generators.importers.rows import Row, Seen
from mad_store.generators.recording.sight import seen_by
from mad_store.schemas.events import (
    ProblemEnded,
    ProblemPosed,
    RunStarted,
    TurnLabelled,
    TurnParsed,
    TurnRef,
    TurnTaken,
)
from mad_store.schemas.tables import default, fields

Fields = dict[str, Any]

GUARDED = {"step", "ballot", "edited"}
"""The columns that tell an export whose CSV guards formulas. Those of 0.2.0 have neither."""

_FIRST_LAYOUT = Row.__struct_fields__[: Row.__struct_fields__.index("mad_store")]
_SHOWN = tuple(name for name in _FIRST_LAYOUT if name in TurnTaken.__struct_fields__)
_shown = attrgetter(*_SHOWN)
_checked = attrgetter(*_FIRST_LAYOUT[5:])


class RunRecord(Struct, kw_only=True):
    start: RunStarted
    tags: dict[str, str]
    finished: bool
    parser: str | None
    """The reading in force, if the run was reparsed."""
    untouched: list[ProblemPosed] = []
    """The problems that have no turn."""
    derived: list[str] = []
    """The further columns that show the problems' meta."""
    labels: list[str] = []
    checks: int = 0
    """The sum of the checks of the run's other rows."""


class Record(Struct, omit_defaults=True):
    turn: Fields
    parses: list[Fields] = []
    labels: list[Fields] = []
    problem: Fields | None = None
    """In the first row of each problem, as is the round in which it ended."""
    ended: int | None = None
    run: RunRecord | None = None
    """In the last row of each run."""


class Restored(NamedTuple):
    """The events of one row."""

    turn: TurnTaken
    problem: ProblemPosed | None
    attached: list[TurnParsed | ProblemEnded]
    labels: list[TurnLabelled]


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode
_pack = msgspec.msgpack.Encoder().encode


def _check(row: Row, record: str) -> int:
    """Renaming a run, or adding a column, leaves its turns as they are."""
    shown: tuple[Any, ...] = (*astuple(row)[:4], None, *_checked(row), record, {}, 0)
    if row.edited is not None:
        shown += row.others.get("step"), row.correct, row.role, row.ballot, row.edited, row.saw, row.passage
    return crc32(_pack(shown))


@lru_cache(maxsize=1024)
def _refs(saw: Seen) -> tuple[TurnRef, ...]:
    return tuple(TurnRef(int(agent), round, step or 0) for agent, round, step in saw)


def _shown_turn(row: Row, run: RunStarted) -> Fields:
    shown = dict(zip(_SHOWN, _shown(row), strict=True))
    shown["run"], shown["agent"] = run.run, int(row.agent)
    if row.edited is None:  # 0.2.0 wrote down `saw` only where the protocol's name did not imply it.
        shown["saw"] = seen_by(run.protocol, shown["agent"], row.round, run.agents)
        return shown
    shown["step"], shown["saw"] = int(row.others["step"]), row.saw and _refs(row.saw)
    return shown | {"correct": row.correct, "role": row.role, "ballot": row.ballot, "edited": row.edited}


def _shown_problem(row: Row, run: RunStarted) -> Fields:
    later = {} if row.edited is None else {"passage": row.passage, "gold_text": row.gold}
    return later | {
        "run": run.run,
        "problem": row.problem,
        "question": row.question,
        "choices": row.choices,
        "gold": row.gold,
        "reference": row.reference,
    }


@cache
def _defaults(event: type) -> Fields:
    return {field.name: default(field) for field in fields(event)}


def _beyond(event: Struct, shown: Mapping[str, Any]) -> Fields:
    known = {**_defaults(type(event)), **shown}
    return {name: value for name, value in asdict(event).items() if value != known[name]}


def _key(turn: TurnTaken) -> Fields:
    return {
        "run": turn.run,
        "problem": turn.problem,
        "agent": turn.agent,
        "round": turn.round,
        "step": turn.step,
    }


def write(
    row: Row,
    run: RunStarted,
    turn: TurnTaken,
    attached: Sequence[TurnParsed | TurnLabelled],
    problem: ProblemPosed | None,
    ended: int | None,
    closing: RunRecord | None,
) -> tuple[int, str]:
    """A row's check, and the cell that holds it and the record."""
    record = Record(_beyond(turn, _shown_turn(row, run)), run=closing)
    for event in attached:
        (record.parses if type(event) is TurnParsed else record.labels).append(_beyond(event, _key(turn)))
    if problem:
        record.problem, record.ended = _beyond(problem, _shown_problem(row, run)), ended
    text = _encode(record).decode()
    check = _check(row, text)
    return check, f"{check:08x}{text}"


def read(rows: Iterable[Row], run: RunStarted) -> Iterator[Restored]:
    for row in rows:
        record = _decode((row.mad_store or "")[8:])
        turn = msgspec.convert(_shown_turn(row, run) | record.turn, TurnTaken)
        found = Restored(
            turn,
            None
            if record.problem is None
            else msgspec.convert(_shown_problem(row, run) | record.problem, ProblemPosed),
            [msgspec.convert(_key(turn) | parse, TurnParsed) for parse in record.parses],
            [msgspec.convert(_key(turn) | label, TurnLabelled) for label in record.labels],
        )
        if record.ended is not None:
            found.attached.append(ProblemEnded(run=run.run, problem=turn.problem, round=record.ended))
        yield found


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
