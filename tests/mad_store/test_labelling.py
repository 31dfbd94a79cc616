import itertools
import re
import shutil

import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from mad_store import MadError, Store
from mad_store.db.handle import Handle, fetch_all
from mad_store.ops.measuring import METRICS
from mad_store.schemas.columns import label_name_fault
from tests.servers import SMALL, MockServer, error
from tests.transcripts import stored, text, write


def values(store, name):
    rows = fetch_all(store.turns.select("run", "problem", "agent", "round", name))
    return {tuple(row.values())[:4]: row[name] for row in rows}


def lengths(turns):
    return [len(turn.completion) + turn.agent for turn in turns]


def table(path, name, labels):
    rows = (",".join(map(str, [*key, value])) for key, value in labels.items())
    path.write_text("\n".join([f"run,problem,agent,round,{name}", *rows]) + "\n")
    return path


@pytest.fixture
def keys(store):
    return write(store, "a") + write(store, "b", [0])


def test_a_file_adds_a_column_and_repeating_it_adds_nothing(store, mad, keys, tmp_path):
    rewards = {key: place / 4 for place, key in enumerate(keys[1:])}
    path = table(tmp_path / "r.csv", "Reward", rewards | {keys[0]: ""})
    command = ("label", "--name", "reward", "--from", path, "--format", "json")
    assert mad(*command).rows == [
        {"run": "a", "labelled": 11, "null": 1, "earlier": 0},
        {"run": "b", "labelled": 4, "null": 0, "earlier": 0},
    ]
    assert [(row["labelled"], row["earlier"]) for row in mad(*command).rows] == [(0, 11), (0, 4)]
    assert values(store, "reward") == rewards | {keys[0]: None}
    assert mad("sql", "SELECT sum(reward) AS total FROM turns", "--format", "json").rows == [{"total": 26.25}]


def test_a_text_keeps_its_spacing_and_its_file_can_be_given_again(store, keys, tmp_path):
    path = table(tmp_path / "c.csv", "critique", {keys[0]: '"Step 1.  Fine.\nStep 2."'})
    assert [store.label(name="critique", from_=path).earlier.sum().execute() for _ in range(2)] == [0, 1]
    assert values(store, "critique")[keys[0]] == "Step 1.  Fine.\nStep 2."


def test_a_huge_reward_is_imported_as_a_number(store, tmp_path):
    (path := tmp_path / "s.jsonl").write_text(
        '{"completion": ["1", "2"], "problem": 0, "reward": [1e30, 0.5]}'
    )
    store.import_(path, columns={"reward": "reward"})
    assert list(values(store, "reward").values()) == [1e30, 0.5]


@pytest.mark.parametrize(
    ("name", "rows", "cause"),
    [
        ("reward", "a,0,0,2,1\na,0,0,1,2", "row 3: .* has the reward 1.0, not 2.0"),
        ("reward", "a,0,0,2,good", "has the type number, not text"),
        ("Reward", "a,0,0,2,1", "has the name reward"),
        ("x", "a,0,0,1,1\na,0,0,0,1", "row 3: .*rounds from 1"),
        ("x", "a,0,0,1,1\naa,0,0,1,1", 'no run "aa"'),
        ("x", "a,0,0,1,1\na,0,0,1,2", "another value in row 2"),
        ("x", "a,0,0,1,1\na,0,1,1,oops\na,1,1,1,2", 'row 3: .*"oops"'),
        ("x", "a,0,,1,1", '"agent" is blank'),
        ("Answer", "a,0,0,1,1", "name of a column"),
        ("a b", "a,0,0,1,1", "letters, digits"),
    ],
)
def test_a_faulty_file_stores_nothing(store, tmp_path, name, rows, cause):
    write(store, "a", [0])
    store.label(name="reward", from_=table(tmp_path / "r.csv", "reward", {("a", 0, 0, 1): 1}))
    (path := tmp_path / "bad.csv").write_text(f"run,problem,agent,round,{name}\n{rows}\n")
    with pytest.raises(MadError, match=cause):
        store.label(name=name, from_=path)
    assert Handle(store.path).counts("labels") == {"a": 1}


