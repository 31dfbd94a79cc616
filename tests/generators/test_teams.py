import csv
import itertools
import tomllib
from collections import Counter, defaultdict

import pytest

from mad_store import Store
from mad_store.db.handle import Handle
from mad_store.generators import teams
from mad_store.generators.lineages import lineage, vendor
from mad_store.generators.recording.events import Problem, pose_problems, start_run, take_turn
from mad_store.schemas.events import Seat
from tests.debates import record
from tests.scripted import script

# The classes of Table 3 in "Beyond Symmetric Agents", under the names that the models have on the hub.
CLASSES = [
    ["Qwen/Qwen3-0.6B", "Qwen/Qwen3-14B", "RedHatAI/Qwen3-32B-quantized.w4a16"],
    ["Qwen/Qwen3.5-9B", "Qwen/Qwen3.5-27B-GPTQ-Int4", "Qwen/Qwen3.5-35B-A3B-GPTQ-Int4"],
    ["LiquidAI/LFM2.5-1.2B-Instruct", "LiquidAI/LFM2.5-8B-A1B"],
    ["WeiboAI/VibeThinker-1.5B"],
    ["meta-llama/Llama-3.2-3B-Instruct"],
    ["RedHatAI/Llama-4-Scout-17B-16E-Instruct-quantized.w4a16"],
    ["microsoft/Phi-4-mini-instruct", "microsoft/phi-4"],
    ["nvidia/NVIDIA-Nemotron-3-Nano-4B-BF16", "Nemotron-3-Nano-30B-A3B-FP8"],
    ["mistralai/Mistral-7B-Instruct-v0.3"],
    ["mistralai/Ministral-3-8B-Instruct-2512"],
    ["allenai/Olmo-3-7B-Instruct"],
    ["ibm-granite/granite-4.1-8b"],
    ["google/gemma-4-12B-it", "/models/gemma-4-26B-A4B-it-FP8-dynamic/"],
    ["deepseek-ai/DeepSeek-R1-Distill-Qwen-14B", "R1-Distill-Qwen-32B-w4a16"],
]
RIGHT_OF_20 = dict(zip("abcdefghijkl", [20, 19, 18, 17, 16, 15, 13, 12, 11, 8, 5, 0], strict=True))


def solo(model, right, *, task="arithmetic", persona=None):
    start = start_run(
        f"{model}-{task}-{persona}",
        "solo",
        [Seat(model=model, persona=persona, max_tokens=64)],
        2,
        task=task,
        planned=20,
        problem_seed=7,
        settings={"difficulty": "easy"},
    )
    problems = pose_problems(start, [Problem(id=str(n), question=f"{task} {n}", gold="1") for n in range(20)])
    yield from (start, *problems)
    for problem in problems:
        yield take_turn(start, problem, 0, 1, "Answer: 1")
        yield take_turn(start, problem, 0, 2, f"Answer: {int(problem.position < right)}")


@pytest.fixture(scope="module")
def solos(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("solos") / "runs.mad")
    runs = [solo(model, right) for model, right in RIGHT_OF_20.items()]
    Handle(store.path).ingest(itertools.chain(*runs, solo("a", 0, persona="owl"), solo("b", 0, task="other")))
    return ["--store", store.path]


def test_lineages_are_the_papers_classes():
    found = defaultdict(list)
    for model in itertools.chain(*CLASSES):
        found[lineage(model)].append(model)
    assert list(found.values()) == CLASSES
    assert lineage("HuggingFaceTB/SmolLM2-135M-Instruct") == lineage("SmolLM2-1.7B") == "smollm-2"
    assert lineage("gpt-oss-20b") == lineage("gpt-oss-120b") != lineage("gpt-4o")


def test_vendors_follow_the_family_and_not_the_account():
    assert len(set(map(vendor, itertools.chain(*CLASSES)))) == 11  # As the paper counts them.
    assert vendor("unsloth/gemma-3-27b-it") == vendor("google/other") == "google"
    assert vendor("gpt-oss-20b") == vendor("openai/gpt-oss-120b") == "openai"
    assert vendor("nvidia/Llama-3.1-Nemotron-70B") == "nvidia"
    assert vendor("acme/dolphin-7b") == "acme"


