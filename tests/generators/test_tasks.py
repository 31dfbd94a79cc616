import csv
import json
from pathlib import Path

import huggingface_hub
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from mad_store.generators.recording.events import problem_key
from mad_store.generators.tasks import NAMES, load_task
from mad_store.generators.tasks.biography import split_claims
from mad_store.schemas.errors import MadError
from tests.scripted import script


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    if isinstance(rows, str):
        path.write_text(rows)
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def posed(path, **options):
    return sorted((p.question, p.choices, p.gold) for p in load_task(path, **options).problems)


@pytest.mark.parametrize(("difficulty", "operands"), [("easy", 2), ("medium", 3), ("hard", 3), ("paper", 6)])
def test_arithmetic_is_distinct_right_and_nested(difficulty, operands):
    problems = load_task("arithmetic", limit=2000, difficulty=difficulty).problems
    assert len({problem.question for problem in problems}) == 2000
    for problem in problems:
        expression = problem.question.removeprefix("What is ").removesuffix("?")
        assert (str(eval(expression)), len(expression.split())) == (problem.gold, 2 * operands - 1)
    assert load_task("arithmetic", difficulty=difficulty).problems == problems[:100]
    assert load_task("arithmetic", difficulty=difficulty, problem_seed=1).problems != problems[:100]


def test_the_seed_gives_the_same_problems_in_every_release(tmp_path):
    assert load_task("arithmetic").problems[0].question == "What is 25 + 29 - 15?"
    path = write(tmp_path / "t.jsonl", [{"question": f"Q{n}", "gold": n} for n in range(50)])
    assert [problem.id for problem in load_task(path, limit=4).problems] == ["22", "12", "25", "45"]


def test_a_subset_is_a_prefix_whatever_the_order_of_rows(tmp_path):
    rows = [{"id": n, "question": f"Q{n}", "gold": n} for n in range(50)]
    everything = load_task(write(tmp_path / "a.jsonl", rows), limit=99).problems
    assert len(everything) == 50
    assert load_task(write(tmp_path / "b.jsonl", rows[::-1]), limit=7).problems == everything[:7]
    assert load_task(tmp_path / "a.jsonl", problem_seed=1).problems != everything


RGB = ("red", "green", "blue")
GPQA = {"Question": "Q?", "Correct Answer": "blue\n", "Record ID": "rec1"}
GPQA |= {f"Incorrect Answer {n}": f"wrong {n}" for n in (1, 2, 3)}

# One made-up row in the columns of each file on the hub.
HUB = {
    "gsm8k": ({"answer": "5 * 250\n#### 1,250"}, None, "1,250"),
    "gsm-symbolic": ({"id": 3, "instance": 7, "answer": "#### 4", "original_id": 9}, None, "4"),
    "mmlu": ({"subject": "art", "choices": ["1", "2", "3"], "answer": 0}, ("1", "2", "3"), "A"),
    "mmlu-pro": ({"question_id": 7, "options": [*RGB, "N/A"], "answer": "C", "answer_index": 2}, RGB, "C"),
    "commonsenseqa": ({"id": "a1", "choices": {"label": [*"ABC"], "text": RGB}, "answerKey": "B"}, RGB, "B"),
    "supergpqa": ({"uuid": "u", "options": RGB, "answer": "blue", "answer_letter": "C"}, RGB, "C"),
    "aqua-rat": ({"options": ["A)red", "B)green", "C)blue"], "rationale": "", "correct": "A"}, RGB, "A"),
    "arc": (
        {"id": "a", "choices": {"label": [*"1234"], "text": [*"2345"]}, "answerKey": "2"},
        (*"2345",),
        "B",
    ),
    "math-500": ({"problem": "Q?", "solution": "", "answer": "-2,1", "level": 1}, None, "-2,1"),
    "aime": ({"id": 1, "problem": "Q?", "solution": "", "answer": "025", "url": "/2024_AIME_I"}, None, "025"),
    "strategyqa": ({"qid": "q", "term": "t", "answer": False}, None, "false"),
}


