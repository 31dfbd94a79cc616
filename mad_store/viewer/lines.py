"""Widgets for lines that `display` has painted. Only those in sight are drawn, however many there are."""

from collections.abc import Mapping, Sequence

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip


class Lines(ScrollView, can_focus=True):
    DEFAULT_CSS = "Lines { overflow-x: hidden; scrollbar-size: 0 1; scrollbar-gutter: stable; }"
    BINDINGS = [  # noqa: RUF012
        Binding("down,j", "move(1)"),
        Binding("up,k", "move(-1)"),
        Binding("pagedown", "turn(1)"),
        Binding("pageup", "turn(-1)"),
        Binding("end,G", "move(1_000_000_000)"),
        Binding("home,g", "move(-1_000_000_000)"),
    ]

    lines: Sequence[str] = ()

    def show(self, lines: Sequence[str]) -> None:
        self.lines = lines
        self.virtual_size = Size(self.size.width, len(lines))
        self.refresh(layout=True)

    def text(self, number: int) -> Text:
        return Text.from_ansi(self.lines[number], no_wrap=True, end="")

    def render_line(self, y: int) -> Strip:
        number, width = self.scroll_offset.y + y, self.size.width
        if number >= len(self.lines):
            return Strip.blank(width, self.rich_style)
        segments = self.text(number).render(self.app.console)
        return Strip(segments).apply_style(self.rich_style).crop_extend(0, width, self.rich_style)

    def go(self, number: int) -> None:
        """Scroll to a line, once the lines just given are laid out."""
        self.call_after_refresh(self.scroll_to, y=number, animate=False, force=True)

    def action_move(self, lines: int) -> None:
        self.scroll_to(y=self.scroll_y + lines, animate=False)

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))


class Pane(Lines, can_focus=False):
    """As high as its lines, up to a limit."""

    DEFAULT_CSS = "Pane { height: auto; max-height: 50%; }"


class Picker(Lines):
    """Lines of which one is current. `>` marks it where reverse video would not show."""

    MARGIN = 3

    cursor = 0
    marks: Mapping[int, str] = {}
    """A letter for some lines."""

    class Moved(Message):
        pass

    def text(self, number: int) -> Text:
        margin = (">" if number == self.cursor else " ") + self.marks.get(number, " ") + " "
        text = Text.assemble((margin, "bold"), super().text(number), end="")
        if number == self.cursor:
            text = Text(text.plain, end="")
            text.truncate(self.size.width, pad=True)
            text.stylize("reverse")
        return text

    def place(self, cursor: int) -> None:
        self.cursor = max(min(cursor, len(self.lines) - 1), 0)
        self.call_after_refresh(self.reveal)
        self.refresh()

    def reveal(self) -> None:
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, force=True, immediate=True)

    def on_resize(self) -> None:
        self.reveal()

    def action_move(self, lines: int) -> None:
        self.place(self.cursor + lines)
        self.post_message(self.Moved())

    async def on_click(self, event: events.Click) -> None:
        self.action_move(self.scroll_offset.y + event.y - self.cursor)
        if event.chain > 1:
            await self.run_action("screen.open")
