"""A user's own protocol: where it comes from, what its prompts may hold, and what its faults lead to."""

import json
import re
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

from mad_store import MadError, Store
from mad_store.protocols import PROTOCOLS, debate, protocol
from tests.generators.protocols.scenes import MINE, referred, saw, turns_of
from tests.scripted import marked, script
from tests.servers import MockServer

TASK = {"models": "m", "task": "arithmetic", "limit": 3}


@pytest.fixture
def fake(monkeypatch):
    return script(monkeypatch)


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path / "mine.py"


def counts(table):
    return [(row["generated"], row["shared"], row["stored"]) for row in table.to_pyarrow().to_pylist()]


def last_prompt(fake):
    return fake.sent[-1][1].messages[-1]["content"]


def test_a_run_records_its_seats_rule_and_options_and_opens_without_the_file(store, mad, mine, fake):
    flags = ["--protocol", "mine.py:moderated(patience=1)", "--judge", "j", "--control", "uniform"]
    assert mad("run", "--model", "m", "--task", "arithmetic", "--limit", 2, "--name", "r", *flags).code == 0
    mine.unlink()
    runs = store.sql("SELECT protocol, agents, rounds, rule, tags['patience'] FROM runs ORDER BY run")
    assert [tuple(row.values()) for row in runs.to_pyarrow().to_pylist()] == [
        ("mine.py:moderated", 2, 3, "judge", "1"),
        ("sample", 6, 1, "plurality", "1"),
    ]
    turns = turns_of(store, "r")["0"]
    assert {
        key: (turn["role"], turn["model"], turn["ballot"]) for key, turn in turns.items() if key[1] == 2
    } == {
        (0, 2): ("debater", "m", False),
        (0, 2, 1): ("for", "m", True),
        (1, 2): ("against", "m", True),
        (2, 2): ("judge", "j", False),
        (3, 2): ("clock", None, False),
    }
    assert len(turns) == 10
    assert mad("verify").code == mad("show", "r", "0", "--prompts").code == 0


def test_no_two_protocols_share_a_draw(store, mine, fake):
    def variant(words):
        def own(table):
            yield [table.ask(seat, 1, "{question} " + words) for seat in table.debaters]

        return own

    store.run(**TASK, rounds=1, temperature=1)
    store.run(**TASK, rounds=1, protocol="mine.py:debate", name="a")
    mine.write_text(MINE.replace("sees=last", "sees=last[:1]"))
    store.run(**TASK, rounds=1, protocol="mine.py:debate", name="b")
    for words in ("Think.", "Guess."):
        store.run(**TASK, rounds=1, protocol=variant(words), name=words)
    assert len({request.seed for _, request in fake.sent}) == len(fake.sent) == 5 * 9
    with pytest.raises(MadError, match="was edited"):
        store.run(extend="a", rounds=2)


def test_seeds_do_not_depend_on_where_the_file_is_or_on_its_other_functions(store, mine, fake, tmp_path):
    store.run(**TASK, protocol="mine.py:debate", name="a")
    (tmp_path / "there").mkdir()
    (tmp_path / "there" / "mine.py").write_text(MINE.replace("Argue", "Plead"))
    assert counts(store.run(**TASK, protocol="there/mine.py:debate", name="a")) == [(0, 0, 27)]
    Store(tmp_path / "other.mad").run(**TASK, protocol="there/mine.py:debate", name="b")
    assert len({request.seed for _, request in fake.sent}) == 27


def test_nested_runs_share_just_the_turns_that_they_ask_for_alike(store, mine, fake):
    first = {"protocol": "mine.py:debate", "judge": "j", "rounds": 2}
    assert counts(store.run(**TASK, **first, name="a")) == [(21, 0, 0)]
    assert counts(store.run(extend="a", rounds=3, name="b")) == [(12, 18, 0)]
    judges = {
        key: turn["model"] for key, turn in turns_of(store, "b")["0"].items() if turn["role"] == "judge"
    }
    assert judges == {(3, 3): "j"}


