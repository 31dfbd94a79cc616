"""One run under a new reading: what changes, and the events that put it in force."""

import logging
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.answers.grading import Graded
from mad_store.generators.answers.kinds import KINDS
from mad_store.generators.answers.readers import Reader, cut_off
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event, ProblemPosed, RunAmended, TurnParsed, TurnTaken
from mad_store.schemas.golds import flattened

logger = logging.getLogger(__name__)

_PLACE = ("problem", "agent", "round", "step")
_PARSE = ("run", *_PLACE, "parser", "answer", "correct", "how")
FIELDS = {"parses": _PARSE, "turns": (*_PARSE, "finish_reason", "overflow", "truncated", "completion")}
"""All that `reread` needs of these events."""

_Reading = dict[tuple[str, int, int, int], Graded]
_place, _graded = attrgetter(*_PLACE), attrgetter("answer", "correct", "how")
_said = attrgetter("completion", "finish_reason", "overflow", "truncated")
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
        run = self.summary["run"]
        if name not in self.agrees:
            for place, graded in msgpack.decode(zlib.decompress(self.packed), type=_Reading).items():
                (problem, agent, round, step), (answer, correct, how) = place, graded
                yield TurnParsed(
                    run=run,
                    problem=problem,
                    agent=agent,
                    round=round,
                    step=step,
                    parser=name,
                    answer=answer,
                    correct=correct,
                    how=how,
                )
        yield RunAmended(run=run, kind="reparsed", value=None if name == self.own else name)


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
    stored: dict[str, _Reading] = defaultdict(dict)
    new: _Reading = {}
    for problem, group in groupby(turns, attrgetter("problem")):
        together = {_place(turn): turn for turn in group}
        for place, turn in together.items():
            stored[turn.parser][place] = _graded(turn)
        if isinstance(source, Reader):
            posed[problem] = _posed_again(posed[problem], together.values(), source.kind)
            new.update(zip(together, _read_again(together.values(), posed[problem], source), strict=True))
    first = sorted(stored)
    recorded = {place: graded for parser in first for place, graded in stored[parser].items()}
    for parse in parses:
        stored[parse.parser][_place(parse)] = _graded(parse)
    if isinstance(source, str) and len(new := stored.get(source, {})) < len(recorded):
        cause = f"covers {len(new):,} of the {len(recorded):,} turns of" if new else "is not stored for"
        raise MadError(f'The reading "{source}" {cause} "{run}", which has: {", ".join(sorted(stored))}.')
    old = recorded | stored.get(in_force or "", {})
    changes = [
        {"run": run, **dict(zip(_PLACE, place, strict=True)), "gold": posed[place[0]].gold}
        | dict(zip(("before", "correct_before", "after", "correct_after", "how"), was[:2] + now, strict=True))
        for place, now in (new.items() if new != old else ())
        if (was := old[place])[:2] != now[:2]
    ]
    outcomes = [(bool(change["correct_before"]), bool(change["correct_after"])) for change in changes]
    summary = {
        "run": run,
        "parser_before": in_force or "+".join(first),
        "turns": len(old),
        "changed": len(changes),
        "fixed": outcomes.count((False, True)),
        "broken": outcomes.count((True, False)),
        "unparsed_before": sum(answer is None for answer, _, _ in old.values()),
        "unparsed": sum(answer is None for answer, _, _ in new.values()),
    }
    # A run that was resumed after an upgrade has part of a reading in its turns, which parses may complete.
    own = first[0] if len(first) == 1 else None
    whole = {name: read for name, read in stored.items() if name not in first or len(read) == len(recorded)}
    agrees = {name: read == new or _answers(read) == _answers(new) for name, read in whole.items()}
    return Reread(summary, changes, agrees, own, zlib.compress(msgpack.encode(new), 1))


def _lost_braces(problem: ProblemPosed) -> bool:
    """Release 0.2.0 kept `2^{n+1}` as `2^n+1`, and no text of it."""
    return problem.gold_text is None and bool(_LOST_BRACES.search(problem.gold or ""))


def _posed_again(problem: ProblemPosed, turns: Iterable[TurnTaken], kind: str | None) -> ProblemPosed:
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
    return replace(problem, kind=kind, gold=key, gold_text=gold)


def _read_again(turns: Iterable[TurnTaken], problem: ProblemPosed, source: Reader) -> Iterator[Graded]:
    """Turns that say the same are read once. Those of a kind that is not known keep their reading."""
    known: dict[object, Graded] = {}
    for turn in turns:
        if problem.kind not in KINDS and problem.kind != "choice":
            yield _graded(turn)
        elif turn.how == "endorsed":  # The answer stands in another turn's text.
            answer = answers.canonical(turn.answer, problem.kind, problem.choices)
            kept = answer == turn.answer and turn.parser == source.name
            yield answer, turn.correct if kept else answers.grade(answer, problem), turn.how
        else:
            yield known.get(said := _said(turn)) or known.setdefault(said, source.read(turn, problem))


def _warn(run: str, problems: Sequence[ProblemPosed], kind: str | None) -> None:
    if lost := sum(map(_lost_braces, problems)):
        logger.warning(
            f'Release 0.2.0 stored {lost:,} of the golds of "{run}" without their braces, so those may '
            "still be graded wrongly. To be sure, import or run it again under another name."
        )
    if not kind and (unknown := {problem.kind for problem in problems} - {*KINDS, "choice", "essay"}):
        logger.warning(f'"{run}" keeps its reading by the kind {min(unknown)}. Give --kind FILE.py:NAME.')


def _answers(reading: _Reading) -> dict[object, str | None]:
    return {place: answer for place, (answer, _, _) in reading.items()}
