"""From designs to the runs that will be recorded: their problems, seats, templates and seeds."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from mad_store.generators import tasks
from mad_store.generators.design.courses import Course
from mad_store.generators.design.designs import Design, Member, aside, repeated
from mad_store.generators.design.kinship import Kin, Tagged, draws_of, is_from_0_2, voices_of
from mad_store.generators.design.plans import Plan
from mad_store.generators.design.seating import Seated, Seating
from mad_store.generators.protocols.definition import DIGEST
from mad_store.generators.protocols.messages import Wording
from mad_store.generators.protocols.prompts import KNOWN, templates_for
from mad_store.generators.protocols.rehearsal import Outline, rehearse
from mad_store.generators.recording.events import pose_problems, start_run
from mad_store.generators.tasks.resuming import as_begun
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import DEBATER, JUDGE, ProblemPosed, RunStarted, Seat

# Small models need to be shown the form of an answer. No generated problem has these operands.
_ARITHMETIC_EXAMPLES = {
    "easy": ("What is 104 + 23?", "104 + 23 = 127\nAnswer: 127"),
    "medium": ("What is 31 + 12 - 8?", "31 + 12 = 43\n43 - 8 = 35\nAnswer: 35"),
    "hard": ("What is 31 + 4 * 6?", "4 * 6 = 24\n31 + 24 = 55\nAnswer: 55"),
    "paper": (
        "What is 31 + 4 * 6 + 7 - 2 * 9?",
        "4 * 6 = 24\n2 * 9 = 18\n31 + 24 = 55\n55 + 7 = 62\n62 - 18 = 44\nAnswer: 44",
    ),
}


class Planner:
    """Loads each task once, however many runs use it.

    `stored` are resumed, and `earlier` may lend their turns. `posed` reads a stored run's problems.
    """

    def __init__(
        self,
        stored: Iterable[RunStarted],
        earlier: Sequence[Tagged] = (),
        posed: Callable[[str], Iterable[ProblemPosed]] = lambda run: (),
    ) -> None:
        self._stored_problems = posed
        self._kinds: dict[bytes, dict[str, str]] = {}
        self._kin = Kin(earlier)
        self._stored = {run.run: run for run in stored}
        known = [*self._stored.values(), *(run for run, _ in earlier)]
        self.seating = Seating(began_in_0_2=any(map(is_from_0_2, known)))
        self.models = self.seating.models
        self._tasks: dict[bytes, tasks.Task] = {}
        self._posed: dict[bytes, list[ProblemPosed]] = {}
        self._outlines: dict[object, Outline] = {}
        self._sources: dict[str, object] = {}

    def plan(self, designs: Iterable[Design]) -> list[Plan]:
        designs = list(designs)
        members = [one for each in designs for one in (*each.roster, *each.further, each.judge) if one]
        for member in members:
            self._kin.know(member.spec.name, member.alias)
        plans = [self._plan(design) for design in designs]
        self.seating.require_stated_caps(members)
        return plans

    def _plan(self, design: Design) -> Plan:
        stored, protocol = self._stored.get(design.name), design.protocol
        subset, name, task = self._task(design, stored if stored and is_from_0_2(stored) else None)
        question, response = _ARITHMETIC_EXAMPLES.get(task.settings.get("difficulty", ""), ("", ""))
        defaults = {"role": task.role, "example_question": question, "example_response": response}
        templates = templates_for(protocol, defaults | design.templates)
        if protocol.name == "sample" and design.rounds > 1:
            raise MadError(
                f'Run "{design.name}" has {design.rounds} rounds, but samples are drawn in one. '
                f"For the same budget ask for {design.agents * design.rounds} agents and 1 round."
            )
        outline = self._outline(design, subset, templates)
        team, others = self._seats(design, outline, stored)
        seated, roster = [*repeated(team, design.agents), *others], [seat for seat, _ in team]
        origin = protocol.origin
        if origin and stored and DIGEST in stored.settings:
            # A mended protocol goes on with its run, as long as it asks for the stored turns as it did.
            origin = origin | {DIGEST: stored.settings[DIGEST]}
        start = start_run(
            design.name,
            protocol.name,
            [seat for seat, _ in seated],
            design.rounds,
            agents=design.agents,
            rule=None if protocol.judged else protocol.defaults.rule,
            irregular=outline.irregular or bool(origin and stored and stored.irregular),
            task=name,
            planned=len(task.problems),
            seed=design.seed,
            problem_seed=design.problem_seed,
            templates=templates,
            settings=task.settings | design.settings | protocol.settings | origin,
            **self.seating.engines_of(seated),
        )
        donors = self._kin.of(start, roster, design.tags)
        begun = stored or next(iter(donors), None)
        speakers = [seat for seat, _ in (*team, *others) if seat.model]
        start = replace(start, salt=begun.salt if begun else self._kin.salt(speakers))
        # A stored run keeps its seeds, though today's start may hold settings that it did not record.
        draws = draws_of(replace(start, templates=stored.templates) if stored else start, roster)
        return Plan(
            start=start,
            tags=design.tags,
            protocol=protocol,
            outline=outline,
            problems=self._posed[subset],
            models=tuple(model for _, model in seated),
            kinds=self._kinds_in(begun, subset) if begun and is_from_0_2(begun) else {},
            draws=draws,
            course=Course(draws),
            family=draws + voices_of(start, roster),
            donors=[run for run in donors if run.salt == start.salt],
        )

    def _task(self, design: Design, old: RunStarted | None) -> tuple[bytes, str, tasks.Task]:
        """The key of its problems, its name and the task. `old` is the run if release 0.2.0 began it."""
        spec, limit, seed = design.task, design.limit, design.problem_seed
        subset = msgspec.json.encode((spec, limit, seed, not old))
        if subset not in self._tasks:
            task = tasks.load_task(
                spec.source, limit=limit, problem_seed=seed, passages=not old, **spec.settings
            )
            self._tasks[subset] = as_begun(task, old, self._stored_problems(old.run)) if old else task
        task = self._tasks[subset]
        name = spec.label or task.name
        if self._sources.setdefault(name, spec) != spec:
            raise MadError(f'Two tasks are called "{name}". Give each its own [task.ALIAS] table.')
        if subset not in self._posed:
            draft = start_run(design.name, design.protocol.name, [Seat()], 1, task=name)
            self._posed[subset] = pose_problems(draft, task.problems)
        return subset, name, task

    def _seats(
        self, design: Design, outline: Outline, stored: RunStarted | None
    ) -> tuple[list[Seated], list[Seated]]:
        """Those of the roster, and those after the debaters'."""
        begun = iter([*stored.seats[: len(design.roster)], *stored.seats[stored.agents :]] if stored else ())

        def seated(member: Member | None, role: str = DEBATER) -> Seated:
            was = next(begun, None)
            if not member:
                return Seat(role=role), ""
            seat, model = self.seating.seated(member, was, design.name, design.top_p, spread=design.spread)
            return replace(seat, role=role), model

        return [seated(one) for one in design.roster], [seated(*one) for one in _further(design, outline)]

    def _kinds_in(self, run: RunStarted, subset: bytes) -> dict[str, str]:
        if subset not in self._kinds:
            now = {problem.problem: problem.kind for problem in self._posed[subset]}
            stored = self._stored_problems(run.run)
            self._kinds[subset] = {
                old.problem: old.kind for old in stored if old.kind != now.get(old.problem)
            }
        return self._kinds[subset]

    def _outline(self, design: Design, subset: bytes, templates: dict[str, str]) -> Outline:
        protocol, known = design.protocol, KNOWN | templates
        shape = design.agents, design.rounds
        key = (protocol.function, repr(protocol.settings), shape, subset, *templates.items())
        if key not in self._outlines:
            self._outlines[key] = rehearse(protocol, self._posed[subset][0], *shape, Wording(lambda _: known))
        return self._outlines[key]


def _further(design: Design, outline: Outline) -> Iterator[tuple[Member | None, str]]:
    """Who fills each seat after the debaters, and its role. Nobody fills a scripted one."""
    spare, first = list(design.further), design.roster[0]
    for role, scripted in outline.further:
        if scripted:
            yield None, role
        elif role == JUDGE and design.judge:
            yield design.judge, role
        else:
            yield spare.pop(0) if spare else aside(first, None if design.spread else first.temperature), role
    if spare:
        models = design.agents + len(design.further)
        raise MadError(
            f'There are {models} models, but run "{design.name}" has seats for {models - len(spare)}. '
            "Ask for more agents, or for fewer models."
        )
