"""Record multi-agent debates once; re-vote, fork and test them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mad_store.schemas.errors import DamageError, MadError

if TYPE_CHECKING:
    from mad_store.analysis.measures.metrics import metric
    from mad_store.analysis.voting.rules import Count
    from mad_store.store import Store

__version__ = "0.3.0"
__all__ = ["Count", "DamageError", "MadError", "Store", "__version__", "metric"]
_HOMES = {"Store": "store", "Count": "analysis.voting.rules", "metric": "analysis.measures.metrics"}


def __getattr__(name: str) -> Any:
    # These load on first use, so that `mad --help` does not pay for them.
    if name in _HOMES:
        return getattr(import_module(f"mad_store.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
