import gc

import ibis
import pytest

from mad_store import Store
from tests.plain_loops import assert_rows, rows_of
from tests.random_stores import fill, written_run

META = {"p": {"level": "10", "Sub ject": "it's"}, "q": {"level": "9"}, "r": {"level": "2.5", "id": "7a"}}


def graded(store, name="run", answers=("12", "11", "22")):
    with store.record(name, models=["m", "n"]) as run:
        for (id, meta), row in zip(META.items(), answers, strict=True):
            run.problem(id, question=f"{id}?", gold=1, meta=meta)
            for agent, answer in enumerate(row):
                run.turn(id, agent, 1, f"Answer: {answer}")
    return store


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("level >= 9", "pq"),
        ("LEVEL < 9.5 -- numbers, not text", "qr"),
        ("\"Sub ject\" = 'it''s'", "p"),
        ("id is null and position > 0", "q"),
        ("meta['id'] like '7%'", "r"),
    ],
)
def test_where_reads_columns_and_meta_keys(store, where, kept):
    scope = graded(store).scope(where=where)
    for table in (scope.problems, scope.turns, scope.outcomes, scope.ballots):
        assert set(table.problem.to_list()) == set(kept)
    for table in (store.vote(where=where), store.curve(where=where, k=[1]), store.stopping(where=where)):
        assert_rows(table, [{"problems": len(kept), "left_out": 0}])


def test_where_changes_no_vote(store):
    whole = rows_of(graded(store).vote(rule=["log-odds", "dawid-skene"], by_problem=True))
    assert (
        rows_of(store.vote(rule=["log-odds", "dawid-skene"], by_problem=True, where="level = 10"))
        == whole[:2]
    )


def test_a_result_stays_as_it_was_and_the_views_follow_the_store(store):
    results = graded(store).vote(), store.scope().turns.select("run", "answer").order_by("answer")
    before = [rows_of(table) for table in results]
    views = store.turns, store.votes, store.sql("from votes join runs using (run)")
    graded(Store(store.path), "later").reparse(function=lambda text: 1, name="ones")
    assert [rows_of(table) for table in results] == before
    for view in views:
        assert (set(view.run.to_list()), set(view.answer.to_list())) == ({"run", "later"}, {"1"})


def test_a_view_is_one_table_however_often_it_is_named(store):
    graded(store)
    assert store.turns.filter(store.turns.correct).count().execute() == 3
    assert store.votes.filter(store.votes.tie).count().execute() == 1


def test_dropped_results_are_freed(store):
    def held():
        gc.collect()
        store.vote()
        listed = "select table_name from duckdb_tables() union all select view_name from duckdb_views()"
        return len(rows_of(store.sql(listed)))

    kept = graded(store).vote(by_problem=True).filter(lambda row: row.correct)
    before = min(held(), held())
    for step in range(3):
        store.tag("run", {"step": step})
        rows_of(store.vote(weight=f"{step} + agent", where="level > 3"))
        rows_of(store.sql(f"select {step} from votes"))
    assert min(held(), held()) <= before + 2
    assert kept.count().execute() == 2


def test_results_join_with_a_users_own_table(store):
    fill(store, [written_run("run", "sample", ["a"], {"p": ("A", "A")})])
    joined = store.vote().join(ibis.memtable({"run": ["run"], "note2": ["x"]}), "run")
    assert store.scope().rows(joined)[0]["note2"] == joined.to_pandas().note2.item() == "x"
