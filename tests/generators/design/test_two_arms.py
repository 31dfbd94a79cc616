"""Whatever changes a request, or who answers it, keeps two runs apart."""

import shutil
from pathlib import Path

import pytest

from mad_store import Store
from mad_store.schemas.errors import MadError
from tests.scripted import script
from tests.servers import MockServer

SECRET = "sk-made-up-0123456789"
RUN = {"models": "mock", "task": "arithmetic", "limit": 2, "protocol": "sample", "agents": 2}
STUDY = 'name = "s"\ntasks = "arithmetic"\nlimit = 2\nmax_tokens = 64\n'


class Checkpoint(MockServer):
    def __init__(self, root):
        super().__init__(lambda body: f"{root} {body.get('reasoning_effort')}")
        self.root = root

    def route(self, path, body, headers):
        status, answer, more = super().route(path, body, headers)
        for model in answer.get("data", ()):
            model["root"] = self.root
        return status, answer, more


def effort(level, **more):
    return {"engine_options": {"extra_body": {"reasoning_effort": level, **more}}}


def column(store, name, **equal):
    turns = store.turns.to_pyarrow().to_pylist()
    return [turn[name] for turn in turns if all(turn[key] == value for key, value in equal.items())]


def study(store, folder, text):
    (folder / "s.toml").write_text(STUDY + text)
    return store.run(folder / "s.toml").to_pyarrow().to_pylist()


def table(label, url, level="low"):
    options = f'engine_options.extra_body.reasoning_effort = "{level}"'
    return f'[model.{label}]\nname = "mock"\nbase_url = "{url}"\n{options}\n'


@pytest.mark.parametrize(("root", "level"), [("a", "high"), ("b", "low"), ("a", "low")])
@pytest.mark.parametrize("together", [True, False])
def test_two_labels_share_neither_turns_nor_seeds(store, tmp_path, root, level, together):
    with Checkpoint("a") as first, Checkpoint(root) as second:
        tables = {"x": table("x", first.url), "y": table("y", second.url, level)}
        for labels in [["x", "y"]] if together else [["x"], ["y"]]:
            rows = study(
                store, tmp_path, f"[arms.solo]\nmodels = {labels}\n" + "".join(map(tables.get, labels))
            )
            assert {(row["generated"], row["shared"]) for row in rows} == {(2, 0)}
        again = study(
            store, tmp_path, "[arms.solo]\nmodels = ['x', 'y']\nrounds = 2\n" + "".join(tables.values())
        )
    assert [(row["generated"], row["shared"]) for row in again] == [(2, 2)] * 2
    assert set(column(store, "completion", run="s-solo-arithmetic-y-1x2")) == {f"{root} {level}"}
    assert len({body["seed"] for body in first.requests + second.requests}) == 8


def test_a_run_goes_on_only_as_it_began_but_its_server_may_move(store):
    with Checkpoint("a") as first, Checkpoint("a") as moved, Checkpoint("b") as other:
        store.run(**RUN, **effort("low"), base_url=first.url, name="r")
        for again in ({"name": "r"}, {"extend": "r", "limit": 3}):
            with pytest.raises(MadError, match=r"options.*low.*high"):
                store.run(**RUN | again, **effort("high"), base_url=first.url)
            with pytest.raises(MadError, match="served: 'a' is stored, 'b' was given"):
                store.run(**RUN | again, **effort("low"), base_url=other.url)
        with pytest.raises(MadError, match="options"):
            store.run(**RUN, base_url=first.url, name="r")
        faster = {"engine_options": effort("low")["engine_options"] | {"concurrency": 3}}
        assert store.run(**RUN, **faster, base_url=moved.url, name="r").stored.to_list() == [4]
        assert store.run(extend="r", limit=3, base_url=moved.url, name="more").shared.to_list() == [4]
    assert column(store, "completion", run="more") == ["a low"] * 6


def test_no_secret_is_recorded_and_a_new_key_resumes(store):
    with MockServer() as server:
        for key in ("short", "other"):
            more = {"api_key": key, "user": SECRET, "to": [{"hook": "http://me:pw@host"}], "max_tokens": 5}
            store.run(**RUN, **effort("low", **more), base_url=f"{server.url}?key={SECRET}", name="r")
    seat = str(store.seats.to_pyarrow().to_pylist()[0])
    assert "low" in seat
    assert not any(secret in seat for secret in ("short", SECRET, "pw@"))


