"""From who should fill a seat to the seat as it is recorded, with its model's window and revision."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from mad_store.generators import engines
from mad_store.generators.design.designs import Member
from mad_store.generators.engines import options
from mad_store.generators.engines.base import ModelInfo, ModelSpec
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Seat

logger = logging.getLogger(__name__)

CAP_WITHOUT_WINDOW = 2048

Seated = tuple[Seat, str]
"""A seat, and its model's key."""


def default_cap(window: int | None) -> int:
    """A sixteenth of the window, so that 15 turns fit it. Rounds play no part: nested runs need one cap."""
    return max(window // 16, min(256, window // 4), 1) if window else CAP_WITHOUT_WINDOW


class Seating:
    """Consults each model once, however many seats it fills."""

    def __init__(self, *, began_in_0_2: bool) -> None:
        self._began_in_0_2 = began_in_0_2
        self.models: dict[str, ModelSpec] = {}
        self._infos: dict[str, ModelInfo] = {}

    def seated(self, member: Member, begun: Seat | None, run: str, top_p: float, *, spread: bool) -> Seated:
        """With `spread`, the member's temperature was not the user's choice."""
        model = self._as_begun(member.spec, begun)
        seat, sampling = _seat(member, self._infos[model], top_p), self._infos[model].sampling
        # A seat records no temperature that its server does not apply, unless its runs began that way.
        if sampling == "free" or (sampling == "ignored" and self._began_in_0_2):
            return seat, model
        if top_p != 1 or not (spread or seat.temperature == 1):
            does = "takes no other than 1" if sampling == "fixed" else "ignores both"
            raise MadError(
                f'Run "{run}" sets a temperature or top_p, but {seat.model} {does}. Leave them out.'
            )
        value = 1.0 if sampling == "fixed" else None
        return replace(seat, temperature=value, top_p=value), model

    def engines_of(self, seated: Iterable[Seated]) -> dict[str, Any]:
        infos = [self._infos[model] for _, model in seated if model]
        return {
            key: "+".join(dict.fromkeys(filter(None, (getattr(info, key) for info in infos)))) or None
            for key in ("engine", "engine_version")
        }

    def _consult(self, spec: ModelSpec) -> str:
        key = msgspec.json.encode(spec, order="sorted").decode()
        if key not in self.models:
            info = engines.describe(spec)
            if self._began_in_0_2 and info.engine == "server":  # It knew only the window that a server lists.
                info = replace(info, context=info.listed_context)
            self.models[key], self._infos[key] = spec, info
        return key

    def _as_begun(self, spec: ModelSpec, seat: Seat | None) -> str:
        """A run goes on at the revision that it began with, though the hub's has moved."""
        key = self._consult(spec)
        begun = seat.revision if seat and seat.model == spec.name and not spec.revision else None
        if begun in (None, self._infos[key].revision):
            return key
        known = len(self.models)
        key = self._consult(replace(spec, revision=begun))
        if len(self.models) > known:
            logger.warning(
                "The stored runs of %s go on as revision %s, which they began with.", spec.name, begun
            )
        return key

    def require_stated_caps(self, members: Sequence[Member]) -> None:
        """The default cap follows the window, so comparing windows under it would compare caps too."""
        uncapped = {member.spec.name for member in members if member.max_tokens is None}
        for name in sorted(uncapped):
            windows = {self._infos[key].context for key, spec in self.models.items() if spec.name == name}
            if len(windows) > 1:
                raise MadError(
                    f"{name} runs at {len(windows)} windows, and the default cap would change with them. "
                    "State max_tokens wherever the model is used."
                )
            if None in windows:
                logger.warning(
                    "The server does not give the window of %s, so the cap is %s tokens. "
                    "Set it with --max-tokens, or give --context.",
                    name,
                    CAP_WITHOUT_WINDOW,
                )


def _seat(member: Member, info: ModelInfo, top_p: float) -> Seat:
    template = member.spec.template_options
    return Seat(
        model=member.spec.name,
        revision=info.revision,
        quantization=info.quantization,
        template_options=msgspec.json.encode(template, order="sorted").decode() if template else None,
        label=member.alias,
        options=options.recorded(member.spec.engine_options),
        served=info.served,
        persona=member.persona.name if member.persona else None,
        persona_prompt=member.persona.prompt if member.persona else None,
        temperature=member.temperature,
        top_p=top_p,
        max_tokens=member.max_tokens or default_cap(info.context),
        context=info.context,
    )