@pytest.mark.parametrize("name", HUB)
def test_benchmarks_by_name(name, tmp_path, monkeypatch):
    row, choices, gold = HUB[name]

    def download(repo, file, repo_type):
        return write(tmp_path / file, [{"question": "Q?"} | row])

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert posed(name.upper().replace("-", "_")) == [("Q?", choices, gold)]
    assert load_task(name).name == name
    assert load_task(next(path for path in tmp_path.rglob("*.*"))).name == name


def test_bbh_from_the_hub_or_its_makers(tmp_path, monkeypatch):
    rows = {
        "snarks": [{"input": "Q?\nOptions:\n(A) red\n(B) green\n(C) blue", "target": "(B)"}],
        "dyck_languages": [{"input": "[ {", "target": "} ]"}],
    }
    for name, examples in rows.items():
        write(tmp_path / name / "test-00000-of-00001.parquet", examples)
        write(tmp_path / "makers" / f"{name}.json", [{"canary": "", "examples": examples}])
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: tmp_path)
    assert posed("bbh") == [("Q?", RGB, "B"), ("[ {", None, "} ]")]
    assert load_task(tmp_path / "makers") == load_task("bbh")
    task = load_task(tmp_path / "makers" / "snarks.json")
    assert (task.name, task.problems[0].id, task.problems[0].meta) == (
        "snarks",
        "snarks-0",
        {"subtask": "snarks"},
    )


CASES = Path(__file__).with_name("task_cases")


@pytest.mark.parametrize(
    ("file", "golds"),
    [
        ("null_answer_column.jsonl", ["B"]),
        ("arc_native.jsonl", ["B", "B"]),
        ("arc_hub.jsonl", ["B", "B"]),
        ("mmlu_test.jsonl", ["D", "B"]),
        ("gold_none.csv", ["Na", "None", "NaN", "NA"]),
    ],
)
def test_golds_that_mislead(file, golds):
    assert [
        problem.gold for problem in sorted(load_task(CASES / file).problems, key=lambda one: one.id)
    ] == golds


def test_na_among_numbers_is_no_gold(tmp_path):
    assert posed(write(tmp_path / "q.csv", "question,gold\nQ?,1\nR?,NA\n")) == [
        ("Q?", None, "1"),
        ("R?", None, None),
    ]


@pytest.mark.parametrize(
    ("file", "passage"), [("passage.jsonl", "Ann has a red hat."), ("context.csv", "SECRET")]
)
def test_a_passage_is_in_the_prompt_and_the_key(file, passage, mad, monkeypatch):
    [problem] = load_task(CASES / file).problems
    assert problem_key(problem, None) != problem_key(replace(problem, passage="Another."), None)
    script(monkeypatch)
    assert mad("run", "--model", "m", "--task", CASES / file, "--protocol", "solo", "--name", "a").code == 0
    assert (
        passage
        in mad("show", "a", problem.id, "--prompts", "--format", "json").rows[0]["messages"][-1]["content"]
    )


def test_a_task_declares_its_kind(tmp_path):
    path = write(tmp_path / "q.csv", "question,gold,answer_kind\nQ?,007,Exact\n")
    assert [load_task(path, kind=kind).problems[0].kind for kind in (None, "math")] == ["exact", "math"]
    with pytest.raises(MadError, match="row 2: There is no answer kind"):
        load_task(write(path, "question,gold,answer_kind\nQ?,007,mine.py:run\n"))


def test_a_failed_download_names_the_way_out(monkeypatch):
    def download(*_, **__):
        raise OSError("No route. More words.")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(MadError, match=r"openai/gsm8k: No route\. .*your own copy"):
        load_task("gsm8k")


