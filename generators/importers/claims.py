"""The source's own answers and verdicts, as readings beside ours, and when they are the ones in force."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import lru_cache

from msgspec.structs import replace

from mad_store.generators import answers
from mad_store.generators.importers.base import SOURCE, Claim, Notes
from mad_store.schemas.events import Event, ProblemPosed, RunAmended, TurnParsed, TurnTaken

WITHOUT_GOLD = f"{SOURCE}:without-gold"
"""The source's reading of just the problems that have no gold, in a run where others have one."""

_canonical = lru_cache(maxsize=256)(answers.canonical)  # A problem's turns mostly claim the same few answers.


class Claims:
    """Those of one run. `unrepeatable` says that golds do not give the source's verdicts."""

    def __init__(self, run: str, notes: Notes, *, unrepeatable: bool) -> None:
        self.run, self.notes, self.unrepeatable = run, notes, unrepeatable
        self.golds = False
        self.without_gold: list[TurnParsed] = []

    def read(self, turn: TurnTaken, problem: ProblemPosed, claims: Mapping[str, Claim]) -> Iterator[Event]:
        self.golds |= problem.gold is not None
        for parser, claim in claims.items():
            if claim == (None, None):
                continue
            parsed = _reading(turn, problem, parser, claim)
            if parser == SOURCE and problem.gold is not None and parsed.correct != turn.correct:
                self.notes.say(
                    "our reading and the source's score {n turn} differently. "
                    f"--parser {answers.PARSER} and --parser source choose between them."
                )
            if parser == SOURCE and problem.gold is None and problem.kind != "essay":
                self.without_gold.append(parsed)
            yield parsed

    def in_force(self) -> Iterator[Event]:
        if self.unrepeatable:
            self.notes.say("we cannot repeat the grading of {n run}, so the source's verdicts are in force.")
            yield RunAmended(run=self.run, kind="reparsed", value=SOURCE)
        elif self.without_gold and not self.golds:
            self.notes.say("there are no golds in {n run}, so the source's reading is in force.")
            yield RunAmended(run=self.run, kind="reparsed", value=SOURCE)
        elif graded := [parsed for parsed in self.without_gold if parsed.correct is not None]:
            self.notes.say("the source's verdicts are in force for {n turn} without a gold.", len(graded))
            yield from (replace(parsed, parser=WITHOUT_GOLD) for parsed in graded)
            yield RunAmended(run=self.run, kind="reparsed", value=WITHOUT_GOLD)


def _reading(turn: TurnTaken, problem: ProblemPosed, parser: str, claim: Claim) -> TurnParsed:
    answer = _canonical(claim.answer, problem.kind, problem.choices)
    if claim.correct is None:
        correct = answers.grade(answer, problem)
    else:
        correct = claim.correct
        # Right and wrong turns alike need a ballot, or the verdict would choose who votes.
        if answer is None and (correct or (claim.answer != "" and not turn.empty)):
            answer = turn.answer or f"text {hashlib.sha256(turn.completion.encode()).hexdigest()[:8]}"
    return TurnParsed(
        run=turn.run,
        problem=turn.problem,
        agent=turn.agent,
        round=turn.round,
        step=turn.step,
        parser=parser,
        answer=answer,
        correct=correct,
    )
