"""The screen of `mad diff`: what differs in the settings, in the result, and problem by problem."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mad_store.display import grid, layout
from mad_store.display.cells import Column
from mad_store.display.grid import Turn
from mad_store.display.marked import Line, Piece, beside, flow, paragraph, rule
from mad_store.display.replay import READABLE, question
from mad_store.display.terminal import paint
from mad_store.display.transcripts import transcripts
from mad_store.display.turns import Look
from mad_store.schemas import spelling
from mad_store.schemas.spelling import NULL, counted, printable

if TYPE_CHECKING:
    from mad_store.ops.diffing import Review

Row = Mapping[str, Any]
_INDENT = "  "
_GUTTER = "  │  "
_ARROW = "  →  "
_HALF = 36
_BAR = 50
_SIDES = (("a", "-", "red"), ("b", "+", "green"))
_COUNTS = {
    "generations": "generations",
    "prompt_tokens": "prompt tokens",
    "completion_tokens": "completion tokens",
}
_RATES = {"overflow": "overflowed turns", "truncated": "truncated turns"}


def sides(row: Row, width: int) -> Iterator[str]:
    for side, sign, style in _SIDES:
        yield from paragraph([(f"{sign * 3} {side.upper()}  ", style), (row[f"run_{side}"], "bold")], width)


def _abridged(settings: Sequence[Row]) -> list[Row]:
    """A template that only one side has comes with its protocol, so its name is enough."""
    lone = [
        row for row in settings if row["setting"].startswith("template ") and NULL in (row["a"], row["b"])
    ]
    names = {
        side: ", ".join(row["setting"].removeprefix("template ") for row in lone if row[side] != NULL) or NULL
        for side in "ab"
    }
    return [row for row in settings if row not in lone] + [{"setting": "templates"} | names] * bool(lone)


def _value(row: Row, side: str, style: str, width: int) -> list[Line]:
    unset = "last" if row["setting"] == "round" else "none"
    return list(flow([(unset if row[side] == NULL else row[side], style)], width))


def _settings(settings: Sequence[Row], width: int) -> Iterator[str]:
    """Short values stand side by side, and long ones one above the other."""
    yield from ("", *rule("Settings that differ" if settings else "No recorded setting differs", width, "━"))
    margin = min(max((layout.length(row["setting"]) for row in settings), default=0), width // 3)
    room = width - margin - 2 * len(_INDENT)
    values = [[_value(row, side, style, room - 2) for side, _, style in _SIDES] for row in settings]
    half = max((a[0].cells for a, _ in values if a[0].cells < room // 2), default=0)
    for row, (a, b) in zip(settings, values, strict=True):
        if len(a) == len(b) == 1 and a[0].cells <= half <= room - b[0].cells - len(_ARROW):
            lines = list(beside(a, b, half, _ARROW))
        else:
            lines = [
                f"{paint(sign, style)} {line.text}"
                for (_, sign, style), value in zip(_SIDES, (a, b), strict=True)
                for line in value
            ]
        label = flow([(row["setting"], "")], margin)
        yield from (
            _INDENT + line for line in beside(label, (Line(line, 0) for line in lines), margin + 2, "")
        )


def _bars(row: Row, width: int) -> Iterator[str]:
    size = min(_BAR, width - 14)
    for side, _, _ in _SIDES:
        accuracy = row[f"accuracy_{side}"]
        filled = round(accuracy * size)
        bar = [("■" * filled, "bar"), ("·" * (size - filled), "dim")]
        figure = f"  {spelling.percent(accuracy):>6}"
        yield from paragraph([(f"{side.upper()}  ", "bold"), *bar, (figure, "bold")], width, _INDENT)


def _budget(row: Row, width: int) -> Iterator[str]:
    rows, unknown = [], []
    for name, label in (_COUNTS | _RATES).items():
        a, b = row[f"{name}_a"], row[f"{name}_b"]
        if a is None and b is None:
            unknown.append(label)
            continue
        show: Callable[[float], str] = spelling.percent if name in _RATES else "{:,.0f}".format
        change = ""
        if a is not None and b is not None:
            change = f"{spelling.points(b - a)} points" if name in _RATES else f"×{b / a:.2f}" if a else ""
        rows.append([label, *("unknown" if value is None else show(value) for value in (a, b)), change])
    columns = [
        Column(name, values, bool(name))
        for name, *values in zip(("", "A", "B", "change"), *rows, strict=True)
    ]
    yield from ((_INDENT + line).rstrip() for line in layout.table(columns, width - len(_INDENT)))
    if unknown:
        yield from paragraph([(f"Unknown: {', '.join(unknown)}", "dim")], width, _INDENT)


def findings(row: Row) -> Iterator[list[Piece]]:
    finding = [(f"B − A = {spelling.points(row['delta'])} points", "bold")]
    if row["ci_low"] == row["ci_high"]:  # Without width, it would read as certainty.
        cause = "all changed alike" if row["fixed"] or row["broken"] else "none changed"
        finding.append((f" · no interval: {cause}", ""))
    else:
        low, high = map(spelling.points, (row["ci_low"], row["ci_high"]))
        finding.append((f" · 95% interval {low} to {high}", ""))
    test = "p withheld" if row["p"] is None else f"p = {spelling.p_value(row['p'])} (McNemar)"
    yield [*finding, (f" · {test}", "")]
    if row["p"] is not None and row["p"] >= 0.05:
        power = (
            row["detectable"]
            and f" This many problems can detect about {round(row['detectable'] * 100, 1):g} points."
        )
        yield [(f"Not significant.{power or ''}", "dim")]
    if row["delta_unaffected"] is not None:
        lost = f"On the {row['unaffected']:,} that neither lost to overflow or truncation"
        yield [(f"{lost}: {spelling.points(row['delta_unaffected'])} points.", "")]
    if row["only_a"] or row["only_b"]:
        yield [(f"Left out: {row['only_a']:,} only in A, {row['only_b']:,} only in B.", "yellow")]


def _result(row: Row, width: int) -> Iterator[str]:
    rules = f" · {row['rule_a']}" if row["rule_a"] == row["rule_b"] else ""
    yield from ("", *rule(f"Accuracy on {counted(row['paired'], 'paired problem')}{rules}", width, "━"))
    yield from _bars(row, width)
    for finding in findings(row):
        yield from paragraph(finding, width, _INDENT)
    yield from ("", *_budget(row, width))


def vote(pair: Row, side: str) -> Piece:
    return grid.vote(pair[f"answer_{side}"], pair[f"correct_{side}"], pair[f"tie_{side}"])


def votes(pair: Row) -> list[Piece]:
    return [("vote ", ""), vote(pair, "a"), (" → ", ""), vote(pair, "b")]


def as_voted(pair: Row, turns: Sequence[Sequence[Turn]]) -> list[list[Turn]]:
    """Each side's turns, up to the round that was voted."""
    return [
        [turn for turn in own if turn["round"] <= pair[f"round_{side}"]]
        for side, own in zip("ab", turns, strict=True)
    ]


