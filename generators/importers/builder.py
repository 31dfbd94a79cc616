"""The one builder that turns what any importer finds into events."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.importers.base import SOURCE, Claim, Notes, Source, Transcript, Turn
from mad_store.generators.inputs.files import WrongKindError
from mad_store.generators.questions import subject
from mad_store.generators.recording.events import (
    Problem,
    pose_problem,
    seen_by,
    start_run,
    tag_run,
    take_turn,
)
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event, ProblemPosed, RunAmended, RunStarted, Seat, TurnParsed, TurnTaken

_canonical = lru_cache(maxsize=256)(answers.canonical)  # A problem's turns mostly claim the same few answers.


def usual_protocol(agents: int, rounds: int) -> str:
    return "solo" if agents == 1 else "sample" if rounds == 1 else "debate"


def build(
    source: Source,
    transcripts: Iterable[Transcript],
    /,
    *,
    seats: Sequence[Seat],
    rounds: int,
    protocol: str | None = None,
    task: str | None = None,
    tags: Mapping[str, object] | None = None,
    finished: bool = True,
    **settings: Any,
) -> Iterator[Event]:
    """One run's events. What the user says in `source` overrides what the importer found."""
    protocol = source.protocol or protocol
    if not protocol:
        protocol = usual_protocol(len(seats), rounds)
        source.notes.say(
            f"no protocol is stated, so took {protocol} for {{n run}}. --protocol overrides that."
        )
    told = {
        field: names for field, names in (("model", source.models), ("persona", source.personas)) if names
    }
    for field, names in told.items():
        if len(names) > len(seats):
            raise MadError(
                f"{source.path} has {len(seats)} seats, but --{field} is given {len(names)} times."
            )
        seats = [replace(seat, **{field: names[place % len(names)]}) for place, seat in enumerate(seats)]
    run = start_run(source.name, protocol, seats, rounds, task=source.task or task, **settings)
    yield run
    keys: set[str] = set()
    for position, (problem, turns) in enumerate(transcripts):
        if source.references and not (problem.gold or problem.choices or problem.reference):
            problem = replace(problem, reference=source.references.get(subject(problem.question or "")))
            source.notes.warn("--reference has no text for {n problem}.", problem.reference is None)
        try:
            posed = pose_problem(run, problem, position, keys)
            yield posed
            yield from _turn_events(run, posed, turns, told, source.notes)
        except MadError as error:
            raise MadError(f'{source.path}, run "{run.run}": {error}') from None
    yield from tag_run(run.run, {**(tags or {}), **source.tags})
    if finished:
        yield RunAmended(run=run.run, kind="finished")


def _turn_events(
    run: RunStarted, problem: ProblemPosed, turns: list[Turn], told: Iterable[str], notes: Notes
) -> Iterator[TurnTaken | TurnParsed]:
    texts = {(turn.agent, turn.round): turn.completion for turn in turns}
    last = max(round for _, round in texts)
    gaps = len(texts) < run.agents * last
    if gaps:
        notes.warn(
            "some seat lacks a turn in {n problem}. A vote leaves a problem out of a round that lacks a seat."
        )
    for turn in turns:
        facts = turn.facts
        for field in told:
            facts.pop(field, None)
        earlier = None
        if gaps or turn.messages:
            saw = facts.get("saw", seen_by(run.protocol, turn.agent, turn.round, run.agents))
            if saw is None:
                earlier = {key: text for key, text in texts.items() if key[1] < turn.round}
            else:
                facts["saw"] = tuple(seen for seen in saw if (seen.agent, seen.round) in texts)
                earlier = {(seen.agent, seen.round): texts[seen.agent, seen.round] for seen in facts["saw"]}
        taken = take_turn(
            run,
            problem,
            turn.agent,
            turn.round,
            turn.completion,
            messages=turn.messages,
            earlier=earlier,
            last_round=last,
            **facts,
        )
        if turn.endorsed is not None and (
            answer := answers.canonical(turn.endorsed, problem.kind, problem.choices)
        ):
            correct = answers.is_correct(answer, problem.gold, problem.kind)
            taken = replace(taken, answer=answer, correct=correct, how="endorsed")
        yield taken
        for parser, claim in turn.claims.items():
            parsed = _claimed(taken, problem, parser, claim)
            if parser == SOURCE and parsed.correct != taken.correct:
                notes.say(
                    "our reading and the source's score {n turn} differently. --parser source uses its own."
                )
            if parser == SOURCE and claim.correct and parsed.correct is False:
                notes.warn(
                    "the source scores {n turn} as right without an answer that could be a ballot, "
                    "so --parser source gives a lower accuracy than the source's own."
                )
            yield parsed


def _claimed(turn: TurnTaken, problem: ProblemPosed, parser: str, claim: Claim) -> TurnParsed:
    answer = _canonical(claim.answer, problem.kind, problem.choices)
    correct = answers.is_correct(answer, problem.gold, problem.kind)
    return TurnParsed(
        run=turn.run,
        problem=turn.problem,
        agent=turn.agent,
        round=turn.round,
        parser=parser,
        answer=answer,
        correct=correct if claim.correct is None or correct is None or answer is None else claim.correct,
    )


def build_all(
    source: Source, transcripts: Sequence[Transcript], /, *, seat: Seat | None = None, **run: Any
) -> Iterator[Event]:
    """Build a run that is in memory. A seat is `seat`, with the model and persona that its turns share."""
    if not transcripts:
        reasons = "".join(f" {note[0].upper()}{note[1:]}" for _, note in source.notes)
        raise WrongKindError(f"{source.path} holds no completions to import.{reasons}")
    by_seat: dict[int, list[dict[str, Any]]] = {}
    for transcript in transcripts:
        for turn in transcript.turns:
            by_seat.setdefault(turn.agent, []).append(turn.facts)
    seats = [seat or Seat()] * (max(by_seat) + 1)
    for agent, facts in by_seat.items():
        for field in ("model", "persona", "persona_prompt"):
            values = {(fact.pop if field == "persona_prompt" else fact.get)(field, None) for fact in facts}
            if len(values) == 1 and None not in values:
                seats[agent] = replace(seats[agent], **{field: values.pop()})
    rounds = max(turn.round for transcript in transcripts for turn in transcript.turns)
    transcripts = [Transcript(_gradable(problem, source.notes), turns) for problem, turns in transcripts]
    return build(source, transcripts, seats=seats, rounds=rounds, **run)


def _gradable(problem: Problem, notes: Notes) -> Problem:
    """Nobody can correct a gold inside another tool's log, so an odd one must not cost the rest."""
    try:
        answers.read_gold(problem.gold, problem.choices)
    except MadError:
        if not problem.choices:  # No tool writes a decimal comma, so it is a list.
            return replace(problem, gold=(problem.gold or "").replace(",", ", "))
        notes.warn("the target of {n problem} is not one of the options. It is in the meta, and not scored.")
        return replace(problem, gold=None, meta=problem.meta | {"target": problem.gold or ""})
    return problem
