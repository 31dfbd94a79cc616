"""Study files: crossing, tags, nesting, baselines, and the examples."""

import json
import re
import shlex
from collections import Counter
from itertools import count
from pathlib import Path

import pytest
from msgspec.structs import replace

from mad_store.db.handle import Handle
from mad_store.generators import personas, tasks
from mad_store.generators.running import families
from tests.scripted import script

EXAMPLES = Path(__file__).parents[2] / "examples"
BASE = 'tasks = "arithmetic"\nlimit = 2\n'


@pytest.fixture
def fake(monkeypatch):
    """No two completions are alike, even for one seed, as with a real engine."""
    numbers = count()
    return script(monkeypatch, lambda model, request: f"Text {next(numbers)}. Answer: {request.seed % 3}")


@pytest.fixture
def study(tmp_path, mad):
    def run(text, *flags):
        path = tmp_path / "s.toml"
        path.write_text(text)
        return mad("run", path, "--format", "json", *flags)

    return run


@pytest.fixture
def chosen(monkeypatch):
    """Persona teams that differ at every call, as if by float noise."""
    calls = []

    def choose(model, size, *, how, **_):
        calls.append(model)
        pool = personas.load_pool("extreme")
        rungs = range(11) if how == "ladder" else [None]
        return [
            personas.Team(
                members=pool[len(calls) + (rung or 0) :][:size],
                log_det=-len(calls),
                min_distance=0.1,
                rung=rung,
            )
            for rung in rungs
        ]

    monkeypatch.setattr(personas, "choose", choose)
    return calls


def sql(mad, query):
    return [tuple(row.values()) for row in mad("sql", query, "--format", "json").rows]


def total(rows, key):
    return sum(row[key] for row in rows)


NESTED = BASE + (
    'models = "m"\n[arms.debate]\nrounds = [1, 2, 3, 4, 5]\n'
    '[arms.control]\nprotocol = "sample"\nagents = [9, 15, 21]\n'
)


def test_nested_runs_cost_only_the_largest(store, mad, fake, study):
    planned = study(NESTED, "--dry-run").rows
    assert (store.path.exists(), fake.loads) == (False, [])
    assert (total(planned, "generate"), total(planned, "shared")) == (2 * 36, 2 * 54)
    assert [row["window_needed"] for row in planned[1:]] == [3 * n * 512 for n in (2, 3, 4, 5)] + [512] * 3
    rows = study(NESTED).rows
    assert [(row["generated"], row["shared"]) for row in rows] == [
        (r["generate"], r["shared"]) for r in planned
    ]
    assert len(fake.sent) == 2 * 36
    assert sql(mad, "SELECT count(*), count(DISTINCT completion), count(DISTINCT seed) FROM turns") == [
        (180, 72, 72)
    ]
    assert sql(mad, "SELECT DISTINCT origin FROM turns WHERE origin IS NOT NULL ORDER BY 1") == [
        ("s-control-arithmetic-m-21x1",),
        ("s-debate-arithmetic-m-3x5",),
    ]
    assert mad("verify").code == 0


def test_a_study_that_grows_keeps_its_turns(mad, fake, study):
    head = 'tasks = "arithmetic"\nmodels = "m"\n[arms.debate]\n'
    study(head + "limit = [2]\nrounds = 2")
    rows = study(head + "limit = [1, 3]\nrounds = [1, 3]").rows
    assert total(rows, "generated") == 3 * 9 - 2 * 6
    assert sql(mad, "SELECT count(DISTINCT completion) FROM turns") == [(27,)]


def test_nested_runs_that_were_generated_apart_are_never_mixed(store, mad, fake, study):
    for rounds in (1, 2):
        name = f"s-debate-arithmetic-m-3x{rounds}"
        store.run(models="m", task="arithmetic", limit=2, rounds=rounds, name=name)
    rows = study(BASE + 'models = "m"\n[arms.debate]\nrounds = [1, 2, 3]').rows
    assert [(row["generated"], row["shared"], row["stored"]) for row in rows] == [
        (0, 0, 6),
        (0, 0, 12),
        (6, 12, 0),
    ]
    assert mad("verify").code == 0