def test_gpqa_options_are_shuffled_by_the_problem_seed(tmp_path):
    path = write(tmp_path / "gpqa_diamond.csv", [GPQA])
    tasks = [load_task(path, problem_seed=seed) for seed in range(40)]
    problems = [task.problems[0] for task in tasks]
    assert {problem.gold for problem in problems} == set("ABCD")
    assert {problem.choices["ABCD".index(problem.gold)] for problem in problems} == {"blue"}
    assert load_task(path, problem_seed=3) == tasks[3]
    assert (tasks[0].name, problems[0].id) == ("gpqa-diamond", "rec1")


@pytest.mark.parametrize(("file", "name"), [("test.jsonl", "gsm8k"), ("gsm8k_hard.jsonl", "gsm8k_hard")])
def test_a_file_has_the_benchmarks_name_only_if_it_claims_no_other(file, name, tmp_path):
    assert load_task(write(tmp_path / file, [{"question": "Q?", "answer": "#### 1"}])).name == name


@pytest.mark.parametrize(
    "text",
    [
        'question,choices,gold\nSky?,"[""red"", ""green"", ""blue""]",C\n'
        'Blood?,"[""red"", ""green"", ""blue""]",A\n',
        "My quiz\n\nQuestion;A;B;C;D;Answer\nSky?;red;green;blue;;(c)\n\nBlood?;red;green;blue;;Red\n",
        "question,answer,A,B,C\nSky?,2,red,green,blue\nBlood?,0,red,green,blue\n",
        "question\toption 1\toption 2\toption 3\tlabel\n"
        "Sky?\tred\tgreen\tblue\t3\nBlood?\tred\tgreen\tblue\t1\n",
        "question|options|target\nSky?|['A. red', 'B. green', 'C. blue']|blue\n"
        "Blood?|['red', 'green', 'blue']|A\n",
    ],
)
def test_own_table_however_it_is_saved(text, tmp_path):
    assert posed(write(tmp_path / "quiz.csv", text)) == [("Blood?", RGB, "A"), ("Sky?", RGB, "C")]


def test_own_table_keeps_ids_and_other_columns(tmp_path):
    task = load_task(write(tmp_path / "quiz.csv", "id;question;gold;topic\n007;Half of 7?;3,5;sums\n"))
    [problem] = task.problems
    assert (task.name, problem.id, problem.gold, problem.meta) == ("quiz", "007", "3.5", {"topic": "sums"})


@pytest.mark.parametrize(
    ("other", "gold"), [("7", "-2,1"), ("3.5", "2,3"), (r"\pi", "2,3"), ("1,2,4", "2,3")]
)
def test_among_semicolons_a_gold_that_may_be_a_list_is_refused(other, gold, tmp_path):
    with pytest.raises(MadError, match=f'row 3: .*"{gold.replace(",", ".")}" or the list'):
        load_task(write(tmp_path / "q.csv", f"question;gold\nQ?;{other}\nR?;{gold}\n"))
    listed = gold.replace(",", ", ")
    path = write(tmp_path / "r.csv", f"question;gold\nQ?;{other}\nR?;{listed}\n")
    assert posed(path) == [("Q?", None, other), ("R?", None, listed)]


def test_a_run_takes_an_own_kind(mad, tmp_path, monkeypatch):
    script(monkeypatch)
    task = write(tmp_path / "q.csv", "question,gold\nQ?,Silent\n")
    file = write(tmp_path / "mine.py", "def size(text):\n    return len(text)\n")
    assert (
        mad("run", "--model", "m", "--task", task, "--protocol", "solo", "--kind", f"{file}:size").code == 0
    )
    assert mad("sql", "SELECT gold, gold_text FROM problems", "--format", "json").rows == [
        {"gold": "6", "gold_text": "Silent"}
    ]


