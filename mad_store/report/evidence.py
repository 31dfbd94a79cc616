"""The problems behind a finding: those fixed and broken, and the transcripts of a few."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mad_store.db.handle import fetch_all
from mad_store.display import grid, review, turns
from mad_store.display.commands import command
from mad_store.display.grid import Turn
from mad_store.display.marked import Piece
from mad_store.display.notes import collected
from mad_store.display.replay import asked
from mad_store.report.findings import Finding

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
    transcripts: list[list[Said]]
    command: str


class Evidence(NamedTuple):
    """Of one pair of runs."""

    row: dict[str, Any]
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


def _of_pair(store: Store, runs: list[str], options: dict[str, Any], *, text: bool, read: bool) -> Evidence:
    found = store.review(*runs, limit=PROBLEMS, **options)
    assert found.row
    drawn = [pair for pair in found.problems if pair["problem_key"] in found.turns]
    changed = {change: [pair for pair in drawn if pair["change"] == change] for change in _CHANGES}
    sample = [pair for pairs in changed.values() for pair in pairs[:1]] if read else []
    said = [
        fetch_all(store.show(run, [pair[f"problem_{side}"] for pair in sample], parser=options.get("parser")))
        for run, side in zip(runs, "ab", strict=True)
        if sample
    ]

    def problem(pair: dict[str, Any]) -> Problem:
        a, b = review.as_voted(pair, found.turns[pair["problem_key"]])
        whole = [
            [turn for turn in own if turn["problem"] == pair[f"problem_{side}"]]
            for own, side in zip(said, "ab", strict=False)
        ]
        return Problem(
            pair["problem_a"],
            a[0]["gold"],
            review.votes(pair),
            _shortened_question(a[0]) if text else None,
            [grid.side(a, b, _COLUMNS, "A"), grid.side(b, a, _COLUMNS, "B")],
            list(map(_transcript, review.as_voted(pair, whole))) if pair in sample else [],
            command("diff", runs, {"problem": pair["problem_a"], **options}),
        )

    problems = {change: list(map(problem, pairs)) for change, pairs in changed.items()}
    legend = grid.legend([turn for both in found.turns.values() for own in both for turn in own])
    return Evidence(found.row, command("diff", runs, options), legend, problems)


def _shortened_question(turn: Turn) -> str:
    return "".join(text for text, _ in _shortened([(asked(turn), "")]))


def evidence(store: Store, finding: Finding, *, text: bool) -> list[Evidence]:
    """For the first pairs in which a problem changed. Only accuracy has fixed and broken problems."""
    cells = [cell for cell in finding.cells if cell.get("fixed") or cell.get("broken")]
    with collected({}, logging.INFO, alone=True):
        return [
            _of_pair(
                store,
                [cell["run_a"], cell["run_b"]],
                dict(finding.options),
                text=text,
                read=text and place < READ_PAIRS,
            )
            for place, cell in enumerate(cells[:PAIRS])
        ]
