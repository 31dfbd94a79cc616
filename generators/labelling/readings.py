"""One run under a new reading: what changes, and the events that put it in force."""

import logging
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.answers.kinds import KINDS
from mad_store.generators.answers.readers import Reader, cut_off
from mad_store.generators.labelling.driver import Driver
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event, ProblemPosed, RunAmended, TurnParsed, TurnTaken
from mad_store.schemas.golds import flattened

logger = logging.getLogger(__name__)

_Place = tuple[str, int, int, int]
_Reading = dict[_Place, TurnParsed]
_LOST_BRACES = re.compile(r"\\(?:[dt]?frac|sqrt|begin|binom|overline)|\^(?!\\circ|\w\Z)")


class Reread(NamedTuple):
    summary: dict[str, Any]
    changes: list[dict[str, Any]]
    agrees: dict[str, bool]
    """For each reading that the run has, whether the new one gives the same answers."""
    own: str | None
    """The parser that read all its turns when they were recorded."""
    packed: bytes
    """The new reading, compressed: a whole store's must wait in memory until its name is known."""

    def events(self, name: str) -> Iterator[Event]:
        if name not in self.agrees:
            parses = msgpack.decode(zlib.decompress(self.packed), type=list[TurnParsed])
            yield from (replace(parse, parser=name) for parse in parses)
        yield RunAmended(run=self.summary["run"], kind="reparsed", value=None if name == self.own else name)


def reread(
    run: str,
    problems: Iterable[ProblemPosed],
    turns: Iterable[TurnTaken],
    parses: Iterable[TurnParsed],
    *,
    in_force: str | None,
    source: Reader | str,
) -> Reread:
    """Set the reading in force against a reader's, or against the stored one that `source` names."""
    posed = {problem.problem: problem for problem in problems}
    if isinstance(source, Reader):
        _warn(run, [*posed.values()], source.kind)
    recorded: _Reading = {}
    new: _Reading = {}
    for problem, group in groupby(turns, lambda turn: turn.problem):
        together = {_place(turn): turn for turn in group}
        for place, turn in together.items():
            recorded[place] = TurnParsed(
                **{field: getattr(turn, field) for field in TurnParsed.__struct_fields__}
            )
        if isinstance(source, Reader):
            posed[problem] = _posed_again(posed[problem], [*together.values()], source.kind)
            for place, reading in _read_again(together, posed[problem], source).items():
                new[place] = replace(recorded[place], **reading)
    first = sorted({parse.parser for parse in recorded.values()})
    stored: dict[str, _Reading] = {}
    for parse in (*recorded.values(), *parses):
        stored.setdefault(parse.parser, {})[_place(parse)] = parse
    if isinstance(source, str) and len(new := stored.get(source, {})) < len(recorded):
        cause = f"covers {len(new):,} of the {len(recorded):,} turns of" if new else "is not stored for"
        raise MadError(f'The reading "{source}" {cause} "{run}", which has: {", ".join(sorted(stored))}.')
    old = recorded | stored.get(in_force or "", {})
    changes = [
        _change(was, new[key], posed[was.problem].gold)
        for key, was in old.items()
        if (was.answer, was.correct) != (new[key].answer, new[key].correct)
    ]
    outcomes = [(bool(change["correct_before"]), bool(change["correct_after"])) for change in changes]
    summary = {
        "run": run,
        "parser_before": in_force or "+".join(first),
        "turns": len(old),
        "changed": len(changes),
        "fixed": outcomes.count((False, True)),
        "broken": outcomes.count((True, False)),
        "unparsed_before": sum(parse.answer is None for parse in old.values()),
        "unparsed": sum(parse.answer is None for parse in new.values()),
    }
    # A run that was resumed after an upgrade has part of a reading in its turns, which parses may complete.
    own = first[0] if len(first) == 1 else None
    whole = {name: read for name, read in stored.items() if name not in first or len(read) == len(recorded)}
    agrees = {name: _answers(read) == _answers(new) for name, read in whole.items()}
    return Reread(summary, changes, agrees, own, zlib.compress(msgpack.encode([*new.values()]), 1))


def _place(parse: TurnParsed | TurnTaken) -> _Place:
    return parse.problem, parse.agent, parse.round, parse.step


def _lost_braces(problem: ProblemPosed) -> bool:
    """Release 0.2.0 kept `2^{n+1}` as `2^n+1`, and no text of it."""
    return problem.gold_text is None and bool(_LOST_BRACES.search(problem.gold or ""))


def _posed_again(problem: ProblemPosed, turns: Sequence[TurnTaken], kind: str | None) -> ProblemPosed:
    """A problem with today's key for its gold. Lost braces come from the turns that wrote the same."""
    if problem.choices or problem.kind == "essay" or not (kind or problem.kind in (*KINDS, "choice")):
        return problem
    gold = problem.gold_text or problem.gold
    if gold and _lost_braces(problem):
        spans = (
            (turn, answers.parse(turn.completion, "math", None, cut_off=cut_off(turn)).span) for turn in turns
        )
        written = Counter(turn.completion[slice(*span)] for turn, span in spans if span)
        gold = next((text for text, _ in written.most_common() if flattened(text) == flattened(gold)), gold)
    told_by_gold = problem.kind == "choice" or (problem.gold and not problem.gold_text)
    kind, key = answers.read_gold(gold, None, kind or (None if told_by_gold else problem.kind))
    return replace(problem, kind=kind, gold=key)


def _read_again(
    turns: dict[_Place, TurnTaken], problem: ProblemPosed, source: Reader
) -> dict[_Place, dict[str, Any]]:
    """The fields of each turn's parse that change. Turns that say the same are read once."""

    def read(turn: TurnTaken) -> dict[str, Any]:
        if problem.kind not in (*KINDS, "choice"):
            return {}
        how = turn.how
        if how == "endorsed":  # The answer stands in another turn's text.
            answer = answers.canonical(turn.answer, problem.kind, problem.choices)
        else:
            answer, how = source.read(turn, problem)
        return {"answer": answer, "correct": answers.grade(answer, problem, turn.completion), "how": how}

    readings: dict[_Place, dict[str, Any]] = {}
    Driver(readings.__setitem__, _said).call(turns.items(), lambda some: [*map(read, some)], len(turns))
    return readings


def _said(turn: TurnTaken) -> object:
    return turn.completion, cut_off(turn), turn.how == "endorsed", turn.answer


def _warn(run: str, problems: Sequence[ProblemPosed], kind: str | None) -> None:
    if lost := sum(map(_lost_braces, problems)):
        logger.warning(
            f'Release 0.2.0 stored {lost:,} of the golds of "{run}" without their braces, so those may '
            "still be graded wrongly. To be sure, import or run it again under another name."
        )
    if not kind and (unknown := {problem.kind for problem in problems} - {*KINDS, "choice", "essay"}):
        logger.warning(f'"{run}" keeps its reading by the kind {min(unknown)}. Give --kind FILE.py:NAME.')


def _answers(reading: _Reading) -> dict[_Place, str | None]:
    return {key: parse.answer for key, parse in reading.items()}


def _change(was: TurnParsed, now: TurnParsed, gold: str | None) -> dict[str, Any]:
    return {
        "run": was.run,
        "problem": was.problem,
        "agent": was.agent,
        "round": was.round,
        "step": was.step,
        "before": was.answer,
        "after": now.answer,
        "gold": gold,
        "how": now.how,
        "correct_before": was.correct,
        "correct_after": now.correct,
    }
