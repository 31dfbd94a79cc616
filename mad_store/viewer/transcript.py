"""The screen on which one problem is read, in one run or in two."""

from collections.abc import Callable, Iterator, Sequence

from textual.widget import Widget

from mad_store.display.marked import is_rule, paragraph
from mad_store.display.terminal import has_style
from mad_store.display.turns import Look
from mad_store.viewer.choices import Choices
from mad_store.viewer.lines import Lines, Pane
from mad_store.viewer.screen import View, key
from mad_store.viewer.source import Problems

ONE_SIDE = [
    key("a", "ask('rule_a')", "another rule for A alone"),
    key("A", "ask('round_a')", "another round for A alone"),
    key("b", "ask('rule_b')", "another rule for B alone"),
    key("B", "ask('round_b')", "another round for B alone"),
    key("V", "ask('parser_b')", "another parser for B alone"),
]
_ABOVE = 3
"""The lines kept in sight above a match."""


class Transcript(View[Problems]):
    DEFAULT_CSS = "Transcript #text { height: 1fr; }"
    BINDINGS = [  # noqa: RUF012
        key("right", "step(1)", "the next problem of the list", "→"),
        key("left", "step(-1)", "the one before", "←"),
        key("right_square_bracket", "jump('turns', 1)", "the next turn", "]"),
        key("left_square_bracket", "jump('turns', -1)", "the one before", "["),
        key("t", "toggle_choice('full')", "unfold reasoning, or fold it"),
        key("p", "toggle_choice('prompts')", "show the prompts, or hide them"),
        key("l", "toggle_choice('labels')", "show the labels, or hide them"),
        key("slash", "ask('search')", "mark a text", "/"),
        key("n", "jump('matches', 1)", "its next match"),
        key("N", "jump('matches', -1)", "the one before"),
        *ONE_SIDE,
    ]
    AUTO_FOCUS = "#text"

    def __init__(self, source: Problems, choices: Choices, names: Sequence[str], place: int) -> None:
        super().__init__(source, choices)
        self.names, self.place = names, place
        self.shown: tuple[int, str | None] | None = None
        """The problem and the search that are on the screen."""
        self.stops: dict[str, list[int]] = {"turns": [], "matches": []}

    def body(self) -> Iterator[Widget]:
        self.text = Lines(id="text")
        yield self.text

    def hints(self) -> str:
        return "← → problem  t reasoning  p prompts  l labels  / search  Esc back"

    def askable(self) -> tuple[str, ...]:
        return (*self.source.OPTIONS, "search")

    def command(self) -> str:
        # `show` would print nothing of a problem that does not hold the text.
        choices = self.choices if self.stops["matches"] else {**self.choices, "search": None}
        return self.source.command(choices, self.names[self.place])

    def draw(self, source: Problems, choices: Choices) -> Callable[[], None]:
        place, search = self.place, choices.get("search")
        look = Look(bool(choices.get("full")), bool(choices.get("labels")), search, unfold="t")
        lines = list(source.transcript(self.names, place, self.room, look, bool(choices.get("prompts"))))
        stops = {
            "turns": [number for number, line in enumerate(lines) if is_rule(line)],
            "matches": [max(n - _ABOVE, 0) for n, line in enumerate(lines) if has_style(line, "found")],
        }
        where = [(f"{place + 1:,} of {len(self.names):,}  ", "bold"), (" → ".join(source.runs), "heading")]
        made = [name for name in self.askable() if name not in ("only", "where")]
        heading = [*paragraph(where, self.room), *self.in_force(choices, dict.fromkeys(made))]

        def present() -> None:
            top = self._kept_place(stops["turns"])
            if self.shown != (place, search):
                top = next(iter(stops["matches"]), top if self.shown and self.shown[0] == place else 0)
                if search and not stops["matches"]:
                    self.say(f'This problem does not hold "{search}".')
            self.shown, self.stops = (place, search), stops
            self.query_one("#heading", Pane).show(heading)
            self.text.show(lines)
            self.text.go(top)

        return present

    def _kept_place(self, turns: Sequence[int]) -> int:
        """Where the turn in sight has gone, once text above it is unfolded or wrapped anew."""
        top = round(self.text.scroll_y)
        passed = [line for line in self.stops["turns"] if line <= top][: len(turns)]
        if not passed or len(turns) < len(self.stops["turns"]):
            return top
        after = turns[len(passed)] if turns[len(passed) :] else float("inf")
        line = turns[len(passed) - 1] + top - passed[-1]
        return line if line < after else turns[len(passed) - 1]

    def action_step(self, problems: int) -> None:
        if 0 <= self.place + problems < len(self.names):
            self.place += problems
            self.redraw()

    def action_jump(self, to: str, way: int) -> None:
        ahead = [line for line in self.stops[to][::way] if (line - self.text.scroll_y) * way > 0]
        if ahead:
            self.text.go(ahead[0])

    def action_back(self) -> None:
        self.dismiss(self.names[self.place])
