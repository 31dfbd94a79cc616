"""Which of its parent's turns a fork keeps. Its control applies the same test, and so generates the same."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.design.changes import Change
from mad_store.generators.design.edits import Edit, Edits
from mad_store.generators.protocols.messages import Prompt, Wording
from mad_store.generators.protocols.table import Reads
from mad_store.generators.recording.events import FREE, take_turn
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ProblemPosed, RunStarted, TurnRef, TurnTaken
from mad_store.schemas.forks import CONTROL

Stored = Mapping[str, Mapping[TurnRef, TurnTaken]]
"""One problem's stored turns, by run and place."""


@dataclass(frozen=True)
class Copier:
    """Gives one run, a fork or its control, the turns that it need not generate."""

    start: RunStarted
    change: Change
    edits: Edits
    other: Wording | None
    """The wording of the other of the two, if that differs."""
    trusted: bool
    """The protocol puts its prompts as it always did, so they need no check."""
    built_in: bool

    def __call__(self, prompt: Prompt, problem: ProblemPosed, stored: Stored) -> TurnTaken | None:
        request, edits = prompt.request, self.edits.get(problem.problem, {})
        olds = stored[parent := self.start.parent or ""]
        old = olds.get(request.place)
        if old and self.start.change != CONTROL and request.place in edits:
            return self._edited(prompt, problem, old, edits[request.place])
        if not old or self._is_reached(prompt, problem):
            return None
        for place, turn in self._sources(prompt):
            if place in edits or place not in olds or turn.origin != (olds[place].origin or parent):
                return None
        if not (self.trusted or old.edited or old.prompt_hash == prompt.hash):
            raise MadError(
                f'The protocol does not ask for the turn of run "{parent}" on problem '
                f'"{problem.problem}", agent {request.agent}, round {request.round} as it did then. '
                "Give --protocol as it was when that run was made."
            )
        copy = replace(old, run=self.start.run, origin=old.origin or old.run)
        if old.parser == answers.PARSER:
            return copy
        # One run has one parser, or equal answers might not vote together.
        cut_off = bool(old.overflow or old.truncated)
        answer, correct, how = answers.read(old.completion, problem, cut_off=cut_off)
        return replace(copy, answer=answer, how=how, correct=correct, parser=answers.PARSER)

    def _is_reached(self, prompt: Prompt, problem: ProblemPosed) -> bool:
        """The change applies to the turn itself."""
        request, change = prompt.request, self.change
        if request.round < (change.from_round or 1):
            return False
        if request.agent in change.seat or (change.from_round and not change.lasts):
            return True
        if self.other is None:
            return False
        other = Prompt(request, Reads(), problem, self.other)
        return (other.saw, other.messages) != (prompt.saw, prompt.messages)

    def _sources(self, prompt: Prompt) -> Iterator[tuple[TurnRef, TurnTaken]]:
        """The turns that a prompt may depend on. A user's code may act on any turn that it has read."""
        yield from ((turn.place, turn.event) for turn in prompt.seen)
        if not self.built_in:
            yield from prompt.reads.turns.items()

    def _edited(self, prompt: Prompt, problem: ProblemPosed, old: TurnTaken, edit: Edit) -> TurnTaken:
        return take_turn(
            self.start,
            problem,
            old.agent,
            old.round,
            edit.completion,
            **{name: getattr(old, name) for name in ("step", "role", "ballot", "model", "persona")},
            **FREE,
            reasoning=edit.reasoning,
            truncated=edit.cut_off,
            temperature=None,
            edited=True,
            unaided=False,
            saw=prompt.saw,
            prompt=old.prompt and prompt.packed,
            prompt_hash=old.prompt and prompt.hash,
        )