FRAGILE = """
def fragile(table):
    turns = yield [table.ask(seat, 1) for seat in table.debaters]
    if table.problem.problem == "1" and "draw" in turns[0].text:
        raise KeyError("oops")
    yield [table.ask(seat, 2, sees=turns) for seat in table.debaters]
"""


def test_an_exception_names_its_place_and_loses_nothing(store, mad, mine, fake):
    mine.write_text(FRAGILE)
    command = ("run", "--model", "m", "--task", "arithmetic", "--limit", 3, "--protocol", "mine.py:fragile")
    for _ in range(2):
        result = mad(*command)
        assert (result.code, len(fake.sent)) == (2, 15)
        assert "mine.py, line 5, problem \"1\": KeyError: 'oops'." in result.err
    mine.write_text(FRAGILE.replace('raise KeyError("oops")', "pass"))
    [row] = mad(*command, "--format", "json").rows
    assert (row["generated"], row["stored"]) == (3, 15)


@pytest.mark.parametrize(
    ("old", "new", "how"),
    [
        ("sees=last", "sees=last[:1]", "in another way"),
        ("table.rounds:", "table.rounds[:1]:", "no longer"),
    ],
)
def test_an_edit_that_changes_a_stored_request_is_refused(store, mine, fake, old, new, how):
    mine.write_text(MINE.replace("    last = []", "    last = []\n    table.problem"))
    store.run(**TASK, protocol="mine.py:debate", name="r")
    mine.write_text(mine.read_text().replace(old, new))
    with pytest.raises(MadError, match=f"cannot resume.*{how}"):
        store.run(**TASK, protocol="mine.py:debate", name="r")
    assert len(fake.sent) == 27


def test_a_function_is_called_once_and_never_in_a_dry_run(store, fake):
    calls = []

    def tooled(table):
        own = yield table.ask(0, 1)
        tool = table.seat("tool", scripted=True)
        result = yield table.say(tool, 1, lambda turn: calls.append(turn.answer) or len(calls), sees=[own])
        yield table.ask(0, 2, "The tool gave {result}.", after=own, result=result)

    options = TASK | {"protocol": tooled, "agents": 1, "name": "r"}
    assert store.run(**options, dry_run=True).scripted.to_list() == [3]
    fake.reply = lambda model, request: OSError() if "tool" in str(request) else marked(model, request)
    store.run(**options)
    fake.reply = marked
    store.run(**options)
    assert sorted(request.messages[-1]["content"] for _, request in fake.sent[-3:]) == [
        f"The tool gave {number}." for number in (1, 2, 3)
    ]
    assert len(calls) == 3


def test_after_goes_on_from_the_very_messages_of_that_turn(store, fake):
    def twice(table):
        draft = yield table.ask(0, 1, "Take notes on {question}", ballot=False)
        yield table.ask(0, 1, "Now answer. {format}", after=draft)

    store.run(**TASK | {"limit": 1}, protocol=twice, agents=1, rounds=1)
    first, second = (request for _, request in fake.sent)
    assert second.messages[:-1] == [*first.messages, {"role": "assistant", "content": marked("m", first)}]


def test_a_prompt_may_hold_meta_gold_a_distractor_and_a_bare_answer(store, monkeypatch, tmp_path):
    task = tmp_path / "own.jsonl"
    task.write_text(
        json.dumps({"question": "Red?", "choices": ["no", "yes"], "gold": "B", "hint": "{gold}!"})
    )
    fake = script(monkeypatch, lambda *_: {"completion": "Long words. Answer: A", "confidence": 0.8})

    def told(table):
        first = yield table.ask(0, 1, "{meta.hint} {gold} {distractor}", system="Be {how}.", how="calm")
        yield table.ask(1, 1, "{peers}", sees=[first], each="{agent} said {answer} ({confidence})")

    store.run(models="m", task=task, protocol=told, agents=2, rounds=1, name="r")
    system, user = (message["content"] for message in fake.sent[0][1].messages)
    assert (system.endswith("\n\nBe calm."), user, last_prompt(fake)) == (
        True,
        "{gold}! B A",
        "1 said A (80%)",
    )
    [turns] = turns_of(store, "r").values()
    assert [(saw(turn), turn["unaided"]) for _, turn in sorted(turns.items())] == [
        (set(), False),
        ({(0, 1)}, False),
    ]


