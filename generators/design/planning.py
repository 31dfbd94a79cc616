"""From designs to the runs that will be recorded: windows, caps, problems, templates and seeds."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mad_store.generators import engines, tasks
from mad_store.generators.design.changes import Course
from mad_store.generators.design.designs import Design, Member, aside, repeated
from mad_store.generators.design.kinship import Kin, Tagged, draws_of, is_from_0_2, voices_of
from mad_store.generators.engines import options
from mad_store.generators.engines.base import ModelInfo, ModelSpec
from mad_store.generators.protocols.definition import DIGEST, Protocol
from mad_store.generators.protocols.messages import Wording
from mad_store.generators.protocols.play import Play
from mad_store.generators.protocols.prompts import KNOWN, templates_for
from mad_store.generators.protocols.rehearsal import Outline, rehearse
from mad_store.generators.recording.events import pose_problems, start_run, tag_run
from mad_store.generators.running.variation import Stored, Variation
from mad_store.generators.tasks.resuming import as_begun
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import JUDGE, Event, ProblemPosed, RunStarted, Seat

logger = logging.getLogger(__name__)

CAP_WITHOUT_WINDOW = 2048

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


class Plan(Struct, frozen=True, kw_only=True):
    start: RunStarted
    tags: dict[str, str]
    protocol: Protocol
    outline: Outline
    problems: Sequence[ProblemPosed]
    """Held once for all the runs on a task, so their `run` is that of the first."""
    models: tuple[str, ...]
    """Each seat's key among the planner's models. A scripted seat's is blank."""
    draws: str
    """The source of its seeds."""
    family: str
    """Equal for nested runs, which alone may share turns."""
    donors: Sequence[RunStarted] = ()
    """The stored runs that may lend it theirs."""
    variation: Variation | None = None
    kinds: Mapping[str, str] = {}
    """The problems that its stored turns took for another kind, and so asked for in another format."""

    def play(self, problem: ProblemPosed, stored: Stored) -> Play:
        start, varied = self.start, self.variation
        wording = wording_of(start, varied)
        protocol = varied.protocol(stored) if varied and varied.protocol else self.protocol
        chance = (varied and varied.chance) or self.draws
        if problem.problem in self.kinds:
            problem = replace(problem, kind=self.kinds[problem.problem])
        return Play(protocol, problem, start.agents, start.rounds, wording, chance)

    @property
    def window_needed(self) -> int:
        """The room for the longest prompt and its turn, were every turn to reach its cap."""
        caps = [seat.max_tokens or 0 for seat in self.start.seats]
        return max(
            (sum(caps[seat] * turns for seat, turns in one) for one in self.outline.contexts), default=0
        )

    def events(self) -> Iterator[Event]:
        yield self.start
        yield from (replace(problem, run=self.start.run) for problem in self.problems)
        yield from tag_run(self.start.run, self.tags)


def wording_of(start: RunStarted, varied: Variation | Course | None) -> Wording:
    templates = KNOWN | start.templates

    def in_round(round: int) -> Mapping[str, str]:
        own = varied and varied.templates(round)
        return {**templates, **own} if own else templates

    wording = Wording(
        templates=in_round,
        personas=[seat.persona_prompt for seat in start.seats],
        share_reasoning="share_reasoning" in start.settings,
    )
    if varied:
        wording.withholds = varied.withholds
    return wording