def test_nested_runs_resume_together(mad, fake, study):
    works = fake.reply
    fake.reply = lambda model, request: works(model, request) if request.id % 7 else OSError("down")
    assert study(NESTED).code == 2
    fake.reply = works
    assert total(study(NESTED).rows, "failed") == 0
    assert sql(mad, "SELECT count(*), count(DISTINCT completion) FROM turns") == [(180, 72)]
    assert mad("verify").code == 0


@pytest.mark.parametrize(("together", "passes"), [(1, 12), (20, 4), (1000, 1)])
def test_partial_runs_are_read_together(mad, fake, study, monkeypatch, together, passes):
    text = BASE + 'models = ["m", "n"]\nseeds = [0, 1, 2, 3, 4, 5]\n[arms.debate]\nrounds = 2'
    study(text, "--shard", "0/2")
    reads, events = [], Handle.events
    monkeypatch.setattr(families, "TOGETHER", together)
    monkeypatch.setattr(Handle, "events", lambda self, *what: reads.append(what[0]) or events(self, *what))
    assert {(row["generated"], row["stored"]) for row in study(text).rows} == {(6, 6)}
    assert reads.count("turns") == 2 * passes  # Once to count what is missing, and once to supply it.
    assert mad("verify").code == 0


def test_an_arm_named_after_a_protocol_has_it(fake, study):
    arms = "[arms.debate]\n[arms.sample]\n[arms.solo]\n[arms.other]"
    rows = study(f'{BASE}models = "m"\nprotocol = "sequential"\n{arms}', "--dry-run").rows
    assert [row["protocol"] for row in rows] == ["sequential", "sample", "solo", "sequential"]


def test_what_has_no_effect_gets_a_warning(fake, study):
    result = study(
        BASE + 'models = "m"\n[arms.solo]\n[model.m]\n[model.spare]\nmax_tokens = 9\n'
        "[templates]\nfirst = '{question} {choices} Write \\boxed{answer}, or \\frac{num}{den}.'",
        "--dry-run",
    )
    warnings = [line.partition("s.toml: ")[2] for line in result.err.splitlines() if "s.toml: " in line]
    assert warnings == [
        'no arm names the model "spare", so its table has no effect.',
        'the template "first" has no {choices}, so that is sent as it is.',
    ]


def test_a_control_pairs_with_its_debate_at_every_size(mad, fake, study):
    study(BASE + 'models = ["m", "n"]\n[arms.debate]\nagents = [3, 5]\nrounds = [3, 5]\ncontrol = "uniform"')
    query = "SELECT DISTINCT tags['size'], tags['depth'], agents FROM runs WHERE rounds = 1 ORDER BY ALL"
    assert sql(mad, query) == [("3", "3", 9), ("3", "5", 15), ("5", "3", 15), ("5", "5", 25)]
    assert len(fake.sent) == 2 * 2 * (15 + 25 + 25)
    assert fake.loads == ["m", "n"]
    pairs = mad("compare", "arm=debate", "arm=control", "--pair", "model,task,size,depth", "--format", "json")
    assert pairs.rows[0]["cells"] == 8


def test_orders_personas_and_one_baseline_for_each_side(mad, fake, study):
    study(
        BASE
        + 'seeds = [0, 1]\nteams = [{ roles = { W = "w", S = "s" }, tags = { tier = 2 } }]\nsolo = true\n'
        'orders = ["W-W-S", "S-W-W"]\n[persona]\ncalm = "Stay calm."\n'
        '[arms.sequential]\npersonas = ["none", { S = "calm" }]\n[arms.debate]\nlimit = 3'
    )
    seats = (
        "SELECT list(concat_ws(':', s.model, s.persona) ORDER BY agent) FROM seats s JOIN runs USING (run)"
    )
    assert sql(
        mad, f"{seats} WHERE tags['personas'] = 'S:calm' AND seed = 1 GROUP BY tags['order'] ORDER BY 1"
    ) == [
        (["s:calm", "w", "w"],),
        (["w", "w", "s:calm"],),
    ]
    assert sql(mad, "SELECT model, persona, problems FROM runs WHERE protocol = 'solo' ORDER BY ALL") == [
        ("s", "calm", 2),
        ("s", None, 3),
        ("w", None, 3),
    ]
    assert len(mad("influence", "tier=2", "--format", "json").rows) == 2 * (8 + 4)


