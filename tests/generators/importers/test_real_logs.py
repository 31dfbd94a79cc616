"""Every real debate and log, against the figures of those who made them."""

import json

import pytest

from mad_store import Store
from mad_store.db.handle import Handle
from mad_store.generators.questions import identity
from mad_store.generators.recording.events import problem_key
from mad_store.generators.tasks import load_task
from mad_store.schemas.errors import MadError
from tests.generators.importers.found import column, read, replay, saw

pytestmark = pytest.mark.shared


@pytest.fixture(scope="module")
def everything(data, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("real") / "runs.mad")
    store.import_([data / "debates", data / "logs"])
    return store


def right(store, runs, **options):
    return [row["correct"] for row in store.vote(runs, **options).order_by("run").to_pyarrow().to_pylist()]


def test_published_scores(everything):
    assert [right(everything, f"gsm_Qwen3-0.6B*agents{agents}*") for agents in (3, 5, 7)] == [
        [17],
        [17],
        [18],
    ]
    assert right(everything, "*_mmlu_ZYE*") == right(everything, "*_mmlu_ZYE*", parser="source") == [223]
    by_round = [right(everything, "source=debate-or-vote", round=round) for round in (1, 2, 3)]
    assert by_round == [[7, 7], [6, 7], [6, 8]]


def test_every_file_is_a_run_or_holds_no_turns(everything, data):
    files = [path for folder in ("debates", "logs") for path in (data / folder).glob("*/*")]
    empty = [
        path
        for path in files
        if path.suffix in (".csv", ".tsv") or "result" in path.name or "no-samples" in path.name
    ]
    assert len(Handle(everything.path).counts("runs")) == len(files) - len(empty) == 43
    for path in empty:
        with pytest.raises(MadError, match=r"is no log|holds scores only|holds no completions"):
            read(path)


def test_du_prompts_replay_and_quote_by_reference(data):
    for path in (data / "debates" / "slm_multiagent_debate").glob("*.json"):
        found, debates = read(path), list(json.loads(path.read_text()).values())
        assert len(found.turns) == sum(len(talk) // 2 for talks, _ in debates for talk in talks)
        for turn in found.turns:
            talk = debates[int(turn.problem)][0][turn.agent]
            assert replay(found, turn) == talk[: 2 * turn.round - 1]
            assert turn.completion == talk[2 * turn.round - 1]["content"]
            assert len(turn.saw) == found.run.agents * (turn.round - 1)
            parts = (part for _, *parts in json.loads(turn.prompt) for part in parts)
            assert {tuple(part[:2]) for part in parts if isinstance(part, list)} == set(saw(turn))
        assert sum(len(turn.prompt) for turn in found.turns) < 1200 * len(found.turns)


def test_mallm(data):
    for path in (data / "debates" / "mallm_demo").iterdir():
        found, memory = read(path), json.loads(path.read_text())["globalMemory"]
        assert (found.run.agents, len(found.turns)) == (3, 21)
        assert [len(turn.saw) for turn in found.turns] == [len(said["memory_ids"]) for said in memory]
        assert set(column(found.turns, "answer")) == {found.problems[0].gold}


def test_lm_eval_keeps_each_rows_score(data):
    for path in (data / "logs").glob("lm_eval_*/samples_*"):
        lines = list(map(json.loads, path.read_text().splitlines()))
        assert column(read(path).parses, "problem", "correct") == [
            (str(line["doc_id"]), bool(line["exact_match"])) for line in lines
        ]


def test_imported_problems_pair_with_the_benchmarks(everything, data):
    def keys(runs):
        return {
            row["problem_key"]
            for row in everything.scope(runs).problems.select("problem_key").to_pyarrow().to_pylist()
        }

    def task(name):
        return {
            problem.question.strip(): problem_key(problem, None)
            for problem in load_task(data / "benchmarks" / name).problems
        }

    assert keys("task=gsm8k") <= set(task("gsm8k/test.jsonl").values())
    assert len(keys("mmlu_*")) == len(keys("mmlu_Llama*")) == 20


def test_inspects_prompts_pair_with_its_bare_questions(data):
    found = read(next((data / "logs" / "inspect_demo").iterdir()))
    for problem, turn in zip(found.problems, found.turns, strict=True):
        assert identity(replay(found, turn)[0]["content"], None) == identity(
            problem.question, problem.choices
        )
