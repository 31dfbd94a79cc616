"""Which turns make up each vote, in a few runs at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from mad_store.analysis import equality
from mad_store.analysis.frames import Column, Frame, changes, groups, matches, ranges
from mad_store.analysis.progress import progress
from mad_store.analysis.scope import PROBLEM, Round, Scope
from mad_store.analysis.voting import dawid_skene, rules, skill
from mad_store.analysis.voting.weighing import ADDED, Rule, parts_of, weigh
from mad_store.schemas.errors import MadError, some
from mad_store.schemas.events import JUDGE
from mad_store.schemas.limits import MAX_ROUNDS

_ALWAYS = ("problem", "round", "agent", "answer", "correct")


class _Lookups:
    """What every batch of a scope looks up, queried once and only if one needs it."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    @cached_property
    def uneven(self) -> set[str]:
        """The runs in which some problems may be unfinished, end early or take no vote."""
        odd = {run for run, facts in self.scope.facts.items() if not facts.even}
        return odd | self.scope.source.essays.intersection(self.scope.names)

    @cached_property
    def progress(self) -> Frame:
        ends = progress(self.scope.whole.narrow(self.uneven))
        return self.scope.frame(ends.filter(ends.kind != "essay").select(*PROBLEM, "last"))

    @cached_property
    def kept(self) -> Frame:
        return self.scope.frame(self.scope.kept)

    @cached_property
    def calibration(self) -> Frame:
        return skill.calibration(self.scope.other(self.scope.options.calibrate))

    @cached_property
    def options(self) -> Frame:
        return skill.listed_options(self.scope)


