"""Plain facts into events. The scheduler, the importers and the user's own loop all come through here."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from mad_store.generators import answers
from mad_store.generators.questions import identity
from mad_store.generators.recording import sight
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import JUDGE, ProblemPosed, RunAmended, RunStarted, Seat, TurnRef, TurnTaken
from mad_store.schemas.finish_reasons import is_fault, overflow_and_truncated
from mad_store.schemas.limits import MAX_AGENTS, MAX_ROUNDS, MAX_TEXT
from mad_store.schemas.prompts import Completions, Message, pack, place, prompt_hash


class Problem(Struct, frozen=True, kw_only=True):
    """A problem as a task or an importer finds it, before any run poses it."""

    id: str
    question: str | None = None
    choices: tuple[str, ...] | None = None
    gold: str | None = None
    """As it was written."""
    also: tuple[str, ...] | None = None
    """Other answers that count as right."""
    kind: str | None = None
    """A name from `answers.declare`. Without one, the options or the gold tell the kind."""
    passage: str | None = None
    reference: str | None = None
    essay: bool = False
    meta: dict[str, str] = {}


FREE: Mapping[str, Any] = {"prompt_tokens": 0, "completion_tokens": 0, "seconds": 0.0, "overflow": False}
"""The facts of a turn that no model made."""

_BYSTANDERS = {JUDGE, "moderator", "aggregator", "summariser", "summarizer", "tool", "script"}


def casts_ballot(role: str) -> bool:
    return role.lower() not in _BYSTANDERS


def start_run(
    run: str,
    protocol: str,
    seats: Sequence[Seat],
    rounds: int,
    *,
    agents: int | None = None,
    rule: str | None = None,
    irregular: bool = False,
    **settings: Any,
) -> RunStarted:
    """Check a run's shape. The first `agents` seats cast ballots. `settings` are its other fields."""
    if not run.strip():
        raise MadError("A run's name cannot be blank. Give one with --name.")
    if not protocol.strip():
        raise MadError(f'Run "{run}" has a blank protocol. Give it any name, such as debate.')
    if agents is None:
        agents = sum(casts_ballot(seat.role) for seat in seats)
        if not all(casts_ballot(seat.role) for seat in seats[:agents]):
            raise MadError(f'Run "{run}" seats a debater after a judge or a tool. Seat the debaters first.')
    if not (1 <= agents <= len(seats) <= MAX_AGENTS and 1 <= rounds <= MAX_ROUNDS):
        raise MadError(
            f'Run "{run}" has {agents and len(seats):,} agents and {rounds:,} rounds. '
            f"A run takes 1 to {MAX_AGENTS:,} agents and 1 to {MAX_ROUNDS:,} rounds."
        )
    # Where seats speak in turn, a tie broken by seat would itself favour the first speaker.
    usual = "majority" if protocol == "sequential" else "plurality"
    return RunStarted(
        run=run,
        protocol=protocol,
        rule=rule or (JUDGE if any(seat.role == JUDGE for seat in seats) else usual),
        agents=agents,
        rounds=rounds,
        seats=tuple(seats),
        irregular=irregular or agents < len(seats),
        **settings,
    )


def tag_run(run: str, tags: Mapping[str, object]) -> list[RunAmended]:
    return [RunAmended(run=run, kind="tagged", key=key, value=str(value)) for key, value in tags.items()]


def _digest(parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]


def problem_key(problem: Problem, task: str | None) -> str:
    """Hash the bare question with its passage and options, or else the task and the id."""
    if problem.question and problem.question.strip():
        return _digest(identity(problem.question, problem.choices, problem.passage))
    return _digest({"task": task, "problem": problem.id})


def pose_problem(run: RunStarted, problem: Problem, position: int, keys: set[str]) -> ProblemPosed:
    """Pose one problem. `keys` holds the keys that the run has used, and gains this one.

    Benchmarks repeat questions. A repeat gets a key of its own, or pairing two runs would multiply rows.
    """
    first = key = problem_key(problem, run.task)
    if key in keys:
        key = _digest([first, problem.id])
    keys.add(key)
    essay = problem.essay or problem.reference is not None
    kind, gold = ("essay", None) if essay else answers.read_gold(problem.gold, problem.choices, problem.kind)
    return ProblemPosed(
        run=run.run,
        problem=problem.id,
        problem_key=key,
        position=position,
        kind=kind,
        gold=gold,
        gold_text=gold and answers.bare_gold(problem.gold),
        question=problem.question,
        choices=problem.choices or None,
        reference=problem.reference,
        meta=problem.meta,
        passage=problem.passage,
        also=problem.also or None,
    )