def default_cap(window: int | None) -> int:
    """A sixteenth of the window, so that 15 turns fit it. Rounds play no part: nested runs need one cap."""
    return max(window // 16, min(256, window // 4), 1) if window else CAP_WITHOUT_WINDOW


class Planner:
    """Consults each model and loads each task once, however many runs use it.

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
        self._began_in_0_2 = any(map(is_from_0_2, [*self._stored.values(), *(run for run, _ in earlier)]))
        self.models: dict[str, ModelSpec] = {}
        self._infos: dict[str, ModelInfo] = {}
        self._tasks: dict[bytes, tasks.Task] = {}
        self._posed: dict[bytes, list[ProblemPosed]] = {}
        self._outlines: dict[object, Outline] = {}
        self._sources: dict[str, object] = {}

    def plan(self, designs: Iterable[Design]) -> list[Plan]:
        designs = list(designs)
        members = [
            member
            for design in designs
            for member in (*design.roster, *design.further, design.judge)
            if member
        ]
        for member in members:
            self._kin.know(member.spec.name, member.table)
        plans = [self._plan(design) for design in designs]
        self._require_stated_caps(members)
        return plans

    def _plan(self, design: Design) -> Plan:
        stored, size = self._stored.get(design.name), len(design.roster)
        old = stored if stored and is_from_0_2(stored) else None
        subset = msgspec.json.encode((design.task, design.limit, design.problem_seed, not old))
        if subset not in self._tasks:
            self._tasks[subset] = tasks.load_task(
                design.task.source,
                limit=design.limit,
                problem_seed=design.problem_seed,
                passages=not old,
                **design.task.settings,
            )
            if old:
                self._tasks[subset] = as_begun(self._tasks[subset], old, self._stored_problems(old.run))
        task = self._tasks[subset]
        name = design.task.label or task.name
        if self._sources.setdefault(name, design.task) != design.task:
            raise MadError(
                f'Two tasks are called "{name}". Give each a [task.LABEL] table with a label of its own.'
            )
        question, response = _ARITHMETIC_EXAMPLES.get(task.settings.get("difficulty", ""), ("", ""))
        defaults = {"role": task.role, "example_question": question, "example_response": response}
        templates = templates_for(design.protocol, defaults | design.templates)
        if design.protocol.name == "sample" and design.rounds > 1:
            raise MadError(
                f'Run "{design.name}" has {design.rounds} rounds, but samples are drawn in one. '
                f"For the same budget ask for {design.agents * design.rounds} agents and 1 round."
            )
        begun_as = [*stored.seats[:size], *stored.seats[stored.agents :]] if stored else []
        seated = chain(begun_as, repeat(None))
        seats, models = map(
            list, zip(*(self._seated(one, next(seated), design) for one in design.roster), strict=True)
        )
        roster = list(seats)
        if subset not in self._posed:
            draft = start_run(design.name, design.protocol.name, roster, 1, task=name)
            self._posed[subset] = pose_problems(draft, task.problems)
        outline = self._outline(design, subset, templates)
        for member, (role, _) in zip(_further(design, outline), outline.further, strict=True):
            begun_seat = next(seated)
            seat, model = self._seated(member, begun_seat, design) if member else (Seat(), "")
            seats.append(replace(seat, role=role))
            models.append(model)
        origin = design.protocol.origin
        if origin and stored and DIGEST in stored.settings:
            # A mended protocol goes on with its run, as long as it asks for the stored turns as it did.
            origin = origin | {DIGEST: stored.settings[DIGEST]}
        start = start_run(
            design.name,
            design.protocol.name,
            (*repeated(roster, design.agents), *seats[size:]),
            design.rounds,
            agents=design.agents,
            rule=stored.rule if stored and not origin else design.protocol.rule,
            irregular=outline.irregular or bool(origin and stored and stored.irregular),
            task=name,
            planned=len(task.problems),
            seed=design.seed,
            problem_seed=design.problem_seed,
            templates=templates,
            settings=task.settings | design.settings | design.protocol.settings | origin,
            **self.engines_of(models),
        )
        donors = self._kin.of(start, roster, design.tags)
        begun = stored or next(iter(donors), None)
        start = replace(
            start, salt=begun.salt if begun else self._kin.salt([seat for seat in seats if seat.model])
        )
        # A stored run keeps its seeds, though today's start may hold settings that it did not record.
        draws = draws_of(replace(start, templates=stored.templates) if stored else start, roster)
        return Plan(
            start=start,
            tags=design.tags,
            protocol=design.protocol,
            outline=outline,
            problems=self._posed[subset],
            models=(*repeated(models[:size], design.agents), *models[size:]),
            kinds=self._kinds_in(begun, subset) if begun and is_from_0_2(begun) else {},
            draws=draws,
            family=draws + voices_of(start, roster),
            donors=[run for run in donors if run.salt == start.salt],
        )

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
        key = (
            protocol.function,
            repr(protocol.settings),
            design.agents,
            design.rounds,
            subset,
            *templates.items(),
        )
        if key not in self._outlines:
            wording = Wording(templates=lambda round: known)
            self._outlines[key] = rehearse(
                protocol, self._posed[subset][0], design.agents, design.rounds, wording
            )
        return self._outlines[key]

    def _seated(self, member: Member, begun: Seat | None, design: Design) -> tuple[Seat, str]:
        spread = len({member.temperature for member in design.roster}) > 1
        return self.seated(member, begun, design.name, design.top_p, spread=spread)

    def seated(
        self, member: Member, begun: Seat | None, run: str, top_p: float, *, spread: bool
    ) -> tuple[Seat, str]:
        """A member's seat, and its model's key. With `spread`, its temperature was not the user's choice."""
        model = self._as_begun(member.spec, begun)
        info = self._infos[model]
        return self._as_applied(_seat(member, info, top_p), info, run, spread), model

    def engines_of(self, models: Iterable[str]) -> dict[str, Any]:
        infos = [self._infos[model] for model in models if model]
        return {key: _joined(getattr(info, key) for info in infos) for key in ("engine", "engine_version")}

    def _as_applied(self, seat: Seat, info: ModelInfo, run: str, spread: bool) -> Seat:
        """A seat records no temperature that its server does not apply, unless its runs began that way."""
        if info.sampling == "free" or (info.sampling == "ignored" and self._began_in_0_2):
            return seat
        if seat.top_p != 1 or not (spread or seat.temperature == 1):
            does = "takes no other than 1" if info.sampling == "fixed" else "ignores both"
            raise MadError(
                f'Run "{run}" sets a temperature or top_p, but {seat.model} {does}. Leave them out.'
            )
        value = 1.0 if info.sampling == "fixed" else None
        return replace(seat, temperature=value, top_p=value)

    def _consult(self, spec: ModelSpec) -> str:
        key = msgspec.json.encode(spec, order="sorted").decode()
        if key not in self.models:
            info = engines.describe(spec)
            if self._began_in_0_2 and info.engine == "server":  # It knew only the window that a server lists.
                info = replace(info, context=info.listed_context)
            self.models[key], self._infos[key] = spec, info
        return key

    def _as_begun(self, spec: ModelSpec, seat: Seat | None) -> str:
        """A run goes on at the revision that it began with, though the hub's has moved."""
        key = self._consult(spec)
        begun = seat.revision if seat and seat.model == spec.name and not spec.revision else None
        if begun in (None, self._infos[key].revision):
            return key
        known = len(self.models)
        key = self._consult(replace(spec, revision=begun))
        if len(self.models) > known:
            logger.warning(
                "The stored runs of %s go on as revision %s, which they began with.", spec.name, begun
            )
        return key

    def _require_stated_caps(self, members: Sequence[Member]) -> None:
        """The default cap follows the window, so comparing windows under it would compare caps too."""
        uncapped = {member.spec.name for member in members if member.max_tokens is None}
        for name in sorted(uncapped):
            windows = {self._infos[key].context for key, spec in self.models.items() if spec.name == name}
            if len(windows) > 1:
                raise MadError(
                    f"{name} runs at {len(windows)} windows, and the default cap would change with them. "
                    "State max_tokens wherever the model is used."
                )
            if None in windows:
                logger.warning(
                    "The server does not give the window of %s, so the cap is %s tokens. "
                    "Set it with --max-tokens, or give --context.",
                    name,
                    CAP_WITHOUT_WINDOW,
                )


def _further(design: Design, outline: Outline) -> list[Member | None]:
    """Who fills each seat after the debaters. Nobody fills a scripted one."""
    spare, first = list(design.further), design.roster[0]
    alike = len({member.temperature for member in design.roster}) == 1
    usual = aside(first, first.temperature if alike else None)
    members = [
        None
        if scripted
        else design.judge
        if role == JUDGE and design.judge
        else spare.pop(0)
        if spare
        else usual
        for role, scripted in outline.further
    ]
    if spare:
        models = design.agents + len(design.further)
        raise MadError(
            f'There are {models} models, but run "{design.name}" has seats for {models - len(spare)}. '
            "Ask for more agents, or for fewer models."
        )
    return members


def _seat(member: Member, info: ModelInfo, top_p: float) -> Seat:
    template = member.spec.template_options
    return Seat(
        model=member.spec.name,
        revision=info.revision,
        quantization=info.quantization,
        template_options=msgspec.json.encode(template, order="sorted").decode() if template else None,
        label=member.table,
        options=options.recorded(member.spec.engine_options),
        served=info.served,
        persona=member.persona.name if member.persona else None,
        persona_prompt=member.persona.prompt if member.persona else None,
        temperature=member.temperature,
        top_p=top_p,
        max_tokens=member.max_tokens or default_cap(info.context),
        context=info.context,
    )


def _joined(texts: Iterable[str | None]) -> str | None:
    return "+".join(dict.fromkeys(filter(None, texts))) or None
