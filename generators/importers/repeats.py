"""A file that an earlier release imported, read so that the store can see that it is the same."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.schemas.events import Event, ProblemPosed, RunAmended, RunStarted, TurnLabelled, TurnTaken
from mad_store.schemas.golds import same_gold


def as_stored(
    events: Iterable[Event],
    runs: Collection[str],
    stored: Callable[[str, Iterable[str]], Iterator[Any]],
    poorer: set[str],
) -> Iterator[Event]:
    """Leave out what depends on the release. `poorer` gains the runs that were stored without some of it."""
    problems: dict[str, ProblemPosed] = {}
    turns: dict[tuple[str, int, int, int], tuple[bool, bool | None]] = {}
    for event in events:
        if type(event) is RunStarted:
            problems, turns = {}, {}
            old = stored("turns", [event.run]) if event.run in runs else iter(())
            if (first := next(old, None)) and first.parser != answers.PARSER:
                problems = {problem.problem: problem for problem in stored("problems", [event.run])}
                turns = {_key(turn): (bool(turn.prompt), turn.overflow) for turn in chain([first], old)}
        if not problems or type(event) is RunStarted:
            yield event
        elif type(event) is ProblemPosed:
            was = problems.get(event.problem)
            yield replace(was, meta=event.meta) if was and _same(was, event) else event
        elif type(event) is TurnTaken:
            prompted, overflow = turns.get(_key(event), (True, event.overflow))
            yield replace(
                event,
                prompt_hash=event.prompt_hash if prompted else None,
                overflow=overflow if None in (overflow, event.overflow) else event.overflow,
            )
        elif type(event) is RunAmended and event.kind == "tagged":
            yield event
        elif type(event) is TurnLabelled or (type(event) is RunAmended and event.kind == "reparsed"):
            poorer.add(event.run)


def _key(turn: TurnTaken) -> tuple[str, int, int, int]:
    return turn.problem, turn.agent, turn.round, turn.step


def _same(old: ProblemPosed, new: ProblemPosed) -> bool:
    """A key did not hold the passage, and a gold was stored in another spelling."""
    asked = old.problem_key == new.problem_key or (old.question, old.choices) == (new.question, new.choices)
    golds = same_gold((old.gold, old.gold_text), (new.gold, new.gold_text))
    return asked and golds and old.reference == new.reference
