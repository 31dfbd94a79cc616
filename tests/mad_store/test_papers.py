"""Every command of docs/papers.md, on shrunken copies of the studies in examples/."""

import random
import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from msgspec.structs import replace

from mad_store.generators import personas, tasks
from mad_store.generators.personas import selection
from mad_store.generators.recording.events import Problem
from tests.scripted import script

ROOT = Path(__file__).parents[2]
SYMMETRIC, ORDER = (ROOT / "docs/papers.md").read_text().split("\n## ")[1:]


def reply(model, request):
    """Models whose name says that they are large are right more often."""
    draw, prompt = random.Random(f"{model}{request.seed}"), request.messages[-1]["content"]
    if "Statement:" in prompt:
        return draw.choice(["supported", "supported", "contradicted", "unverifiable"])
    if "biography" in request.messages[0]["content"] + prompt:
        return f"- She was born in {draw.randrange(1900, 2000)}."
    tier = (
        2 if re.search("3-14B|5-14B|8B|phi-4|gemma", model) else 1 if re.search("3.2|Olmo|R1", model) else 0
    )
    skill = 0.9 if tier == 2 else 0.45
    if number := re.search(r"gsm8k (\d)", prompt):
        skill = int(number[1]) <= tier  # Standalone accuracy puts three models in each tier.
    return "So. " * draw.randrange(9) + f"Answer: {1 if draw.random() < skill else 2}"


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch, tmp_path):
    """No model loads, and no data set downloads."""
    load, pool = tasks.load_task, personas.load_pool("extreme")

    def load_task(name, *, limit, problem_seed, **_):
        task = load("arithmetic", limit=limit, problem_seed=problem_seed)
        problems = [
            replace(one, question=f"{name} {n}: {one.question}", gold="1")
            for n, one in enumerate(task.problems)
        ]
        if name == "biography":
            problems = [Problem(id=one, question=one, reference="- A fact") for one in ("Ada", "Grace")]
        return task._replace(name=name, problems=problems)

    def choose(model, size, *, how, **_):
        return [
            personas.Team(members=pool[rung or 0 :][:size], log_det=-1, min_distance=0.1, rung=rung)
            for rung in (range(11) if how == "ladder" else [None])
        ]

    script(monkeypatch, reply, capacity=256)
    monkeypatch.setattr(tasks, "load_task", load_task)
    monkeypatch.setattr(personas, "choose", choose)
    monkeypatch.setattr(
        selection, "embed", lambda *_, **__: selection.unit_rows(np.eye(50) + np.arange(50), "pool")
    )
    monkeypatch.chdir(tmp_path)
    Path("examples").mkdir()


def follow(mad, page, file, study):
    Path(file).write_text(tomli_w.dumps(study))
    for line in re.findall("(?m)^mad (.*)", page):
        if "RUN_A" in line:
            a, b = mad("runs", "arm=debate,task=aqua-rat", "--format", "json").rows[:2]
            problem = mad("vote", a["run"], "--by-problem", "--format", "json").rows[0]["problem"]
            line = line.replace("RUN_A RUN_B", f"{a['run']} {b['run']}").replace("PROBLEM", problem)
        done = mad(*shlex.split(line))
        assert done.code == 0 and not re.search(r"(?i)\bnan\b", done.out), (line, done)
        assert done.out or line.startswith("report"), line


def test_beyond_symmetric_agents(mad):
    file = "examples/symmetric.toml"
    study = tomllib.loads((ROOT / file).read_text())
    study |= {"limit": 3, "tasks": ["gsm8k", "biography"]}
    study["models"] = ["qwen3-0.6b", "llama-3b", "phi-mini", "mistral", "olmo"]
    study["models"] += ["qwen3-14b", "phi", "r1-14b", "gemma-12b"]
    del study["task"]["biography"]
    arms = study["arms"]
    for name in arms.keys() - {"debate", "mixed", "rounds", "window"}:
        arms[name]["models"] = study["models"][:2]
    arms["harder"]["tasks"], arms["window"]["models"] = ["mmlu-pro"], ["qwen3.5-9b"]
    arms["larger"]["agents"], arms["persona"]["agents"], arms["window"]["agents"] = [5], [3, 5], [3]
    arms["mixed"]["teams"] = arms["mixed"]["teams"][:2]
    seated = str([arms, study["models"]])
    study["model"] = {name: table for name, table in study["model"].items() if repr(name) in seated}
    study["task"] = {
        name: table for name, table in study["task"].items() if repr(name) in str([arms, study["tasks"]])
    }
    follow(mad, SYMMETRIC, file, study)


def test_when_order_matters(mad):
    file = "examples/order.toml"
    study = tomllib.loads((ROOT / file).read_text())
    study |= {"limit": 8, "rounds": 1, "tasks": ["gpqa-diamond", "aqua-rat"], "teams": study["teams"][:3]}
    for arm in ("personality", "wording"):
        study["arms"][arm]["personas"] = study["arms"][arm]["personas"][1:3]
    study["arms"]["pilot"] |= {"limit": 2, "rounds": 2}
    follow(mad, ORDER, file, study)
