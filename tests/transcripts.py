"""Small runs whose every turn can be predicted from its key."""

from mad_store import Store
from mad_store.db.handle import fetch_all

AGENTS, ROUNDS = 2, 2


def text(run, problem, agent, round):
    return f"In {run}, seat {agent} thinks about problem {problem} in round {round}.\nAnswer: {agent + round}"


def recording(store, run):
    return store.record(run, models=["m"] * AGENTS, rounds=ROUNDS, task="sums", tags={"arm": "debate"})


def fill(recorder, run, problems, text=text):
    """Record what is missing of these problems, and yield each new turn's key."""
    for problem in map(str, problems):
        recorder.problem(problem, question=f"What is the sum in problem number {problem}?", gold=3)
        for round in range(1, ROUNDS + 1):
            for agent in range(AGENTS):
                if not recorder.has(problem, agent, round):
                    earlier = [said for (_, r), said in recorder.completions(problem).items() if r < round]
                    messages = [{"role": "user", "content": "\n".join(["Think again.", *earlier])}]
                    recorder.turn(problem, agent, round, text(run, problem, agent, round), messages=messages)
                    yield run, problem, agent, round


def write(store, run, problems=range(3), text=text):
    with recording(store, run) as recorder:
        return list(fill(recorder, run, problems, text))


def stored(store):
    """Every turn, through DuckDB. A key that is there twice fails."""
    store = store if isinstance(store, Store) else Store(store)
    rows = fetch_all(store.turns.select("run", "problem", "agent", "round", "completion"))
    turns = {tuple(row.values())[:4]: row["completion"] for row in rows}
    assert len(turns) == len(rows)
    return turns


def expected(keys):
    return {key: text(*key) for key in keys}
