"""One problem in nested runs. Each plays its protocol, and a request that several make is generated once."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, Literal

from msgspec.structs import asdict, replace

from mad_store.generators import answers
from mad_store.generators.design.plans import Plan
from mad_store.generators.design.seating import Seated
from mad_store.generators.engines.base import Reply
from mad_store.generators.protocols.messages import Prompt
from mad_store.generators.protocols.play import ProtocolError
from mad_store.generators.protocols.prompts import is_plain
from mad_store.generators.protocols.stand_ins import Mood, stand_in
from mad_store.generators.recording.events import FREE, take_turn
from mad_store.generators.running.copying import Stored
from mad_store.generators.running.scheduler import Job
from mad_store.generators.seeds import draw_seed
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ProblemEnded, Seat, TurnRef, TurnTaken
from mad_store.schemas.prompts import place

How = Literal["generated", "shared", "scripted", "edited"]

_OVERHEAD = 256  # A turn's other fields take about the memory of this many tokens.


class Transcript:
    """One run's play of the problem."""

    def __init__(self, plan: Plan, position: int, stored: Stored, *, ended: bool) -> None:
        self.plan, self.problem, self.ended = plan, plan.problems[position], ended
        self.play = plan.play(self.problem, stored)
        self._unheard = dict(stored.get(plan.start.run, {}))
        # The first four take their stored turns on trust: earlier releases wrote some, in another order.
        self._checked = not is_plain(plan.protocol)

    def replay(self, prompts: Sequence[Prompt]) -> list[Prompt]:
        """Hand the protocol the turns that the run has stored, and return the prompts that have none."""
        lacking = []
        for prompt in prompts:
            if not (turn := self._unheard.pop(prompt.request.place, None)):
                lacking.append(prompt)
            elif self._checked and not turn.edited and not self._matches(prompt, turn):
                raise self._changed(prompt.request.place, "asked for in another way than before")
            else:
                self.play.hear(prompt, turn)
        if self._checked and self._unheard and (lacking or not prompts):
            raise self._changed(next(iter(self._unheard)), "no longer asked for")
        if lacking and self.ended:
            raise self._changed(lacking[0].request.place, "asked for after the problem's end")
        return lacking

    def _matches(self, prompt: Prompt, turn: TurnTaken) -> bool:
        request = prompt.request
        if turn.origin and self.plan.copier:  # It was checked when it was copied.
            return True
        if request.scripted and not request.function and self.play.script(prompt) != turn.completion:
            return False
        stored = (turn.prompt_hash, turn.saw, turn.role, turn.ballot)
        return stored == (prompt.hash, prompt.saw, request.role, request.ballot)

    def _changed(self, turn: TurnRef, how: str) -> ProtocolError:
        return self.play.failure(
            MadError(
                f'Run "{self.plan.start.run}" cannot resume: the turn of seat {turn.agent} in round '
                f"{turn.round} is {how}. If the protocol was edited, undo that or give the run another "
                "--name. If it draws lots, use table.random"
            )
        )

    def seat(self, prompt: Prompt) -> Seated:
        if prompt.request.agent >= len(self.plan.start.seats):
            raise self.play.failure(
                MadError("It takes a seat that it took in no rehearsal. Call table.seat at its top")
            )
        return self.plan.seated(prompt.request)

    def take(self, prompt: Prompt, completion: str, **facts: Any) -> TurnTaken:
        request, seat = prompt.request, Seat() if prompt.request.scripted else self.seat(prompt)[0]
        return take_turn(
            self.plan.start,
            self.problem,
            request.agent,
            request.round,
            completion,
            step=request.step,
            role=request.role,
            ballot=request.ballot,
            model=seat.model,
            persona=seat.persona,
            temperature=seat.temperature,
            saw=prompt.saw,
            unaided=prompt.unaided,
            prompt=None if request.scripted else prompt.packed,
            prompt_hash=prompt.hash,
            **facts,
        )


Taker = tuple[Transcript, Prompt]