def grids(a: Sequence[Turn], b: Sequence[Turn], width: int) -> list[str]:
    """Beside each other if they fit, and then with the gutter in the same place from problem to problem.

    The votes are left to the heading, since their rules may not be the runs' own.
    """
    room = width - len(_INDENT)
    left, right = grid.drawn(grid.side(a, b, room, "A"), room), grid.drawn(grid.side(b, a, room, "B"), room)
    half, other = (max((line.cells for line in lines), default=0) for lines in (left, right))
    spare = room - half - other - len(_GUTTER)
    if grid.rows(a, room, votes=False) == grid.rows(b, room, votes=False):
        lines = [line.text for line in grid.drawn(grid.rows(a, room, corner="A and B", votes=False), room)]
    elif spare >= 0:
        lines = list(beside(left, right, min(max(half, _HALF), half + spare), _GUTTER))
    else:
        lines = [line.text for line in (*left, *right)]
    return [_INDENT + line for line in lines]


def _changes(review: Review, change: str, width: int) -> Iterator[str]:
    sign, style, meaning = {
        "fixed": ("+", "green", "wrong in A, right in B"),
        "broken": ("-", "red", "right in A, wrong in B"),
    }[change]
    pairs = [pair for pair in review.problems if pair["change"] == change]
    yield from ("", *rule(f"{len(pairs):,} {change}: {meaning}", min(width, READABLE), "━"))
    drawn = [pair for pair in pairs if pair["problem_key"] in review.turns]
    for place, pair in enumerate(drawn):
        a, b = as_voted(pair, review.turns[pair["problem_key"]])
        alias = "" if pair["problem_a"] == pair["problem_b"] else f" ({pair['problem_b']} in B)"
        heading = [(f"{sign} problem {pair['problem_a']}{alias}", style), (f" · gold {a[0]['gold']} · ", "")]
        yield from [""] * bool(place) + paragraph([*heading, *votes(pair)], width)
        if asked := " ".join((a[0]["question"] or "").split()):
            room = min(width, READABLE) - len(_INDENT)
            first, *rest = layout.wrap(printable(asked[: 2 * room]), room - 2)
            yield _INDENT + paint(first + " …" * bool(rest), "dim")
        yield from grids(a, b, width)
    if others := [pair["problem_a"] for pair in pairs[len(drawn) :]]:
        listed = f"{sign} {len(others):,} {'more ' * bool(drawn)}(--limit draws them): {', '.join(others)}"
        yield from ("", *paragraph([(listed, style)], width))


def overview(review: Review, width: int, *, full: bool) -> Iterator[str]:
    assert review.row
    yield from sides(review.row, width)
    yield from _settings(review.settings if full else _abridged(review.settings), min(width, READABLE))
    yield from _result(review.row, min(width, READABLE))


def summary(review: Review, width: int, *, full: bool) -> Iterator[str]:
    yield from overview(review, width, full=full)
    yield from _changes(review, "fixed", width)
    yield from _changes(review, "broken", width)
    if turns := [turn for both in review.turns.values() for own in both for turn in own]:
        hint = f"{grid.legend(turns)}\n--problem ID prints a problem's two transcripts"
        yield from ("", *paragraph([(hint, "dim")], width))


def side_by_side(
    pair: Row | None, a: Sequence[Turn], b: Sequence[Turn], width: int, look: Look
) -> Iterator[str]:
    """One problem in both runs. `pair` has their votes, unless it is not scored."""
    yield from (*question(a[0], width, look), "")
    if pair:
        yield from paragraph([*votes(pair), (f" · {pair['change'] or 'no change'}", "bold")], width, _INDENT)
    if a[0]["kind"] != "essay":
        yield from grids(a, b, width)
    yield from transcripts(a, b, width, look)


def one_problem(review: Review, width: int, look: Look) -> Iterator[str]:
    ((key, (a, b)),) = review.turns.items()
    pair = next((pair for pair in review.problems if pair["problem_key"] == key), None)
    yield from (*sides({"run_a": a[0]["run"], "run_b": b[0]["run"]}, width), "")
    yield from side_by_side(pair, a, b, width, look)
