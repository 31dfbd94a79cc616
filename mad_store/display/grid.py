"""One problem's answers, a row per round and a column per seat."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from mad_store.display.layout import length
from mad_store.display.marked import Line, Piece, flow
from mad_store.schemas.spelling import NULL, printable

Turn = Mapping[str, Any]
"""A row of `Store.show`."""

LEGEND = "✓ right  ✗ wrong  – no answer  ↑ became right  ↓ became wrong  ~ changed"
LOSS_LEGEND = "! overflow  † truncated"
_LOSSES = {"overflow": "!", "truncated": "†", "": ""}
_MARKS = {True: (" ✓", "green"), False: (" ✗", "red"), None: ("", "")}
_LONGEST = 24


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
    """How a seat's answer moved since its previous turn."""
    if before is None or before["answer"] == turn["answer"] or (before["correct"] and turn["correct"]):
        return ""
    return "↑" if turn["correct"] else "↓" if before["correct"] else "~"


def with_previous(turns: Iterable[Turn]) -> list[tuple[Turn | None, Turn]]:
    """Each turn, after its seat's previous one."""
    latest: dict[int, Turn] = {}
    pairs = []
    for turn in turns:
        pairs.append((latest.get(turn["agent"]), turn))
        latest[turn["agent"]] = turn
    return pairs


def vote(answer: str | None, correct: bool | None, tie: bool | None) -> Piece:
    text, style = judged(answer, correct)
    return text + (" tie" if tie else ""), style


def _answers(turns: Sequence[Turn]) -> dict[int, dict[int, Piece]]:
    """By seat, then by round."""
    seats: dict[int, dict[int, Piece]] = {}
    for before, turn in with_previous(turns):
        text, style = judged(turn["answer"], turn["correct"])
        seats.setdefault(turn["agent"], {})[turn["round"]] = (
            text + flip(before, turn) + _LOSSES[loss(turn)],
            style,
        )
    return dict(sorted(seats.items()))


def grid(turns: Sequence[Turn], width: int, *, corner: str = "", votes: bool = True) -> list[Line]:
    rounds, seats = sorted({turn["round"] for turn in turns}), _answers(turns)
    columns = [(f"seat {agent}", answers) for agent, answers in seats.items()]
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
    return _lines(labels, filled, width)


def draws(turns: Sequence[Turn], width: int, *, corner: str, across: int) -> list[Line]:
    """One round's seats in rows of `across`, so that samples take the shape of the debate beside them."""
    seats = [(agent, cell) for agent, answers in _answers(turns).items() for cell in answers.values()]
    rows = [seats[start : start + across] for start in range(0, len(seats), across)]
    names = [f"seats {row[0][0]}–{row[-1][0]}" if row[1:] else f"seat {row[0][0]}" for row in rows]
    columns = zip_longest(*([answer for _, answer in row] for row in rows), fillvalue=("", ""))
    labels = [(corner, "bold"), *((name, "dim") for name in names)]
    return _lines(labels, [[("", ""), *column] for column in columns], width)


def _lines(labels: Sequence[Piece], columns: Iterable[Sequence[Piece]], width: int) -> list[Line]:
    """Columns that do not fit the width continue in a block below."""
    blocks: list[list[list[Piece]]] = []
    used = width
    for column in columns:
        if used + _size(column) - 2 > width:
            blocks.append([_padded(labels)])
            used = _size(labels)
        blocks[-1].append(_padded(column))
        used += _size(column)
    return [line for block in blocks for row in zip(*block, strict=True) for line in flow(row, width)]


def _size(column: Sequence[Piece]) -> int:
    return max(length(text) for text, _ in column) + 2


def _padded(column: Sequence[Piece]) -> list[Piece]:
    size = _size(column)
    return [(text + " " * (size - length(text)), style) for text, style in column]