def test_a_function_gets_batches_and_resumes(store, keys):
    sizes, limit = [], [2]

    def score(turns):
        if len(sizes) == limit[0]:
            raise RuntimeError("out of memory")
        sizes.append(len(turns))
        return np.array(lengths(turns), np.float32)

    with pytest.raises(MadError, match="out of memory"):
        store.label(name="score", function=score, batch=5)
    limit[0] = None
    assert store.label(name="score", function=score, batch=5).labelled.to_list() == [2, 4]
    assert store.label(name="score", function=score).earlier.to_list() == [12, 4]
    assert sizes == [5, 5, 5, 1]
    assert values(store, "score") == {key: len(text(*key)) + key[2] for key in keys}


def test_a_function_sees_the_problem_the_prompt_and_the_reading_in_force(store):
    write(store, "a", [0])
    store.reparse("a", function=lambda completion: "3")

    def facts(turns):
        return [
            f"{t.gold} {t.correct} {len(t.saw)} {t.messages[0]['content'].count('Answer')}" for t in turns
        ]

    store.label(name="facts", function=facts, round=2)
    assert list(values(store, "facts").values()) == [None, None, "3 True 2 2", "3 True 2 2"]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda turns: 1, "a list with a value for each"),
        (lambda turns: [1], "a list with a value for each"),
        (lambda turns: [turn.agent or "a" for turn in turns], "of the type text"),
        (lambda turns: [float("inf")] * len(turns), "finite number"),
        (lambda turns: [turn.complition for turn in turns], "no complition"),
    ],
)
def test_a_function_that_misbehaves_is_told_how(store, function, cause):
    write(store, "a", [0])
    with pytest.raises(MadError, match=cause):
        store.label(name="x", function=function)
    assert not Handle(store.path).counts("labels")


def test_a_name_stays_with_its_function_until_what_that_uses_changes(store, mad, keys, tmp_path):
    path = tmp_path / "mine.py"
    code = (
        "SCALE = 2\ndef one(turn):\n    return SCALE\ndef score(turns):\n    return [one(t) for t in turns]\n"
    )
    command = ("--name", "score", "--function", f"{path}:score")
    path.write_text(code)
    assert mad("label", "a", *command).code == 0
    path.write_text(code.replace("2", "3"))
    assert "another --name" in mad("label", "b", *command).err
    path.write_text(f"# A comment.\ndef other(turns):\n    pass\n{code}")
    assert mad("label", "b", *command).code == 0
    assert set(values(store, "score").values()) == {2}


@pytest.fixture
def server():
    def reply(body):
        turn = body["messages"][0]["content"].rpartition("<turn")[2]
        return "Who knows?" if "problem 1 " in turn else f"Label: {'Yes' if 'round=2' in turn else 'no'}"

    with MockServer(reply, models=("grader",), window=8192) as mock:
        yield mock


def asking(mad, server, *flags, prompt="Does it defer?"):
    model = ("--model", "grader", "--base-url", server.url, "--prompt", prompt)
    return mad("label", *flags, "--name", "defers", *model, "--format", "json")


