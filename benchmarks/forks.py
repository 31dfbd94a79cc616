"""Forks: the turns that they generate, and the cost of a large one."""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from benchmarks.inputs import copied, kept, scratch, size
from benchmarks.instant import answering
from benchmarks.measure import Timed, apart, call
from benchmarks.rows import GB, LINEAR, Row
from mad_store import Store
from mad_store.db.handle import Handle
from mad_store.generators.engines.base import Request
from mad_store.schemas.events import Event

PROBLEMS = 30
SIZES = size((10_000, 100_000), (10, 100))


def wordy(request: Request) -> str:
    return f"Step {request.seed}. " * 30 + "Answer: 2"


def parent(
    path: Path, problems: int, answer: Callable[[Request], str], studies: int = 1, **settings: object
) -> Store:
    """A debate `d`, and `pool`, which holds a wrong turn on each problem."""
    lines = (f"{at},Question {at}?,1,{at % studies},{at // studies}\n" for at in range(problems))
    (task := path.with_suffix(".csv")).write_text("".join(["id,question,answer,study,place\n", *lines]))
    store = Store(path)
    with answering(answer):
        store.run(models="m", task=task, name="d", **{"protocol": "sequential", "rounds": 1} | settings)
    with answering(lambda request: answer(request)[:-1] + "23"[request.seed % 2]):
        store.run(models="m", task=task, name="pool", protocol="solo")
    return store


def generations() -> Iterator[Row]:
    asked: list[Request] = []
    with scratch() as folder:
        store = parent(folder / "runs.mad", PROBLEMS, wordy, protocol="debate", agents=3, rounds=3)
        with answering(lambda request: asked.append(request) or wordy(request)):
            # The plant reaches two later rounds of three seats, in the fork and in its control.
            for work, change, reached in (
                (
                    "a planted opening turn",
                    {"name": "planted", "plant": "0=wrong", "from_": "pool"},
                    2 * 3 * 2,
                ),
                ("an added judge", {"name": "judged", "judge": "m"}, 1),
            ):
                asked.clear()
                store.fork("d", **change)
                work = f"generated for {work}, in a 3 × 3 debate"
                yield Row(work, len(asked) / PROBLEMS, least=reached, most=reached, unit="turns a problem")


def multiplied(problems: int) -> Path:
    """A store of one problem, many times over. Generating it would take longer than forking it."""

    def events(one: Path) -> Iterator[Event]:
        source = Handle(parent(one, 1, wordy, agents=3).path)
        for run in ("d", "pool"):
            [start], [posed], turns = (list(source.events(t, [run])) for t in ("runs", "problems", "turns"))
            yield replace(start, planned=problems)
            for at in range(problems):
                own = {"problem": f"{at:06}", "problem_key": f"{at:016x}"}
                yield replace(posed, position=at, **own)
                yield from (replace(turn, completion=f"{at}. {turn.completion}", **own) for turn in turns)

    return kept(f"parent-{problems}.mad", lambda path: Handle(path).ingest(events(path.with_name("one.mad"))))


def forking(source: Path) -> Timed:
    """The plant goes to the last of three speakers, so there is only planning and copying."""
    with copied(source) as path, answering(wordy):
        return Timed(None, call(Store(path).fork, "d", name="f", plant="2=wrong", from_="pool")().seconds)


def large() -> Iterator[Row]:
    tenth, whole = (apart(forking, multiplied(problems))() for problems in SIZES)
    work, against = (
        f"plan and copy a fork and its control, {SIZES[1]:,} problems",
        f"10 times its time on {SIZES[0]:,}",
    )
    yield Row(work, whole, against, 10 * tenth.seconds, within=LINEAR, peak=GB)


PARTS = (generations, large)
