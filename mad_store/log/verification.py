"""Checking a whole store: every file, every key and every prompt."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mad_store.log import admission, divergence, journal, manifest, parts, snapshot
from mad_store.log.checked import CheckedFile
from mad_store.log.manifest import Manifest
from mad_store.log.snapshot import Log, Snapshot
from mad_store.schemas.errors import DamageError
from mad_store.schemas.events import ProblemPosed, TurnTaken
from mad_store.schemas.prompts import place, prompt_hash, unpack
from mad_store.schemas.tables import TABLES

_place = operator.attrgetter("agent", "round", "step")


class Fault(NamedTuple):
    file: str
    runs: list[str]
    fault: str


def _file_faults(root: Path, listed: Manifest) -> Iterator[Fault]:
    absent = snapshot.absent(root, listed)
    for part in listed.parts:
        cause = absent.get(part.name)
        try:
            file = CheckedFile(root, part)
            while not cause and file.read(2**20):
                pass
        except DamageError:
            cause = "fails its checksum"
        if cause:
            yield Fault(part.name, list(part.runs), cause)
    for entry in listed.journals:
        try:
            journal.read([root / entry.name])
        except FileNotFoundError:
            yield Fault(entry.name, list(entry.runs), "is missing")
        except journal.Damaged as error:
            yield Fault(entry.name, list(entry.runs), f"is damaged after byte {error.offset}")


def _transcript_faults(problem: ProblemPosed | None, turns: list[TurnTaken]) -> Iterator[str]:
    if problem is None or {turn.problem_key for turn in turns} != {problem.problem_key}:
        yield "has turns but was not posed"
    elif len(set(map(_place, turns))) < len(turns):
        yield "has two turns for one agent and round"
    elif hasattr(turns[0], "prompt"):  # It is read only for the runs that have one.
        completions = {place(*_place(turn)): turn.completion for turn in turns}
        for turn in (turn for turn in turns if turn.prompt):
            try:
                if prompt_hash(unpack(turn.prompt or "", problem.question, completions)) == turn.prompt_hash:
                    continue
                cause = "does not match its hash"
            except KeyError:
                cause = "quotes a missing turn"
            yield f"has a prompt that {cause} (agent {turn.agent}, round {turn.round})"


def _turn_faults(state: Snapshot, runs: Iterable[str], *fields: str) -> Iterator[tuple[str, str]]:
    key = operator.attrgetter("run", "problem")
    problems = state.events("problems", runs, ("run", "problem", "problem_key", "question"))
    problem = next(problems, None)
    stored = state.events("turns", runs, (*TABLES["turns"].key, "problem_key", *fields))
    for (run, name), turns in itertools.groupby(stored, key=key):
        while problem and key(problem) < (run, name):
            problem = next(problems, None)
        posed = problem if problem and key(problem) == (run, name) else None
        yield from ((run, f'problem "{name}" {cause}') for cause in _transcript_faults(posed, list(turns)))


def _event_faults(state: Snapshot) -> Iterator[Fault]:
    started = state.counts("runs")
    for (_, name), cause in dict(admission.label_clashes([state])).items():
        yield Fault("labels", sorted(state.labels[name].runs), cause)
    for table, description in TABLES.items():
        runs = state.counts(table)
        faults = [(run, "the run has no start") for run in runs if run not in started]
        if table == "turns":
            # The texts are most of a store, and only a prompt's check needs them.
            prompted = {
                run for part in state.parts[table] for run in parts.holders(state.open(part), "prompt")
            }
            found = [
                *_turn_faults(state, prompted, "prompt", "prompt_hash", "completion"),
                *_turn_faults(state, runs.keys() - prompted),
            ]
            faults += sorted(found, key=lambda fault: fault[0])
        else:
            keys = map(
                operator.attrgetter("run", *description.key), state.events(table, runs, description.key)
            )
            faults += (
                (a[0], f"the key {a[1:]} is stored twice") for a, b in itertools.pairwise(keys) if a == b
            )
        for run, cause in faults:
            files = (part.name for part in state.manifest.parts if part.table == table and run in part.runs)
            yield Fault(", ".join(files) or "journals", [run], cause)


def verify(log: Log) -> list[Fault]:
    while True:
        try:
            listed = manifest.load(log.root)
        except manifest.Unreadable as error:
            return [Fault(error.name, [], error.cause)]
        faults = list(_file_faults(log.root, listed))
        names = manifest.load(log.root).names()
        if all(fault.file in names for fault in faults):  # Otherwise a file was retired while we read.
            try:
                return faults or list(_event_faults(log.existing()))
            except divergence.Diverged as error:
                return [Fault(name, runs, cause) for name, (runs, cause) in error.files.items()]
