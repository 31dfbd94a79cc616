"""Seeded random runs as plain data, and a way to put them in a store.

They hold what trips a vote: ties, abstentions, voters below chance, numbers that are nearly equal, problems
without gold, unknown flags, and runs that are partial or ragged.
"""

import random
from dataclasses import dataclass, field
from decimal import Decimal

from msgspec.structs import replace

from mad_store.db.handle import Handle
from mad_store.generators.recording import events as recording
from mad_store.schemas.events import RunAmended, Seat

SKILL = {"weak": 0.15, "fair": 0.5, "strong": 0.8, None: 0.4}
NUMBERS = ["7", "-2", "12.5", "3.3333", "3.33333", "3.33341", "3.3336", "7.0001"]


@dataclass
class Turn:
    problem: str
    agent: int
    round: int
    answer: str | None
    correct: bool | None
    model: str | None = None
    persona: str | None = None
    unaided: bool = True
    overflow: bool | None = False
    truncated: bool | None = False
    confidence: float | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    seconds: float | None = None
    origin: str | None = None

    @property
    def completion(self):
        return "" if self.overflow else "Unsure." if self.answer is None else f"Answer: {self.answer}\nDone."


@dataclass
class Run:
    name: str
    protocol: str
    seats: list[tuple[str | None, str | None]]
    """Each seat's model and persona."""
    rounds: int
    problems: list[recording.Problem]
    task: str | None = "quiz"
    complete: bool = True
    max_tokens: int | None = 50
    seed: int | None = None
    turns: list[Turn] = field(default_factory=list)
    parser: str | None = None
    """An earlier parser to pass the answers off as, whose near numbers are one answer."""


def equal(a, b):
    if a is None or b is None:
        return False
    return a == b or (
        not a.isalpha() and not b.isalpha() and abs(Decimal(a) - Decimal(b)) <= Decimal("0.0001")
    )


def random_problems(rng, count=20, task="quiz"):
    problems = []
    for index in range(count):
        choices = tuple("wxyz"[: rng.randint(2, 4)]) if index % 2 else None
        gold = rng.choice("ABCD"[: len(choices)] if choices else NUMBERS)
        problems.append(
            recording.Problem(
                id=str(index), question=f"{task} {index}?", choices=choices, gold=None if index == 5 else gold
            )
        )
    return problems


def random_run(rng, name, protocol, seats, rounds, problems, *, shape="full", known=True, task="quiz"):
    """`shape` is full, partial (generation stopped) or ragged (problems end early, or lack a last seat)."""
    seats = [seat if isinstance(seat, tuple) else (seat, None) for seat in seats]
    run = Run(name, protocol, seats, rounds, problems, task, complete=shape != "partial", parser="mad-2")
    for problem in problems:
        places = [(round, agent) for round in range(1, rounds + 1) for agent in range(len(seats))]
        if shape != "full" and rng.random() < 0.4:
            places = places[: rng.choice([rng.randrange(len(places)), len(seats) * rng.randint(1, rounds)])]
        pool = "ABCD"[: len(problem.choices)] if problem.choices else NUMBERS
        for round, agent in places:
            model, persona = seats[agent]
            overflow, truncated = rng.choices([(False, False), (True, False), (False, True)], [30, 1, 1])[0]
            answer = problem.gold if rng.random() < SKILL[model] else rng.choice(pool)
            answer = None if overflow or rng.random() < 0.1 else answer
            alone = {"solo": round == rounds, "sequential": (round, agent) == (1, 0)}.get(
                protocol, round == 1
            )
            correct = None if problem.gold is None else equal(answer, problem.gold)
            turn = Turn(problem.id, agent, round, answer, correct, model, persona, alone, overflow, truncated)
            turn.confidence = rng.choice([0.1, 0.2, 0.3, 0.7])
            turn.prompt_tokens, turn.completion_tokens = rng.randint(10, 99), rng.randint(1, 50)
            turn.seconds = rng.random()
            if not known and not overflow and rng.random() < 0.3:
                turn.overflow = turn.truncated = turn.prompt_tokens = turn.seconds = None
            run.turns.append(turn)
    return run


def random_runs(seed):
    """Every protocol and shape on one task, with a solo run for each side."""
    rng = random.Random(seed)
    problems = random_problems(rng)
    team, kind = ["weak", "strong", "fair", "weak"], ("strong", "kind")
    return [
        random_run(rng, "debate", "debate", team, 3, problems),
        random_run(rng, "partial", "debate", team[:3], 3, problems, shape="partial"),
        random_run(rng, "personas", "debate", [kind, "strong", None], 2, problems[3:], known=False),
        random_run(rng, "ragged", "debate", team[:3], 4, problems, shape="ragged"),
        random_run(rng, "sample", "sample", team + team[:2], 1, problems),
        random_run(rng, "sequential", "sequential", ["weak", "weak", "strong"], 2, problems),
        random_run(rng, "solo-fair", "solo", ["fair"], 3, problems),
        random_run(rng, "solo-kind", "solo", [kind], 1, problems),
        random_run(rng, "solo-strong", "solo", ["strong"], 2, problems[:-2]),
        random_run(rng, "solo-unnamed", "solo", [None], 1, problems),
        random_run(rng, "solo-weak", "solo", ["weak"], 2, problems),
    ]


def events(run):
    seats = [Seat(model=model, persona=persona, max_tokens=run.max_tokens) for model, persona in run.seats]
    start = recording.start_run(run.name, run.protocol, seats, run.rounds, task=run.task, seed=run.seed)
    posed = {problem.problem: problem for problem in recording.pose_problems(start, run.problems)}
    yield start
    yield from posed.values()
    kept = ("overflow", "truncated", "confidence", "prompt_tokens", "completion_tokens", "seconds", "origin")
    for turn in run.turns:
        facts = {name: getattr(turn, name) for name in kept}
        taken = recording.take_turn(
            start, posed[turn.problem], turn.agent, turn.round, turn.completion, **facts
        )
        if run.parser:
            taken = replace(taken, parser=run.parser, answer=turn.answer)
            taken = taken if turn.correct is None else replace(taken, correct=turn.correct)
        yield taken
    if run.complete:
        yield RunAmended(run=run.name, kind="finished")


def fill(store, runs):
    Handle(store.path).ingest(event for run in runs for event in events(run))
    return store


def written_run(name, protocol, models, problems, **settings):
    """A run from `{problem: (gold, "AAB", "AAA")}`: a string a round, a letter a seat, `-` for no answer."""
    rounds = max(len(answers) for _, *answers in problems.values())
    posed = [
        recording.Problem(
            id=id, question=f"{id}?", gold=gold, choices=None if answers[0][0][0].isdigit() else tuple("wxyz")
        )
        for id, (gold, *answers) in problems.items()
    ]
    run = Run(name, protocol, [(model, None) for model in models], rounds, posed, **settings)
    for id, (_, *answers) in problems.items():
        for round, row in enumerate(answers, 1):
            for agent, answer in enumerate(row):
                run.turns.append(
                    Turn(id, agent, round, None if answer == "-" else answer, None, models[agent])
                )
    return run