class Sitting:
    """The nested runs that have yet to finish a problem, largest first, and what they and their donors hold.

    A turn is shared only where seat, round and prompt are the same, so runs that differ stay apart.
    """

    def __init__(self, plans: Sequence[Plan], position: int, stored: Stored, ended: Collection[str]) -> None:
        self._transcripts = [
            Transcript(plan, position, stored, ended=plan.start.run in ended) for plan in plans
        ]
        self._stored, self._alone = stored, len(plans) == 1 and stored.keys() <= {plans[0].start.run}
        self._known: dict[object, TurnTaken] = {}
        for turns in sorted(stored.values(), key=len):
            self._known.update({(place, turn.prompt_hash): turn for place, turn in turns.items()})
        self._flying: dict[object, list[Taker]] = {}
        self._mood: Mood | None = None
        self._keep: Callable[[TurnTaken | ProblemEnded, How], None] = lambda event, how: None
        self.counts = Counter[tuple[str, str]]()
        """The new turns, by run and by how they were made; and each run's ending."""
        self.asked: list[tuple[str, int, str | None]] = []
        """The run and seat of each generation in a rehearsal, and its model in a fork."""

    @property
    def read_turns(self) -> bool:
        return any(one.play.table.reads.turns for one in self._transcripts)

    @property
    def read_problem(self) -> bool:
        return any(one.play.table.reads.problem or one.play.table.reads.facts for one in self._transcripts)

    def rehearse(self, mood: Mood) -> None:
        """Count what is left to do, were every new turn a stand-in."""
        self._mood = mood
        keys = [key for transcript in self._transcripts for key in self._advance(transcript)]
        for key in keys:
            transcript, prompt = self._flying[key][0]
            model = transcript.seat(prompt)[1] if transcript.plan.copier else None
            self.asked.append((transcript.plan.start.run, prompt.request.agent, model))
            for heard in self._answer(key, stand_in(prompt.request.place, transcript.problem, mood)):
                keys += self._advance(heard)

    def begin(
        self,
        keep: Callable[[TurnTaken | ProblemEnded, How], None],
        failed: Callable[[Sequence[str], str | ProtocolError], None],
        settled: Callable[[int], None],
    ) -> list[Job]:
        """The jobs that can start. `settled` is told how many turns were generated, once no more will be."""
        self._keep, self._failed, self._settled = keep, failed, settled
        return self._jobs(self._transcripts)

    def _advance(self, transcript: Transcript) -> Iterator[object]:
        """Play on until it waits for a model, and give the key of each generation that this starts."""
        play, plan, problem = transcript.play, transcript.plan, transcript.problem
        while not play.waiting:
            prompts = play.advance()
            lacking = transcript.replay(prompts)
            if not prompts:
                if plan.start.irregular and not transcript.ended:
                    ending = ProblemEnded(run=plan.start.run, problem=problem.problem, round=play.last_round)
                    self.counts[plan.start.run, "ended"] += 1
                    self._keep(ending, "scripted")
                return
            for prompt in lacking:
                if plan.copier and (turn := plan.copier(prompt, problem, self._stored)):
                    self._record(transcript, prompt, turn, "shared" if turn.origin else "edited")
                elif prompt.request.scripted:
                    self._record(transcript, prompt, self._scripted(transcript, prompt), "scripted")
                elif (key := self._draw(transcript, prompt)) in self._known:
                    self._share(transcript, prompt, self._known[key])
                elif key in self._flying:
                    self._flying[key].append((transcript, prompt))
                else:
                    transcript.seat(prompt)
                    self._flying[key] = [(transcript, prompt)]
                    yield key

    def _draw(self, transcript: Transcript, prompt: Prompt) -> object:
        """Equal for requests that are one draw. A fork and its control have only openings in common."""
        plan, place = transcript.plan, prompt.request.place
        if plan.copier and not prompt.seen:
            return place, prompt.hash, plan.draws, transcript.seat(prompt)
        return place, plan.start.run if plan.copier or self._alone else prompt.hash

    def _scripted(self, transcript: Transcript, prompt: Prompt) -> TurnTaken:
        if self._mood and prompt.request.function:
            return stand_in(prompt.request.place, transcript.problem, self._mood)
        transcript.seat(prompt)
        return transcript.take(prompt, transcript.play.script(prompt), **FREE, truncated=False)

    def _record(self, transcript: Transcript, prompt: Prompt, turn: TurnTaken, how: How) -> None:
        self.counts[transcript.plan.start.run, how] += 1
        self._keep(turn, how)
        transcript.play.hear(prompt, turn)

    def _share(self, transcript: Transcript, prompt: Prompt, turn: TurnTaken) -> None:
        request, problem = prompt.request, transcript.problem
        copy = replace(
            turn,
            run=transcript.plan.start.run,
            origin=turn.origin or turn.run,
            role=request.role,
            ballot=request.ballot,
            saw=prompt.saw,
            prompt=turn.prompt and prompt.packed,
            unaided=prompt.unaided,
            correct=turn.correct if self._mood else answers.grade(turn.answer, problem),
        )
        self._record(transcript, prompt, copy, "shared")

    def _answer(self, key: object, turn: TurnTaken) -> list[Transcript]:
        """Give a new turn to the runs that wait for it, and return them."""
        first, *others = takers = self._flying.pop(key)
        self._known[key] = turn
        self._record(*first, turn, "generated")
        for other in others:
            self._share(*other, turn)
        return [transcript for transcript, _ in takers]

    def _jobs(self, transcripts: Sequence[Transcript]) -> list[Job]:
        keys: list[object] = []
        for transcript in transcripts:
            try:
                keys += self._advance(transcript)
            except MadError as error:
                failure = error if isinstance(error, ProtocolError) else transcript.play.failure(error)
                self._failed([transcript.plan.start.run], failure)
        if not self._flying:
            self._settled(sum(count for (_, how), count in self.counts.items() if how == "generated"))
        return [self._job(key, len(keys)) for key in keys]

    def _job(self, key: object, siblings: int) -> Job:
        transcript, prompt = self._flying[key][0]
        plan, request = transcript.plan, prompt.request
        seat, model = transcript.seat(prompt)
        turn = place(request.agent, request.round, request.step)
        seed = draw_seed(plan.draws, transcript.problem.problem_key, turn)
        return Job(
            model=model,
            messages=lambda: prompt.messages,
            temperature=seat.temperature or 0.0,
            top_p=seat.top_p or 1.0,
            max_tokens=seat.max_tokens or 0,
            seed=seed,
            done=partial(self._done, key, seed),
            failed=partial(self._lost, key),
            holds=((seat.max_tokens or 0) + _OVERHEAD) * plan.outline.turns // siblings,
        )

    def _lost(self, key: object, reason: str) -> None:
        self._failed([transcript.plan.start.run for transcript, _ in self._flying[key]], reason)

    def _done(self, key: object, seed: int, reply: Reply, seconds: float) -> list[Job]:
        transcript, prompt = self._flying[key][0]
        facts: dict[str, Any] = asdict(reply) | {"seconds": seconds, "seed": seed}
        del facts["id"]
        try:
            turn = transcript.take(prompt, **facts)
        except MadError as error:  # Text past the size limit.
            self._lost(key, str(error))
            return []
        return self._jobs(self._answer(key, turn))
