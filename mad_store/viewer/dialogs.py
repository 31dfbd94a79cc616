"""What opens over a screen: a question, or a text to read."""

from collections.abc import Callable, Iterable

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from mad_store.schemas.spelling import printable
from mad_store.viewer.choices import Question
from mad_store.viewer.lines import Lines


class Prompt(ModalScreen[str]):
    """Asks for one line. Escape leaves the choice as it was."""

    DEFAULT_CSS = """
    Prompt { align: left bottom; background: transparent; }
    Prompt Vertical { height: auto; background: $background; border-top: solid $foreground; }
    """
    BINDINGS = [  # noqa: RUF012
        Binding("escape", "dismiss"),
        Binding("down,tab", "offer(1)", priority=True),
        Binding("up", "offer(-1)"),
    ]

    def __init__(self, title: str, question: Question, text: str) -> None:
        super().__init__()
        self.heading, self.question, self.text = title, question, text

    def compose(self) -> ComposeResult:
        keys = "↑↓ choose  " * bool(self.question.examples) + "Enter applies  Esc cancels"
        with Vertical():
            yield Static(Text.assemble((f"{self.heading}: ", "bold"), self.question.hint))
            yield Input(printable(self.text), compact=True)
            yield Static(Text(keys, "dim"))

    def action_offer(self, step: int) -> None:
        field, offers = self.query_one(Input), ["", *self.question.examples]
        if self.question.examples:
            place = offers.index(field.value) if field.value in offers else 0
            field.value = offers[(place + step) % len(offers)]
            field.select_all()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class Sheet(ModalScreen[None]):
    """Lines to read, drawn for the width."""

    DEFAULT_CSS = "Sheet { background: $background; }"
    BINDINGS = [Binding("escape,enter,backspace,question_mark", "dismiss"), Binding("q", "app.quit")]  # noqa: RUF012

    def __init__(self, draw: Callable[[int], Iterable[str]]) -> None:
        super().__init__()
        self.draw = draw

    def compose(self) -> ComposeResult:
        yield Lines()
        yield Static(Text("Esc closes", "dim"))

    def on_resize(self) -> None:
        self.query_one(Lines).show(list(self.draw(self.size.width - 1)))