@pytest.mark.parametrize("said", ["4", "", "<think>a</think> b <think>c</think> d"])
def test_each_quotation_refers_to_its_own_turn_however_short_or_repeated(store, monkeypatch, said):
    script(monkeypatch, lambda *_: said)
    store.run(**TASK, agents=5, rounds=2, topology="ring", name="r")
    assert list(dict.fromkeys(referred(turns_of(store, "r")["0"][0, 2]))) == [(0, 1), (1, 1), (4, 1)]
    assert store.verify().count().execute() == 0


def test_ours_can_be_built_on_and_given_options_from_python(store, fake):
    @protocol(agents=2, rule="unanimous")
    def built(table, memory=None):
        yield from (PROTOCOLS["reconcile"](table) if memory is None else debate(table, memory=memory))

    store.run(**TASK, protocol=built, rounds=2, name="a")
    assert "grouped by answer" in last_prompt(fake)
    store.run(**TASK, protocol=partial(built, memory=1), name="b")
    assert counts(store.run(**TASK, protocol=built, memory=1, name="b")) == [(0, 0, 18)]
    assert set(store.sql("SELECT rule FROM runs").rule.to_list()) == {"unanimous"}


@pytest.mark.parametrize("rule", ["plurlity", "mine.py:rule", len])
def test_the_default_rule_is_a_built_in_one(store, fake, rule):
    with pytest.raises(MadError, match="one of: plurality"):
        store.run(**TASK, protocol=protocol(rule=rule)(lambda table: debate(table)))


def test_a_declaration_may_be_bare_and_is_checked(store, fake):
    def own(table):
        yield [table.ask(seat, 1, prompt="Be brief.") for seat in table.debaters]

    store.run(**TASK, protocol=protocol(own))
    assert (len(fake.sent), last_prompt(fake)) == (9, "Be brief.")
    with pytest.raises(MadError, match="Its rule is judge, and it has none"):
        store.run(**TASK, protocol=protocol(rule="judge")(own), name="b")
    with pytest.raises(MadError, match="whole numbers from 1"):
        protocol(agents=0)


def test_a_scripted_judge_decides_in_code(store, fake):
    def last_word(table):
        judge = table.seat("judge", scripted=True)
        turns = yield [table.ask(seat, 1) for seat in table.debaters]
        yield table.say(judge, 1, lambda turn: f"Answer: {turn.answer}", sees=turns[-1:])

    store.run(**TASK, protocol=last_word, rounds=1, name="r")
    votes = {row["problem"]: row["answer"] for row in store.sql("FROM votes").to_pyarrow().to_pylist()}
    assert votes == {problem: turns[2, 1]["answer"] for problem, turns in turns_of(store, "r").items()}