def test_tiers_come_from_the_last_round_without_personas_on_shared_tasks(mad, solos):
    result = mad("teams", *solos, "--by-model", "--format", "json")
    assert {row["model"]: row["accuracy"] for row in result.rows} == {
        m: n / 20 for m, n in RIGHT_OF_20.items()
    }
    assert "".join(row["tier"] for row in result.rows) == "SSSSMMMMWWWW"
    assert {row["triples"] for row in result.rows} == {10}
    assert "other lacks a, c" in result.err


def test_tiers_are_shown_where_no_triple_can_be_drawn(mad, solos, tmp_path):
    """Three models make three pairs, in two of which each sits."""
    flags = ["teams", "[ael]-arith*", *solos, "--by-model", "--format", "json"]
    found = [(row["tier"], row["triples"], row["pairs"], row["quads"]) for row in mad(*flags).rows]
    assert found == [(tier, 0, 2, 0) for tier in "SMW"]
    assert [row["tier"] for row in mad("teams", "l-arith*", *flags[2:]).rows] == ["W"]
    assert mad(*flags, "--output", tmp_path / "teams.toml").code == 2


def test_teams_keep_every_constraint(mad, solos):
    flags = ["--lineage", "a=x", "--lineage", "e=X", "--triples", 30, "--pairs", 6, "--quads", 9]
    rows = mad("teams", *solos, *flags, "--format", "json").rows
    tier = dict(zip(RIGHT_OF_20, "SSSSMMMMWWWW", strict=True))
    assert not any({"a", "e"} <= set(row["seats"]) for row in rows)
    assert len({tuple(sorted(row["seats"])) for row in rows}) == len(rows) == 30 + 2 * 6 + 2 * 9
    assert all(row["tiers"] == "".join(tier[model] for model in sorted(row["seats"])) for row in rows)
    assert list(Counter(row["tiers"] for row in rows if row["kind"] == "triple").values()) == [3] * 10
    for kind, size, uses in (("triple", 3, {7, 8}), ("pair", 2, {2}), ("quad", 4, {6})):
        rosters = [set(row["seats"]) for row in rows if row["kind"] == kind]
        assert {len(roster) for roster in rosters} == {size}
        assert set(Counter(itertools.chain(*rosters)).values()) == uses
    for row in rows[30:]:
        pick = max if row["doubled"] == "strong" else min
        assert Counter(row["seats"]).most_common(1) == [(pick(row["seats"], key=RIGHT_OF_20.get), 2)]
    assert {row["seats"].index(min(row["seats"])) for row in rows[:30]} == {0, 1, 2}


def test_the_seed_fixes_the_teams(mad, solos):
    first, again, other, fewer = (
        mad("teams", *solos, *flags, "--format", "json").rows
        for flags in ([], [], ["--seed", 1], ["--pairs", 1])
    )
    assert first == again != other
    assert (fewer[:40], fewer[-40:]) == (first[:40], first[-40:])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--triples", 50], "only 4 of SSS, 4 of MMM, 4 of WWW"),
        (["--strong", 1], "0 of SSS, 0 of SSM"),
        (["--lineage", "a=x", "--lineage", "b=x", "--lineage", "c=x"], "only 0 of SSS."),
        (["--triples", 15], "multiple of 10"),
        (["--pairs", 67], "give --pairs 66"),
        (["[abc]-arith*", "--triples", 0], "A quad takes 4 models of different lineages"),
        (["--lineage", "z=x"], 'not "z=x"'),
        (["--strong", 85], "rising fractions"),
        (["persona=owl"], "no persona"),
    ],
)
def test_impossible_constraints_are_named(mad, solos, flags, cause):
    result = mad("teams", *solos, *flags)
    assert result.code == 2
    assert cause in result.err


