"""The parser against the labels that public data sets ship with."""

import json
import zipfile
from collections import Counter

import pytest

from mad_store.generators.answers import PARSER, canonical, is_correct, parse, read_gold

pytestmark = pytest.mark.shared


def lines(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def number(text):
    return parse(text, "number", None, cut_off=False).answer


def test_awkward_cases(data):
    for case in lines(data / "answer_cases.jsonl"):
        kind, _ = read_gold(case["gold"], case.get("choices"))
        cut_off = case["finish_reason"] == "length"
        assert (
            parse(case["completion"], kind, case.get("choices"), cut_off=cut_off).answer == case["expected"]
        )


def test_every_label_of_openais_gsm8k_solutions(data):
    agreed = 0
    for row in lines(data / "completions/gsm8k_model_solutions/example_model_solutions.jsonl"):
        kind, gold = read_gold(row["ground_truth"].rpartition("A: ")[2], None)
        for model in (value for value in row.values() if isinstance(value, dict)):
            agreed += is_correct(number(model["solution"]), gold, kind) == model["is_correct"]
    assert agreed == 5276


def test_re2(data):
    [file] = (data / "completions/re2").iterdir()
    for turn in (row[method] for row in lines(file) for method in ("vanilla", "cot")):
        assert number(turn["generation"][0]) == canonical(turn["answer"], "number", None)


def test_mmlu_pro(data):
    [file] = (data / "completions/mmlu_pro").iterdir()
    with zipfile.ZipFile(file) as archive:
        rows = [row for row in json.loads(archive.read(archive.namelist()[0])) if row["pred"]]
    ours = [parse(row["generated_text"], "choice", row["options"], cut_off=False).answer for row in rows]
    # Where a turn names several options, the makers take the first.
    single = [
        (answer, row["pred"]) for answer, row in zip(ours, rows, strict=True) if answer and "," not in answer
    ]
    assert len(single) >= 0.96 * len(rows)
    assert sum(answer == theirs for answer, theirs in single) >= 0.998 * len(single)


def graded(text, gold):
    kind, key = read_gold(gold, None)
    return is_correct(parse(text, kind, None, cut_off=False).answer, key, kind)


def test_math(data):
    files = (data / "completions/cumulative_reasoning").glob("*.jsonl")
    rows = [row for file in files for row in lines(file)]
    agreed = sum(
        graded(row["final_solution"], row["ground_truth_answer"]) == (row["correctness"] == "Correct")
        for row in rows
    )
    assert agreed >= 0.97 * len(rows)
    rows = lines(data / "completions/qwen_math/math_cot_100.jsonl")
    differing = {
        row["answer"]
        for row in rows
        for text, score in zip(row["code"], row["score"], strict=True)
        if graded(text, row["answer"]) != score
    }
    assert differing == {r"\text{4:30 p.m.}", "10{,}000"}  # The source refuses right answers to these.


def test_every_gold_of_math_500_meets_its_own_solution(data):
    rows = json.loads((data / "benchmarks/math500/math500_test.json").read_text())
    assert [row["answer"] for row in rows if not graded(row["solution"], row["answer"])] == []


@pytest.mark.parametrize("task", ["boolean_expressions", "dyck_languages", "navigate"])
def test_bbh(task, data):
    outputs, metrics = (
        json.loads(file.read_text()) for file in sorted((data / "completions/bbh").glob(f"{task}*"))
    )
    right = [graded(row["prediction"], row["target"]) for row in outputs["outputs"]]
    assert 100 * sum(right) / len(right) == pytest.approx(metrics["accuracy"])


def test_gaokao(data):
    [file] = (data / "completions/gaokao").iterdir()
    for row in json.loads(file.read_text())["example"]:
        answer = parse(row["model_output"], "choice", "甲乙丙丁", cut_off=False).answer
        # Of several options the makers take the last.
        assert answer is None or [answer[-1]] == row["model_answer"]
        assert answer or row["model_answer"] != row["standard_answer"]


def test_bare_yes_and_no(data, store):
    store.import_(next((data / "logs/inspect_scout").glob("*.eval")))
    assert store.vote(parser=PARSER).to_pandas().correct.tolist() == [63]


@pytest.mark.parametrize(("agents", "published"), [(3, 17), (5, 17), (7, 18)])
def test_published_debate_accuracies(agents, published, data):
    [file] = (data / "debates/slm_multiagent_debate").glob(f"gsm_Qwen3-0.6B_*agents{agents}_*")
    correct = 0
    for conversations, solution in json.loads(file.read_text()).values():
        ballots = Counter(filter(None, (number(messages[-1]["content"]) for messages in conversations)))
        correct += ballots.most_common(1)[0][0] == read_gold(solution, None)[1]
    assert correct == published
