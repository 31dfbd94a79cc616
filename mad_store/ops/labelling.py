"""Labelling stored turns."""

from __future__ import annotations

import itertools
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mad_store.db.handle import Handle, Selectors
from mad_store.generators.engines.base import ModelSpec
from mad_store.generators.labelling import asking
from mad_store.generators.labelling.driver import Driver
from mad_store.generators.labelling.functions import Scorer
from mad_store.generators.labelling.grading import Grader, Question
from mad_store.generators.labelling.tables import LabelFile
from mad_store.generators.labelling.turns import Key, Turn, Value, in_context, key
from mad_store.log.admission import open_labeller, standing
from mad_store.log.manifest import Label
from mad_store.log.snapshot import Snapshot
from mad_store.log.writer import Writer
from mad_store.schemas.columns import label_name_fault
from mad_store.schemas.errors import MadError, near, some
from mad_store.schemas.events import TurnLabelled
from mad_store.schemas.functions import Spec

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.generators.running.scheduler import Progress

logger = logging.getLogger(__name__)

_COUNTS = ("labelled", "null", "earlier")
_AT_ONCE = 200_000  # Turns whose stored labels are held in memory together.


class _Said(NamedTuple):
    value: Value
    reply: str | None = None


class _Labelling:
    """One label over some runs: what is stored, what is missing, and where new values go."""

    def __init__(self, handle: Handle, runs: Selectors, name: str, shard: tuple[int, int]) -> None:
        self.handle, self.name, self.shard = handle, name, shard
        if fault := label_name_fault(name):
            raise MadError(f"A label cannot be called {name!r}: {fault}. Choose another --name.")
        self.runs, snapshot = set(handle.scope(runs).names), handle.log.snapshot()
        self.type = snapshot.labels[name].type if name in snapshot.labels else None
        self.lenders = {
            start.run: lenders
            for start in snapshot.events("runs", self.runs - snapshot.counts("turns").keys())
            if (lenders := {seat.source_run for seat in start.seats if seat.source_run})
        }
        self.runs = self.runs.difference(self.lenders).union(*self.lenders.values())
        if self.lenders:
            logger.info(
                "An ensemble shows the labels of the runs that lend its turns: %s.", some(self.lenders)
            )
        for (run, kind, tag), state in standing(snapshot, self.runs).items():
            if (kind, tag) == ("tagged", name) and state.value is not None:
                raise MadError(
                    f"{run} has a tag {name}, which --by would read instead. Choose another --name."
                )
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)

    def writer(self, source: str, type: Any) -> Writer:
        label = Label(self.name, type, source, None, {})
        return open_labeller(self.handle.log, label, sorted(self.runs), self.shard)

    def recorder(self, writer: Writer, source: str, model: str | None = None) -> Callable[[Any, _Said], None]:
        def record(place: tuple[str, Key], said: _Said) -> None:
            run, (problem, round, agent, step) = place
            number, text = (None, said.value) if isinstance(said.value, str) else (said.value, None)
            writer.append(
                TurnLabelled(
                    run=run, name=self.name, problem=problem, agent=agent, round=round, step=step,
                    number=number, text=text, source=source, model=model, completion=said.reply,
                )
            )  # fmt: skip
            self.counts[run]["null" if said.value is None else "labelled"] += 1

        return record

    def labels(self, snapshot: Snapshot, runs: Iterable[str]) -> dict[str, dict[Key, _Said]]:
        found: dict[str, dict[Key, _Said]] = defaultdict(dict)
        held = snapshot.labels[self.name].runs if self.name in snapshot.labels else {}
        for label in snapshot.events("labels", held.keys() & set(runs)):
            if label.name == self.name:
                value = label.text if label.number is None else label.number
                found[label.run][key(label)] = _Said(value, label.completion)
        return found

    def missing(
        self, driver: Driver[Any, Any, _Said], question: Callable[[Turn], Any], round: int | None
    ) -> tuple[Iterator[tuple[Any, Any]], int]:
        """The turns that lack the label, and at most how many. The driver learns those of their copies."""
        snapshot = self.handle.log.snapshot()
        turns = snapshot.counts("turns")
        held = snapshot.labels[self.name].runs if self.name in snapshot.labels else {}
        for run in self.runs:
            self.counts[run]["earlier"] = held.get(run, 0)
        unfinished = {run for run in self.runs if turns[run] > held.get(run, 0)}
        groups = _kin(snapshot, unfinished, held.keys()) if unfinished else []

        def places() -> Iterator[tuple[Any, Any]]:
            for group in groups:
                driver.forget()
                now = self.handle.log.snapshot(group)  # Labelling may outlast the files of an older one.
                stored = self.labels(now, group)
                for run, turn in _turns(now, stored):
                    if said := stored[run].get(key(turn)):
                        driver.remember(question(turn), said)
                for run, turn in _turns(now, group & unfinished):
                    wanted = round in (None, turn.round) and turn.position % self.shard[1] == self.shard[0]
                    if wanted and key(turn) not in stored[run]:
                        yield (run, key(turn)), question(turn)

        size = sum(turns[run] - held.get(run, 0) for run in unfinished)
        if round is not None:
            rounds = [
                one for run, one in snapshot.columns("turns", self.runs, ["run", "round"]) if one == round
            ]
            if not rounds:
                raise MadError(f"No turn of {some(self.runs)} is in round {round}. Rounds count from 1.")
            size = min(size, len(rounds))
        return places(), -(-size // self.shard[1])

    def result(self, cause: str) -> Table:
        rows = [
            {"run": run, **{name: self.counts[run][name] for name in _COUNTS}} for run in sorted(self.runs)
        ]
        if nulls := sum(counts["null"] for counts in self.counts.values()):
            logger.warning("%s is NULL for %s turns: %s.", self.name, f"{nulls:,}", cause)
        return self.handle.table(rows, {"run": "string", **dict.fromkeys(_COUNTS, "int64")})


def _kin(snapshot: Snapshot, runs: set[str], labelled: Collection[str]) -> list[set[str]]:
    """Groups of runs that share no turn with another group. Labelled runs join those that they can serve."""
    families = {run: {run} for run in {*runs, *labelled}}
    for run, origin in set(snapshot.columns("turns", list(families), ["run", "origin"], distinct=True)):
        if origin and (ours := families[run]) is not (theirs := families.setdefault(origin, {origin})):
            ours |= theirs
            families |= dict.fromkeys(theirs, ours)
    sizes, total = snapshot.counts("turns"), 0
    groups: dict[int, set[str]] = defaultdict(set)
    for family in {id(families[run]): families[run] for run in sorted(runs)}.values():
        groups[total // _AT_ONCE] |= family
        total += sum(sizes[run] for run in family)
    return list(groups.values())


def _turns(snapshot: Snapshot, runs: Collection[str]) -> Iterator[tuple[str, Turn]]:
    """Turns as the reading in force has them."""
    states = standing(snapshot, runs)
    for run, (problems, turns, parses) in snapshot.by_run(("problems", "turns", "parses"), runs):
        parser = getattr(states.get((run, "reparsed", "")), "value", None)
        in_force = (parse for parse in parses if parse.parser == parser)
        yield from zip(itertools.repeat(run), in_context(problems, turns, in_force))


def label(
    handle: Handle,
    runs: Selectors,
    *,
    name: str,
    from_: str | os.PathLike[str] | None,
    function: Spec | None,
    model: str | None,
    round: int | None,
    batch: int | None,
    shard: tuple[int, int],
    progress: Progress | None,
    **options: Any,
) -> Table:
    options = {option: value for option, value in options.items() if value not in (None, {}, [])}
    if sum(one is not None for one in (from_, function, model)) != 1:
        raise MadError("Give one of --from FILE, --function FILE.py:NAME and --model M with --prompt TEXT.")
    unused: dict[str, Any] = {"batch": batch} if function is None else {}
    unused |= {} if model else options
    unused |= {} if from_ is None else {"round": round, "shard": None if shard == (0, 1) else shard}
    for option in (option for option, value in unused.items() if value is not None):
        given = "--model" if model else "--function" if function else "--from"
        raise MadError(
            f"--{option.replace('_', '-').replace('-options', '-option')} does not go with {given}."
        )
    asking.check_options(shard, options.get("max_tokens", 1), options.get("temperature", 0))
    work = _Labelling(handle, runs, name, shard)
    if from_ is not None:
        return _from_file(work, Path(from_).expanduser(), selected=runs is not None)
    if model is not None:
        return _from_model(work, model, round, progress, **options)
    return _from_function(work, function, round, 64 if batch is None else batch, progress)


def _from_file(work: _Labelling, path: Path, *, selected: bool) -> Table:
    only = next(iter(work.runs)) if len(work.runs) == 1 and not work.lenders else None
    file = LabelFile(path, work.name, only, work.type)
    known = work.handle.log.snapshot().counts("runs")
    for run in sorted(file.runs.keys() - known.keys()) if not selected else ():
        raise file.fault(file.runs[run][0][1], f'there is no run "{run}". Near names: {near(run, known)}')
    work.runs &= file.runs.keys()
    if not work.runs:
        raise MadError(
            f"{path} has rows for {some(file.runs)}, and none of those is selected and has its own turns."
        )
    if others := file.runs.keys() - work.runs:
        logger.warning("Passed over the rows of %s.", some(others))
    source = f"file {path.name}"

    def values() -> Iterator[tuple[str, Key, Value, bool]]:
        snapshot = work.handle.log.snapshot(work.runs)
        for group in _kin(snapshot, work.runs, ()):
            stored, turns = work.labels(snapshot, group), defaultdict(set)
            for run, *place in snapshot.columns("turns", group, ["run", "problem", "round", "agent", "step"]):
                turns[run].add(tuple(place))
            for run in sorted(group & work.runs):
                earlier = {turn: said.value for turn, said in stored[run].items()}
                for turn, value in file.labels(run, turns[run], earlier):
                    yield run, turn, value, turn in earlier

    with work.writer(source, file.type) as writer:
        for _ in values():  # The whole file is checked before any of it is stored.
            pass
        record = work.recorder(writer, source)
        for run, turn, value, earlier in values():
            if earlier or value is None:
                work.counts[run]["earlier" if earlier else "null"] += 1
            else:
                record((run, turn), _Said(value))
    return work.result("their cells are blank")


def _from_function(
    work: _Labelling, spec: Any, round: int | None, batch: int, progress: Progress | None
) -> Table:
    if batch < 1:
        raise MadError("--batch is the number of turns in each call, so 1 or more.")
    scorer = Scorer(spec, work.type)
    with work.writer(scorer.source, None) as writer:
        driver: Driver[Any, Turn, _Said] = Driver(work.recorder(writer, scorer.source), Turn.identity)
        places, size = work.missing(driver, lambda turn: turn, round)

        def score(turns: list[Turn]) -> list[_Said]:
            if progress:
                progress(driver.counts.total(), size, 0)
            return list(map(_Said, scorer(turns)))

        driver.call(places, score, batch)
    return work.result("the function gave no value")


def _from_model(
    work: _Labelling,
    model: str,
    round: int | None,
    progress: Progress | None,
    *,
    prompt: str = "",
    choices: str | Sequence[str] = ("yes", "no"),
    max_tokens: int = 4096,
    temperature: float = 0.0,
    ray: str | None = None,
    **engine: Any,
) -> Table:
    grader = Grader(prompt, choices.split(",") if isinstance(choices, str) else choices)
    spec = ModelSpec(name=model, **engine)
    source = grader.source(spec, temperature)

    def read(_: Question, reply: Any, cut_off: bool) -> _Said:
        return _Said(grader.read(reply.completion, cut_off=cut_off), reply.completion)

    with work.writer(source, grader.type) as writer:
        driver: Driver[Any, Question, _Said] = Driver(work.recorder(writer, source, model))
        inquiry = asking.Inquiry(model, spec, driver, *work.missing(driver, grader.question, round), read)
        asking.ask([inquiry], temperature=temperature, max_tokens=max_tokens, ray=ray, progress=progress)
    logger.info("%s is model-labelled, by %s.", work.name, model)
    return work.result("no choice could be read in the reply, which is `completion` in the view `replies`")
