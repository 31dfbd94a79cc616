"""What a screen shows. A source stands for one set of choices and keeps what it fetches, so it is only ever
used on the app's query thread."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from mad_store.db.handle import fetch_all
from mad_store.display import commands
from mad_store.display.grid import Turn
from mad_store.display.turns import Look
from mad_store.log.manifest import locate
from mad_store.viewer.choices import Choices, picked
from mad_store.viewer.columns import Column

if TYPE_CHECKING:
    from mad_store.store import Store

_PAGE = 16
"""The problems whose turns are fetched together."""


class Listing(NamedTuple):
    names: Sequence[str]
    """What each row stands for: a run, or a problem."""
    columns: Sequence[Column]


class Source:
    OPTIONS: ClassVar[tuple[str, ...]]
    """The choices that change what is fetched."""

    def __init__(self, store: Store, runs: Sequence[str] | None, choices: Choices) -> None:
        self.store, self.runs, self.options = store, runs, picked(choices, *self.OPTIONS)
        self.notes: dict[str, None] = {}

    def under(self, choices: Choices, *, fresh: bool = False) -> Self:
        same = not fresh and picked(choices, *self.OPTIONS) == self.options
        return self if same else type(self)(self.store, self.runs, choices)

    def progress(self) -> object:
        """A value that changes when a run is added or written to."""
        runs = self.store.runs(self.runs)
        return fetch_all(runs.aggregate(runs=runs.count(), turns=runs.turns.sum(), live=runs.live.sum()))

    def heading(self, width: int) -> Iterable[str]:
        raise NotImplementedError

    def listing(self) -> Listing:
        raise NotImplementedError

    def preview(self, names: Sequence[str], place: int, width: int) -> Iterable[str]:
        """More of the row at `place` than its line can hold."""
        raise NotImplementedError

    def command(self, choices: Choices, problem: str | None = None) -> str:
        """The command that prints the list, or one problem's transcript."""
        raise NotImplementedError

    def _command(self, name: str, arguments: Sequence[str], **options: Any) -> str:
        elsewhere = self.store.path != locate(None).absolute()
        return commands.command(name, arguments, options | {"store": self.store.path if elsewhere else None})


class Problems(Source):
    """A source whose rows are problems, which can be read."""

    runs: Sequence[str]

    def __init__(self, store: Store, runs: Sequence[str], choices: Choices) -> None:
        super().__init__(store, runs, choices)
        self._pages: dict[int, tuple[bool, dict[str, list[Turn]]]] = {}

    def transcript(
        self, names: Sequence[str], place: int, width: int, look: Look, prompts: bool
    ) -> Iterable[str]:
        raise NotImplementedError

    def _turns(
        self, side: int, problems: Sequence[str], place: int, prompts: bool = False, **options: Any
    ) -> list[Turn]:
        """A problem's turns in one of the runs. Its neighbours' come with them, and no others are kept."""
        had_prompts, page = self._pages.get(side, (False, {}))
        if problems[place] not in page or prompts != had_prompts:
            start = place - place % _PAGE
            page = {problem: [] for problem in problems[start : start + _PAGE]}
            for turn in fetch_all(self.store.show(self.runs[side], list(page), prompts=prompts, **options)):
                page[turn["problem"]].append(turn)
            self._pages[side] = prompts, page
        return page[problems[place]]
