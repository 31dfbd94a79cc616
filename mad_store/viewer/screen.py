"""What every screen has: a source, the choices that it is drawn under, and the keys that change them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar, cast

from rich.text import Text
from textual import actions, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Static

from mad_store.display import grid
from mad_store.display.commands import flags
from mad_store.display.marked import paragraph
from mad_store.display.notes import explained
from mad_store.schemas.errors import MadError
from mad_store.schemas.spelling import printable
from mad_store.viewer import choices as choosing
from mad_store.viewer.app import Viewer
from mad_store.viewer.choices import Choices
from mad_store.viewer.dialogs import Prompt, Sheet
from mad_store.viewer.lines import Pane
from mad_store.viewer.source import Source

S = TypeVar("S", bound=Source)
T = TypeVar("T")

FOLLOW_SECONDS = 2.0
_MOVING = "↑ ↓ j k, PgUp PgDn, Home End g G"
_MARKS = (grid.LEGEND, grid.LOSS_LEGEND + "  • no gold  [✓] a judge", grid.STEP_LEGEND, grid.FORK_LEGEND)


def key(keys: str, action: str, description: str, shown: str | None = None) -> Binding:
    return Binding(keys, action, description, key_display=shown or keys.replace(",", " "))


class View(Screen[Any], Generic[S]):
    DEFAULT_CSS = """
    View #notes { height: auto; max-height: 3; color: ansi_yellow; }
    View #keys { height: 1; text-style: dim; text-wrap: nowrap; text-overflow: ellipsis; }
    """
    BINDINGS = [  # noqa: RUF012
        key("r", "ask('rule')", "vote by another rule"),
        key("R", "ask('round')", "vote on another round"),
        key("P", "ask('parser')", "use another parser's reading"),
        key("f", "follow", "follow what is being written, or stop"),
        key("c", "command", "give the command that prints this screen"),
        key("question_mark", "help", "list the keys", "?"),
        key("escape,backspace", "back", "go back", "Esc"),
        key("q,ctrl+c", "app.quit", "quit", "q"),
    ]

    def __init__(self, source: S, choices: Choices) -> None:
        super().__init__()
        self.source, self.choices = source, choices
        self.wanted = choices
        """The choices being fetched. They stand only if that succeeds."""
        self._progress: object = None
        self._drawn = self._stale = False

    @property
    def viewer(self) -> Viewer:
        return cast(Viewer, self.app)

    @property
    def room(self) -> int:
        """The width beside the scroll bar."""
        return max(self.app.size.width - 1, 20)

    def body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def hints(self) -> str:
        """The keys most worth a place on the last line."""
        raise NotImplementedError

    def draw(self, source: S, choices: Choices) -> Callable[[], None]:
        """Fetch and draw, on the query thread. The result puts the drawing on the screen."""
        raise NotImplementedError

    def command(self) -> str:
        return self.source.command(self.choices)

    def compose(self) -> ComposeResult:
        yield Pane(id="heading")
        yield from self.body()
        yield Static(id="notes")
        yield Static(id="keys")

    def on_mount(self) -> None:
        self.set_interval(FOLLOW_SECONDS, self._poll)

    def on_resize(self) -> None:
        self.redraw()

    def on_screen_resume(self) -> None:
        self._hint()

    def in_force(self, choices: Choices, names: Iterable[str]) -> list[str]:
        """A line that names the choices made, if there are any."""
        made = choosing.picked(choices, *names)
        words = [choosing.typed("runs", made.pop("runs"))] if "runs" in made else []
        return paragraph([(" ".join([*words, *flags(made)]), "yellow")], self.room) if words or made else []

    def say(self, *notes: str) -> None:
        widget = self.query_one("#notes", Static)
        widget.update(Text(printable("\n".join(notes))))
        widget.display = bool(notes)

    def _hint(self, state: str = "") -> None:
        words = (state, "following" * self.viewer.following, f"? keys  {self.hints()}")
        self.query_one("#keys", Static).update(Text(" · ".join(filter(None, words))))

    async def attempt(self, job: Callable[[], T], source: S | None = None) -> T | None:
        """A job's result, or None if it was refused, in which case the screen says why."""
        try:
            return await self.viewer.ask(job, (source or self.source).notes)
        except (MadError, OSError) as error:
            self.say(explained(error))
            return None

    @work(exclusive=True)
    async def redraw(self) -> None:
        choices = self.wanted
        source = self.source.under(choices, fresh=self._stale)
        self._hint("working…" * (source is not self.source or not self._drawn))
        present = await self.attempt(lambda: self.draw(source, choices), source)
        self._hint()
        if present:
            self.source, self.choices, self._drawn, self._stale = source, choices, True, False
            self.say(*list(source.notes))
            present()
        elif self._drawn:
            self.wanted = self.choices

    def choose(self, name: str, value: Any) -> None:
        self.wanted = {**self.wanted, name: value}
        self.redraw()

    def _poll(self) -> None:
        if self.viewer.following and self.is_current:
            self._catch_up()

    @work(exclusive=True, group="follow")
    async def _catch_up(self) -> None:
        progress = await self.attempt(self.source.progress)
        if progress is not None and progress != self._progress:
            # A key may cancel this drawing, and the next must then fetch in its stead.
            self._progress, self._stale = progress, True
            self.redraw()

    def action_ask(self, name: str) -> None:
        def answered(text: str | None) -> None:
            try:
                if text is not None:
                    self.choose(name, choosing.read(name, text))
            except MadError as error:
                self.say(explained(error))

        option, _, side = name.partition("_")
        title, current = (
            option + f" for {side.upper()}" * bool(side),
            choosing.typed(name, self.wanted.get(name)),
        )
        self.app.push_screen(Prompt(title, choosing.QUESTIONS[option], current), answered)

    def action_toggle_choice(self, name: str) -> None:
        self.choose(name, not self.wanted.get(name))

    def action_follow(self) -> None:
        self.viewer.following = not self.viewer.following
        self._hint()
        self._poll()

    def action_command(self) -> None:
        command = self.command()
        self.viewer.commands.append(command)
        self.app.copy_to_clipboard(command)
        where = "It is on the clipboard if your terminal allows that, and is printed when you quit."
        notes = "".join(f"\n\n{note}" for note in list(self.source.notes))
        self.app.push_screen(Sheet(lambda width: paragraph([(f"{command}\n\n{where}{notes}", "")], width)))

    def action_help(self) -> None:
        bindings = [
            (binding.key_display or "", binding.description)
            for kind in type(self).__mro__
            if issubclass(kind, View)
            for binding in vars(kind).get("BINDINGS", ())
            if self.check_action(*actions.parse(binding.action)[1:])
        ]

        def lines(width: int) -> Iterator[str]:
            for keys, description in bindings:
                yield from paragraph([(f"{keys:<7}", "bold"), (description, "")], width)
            yield from paragraph([(f"\n{_MOVING} move.\n\n" + "\n".join(_MARKS), "")], width)

        self.app.push_screen(Sheet(lines))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """A key for a choice that the source has no use for does nothing, and is not listed."""
        return action != "ask" or parameters[0] in self.askable()

    def askable(self) -> tuple[str, ...]:
        return self.source.OPTIONS

    def action_back(self) -> None:
        self.dismiss()
