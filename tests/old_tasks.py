"""Task files that release 0.2.0 read otherwise. `stores/tasks.mad` has a run on each, half done by it."""

import json

OPTIONS = [{"label": label, "text": f"rock {label}"} for label in "ABCD"]
FILES = {
    "test.jsonl": [
        {"id": f"M{n}", "question": {"stem": f"Which is rock {n}?", "choices": OPTIONS}, "answerKey": "B"}
        for n in range(4)
    ],
    "dev.jsonl": [
        {"qid": f"q{n}", "term": "Odd", "question": f"Is {n} odd?", "answer": bool(n % 2)} for n in range(4)
    ],
    "aime.jsonl": [
        {"id": f"2024-I-{n}", "problem": ask, "question": ask, "solution": "So.", "answer": f"00{n}"}
        for n, ask in enumerate(rf"Find $\sqrt{{{n * n}}}$." for n in range(4))
    ],
    "read.jsonl": [{"passage": f"Ann is {n}.", "question": f"Her age, {n}?", "gold": n} for n in range(4)],
}


def run(store, file, folder, **more):
    (folder / file).write_text("".join(json.dumps(row) + "\n" for row in FILES[file]))
    return store.run(task=str(folder / file), models="org/small", agents=2, rounds=2, limit=3, **more)
