"""Two aliases or settings of one model stay two models in every analysis."""

import pytest

from mad_store import Store
from mad_store.db.handle import Handle, fetch_all
from mad_store.generators.recording.events import Problem, pose_problems, start_run, take_turn
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Seat
from tests.servers import MockServer

STUDY = """
name = "s"
limit = 2
max_tokens = 64
tasks = "q.jsonl"
rounds = 2
control = "uniform"
solo = true
arms.debate.models = ["low", "high"]
arms.mixed = { protocol = "debate", teams = [["low", "low", "high"]] }
"""
MIXED = "s-mixed-q-low+low+high-3x2"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The gold is 1. With low effort the model always says 2, and with high effort 1."""
    folder = tmp_path_factory.mktemp("twins")
    (folder / "q.jsonl").write_text('{"question": "p?", "gold": 1}\n{"question": "q?", "gold": 1}\n')
    with MockServer(lambda body: f"Answer: {1 + (body['effort'] == 'low')}") as server:
        tables = (
            f'[model.{level}]\nname = "mock"\nengine_options.extra_body.effort = "{level}"\n'
            for level in ("low", "high")
        )
        (folder / "s.toml").write_text(STUDY + "".join(tables))
        store = Store(folder / "runs.mad")
        store.run(folder / "s.toml", base_url=server.url)
        store.url = server.url
        yield store


def pairs(table, *columns):
    return sorted(tuple(row[name] for name in columns) for row in fetch_all(table))


@pytest.mark.parametrize(("runs", "metric"), [("arm=debate", "accuracy"), (MIXED, "turn_accuracy")])
def test_groups(store, runs, metric):
    found = store.measure(runs, metric=metric, by="model")
    assert pairs(found, "model", "value") == [("mock [high]", 1), ("mock [low]", 0)]


def test_flips_costs_and_solo_baselines(store):
    assert pairs(store.flips(MIXED, by="model"), "model", "pairs") == [("mock [high]", 2), ("mock [low]", 4)]
    costs = store.cost(MIXED, by="model")
    assert pairs(costs, "model", "generations") == [("mock [high]", 4), ("mock [low]", 8)]
    assert pairs(store.rescue(MIXED), "best_model", "best_solo", "rescue") == [("mock [high]", 1, -1)]


def test_a_label_pairs_with_itself_unless_the_labels_are_the_sides(store):
    cells = store.compare("arm=control", "arm=debate", pair="team", by_cell=True)
    assert pairs(cells, "team", "mean_a", "mean_b") == [("mock [high]", 1, 1), ("mock [low]", 0, 0)]
    cells = store.compare("arm=debate,lineup=low", "arm=debate,lineup=high", pair="model", by_cell=True)
    assert pairs(cells, "model", "delta") == [("mock", 1)]


def test_conformity_by_chance_is_that_of_the_label(store):
    assert pairs(store.measure(MIXED, metric="conformity"), "value", "chance") == [(0, 0)]


def test_ensembles(store):
    like = store.assemble("arm=control", name="like", like=MIXED).order_by("agent")
    assert [row["model"] for row in fetch_all(like)] == ["mock [low]", "mock [low]", "mock [high]"] * 2
    store.assemble("arm=control", name="by-label", models="low", agents=3)
    assert pairs(store.vote(["by-label", "like"]), "correct") == [(0,), (0,)]
    with pytest.raises(MadError, match=r"mock \[high\]"):
        store.assemble("arm=control", name="which", models="mock", agents=3)


def test_no_turn_of_the_other_label_is_planted(store):
    with pytest.raises(MadError, match="no wrong unaided turn"):
        store.fork(MIXED, name="f", plant={2: "wrong"}, from_="arm=control", base_url=store.url, dry_run=True)
    store.fork(MIXED, name="f", plant={0: "wrong"}, from_="arm=control", base_url=store.url, dry_run=True)


def test_no_tier_is_of_two_labels(store):
    with pytest.raises(MadError, match="several settings"):
        store.teams()


def test_the_report_sets_no_label_against_the_control_of_another(store, tmp_path):
    page = store.report(["arm=debate", "arm=control"], output=tmp_path / "r.html").read_text()
    assert "high-3x2-uniform-control s-debate-q-low" not in page
    assert "on 2 pairs of runs" in page


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ({"engine_options": {"extra_body": {"effort": "low"}}}, "mock [effort=low]"),
        ({"template_options": {"enable_thinking": False}}, "mock [enable_thinking=false]"),
    ],
)
def test_runs_from_flags_are_told_apart_by_their_settings(tmp_path, flags, name):
    """As it comes, the model gives the gold, and under either flag never."""
    (task := tmp_path / "q.jsonl").write_text(
        '{"question": "p?", "gold": 1}\n{"question": "q?", "gold": 1}\n'
    )
    store = Store(tmp_path / "runs.mad")
    with MockServer(
        lambda body: f"Answer: {1 + bool({'effort', 'chat_template_kwargs'} & {*body})}"
    ) as server:
        run = {"models": "mock", "task": task, "protocol": "solo", "base_url": server.url}
        store.run(**run, name="plain")
        store.run(**run, name="fast", seed=1, engine_options={"concurrency": 2})
        store.run(**run, **flags, name="set")
    assert pairs(store.measure(metric="accuracy", by="model"), "model", "value") == [("mock", 1), (name, 0)]
    assert pairs(store.measure("set", metric="accuracy", by="model"), "model") == [("mock",)]
    for voted, skill in (("plain", 1), ("set", 0)):  # Pooled, it would be 2/3.
        votes = store.vote(voted, weight=f"skill = {skill}", calibrate="*", by_problem=True)
        assert pairs(votes, "answer") == [(str(2 - skill),)] * 2


def test_one_alias_of_two_studies_is_told_apart_by_its_settings(tmp_path):
    (tmp_path / "q.jsonl").write_text('{"question": "p?", "gold": 1}\n')
    store = Store(tmp_path / "runs.mad")
    with MockServer(lambda body: f"Answer: {1 + (body['effort'] == 'low')}") as server:
        for level in ("low", "high"):
            table = f'model.m = {{ name = "mock", engine_options.extra_body.effort = "{level}" }}'
            (study := tmp_path / f"{level}.toml").write_text(
                f'tasks = "q.jsonl"\narms.solo.models = "m"\n{table}'
            )
            store.run(study, base_url=server.url)
    found = pairs(store.measure(metric="accuracy", by="model"), "model", "value")
    assert found == [("mock [m effort=high]", 1), ("mock [m effort=low]", 0)]


@pytest.mark.parametrize(
    ("engine", "seat", "other_engine", "models"),
    [
        ("vllm", {"template_options": '{"enable_thinking":false}'}, None, 1),
        ("vllm", {"template_options": '{"enable_thinking":false}'}, "server", 2),
        ("vllm", {"quantization": "awq"}, None, 1),
        ("vllm", {"quantization": "awq"}, "server", 1),
        ("vllm", {"quantization": "fp8"}, "vllm", 2),
        ("server", {"quantization": "fp8"}, "server", 2),
        ("server", {"quantization": "fp8"}, "vllm", 2),
    ],
)
def test_a_setting_that_is_not_known_is_no_difference(tmp_path, engine, seat, other_engine, models):
    """An import has no engine, and a server does not say how its checkpoint is quantised."""
    store = Store(tmp_path / "runs.mad")
    for name, own, settings in (("a", engine, seat), ("b", other_engine, {})):
        start = start_run(name, "solo", [Seat(model="m", **settings)], 1, task="t", planned=1, engine=own)
        [problem] = pose_problems(start, [Problem(id="p", question="p?", gold="1")])
        Handle(store.path).ingest([start, problem, take_turn(start, problem, 0, 1, "Answer: 1")])
    assert len(pairs(store.measure(metric="accuracy", by="model"), "model")) == models