def test_templates_and_examples_are_replaced_and_recorded(mad, fake, study, tmp_path):
    (tmp_path / "own.csv").write_text("question,gold\nHow many legs has a spider?,8\n")
    study(
        'tasks = "legs"\nmodels = "m"\n[templates]\nfirst = "Q: {question} \\\\boxed{n}"\nrole = "Count."\n'
        '[task.legs]\nname = "own.csv"\ntemplates = { example_question = "A cat?", example_response = "4" }\n'
        "[arms.solo]"
    )
    assert [message["content"] for message in fake.sent[0][1].messages] == [
        *("Count.", "Q: A cat? \\boxed{n}", "4", "Q: How many legs has a spider? \\boxed{n}")
    ]
    assert sql(mad, "SELECT task, templates['role'] FROM runs") == [("legs", "Count.")]


def test_an_arm_comes_before_a_model_and_a_model_before_the_study(mad, fake, study):
    study(
        BASE
        + 'max_tokens = 1\nmodels = ["m", "n"]\n[model.n]\nmax_tokens = 2\n'
        + "[arms.solo]\n[arms.sample]\nmax_tokens = 3"
    )
    caps = sql(mad, "SELECT protocol, model, max_tokens::INT FROM runs ORDER BY ALL")
    assert caps == [("sample", "m", 3), ("sample", "n", 3), ("solo", "m", 1), ("solo", "n", 2)]


def test_a_chosen_team_stands_once_it_is_stored(mad, fake, study, chosen):
    text = 'limit = 1\nmodels = "m"\n[task.b]\nname = "arithmetic"\n'
    text += '[arms.debate]\nrounds = 1\npersonas = "ladder"\n'
    assert (len(study(text + 'tasks = "b"', "--dry-run").rows), chosen) == (11, [])
    study(text + 'tasks = "b"')
    rows = study(text + 'tasks = ["b", "arithmetic"]').rows
    assert (total(rows, "stored"), total(rows, "generated"), chosen) == (33, 33, ["m"])
    query = "SELECT tags['rung']::INT, count(DISTINCT persona), min(tags['log_det']) FROM runs GROUP BY 1"
    assert sorted(sql(mad, query)) == [(rung, 1, "-1") for rung in range(11)]
    assert "exists with other settings" in study(text + 'tasks = "b"\npool = "moderate"').err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[arms.debate]\nround = 3", "key arms.debate.round: there is no such key. Near keys: rounds"),
        ("[arms.debate]\nrounds = [1, 0]", "key arms.debate.rounds[1]: expected int >= 1"),
        ("[arms.debate]\nrounds = []", "key arms.debate.rounds: expected array of length >= 1"),
        ('[arms.debate]\ncontrol = "flat"', "key arms.debate.control: it cannot be 'flat'"),
        ("[arms.debate]\ncontrol = true", 'got bool. Use "uniform", "spread"'),
        ('persona = "none"\n[arms.debate]', "write personas ="),
        ('[arms.debate]\nteams = [["a/m", "b/m"]]\nsolo = true', "solo runs of a/m and b/m"),
        ("[model.m]\nurl = 1\n[arms.debate]", "key model.m.url"),
        ('model = "m"\n[arms.debate]', "write models ="),
        ("[arms.mine]", "arms.mine: the key protocol is missing"),
        ("", "has no arms"),
        ("[arms.debate", "is not valid TOML"),
        ("[arms.debate]\nseeds = [1, 1]", "two runs would be called"),
        ('[arms.debate]\norders = "W-S"', "orders needs teams with roles"),
        ('[arms.debate]\nteams = [{ roles = { W = "m" } }]\norders = "W-S"', 'orders has "S"'),
        ('[arms.debate]\npersonas = [{ S = "none" }]', 'personas names "S"'),
        ('[arms.debate]\nteams = [["m", "n"]]\npersonas = "maxdet"', "a team is mixed"),
        ("[arms.debate]\ncontext = [2048, 4096]", "State max_tokens"),
        ("[arms.debate]\ncontext = 2048\nmax_tokens = 9\n[arms.sample]", "State max_tokens"),
        ("solo = true\n[arms.debate]\nmax_tokens = 9\n[arms.sequential]", "arms.sequential: its solo run"),
        ('[arms.debate]\ntags = { team = "x" }', "column of `runs`"),
    ],
)
def test_errors_name_the_key(store, fake, study, text, message):
    result = study(f'{BASE}models = "m"\n{text}')
    assert (result.code, store.path.exists()) == (2, False)
    assert message in result.err


