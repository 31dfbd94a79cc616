"""`mad view`: a full-screen app over the public results of a `Store`.

A `source` fetches results and draws them with `display`: `many_runs`, `one_run` or `two_runs`. A `screen`,
one of `lists` or the `transcript`, shows it in the widgets of `lines`, and has keys that change `choices`.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from mad_store.schemas.errors import MadError

if TYPE_CHECKING:
    from mad_store.db.handle import Selectors
    from mad_store.store import Store
    from mad_store.viewer.app import Viewer


def viewer(store: Store, runs: Selectors = None, *, follow: bool = False, **options: Any) -> Viewer:
    """The app, not yet running."""
    store.runs(runs)  # A missing store or a wrong name is told before the screen is taken.

    from mad_store.viewer.app import Viewer
    from mad_store.viewer.lists import RunList
    from mad_store.viewer.many_runs import ManyRuns

    choices = options | {"runs": [runs] if isinstance(runs, str) else runs}
    return Viewer(RunList(ManyRuns(store, None, choices), choices), follow=follow)


def view(store: Store, runs: Selectors, **options: Any) -> None:
    if not all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):  # It draws on stderr.
        raise MadError(
            "`mad view` needs a terminal, with nothing redirected; over SSH, give `ssh -t`. "
            "`mad runs`, `mad show` and `mad diff` print the same to a pipe."
        )
    app = viewer(store, runs, **options)
    app.run()
    for command in dict.fromkeys(app.commands):
        print(command)
    if app.return_code:
        sys.exit(app.return_code)
