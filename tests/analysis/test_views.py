import pytest

from mad_store import MadError
from mad_store.db.handle import Handle
from mad_store.schemas.events import RunAmended, TurnParsed
from tests.plain_loops import rows_of

ROSTERS = {"wws": "wws", "sww": "sww", "control": "wws" * 3, "it's [odd]*": "wss", "a=b": "www"}


@pytest.fixture
def teams(store):
    for name, models in ROSTERS.items():
        heat = [1.0] * len(models)
        with store.record(
            name, models=list(models), temperatures=heat, tags={"lead": models[0], "x": "1,2"}
        ) as run:
            run.problem("p", question=" Two  and\ntwo?" if name == "wws" else "Two and two?", gold=4)
            run.turn("p", 0, 1, "Answer: 4")
    return store


def test_model_keeps_seat_order_and_team_keeps_proportions(teams):
    assert {row["run"]: (row["model"], row["team"]) for row in rows_of(teams.scope().runs)} == {
        "wws": ("w+s", "s+w+w"),
        "sww": ("s+w", "s+w+w"),
        "control": ("w+s", "s+w+w"),
        "it's [odd]*": ("w+s", "s+s+w"),
        "a=b": ("w", "w"),
    }


def test_problems_has_one_row_per_key(teams):
    assert teams.turns.join(teams.problems, "problem_key").count().execute() == len(ROSTERS)
    assert teams.problems.count().execute() == 1


def test_problems_holds_only_what_the_runs_agree_on(store):
    for name, gold in (("a", 4), ("b", 5)):
        with store.record(name, models=["m"]) as run:
            run.problem("p", question="Two and two?", gold=gold, meta={"level": "1", "split": name})
    [problem] = rows_of(store.problems)
    assert (problem["gold"], dict(problem["meta"])) == (None, {"level": "1"})
    assert [dict(row["meta"])["split"] for row in rows_of(store.run_problems.order_by("run"))] == ["a", "b"]


def test_selectors(teams):
    for selectors, names in [
        ("it's [odd]*", ["it's [odd]*"]),
        ("a=b", ["a=b"]),
        (["?w?", "wws"], ["sww", "wws"]),
        ("lead=w,team=s+w+w", ["control", "wws"]),
        ("x=1,2,agents=9,temperature=1", ["control"]),
        ("model=s*", ["sww"]),
        ("run=sww|control,persona=", ["control", "sww"]),
    ]:
        assert teams.scope(selectors).names == names
        assert sorted(teams.scope(selectors).turns.run.to_list()) == names
    for selector, hint in [
        ("contrl", "control"),
        ("led=w", "lead"),
        ("lead=x", "s, w"),
        ("lead=s,agents=9", "No run"),
    ]:
        with pytest.raises(MadError, match=hint):
            teams.scope(["wws", selector])


def test_the_reading_in_force_and_the_others(teams):
    def answers(parser=None):
        turns = teams.scope(["sww", "wws"] if parser is None else "wws", parser=parser).turns
        return [tuple(row.values()) for row in rows_of(turns.order_by("run").select("answer", "correct"))]

    first = teams.turns.parser.first().execute()
    Handle(teams.path).amend(
        [TurnParsed(run="wws", problem="p", agent=0, round=1, parser="mine", answer=None, correct=False)]
    )
    assert answers() == [("4", True), ("4", True)]
    assert answers("mine") == [(None, False)]
    Handle(teams.path).amend([RunAmended(run="wws", kind="reparsed", value="mine")])
    assert answers() == [("4", True), (None, False)]
    assert answers(first) == [("4", True)]
    with pytest.raises(MadError, match='no reading "mine"'):
        teams.scope(parser="mine")
