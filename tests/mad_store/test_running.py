"""`mad run` with flags: settings, seeds, extending, resuming and stopping."""

import os
import signal

import pytest
from msgspec.structs import replace

from mad_store.cli.progress import status
from mad_store.generators import engines
from mad_store.generators.personas.traits import TRAITS
from mad_store.generators.running import families
from mad_store.schemas.errors import MadError
from tests.scripted import marked, script
from tests.servers import MockServer

RUN = ("run", "--model", "m", "--task", "arithmetic", "--limit", 4, "--format", "json")


@pytest.fixture
def fake(monkeypatch):
    return script(monkeypatch)


def turns(store, run):
    rows = store.turns.filter(store.turns.run == run).to_pyarrow().to_pylist()
    found = {(row["problem"], row["agent"], row["round"]): row for row in rows}
    assert len(found) == len(rows)
    return found


def seats(store, run, column):
    return store.seats.filter(store.seats.run == run).order_by("agent")[column].to_pyarrow().to_pylist()


def counts(rows):
    return [tuple(row[key] for key in ("generated", "shared", "stored", "failed")) for row in rows]


def test_seats_temperatures_and_the_matched_control(store, mad, fake):
    assert counts(
        mad(*RUN, "--model", "n", "--agents", 4, "--rounds", 2, "--control", "spread", "--name", "r").rows
    )
    assert seats(store, "r", "model") == ["m", "n", "m", "n"]
    assert seats(store, "r", "temperature") == [0.5, 0.625, 0.75, 0.875]
    assert seats(store, "r-control", "model") == ["m", "n"] * 4
    assert seats(store, "r-control", "temperature") == [0.5, 0.625, 0.75, 0.875] * 2
    mad(*RUN, "--control", "uniform", "--name", "u", "--top-p", 0.9, "--context", 32768, "--tag", "lab=7")
    assert seats(store, "u-control", "temperature") == [1.0] * 9
    assert {(request.top_p, request.max_tokens) for _, request in fake.sent[-72:]} == {(0.9, 2048)}
    assert [row["run"] for row in mad("runs", "lab=7,arm=control", "--format", "json").rows] == ["u-control"]


def test_personas_go_to_their_seats(store, mad, fake):
    personas = ["none", "Low_Agreeableness", "You are a pirate."]
    mad(*RUN, "--rounds", 1, "--name", "r", *(word for one in personas for word in ("--persona", one)))
    assert seats(store, "r", "persona") == [None, "low-agreeableness", "You are a pirate."]
    assert seats(store, "r", "temperature") == pytest.approx([3 / 6, 4 / 6, 5 / 6])
    systems = [request.messages[0]["content"].partition("\n\n")[2] for _, request in fake.sent[:3]]
    assert systems == ["", TRAITS["low-agreeableness"], "You are a pirate."]
    assert len(set(TRAITS.values())) == 8


def test_no_two_teams_or_protocols_share_a_draw(store, fake):
    team = {"models": ["a", "a", "b"], "task": "arithmetic", "limit": 3, "rounds": 1}
    others = [
        *({"protocol": protocol} for protocol in ("debate", "sequential", "sample", "solo")),
        *({"models": list(order)} for order in ("aba", "aac", "aaa", "aabb")),
        *({"models": list(order), "protocol": "sample"} for order in ("aba", "aac", "aaa")),
        *({"personas": ["none", "none", last]} for last in ("high-extraversion", "low-extraversion")),
        *({"temperature": 1}, {"temperature": 0.9}, {"seed": 1}),
    ]
    for other in others:
        store.run(**team | other)
    seeds = [request.seed for _, request in fake.sent]
    assert len(seeds) == len(set(seeds)) == 3 * (3 * len(others) + 1)


@pytest.mark.parametrize(
    ("base", "more", "expected"),
    [
        (("--rounds", 2), ("--rounds", 3, "--limit", 5), (21, 24, 0, 0)),
        (("--rounds", 2), ("--rounds", 1, "--limit", 2), (0, 6, 0, 0)),
        (("--protocol", "sample", "--model", "n", "--agents", 4), ("--agents", 7), (12, 16, 0, 0)),
        (
            ("--protocol", "sequential", "--persona", "low-extraversion", "--seed", 5),
            ("--rounds", 5),
            (12, 48, 0, 0),
        ),
    ],
)
@pytest.mark.parametrize("repeat_flags", [False, True])
def test_an_extended_run_is_what_it_would_have_been_alone(
    store, mad, fake, base, more, expected, repeat_flags
):
    mad(*RUN, *base, "--name", "base")
    words = (*RUN[1:], *base)
    kept = [
        word for pair in zip(words[::2], words[1::2], strict=True) if pair[0] not in more for word in pair
    ]
    flags = kept if repeat_flags else ("--format", "json")
    assert counts(mad("run", *flags, *more, "--extend", "base", "--name", "more").rows) == [expected]
    mad("run", *kept, *more, "--name", "alone")
    old, new, alone = (turns(store, run) for run in ("base", "more", "alone"))
    for key in ("seed", "completion", "prompt_hash", "unaided"):
        assert {place: turn[key] for place, turn in new.items()} == {
            place: alone[place][key] for place in alone
        }
    assert {place: turn["origin"] for place, turn in new.items()} == {
        place: "base" if place in old else None for place in new
    }


