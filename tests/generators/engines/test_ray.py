import os
import signal
from contextlib import closing

import pytest

from mad_store.generators import engines
from mad_store.generators.engines.base import ModelSpec
from mad_store.schemas.errors import MadError
from tests.generators.engines.helpers import collect, request
from tests.servers import SMALL, MockServer, dead_url

ray = pytest.importorskip("ray")

from mad_store.generators.engines.ray_pool import RayPool, connect, layout  # noqa: E402

GPUS = [{"CPU": 4}, {"CPU": 32, "GPU": 4}, {"CPU": 8, "GPU": 2}]


@pytest.mark.parametrize(
    ("nodes", "options", "expected"),
    [
        (GPUS, {}, (6, {"num_gpus": 1, "num_cpus": 4})),
        (GPUS, {"tensor_parallel_size": 2}, (3, {"num_gpus": 2, "num_cpus": 8})),
        (GPUS, {"replicas": 2}, (2, {"num_gpus": 1, "num_cpus": 4})),
        ([{"CPU": 8}, {"CPU": 8}, {}], {}, (2, {"num_cpus": 8})),
        ([{"CPU": 8}], {"replicas": 3}, (3, {"num_cpus": 2})),
        ([{"CPU": 8}, {"CPU": 8}], {"replicas": 3}, (3, {"num_cpus": 4})),
    ],
)
def test_workers_fill_the_cluster(nodes, options, expected):
    assert layout(nodes, options) == expected


@pytest.mark.parametrize("options", [{"replicas": 7}, {"replicas": 0}, {"tensor_parallel_size": 8}])
def test_workers_that_cannot_fit_are_refused(options):
    with pytest.raises(MadError, match="replicas"):
        layout(GPUS, options)


def test_a_cluster_that_is_down(monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    with dead_url() as url, pytest.raises(MadError, match="refused"):
        connect(url.split("/")[2])


@pytest.fixture(scope="module")
def cluster():
    connect("local")
    yield
    ray.shutdown()


def pooled(name, server, **options):
    return RayPool(ModelSpec(name=name, base_url=server.url, engine_options=options), "local")


def test_a_local_cluster_stays_on_this_machine(cluster):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    assert "dashboard" not in ray._private.worker._global_node.all_processes


def test_turns_are_spread_and_a_killed_worker_loses_none(cluster, caplog, capfd):
    """The workers hold an engine that is quick to start. The last test gives them a real model."""
    with MockServer() as server, closing(pooled("mock", server, replicas=2)) as pool:
        while not all(worker.capacity for worker in pool.workers):
            pool.poll()
        for n in range(6):
            pool.submit(request(id=n))
        pool._deal()
        assert [len(worker.held) for worker in pool.workers] == [3, 3]
        os.kill(pool.workers[0].pid, signal.SIGKILL)
        replies = collect(pool, 6)
        assert [(r.id, r.completion) for r in replies] == [(n, "The answer is 4.") for n in range(6)]
        assert "worker was lost" in caplog.text
        while not all(worker.capacity for worker in pool.workers):
            assert pool.poll() == []
        assert len(pool.workers) == 2
    assert capfd.readouterr().out == ""


def test_a_model_that_does_not_load_ends_the_run(cluster):
    with MockServer() as server, pytest.raises(MadError, match=r"failed 3 times.*has no model"):
        pooled("no/such/model", server)


@pytest.mark.model
def test_mad_run_on_ray(cluster, mad, store):
    sizes = ("--limit", 2, "--agents", 2, "--rounds", 2, "--max-tokens", 8)
    command = ("run", "--model", SMALL, "--engine", "transformers", "--task", "arithmetic", *sizes)
    (row,) = mad(*command, "--ray", "local", "--format", "json").rows
    assert (row["generated"], row["failed"]) == (8, 0)
    assert all(store.turns.completion.to_pyarrow().to_pylist())
    assert mad(*command, "--format", "json").rows[0]["stored"] == 8  # Ray is no setting of the run.


@pytest.fixture(params=["mock", pytest.param("transformers", marks=pytest.mark.model)])
def on_ray(request, cluster, monkeypatch):
    """A model, and the flags that put it on Ray's workers."""
    if request.param == "transformers":
        yield SMALL, ("--engine", "transformers", "--ray", "local")
        return
    monkeypatch.setattr(engines, "is_local", lambda spec: True)
    with MockServer() as server:
        yield "mock", ("--base-url", server.url, "--ray", "local")


def test_a_protocol_file_and_its_fork_on_ray(on_ray, mad, store, tmp_path):
    """Workers get only messages, so they need neither the protocol's file nor the edit's."""
    (file := tmp_path / "mine.py").write_text(
        "def relay(table):\n  for seat in table.debaters: yield table.ask(seat, 1, sees=table.turns)\n"
        "def edit(turn):\n  return None if turn.agent else 'Surely, after all that: Answer: 777'\n"
    )
    sizes = ("--limit", 2, "--agents", 2, "--rounds", 1, "--max-tokens", 8)
    model, flags = on_ray
    design, pooled = ("--model", model, "--task", "arithmetic", *sizes), (*flags, "--format", "json")
    (row,) = mad("run", *design, "--protocol", f"{file}:relay", "--name", "d", *pooled).rows
    assert (row["generated"], row["failed"]) == (4, 0)
    rows = mad("fork", "d", "--name", "f", "--edit", f"{file}:edit", *pooled).rows
    assert [(row["generated"], row["shared"], row["edited"]) for row in rows] == [(2, 0, 2), (2, 2, 0)]
    second = store.turns.filter(lambda turn: turn.agent == 1).order_by("problem").to_pandas()
    parent, fork, control = (second[second.run == run] for run in ("d", "f", "f-control"))
    assert list(control.prompt_tokens) == list(parent.prompt_tokens) != list(fork.prompt_tokens)
    assert list(fork.seed) == list(control.seed) != list(parent.seed)
