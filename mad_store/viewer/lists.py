"""The screens that list: runs, and problems."""

from collections.abc import Callable, Iterator, Sequence

from textual import work
from textual.widget import Widget

from mad_store.display.marked import paragraph
from mad_store.viewer.choices import Choices, picked
from mad_store.viewer.columns import fitted
from mad_store.viewer.dialogs import Sheet
from mad_store.viewer.lines import Pane, Picker
from mad_store.viewer.many_runs import VOTE, ManyRuns
from mad_store.viewer.one_run import OneRun
from mad_store.viewer.screen import S, View, key
from mad_store.viewer.source import Problems
from mad_store.viewer.transcript import ONE_SIDE, Transcript
from mad_store.viewer.two_runs import TwoRuns


class List(View[S]):
    """A row to pick, and more of it below."""

    DEFAULT_CSS = "List Picker { height: 1fr; }"
    BINDINGS = [key("w", "ask('where')", "keep the problems for which some SQL holds")]  # noqa: RUF012
    AUTO_FOCUS = "Picker"

    names: Sequence[str] = ()

    def body(self) -> Iterator[Widget]:
        self.picker = Picker()
        yield self.picker
        yield Pane(id="preview")

    @property
    def current(self) -> str | None:
        return self.names[self.picker.cursor] if self.names else None

    def draw(self, source: S, choices: Choices) -> Callable[[], None]:
        names, columns = source.listing()
        titles, rows = fitted(columns, self.room - Picker.MARGIN)
        heading = [*source.heading(self.room), *self.in_force(choices, source.OPTIONS)]
        heading += (
            [" " * Picker.MARGIN + titles] if names else paragraph([("Nothing to list.", "")], self.room)
        )

        def present() -> None:
            was, self.names = self.current, names
            self.query_one("#heading", Pane).show(heading)
            self.picker.show(rows)
            if was not in names:  # Else its preview would stand under another row until that one's came.
                self.query_one("#preview", Pane).show(())
            self.return_to(was)

        return present

    def return_to(self, name: str | None) -> None:
        self.picker.place(self.names.index(name) if name in self.names else 0)
        self.on_picker_moved()

    @work(exclusive=True, group="preview")
    async def on_picker_moved(self) -> None:
        source, names, place = self.source, self.names, self.picker.cursor
        lines = await self.attempt(lambda: list(source.preview(names, place, self.room))) if names else None
        self.query_one("#preview", Pane).show(lines or ())


class RunList(List[ManyRuns]):
    BINDINGS = [  # noqa: RUF012
        key("enter", "open", "list this run's problems", "Enter"),
        key("space", "mark", "mark this run as A, then another as B", "Space"),
        key("d", "diff", "diff A with B, or A with this run"),
        key("slash", "ask('runs')", "select runs", "/"),
    ]

    marked: Sequence[str] = ()

    def hints(self) -> str:
        return "Enter open  Space mark  d diff  / select  r rule  R round  q quit"

    def draw(self, source: ManyRuns, choices: Choices) -> Callable[[], None]:
        listed = super().draw(source, choices)

        def present() -> None:
            listed()
            self._show_marks()
            if not source.voting:
                source.voting = True
                self.call_after_refresh(self.redraw)

        return present

    def _show_marks(self) -> None:
        sides = zip(self.marked, "AB", strict=False)
        self.picker.marks = {self.names.index(run): side for run, side in sides if run in self.names}
        self.picker.refresh()

    def _open(self, kind: type[Problems], runs: Sequence[str]) -> None:
        choices = picked(self.wanted, *VOTE)
        self.app.push_screen(ProblemList(kind(self.source.store, runs, choices), choices))

    def action_open(self) -> None:
        if self.current is not None:
            self._open(OneRun, [self.current])

    def action_mark(self) -> None:
        if self.current in self.marked:
            self.marked = [run for run in self.marked if run != self.current]
        elif self.current is not None:
            self.marked = [*self.marked[:1], self.current]
        self._show_marks()

    def action_diff(self) -> None:
        if self.marked:
            self._open(TwoRuns, [*self.marked, self.current or self.marked[0]][:2])
        else:
            self.say("Mark the baseline with Space first. Then press d on the run to compare with it.")

    def action_back(self) -> None:
        """There is nothing behind the first screen, and Escape is too easily pressed to quit."""


class ProblemList(List[Problems]):
    BINDINGS = [  # noqa: RUF012
        key("enter", "open", "read this problem", "Enter"),
        key("o", "ask('only')", "keep the problems with one outcome"),
        key("slash", "ask('search')", "keep the problems that hold a text", "/"),
        key("s", "overview", "see the settings that differ, and the budgets"),
        *ONE_SIDE,
    ]

    def hints(self) -> str:
        own = "s settings  A round of A" if isinstance(self.source, TwoRuns) else "o only  / search  w where"
        return f"Enter read  {own}  r rule  R round  Esc back"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "overview":
            return isinstance(self.source, TwoRuns)
        return super().check_action(action, parameters)

    def action_open(self) -> None:
        if self.names:
            reading = Transcript(self.source, self.choices, self.names, self.picker.cursor)
            self.app.push_screen(reading, self.return_to)

    @work(group="overview")
    async def action_overview(self) -> None:
        source = self.source
        assert isinstance(source, TwoRuns)
        if lines := await self.attempt(lambda: list(source.overview(self.room))):
            self.app.push_screen(Sheet(lambda _: lines))