def test_a_copy_is_unaided_as_its_own_run_has_it_and_names_the_first_origin(store, mad, fake):
    mad(*RUN, "--protocol", "solo", "--name", "one")
    mad("run", "--extend", "one", "--rounds", 3, "--name", "three")
    mad("run", "--extend", "three", "--rounds", 2, "--name", "two")
    two = turns(store, "two")
    assert [(two["0", 0, n]["unaided"], two["0", 0, n]["origin"]) for n in (1, 2)] == [
        (False, "one"),
        (True, "three"),
    ]


@pytest.mark.parametrize("other", [("--agents", 5), ("--model", "n"), ("--seed", 1), ("--temperature", 1)])
def test_only_a_nested_run_can_extend_another(mad, fake, other):
    mad(*RUN, "--name", "base")
    result = mad("run", "--extend", "base", *other)
    assert (result.code, "--extend changes only" in result.err) == (2, True)


def test_a_control_is_extended_with_its_debate(mad, fake):
    mad(*RUN, "--rounds", 2, "--control", "spread", "--name", "base")
    result = mad("run", "--extend", "base", "--rounds", 3, "--control", "spread", "--format", "json")
    assert counts(result.rows) == [(12, 24, 0, 0)] * 2


def test_a_run_is_extended_only_with_its_own_problems(store, fake, tmp_path):
    task = tmp_path / "own.csv"
    task.write_text("question,gold\nHow many legs has a spider?,8\n")
    store.run(models="m", task=task, name="base")
    with pytest.raises(MadError, match="Give --task again"):
        store.run(extend="base", rounds=4)
    task.write_text("question,gold\nHow many legs has a cat?,4\n")
    with pytest.raises(MadError, match="other problems"):
        store.run(extend="base", rounds=4, task=task)


def test_failed_turns_stay_missing_until_the_same_command_is_run_again(store, mad, monkeypatch):
    monkeypatch.setattr(families, "HELD", 20)
    fake = script(
        monkeypatch, lambda model, request: marked(model, request) if request.id % 5 else OSError("503")
    )
    first = mad(*RUN)
    run = mad("runs", "--format", "json").rows[0]
    before = turns(store, run["run"])
    assert (first.code, run["status"]) == (2, "partial")
    assert f"{36 - len(before)} turns are missing. The commonest cause: 503" in first.err
    assert "partial" in mad("run", "--extend", run["run"], "--rounds", 4).err
    fake.reply, fake.sent = marked, []
    assert counts(mad(*RUN).rows) == [(36 - len(before), 0, len(before), 0)]
    assert len(fake.sent) == 36 - len(before)
    assert before.items() <= turns(store, run["run"]).items()
    fake.loads.clear()
    assert (counts(mad(*RUN).rows), fake.loads) == ([(0, 0, 36, 0)], [])
    assert mad("verify").code == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly(store, mad, monkeypatch, stop):
    def reply(model, request):
        if request.id == 20:
            os.kill(os.getpid(), stop)
        return marked(model, request)

    fake = script(monkeypatch, reply)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    result = mad(*RUN, "--name", "r")
    signal.signal(signal.SIGINT, usual)
    stored = len(turns(store, "r"))
    assert (result.code, fake.open, "the same command" in result.err) == (128 + stop, [], True)
    assert 21 - fake.capacity <= stored < 36
    assert not list(store.path.glob("journals/*"))
    fake.reply = marked
    assert counts(mad(*RUN, "--name", "r").rows) == [(36 - stored, 0, stored, 0)]


def test_other_settings_under_one_name_are_refused_before_any_load(mad, fake):
    mad(*RUN, "--name", "r")
    result = mad(*RUN, "--name", "r", "--seed", 3)
    assert (result.code, fake.loads) == (2, ["m"])
    assert "seed: 0 is stored, 3 was given" in result.err


@pytest.fixture
def hub(fake, monkeypatch):
    """`hub["main"]` is the latest commit, and `hub["opened"]` the revision that was last loaded."""
    state = {"main": "first"}

    def describe(spec):
        return replace(
            fake.describe(spec), revision=spec.revision or state["main"], quantization=spec.quantization
        )

    def open_engine(spec, **how):
        state["opened"] = spec.revision or state["main"]
        return fake.open_engine(spec, **how)

    monkeypatch.setattr(engines, "describe", describe)
    monkeypatch.setattr(engines, "open_engine", open_engine)
    return state