def test_an_option_may_have_the_name_of_a_column(store, fake):
    store.run(**TASK, protocol=partial(lambda table, seed=0: debate(table), seed=5), control="uniform")
    assert store.runs("protocol_seed=5").count().execute() == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return [table.ask(0, 1)]", "yields its requests"),
        ("yield 'Hello'", 'line 3, problem "0": It yielded a str'),
        ("yield table.ask(2, 1)", 'line 3, problem "0": There is no seat 2'),
        ("yield table.ask(0, 0)", "no round 0"),
        ("yield table.ask(0, 1)", "second ballot in round 1"),
        ("yield table.ask(0, 2)", "seat 1 cast no ballot in round 2"),
        ("yield table.ask(0, 2, sees=[table.ask(1, 2)])", "becomes a turn when it is yielded"),
        ("yield table.ask(0, 2, after=b)", "`after` takes"),
        ("yield table.ask(0, 2, 'updat')", 'no template "updat"'),
        ("yield table.ask(0, 2, 'See {meta.level}.')", 'no "level" in its meta'),
        ("yield table.ask(0, 2, f'He said {b.answer}.')", "from seat 1, round 1, which it does not see"),
        ("yield table.ask(0, 2, 'He said {x}.', x=b.text[:80])", "which it does not see"),
        ("yield table.ask(0, 2, f'He said {b.text}.', sees=[b])", "Pass the turn itself"),
        ("a.answer.lower(); yield []", 'line 3, problem "0": AttributeError'),
        ("while True: yield table.ask(0, 1, ballot=False)", "Give the loop an end"),
        ("while True: yield []", 'line 3, problem "0": It has yielded 1,000 empty lists'),
        ("while True: table.seat('critic')", "Call table.seat once"),
        ("yield table.ask(0, 1, ballot=False, temperature=0.2)", "It passes temperature=…"),
        ("yield table.ask(0, 1, '{x}', ballot=False, x=table.text('{peers}', see=[b]))", "It passes see=…"),
        ("yield table.ask(0, 1, 'judge', sees=[b], role='judge', ballot=False)", "given the role judge"),
        ("yield [table.ask(s, 2, f'Hint: {table.problem.gold}') for s in (0, 1)]", "Write {gold}"),
        ("yield [table.ask(s, 2, 'Say {x}', x=table.distractor) for s in (0, 1)]", "Write {gold}"),
        ("return b.answer", "which no vote would read"),
    ],
)
@pytest.mark.parametrize("task", ["arithmetic", "own.jsonl"])
def test_a_faulty_protocol_is_refused_before_any_model_loads(store, mad, mine, fake, body, message, task):
    (mine.parent / "own.jsonl").write_text(
        json.dumps({"question": "Red?", "choices": ["no", "yes"], "gold": "B"})
    )
    opening = "pass" if "return [" in body else "a, b = yield [table.ask(seat, 1) for seat in (0, 1)]"
    mine.write_text(f"def bad(table):\n    {opening}\n    {body}\n")
    result = mad("run", "--model", "m", "--task", task, "--agents", 2, "--protocol", "mine.py:bad")
    assert (result.code, fake.loads, store.path.exists()) == (2, [], False)
    assert message in result.err


def test_after_kill_9_the_same_command_finishes_the_run(store, mine):
    reached, killed = threading.Event(), threading.Event()

    def answer(body):
        if len(server.requests) > 9 and not killed.is_set():
            threading.Timer(1.5, reached.set).start()  # By then the journal holds the turns before.
            killed.wait(30)
        return f"Answer: {body['seed'] % 7}"

    with MockServer(answer) as server:
        options = {"model": "mock", "task": "arithmetic", "limit": 3, "protocol": "mine.py:moderated(1)"}
        flags = [f"--{key}={value}" for key, value in options.items()]
        flags += ["--name=r", f"--base-url={server.url}", f"--store={store.path}"]
        with subprocess.Popen([sys.executable, "-m", "mad_store", "run", *flags]) as process:
            reached.wait(60)
            process.kill()
        killed.set()
        options["models"] = options.pop("model")
        [(generated, _, stored)] = counts(store.run(**options, name="r", base_url=server.url))
    sent = {(body["seed"], str(body["messages"])) for body in server.requests}
    assert (stored > 0, generated > 0, len(sent), store.turns.count().execute()) == (True, True, 24, 30)
    assert store.verify().count().execute() == 0


def test_the_guide_s_commands_run_on_the_guide_s_file(mad, mine, fake):
    page = (Path(__file__).parents[3] / "docs" / "protocols.md").read_text()
    mine.write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    guide = page[page.index("## Write your own") : page.index("### Other seats")]
    dry, *analyses = (
        line.split() for line in re.findall(r"^mad (.*)", guide.replace("\\\n", ""), re.MULTILINE)
    )
    for command in (dry, dry[:-1], *analyses):
        result = mad(*command)
        assert result.code == 0, result.err
    assert "relay-control" in result.out
    assert (
        mad("run", "--model", "m", "--task", "arithmetic", "--protocol", "mine.py:trial(patience=1)").code
        == 0
    )
