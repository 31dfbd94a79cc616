"""A run that the user's own loop fills in."""

import functools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Concatenate, ParamSpec, Protocol, TypeVar

import msgspec

from mad_store.generators import answers
from mad_store.generators.recording import events as recording
from mad_store.generators.recording.sight import in_order
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import (
    DEBATER,
    JUDGE,
    Event,
    ProblemEnded,
    ProblemPosed,
    RunStarted,
    Seat,
    TurnRef,
    TurnTaken,
)
from mad_store.schemas.functions import Spec
from mad_store.schemas.golds import same_gold
from mad_store.schemas.prompts import Message, place

T = TypeVar("T")
P = ParamSpec("P")
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**40)]
_Word = Annotated[str, msgspec.Meta(min_length=1)]
_Amount = Annotated[float, msgspec.Meta(ge=0)]  # Which refuses NaN, and a log-probability as a confidence.


class Sink(Protocol):
    def append(self, event: Event) -> None: ...

    def flush(self) -> None: ...


def _asked(problem: ProblemPosed) -> tuple[object, ...]:
    return problem.passage, problem.question, problem.choices


def _checked(value: T) -> T:
    """Refuse a wrong type now. Found later, it would take its whole group of turns with it."""
    try:
        return msgspec.msgpack.decode(msgspec.msgpack.encode(value, enc_hook=_plain), type=type(value))
    except (msgspec.ValidationError, TypeError, OverflowError, UnicodeError) as error:
        raise MadError(f"Cannot record this: {error}.") from None


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's, pandas's and torch's scalars and arrays
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is neither text nor a number")


class _Facts(msgspec.Struct):
    agent: int
    round: int
    completion: str
    messages: list[Message] | None
    reasoning: str | None
    prompt_tokens: _Count | None
    completion_tokens: _Count | None
    finish_reason: str | None
    overflow: bool | None
    confidence: _Amount | None
    seconds: _Amount | None
    step: _Count
    saw: list[Annotated[tuple[int, ...], msgspec.Meta(min_length=2, max_length=3)]] | None
    role: _Word | None
    ballot: bool | None


class _Settings(msgspec.Struct):
    run: str
    protocol: str
    rounds: int
    task: str | None
    models: list[str | None]
    personas: list[str | None] | None
    temperatures: list[_Amount | None] | None
    max_tokens: _Count | None
    context: _Count | None
    roles: list[_Word] | None
    irregular: bool


def start(**settings: Any) -> RunStarted:
    """A run from the arguments of `Store.record`."""
    given = _checked(_Settings(**settings))
    blanks = [None] * len(given.models)
    roles = [role.lower() for role in given.roles or [DEBATER] * len(blanks)]
    columns = given.models, given.personas or blanks, given.temperatures or blanks, roles
    if len(set(map(len, columns))) > 1:
        raise MadError("models, personas, temperatures and roles each take a list with one entry per seat.")
    limits = {"max_tokens": given.max_tokens, "context": given.context}
    seats = [
        Seat(model=model, persona=persona, temperature=heat, role=role, **limits)  # type: ignore[arg-type]
        for model, persona, heat, role in zip(*columns, strict=True)
    ]
    return recording.start_run(
        given.run, given.protocol, seats, given.rounds, task=given.task, irregular=given.irregular
    )


def _locked(method: Callable[Concatenate["Recorder", P], T]) -> Callable[Concatenate["Recorder", P], T]:
    """Loops that call an API do so from many threads."""

    @functools.wraps(method)
    def locked(self: "Recorder", /, *args: P.args, **options: P.kwargs) -> T:
        with self._lock:
            return method(self, *args, **options)

    return locked


