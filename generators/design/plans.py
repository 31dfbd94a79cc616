"""A run as it will be recorded, with all that generating it takes."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from mad_store.generators.design.courses import Course
from mad_store.generators.design.seating import Seated
from mad_store.generators.protocols.definition import Protocol
from mad_store.generators.protocols.play import Play
from mad_store.generators.protocols.rehearsal import Outline
from mad_store.generators.protocols.replaying import replay, replayed
from mad_store.generators.protocols.table import Request
from mad_store.generators.recording.events import tag_run
from mad_store.generators.running.copying import Copier, Stored
from mad_store.schemas.events import Event, ProblemPosed, RunStarted


class Plan(Struct, frozen=True, kw_only=True):
    start: RunStarted
    tags: dict[str, str]
    protocol: Protocol
    outline: Outline
    problems: Sequence[ProblemPosed]
    """Held once for all the runs on a task, so their `run` is that of the first."""
    models: tuple[str, ...]
    """Each seat's key among the seating's models. A scripted seat's is blank."""
    draws: str
    """The source of its seeds."""
    family: str
    """Equal for nested runs, which alone may share turns."""
    donors: Sequence[RunStarted] = ()
    """The stored runs that may lend it theirs."""
    course: Course
    former: Sequence[Seated] = ()
    """Who is in each of the course's former seats."""
    copier: Copier | None = None
    """A fork has one, and shares no turn with a nested run."""
    kinds: Mapping[str, str] = {}
    """The problems that its stored turns took for another kind, and so asked for in another format."""

    def play(self, problem: ProblemPosed, stored: Stored) -> Play:
        start, protocol = self.start, self.protocol
        if protocol.function is replay:
            protocol = replayed(protocol, self.donors[0], stored[self.donors[0].run])
        if problem.problem in self.kinds:
            problem = replace(problem, kind=self.kinds[problem.problem])
        wording = self.course.wording(start)
        return Play(protocol, problem, start.agents, start.rounds, wording, self.course.chance)

    def seated(self, request: Request) -> Seated:
        """Who answers a request."""
        for (seat, end, _), who in zip(self.course.former, self.former, strict=True):
            if seat == request.agent and request.round < end:
                return who
        return self.start.seats[request.agent], self.models[request.agent]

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
