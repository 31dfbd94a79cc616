"""A problem's rows as turns: their order, which are ballots, and what each saw."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from mad_store.generators.importers.base import SOURCE, Claim, Turn
from mad_store.generators.importers.labels import Labels
from mad_store.generators.importers.rows import Named, Row, read_messages
from mad_store.generators.importers.survey import Survey, may_vote
from mad_store.generators.inputs import cells
from mad_store.schemas.events import DEBATER, TurnRef
from mad_store.schemas.finish_reasons import is_fault

_FACTS: tuple[str, ...] = ("persona", "temperature", "prompt_tokens", "completion_tokens", "finish_reason")
_FACTS += ("overflow", "truncated", "confidence", "seconds", "reasoning")
_facts = attrgetter(*_FACTS)


@dataclass
class Layout:
    """How the rows of one run become turns."""

    run: Survey
    seats: dict[str, int]
    stepped: bool
    unanswered: str | None
    """What a blank `answer` claims."""
    labels: Labels
    labelled: set[str]
    """The columns that differ between a problem's turns. If `prompt` does, it is what each was sent."""

    def __post_init__(self) -> None:
        self.shift = int(self.run.first_round == 0)
        self.prompted, self.labelled = "prompt" in self.labelled, self.labelled - {"prompt"}

    def turns(self, rows: list[Row]) -> list[Turn]:
        ordered = [(row, self._turn(row), step) for (*_, step), row in self._in_order(rows)]
        if self.stepped:
            for _, spoken in groupby(ordered, key=lambda one: (one[0].round, one[0].agent)):
                self._number([(row, turn) for row, turn, _ in spoken])
        refs: dict[Named, TurnRef] = {}
        for row, turn, step in ordered if any(row.saw for row in rows) else ():
            ref = refs[row.agent, row.round, step] = TurnRef(turn.agent, turn.round, turn.step)
            refs.setdefault((row.agent, row.round, None), ref)
        for row, turn, _ in ordered:
            if row.saw is not None:
                turn.facts["saw"] = tuple(self._seen(row, turn, seen, refs) for seen in row.saw)
        return [turn for _, turn, _ in ordered]

    def _in_order(self, rows: list[Row]) -> list[tuple[tuple[int, int, int], Row]]:
        """The rows by round, seat and the table's step. A turn that failed gives way to its retry."""
        by_key: dict[tuple[int, int, int], Row] = {}
        for row in rows:
            if row.others.get("error", "0") not in ("false", "0", "None") and not row.completion.strip():
                row.finish_reason = "error"
            try:
                step = (cells.count(row.others.get("step")) or 0) if self.stepped else 0
            except ValueError as error:
                raise self.run.fault(row.number, f'column "step" {error}.') from None
            key = row.round, self.seats[row.agent], step
            if (first := by_key.setdefault(key, row)) is row or is_fault(row.finish_reason):
                continue
            if not is_fault(first.finish_reason):
                raise self.run.fault(
                    row.number,
                    f'problem "{row.problem}" has a second turn for agent {row.agent}, round {row.round} '
                    f'(the first is in row {first.number}). If these are separate runs, add a "run" column. '
                    'If the agent spoke twice, number its turns in a "step" column.',
                )
            by_key[key] = row
        return sorted(by_key.items())

    def _turn(self, row: Row) -> Turn:
        facts = dict(zip(_FACTS, _facts(row), strict=True))
        facts.update(role=row.role or DEBATER, ballot=may_vote(row.role, row.ballot), edited=bool(row.edited))
        if row.model:
            facts["model"] = row.model
        turn = Turn(self.seats[row.agent], row.round + self.shift, row.completion, facts, row.messages)
        if row.answer or self.unanswered is not None or row.correct is not None:
            turn.claims = {SOURCE: Claim(row.answer or self.unanswered, row.correct)}
        if self.labelled:
            turn.labels = self.labels.of(row, self.labelled)
        if self.prompted and not row.messages:
            with suppress(ValueError):
                turn.messages = read_messages(row.others.get("prompt"))
        return turn

    def _number(self, spoken: list[tuple[Row, Turn]]) -> None:
        """Count a seat's turns in a round. Its ballot is the one so marked, else the last that may be one."""
        marked = [row for row, _ in spoken if row.ballot]
        if marked[1:]:
            cause = f"this turn and that of row {marked[0].number} are both ballots of one agent and round."
            raise self.run.fault(marked[1].number, f"{cause} Keep one.")
        ballots = marked or [row for row, turn in spoken if turn.facts["ballot"]][-1:]
        for step, (row, turn) in enumerate(spoken):
            turn.step, turn.facts["ballot"] = step, row in ballots

    def _seen(self, row: Row, turn: Turn, seen: Named, refs: dict[Named, TurnRef]) -> TurnRef:
        agent, round, step = seen
        ref = refs.get(seen if self.stepped else (agent, round, None))
        if ref is None and agent in self.seats and self.run.first_round <= round <= row.round:
            self.run.source.notes.warn('"saw" lists {n turn} that the table lacks.')
            return TurnRef(self.seats[agent], round + self.shift, step or 0)
        if ref and (ref.round, ref.step if ref.agent == turn.agent else -1) < (turn.round, turn.step):
            return ref
        raise self.run.fault(
            row.number,
            f'"saw" lists agent {agent}, round {round}, which is no earlier turn of problem "{row.problem}". '
            "Name agents and rounds as their own columns do.",
        )
