"""Which of its parent's turns a fork keeps. Its control applies the same test, and so generates the same."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.design.changes import Change
from mad_store.generators.design.edits import Edit, Edits
from mad_store.generators.protocols.messages import Prompt, Wording
from mad_store.generators.protocols.table import Reads
from mad_store.generators.recording.events import take_turn
from mad_store.generators.running.variation import Stored
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ProblemPosed, RunStarted, TurnTaken


@dataclass(frozen=True)
class Copier:
    """Gives one run, a fork or its control, the turns that it need not generate."""

    start: RunStarted
    parent: str
    fork: str
    """The run itself, or that whose control it is."""
    change: Change
    edits: Edits
    control: bool
    other: Wording | None
    """The wording of the other of the two, if that differs."""
    trusted: bool
    """The protocol's prompts depend on nothing but the turns that they quote."""

    def __call__(self, prompt: Prompt, problem: ProblemPosed, stored: Stored) -> TurnTaken | None:
        request, edits = prompt.request, self.edits.get(problem.problem, {})
        old = stored[self.parent].get(request.place)
        if old and not self.control and request.place in edits:
            return self._edited(prompt, problem, old, edits[request.place])
        if not old or self._is_reached(prompt, problem) or any(t.place in edits for t in prompt.seen):
            return None
        if not (self.trusted or old.edited or old.prompt_hash == prompt.hash):
            self._require_cause(prompt, problem, [place.round for place in edits])
            return None
        copy = replace(old, run=self.start.run, origin=old.origin or old.run)
        if old.parser == answers.PARSER:
            return copy
        # One run has one parser, or equal answers might not vote together.
        cut_off, has_gold = bool(old.overflow or old.truncated), problem.gold is not None
        read = answers.parse(
            old.completion, problem.kind, problem.choices, cut_off=cut_off, has_gold=has_gold
        )
        correct = answers.grade(read.answer, problem)
        return replace(copy, answer=read.answer, how=read.how, correct=correct, parser=answers.PARSER)

    def _is_reached(self, prompt: Prompt, problem: ProblemPosed) -> bool:
        request, change = prompt.request, self.change
        if any(turn.event.origin in (None, self.fork) for turn in prompt.seen):
            return True
        if request.round < (change.from_round or 1):
            return False
        if request.agent in change.seat or (change.from_round and not change.lasts):
            return True
        if self.other is None:
            return False
        other = Prompt(request, Reads(), problem, self.other)
        return (other.saw, other.messages) != (prompt.saw, prompt.messages)

    def _require_cause(self, prompt: Prompt, problem: ProblemPosed, edited: Sequence[int]) -> None:
        """A protocol may put a prompt otherwise once it has read a changed turn, but not before."""
        change, request = self.change, prompt.request
        starts = [*edited, *[change.from_round or 1] * bool(change.lasts or change.from_round)]
        if all(request.round < start for start in starts):
            raise MadError(
                f'The protocol does not ask for the turn of run "{self.parent}" on problem '
                f'"{problem.problem}", agent {request.agent}, round {request.round} as it did then. '
                "Give --protocol as it was when that run was made."
            )

    def _edited(self, prompt: Prompt, problem: ProblemPosed, old: TurnTaken, edit: Edit) -> TurnTaken:
        return take_turn(
            self.start,
            problem,
            old.agent,
            old.round,
            edit.completion,
            **{name: getattr(old, name) for name in ("step", "role", "ballot", "model", "persona")},
            prompt_tokens=0,
            completion_tokens=0,
            seconds=0.0,
            reasoning=edit.reasoning,
            overflow=False,
            truncated=edit.cut_off,
            temperature=None,
            edited=True,
            unaided=False,
            saw=prompt.saw,
            prompt=old.prompt and prompt.packed,
            prompt_hash=old.prompt and prompt.hash,
        )
