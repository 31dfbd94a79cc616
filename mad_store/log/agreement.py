"""Where several stores agree on the runs that they share, and where one name stands for two things."""

import heapq
import itertools
import operator
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from mad_store.log.snapshot import Snapshot
from mad_store.schemas import identity
from mad_store.schemas.golds import same_gold
from mad_store.schemas.tables import TABLES

# Two events with one key are the same fact if these agree. Timings and our own parse need not.
_CONTENT = {
    "runs": ("task", "protocol", "agents", "rounds"),
    "amendments": ("value",),
    "problems": ("problem_key", "gold", "reference", "meta"),
    "turns": (
        *("completion", "reasoning", "prompt_hash", "model", "persona", "temperature"),
        *("finish_reason", "overflow", "prompt_tokens", "completion_tokens", "ballot", "edited"),
    ),
    "endings": ("round",),
    "parses": ("answer",),
    "labels": ("number", "text"),
    "verdicts": ("claim", "label"),
}
TRANSCRIPT = ("runs", "problems", "turns")
ONE_SIDED = "only one of the two has it"

NAMED = {"parses": ("parser", "reading"), "labels": ("name", "label"), "verdicts": ("judge", "judge")}
"""The tables of later facts about a turn: the field that names a set of them, and the word for a set."""

Name = tuple[str, str]
"""`run`, `reading`, `label` or `judge`, and its name."""


class Clashes(dict[Name, str]):
    """The names that stand for two things, each with the first sign of it."""

    def note(self, table: str, event: Any, cause: str) -> None:
        field, kind = NAMED.get(table, ("run", "run"))
        if ("run", event.run) not in self:
            keys = (key for key in TABLES[table].key if key != field and (key != "step" or event.step))
            place = "".join(f", {key} {getattr(event, key)!r}" for key in keys)
            name = getattr(event, field)
            self.setdefault((kind, name), f'{kind.capitalize()} "{name}"{place}: {cause}.')

    def __str__(self) -> str:
        lines = list(self.values())
        return "\n".join([*lines[:8], *([f"And {len(lines) - 8:,} more names."] if lines[8:] else [])])


def _agree(a: object, b: object) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):  # Whether a column is meta depends on the file around it.
        return all(a[key] == b[key] for key in a.keys() & b.keys())
    return a == b


def difference(table: str, a: Any, b: Any, also: Sequence[str] = ()) -> str | None:
    """How two events with one key differ, if they do."""
    for name in (*_CONTENT[table], *also):
        one_gold = name == "gold" and same_gold((a.gold, a.gold_text), (b.gold, b.gold_text))
        if not one_gold and not _agree(getattr(a, name), getattr(b, name)):
            return f"the {name} differs between the two of this name"
    return None


def settings_difference(table: str, a: Any, b: Any) -> str | None:
    """As `difference`, but two starts must agree on every setting."""
    for key, old, new in identity.differences(a, b) if table == "runs" else ():
        return f"{key} is {old!r:.70} in one and {new!r:.70} in the other"
    return difference(table, a, b)


def _files(snapshot: Snapshot, table: str) -> defaultdict[str, set[object]]:
    found: defaultdict[str, set[object]] = defaultdict(set)
    for part in snapshot.parts[table]:
        for run in part.runs:
            found[run].add(part.segments)
    return found


def holders(
    sides: Sequence[Snapshot],
    table: str,
    runs: Collection[str],
    clashes: Clashes,
    differ: Any = settings_difference,
) -> Iterator[tuple[Any, set[int]]]:
    """Each distinct event of these runs, and which sides hold it. Two contents under one key are a clash."""
    files = [_files(side, table) for side in sides]
    # A run that sits in identical files on every side needs no reading.
    runs = [run for run in runs if any(found[run] != files[0][run] for found in files)]
    key = operator.attrgetter(*TABLES[table].key)
    streams = [zip(side.events(table, runs), itertools.repeat(place)) for place, side in enumerate(sides)]
    merged = heapq.merge(*streams, key=lambda pair: key(pair[0]))
    for _, group in itertools.groupby(merged, key=lambda pair: key(pair[0])):
        events, places = zip(*group, strict=True)
        for other in events[1:]:
            if cause := differ(table, events[0], other):
                clashes.note(table, other, cause)
        yield events[0], set(places)
