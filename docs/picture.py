"""Draw the README's pictures from the example study: `make docs`."""

import asyncio
import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from mad_store import Store
from mad_store.viewer import viewer

DEBATE = "smol-debate-medium-360M-3x3"


def diff(store: Store) -> str:
    screen = subprocess.check_output(
        [sys.executable, "-m", "mad_store", "diff", f"{DEBATE}-spread-control", DEBATE, "--limit", "1"],
        env=os.environ | {"MAD_STORE": str(store.path), "FORCE_COLOR": "1", "COLUMNS": "80"},
        text=True,
    )
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(Text.from_ansi(screen.rstrip()))
    return console.export_svg(title="mad diff", unique_id="diff")


async def view(store: Store) -> str:
    async with viewer(store, DEBATE).run_test(size=(80, 22)) as pilot:
        for keys in ((), ("enter",), ("down",) * 4):
            await pilot.press(*keys)
            while await pilot.pause(0.3) or pilot.app.workers:
                pass
        return re.sub(r"terminal-\d+", "view", pilot.app.export_screenshot())


with tempfile.TemporaryDirectory() as folder:
    store = Store(folder)
    store.example()
    for name, svg in (("diff", diff(store)), ("view", asyncio.run(view(store)))):
        fontless = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
        Path(__file__).with_name(f"{name}.svg").write_text(fontless)
