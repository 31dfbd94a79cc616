"""The problems of one run."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import ibis

from mad_store.db.handle import fetch_all
from mad_store.display import grid, replay
from mad_store.display.marked import paragraph
from mad_store.display.turns import Look
from mad_store.schemas.events import JUDGE
from mad_store.schemas.spelling import NULL
from mad_store.viewer.choices import Choices, picked
from mad_store.viewer.columns import Column
from mad_store.viewer.many_runs import VOTE, score
from mad_store.viewer.source import Listing, Problems

_READING = ("rule", "round", "parser")
_OPENING = 200
"""The characters of a question that a line may have room for."""


def opening(turn: grid.Turn, width: int) -> Iterator[str]:
    """A problem's heading and the start of its question, so that its grid stays in sight."""
    lines = list(replay.question(turn, width, Look()))
    yield from lines if len(lines) <= 4 else [*lines[:3], "…"]


class OneRun(Problems):
    OPTIONS = (*VOTE, "only", "search")

    @cached_property
    def _problems(self) -> list[dict[str, Any]]:
        """A row per problem, with a mark for each ballot."""
        t = self.store.show(self.runs[0], **self.options)
        mark = ibis.cases((t.answer.isnull(), NULL), (t.correct, "✓"), (~t.correct, "✗"), else_="•")
        mark = t.ballot.ifelse(mark, "[" + mark + "]")  # Else a judge would look like one more voter.
        marked = (t.ballot | (t.role == JUDGE)) & (t.kind != "essay")
        rounds = t.group_by(
            "position", "problem", "gold", "round", "vote", "vote_correct", "tie", "final"
        ).agg(
            question=t.question.substr(0, _OPENING).max(),
            marks=mark.group_concat("", where=marked, order_by=[t.agent, t.step]),
        )
        problems = rounds.group_by("position", "problem", "gold", "question").agg(
            marks=rounds.marks.group_concat(" ", order_by=rounds["round"]),
            **{name: rounds[name].max(where=rounds.final) for name in ("vote", "vote_correct", "tie")},
        )
        return fetch_all(problems.order_by("position"))

    @cached_property
    def _vote(self) -> dict[str, Any]:
        return fetch_all(self.store.vote(self.runs, **picked(self.options, *VOTE)))[0]

    def heading(self, width: int) -> Iterator[str]:
        yield from paragraph([(self.runs[0], "heading")], width)
        yield from paragraph(score(self._vote), width)

    def listing(self) -> Listing:
        rows = self._problems
        votes = [
            ("", "") if row["tie"] is None else grid.vote(row["vote"], row["vote_correct"], row["tie"])
            for row in rows
        ]
        columns = [
            Column("problem", [(row["problem"], "") for row in rows], least=16),
            Column("gold", [(row["gold"] or "", "") for row in rows], least=10),
            Column("vote", votes, least=14),
            Column("by round", [(row["marks"] or "", "") for row in rows], least=26),
            Column(
                "question", [(" ".join((row["question"] or "").split()), "dim") for row in rows], least=12
            ),
        ]
        return Listing([row["problem"] for row in rows], columns)

    def preview(self, names: Sequence[str], place: int, width: int) -> Iterator[str]:
        turns = self._turns(0, names, place, **picked(self.options, *_READING))
        yield from (*opening(turns[0], width), *replay.answers(turns, width))

    def transcript(
        self, names: Sequence[str], place: int, width: int, look: Look, prompts: bool
    ) -> Iterator[str]:
        return replay.problem(
            self._turns(0, names, place, prompts, **picked(self.options, *_READING)), width, look
        )

    def command(self, choices: Choices, problem: str | None = None) -> str:
        if problem is None:
            return self._command("show", self.runs, grid=True, **self.options)
        options = picked(choices, *_READING, "full", "prompts", "search")
        return self._command("show", [*self.runs, problem], **options)
