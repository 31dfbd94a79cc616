"""One problem's turns, generated once for all the nested runs that pose it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial

from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.design.planning import Plan
from mad_store.generators.engines.base import Reply
from mad_store.generators.protocols import PROTOCOLS
from mad_store.generators.protocols.prompts import render
from mad_store.generators.recording.events import seen_by, take_turn
from mad_store.generators.running.scheduler import Job
from mad_store.generators.seeds import draw_seed
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import TurnTaken
from mad_store.schemas.prompts import Message

Place = tuple[int, int]
"""Agent and round."""

Turns = dict[Place, TurnTaken]

_OVERHEAD = 256  # A turn's other fields take about the memory of this many tokens.


@lru_cache(maxsize=256)
def places(agents: int, rounds: int) -> tuple[Place, ...]:
    """Every turn of a problem, each after all that it may see."""
    return tuple((agent, round) for round in range(1, rounds + 1) for agent in range(agents))


class Transcript:
    def __init__(self, position: int, stored: Mapping[str, Turns]) -> None:
        self.position = position
        self.plans: list[Plan] = []
        """The runs that share it, largest first."""
        self.turns: Turns = {}
        self._stored = stored
        self._waiting: list[Place] = []

    def agrees_with(self, turns: Turns) -> bool:
        pairs = ((turn, self.turns[place]) for place, turn in turns.items() if place in self.turns)
        return all((a.completion, a.prompt_hash) == (b.completion, b.prompt_hash) for a, b in pairs)

    def missing(self) -> list[Place]:
        largest = self.plans[0].start
        return [place for place in places(largest.agents, largest.rounds) if place not in self.turns]

    def tally(self) -> Iterator[tuple[str, int, int, int]]:
        """Each run, with its turns to generate, to share and already stored."""
        generate = len(self.missing())
        for plan in self.plans:
            stored = len(self._stored.get(plan.start.run, ()))
            yield plan.start.run, generate, plan.start.agents * plan.start.rounds - generate - stored, stored
            generate = 0

    def begin(self, keep: Callable[[TurnTaken], None], failed: Callable[[str], None]) -> list[Job]:
        """Hand each run the stored turns that it lacks, and return the jobs that can start."""
        self._keep, self._failed = keep, failed
        for place in sorted(self.turns, key=lambda place: place[::-1]):
            self._share(self.turns[place], self.plans)
        self._waiting = self.missing()
        return self._ready()

    def _share(self, turn: TurnTaken, plans: Sequence[Plan]) -> None:
        for plan in plans:
            run, problem = plan.start, plan.problems[self.position]
            fits = turn.agent < run.agents and turn.round <= run.rounds
            if fits and (turn.agent, turn.round) not in self._stored.get(run.run, ()):
                self._keep(
                    replace(
                        turn,
                        run=run.run,
                        origin=turn.origin or turn.run,
                        unaided=PROTOCOLS[run.protocol].unaided(turn.agent, turn.round, run.rounds),
                        correct=answers.is_correct(turn.answer, problem.gold, problem.kind),
                    )
                )

    def _seen(self, place: Place) -> Iterator[Place]:
        """Latest first, since that is the likeliest to be missing."""
        run = self.plans[0].start
        return ((turn.agent, turn.round) for turn in reversed(seen_by(run.protocol, *place, run.agents)))

    def _ready(self) -> list[Job]:
        ready = {
            place: None for place in self._waiting if all(seen in self.turns for seen in self._seen(place))
        }
        self._waiting = [place for place in self._waiting if place not in ready]
        return [self._job(place, len(ready)) for place in ready]

    def _job(self, place: Place, siblings: int) -> Job:
        plan = self.plans[0]
        run, seat = plan.start, plan.start.seats[place[0]]
        seed = draw_seed(plan.draws, plan.problems[self.position].problem_key, place)
        messages: list[Message] = []

        def render_once() -> list[Message]:
            messages.extend(render(run, plan.problems[self.position], *place, self.turns))
            return messages

        return Job(
            model=plan.models[place[0]],
            messages=render_once,
            temperature=seat.temperature or 0.0,
            top_p=seat.top_p or 1.0,
            max_tokens=seat.max_tokens or 0,
            seed=seed,
            done=partial(self._done, place, seed, messages),
            failed=self._failed,
            holds=((seat.max_tokens or 0) + _OVERHEAD) * run.agents * run.rounds // siblings,
        )

    def _done(
        self, place: Place, seed: int, messages: list[Message], reply: Reply, seconds: float
    ) -> list[Job]:
        plan = self.plans[0]
        try:
            turn = take_turn(
                plan.start,
                plan.problems[self.position],
                *place,
                reply.completion,
                messages=messages,
                saw=seen_by(plan.start.protocol, *place, plan.start.agents),
                earlier={seen: self.turns[seen].completion for seen in self._seen(place)},
                reasoning=reply.reasoning,
                prompt_tokens=reply.prompt_tokens,
                completion_tokens=reply.completion_tokens,
                finish_reason=reply.finish_reason,
                overflow=reply.overflow,
                truncated=reply.truncated,
                confidence=reply.confidence,
                seconds=seconds,
                seed=seed,
            )
        except MadError as error:  # Text past the size limit.
            self._failed(str(error))
            return []
        self.turns[place] = turn
        self._keep(turn)
        self._share(turn, self.plans[1:])
        return self._ready()


def transcripts(family: Sequence[Plan], position: int, stored: Sequence[TurnTaken]) -> list[Transcript]:
    """A problem's transcript, given nested runs (largest first) and what they and their donors have stored.

    Runs that were generated apart may differ. Each then keeps its own transcript, and none is mixed.
    """
    plans = [plan for plan in family if position < len(plan.problems)]
    by_run: dict[str, Turns] = {plan.start.run: {} for plan in plans}
    for turn in stored:
        if turn.problem_key == plans[0].problems[position].problem_key:
            by_run.setdefault(turn.run, {})[turn.agent, turn.round] = turn
    found = [Transcript(position, by_run)]
    transcript_of = {}
    for run, turns in sorted(by_run.items(), key=lambda pair: -len(pair[1])):
        if not (agreeing := [transcript for transcript in found if transcript.agrees_with(turns)]):
            found.append(Transcript(position, by_run))
        transcript_of[run] = transcript = agreeing[0] if agreeing else found[-1]
        transcript.turns = turns | transcript.turns
    for plan in plans:
        transcript_of[plan.start.run].plans.append(plan)
    return [transcript for transcript in found if transcript.plans]
