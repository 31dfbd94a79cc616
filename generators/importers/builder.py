"""The one builder that turns what any importer finds into events."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.importers.base import Source, Transcript, Turn
from mad_store.generators.importers.claims import Claims
from mad_store.generators.questions import subject
from mad_store.generators.recording.events import pose_problem, start_run, tag_run, take_turn
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import (
    JUDGE,
    Event,
    ProblemEnded,
    ProblemPosed,
    RunAmended,
    RunStarted,
    Seat,
    TurnLabelled,
    TurnTaken,
)
from mad_store.schemas.finish_reasons import is_fault
from mad_store.schemas.prompts import Completions, place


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
    unrepeatable: bool = False,
    **settings: Any,
) -> Iterator[Event]:
    """One run's events. What the user says in `source` overrides what the importer found."""
    notes = source.notes
    protocol = source.protocol or protocol
    if not protocol:
        protocol = usual_protocol(settings.get("agents", len(seats)), rounds)
        notes.say(f"no protocol is stated, so took {protocol} for {{n run}}. --protocol overrides that.")
    told = {
        field: names for field, names in (("model", source.models), ("persona", source.personas)) if names
    }
    for field, names in told.items():
        if len(names) > len(seats):
            raise MadError(
                f"{source.path} has {len(seats)} seats, but --{field} is given {len(names)} times."
            )
        seats = [replace(seat, **{field: names[agent % len(names)]}) for agent, seat in enumerate(seats)]
    run = start_run(source.name, protocol, seats, rounds, task=source.task or task, **settings)
    notes.say("a judge decides {n run}. --rule plurality counts the debaters instead.", run.rule == JUDGE)
    yield run
    keys: set[str] = set()
    claims = Claims(run.run, notes, unrepeatable=unrepeatable)
    for position, (problem, turns) in enumerate(transcripts):
        if source.references and not (problem.gold or problem.choices or problem.reference):
            problem = replace(problem, reference=source.references.get(subject(problem.question or "")))
            notes.warn("--reference has no text for {n problem}.", problem.reference is None)
        if source.kind:
            problem = replace(problem, kind=source.kind)
        last = max(turn.round for turn in turns)
        kept = [turn for turn in turns if not is_fault(turn.facts.get("finish_reason"))]
        if failed := len(turns) - len(kept):
            finished = False
            notes.warn(
                "left out {n turn} that the server broke off. Their problems are unfinished, and not scored.",
                failed,
            )
        elif _lacks_a_seat(run, kept, last):
            notes.warn(
                "some seat lacks a turn in {n problem}. "
                "A vote leaves a problem out of a round that lacks a seat."
            )
        texts = {place(turn.agent, turn.round, turn.step): turn.completion for turn in kept}
        try:
            yield (posed := pose_problem(run, problem, position, keys))
            for turn in kept:
                yield (taken := _take(run, posed, turn, texts, last, told))
                if turn.messages and run.protocol == "debate" and "saw" not in turn.facts:
                    early = any(seen.round == taken.round for seen in taken.saw or ())
                    notes.warn(
                        "a prompt quotes a turn of the same round {n time}; `saw` records each.", early
                    )
                yield from claims.read(taken, posed, turn.claims)
                for name, value in turn.labels.items():
                    yield label(taken, name, value, source)
        except MadError as error:
            raise MadError(f'{source.path}, run "{run.run}": {error}') from None
        if run.irregular and not failed:
            yield ProblemEnded(run=run.run, problem=posed.problem, round=last)
    yield from claims.in_force()
    yield from tag_run(run.run, {**(tags or {}), **source.tags})
    if finished:
        yield RunAmended(run=run.run, kind="finished")


def _lacks_a_seat(run: RunStarted, turns: list[Turn], last: int) -> bool:
    ballots = [turn.round for turn in turns if turn.facts.get("ballot", True)]
    return len(ballots) < run.agents * (len(set(ballots)) if run.irregular else last)


def _take(
    run: RunStarted, problem: ProblemPosed, turn: Turn, texts: Completions, last: int, told: Collection[str]
) -> TurnTaken:
    facts = turn.facts
    for field in told:
        facts.pop(field, None)
    if saw := facts.get("saw"):
        facts["saw"] = tuple(seen for seen in saw if place(seen.agent, seen.round, seen.step) in texts)
        if any(seen.agent != turn.agent for seen in saw):  # Even if that turn is not stored.
            facts["unaided"] = False
    taken = take_turn(
        run,
        problem,
        turn.agent,
        turn.round,
        turn.completion,
        step=turn.step,
        messages=turn.messages,
        earlier=texts,
        last_round=last,
        **facts,
    )
    if turn.endorsed and (answer := answers.canonical(turn.endorsed, problem.kind, problem.choices)):
        correct = answers.grade(answer, problem)
        return replace(taken, answer=answer, correct=correct, how="endorsed")
    return taken


def label(turn: TurnTaken, name: str, value: float | str, source: Source) -> TurnLabelled:
    return TurnLabelled(
        run=turn.run,
        name=name,
        problem=turn.problem,
        agent=turn.agent,
        round=turn.round,
        step=turn.step,
        number=None if isinstance(value, str) else value,
        text=value if isinstance(value, str) else None,
        source=f"file {source.path.name.encode(errors='replace').decode()}",
    )
