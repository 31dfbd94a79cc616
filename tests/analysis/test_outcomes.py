"""Runs whose problems end early, or hold turns that are no ballots."""

import pytest
from msgspec.structs import replace

from mad_store import MadError
from mad_store.analysis.outcomes import outcomes
from mad_store.analysis.progress import ballots, finished
from mad_store.db.handle import Handle
from mad_store.generators.recording import events as recording
from mad_store.schemas.events import ProblemEnded, Seat
from tests.plain_loops import assert_rows, rows_of
from tests.random_stores import events, written_run

# A string a round. Capitals are the three debaters' ballots, x is seat 0's draft, and then comes the judge.
PROBLEMS = {
    "early": ["AAAb"],
    "full": ["ABC", "xBBA", "BBAa"],
    "late": ["BBA", "a"],
    "open": ["AAA"],
    "silent": ["ABB", "AAB-"],
}


@pytest.fixture
def judged(store):
    seats = [Seat(model="m")] * 3 + [Seat(model="j", role="judge")]
    start = recording.start_run("run", "any name", seats, 3, planned=len(PROBLEMS))
    problems = [recording.Problem(id=id, question=id, choices=tuple("wxyz"), gold="A") for id in PROBLEMS]
    stored = [start]
    for posed in recording.pose_problems(start, problems):
        stored.append(posed)
        for round, said in enumerate(PROBLEMS[posed.problem], 1):
            for place, answer in enumerate(said.replace("x", "")):
                agent, text = place if answer.isupper() else 3, f"Answer: {answer.upper()}"
                turn = recording.take_turn(
                    start, posed, agent, round, text, prompt_tokens=1, completion_tokens=1
                )
                turn = replace(turn, ballot=agent < 3, unaided=round == 1 and agent < 3)
                if agent == 0 and "x" in said:
                    stored.append(replace(turn, ballot=False, answer="A", correct=True))
                    turn = replace(turn, step=1)
                stored.append(turn)
        if posed.problem != "open":
            stored.append(ProblemEnded(run="run", problem=posed.problem, round=round))
    Handle(store.path).ingest(stored)
    return store


def answers(table):
    found = {}
    for row in rows_of(table.order_by("problem", "round")):
        found[row["problem"]] = found.get(row["problem"], "") + (row["answer"] or "-")
    return found


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (None, {"early": "BBB", "full": "ABA", "late": "BAA", "silent": "B--"}),
        ("plurality", {"early": "AAA", "full": "ABB", "late": "BBB", "silent": "BAA"}),
        ("unanimous", {"early": "AAA", "full": "---", "late": "---", "silent": "---"}),
        ("all-rounds", {"early": "AAA", "full": "ABB", "late": "BBB", "silent": "BAA"}),
    ],
)
def test_a_problem_that_ended_keeps_its_last_vote(judged, rule, expected):
    assert answers(outcomes(judged.scope(rule=rule), round="each")) == expected
    for round in (None, 2):
        votes = judged.vote(rule=rule, round=round, by_problem=True)
        assert answers(votes) == {id: said[(round or 3) - 1] for id, said in expected.items()}


def test_a_problem_without_an_ending_is_left_out(judged):
    assert_rows(
        judged.vote(), [{"rule": "judge", "problems": 4, "correct": 2, "undecided": 1, "left_out": 1}]
    )
    assert_rows(judged.scope().runs, [{"status": "partial", "model": "m", "agents": 3}])
    assert "open" not in finished(judged.scope()).problem.to_list()
    assert judged.votes.filter(lambda vote: vote.final).order_by("problem")["round"].to_list() == [1, 3, 2, 2]


def test_later_rounds_keep_the_turns_and_cost_nothing(judged):
    scope = judged.scope(where="problem in ('early', 'full')")
    carried = outcomes(scope, "carried", round="each").order_by("problem", "round").carried.to_list()
    assert carried == [False, True, True, False, False, False]
    spent = judged.measure(metric="generations", by="problem,round", where="problem in ('early', 'full')")
    assert spent.value.to_list() == [4, 4, 4, 3, 7, 11]
    cast = ballots(judged.scope(), round="each").order_by("problem", "round", "agent")
    assert "".join(cast.answer.to_list()) == "AAA" * 3 + "ABCBBABBA" + "BBA" * 3 + "ABBAABAAB"
    assert ballots(judged.scope()).count().execute() == 12


def test_stopping_and_curves_count_debaters(judged):
    assert_rows(judged.stopping(), [{"problems": 4, "generations": 26, "generations_full": 26}])
    assert_rows(judged.curve(k=[1]), [{"rule": "plurality", "accuracy": 0.5}])


def test_a_runs_vote_does_not_depend_on_the_default_rules_of_others(store):
    for rule in ("all-rounds", "at-least(1)", "confidence", "plurality", "mine.py:rule"):
        run = written_run(rule, "debate", ["m"] * 3, {"p": ("A", "AAA", "BBC")})
        for turn in run.turns:
            turn.confidence = 3.0**turn.agent if rule == "confidence" else None
        start, *others = events(run)
        Handle(store.path).ingest([replace(start, rule=rule), *others])
    assert store.vote("[acp]*", by_problem=True).answer.to_list() == ["A", None, "C", "B"]
    with pytest.raises(MadError, match="not built in"):
        store.vote()
