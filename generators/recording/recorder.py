"""A run that the user's own loop fills in."""

import functools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Concatenate, ParamSpec, Protocol, TypeVar

import msgspec

from mad_store.generators.recording import events as recording
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event, ProblemPosed, RunStarted, Seat, TurnTaken
from mad_store.schemas.prompts import Message

T = TypeVar("T")
P = ParamSpec("P")
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**40)]
_Amount = Annotated[float, msgspec.Meta(ge=0)]  # Which refuses NaN, and a log-probability as a confidence.


class Sink(Protocol):
    def append(self, event: Event) -> None: ...

    def flush(self) -> None: ...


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


def start(**settings: Any) -> RunStarted:
    """A run from the arguments of `Store.record`."""
    given = _checked(_Settings(**settings))
    blanks = [None] * len(given.models)
    columns = given.models, given.personas or blanks, given.temperatures or blanks
    if len(set(map(len, columns))) > 1:
        raise MadError("models, personas and temperatures each take a list with one entry per seat.")
    seats = [
        Seat(
            model=model, persona=persona, temperature=heat, max_tokens=given.max_tokens, context=given.context
        )
        for model, persona, heat in zip(*columns, strict=True)
    ]
    return recording.start_run(given.run, given.protocol, seats, given.rounds, task=given.task)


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
        self._taken: dict[str, set[tuple[int, int]]] = {}
        self._texts: dict[str, dict[tuple[int, int], str]] = {}

    def restore(self, problems: Iterable[ProblemPosed], turns: Iterable[TurnTaken]) -> None:
        for problem in problems:
            self._problems[problem.problem], self._taken[problem.problem] = problem, set()
            self._keys.add(problem.problem_key)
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
        meta: Mapping[str, object] | None = None,
    ) -> None:
        """Pose a problem, before its first turn. Posing the same one again does nothing."""
        given = recording.Problem(
            id=str(problem),
            question=question,
            choices=choices,  # type: ignore[arg-type]
            gold=None if gold is None or str(gold) in ("nan", "<NA>") else str(gold),  # pandas's blanks
            reference=reference,
            meta={key: str(value) for key, value in (meta or {}).items()},
        )
        old = self._problems.get(given.id)
        new = recording.pose_problem(
            self._run, _checked(given), len(self._problems), set() if old else self._keys
        )
        if old is None:
            self._append(new)
            self._problems[given.id], self._taken[given.id] = new, set()
        elif (old.question, old.choices, old.gold) != (new.question, new.choices, new.gold):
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
    ) -> TurnTaken:
        """Record a turn, and return it with its parse. Seats count from 0 and rounds from 1."""
        given = (prompt_tokens, completion_tokens, finish_reason, overflow, confidence, seconds)
        facts = _checked(_Facts(agent, round, completion, messages, reasoning, *given))  # type: ignore[arg-type]
        problem = str(problem)
        if cause := self._fault(problem, facts.agent, facts.round):
            raise MadError(
                f'Run "{self._run.run}", problem "{problem}", agent {agent}, round {round}: {cause}'
            )
        earlier = self._texts.get(problem)
        turn = recording.take_turn(
            self._run, self._problems[problem], earlier=earlier, **msgspec.structs.asdict(facts)
        )
        self._append(turn)
        self._note(turn)
        return turn

    def _fault(self, problem: str, agent: int, round: int) -> str | None:
        run, taken = self._run, self._taken.get(problem)
        if taken is None:
            return "this problem was not posed. Call problem() first."
        if not (0 <= agent < run.agents and 1 <= round <= run.rounds):
            return f"the run has agents 0 to {run.agents - 1} and rounds 1 to {run.rounds}."
        if (agent, round) in taken:
            return "this turn is stored already. Ask has() before you generate it."
        for seen in recording.seen_by(run.protocol, agent, round, run.agents):
            if (seen.agent, seen.round) not in taken:
                return f"it follows agent {seen.agent}, round {seen.round}. Record that turn first."
        return None

    def _append(self, event: Event) -> None:
        if self._finished:
            self._mark(False)
            self._finished = False
        self._sink.append(event)

    def _note(self, turn: TurnTaken) -> None:
        taken = self._taken[turn.problem]
        taken.add((turn.agent, turn.round))
        self._texts.setdefault(turn.problem, {})[turn.agent, turn.round] = turn.completion
        if len(taken) == self._run.agents * self._run.rounds:
            del self._texts[turn.problem]

    def has(self, problem: str | int, agent: int, round: int) -> bool:
        """Whether this turn is stored."""
        return (agent, round) in self._taken.get(str(problem), ())

    def done(self, problem: str | int) -> bool:
        """Whether every turn of this problem is stored."""
        return len(self._taken.get(str(problem), ())) == self._run.agents * self._run.rounds

    @_locked
    def completions(self, problem: str | int) -> dict[tuple[int, int], str]:
        """The stored completions of a problem that is not done, by agent and round, to resume it from."""
        return dict(self._texts.get(str(problem), {}))

    def flush(self) -> None:
        """Wait until every turn so far is on disk."""
        self._sink.flush()

    @property
    def whole(self) -> bool:
        return bool(self._problems) and all(map(self.done, self._problems))

    @_locked
    def finish(self) -> None:
        """Declare the run complete although some problems stopped before the last round."""
        if not self._finished:
            self._mark(True)
            self._finished = True