class Recorder:
    """What `Store.record` hands to the user."""

    def __init__(self, run: RunStarted, sink: Sink, mark: Callable[[bool], None], *, finished: bool) -> None:
        self._run, self._sink, self._mark, self._finished = run, sink, mark, finished
        self._problems: dict[str, ProblemPosed] = {}
        self._lock = threading.Lock()
        self._keys: set[str] = set()
        self._taken: dict[str, set[tuple[int, ...]]] = {}
        self._texts: dict[str, dict[tuple[int, ...], str]] = {}
        self._ballots: dict[str, set[tuple[int, int]]] = {}
        self._ended: set[str] = set()

    def restore(
        self, problems: Iterable[ProblemPosed], endings: Iterable[ProblemEnded], turns: Iterable[TurnTaken]
    ) -> None:
        for problem in problems:
            self._problems[problem.problem], self._taken[problem.problem] = problem, set()
            self._keys.add(problem.problem_key)
        self._ended.update(ending.problem for ending in endings)
        for turn in turns:
            self._note(turn)

    @_locked
    def problem(
        self,
        problem: str | int,
        *,
        question: str | None = None,
        choices: Sequence[str] | None = None,
        gold: str | float | None = None,
        reference: str | None = None,
        passage: str | None = None,
        kind: Spec | None = None,
        meta: Mapping[str, object] | None = None,
    ) -> None:
        """Pose a problem, before its first turn. Posing the same one again does nothing."""
        given = recording.Problem(
            id=str(problem),
            question=question,
            choices=choices,  # type: ignore[arg-type]
            gold=None if gold is None or str(gold) in ("nan", "<NA>") else str(gold),  # pandas's blanks
            reference=reference,
            passage=passage,
            kind=answers.declare(kind),
            meta={key: str(value) for key, value in (meta or {}).items()},
        )
        old = self._problems.get(given.id)
        new = recording.pose_problem(
            self._run, _checked(given), len(self._problems), set() if old else self._keys
        )
        if old is None:
            self._append(new)
            self._problems[given.id], self._taken[given.id] = new, set()
        elif same_gold((old.gold, old.gold_text), (new.gold, new.gold_text)) and _asked(old) == _asked(new):
            self._problems[given.id] = msgspec.structs.replace(old, gold=new.gold, kind=new.kind)
        else:
            raise MadError(
                f'Problem "{problem}" is stored with another question or gold. Give this one its own id.'
            )

    @_locked
    def turn(
        self,
        problem: str | int,
        agent: int,
        round: int,
        completion: str,
        *,
        messages: Sequence[Message] | None = None,
        reasoning: str | None = None,
        prompt_tokens: int | None = None,
        completion_tokens: int | None = None,
        finish_reason: str | None = None,
        overflow: bool | None = None,
        confidence: float | None = None,
        seconds: float | None = None,
        saw: Sequence[Sequence[int]] | None = None,
        role: str | None = None,
        step: int = 0,
        ballot: bool | None = None,
    ) -> TurnTaken:
        """Record a turn, and return it with its parse. Seats and steps count from 0, and rounds from 1.

        `saw` lists the (agent, round) of each turn that the prompt held. Without it, it is what `messages`
        quote, or else unknown.
        """
        usage = (prompt_tokens, completion_tokens, finish_reason, overflow, confidence, seconds)
        given: list[Any] = [agent, round, completion, messages, reasoning, *usage, step, saw, role, ballot]
        facts = _checked(_Facts(*given))
        facts.role = facts.role and facts.role.lower()
        if facts.ballot is None:
            facts.ballot = facts.agent < self._run.agents and recording.casts_ballot(facts.role or DEBATER)
        problem = str(problem)
        if cause := self._fault(problem, facts):
            raise MadError(
                f'Run "{self._run.run}", problem "{problem}", agent {agent}, round {round}: {cause}'
            )
        stated = {key: value for key, value in msgspec.structs.asdict(facts).items() if value is not None}
        if facts.saw is not None:
            stated["saw"] = tuple(sorted({TurnRef(*seen) for seen in facts.saw}, key=in_order))
        turn = recording.take_turn(
            self._run, self._problems[problem], earlier=self._texts.get(problem), **stated
        )
        self._append(turn)
        self._note(turn)
        return turn

    def _fault(self, problem: str, turn: _Facts) -> str | None:
        run, taken = self._run, self._taken.get(problem)
        if taken is None:
            return "this problem was not posed. Call problem() first."
        if not (0 <= turn.agent < len(run.seats) and 1 <= turn.round <= run.rounds):
            return f"the run has agents 0 to {len(run.seats) - 1} and rounds 1 to {run.rounds}."
        if place(turn.agent, turn.round, turn.step) in taken:
            return "this turn is stored already. Ask has() before you generate it."
        if problem in self._ended:
            return "this problem has ended."
        if turn.role == JUDGE and turn.agent < run.agents:
            return 'a judge needs a seat of its own. Open the run with roles=[…, "judge"].'
        if not run.irregular and (turn.step or not turn.ballot):
            return "the run takes one ballot per seat and round. Open it with roles=[…] or irregular=True."
        if turn.ballot and turn.agent >= run.agents:
            return f"a {run.seats[turn.agent].role} casts no ballot."
        if turn.ballot and (turn.agent, turn.round) in self._ballots.get(problem, ()):
            return "the seat has cast its ballot in this round. Give its other turns ballot=False."
        for seen in turn.saw or ():
            if place(*seen) not in taken:
                return f"it saw agent {seen[0]}, round {seen[1]}. Record that turn first."
        return None

    def _append(self, event: Event) -> None:
        if self._finished:
            self._mark(False)
            self._finished = False
        self._sink.append(event)

    def _note(self, turn: TurnTaken) -> None:
        key = place(turn.agent, turn.round, turn.step)
        self._taken[turn.problem].add(key)
        self._texts.setdefault(turn.problem, {})[key] = turn.completion
        if turn.ballot:
            self._ballots.setdefault(turn.problem, set()).add((turn.agent, turn.round))
        self._forget(turn.problem)

    def _forget(self, problem: str) -> None:
        if self.done(problem):
            self._texts.pop(problem, None)
            self._ballots.pop(problem, None)

    @_locked
    def end(self, problem: str | int) -> None:
        """Say that a problem of an irregular run has all its turns."""
        self._end(str(problem))

    def _end(self, problem: str) -> None:
        if self.done(problem):
            return
        if not self._run.irregular:
            raise MadError(f'Run "{self._run.run}" cannot end a problem early. Open it with irregular=True.')
        if not self._taken.get(problem):
            raise MadError(f'Run "{self._run.run}", problem "{problem}": it has no turn, so it cannot end.')
        last = max(key[1] for key in self._taken[problem])
        self._append(ProblemEnded(run=self._run.run, problem=problem, round=last))
        self._ended.add(problem)
        self._forget(problem)

    def has(self, problem: str | int, agent: int, round: int, step: int = 0) -> bool:
        """Whether this turn is stored."""
        return place(agent, round, step) in self._taken.get(str(problem), ())

    def done(self, problem: str | int) -> bool:
        """Whether every turn of this problem is stored."""
        if self._run.irregular:
            return str(problem) in self._ended
        return len(self._taken.get(str(problem), ())) == self._run.agents * self._run.rounds

    @_locked
    def completions(self, problem: str | int) -> dict[tuple[int, ...], str]:
        """The stored completions of a problem that is not done, by agent, round and any step above 0."""
        return dict(self._texts.get(str(problem), {}))

    def flush(self) -> None:
        """Wait until every turn so far is on disk."""
        self._sink.flush()

    @property
    def any_done(self) -> bool:
        return any(map(self.done, self._problems))

    @property
    def whole(self) -> bool:
        return bool(self._problems) and all(map(self.done, self._problems))

    @_locked
    def finish(self) -> None:
        """Declare the run complete although some problems stopped before the last round."""
        for problem in list(self._texts) if self._run.irregular else ():
            self._end(problem)
        if not self._finished:
            self._mark(True)
            self._finished = True