def pose_problems(run: RunStarted, problems: Iterable[Problem]) -> list[ProblemPosed]:
    keys: set[str] = set()
    return [pose_problem(run, problem, position, keys) for position, problem in enumerate(problems)]


_SPACE_OR_X = bytes(ord(" " if bytes([byte]).isspace() else "x") for byte in range(256))


def _count_words(text: str) -> int:
    """Count where words begin. Splitting would make each word an object, and take a tenth of an append."""
    return f" {text}".encode().translate(_SPACE_OR_X).count(b" x")


def take_turn(
    run: RunStarted,
    problem: ProblemPosed,
    agent: int,
    round: int,
    completion: str,
    *,
    step: int = 0,
    messages: Sequence[Message] | None = None,
    earlier: Completions | None = None,
    last_round: int | None = None,
    finish_reason: str | None = None,
    overflow: bool | None = None,
    truncated: bool | None = None,
    **facts: Any,
) -> TurnTaken:
    """Parse a completion and record it.

    `earlier` holds the problem's stored completions, which `messages` may quote. `facts` are further fields
    of TurnTaken, and override what the seat implies. Unless `saw` is among them, it is what `messages` quote.
    """
    if is_fault(finish_reason):
        raise MadError(
            f'Problem "{problem.problem}", agent {agent}, round {round}: the finish reason "{finish_reason}" '
            "means that the server broke off, so this is no turn. Generate it again."
        )
    if max(len(completion), len(facts.get("reasoning") or "")) > MAX_TEXT:
        raise MadError(
            f'Problem "{problem.problem}", agent {agent}, round {round}: the text is over the limit of '
            f"{MAX_TEXT:,} characters. Check that it holds one completion."
        )
    if not completion.isascii():  # A server that cuts text inside a character sends half a surrogate pair.
        completion = completion.encode(errors="replace").decode()
    if facts.get("reasoning"):
        facts["reasoning"] = facts["reasoning"].encode(errors="replace").decode()
    overflow, truncated = overflow_and_truncated(finish_reason, completion, overflow, truncated)
    answer, correct, how = answers.read(completion, problem, cut_off=bool(overflow or truncated))
    seat = run.seats[agent]
    implied: dict[str, Any] = {
        "model": seat.model,
        "persona": seat.persona,
        "temperature": seat.temperature,
        "role": seat.role,
        "ballot": agent < run.agents,
    }
    facts = implied | facts
    if messages is not None and "prompt" not in facts:
        facts |= _quotations(run, problem, TurnRef(agent, round, step), messages, earlier or {}, facts)
    if "unaided" not in facts:
        facts["unaided"] = facts["ballot"] and sight.is_unaided(
            run.protocol, TurnRef(agent, round, step), facts.get("saw"), last_round or run.rounds
        )
    return TurnTaken(
        run=run.run,
        problem=problem.problem,
        problem_key=problem.problem_key,
        agent=agent,
        round=round,
        step=step,
        answer=answer,
        correct=correct,
        parser=answers.PARSER,
        how=how,
        overflow=overflow,
        truncated=truncated,
        empty=not completion.strip(),
        finish_reason=finish_reason,
        words=_count_words(answers.visible(completion)),
        completion=completion,
        **facts,
    )


def _quotations(
    run: RunStarted,
    problem: ProblemPosed,
    turn: TurnRef,
    messages: Sequence[Message],
    earlier: Completions,
    facts: Mapping[str, Any],
) -> dict[str, Any]:
    """The prompt by reference, and what it shows that the turn saw."""
    question = problem.question
    saw = facts["saw"] if "saw" in facts else sight.quoted(run.protocol, turn, messages, question, earlier)
    if saw is None:
        prompt = pack(messages, question, {key: text for key, text in earlier.items() if key[1] < turn.round})
    else:
        places = (place(seen.agent, seen.round, seen.step) for seen in saw)
        held = {key: earlier[key] for key in places if key in earlier}
        prompt = pack(messages, question, held, agent=turn.agent, shortest=sight.SHORTEST)
    return {"saw": saw, "prompt": prompt, "prompt_hash": prompt_hash(messages)}
