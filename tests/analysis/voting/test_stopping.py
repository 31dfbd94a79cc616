from collections import Counter

import pytest

from tests import plain_loops as plain
from tests.plain_loops import assert_rows, default_rule, rows_of, tokens
from tests.random_stores import equal


def plain_stop(run, turns, lead, agreement):
    """The turns spent, and those that vote."""
    seats = len(run.seats)
    if turns[-1].round == 1 and run.protocol != "sequential":
        camp_of = {turn.agent: place for place, camp in enumerate(plain.camps(turns)) for turn in camp}
        for k in range(1, seats + 1):
            counts = Counter(camp_of[agent] for agent in range(k) if agent in camp_of)
            top, second, *_ = [*sorted(counts.values(), reverse=True), 0, 0]
            if top - second > seats - k or (lead and top - second >= lead) or k == seats:
                return turns[:k], turns[:k]
    for round in range(1, turns[-1].round + 1):
        spent, ballots = turns[: round * seats], turns[(round - 1) * seats : round * seats]
        if seats == 1:
            settled = round > 1 and equal(spent[-1].answer, spent[-2].answer)
        else:
            settled = max(map(len, plain.camps(ballots)), default=0) / seats >= agreement
        if settled:
            break
    return spent, ballots


@pytest.mark.parametrize(("lead", "agreement"), [(None, 1.0), (2, 0.5)])
def test_stopping(world, lead, agreement):
    store, runs = world
    expected = []
    for run in runs:
        full, scores, spent, everything = plain.votes(run), [], [], []
        for problem in (problem for problem in run.problems if problem.id in full):
            turns, ballots = plain_stop(run, plain.turns_of(run, problem), lead, agreement)
            scores.append(plain.decide(ballots, len(ballots), problem, default_rule(run))["score"])
            spent, everything = spent + turns, everything + plain.turns_of(run, problem)
        expected.append(
            {"run": run.name, "accuracy": plain.average(scores), "generations": len(spent)}
            | {"accuracy_full": plain.summary(run, full)["accuracy"], "generations_full": len(everything)}
            | {"tokens": tokens(spent), "tokens_full": tokens(everything)}
        )
    rows = rows_of(store.stopping(lead=lead, agreement=agreement))
    assert_rows(rows, expected)
    assert rows[-1]["generations_saved"] > 0
    assert lead or rows[-1]["delta"] == 0
