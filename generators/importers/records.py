"""The column that makes an export exact: what the other columns cannot say, and a check of what they do.

A run comes back from its records only if none of its rows was changed, added or removed. Otherwise the
records would contradict what the user sees, and the table is read like any other.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain, islice, repeat
from operator import attrgetter
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import astuple, replace

from mad_store.generators.importers.rows import Row, Seen, read_columns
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
Columns = dict[str, Sequence[Any]]

GUARDED = {"step", "ballot", "edited"}
"""The columns that tell an export whose CSV guards formulas. Those of 0.2.0 have neither."""

_KEY = ("run", "problem", "agent", "round", "step")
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


def by_field(events: Sequence[Struct]) -> Columns:
    """Events of one type, as columns."""
    return dict(zip(events[0].__struct_fields__, zip(*map(astuple, events), strict=True), strict=True))


@cache
def _struct(*names: str) -> type:
    return msgspec.defstruct("Beyond", names, gc=False)


def _beyond(kind: type, events: Columns, shown: Columns) -> Iterator[Any]:
    """Of each event, the fields that differ from what its row shows, or else from their default."""
    differing, size = {}, len(events["run"])
    for field in fields(kind):
        values, known = events[field.name], tuple(shown.get(field.name) or [default(field)] * size)
        if values != known:  # JSON leaves out what is UNSET.
            differing[field.name] = [UNSET if a == b else a for a, b in zip(values, known, strict=True)]
    return map(_struct(*differing), *differing.values())


def _key(turn: TurnTaken) -> Fields:
    return {name: getattr(turn, name) for name in _KEY}


def _attached(kind: type, each: Sequence[Sequence[Struct]]) -> list[list[Any]]:
    """The records of each turn's parses, or of its labels."""
    if not (events := list(chain.from_iterable(each))):
        return [[]] * len(each)
    columns = by_field(events)
    records = _beyond(kind, columns, {name: columns[name] for name in _KEY})
    return [list(islice(records, len(own))) for own in each]


def write(
    cells: Columns,
    run: RunStarted,
    turns: Columns,
    parses: Sequence[Sequence[TurnParsed]],
    labels: Sequence[Sequence[TurnLabelled]],
    opened: Mapping[int, tuple[ProblemPosed, int | None]],
    closing: RunRecord | None,
) -> tuple[int, list[str]]:
    """For some rows of a run, the sum of their checks, and the cells that hold their checks and records.

    `opened` has each problem and its last round, by the place of its first row. `closing` goes in the last.
    """
    values = read_columns(cells)
    steps = {step: {"step": str(step)} for step in set(turns["step"])}
    of_row = values | {"others": [steps[step] for step in turns["step"]]}
    rows = list(map(Row, *(of_row.get(name, repeat(None)) for name in Row.__struct_fields__)))
    exact = {name: turns[name] for name in ("run", "agent", "step", "saw")}
    beyond = _beyond(TurnTaken, turns, values | exact)
    records = list(map(Record, beyond, _attached(TurnParsed, parses), _attached(TurnLabelled, labels)))
    if opened:
        shown = [_shown_problem(rows[place], run) for place in opened]
        posed = by_field([problem for problem, _ in opened.values()])
        beyond = _beyond(ProblemPosed, posed, {name: [one[name] for one in shown] for name in shown[0]})
        for (place, (_, ended)), problem in zip(opened.items(), beyond, strict=True):
            records[place].problem, records[place].ended = problem, ended
    texts = list(map(bytes.decode, map(_encode, records)))
    checks = list(map(_check, rows, texts))
    if closing:
        records[-1].run = replace(closing, checks=closing.checks + sum(checks[:-1]))
        texts[-1] = _encode(records[-1]).decode()
        checks[-1] = _check(rows[-1], texts[-1])
    return sum(checks), list(map("{:08x}{}".format, checks, texts))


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