def test_what_the_release_did_not_record_matches_anything(tmp_path, monkeypatch):
    from tests import released

    store = Store(shutil.copytree(Path(__file__).parents[2] / "stores" / "begun.mad", tmp_path / "begun"))
    script(monkeypatch)
    (row,) = store.run(**released.FLAGS["sample"], **effort("high")).to_pyarrow().to_pylist()
    assert row["stored"] > 0
    longer = released.STUDY.replace("rounds = [1, 2]", "rounds = [3]")
    released.start(store, "study", tmp_path)
    (tmp_path / "pin.toml").write_text(longer)
    rows = store.run(tmp_path / "pin.toml").to_pyarrow().to_pylist()
    assert [(row["generated"], row["shared"]) for row in rows if row["rounds"] == 3] == [(6, 12)] * 2


@pytest.mark.parametrize(
    ("personas", "given", "expected"),
    [
        (["none", "none", "low-agreeableness"], {}, [3 / 6, 4 / 6, 5 / 6]),
        (["high-extraversion"] * 3, {}, [1]),
        (["high-extraversion"] * 3, {"temperature": "spread"}, [3 / 6, 4 / 6, 5 / 6]),
    ],
)
def test_seats_stay_spread_unless_all_have_a_persona(store, tmp_path, monkeypatch, personas, given, expected):
    script(monkeypatch)
    store.run(models="m", task="arithmetic", limit=1, rounds=1, personas=personas, **given)
    keys = "".join(f'{key} = "{value}"\n' for key, value in given.items())
    study(store, tmp_path, f'{keys}models = "m"\nrounds = 1\n[arms.debate]\npersonas = [{personas}]')
    assert len(set(column(store, "run"))) == 2
    assert sorted(set(column(store, "temperature"))) == pytest.approx(expected)


def test_persona_debates_of_the_release_go_on_at_their_temperatures(tmp_path, monkeypatch):
    """The store has this run and this study, each without its last turns."""
    store = Store(shutil.copytree(Path(__file__).parents[2] / "stores" / "personas.mad", tmp_path / "old"))
    script(monkeypatch)
    personas = ["none", "low-agreeableness"]
    flags = {"models": "m", "task": "arithmetic", "limit": 2, "personas": personas, "max_tokens": 64}
    (row,) = store.run(**flags, rounds=2).to_pyarrow().to_pylist()
    assert (row["stored"], row["generated"]) == (4, 4)
    assert store.run(**flags, rounds=3, extend=row["run"]).shared.to_list() == [8]
    rows = study(store, tmp_path, f'models = "m"\nrounds = [2, 3]\n[arms.debate]\npersonas = [{personas}]')
    assert sum(row["stored"] for row in rows) == 4
    assert set(column(store, "temperature")) == {1.0}


@pytest.mark.parametrize("slip", ['[model.alhpa]\nname = "m"', '[task.Arithmetic]\ndifficulty = "hard"'])
def test_a_misspelt_table_is_refused(store, tmp_path, slip):
    with pytest.raises(MadError, match=r"would have no effect.*without a table: (alpha|arithmetic)"):
        study(store, tmp_path, f'models = "alpha"\n[arms.solo]\n{slip}')


def test_a_second_value_for_one_option_is_refused(mad):
    result = mad("run", "--model", "m", "--task", "arithmetic", "--temperature", 0.2, "--temperature=1")
    assert result.code == 2
    assert "--temperature takes one value" in result.err


def test_a_run_that_the_release_began_without_a_window_goes_on_so(tmp_path):
    """It ran one of two shards on llama.cpp, whose window that release did not read."""

    class LlamaCpp(MockServer):
        def route(self, path, body, headers):
            listed = {"data": [{"id": "mock", "owned_by": "llamacpp", "meta": {"n_ctx": 4096}}]}
            return (200, listed, {}) if path == "/v1/models" else super().route(path, body, headers)

    store = Store(shutil.copytree(Path(__file__).parents[2] / "stores" / "windowless.mad", tmp_path / "old"))
    with LlamaCpp(vllm=False) as server:
        assert store.run(**RUN, base_url=server.url).stored.to_list() == [2]
        store.run(**RUN, base_url=server.url, name="new")
    assert [body["max_tokens"] for body in server.requests] == [2048] * 2 + [256] * 4


def test_a_server_that_comes_back_with_another_checkpoint_adds_no_turn(store):
    def restart(body):
        if len(server.requests) == 2:
            server.root = "b"
            raise ConnectionError
        return server.root

    with Checkpoint("a") as server:
        server.answer = restart
        store.run(**RUN, base_url=server.url, engine_options={"concurrency": 1})
    assert column(store, "completion") == ["a"]
