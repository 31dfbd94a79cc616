"""The work behind the methods of Store: whatever joins generators and analysis to the log.

A module loads when it is first named, as in `ops.forking.fork`, so a command imports only what it needs.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
