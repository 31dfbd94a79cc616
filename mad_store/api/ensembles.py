"""Votes that were never run: fewer samples, earlier stops, and rosters assembled from stored turns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from mad_store.api.polling import Polling
from mad_store.schemas.errors import MadError

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.ensembles import Lender, Voter
    from mad_store.analysis.own_rules import Rules
    from mad_store.analysis.votes import Ties
    from mad_store.api.core import Selectors
    from mad_store.schemas.events import ProblemPosed


class Ensembles(Polling):
    def curve(
        self,
        runs: Selectors = None,
        *,
        k: Sequence[int] | None = None,
        rule: Rules = None,
        ties: Ties = "first",
        calibrate: Selectors = None,
        in_sample: bool = False,
        weight: str | None = None,
        options: int = 10,
        parser: str | None = None,
    ) -> Table:
        """The accuracy of each run's first k unaided seats, and their tokens per problem."""
        from mad_store.analysis import curves

        if k and min(k) < 1:
            raise MadError(f"--k counts samples, so it is at least 1, not {min(k)}.")
        selection = self._select(runs, parser)
        [method] = self._methods(selection, rule, ties, calibrate, in_sample, weight, options, parser)
        return self._in_batches(
            selection,
            parser,
            [method],
            lambda part: curves.curve(self._ballots(part, method, "each", *curves.COLUMNS), part, method, k),
        )

    def stopping(
        self,
        runs: Selectors = None,
        *,
        lead: int | None = None,
        agreement: float = 1.0,
        ties: Ties = "first",
        parser: str | None = None,
    ) -> Table:
        """Accuracy and savings had each problem stopped once its vote was settled.

        Sampling stops when the leader is out of reach, or `lead` ballots ahead. A debate stops when the
        share `agreement` of its seats give one answer.
        """
        from mad_store.analysis.stopping import stopping

        if lead is not None and lead < 1:
            raise MadError(f"--lead counts ballots, so it is at least 1, not {lead}.")
        if not 0 < agreement <= 1:
            raise MadError(f"--agreement is a share of the seats, above 0 and at most 1, not {agreement}.")
        selection = self._select(runs, parser)
        [method] = self._methods(selection, ties=ties)
        return self._in_batches(
            selection, parser, [method], lambda part: stopping(part, method, lead=lead, agreement=agreement)
        )

    def assemble(
        self,
        runs: Selectors = None,
        *,
        name: str,
        models: Sequence[str] = (),
        agents: int | None = None,
        like: str | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> Table:
        """Store an ensemble of unaided turns from `runs` as a run, and return its seats. No turn is copied.

        `models` fill the seats in turn. `like` names a debate whose roster, budget and problems to match.
        """
        from msgspec.structs import replace

        from mad_store.analysis import ensembles
        from mad_store.generators.recording.events import start_run, tag_run
        from mad_store.schemas.events import RunAmended
        from mad_store.schemas.limits import MAX_AGENTS

        if agents is not None and not 1 <= agents <= MAX_AGENTS:
            raise MadError(f"--agents takes 1 to {MAX_AGENTS:,} seats, not {agents:,}.")
        views = self._scope(runs)
        roster: list[Voter] = [(model, None) for model in ([models] if isinstance(models, str) else models)]
        matched = None if like is None else self._one(like, "--like")
        if matched:
            if roster:
                raise MadError("--like takes the roster from its run. Drop --like or --model.")
            [debate] = self._events("runs", matched.names)
            roster = [(seat.model, seat.persona) for seat in debate.seats]
            agents = agents or debate.agents * debate.rounds
        found = [
            ensembles.Lender(**row)
            for row in self._rows(ensembles.lenders(views, matched and matched.problems))
        ]
        if matched:  # A control that repeated the debate's opening turns would not be independent of it.
            own = {draw for row in self._rows(ensembles.lenders(matched)) for draw in row["draws"]}
            found = [lender for lender in found if own.isdisjoint(lender.draws)]
        lent = ensembles.fill_seats(found, roster, agents)

        starts = {start.run: start for start in self._events("runs", {lender.run for lender in lent})}
        seats = [
            replace(starts[run].seats[agent], source_run=run, source_agent=agent, source_round=round)
            for run, agent, round, *_ in lent
        ]
        problems = self._common_problems(lent, matched.names[0] if matched else lent[0].run)
        start = start_run(name, "sample", seats, 1, task=lent[0].task, planned=len(problems))
        posed = [replace(problem, run=name, position=place) for place, problem in enumerate(problems)]
        self._ingest([start, *posed, *tag_run(name, tags or {}), RunAmended(run=name, kind="finished")])
        shown = ("run", "agent", "model", "persona", "source_run", "source_agent", "source_round")
        return self._scope(name).seats.select(*shown).mutate(problems=len(posed)).order_by("agent")

    def _common_problems(self, lent: Sequence[Lender], model_run: str) -> list[ProblemPosed]:
        """The problems of `model_run` that every lender answered, in its order."""
        from mad_store.analysis.ensembles import common_problems

        views = self._scope(sorted({lender.run for lender in lent}))
        seats = self._table([{"run": run, "agent": agent, "round": round} for run, agent, round, *_ in lent])
        golds = {row["problem_key"]: row["golds"] for row in self._rows(common_problems(views, seats))}
        problems = [
            problem for problem in self._events("problems", [model_run]) if problem.problem_key in golds
        ]
        if not problems:
            raise MadError(f"{', '.join(views.names)} share no problem. Select runs on the same problems.")
        for problem in problems:
            if len(differing := {*golds[problem.problem_key], problem.gold or "none"}) > 1:
                raise MadError(
                    f'Problem "{problem.problem}" has different golds in {", ".join(views.names)}: '
                    f"{', '.join(sorted(differing))}. Leave out the run whose gold is wrong."
                )
        return sorted(problems, key=lambda problem: problem.position)