def test_a_model_is_asked_once_about_each_turn_in_its_context(store, mad, server):
    keys = write(store, "a", range(2))
    working = server.answer
    server.answer = lambda body: error(422, "broken") if "round=2" in str(body) else working(body)
    assert "broken" in asking(mad, server, "--engine-option", "patience=0.1").err
    server.answer, server.requests[:] = working, []
    result = asking(mad, server)
    assert result.rows == [{"run": "a", "labelled": 2, "null": 2, "earlier": 4}]
    assert "model-labelled" in result.err
    assert values(store, "defers") == {
        key: None if key[1] == "1" else ("no", "yes")[key[3] - 1] for key in keys
    }
    prompts = [body["messages"][0]["content"] for body in server.requests]
    [prompt] = (one for one in prompts if text("a", "0", 1, 2) in one)
    heard = [text("a", "0", 0, 1), text("a", "0", 1, 1), text("a", "0", 1, 2)]
    assert re.findall(r"<turn .*?>\n(.*?)\n</turn>", prompt, re.DOTALL) == heard
    assert "problem number 0" in prompt
    assert store.sql("FROM replies WHERE text IS NULL").completion.to_list() == ["Who knows?"] * 4
    assert (asking(mad, server).rows[0]["earlier"], len(server.requests)) == (8, 4)
    for command in (["sql", "SELECT defers FROM turns"], ["measure", "--metric", "words", "--by", "defers"]):
        assert mad(*command).err.count("defers is model-labelled, by grader") == 1
    assert "model-labelled" not in mad("vote").err
    assert "another --name" in asking(mad, server, prompt="Is it rude?").err


def test_copies_of_a_turn_are_not_asked_again(store, mad, server):
    run = {"models": "grader", "base_url": server.url, "task": "arithmetic", "limit": 2, "protocol": "sample"}
    store.run(name="two", agents=2, **run)
    asked = []

    def seeds(turns):
        asked.extend(turns)
        return [turn.seed for turn in turns]

    store.label(name="drawn", function=seeds)
    store.run(name="three", extend="two", agents=3, base_url=server.url)
    store.assemble("three", name="pair", models=["grader"] * 2)
    assert store.label("pair", name="drawn", function=seeds).labelled.to_list() == [6]
    assert len(asked) == 6
    assert store.turns.filter(lambda t: t.drawn == t.seed).count().execute() == 4 + 6 + 4


def test_shards_merge_and_a_name_keeps_one_meaning(store, keys, tmp_path):
    other, third = (Store(shutil.copytree(store.path, tmp_path / name)) for name in "xy")
    for index, side in enumerate((store, other)):
        side.label(name="size", function=lengths, shard=(index, 2))
    store.merge(other.path)
    whole = values(store, "size")
    assert whole == {key: len(text(*key)) + key[2] for key in keys}
    write(third, "c", [0])
    third.label("c", name="size", function=lambda turns: [0] * len(turns))
    with pytest.raises(MadError, match="--rename size=NEW"):
        store.merge(third.path)
    store.merge(third.path, rename={"size": "zero"})
    assert {key: value for key, value in values(store, "size").items() if value} == whole
    assert sum(value == 0 for value in values(store, "zero").values()) == 4
    assert store.verify().count().execute() == 0


def test_a_name_is_taken_before_its_first_value_is_stored(store, keys, tmp_path):
    other = Store(tmp_path / "other.mad")
    marks = table(tmp_path / "m.csv", "size", dict.fromkeys(write(other, "c", [0]), 1))
    other.label(name="size", from_=marks)
    other.export(output=tmp_path / "c.jsonl")

    def slow(turns):
        rival = Store(store.path)
        for run, name in (("a", "size"), ("b", "size"), ("b", "Size")):
            with pytest.raises(MadError, match="another --name"):
                rival.label(run, name=name, function=lengths)
        for take in (lambda: rival.merge(other.path), lambda: rival.import_(tmp_path / "c.jsonl")):
            with pytest.raises(MadError, match="Nothing was added"):
                take()
        return [7] * len(turns)

    store.label("a", name="size", function=slow)
    assert values(store, "size") == {key: 7 if key[0] == "a" else None for key in keys}


def test_a_label_cannot_hide_behind_a_tag(store, keys):
    store.tag("b", tags={"size": "large"})
    with pytest.raises(MadError, match="b has a tag"):
        store.label(name="size", function=lengths)


