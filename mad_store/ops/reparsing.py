"""Reading stored turns again."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

from mad_store.analysis.scope import Scope
from mad_store.db.handle import Handle, Selectors
from mad_store.schemas.errors import MadError, some
from mad_store.schemas.tables import TABLES

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.frames import Frame
    from mad_store.generators.answers.readers import Reader
    from mad_store.generators.labelling.readings import Reread

logger = logging.getLogger(__name__)

_TURN = {"run": "string", "problem": "string", "agent": "int64", "round": "int64", "step": "int64"}
_CHANGE = _TURN | dict.fromkeys(("before", "after", "gold", "how"), "string")
_CHANGE |= dict.fromkeys(("correct_before", "correct_after"), "boolean")
_SUMMARY = dict.fromkeys(("run", "parser_before", "parser"), "string")
_SUMMARY |= dict.fromkeys(("turns", "changed", "fixed", "broken", "unparsed_before", "unparsed"), "int64")
_SUMMARY |= dict.fromkeys(("accuracy_before", "accuracy", "delta"), "float64")
_SHOWN = 8


def reparse(
    handle: Handle,
    runs: Selectors = None,
    *,
    function: str | Callable[..., Any] | None = None,
    kind: str | Callable[..., Any] | None = None,
    name: str | None = None,
    parser: str | None = None,
    dry_run: bool = False,
    by_turn: bool = False,
) -> Table:
    from mad_store.generators.answers.readers import reader

    if parser is not None and any(given is not None for given in (function, kind, name)):
        raise MadError("--parser goes back to a stored reading, so it takes no --function, --kind or --name.")
    if name is not None and (not name.strip() or name == "source" or name.startswith("mad-")):
        raise MadError(f'A reading cannot be called "{name}": blank, source and mad-… are taken.')
    in_force = _settled(handle, runs)
    source = parser if parser is not None else reader(function, kind)
    reread = _reread(handle, in_force, source)
    name = source if isinstance(source, str) else _free_name(handle, source, name, reread, function is None)
    changes = [change for run in reread.values() for change in run.changes]
    result = (
        handle.table(changes, _CHANGE)
        if by_turn
        else handle.table(_summaries(handle, name, reread, changes), _SUMMARY)
    )
    if not dry_run:
        handle.amend(event for new in reread.values() for event in new.events(name))
    _tell(name, [] if by_turn else changes, reread, dry_run=dry_run)
    return result


def _settled(handle: Handle, runs: Selectors) -> dict[str, str | None]:
    """The runs that can take a new reading, each with the one in force."""
    rows = handle.rows(handle.scope(runs).runs.select("run", "parser", "status", "source", "assembled"))
    reasons = {
        "an ensemble follows the runs that lend its turns, so reparse those": [
            row["run"] for row in rows if row["assembled"]
        ],
        "turns still to come would lack the new reading, so finish a run first": [
            row["run"]
            for row in rows
            if row["status"] == "partial" and not (row["source"] or row["assembled"])
        ],
    }
    notes = [f"Left out {some(names)}: {reason}." for reason, names in reasons.items() if names]
    skipped = {run for names in reasons.values() for run in names}
    if len(skipped) == len(rows):
        raise MadError(" ".join(["There is no run to reparse.", *notes]))
    for note in notes:
        logger.warning(note)
    return dict(sorted((row["run"], row["parser"]) for row in rows if row["run"] not in skipped))


def _reread(handle: Handle, in_force: Mapping[str, str | None], source: Reader | str) -> dict[str, Reread]:
    from mad_store.generators.labelling.readings import FIELDS, reread

    stored = handle.log.snapshot(in_force.keys()).by_run(("problems", "turns", "parses"), in_force, **FIELDS)
    return {run: reread(run, *events, in_force=in_force[run], source=source) for run, events in stored}


def _free_name(
    handle: Handle, source: Reader, name: str | None, reread: dict[str, Reread], built_in: bool
) -> str:
    """A name that stands for no other answers in any run. Source code does not show all that it uses."""
    base = name or source.name
    agreements = [run.agrees for run in reread.values()]
    if name or not built_in:
        holders = handle.source.read_by(base) - reread.keys()
        agreements += [run.agrees for run in _reread(handle, dict.fromkeys(holders), source).values()]
    candidates = (f"{base}.{number}" if number > 1 else base for number in count(1))
    free = next(one for one in candidates if all(agrees.get(one, True) for agrees in agreements))
    if name and free != name:
        raise MadError(f'A reading called "{name}" is stored, with other answers. Choose another --name.')
    return free


@dataclass(frozen=True, eq=False)
class _Changed(Scope):
    """Runs as they would be read with some answers changed."""

    reading: str = ""
    changes: Sequence[dict[str, Any]] = ()

    def read(self, *columns: str) -> Frame:
        import numpy as np

        from mad_store.analysis.frames import Column, Frame, matches

        key = TABLES["turns"].key
        turns = super().read(*columns, *key, "answer", "correct")
        if changes := [change for change in self.changes if change["run"] in self.facts]:
            new = Frame.of({name: [change.get(name, 0) for change in changes] for name in (*key, "after")})
            graded = [change["correct_after"] for change in changes]
            correct = Column(np.array(graded, bool), np.array([one is not None for one in graded]))
            found = matches(turns, new, key)
            rows = np.where(found < 0, np.arange(len(turns)), len(turns) + found)
            after = Frame({"answer": new.columns["after"], "correct": correct})
            turns = turns.add(**Frame.concat([turns.select("answer", "correct"), after]).take(rows).columns)
        return turns.add(parser=Column(np.zeros(len(turns), np.int32), texts=[self.reading]))


def _summaries(
    handle: Handle, name: str, reread: dict[str, Reread], changes: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Vote before and after, with the changes laid over the stored turns."""
    from mad_store.analysis.voting.accuracy import vote

    before = handle.scope(list(reread))
    after = _Changed(before.source, before.names, before.options, reading=name, changes=changes)
    was, now = (
        {row["run"]: row["accuracy"] for row in side.rows(vote(side, by_problem=False))}
        for side in (before, after)
    )
    return [
        new.summary
        | {"parser": name, "accuracy_before": was[run], "accuracy": now[run]}
        | {"delta": None if was[run] is None or now[run] is None else now[run] - was[run]}
        for run, new in reread.items()
    ]


def _tell(name: str, changes: Sequence[dict[str, Any]], reread: dict[str, Reread], *, dry_run: bool) -> None:
    for change in changes[:_SHOWN]:
        before, after = ((change[side] or "no answer")[:40] for side in ("before", "after"))
        place = "{run}, problem {problem}, agent {agent}, round {round}".format_map(change)
        logger.info("%s: %s → %s", place, before, after)
    if len(changes) > _SHOWN:
        logger.info("… and %s more changed answers, which --by-turn lists.", f"{len(changes) - _SHOWN:,}")
    earlier = sorted({run.summary["parser_before"] for run in reread.values()} - {name})
    if dry_run:
        logger.info("A dry run: nothing was stored.")
    elif earlier[1:] or any(run.summary["parser_before"] not in run.agrees for run in reread.values()):
        # No one name gives them back: the runs differed, or one was resumed under a newer parser.
        logger.info('The reading "%s" is now in force, in place of %s.', name, some(earlier))
    elif earlier:
        logger.info('The reading "%s" is now in force. --parser %s gives the old one.', name, earlier[0])
    else:
        logger.info('The reading "%s" was in force already.', name)
