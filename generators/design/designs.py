"""A run as the user designed it, in flags or in a study file, before any model or task is consulted."""

import difflib
import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mad_store.generators import answers, personas
from mad_store.generators.engines.base import ModelSpec
from mad_store.generators.personas.traits import TRAITS
from mad_store.generators.protocols.catalogue import SAMPLE
from mad_store.generators.protocols.definition import Protocol
from mad_store.generators.seeds import draw_seed
from mad_store.schemas.errors import MadError, near
from mad_store.schemas.functions import Spec
from mad_store.schemas.spelling import counted

logger = logging.getLogger(__name__)

T = TypeVar("T")

SEED = 0
PROBLEM_SEED = 42


class Persona(NamedTuple):
    name: str
    prompt: str


class Member(Struct, frozen=True, kw_only=True):
    """Who fills a seat."""

    label: str
    """The model as a run's name and tags show it."""
    spec: ModelSpec
    alias: str | None = None
    """What a study file calls the model."""
    max_tokens: int | None = None
    persona: Persona | None = None
    temperature: float = 1.0


class TaskSpec(Struct, frozen=True, kw_only=True):
    source: str
    """A built-in name, or a file."""
    label: str | None = None
    """The name to record in place of the task's own."""
    settings: dict[str, Any] = {}


class Design(Struct, frozen=True, kw_only=True):
    name: str = ""
    tags: dict[str, str] = {}
    protocol: Protocol
    roster: tuple[Member, ...]
    """Repeated in turn to fill the debaters' seats."""
    further: tuple[Member, ...] = ()
    """For the protocol's other seats, in order. Any that are left get the first debater's model."""
    judge: Member | None = None
    agents: int
    rounds: int
    task: TaskSpec
    limit: int | None
    seed: int
    problem_seed: int
    top_p: float = 1.0
    templates: dict[str, str] = {}
    """Those that replace the defaults."""
    settings: dict[str, str] = {}

    @property
    def spread(self) -> bool:
        """Its debaters differ in temperature."""
        return len({member.temperature for member in self.roster}) > 1

    @property
    def members(self) -> tuple[Member, ...]:
        return repeated(self.roster, self.agents)


def task_settings(difficulty: str | None, kind: Spec | None) -> dict[str, Any]:
    return {
        key: value for key, value in (("difficulty", difficulty), ("kind", answers.declare(kind))) if value
    }


def repeated(items: Sequence[T], length: int) -> tuple[T, ...]:
    return tuple(islice(cycle(items), length))


