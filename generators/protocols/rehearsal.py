"""Playing a protocol against stand-in turns, to learn its seats and its budget before any model is loaded."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from mad_store.generators.protocols.definition import Protocol
from mad_store.generators.protocols.messages import Prompt, Wording
from mad_store.generators.protocols.play import Play, ProtocolError
from mad_store.generators.protocols.stand_ins import MOODS, Mood, marked_in, stand_in
from mad_store.generators.protocols.table import Text
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import DEBATER, JUDGE, ProblemPosed

logger = logging.getLogger(__name__)

REHEARSED = "This was a rehearsal with stand-in turns, so nothing was generated."

_SECRET = "7310599173"


class Outline(NamedTuple):
    further: Sequence[tuple[str, bool]]
    """The role of each seat after the debaters, and whether it is scripted."""
    irregular: bool
    turns: int
    """The most that one problem had."""
    contexts: set[frozenset[tuple[int, int]]]
    """For each prompt, how many turns of each seat its window should have room for."""


def rehearse(
    protocol: Protocol, problem: ProblemPosed, agents: int, rounds: int, wording: Wording
) -> Outline:
    further: Sequence[tuple[str, bool]] = ()
    contexts, unfilled, most = set[frozenset[tuple[int, int]]](), set[str](), 0
    texts: list[Text] = []
    templates = {*wording.templates(1).values(), *protocol.defaults.templates.values()}
    for mood in MOODS:
        play = Play(protocol, problem, agents, rounds, wording, "")
        try:
            prompts = list(_prompts(play, problem, mood, checked=not protocol.built_in))
        except ProtocolError as error:
            raise ProtocolError(f"{error} {REHEARSED}") from error.__cause__
        texts += [text for prompt in prompts for text in _texts(prompt.request.text)]
        templates.update(prompt.request.system or "" for prompt in prompts)
        contexts.update(_context(prompt) for prompt in prompts if not prompt.request.scripted)
        unfilled.update(word for prompt in prompts for word in prompt.unfilled)
        further, most = max(further, play.table.further, key=len), max(most, len(prompts))
        if not play.table.reads.turns:
            break
    if not protocol.built_in and (
        fault := _unused(texts, templates)
        or _seatless(protocol, further)
        or _told(protocol, problem, agents, rounds, wording)
    ):
        raise ProtocolError(f"Protocol {protocol.name}: {fault}. {REHEARSED}")
    for word in sorted(word for word in unfilled if len(word) > 3 and not protocol.built_in):
        logger.warning("%s: nothing fills {%s}, so that is sent as it is.", protocol.name, word)
    plain = all(p.request.ballot and p.request.role == DEBATER and not p.request.scripted for p in prompts)
    reads = play.table.reads
    regular = plain and most == agents * rounds and not (further or reads.turns or reads.problem)
    return Outline(further, not regular, most, contexts)


def overhears(protocol: Protocol, problem: ProblemPosed, agents: int, rounds: int, wording: Wording) -> bool:
    """Whether the protocol's own code puts the answer of a turn that is withheld into a prompt."""
    play = Play(protocol, problem, agents, rounds, wording, "")
    return any(
        _pasted(prompt) and any(wording.withholds(prompt.request, turn) for turn in play.table.turns)
        for prompt in _prompts(play, problem, "divided", checked=False)
    )


def _prompts(play: Play, problem: ProblemPosed, mood: Mood, *, checked: bool) -> Iterator[Prompt]:
    # Long, so that a text cut to some length is not taken for a whole one.
    words = 4000 if checked else 1
    while prompts := play.advance():
        for prompt in prompts:
            if checked and mood == "divided" and (fault := _pasted(prompt) or _usurped(play, prompt)):
                raise play.failure(MadError(fault))
            play.hear(prompt, stand_in(prompt.request.place, problem, mood, words))
        yield from prompts


def _texts(value: object) -> Iterator[Text]:
    """A request's text, and those among its values."""
    if isinstance(value, Text):
        yield value
        value = list(value.values.values())
    for part in value if isinstance(value, list | tuple) else ():
        yield from _texts(part)


def _unused(texts: Sequence[Text], templates: set[str]) -> str | None:
    """A keyword that fills nothing is a mistyped one, or a setting that would be dropped unseen."""
    written = "".join(templates.union(*((text.template or "", text.each) for text in texts)))
    keys = {key for text in texts for key in text.values}
    if key := min((key for key in keys if f"{{{key}}}" not in written), default=None):
        return f"It passes {key}=…, which is no argument of a request, and no template has {{{key}}}"
    return None


def _seatless(protocol: Protocol, further: Sequence[tuple[str, bool]]) -> str | None:
    if protocol.defaults.rule == JUDGE and all(role != JUDGE for role, _ in further):
        return 'Its rule is judge, and it has none. Take table.seat("judge"), or give --judge'
    return None


def _usurped(play: Play, prompt: Prompt) -> str | None:
    if prompt.request.role == JUDGE and prompt.request.agent in play.table.debaters:
        return 'A debater is given the role judge, but only a seat from table.seat("judge") can decide'
    return None


def _told(
    protocol: Protocol, problem: ProblemPosed, agents: int, rounds: int, wording: Wording
) -> str | None:
    """A turn that is handed an answer would pass for unaided, and count toward its model's skill."""
    marked = replace(problem, gold=_SECRET, meta=problem.meta | {"distractor": _SECRET})
    play = Play(protocol, marked, agents, rounds, wording, "")
    with suppress(ProtocolError):  # It may need a gold of the task's own form.
        for prompt in _prompts(play, problem, "divided", checked=False):
            if prompt.unaided and prompt.request.unaided is None and _SECRET in repr(prompt.messages):
                return (
                    "A prompt has the gold or the distractor pasted in. Write {gold} or {distractor} in its "
                    "template, or pass unaided=False"
                )
    return None


def _pasted(prompt: Prompt) -> str | None:
    """Text that a protocol pastes in by itself would be missing from `saw`, and no fork could reach it."""
    literals = [piece for _, pieces in prompt.pieces for piece in pieces if isinstance(piece, str)]
    marks = set().union(*map(marked_in, literals))
    if unlisted := marks - {(turn.agent, turn.round, turn.step) for turn in prompt.seen}:
        seat, round, _ = min(unlisted)
        return (
            f"A prompt holds text or an answer from seat {seat}, round {round}, which it does not see. "
            'Give that turn in `sees`, with each="" if nothing more of it should show'
        )
    if marks and any(turn.visible in literal for turn in prompt.seen for literal in literals):
        return (
            'A prompt has a turn\'s whole text pasted in. Pass the turn itself, as in "… {said}", said=turn'
        )
    return None


def _context(prompt: Prompt) -> frozenset[tuple[int, int]]:
    """The turns that it sees, and this round's of those seats, which leaves room for the question."""
    request = prompt.request
    places = {(turn.agent, turn.round, turn.step) for turn in prompt.seen}
    places |= {(seat, request.round, 0) for seat, _, _ in places}
    places.add((request.agent, request.round, request.step))
    return frozenset(Counter(seat for seat, _, _ in places).items())