def test_two_copies_that_labelled_one_turn_differently_keep_both(store, tmp_path):
    write(store, "a", [0])
    laptop = Store(shutil.copytree(store.path, tmp_path / "laptop"))
    for value, side in enumerate((store, laptop)):
        side.label(name="mark", from_=table(tmp_path / "m.csv", "mark", dict.fromkeys(stored(store), value)))
    shutil.copytree(laptop.path, store.path, dirs_exist_ok=True)
    store.merge()
    assert [set(values(store, name).values()) for name in ("mark", "mark_2")] == [{1}, {0}]


def test_a_label_serves_votes_metrics_and_fits(store, mad, keys, tmp_path):
    scores = {key: 1.0 + key[2] * key[3] + int(key[1]) ** 2 for key in keys}
    store.label(name="score", from_=table(tmp_path / "s.csv", "score", scores))
    store.label(
        name="turn", function=lambda turns: ["early" if turn.agent == 0 else "late" for turn in turns]
    )

    def rows(*command):
        return mad(*command, "--format", "json").rows

    # In the last round seat 0 answers 2, and seat 1, which scores higher, the gold.
    for rule, right in (
        (["--rule", "plurality"], 0),
        (["--weight", "score"], 3),
        (["--rule", "best-of(score)"], 3),
    ):
        assert rows("vote", "a", *rule)[0]["correct"] == right
    means = [np.mean([scores["a", problem, agent, 2] for problem in "012"]) for agent in (0, 1)]
    measured = rows("measure", "a", "--metric", "score", "--by", "turn")
    assert [(row["turn"], row["value"]) for row in measured] == [
        ("early", pytest.approx(means[0])),
        ("late", pytest.approx(means[1])),
    ]
    assert rows("fit", "score ~ turn")[1]["estimate"] == pytest.approx(1.5)
    assert rows("show", "a", "2")[-1]["score"] == 7
    assert all(map(label_name_fault, METRICS))


def test_kappa_equals_statsmodels(store, mad, keys, tmp_path):
    first = dict(zip(keys, itertools.cycle(["yes", "no", "no", "unsure", "yes"])))
    second = dict(zip(keys[2:], itertools.cycle(["No", "No", "Yes"])))
    for name, labels in (("one", first), ("other", second)):
        store.label(name=name, from_=table(tmp_path / "l.csv", name, labels))
    [row] = mad("agreement", "one", "other", "--format", "json").rows
    pairs, kinds = [(first[key], label.lower()) for key, label in second.items()], ("yes", "no", "unsure")
    kappa = cohens_kappa([[pairs.count((a, b)) for b in kinds] for a in kinds], return_results=False)
    assert (row["pairs"], row["unpaired"], row["kappa"]) == (14, 2, pytest.approx(kappa))
    assert store.agreement("one", "other", by="run").pairs.to_list() == [10, 4]
    assert "Labels: other" in mad("agreement", "one", "othre").err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "Give one of"),
        (["--from", "x.csv", "--prompt", "Why?"], "--prompt does not go with --from"),
        (["--model", "m", "--batch", "3"], "--batch does not go with --model"),
        (["--model", "m"], "--prompt is the question"),
        (["--model", "m", "--prompt", "Why?", "--choices", "yes,Yes"], "different --choices"),
    ],
)
def test_bad_requests_are_named(store, mad, flags, cause):
    write(store, "a", [0])
    assert cause in " ".join(mad("label", "--name", "x", *flags).err.split())


@pytest.mark.model
def test_a_real_model_labels_turns(store):
    write(store, "a", [0])
    question = {"prompt": "Does the turn give an answer?", "max_tokens": 24, "engine": "transformers"}
    [row] = fetch_all(store.label(name="answers", model=SMALL, **question))
    labels = list(Handle(store.path).events("labels", ["a"]))
    assert row["labelled"] + row["null"] == len(labels) == 4
    assert all(label.completion and label.model == SMALL for label in labels)
    assert all(label.text is None or label.text in label.completion.lower() for label in labels)
