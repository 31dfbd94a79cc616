"""The problems behind a finding: those fixed and broken, and the transcripts of a few."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from mad_store.analysis import replay
from mad_store.analysis.measures.pairs import side_by_side
from mad_store.analysis.options import two_sides
from mad_store.db.handle import fetch
from mad_store.display import grid, review, turns
from mad_store.display.commands import command
from mad_store.display.grid import Turn
from mad_store.display.marked import Piece
from mad_store.display.notes import silenced
from mad_store.display.replay import asked
from mad_store.report.findings import Finding, Row

if TYPE_CHECKING:
    from mad_store.store import Store

PAIRS = 6
"""The pairs of runs that one finding opens to."""
PROBLEMS = 15
"""The fixed problems that are drawn for one pair, and the broken ones."""
READ_PAIRS = 2
"""The pairs whose first fixed and first broken problem come with their transcripts."""
_TURNS = 30
_CHARACTERS = 2_000
_COLUMNS = 40
"""What a phone has room for."""
_CHANGES = ("fixed", "broken")
_LOOK = turns.Look(unfold=None)


class Said(NamedTuple):
    title: str
    speaker: str
    outcome: list[Piece]
    text: list[Piece]


class Problem(NamedTuple):
    id: str
    gold: str | None
    votes: list[Piece]
    question: str | None
    grids: list[grid.Rows]
    transcripts: dict[str, list[Said]]
    command: str


class Evidence(NamedTuple):
    """Of one pair of runs."""

    row: Row
    command: str
    legend: str
    problems: dict[str, list[Problem]]
    """By change."""


def _shortened(pieces: Sequence[Piece]) -> list[Piece]:
    """A long text keeps its start, and its end, where the answer is."""
    size, half = sum(len(text) for text, _ in pieces), _CHARACTERS // 2
    if size <= _CHARACTERS + 100:
        return list(pieces)

    def between(start: int, stop: int) -> Iterator[Piece]:
        done = 0
        for text, style in pieces:
            yield text[max(start - done, 0) : max(stop - done, 0)], style
            done += len(text)

    gap = f"\n[… {size - _CHARACTERS:,} characters left out …]\n"
    return [*between(0, half), (gap, "dim"), *between(size - half, size)]


def _transcript(own: Sequence[Turn]) -> list[Said]:
    said = [
        Said(
            turns.title(turn),
            turns.speaker(turn),
            _shortened(turns.outcome(before, turn, _LOOK)),
            _shortened(turns.body(turn, _LOOK)),
        )
        for before, turn in grid.with_previous(turns.in_order(own))[:_TURNS]
    ]
    return said + [Said(f"Turns left out: {len(own) - _TURNS:,}", "", [], [])] * (len(own) > _TURNS)


def _problem(pair: Row, both: Sequence[Sequence[Turn]], typed: str, *, text: bool, read: bool) -> Problem:
    a, b = review.as_voted(pair, both)
    sides = {"B": b} if a[0]["run"] == b[0]["run"] else {"A": a, "B": b}  # One run needs no second copy.
    return Problem(
        pair["problem_a"],
        a[0]["gold"],
        review.votes(pair),
        "".join(part for part, _ in _shortened([(asked(a[0]), "")])) if text else None,
        [grid.side(a, b, _COLUMNS, "A"), grid.side(b, a, _COLUMNS, "B")],
        {side: _transcript(own) for side, own in sides.items() if text and read},
        typed,
    )


def _changed(store: Store, finding: Finding) -> list[tuple[Row, list[Row]]]:
    """The first pairs of runs in which a problem changed, each with the first such problems."""
    cells = [
        cell
        for cell in finding.cells
        if "metric" not in finding.options and (cell["fixed"] or cell["broken"])
    ]
    if not (cells := cells[:PAIRS]):
        return []
    runs = [(cell["run_a"], cell["run_b"]) for cell in cells]
    a, b = (
        store.scope(list(names), **options.given)
        for names, options in zip(zip(*runs, strict=True), two_sides(finding.options), strict=True)
    )
    found = defaultdict(list)
    for pair in fetch(side_by_side(a, b, runs)):
        found[pair["run_a"], pair["run_b"], pair["change"]].append(pair)
    return [
        (cell, [pair for change in _CHANGES for pair in found[*both, change][:PROBLEMS]])
        for cell, both in zip(cells, runs, strict=True)
    ]


def _turns(store: Store, pairs: Iterable[Row], parser: str | None) -> dict[tuple[str, str], list[Turn]]:
    """By run and problem, from one query."""
    wanted = [
        {"run": pair[f"run_{side}"], "problem": pair[f"problem_{side}"]} for pair in pairs for side in "ab"
    ]
    found: dict[tuple[str, str], list[Turn]] = defaultdict(list)
    if wanted:
        scope = store.scope(sorted({one["run"] for one in wanted}), parser=parser)
        scope = scope.keeping(scope.table(wanted, {"run": "string", "problem": "string"}))
        for turn in fetch(replay.transcript(scope, replay.TEXT)):
            found[turn["run"], turn["problem"]].append(turn)
    return found


def evidence(
    store: Store, findings: Sequence[Finding], *, text: bool, parser: str | None
) -> list[list[Evidence]]:
    """For each finding."""
    with silenced():
        changed = [_changed(store, finding) for finding in findings]
        turns_of = _turns(store, (pair for _, pairs in chain(*changed) for pair in pairs), parser)

    def of_pair(finding: Finding, place: int, cell: Row, pairs: Sequence[Row]) -> Evidence:
        runs, drawn = [cell["run_a"], cell["run_b"]], {change: list[Problem]() for change in _CHANGES}
        seen: list[Turn] = []
        for pair in pairs:
            both = [turns_of[run, pair[f"problem_{side}"]] for run, side in zip(runs, "ab", strict=True)]
            typed = command("diff", runs, {"problem": pair["problem_a"], **finding.options})
            read = place < READ_PAIRS and not drawn[pair["change"]]
            drawn[pair["change"]].append(_problem(pair, both, typed, text=text, read=read))
            seen += chain(*both)
        return Evidence(cell, command("diff", runs, finding.options), grid.legend(seen), drawn)

    return [
        [of_pair(finding, place, *one) for place, one in enumerate(own)]
        for finding, own in zip(findings, changed, strict=True)
    ]
