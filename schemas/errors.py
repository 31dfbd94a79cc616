"""The errors that users see. Each message names the place, the cause and the way out."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class MadError(Exception):
    """Bad input, or a request that cannot be met. The command exits with 2."""


class DamageError(MadError):
    """Bytes of the store are missing or changed. `mad verify` lists all such faults."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the place before the message of any MadError."""
    try:
        yield
    except MadError as error:
        raise MadError(f"{place}: {error}") from None


def listed(texts: Iterable[str], most: int = 3) -> str:
    """List the first few distinct texts of many."""
    distinct = list(dict.fromkeys(texts))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most:,} more" if distinct[most:] else "")


def some(words: Iterable[str], most: int = 5) -> str:
    """List the first few in sorted order."""
    return listed(sorted(words), most)


def near(word: str, known: Iterable[str], most: int = 5) -> str:
    """List the known words closest to a mistyped one, or the first few if none is close."""
    words = sorted(set(known))
    return ", ".join(difflib.get_close_matches(word, words, n=most, cutoff=0.5)) or some(words, most)