def test_a_run_goes_on_at_its_revision_when_the_hub_has_moved(store, mad, hub):
    mad(*RUN, "--control", "uniform", "--shard", "0/2")
    hub["main"] = "second"
    result = mad(*RUN, "--control", "uniform")
    assert (counts(result.rows), hub["opened"]) == ([(18, 0, 18, 0)] * 2, "first")
    assert result.err.count("go on as revision first") == 1
    mad(*RUN, "--name", "new")
    assert (seats(store, "new", "revision"), hub["opened"]) == (["second"] * 3, "second")
    assert "'second' is stored, 'first' was given" in mad(*RUN, "--name", "new", "--revision", "first").err


def test_revisions_and_quantisation_are_recorded_and_extended(store, mad, hub):
    mad(*RUN, "--model", "n", "--revision", "a", "--revision", "b", "--quantization", "fp8", "--name", "r")
    assert counts(mad("run", "--extend", "r", "--limit", 5, "--name", "s", "--format", "json").rows) == [
        (6, 24, 0, 0)
    ]
    assert (seats(store, "s", "revision"), seats(store, "s", "quantization")) == (["a", "b"], ["fp8"] * 2)


def test_lost_turns_are_counted_at_the_end(mad, monkeypatch):
    endings = [{"overflow": True}, {"truncated": True}, {"truncated": True}, {}]
    script(monkeypatch, lambda model, request: {"completion": "So"} | endings[request.id % 4])
    assert "Of 36 new turns, 9 overflowed the window (--context) and 18 were cut" in mad(*RUN).err


def test_a_word_that_names_no_persona_gets_a_warning(mad, fake):
    assert 'No persona is called "agreeable"' in mad(*RUN, "--persona", "agreeable", "--dry-run").err
    assert "No persona" not in mad(*RUN, "--persona", "Be agreeable.", "--dry-run").err


def test_shards_divide_the_problems(store, mad, fake):
    assert counts(mad(*RUN, "--name", "r", "--shard", "1/3").rows) == [(9, 0, 0, 0)]
    assert {problem for problem, _, _ in turns(store, "r")} == {"1"}
    assert counts(mad(*RUN, "--name", "r", "--shard", "0/3").rows) == [(18, 0, 0, 0)]
    assert counts(mad(*RUN, "--name", "r").rows) == [(9, 0, 27, 0)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--model", "broken", "--model", "m"), "broken does not load"),
        ((), "give --model and --task"),
        *(
            (("--model", "m", *flags), message)
            for flags, message in [
                (("--shard", "4/4"), "count from 0"),
                (("--shard", "2"), "I/N"),
                (("--agents", 0), "--agents: expected int >= 1"),
                (("--top-p", 0), "--top-p"),
                (("--temperature", "nan"), "--temperature"),
                (("--temperature", "hot"), 'a number or "spread"'),
                (("--protocol", "sample", "--agents", 3, "--rounds", 3), "9 agents and 1 round"),
                (("--protocol", "sample", "--control", "uniform"), "a control already"),
                (("--protocol", "duel"), "no protocol"),
                (("--control", "flat"), "--control"),
                (("--persona", "low-agreablenes"), 'Use "low-agreeableness"'),
                (("--persona", "x y", "--persona", "none", "--agents", 3), "2 personas for 3 seats"),
                (("--model", "n", "--agents", 1), "2 models"),
                (("--base-url", "u", "--base-url", "v"), "once for each --model"),
                (("--tag", "seed=1"), "column of `runs`"),
                (("--difficulty", "cruel"), "no difficulty"),
                (("--name", " "), "blank"),
            ]
        ),
    ],
)
def test_bad_input_leaves_no_store(store, mad, fake, flags, message):
    fake.unloadable.add("broken")
    result = mad("run", "--task", "arithmetic", *flags)
    assert (result.code, store.path.exists(), fake.loads) == (2, False, [])
    assert message in result.err


def test_each_model_may_have_a_server_of_its_own(store):
    with MockServer(models=["a"]) as one, MockServer(models=["b"]) as two:
        settings = {"models": ["a", "b"], "task": "arithmetic", "limit": 3, "agents": 3, "rounds": 2}
        with pytest.raises(MadError):
            store.run(**settings, base_url=one.url)
        assert not store.path.exists()
        store.run(**settings, base_url=[one.url, two.url], name="r")
    assert [[body["model"] for body in server.requests] for server in (one, two)] == [["a"] * 12, ["b"] * 6]
    assert all(turn["seconds"] > 0 for turn in turns(store, "r").values())


def test_progress_gives_turns_speed_and_time_left(store, fake):
    reports = []
    store.run(
        models="m", task="arithmetic", limit=1, rounds=1, progress=lambda *report: reports.append(report)
    )
    assert reports == [(0, 3, 0), (1, 3, 5), (2, 3, 10), (3, 3, 15)]
    assert status("turns", 500, 2000, 60_000, 30) == "500/2,000 turns, 2,000 tokens/s, 0:01:30 left"