def test_missing_golds_are_told(tmp_path, caplog):
    assert posed(write(tmp_path / "q.csv", "question,key\nQ?,1\n")) == [("Q?", None, None)]
    assert "1 of 1 problems have no gold" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("question,gold\n", "has no problems"),
        ("prompt,gold\nQ?,1\n", 'no "question" column'),
        ("question,gold\nQ?,1\n,2\n", "row 3: the question is blank"),
        ("id,question,gold\na,Q?,1\na,R?,2\n", 'row 3 repeats the id "a" of .*row 2'),
        ("question,A,B,gold\nQ?,x,y,C\n", 'row 2: The gold "C"'),
        ("question,A,B,C,gold\nQ?,x,y,z,1\n", "from 0 or from 1"),
        ("question,choices,gold\nQ?,x or y,A\n", "row 2: .*not a list"),
        ("question;gold\nQ?;1,250\n", "row 2: .*may be 1250 or 1.250"),
        ("question;gold\nQ?;1.250\n", "row 2: .*may be 1250 or 1.2500"),
        ("Q?,1,2,3,4,A\nR?,1,2,3,A\n", "row 2 is not in MMLU's layout"),
        ('{"question": "Q?", "gold": 1}\n{"gold": 2}\n', "row 2 has no 'question'"),
    ],
)
def test_a_broken_file_is_refused_with_its_row(text, cause, tmp_path):
    with pytest.raises(MadError, match=cause):
        load_task(write(tmp_path / "quiz.csv", text))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("gsm9k", {}, ", ".join(NAMES)),
        ("biography", {}, "path of its file"),
        ("arithmetic", {"limit": 0}, "1 or more"),
        ("arithmetic", {"limit": 10**9}, "Lower --limit"),
        ("arithmetic", {"difficulty": 9}, "easy, medium"),
        ("gsm8k", {"difficulty": "easy"}, "no setting"),
    ],
)
def test_bad_requests(name, options, cause):
    with pytest.raises(MadError, match=cause):
        load_task(name, **options)


def test_biographies(tmp_path):
    task = load_task(write(tmp_path / "article.json", [{"Ada King (writer)": "- She wrote notes."}]))
    [problem] = task.problems
    assert (task.name, problem.question, problem.reference) == ("biography", "Ada King", "- She wrote notes.")


@pytest.mark.parametrize(
    "text",
    [
        "Here is a biography:\n\n- Born in 1815\n- Met Dr. C. Babbage\n\nI hope this helps!",
        "-Born in 1815\n• Met Dr. C. Babbage",
        "## Life\n* **Early years:**\n  * Born\n    in 1815\n---\n**Work**\n2. Met **Dr. C. Babbage**",
        "Born in 1815.\nMet Dr. C. Babbage",
        "Her life:\nBorn in 1815. Met Dr. C. Babbage",
    ],
)
def test_claims_are_bullets_or_else_sentences(text):
    assert [claim.rstrip(".") for claim in split_claims(text)] == ["Born in 1815", "Met Dr. C. Babbage"]


@pytest.mark.shared
@pytest.mark.parametrize(
    ("file", "name", "count", "options"),
    [
        ("gsm8k/test.jsonl", "gsm8k", 1319, {0}),
        ("aqua/test.json", "aqua-rat", 254, {5}),
        ("commonsenseqa/dev_rand_split.jsonl", "commonsenseqa", 1221, {5}),
        ("mmlu/global_facts_test.csv", "mmlu", 100, {4}),
        ("mmlu", "mmlu", 470, {4}),
        ("mmlu_pro/mmlu_pro_val_data.json", "mmlu-pro", 70, set(range(4, 11))),
        ("du_biography/article.json", "biography", 524, {0}),
        ("math500/math500_test.json", "math-500", 500, {0}),
        ("aime24/test.jsonl", "aime", 30, {0}),
        ("strategyqa/dev.json", "strategyqa", 229, {0}),
        ("agieval/lsat-ar.jsonl", "lsat-ar", 230, {5}),
    ],
)
def test_real_files(file, name, count, options, data):
    task = load_task(data / "benchmarks" / file)
    assert (task.name, len(task.problems)) == (name, count)
    assert {len(problem.choices or ()) for problem in task.problems} <= options
    assert all(problem.gold or split_claims(problem.reference) for problem in task.problems)
    assert len({problem_key(problem, None) for problem in task.problems}) > 0.98 * count
