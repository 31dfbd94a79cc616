"""In a notebook, a store's tables show their rows. Ibis would show the expression that computes them."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ibis import Table

ROWS = 30
_CHARACTERS = 80


def register() -> None:
    """Teach IPython, if it is running. Ibis's options, and tables of other connections, are left alone."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        shell.display_formatter.mimebundle_formatter.for_type_by_name(
            "ibis.expr.types.relations", "Table", bundle
        )


def _of_a_store(table: Table) -> bool:
    from ibis.common.exceptions import IbisError

    from mad_store.db.backend import Backend

    try:
        return isinstance(table.get_backend(), Backend)
    except IbisError:  # It has no backend, or several.
        return False


def bundle(table: Table) -> dict[str, str] | None:
    if not _of_a_store(table):
        return table._repr_mimebundle_(include=None, exclude=None)
    import pandas as pd

    from mad_store.db.handle import fetch
    from mad_store.schemas.spelling import NULL, printable

    def cell(value: Any) -> str:
        text = NULL if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
        return printable(text if len(text) <= _CHARACTERS else text[: _CHARACTERS - 1] + "…")

    rows = [[cell(value) for value in row.values()] for row in fetch(table.limit(ROWS + 1))]
    frame = pd.DataFrame(rows[:ROWS], columns=list(map(printable, table.columns)))
    more = f"The first {ROWS} rows; .to_pandas() has them all." * (len(rows) > ROWS)
    # The classes keep MathJax from typesetting what stands between two dollar signs.
    html = frame.to_html(index=False, classes=["tex2jax_ignore", "mathjax_ignore"])
    return {
        "text/plain": f"{frame.to_string(index=False) if rows else 'No rows.'}\n{more}".rstrip(),
        "text/html": f"{html}<p>{more}</p>",
    }
