"""Labels from the user's own function."""

import math
from numbers import Real
from typing import Any

from mad_store.generators.fingerprints import fingerprint
from mad_store.generators.labelling.turns import Turn, Value
from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import Spec, resolve
from mad_store.schemas.limits import MAX_TEXT


class Scorer:
    """A function from a list of turns to a list of values. `type` is that of the label so far."""

    def __init__(self, spec: Spec, type: str | None) -> None:
        self._function, self._type = resolve(spec, {}, "labeller"), type
        self.source = f"function {self._function.label} {fingerprint(self._function.function)[:8]}"

    def __call__(self, turns: list[Turn]) -> list[Value]:
        try:
            given = self._function(list(turns))
            given = given.tolist() if hasattr(given, "tolist") else given
            if isinstance(given, str | Real | dict | None) or len(given := list(given)) != len(turns):
                raise TypeError(f"it must return a list with a value for each of the {len(turns)} turns")
            return [self._value(one.item() if hasattr(one, "item") else one) for one in given]
        except (Exception, SystemExit) as error:
            raise MadError(
                f"{self._function.name} failed on the list of turns that starts at {turns[0]}: "
                f"{self._function.failure(error)}. Any labels before it are stored."
            ) from error

    def _value(self, given: Any) -> Value:
        if given is None or given != given:
            return None
        value = float(given) if isinstance(given, Real) else given
        if isinstance(value, str) and len(value.encode()) <= MAX_TEXT:
            kind = "text"
        elif isinstance(value, float) and math.isfinite(value):
            kind = "number"
        else:
            raise TypeError(f"it gave {given!r:.40}, and a label is a finite number, a text or None")
        self._type = self._type or kind
        if kind != self._type:
            raise TypeError(
                f"it gave {given!r:.40}, and this label's other values are of the type {self._type}"
            )
        return value
