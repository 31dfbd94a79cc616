"""The app, and the one thread on which it queries its store."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from textual.app import App
from textual.screen import Screen

from mad_store.display import terminal
from mad_store.display.notes import collected

T = TypeVar("T")


class Viewer(App[None]):
    ENABLE_COMMAND_PALETTE = False
    TITLE = "mad view"

    def __init__(self, first: Screen, *, follow: bool = False) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"  # The terminal's own colours, as in every other command.
        self.first, self.following = first, follow
        self.commands: list[str] = []
        """Those that the reader asked for."""
        self._thread = ThreadPoolExecutor(1, initializer=terminal.always_paint)

    def on_mount(self) -> None:
        self.push_screen(self.first)

    def on_unmount(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def ask(self, work: Callable[[], T], notes: dict[str, None]) -> T:
        """Do slow work while the keys still answer. What it logs is added to `notes`."""

        def noted() -> T:
            with collected(notes, logging.INFO, alone=True):
                return work()

        return await asyncio.wrap_future(self._thread.submit(noted))