def test_flags_that_would_contradict_a_study_are_refused(fake, study):
    assert "--rounds does not go with a study file" in study(NESTED, "--rounds", 2).err
    rows = study(NESTED, "--name", "pilot", "--limit", 1).rows
    assert (rows[0]["run"], total(rows, "generated")) == ("pilot-debate-arithmetic-m-3x1", 36)


@pytest.fixture
def any_task(monkeypatch):
    """Arithmetic under every task's name, since data sets do not download in tests."""
    load = tasks.load_task

    def renamed(name, *, limit, problem_seed, **settings):
        assert tasks.task_named(name) or name == str(EXAMPLES / "article.json")
        task = load("arithmetic", limit=limit, problem_seed=problem_seed)
        problems = [replace(one, question=f"{name}: {one.question}", gold="1") for one in task.problems]
        return task._replace(name=name, problems=problems)

    monkeypatch.setattr(tasks, "load_task", renamed)


def test_the_examples_have_the_papers_shapes(mad, fake, any_task):
    rows = mad("run", EXAMPLES / "order.toml", "--dry-run", "--limit", 1, "--format", "json").rows
    arms = Counter(row["arm"] for row in rows)
    assert (arms["debate"], arms["personality"], arms["wording"]) == (2 * 40, 9 * 40, 8 * 4)
    rows = mad("run", EXAMPLES / "symmetric.toml", "--dry-run", "--limit", 1, "--format", "json").rows
    arms = Counter(row["arm"] for row in rows)
    core = [row["run"] for row in rows if not re.search("mmlu-pro|gsm-symbolic|gpqa", row["run"])]
    # The runs of each family in the paper's Table 4, whose ladder leaves out the MaxDet rung.
    assert arms["debate"] + arms["larger"] + sum("-solo-" in run for run in core) == 460
    assert sum(arms[f"{size}control{kind}"] for size in ("", "larger-") for kind in ("", "-uniform")) == 690
    assert (arms["persona"], arms["ladder"]) == (345, 1150 + 115)
    assert {row["agents"] for row in rows if row["arm"] == "larger-control"} == {15, 21}


def follow(mad, example, *flags):
    """Run the commands that an example's header gives."""
    path = EXAMPLES / example
    assert total(mad("run", path, "--format", "json", *flags).rows, "failed") == 0
    lines = [
        line.removeprefix("#   mad ") for line in path.read_text().splitlines() if line.startswith("#   mad ")
    ]
    for line in lines[1:]:
        result = mad(*shlex.split(line), "--format", "json")
        assert result.code == 0, result.err
        assert json.loads(result.out)


@pytest.mark.parametrize("example", ["order-small.toml", "symmetric-small.toml"])
def test_the_commands_in_the_small_examples_work(mad, fake, chosen, example):
    def by_skill(model, request):
        gold = eval(re.search(r"What is ([-+* \d]+)\?", request.messages[-1]["content"])[1])
        skill = {"135M": 3, "360M": 7, "1.7B": 9}[model.split("-")[1]]
        return f"Answer: {gold + (request.seed % 10 >= skill)}"

    fake.reply = by_skill
    follow(mad, example)


@pytest.mark.model
def test_the_small_symmetric_study_runs_on_real_models(mad):
    follow(mad, "symmetric-small.toml", "--limit", 1, "--engine", "transformers")
    assert sql(mad, "SELECT avg((answer IS NOT NULL)::INT) > 0.7 FROM turns") == [(True,)]
    assert mad("verify").code == 0