class Poll:
    """The turns of some runs, and the `votes` that can be taken on them.

    A vote has its `run`, `problem`, `round`, `last` and `seats`, and three places in `turns`: `opening`, its
    problem's first turn; `start`, the first of the round whose ballots count; and `stop`, past the last turn
    that it may see. It includes the problems that --where leaves out, since they too show skill.
    """

    def __init__(
        self, scope: Scope, lookups: _Lookups, turns: Frame, round: Round | None, full: bool
    ) -> None:
        self.scope, self.turns, self._lookups, self._each = scope, turns, lookups, round == "each"
        facts = scope.facts.values()
        self.agents = np.array([run.agents for run in facts], int)
        self.rounds = np.array([run.rounds for run in facts], int)
        self.irregular = np.array([run.irregular for run in facts], bool)
        self.votes = self._votes(round, full)

    def _last(self, problems: Frame) -> np.ndarray:
        """Each problem's last round, or 0 if it takes no vote."""
        last = self.rounds[problems["run"]]
        if not self._lookups.uneven.isdisjoint(self.scope.names):
            ends = self._lookups.progress
            uneven = np.array([run in self._lookups.uneven for run in self.scope.names])[problems["run"]]
            last = np.where(uneven, np.append(ends["last"], 0)[matches(problems, ends, PROBLEM)], last)
        return last

    def _votes(self, round: Round | None, full: bool) -> Frame:
        """Cut the turns into problems and rounds, and find the round whose ballots each vote counts."""
        turns = self.turns
        opens = changes(turns["run"], turns["problem"])
        starts = np.flatnonzero(opens | changes(turns["round"]))  # Of each round of each problem.
        stops, rounds = np.append(starts[1:], len(turns))[: len(starts)], turns["round"][starts]
        firsts, owner = np.flatnonzero(opens[starts]), np.cumsum(opens[starts]) - 1
        problems = turns.select(*PROBLEM).take(starts[firsts])
        last, irregular = self._last(problems), self.irregular[problems["run"]]
        reach = np.where(irregular & (last > 0), self.rounds[problems["run"]], last)
        if round in ("each", None):
            voted, problem = ranges(np.ones_like(reach), reach + 1)
        else:
            problem = np.flatnonzero(last if round == "last" else reach >= round)
            voted = last[problem] if round == "last" else np.full(len(problem), round)

        span = max(MAX_ROUNDS, int(rounds.max(initial=0))) + 1
        latest = np.searchsorted(owner * span + rounds, problem * span + voted, "right") - 1
        held, cast = latest, stops - starts
        if irregular.any():  # A round without ballots, or past the problem's end, keeps those before it.
            cast = np.add.reduceat(turns["ballot"].astype(int), starts)
            held = np.maximum.accumulate(np.where(cast > 0, np.arange(len(cast)), -1))[latest]
        seats = self.agents[problems["run"][problem]]
        whole = (np.minimum(latest, held) >= firsts[problem]) & (
            cast[held] == seats if full else cast[held] > 0
        )
        whole &= irregular[problem] | (rounds[held] == voted)
        places = {"opening": starts[firsts[problem]], "start": starts[held], "stop": stops[latest]}
        return problems.take(problem).add(round=voted, last=last[problem], seats=seats, **places).take(whole)

    @cached_property
    def kept(self) -> np.ndarray:
        """Which votes are on problems in scope."""
        if self.scope.kept is None:
            return np.ones(len(self.votes), bool)
        return matches(self.votes, self._lookups.kept, PROBLEM) >= 0

    @cached_property
    def parser(self) -> Column:
        return self.scope.read("parser").columns["parser"]

    def same(self, a: Column, b: Column, votes: np.ndarray) -> np.ndarray:
        """Whether pairs of answers, with one list of texts, are equal as each of these votes takes them."""
        if not equality.any_fine(a.texts or ()):
            return a.values == b.values
        pair, parser = (
            np.tile(np.arange(len(votes)), 2),
            self.parser.take(self.votes["start"][np.tile(votes, 2)]),
        )
        return np.equal(*equality.choices(pair, Column.concat([a, b]), parser).reshape(2, -1))

    def cast(self, reads: Sequence[str] = (), *, only: np.ndarray | None = None) -> Frame:
        """The ballots of each `vote`, with the columns that a rule reads, and a `choice` for each answer."""
        votes, turns, earlier = self.votes, self.turns, "voted" in reads
        rows, vote = ranges(votes["opening" if earlier else "start"], votes["stop"])
        if "ballot" in turns and "ballot" not in reads:
            only = turns["ballot"] if only is None else only & turns["ballot"]
        if only is not None:
            rows, vote = rows[only[rows]], vote[only[rows]]
        if earlier:  # A tie goes to the lowest seat, and then to the earliest round.
            rows = rows[np.lexsort((turns["agent"][rows], vote))]
        needs = (*reads, *skill.VOTER * ("skill" in reads or "inferred" in reads))
        names = dict.fromkeys(
            (
                "run",
                *_ALWAYS,
                *needs,
                *["problem_key"] * ("skill" in reads),
                *["_setup"] * ("_setup" in turns),
            )
        )
        ballots = turns.select(*(name for name in names if name not in ADDED)).take(rows).add(vote=vote)
        choice = ballots["answer"]
        if equality.any_fine(turns.texts("answer")):
            choice = equality.choices(vote, ballots.columns["answer"], self.parser.take(rows))
        return self._described(ballots.add(choice=choice), reads)

    def _described(self, ballots: Frame, reads: Sequence[str]) -> Frame:
        """Add those of `ADDED` that are read."""
        votes, vote, options = self.votes, ballots["vote"], self.scope.options
        if "seats" in reads:
            ballots = ballots.add(seats=votes["seats"][vote])
        if "voted" in reads:
            ballots = ballots.add(voted=self.turns["round"][votes["start"]][vote])
        if "options" in reads or "inferred" in reads:
            ballots = ballots.add(options=skill.options(votes, self._lookups.options, options.options)[vote])
        if "inferred" in reads:
            pool, _ = groups(votes, ["run", "round"] if self._each else ["run"])
            ballots = ballots.add(inferred=dawid_skene.inferred(ballots, pool[vote]))
        if "skill" in reads:
            if options.calibrate is None:
                evidence = skill.own_evidence(self.turns, self.scope.facts.values())
            else:
                evidence = self._lookups.calibration
                ballots = skill.with_tasks(ballots, self.scope.facts.values())
            ballots = ballots.add(skill=skill.skill(ballots, evidence, in_sample=options.in_sample))
        return ballots

    def weighed(self, rule: Rule) -> Frame:
        """The ballots of the votes in scope, as `deciding` takes them."""
        ballots = self.cast(rule.reads)
        if rule.windowed and rule.parts and not rule.built_in and len(ballots):
            # It sees one voted round at a time, and every problem, so that no option changes a vote.
            voted = self.votes["round"] * self._each
            rounds = [(voted == round)[ballots["vote"]] for round in np.unique(voted)]
            parts = Frame.concat([parts_of(rule, ballots.take(rows)) for rows in rounds if rows.any()])
            if len(rounds) > 1:
                parts = parts.take(np.argsort(np.concatenate([np.flatnonzero(rows) for rows in rounds])))
            ballots = ballots.add(**parts.columns)
        kept = ballots if self.scope.kept is None else ballots.take(self.kept[ballots["vote"]])
        return weigh(self.scope, rule, kept)


def polls(
    scope: Scope, rule: Rule, round: Round | None, columns: Sequence[str] = (), *, full: bool = True
) -> Iterator[Poll]:
    """A scope's votes on some round, batch by batch, with what the rule reads and these `columns` of turns.

    Without a round, there is a vote on each, and they all learn together. Unless `full`, it may lack seats.
    """
    _check(scope, rule)
    wanted = [*_ALWAYS, *columns, *rule.reads]
    if rule.learns:
        wanted += skill.EVIDENCE
    if voters := rule.learns or "inferred" in rule.reads:
        wanted += skill.VOTER
    if any(run.irregular for run in scope.facts.values()):
        wanted.append("ballot")
    wanted = [name for name in dict.fromkeys(wanted) if name not in ADDED]
    lookups = _Lookups(scope)
    for turns in [scope.read(*wanted)] if rule.spans_runs else scope.batches(*wanted):
        part = scope.narrow(turns.texts("run"))
        yield Poll(
            part, lookups, skill.with_setups(turns, part.facts.values()) if voters else turns, round, full
        )
    scope.source.tell_reading(scope.names, scope.options.parser)


def _check(scope: Scope, rule: Rule) -> None:
    if rule.built_in is rules.judge and scope.options.rule:
        judged = scope.having(f"FROM seats WHERE role = '{JUDGE}'")
        if lacking := set(scope.names).difference(judged.names):
            raise MadError(
                f"The rule judge needs a seat with that role, and there is none in {some(lacking)}."
            )
