"""Made-up studies whose true effects are known."""

import csv
import math
import random

import numpy as np

from mad_store.analysis.stats.comparison import Comparison
from mad_store.analysis.stats.pairing import Pair, match
from mad_store.analysis.stats.values import Source, Values
from mad_store.db.handle import Handle
from mad_store.generators.recording import events as recording
from mad_store.schemas.events import RunAmended, Seat


def rows(table):
    return table.to_pyarrow().to_pylist()


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def observations():
    """An unbalanced crossed design with awkward level names. lme4's fits of it are in lme4_fits.csv."""
    draw = random.Random(7)
    teams = [(draw.gauss(0, 1), draw.gauss(0, 0.7), draw.gauss(0, 0.8)) for _ in range(14)]
    tasks = [draw.gauss(0, 0.8) for _ in range(6)]
    nested = [[draw.gauss(0, 0.6) for _ in tasks] for _ in teams]
    rows = []
    for _ in range(700):
        team, task, arm, order = (int(draw.random() * n) for n in (14, 6, 3, 2))
        gap, tokens = draw.gauss(0, 1), draw.gauss(9000, 2000)
        level, slope, shift = teams[team]
        mean = level + tasks[task] + nested[team][task] + (0.5, -0.4, 0.9)[arm] + (0.6 + shift) * order
        mean += (0.5 + slope - 0.4 * order + 0.2 * arm) * gap + (tokens - 9000) / 8000 - 0.7
        rows.append(
            {
                "y": round(mean + draw.gauss(0, 1), 4),
                "right": int(draw.random() < 1 / (1 + math.exp(-mean))),
                "arm": ("a.1", "a:b [x]", "Z 9")[arm],
                "order": ("W-W-S", "S-W-W")[order],
                "gap": round(gap, 4),
                "tokens": round(tokens),
                "twin": 2 * round(gap, 4),
                "team": f"t{team}",
                "task": f"k{task}",
            }
        )
    return rows


def easy_task():
    """Six models that get most problems right, and a few problems that nearly all get wrong."""
    draw = random.Random(1)
    skills, eases = [draw.gauss(0, 0.8) for _ in range(6)], [draw.gauss(3, 2.5) for _ in range(40)]
    return [
        {
            "correct": int(draw.random() < 1 / (1 + math.exp(-skill - ease - gain))),
            "arm": arm,
            "model": f"m{model}",
            "problem": f"p{problem}",
        }
        for model, skill in enumerate(skills)
        for problem, ease in enumerate(eases)
        for arm, gain in (("control", 0), ("debate", 0.5), ("solo", -0.5))
    ]


def simulated_pairs(seed, *, share_turns, teams=40, problems=100):
    """Two arms whose true difference in accuracy is 0, though it varies by team and by problem.

    Arm A is a team's own draws. With `share_turns`, arm B is the majority of three of eight models' stored
    draws, as in an assembled ensemble; otherwise it has draws of its own. Chances are symmetric about a half.
    """
    draw = np.random.default_rng(seed)
    ease = draw.normal(0, 1, problems)

    def draws(count, by_team, by_problem):
        logits = ease + draw.normal(0, by_team, (count, 1)) + draw.normal(0, by_problem, problems)
        return draw.random((count, problems)) < 1 / (1 + np.exp(-logits))

    a = draws(teams, 0.2, 0.4)
    if share_turns:
        rosters = np.argsort(draw.random((teams, 8)))[:, :3]
        b = draws(8, 0, 0.4)[rosters].sum(axis=1) >= 2
    else:
        rosters = 8 + np.arange(teams)[:, None]
        b = draws(teams, 0.2, 0.4)
    source, names = Source(), [(arm, team) for arm in "ab" for team in range(teams)]
    posed = np.tile(np.arange(problems), 2 * teams)
    source.values = Values(names, [problems] * len(names), posed, value=np.concatenate([a, b]).ravel() * 1.0)
    source.paired, source.draws = True, lambda cell: rosters[cell[1]].tolist() if cell[0] == "b" else []
    return Comparison(source, source, [match(source, source, Pair(("a", n), ("b", n))) for n in range(teams)])


def run_events(name, answers, *, protocol="debate", models=None, task="sums", tags=None, golds=None, **more):
    """A run whose `answers[problem][round - 1]` has a letter for each seat. The gold is A.

    A lower-case letter is a turn that the cap cut off after it answered. Every turn has 10 prompt tokens for
    each round so far, and 5 of its own.
    """
    seats, rounds = len(next(iter(answers.values()))[0]), max(map(len, answers.values()))
    finished, context = more.pop("finished", True), more.pop("context", None)
    own = more.pop("facts", lambda agent, round: {})
    roster = [Seat(model=model, context=context) for model in models or ["m"] * seats]
    start = recording.start_run(name, protocol, roster, rounds, task=task, **more)
    problems = [
        recording.Problem(
            id=f"{name}-{key}",
            question=f"{task} {key}?",
            choices=("w", "x", "y"),
            gold=(golds or {}).get(key, "A"),
        )
        for key in answers
    ]
    posed = recording.pose_problems(start, problems)
    yield from (start, *posed, *recording.tag_run(name, tags or {}))
    for problem, said in zip(posed, answers.values(), strict=True):
        for number, letters in enumerate(said, 1):
            for agent, letter in enumerate(letters):
                facts = {"finish_reason": "length" if letter.islower() else "stop", "overflow": False}
                facts |= {"prompt_tokens": 10 * number, "completion_tokens": 5} | own(agent, number)
                yield recording.take_turn(start, problem, agent, number, f"Answer: {letter.upper()}", **facts)
    if finished:
        yield RunAmended(run=name, kind="finished")


def add_run(store, name, answers, **settings):
    Handle(store.path).ingest(run_events(name, answers, **settings))


def debate_saw(seats):
    return lambda agent, round: [(seat, earlier) for earlier in range(1, round) for seat in range(seats)]


def record(store, name, answers, *, task="sums", meta=None, saw=debate_saw, **settings):
    """As `add_run`, through `Store.record`. `saw` gives what a seat saw in a round, if that is known."""
    seats, rounds = len(next(iter(answers.values()))[0]), max(map(len, answers.values()))
    saw, settings = saw(seats) if saw is debate_saw else saw, {"models": ["m"] * seats} | settings
    with store.record(name, rounds=rounds, **settings) as run:
        for key, said in answers.items():
            posed = {"question": f"{task} {key}?", "choices": list("wxy"), "gold": "A"}
            run.problem(str(key), meta=(meta or {}).get(key, {}), **posed)
            for round, letters in enumerate(said, 1):
                for agent, letter in enumerate(letters):
                    facts = {"prompt_tokens": 10 * round, "completion_tokens": 5, "finish_reason": "stop"}
                    seen = {"saw": saw(agent, round)} if saw else {}
                    run.turn(str(key), agent, round, f"Answer: {letter}", **facts, **seen)


def random_answers(draw, chances, *, rounds=1, problems=20):
    """`chances` holds each seat's chance of being right."""
    return {
        key: [
            "".join("A" if draw.random() < p else draw.choice("BC") for p in chances) for _ in range(rounds)
        ]
        for key in range(problems)
    }


def plurality_is_right(letters):
    letters = letters.upper()
    return max(letters, key=letters.count) == "A"
