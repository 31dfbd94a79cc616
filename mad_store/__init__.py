"""Record multi-agent debates once; re-vote, fork and test them."""

from typing import TYPE_CHECKING, Any

from mad_store.schemas.errors import DamageError, MadError

if TYPE_CHECKING:
    from mad_store.analysis.measures.metrics import metric
    from mad_store.analysis.voting.rules import Count
    from mad_store.store import Store

__version__ = "0.3.0"
__all__ = ["Count", "DamageError", "MadError", "Store", "__version__", "metric"]


def __getattr__(name: str) -> Any:
    # Store loads on first use, so that `mad --help` does not pay for it.
    if name == "Store":
        from mad_store.store import Store

        return Store
    if name == "Count":
        from mad_store.analysis.voting.rules import Count

        return Count
    if name == "metric":
        from mad_store.analysis.measures.metrics import metric

        return metric
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