def checked(values: object, shape: type[T], fault: Callable[[str, str], str]) -> T:
    """Check the user's values. `fault` makes the message from the key at fault and the cause."""
    try:
        return msgspec.convert(values, shape)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
    key = path.strip(".`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause):
        known = () if key else shape.__struct_fields__  # type: ignore[attr-defined]
        hint = f" Near keys: {near(unknown[1], known)}." if known else ""
        raise MadError(fault(f"{key}.{unknown[1]}".lstrip("."), f"there is no such key.{hint}"))
    cause = cause.replace(" | null", "").replace("Invalid enum value", "it cannot be").replace("`", "")
    raise MadError(fault(key, f"{cause[0].lower()}{cause[1:]}."))


def short(text: str) -> str:
    """Text as part of a name: free of the characters that selectors use, and still distinct."""
    if re.fullmatch(r"[\w.+:-]{1,64}", text):
        return text
    return "-".join([*re.findall(r"\w{1,20}", text)[:3], f"{draw_seed(text):08x}"[-4:]])


def model_label(name: str) -> str:
    return short(name.rstrip("/").rpartition("/")[2])


def persona_named(text: str, own: Mapping[str, str]) -> Persona | None:
    """`none`, a name from the study, a personality, a name from a pool, or else the prompt itself."""
    word = re.sub("[ _]", "-", text.strip().lower())
    if text in own:
        return Persona(text, own[text])
    if word in ("", "none"):
        return None
    if word in TRAITS:
        return Persona(word, TRAITS[word])
    if pooled := personas.named(text):
        return Persona(pooled.name, pooled.prompt)
    if word in ("maxdet", "maxmin", "ladder"):
        raise MadError(f'"{text}" chooses a whole team. Give it as one entry of `personas` in a study file.')
    if close := difflib.get_close_matches(word, [*own, *TRAITS, "none"], 1, 0.8):
        raise MadError(f'There is no persona "{text}". Use "{close[0]}", or write your own as a sentence.')
    if text.isascii() and len(text.split()) == 1:
        logger.warning('No persona is called "%s", so that one word is its whole prompt.', text)
    return Persona(text, text)


def team_size(protocol: Protocol, agents: int | None, models: int, personas: int) -> int:
    usual, listed = protocol.defaults.agents, models if models > 1 else personas
    if not protocol.defaults.fixed:
        return agents or (listed if listed > 1 else usual)
    if agents not in (None, usual):
        raise MadError(f"{protocol.name} has {counted(usual, 'agent')}, not {agents}. Leave agents out.")
    return usual


def aside(member: Member, temperature: float | str | None) -> Member:
    """For a seat that is no debater's. It has no persona, and no part in the spread."""
    return replace(member, persona=None, temperature=temperature if isinstance(temperature, float) else 1.0)


def seat_team(
    protocol: Protocol,
    team: Sequence[Member],
    given: Sequence[Persona | None],
    agents: int,
    temperature: float | str | None,
) -> tuple[Member, ...]:
    """A roster: the team's models, each with its persona and temperature."""
    team = team[:agents]
    if len(given) not in (0, 1, len(team), agents):
        raise MadError(
            f"There are {len(given)} personas for {agents} seats. Give one for all, or one per seat."
        )
    if temperature is None:
        temperature = protocol.defaults.temperature
    if temperature is None and given and all(given):  # The personas make the team diverse in its place.
        temperature = 1.0
    spread = temperature in (None, "spread")
    size = agents if spread else min(agents, math.lcm(len(team), len(given) or 1))
    return tuple(
        replace(
            team[seat % len(team)],
            persona=given[seat % len(given)] if given else None,
            temperature=0.5 + 0.5 * seat / agents if spread else float(temperature or 0),
        )
        for seat in range(size)
    )


def shape_tags(design: Design) -> dict[str, str]:
    """A control has other agents and rounds than its debate, so it pairs with it by these."""
    return {"size": str(design.agents), "depth": str(design.rounds)}


def option_tags(options: Mapping[str, object]) -> dict[str, str]:
    """A protocol's options, to select and compare its runs by."""
    tags = {
        key: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for key, value in options.items()
    }
    return {key: "none" if text == "null" else text for key, text in tags.items()}


def protocol_words(protocol: Protocol) -> list[str]:
    """Its name and options, as a run's name shows them."""
    options = sorted(option_tags(protocol.options).items())
    words = (key if text == "true" else f"{key}:{short(text)}" for key, text in options)
    return [short(protocol.name.rpartition(":")[2]), *words]


def matched_control(design: Design, control: str, name: str, arm: str) -> Design:
    """The same roster and as many generations, as independent draws."""
    if design.protocol.name == "sample":
        raise MadError(
            "A run of samples is a control already. Leave out the control, or choose another protocol."
        )
    roster = tuple(replace(one, temperature=1.0) if control == "uniform" else one for one in design.members)
    samples = one_round(design, SAMPLE, roster, design.agents * design.rounds)
    return replace(samples, name=name, tags=design.tags | {"arm": arm, "control": control})


def one_round(design: Design, protocol: Protocol, roster: tuple[Member, ...], agents: int) -> Design:
    """A baseline on the same problems: debaters alone, who each answer once."""
    return replace(design, protocol=protocol, roster=roster, further=(), judge=None, agents=agents, rounds=1)
