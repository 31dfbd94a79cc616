"""From what a user writes to a protocol with its options, and from a stored run back to one."""

import inspect
import typing
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from mad_store.generators.protocols.definition import BYTES, OPTION, SOURCE, Protocol, file_hash
from mad_store.generators.protocols.methods import PROTOCOLS
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import JUDGE, RunStarted
from mad_store.schemas.functions import Spec, resolve

SAMPLE, SOLO = (Protocol(name, PROTOCOLS[name]) for name in ("sample", "solo"))


def protocol_named(spec: Spec) -> Protocol:
    """`name`, `name(option=value)`, `file.py:name`, or the function."""
    given = {}
    if isinstance(spec, partial) and not spec.args:
        given, spec = spec.keywords, spec.func
    found = resolve(spec, PROTOCOLS, "protocol")
    if not inspect.isfunction(found.function):
        raise MadError(f"The protocol {found.name} is no function. Write one that takes a table and yields.")
    protocol = Protocol(found.name, found.function, built_in=found.built_in)
    if not found.built_in:
        file = Path(protocol.file)  # A notebook's cell has a file whose name changes.
        protocol = replace(protocol, name=f"{file.name if file.is_file() else 'python'}:{found.name}")
    by_place = dict(zip(_parameters(protocol), found.arguments, strict=False))
    return with_options(protocol, {**by_place, **given, **found.options})


def takes(protocol: Protocol, option: str) -> bool:
    return option in _parameters(protocol)


def with_options(protocol: Protocol, options: Mapping[str, Any], *, judged: bool = False) -> Protocol:
    """An option at its default is left out, so that stating it changes no name and no seed."""
    parameters, chosen = _parameters(protocol), dict(protocol.options)
    types = typing.get_type_hints(protocol.function, include_extras=True) if protocol.built_in else {}
    for key, value in options.items():
        if key not in parameters or key == JUDGE:
            own = ", ".join(name for name in parameters if name != JUDGE) or "none"
            raise MadError(
                f'The protocol {protocol.name} cannot take the option "{key}". Its options: {own}.'
            )
        try:
            value = msgspec.convert(value, types.get(key, Any))
            msgspec.json.encode(value)
        except (msgspec.ValidationError, TypeError):
            raise MadError(
                f"The option {key} of {protocol.name} cannot be {value!r}. Give {_allowed(types.get(key))}."
            ) from None
        if chosen.pop(key, value) != value:
            raise MadError(f"The option {key} of {protocol.name} is given twice, with two values. Keep one.")
        if value != parameters[key].default:
            chosen[key] = value
    return replace(protocol, options=chosen, judged=protocol.judged or judged)


def stored_protocol(run: RunStarted, spec: Spec | None = None) -> Protocol:
    """A stored run's protocol with its options. A user's own is run from its file, unless `spec` gives it.

    A store may come from someone else, so that file must be, byte for byte, the one that made the run.
    """
    if spec is None and run.protocol not in PROTOCOLS:
        spec = run.settings.get(SOURCE)
        file = (spec or "").rpartition(":")[0]
        if not (here := Path(file).is_file()) or file_hash(file) != run.settings.get(BYTES):
            fault = "was edited since. To run it all the same, give" if here else "is not here. Give"
            raise MadError(f'The protocol of run "{run.run}", {spec or run.protocol}, {fault} --protocol.')
    options = {
        key.removeprefix(OPTION): msgspec.json.decode(text)
        for key, text in run.settings.items()
        if key.startswith(OPTION)
    }
    judged = options.pop(JUDGE, False)
    return with_options(protocol_named(spec or run.protocol), options, judged=judged)


def _parameters(protocol: Protocol) -> dict[str, inspect.Parameter]:
    return dict(list(inspect.signature(protocol.function).parameters.items())[1:])


def _allowed(hint: Any) -> str:
    if hint is None or hint is bool:
        return "true or false" if hint else "text, a number, or a list of those, which a run can record"
    words = [
        word
        for part in (hint, *typing.get_args(hint))
        if typing.get_origin(part) is typing.Literal
        for word in typing.get_args(part)
    ]
    return f"one of: {', '.join(words)}" if words else "a whole number from 1"
