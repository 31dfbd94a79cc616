"""The problems that B fixed and broke."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mad_store.display import grid, review
from mad_store.display.marked import paragraph
from mad_store.display.turns import Look
from mad_store.schemas.spelling import counted, percent
from mad_store.viewer.choices import Choices, picked
from mad_store.viewer.columns import Column
from mad_store.viewer.many_runs import VOTE
from mad_store.viewer.one_run import opening
from mad_store.viewer.source import Listing, Problems

if TYPE_CHECKING:
    from mad_store.ops.diffing import Review

_CHANGES = {"fixed": ("+ fixed", "green"), "broken": ("- broken", "red")}


class TwoRuns(Problems):
    OPTIONS = (*VOTE, "rule_a", "round_a", "rule_b", "round_b", "parser_b")

    @cached_property
    def _review(self) -> Review:
        return self.store.review(self.runs[0], self.runs[1], limit=0, **self.options)

    @cached_property
    def _pairs(self) -> dict[str, dict[str, Any]]:
        return {pair["problem_a"]: pair for pair in self._review.problems}

    def heading(self, width: int) -> Iterator[str]:
        row = self._review.row
        assert row
        for side in "ab":
            figure = f"{side.upper()} {percent(row[f'accuracy_{side}']):>6}  "
            yield from paragraph([(figure, "bold"), (row[f"run_{side}"], "heading")], width)
        yield from paragraph(next(review.findings(row)), width)
        counts = (
            f"{counted(row['paired'], 'paired problem')}: {row['fixed']:,} fixed, {row['broken']:,} broken"
        )
        yield from paragraph([(counts, "")], width)

    def overview(self, width: int) -> Iterator[str]:
        return review.overview(self._review, width, full=False)

    def listing(self) -> Listing:
        pairs = [pair for change in _CHANGES for pair in self._review.problems if pair["change"] == change]
        columns = [
            Column("problem", [(pair["problem_a"], "") for pair in pairs], least=20),
            Column("change", [_CHANGES[pair["change"]] for pair in pairs]),
            Column("vote in A", [review.vote(pair, "a") for pair in pairs], least=20),
            Column("vote in B", [review.vote(pair, "b") for pair in pairs], least=20),
        ]
        return Listing([pair["problem_a"] for pair in pairs], columns)

    def _both(self, names: Sequence[str], place: int, prompts: bool = False) -> list[list[grid.Turn]]:
        # A problem that is no longer paired, as in a round that one run lacks, keeps its id.
        in_b = [self._pairs[name]["problem_b"] if name in self._pairs else name for name in names]
        parser = self.options.get("parser")
        return [
            self._turns(0, names, place, prompts, parser=parser),
            self._turns(1, in_b, place, prompts, parser=self.options.get("parser_b", parser)),
        ]

    def preview(self, names: Sequence[str], place: int, width: int) -> Iterator[str]:
        a, b = review.as_voted(self._pairs[names[place]], self._both(names, place))
        yield from (*opening(a[0], width), *review.grids(a, b, width))

    def transcript(
        self, names: Sequence[str], place: int, width: int, look: Look, prompts: bool
    ) -> Iterator[str]:
        a, b = self._both(names, place, prompts)
        return review.side_by_side(self._pairs.get(names[place]), a, b, width, look)

    def command(self, choices: Choices, problem: str | None = None) -> str:
        reading = {} if problem is None else {"problem": problem, **picked(choices, "full", "prompts")}
        return self._command("diff", self.runs, **reading, **self.options)
