"""What a protocol of your own needs, and ours to build on. docs/protocols.md is the guide."""

from mad_store.generators.protocols.definition import judge, protocol
from mad_store.generators.protocols.methods import PROTOCOLS, debate, sample, sequential, solo
from mad_store.generators.protocols.table import Request, Table, Turn, Turns

__all__ = [
    "PROTOCOLS",
    "Request",
    "Table",
    "Turn",
    "Turns",
    "debate",
    "judge",
    "protocol",
    "sample",
    "sequential",
    "solo",
]
