"""The parser against the labels that public data sets ship with."""

import json
import zipfile
from collections import Counter

import pytest

from mad_store.generators.answers import canonical, is_correct, parse, read_gold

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
    assert sum(answer == row["pred"] for answer, row in zip(ours, rows, strict=True)) >= 0.995 * len(rows)


@pytest.mark.parametrize(("agents", "published"), [(3, 17), (5, 17), (7, 18)])
def test_published_debate_accuracies(agents, published, data):
    [file] = (data / "debates/slm_multiagent_debate").glob(f"gsm_Qwen3-0.6B_*agents{agents}_*")
    correct = 0
    for conversations, solution in json.loads(file.read_text()).values():
        ballots = Counter(filter(None, (number(messages[-1]["content"]) for messages in conversations)))
        correct += ballots.most_common(1)[0][0] == read_gold(solution, None)[1]
    assert correct == published