def test_tiers_say_when_the_models_met_different_problems(mad, store):
    flags = ["teams", "--triples", 0, "--quads", 0, "--pairs", 1]
    for model, problems in (("a", "pq"), ("b", "pq"), ("c", "qrs")):
        assert "differ in their problems" not in mad(*flags).err
        record(store, model, {problem: [[1]] for problem in problems}, protocol="solo", models=[model])
    notes = mad(*flags).err
    assert "on sums differ in their problems" in notes
    assert "every model answered 1 of the 4." in notes


def test_the_study_runs_with_matched_controls(mad, solos, tmp_path, monkeypatch):
    script(monkeypatch, reply=lambda model, request: "Answer: 4")
    study = tmp_path / "teams.toml"
    flags = ["teams", *solos, "--triples", 10, "--pairs", 1, "--quads", 1, "--limit", 1, "--output", study]
    rosters = mad(*flags, "--format", "json").rows
    assert tomllib.loads(study.read_text())["problem_seeds"] == 7
    assert mad("run", study, "--dry-run").code == 0
    assert mad("run", study).code == 0
    query = """
        SELECT tags['arm'] AS arm, any_value(settings['difficulty']) AS level, any_value(s.max_tokens) AS cap,
            list(s.model ORDER BY agent) AS seats
        FROM runs JOIN seats s USING (run) GROUP BY run, arm"""
    runs = mad("sql", query, "--format", "json").rows
    assert {(run["level"], run["cap"]) for run in runs} == {("easy", 64)}
    for arm, copies in (("debate", 1), ("control", 3)):
        seated = sorted(run["seats"] for run in runs if run["arm"] == arm)
        assert seated == sorted(roster["seats"] * copies for roster in rosters)

    before = study.read_text()
    assert mad(*flags).code == 0
    assert "exists with other content" in mad(*flags, "--seed", 5).err
    assert study.read_text() == before


@pytest.mark.shared
@pytest.mark.parametrize(("mid", "triples"), [(0.6, 40), (0.66, 80)])
def test_the_papers_pool_is_balanced(data, caplog, mid, triples):
    """Its 19 models have four below 0.60, which make 4 WWW teams. A fifth, at 0.653, makes 10."""
    late = ("R1-Distill", "gemma-4-26B", "Qwen3.5-35B")
    scores = defaultdict(list)
    with (data / "statistics" / "per_model_accuracy.csv").open() as file:
        for row in csv.DictReader(file):
            if row["arm"] == "solo" and row["task"] != "math" and not row["model"].startswith(late):
                scores[row["model"]].append(float(row["accuracy"]) / 100)
    members = [
        teams.Member(model, sum(three) / 3, teams.tier(sum(three) / 3, strong=0.85, mid=mid), lineage(model))
        for model, three in scores.items()
    ]
    rosters = teams.draw(members, {"triple": None}, 0)
    uses = Counter(model for roster in rosters for model in roster.seats)
    assert (len(uses), len(rosters)) == (19, triples)
    assert ("only 4 of WWW." in caplog.text) == (triples == 40)
    for letter in "SMW":
        counts = [uses[member.model] for member in members if member.tier == letter]
        assert max(counts) - min(counts) <= 1


def test_the_study_takes_an_alias_with_its_difficulty_and_refuses_two(mad, store, tmp_path, monkeypatch):
    script(monkeypatch)
    (solos := tmp_path / "s.toml").write_text(
        'tasks = "tough"\nlimit = 2\narms.solo.models = ["a", "b"]\n'
        'task.tough = { name = "arithmetic", difficulty = "hard" }'
    )
    store.run(solos)
    pair = ("--triples", 0, "--pairs", 1, "--quads", 0, "--output", study := tmp_path / "teams.toml")
    assert mad("teams", *pair).code == 0
    assert tomllib.loads(study.read_text())["task"] == {"tough": {"name": "arithmetic", "difficulty": "hard"}}
    for model, difficulty in (("a", "easy"), ("b", "hard")):
        store.run(models=model, task="arithmetic", limit=2, agents=1, difficulty=difficulty)
    assert "differ in its difficulty" in mad("teams", "task=arithmetic", *pair).err
