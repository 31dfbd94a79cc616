"""One problem's answers, a row per round and a column per seat."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from mad_store.display.marked import Line, Piece, flow, length
from mad_store.schemas.events import DEBATER
from mad_store.schemas.spelling import NULL, printable

Turn = Mapping[str, Any]
"""A row of `Store.show`."""

Rows = list[list[Piece]]
"""A grid's lines, with their cells padded to line up."""

LEGEND = "✓ right  ✗ wrong  – no answer  ↑ became right  ↓ became wrong  ~ changed"
LOSS_LEGEND = "! overflow  † truncated"
STEP_LEGEND = "› a later turn in the round  · neither an answer nor a ballot"
FORK_LEGEND = "= copied from the parent  ✎ edited  + new"
_LOSSES = {"overflow": "!", "truncated": "†", "": ""}
_FORKED = {"copied": "=", "edited": "✎", "new": "+", None: ""}
_MARKS = {True: (" ✓", "green"), False: (" ✗", "red"), None: ("", "")}
_LONGEST = 24


def legend(turns: Sequence[Turn]) -> str:
    """The marks that the grids of these turns' runs can have."""
    lines = [LEGEND, LOSS_LEGEND]
    if any(turn["step"] or not turn["ballot"] for turn in turns):
        lines.append(STEP_LEGEND)
    if any(turn["forked"] for turn in turns):
        lines.append(FORK_LEGEND)
    return "\n".join(lines)


def judged(answer: str | None, correct: bool | None, *, whole: bool = False) -> Piece:
    """An answer and whether it is right. Unless `whole`, long text is clipped; a number never is."""
    if answer is None:
        return NULL, "yellow"
    text = printable(" ".join(answer.split()))
    if not whole and len(text) > _LONGEST and " " in text:
        text = text[: _LONGEST - 1] + "…"
    mark, style = _MARKS[correct]
    return text + mark, style


def loss(turn: Turn) -> str:
    return "overflow" if turn["overflow"] else "truncated" if turn["truncated"] else ""


def flip(before: Turn | None, turn: Turn) -> str:
    """How a seat's answer moved since its previous ballot."""
    if before is None or before["answer"] == turn["answer"] or (before["correct"] and turn["correct"]):
        return ""
    return "↑" if turn["correct"] else "↓" if before["correct"] else "~"


def with_previous(turns: Iterable[Turn]) -> list[tuple[Turn | None, Turn]]:
    """Each turn, after its seat's previous ballot if it is one too."""
    latest: dict[int, Turn] = {}
    pairs = []
    for turn in turns:
        pairs.append((latest.get(turn["agent"]) if turn["ballot"] else None, turn))
        if turn["ballot"]:
            latest[turn["agent"]] = turn
    return pairs


def vote(answer: str | None, correct: bool | None, tie: bool | None) -> Piece:
    text, style = judged(answer, correct)
    return text + (" tie" if tie else ""), style


def _answers(turns: Sequence[Turn]) -> dict[int, dict[int, Piece]]:
    """By seat, then by round. A seat's turns in one round share a cell, in the colour of its ballot."""
    seats: dict[int, dict[int, Piece]] = defaultdict(dict)
    for before, turn in with_previous(turns):
        mute = turn["answer"] is None and not turn["ballot"]
        text, style = ("·", "dim") if mute else judged(turn["answer"], turn["correct"])
        text += flip(before, turn) + _LOSSES[loss(turn)] + _FORKED[turn["forked"]]
        if earlier := seats[turn["agent"]].get(turn["round"]):
            text, style = f"{earlier[0]} › {text}", style if turn["ballot"] else earlier[1]
        seats[turn["agent"]][turn["round"]] = text, style
    return dict(sorted(seats.items()))


def rows(turns: Sequence[Turn], width: int, *, corner: str = "", votes: bool = True) -> Rows:
    rounds, seats = sorted({turn["round"] for turn in turns}), _answers(turns)
    roles = {turn["agent"]: turn["role"] for turn in turns}
    columns = [
        (f"{'seat' if roles[agent] == DEBATER else printable(roles[agent])} {agent}", answers)
        for agent, answers in seats.items()
    ]
    cast = {
        turn["round"]: vote(turn["vote"], turn["vote_correct"], turn["tie"])
        for turn in turns
        if votes and len(seats) > 1 and turn["tie"] is not None
    }
    if cast:
        columns.append(("vote", cast))
    labels = [(corner, "bold"), *((f"round {round}", "dim") for round in rounds)]
    filled = [
        [(name, "dim"), *(answers.get(round, ("", "")) for round in rounds)] for name, answers in columns
    ]
    ending = [[(f"ended early, after round {rounds[-1]}", "dim")]] * (turns[0]["ended"] == rounds[-1])
    return [*_blocks(labels, filled, width), *ending]


def side(turns: Sequence[Turn], other: Sequence[Turn], width: int, corner: str) -> Rows:
    """A grid that stands beside another. Samples are set in rows, to take the shape of the debate."""
    across = max(len({turn["agent"] for turn in other}), 3)
    if len(turns) <= across or any(turn["round"] > 1 or not turn["ballot"] for turn in turns):
        return rows(turns, width, corner=corner, votes=False)
    seats = [(agent, cell) for agent, answers in _answers(turns).items() for cell in answers.values()]
    lines = [seats[start : start + across] for start in range(0, len(seats), across)]
    names = [f"seats {row[0][0]}–{row[-1][0]}" if row[1:] else f"seat {row[0][0]}" for row in lines]
    columns = zip_longest(*([answer for _, answer in row] for row in lines), fillvalue=("", ""))
    labels = [(corner, "bold"), *((name, "dim") for name in names)]
    return list(_blocks(labels, [[("", ""), *column] for column in columns], width))


def drawn(grid: Rows, width: int) -> list[Line]:
    return [line for row in grid for line in flow(row, width)]


def _blocks(labels: Sequence[Piece], columns: Iterable[Sequence[Piece]], width: int) -> Iterator[list[Piece]]:
    """Columns that do not fit the width continue in a block below."""
    blocks: list[list[list[Piece]]] = []
    used = width
    for column in columns:
        if used + _size(column) - 2 > width:
            blocks.append([_padded(labels)])
            used = _size(labels)
        blocks[-1].append(_padded(column))
        used += _size(column)
    return (list(row) for block in blocks for row in zip(*block, strict=True))


def _size(column: Sequence[Piece]) -> int:
    return max(length(text) for text, _ in column) + 2


def _padded(column: Sequence[Piece]) -> list[Piece]:
    size = _size(column)
    return [(text + " " * (size - length(text)), style) for text, style in column]
