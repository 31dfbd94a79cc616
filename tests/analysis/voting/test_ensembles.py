import random
from dataclasses import replace

import pytest

from mad_store.db.handle import Handle
from mad_store.schemas.errors import MadError
from tests import plain_loops as plain
from tests.plain_loops import assert_rows, rows_of, tokens
from tests.random_stores import fill, random_problems, random_run, written_run


def test_an_assembled_ensemble_votes_like_a_run_and_stores_no_turn(store):
    rng = random.Random(7)
    problems = random_problems(rng)
    weak = random_run(rng, "weak", "sample", ["weak"] * 3, 1, problems)
    strong = random_run(rng, "strong", "solo", ["strong"], 2, problems[2:])
    fair = random_run(rng, "fair", "debate", ["fair", "fair"], 2, problems[:-1])
    fill(store, [weak, strong, fair])
    seats = rows_of(
        store.assemble(name="mix", models=["weak", "strong", "fair"], agents=4, tags={"arm": "e"})
    )
    lent = [(weak, 0, 1), (strong, 0, 2), (fair, 0, 1), (weak, 1, 1)]
    assert_rows(seats, [{"source_run": r.name, "source_agent": a, "source_round": n} for r, a, n in lent])

    turns = [
        replace(turn, agent=seat, round=1)
        for seat, (run, agent, round) in enumerate(lent)
        for turn in run.turns
        if (turn.agent, turn.round) == (agent, round) and 2 <= int(turn.problem) < 19
    ]
    mix = replace(
        weak, name="mix", seats=[run.seats[0] for run, _, _ in lent], problems=problems[2:-1], turns=turns
    )
    expected = [plain.summary(mix, plain.votes(mix, rule)) for rule in ("plurality", "log-odds")]
    assert_rows(rows_of(store.vote("arm=e", rule=["plurality", "log-odds"])), expected)
    assert rows_of(store.cost("mix"))[0]["tokens"] == tokens(turns)
    assert not Handle(store.path).counts("turns").get("mix")


def test_an_ensemble_like_a_debate_has_its_budget_and_none_of_its_turns(store):
    rng = random.Random(8)
    problems = random_problems(rng)
    pool = random_run(rng, "pool", "sample", ["weak", "fair"] * 2, 1, problems)
    copy = replace(pool, name="copy", turns=[replace(turn, origin="pool") for turn in pool.turns])
    debates = [random_run(rng, f"d{n}", "debate", ["fair", "weak"], n, problems[:5]) for n in (2, 3)]
    fill(store, [pool, copy, *debates])
    seats = rows_of(store.assemble(name="control", like="d2"))
    assert_rows(seats, [{"source_run": "copy", "source_agent": seat, "problems": 5} for seat in (1, 0, 3, 2)])
    with pytest.raises(MadError, match=r"needs 3 unaided draws of fair, and the selected runs have 2"):
        store.assemble(["pool", "copy", "d3"], name="more", like="d3")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (written_run("b", "solo", ["b"], {"p": ("B", "A")}), "different golds"),
        (written_run("b", "solo", ["b"], {"q": ("A", "A")}), "share no problem"),
        (written_run("b", "solo", ["b"], {"p": ("A", "A")}, task="exam"), "several tasks: exam, quiz"),
    ],
)
def test_runs_that_cannot_form_an_ensemble(store, other, message):
    fill(store, [written_run("a", "solo", ["a"], {"p": ("A", "A")}), other])
    with pytest.raises(MadError, match=message):
        store.assemble(name="both")
    assert store.scope().names == ["a", "b"]
