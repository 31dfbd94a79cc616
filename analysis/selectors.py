"""RUNS: names, globs, and `key=value[,key=value]` over tags and the columns of `runs`."""

import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence

from mad_store.schemas.errors import MadError, near

Values = Callable[[str], Mapping[str, str]]
"""A tag's or column's name -> its value, as text, in each run that has one."""


def _having(key: str, wanted: str, names: Sequence[str], values: Values) -> set[str]:
    """`wanted` is a value, a glob, nothing for no value, or several of these between bars."""
    found = dict.fromkeys(names, "") | dict(values(key))
    distinct, matched = set(found.values()), set()
    for one in [wanted] if wanted in distinct else wanted.split("|"):
        if not (own := {one, f"{one}.0"} & distinct or set(fnmatch.filter(distinct - {""}, one))):
            if distinct <= {""}:
                raise MadError(f'No run has a value for "{key}".')
            raise MadError(
                f'No run has {key}={one}. The values of "{key}" include: {near(one, distinct - {""})}.'
            )
        matched |= own
    return {run for run, value in found.items() if value in matched}


def select(selectors: Sequence[str], names: Sequence[str], values: Values) -> list[str]:
    """The runs that any selector matches. A selector that matches none is an error."""
    known, chosen = set(names), set()
    for selector in selectors:
        matched = {selector} & known or set(fnmatch.filter(names, selector))
        if not matched and "=" in selector:
            # A comma ends a value only where another key follows.
            terms = [term.partition("=") for term in re.split(r",(?=[^,=]+=)", selector)]
            matched = known.intersection(
                *(_having(key.strip(), value.strip(), names, values) for key, _, value in terms)
            )
        if not matched:
            hint = f"Near names: {near(selector, names)}." if names else "The store has no runs."
            raise MadError(f'No run matches "{selector}". {hint} `mad runs` lists them all.')
        chosen |= matched
    return sorted(chosen)
