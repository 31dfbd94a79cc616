"""Runs whose names, seeds and prompts release 0.2.0 fixed. `stores/begun.mad` has them, half done by it."""

import hashlib
import json

STUDY = """
name = "pin"
tasks = ["arithmetic"]
limit = 2
max_tokens = 64

[model.big]
name = "org/large"
base_url = "http://127.0.0.1:1/v1"

[arms.debate]
models = ["org/small", "big"]
rounds = [1, 2]
control = ["uniform", "spread"]
solo = true

[arms.order]
protocol = "sequential"
teams = [{ roles = { W = "org/small", S = "big" } }]
orders = ["W-S", "S-W"]
rounds = 2
"""

_TASK = {"task": "arithmetic", "limit": 2}
FLAGS = {
    "debate": _TASK | {"models": "org/small", "control": "spread", "rounds": 2},
    "sequential": _TASK | {"models": ["org/small", "org/large"], "protocol": "sequential", "seed": 7},
    "sample": _TASK | {"models": "org/small", "protocol": "sample", "agents": 4, "temperature": 0.7},
    "solo": _TASK | {"models": "org/small", "protocol": "solo", "rounds": 2, "personas": "You are terse."},
}


def start(store, case, folder):
    if case != "study":
        return store.run(**FLAGS[case])
    (folder / "pin.toml").write_text(STUDY)
    return store.run(folder / "pin.toml")


def digest(store, run):
    """Of a run's seeds, temperatures, prompts and completions."""
    turns = store.turns.filter(lambda turn: turn.run == run).order_by("problem", "round", "agent")
    rows = turns.select("seed", "temperature", "prompt_hash", "completion").to_pyarrow().to_pylist()
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:12]
