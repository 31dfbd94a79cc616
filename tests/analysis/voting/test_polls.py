import pytest

from mad_store.schemas.errors import MadError
from tests.plain_loops import assert_rows, rows_of


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("vote", {"rule": ["majority", "oracle"], "round": 3, "ties": "split"}),
        ("vote", {"weight": "confidence - avg(confidence) OVER ()"}),
        (
            "vote",
            {"rule": lambda ballots: ballots.confidence - ballots.confidence.mean(), "by_problem": True},
        ),
        ("vote", {"weight": "rank() over (partition by vote order by confidence)"}),
        ("vote", {"rule": "dawid-skene"}),
        ("vote", {"rule": "log-odds", "calibrate": "*", "where": "position > 3"}),
        ("curve", {"k": [2, 5]}),
        ("stopping", {}),
        ("rounds", {}),
        ("flips", {"by": "model"}),
    ],
)
def test_batches_of_runs_change_no_result(world, monkeypatch, method, options):
    store, _ = world
    whole = rows_of(getattr(store, method)(**options))
    monkeypatch.setattr("mad_store.analysis.scope.BATCH", 300)
    assert_rows(rows_of(getattr(store, method)(**options)), whole)


def test_an_empty_list_selects_no_run(world):
    store, _ = world
    for method in (store.runs, store.vote, store.curve, store.flips, store.rounds, store.audit, store.cost):
        assert rows_of(method([])) == []
    with pytest.raises(MadError, match="--calibrate"):
        store.vote("sample", rule="accuracy", calibrate=[])
    with pytest.raises(MadError, match="no solo run"):
        store.influence("sequential", solo=[])
