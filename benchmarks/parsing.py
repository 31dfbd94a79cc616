"""Reading and grading answers: against Math-Verify, against release 0.2.0, and on hostile texts of 1 MB."""

import json
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path

from benchmarks.measure import DATA, WORK, Row, call
from mad_store.generators.answers import parse, visible

ROOT = Path(__file__).parents[1]
RELEASED = "2d00ccf"
SIZE = 2048
COUNT = 20_000
OPTIONS = ("Mercury", "Venus", "Earth", "Mars")

# Each is repeated to 1 MB, alone and after each opening.
SHAPES = (
    *"9, {}(*$-.\n\\A½é<",
    *("1,", "1.", "1 ", "1/", ",000", "1e", "9^", "1=", "1 + ", "not 1 ", "Agent 1 ", "x^2 ", "one ", "a b "),
    *(
        "\\boxed{",
        "\\boxed{}",
        "\\frac{",
        "\\text{",
        "#### ",
        "<think>",
        "</think>",
        "<think></think>",
        "[THINK]",
    ),
    *("answer", "answer is ", "answer: ", "Answer: The ", "answer to ", "answer is not 1. ", '"answer": "'),
    *(
        "(A) ",
        "(A) or ",
        "(X)",
        "option ",
        "best option is ",
        "1 is the answer? ",
        "is the answer, ",
        "A is ",
    ),
    *(
        "Agent 1 says the answer is 1 but ",
        "if the answer is (A) ",
        "Confidence: 1 ",
        "<answer>",
        "not Mars ",
    ),
    *("> 1\n", "Agent 1:\n> Answer: 1\n\n", "> 1\nThat is wrong.\n", "$1k"),
    *(
        "9^{",
        "\\sqrt{",
        "(x+1)",
        "x^2+",
        "1\\pm",
        "答案是",
        "一",
        "\nQuestion: ",
        "A, ",
        "$x$ ",
        "1 or ",
        "٣",
    ),
    *("\\boxed{1}, ", "~~a ", "\n**Question 1:** ", "\\boxed{" + "1 \\over " * 140 + "}? "),
    *("\\boxed{(a+b+c)^{9}}? ", "The answer is 1" + "+x" * 500 + "? "),
    "Final answer: The " + "not 1 " * 90 + "\n",
    "answer is" + " " * 190 + "about" + " " * 190,
)
OPENINGS = ("", "The answer is ", "\\boxed{")
KINDS: tuple[tuple[str, Sequence[str] | None], ...] = (("number", None), ("choice", OPTIONS), ("text", None))


def completions(task: str) -> list[str]:
    """The last 2 KB of real debate turns; shorter turns follow their predecessors' text."""
    texts, tail = [], ""
    for file in sorted((DATA / "debates" / "slm_multiagent_debate").glob(f"{task}_*.json")):
        for agents, *_ in json.loads(file.read_text(encoding="utf-8")).values():
            for message in (message for messages in agents for message in messages):
                if message["role"] == "assistant":
                    tail = f"{tail}\n{visible(message['content'])}"[-SIZE:]
                    texts.append(tail)
    texts = [text for text in texts if len(text) == SIZE]
    return (texts * (COUNT // len(texts) + 1))[:COUNT]


def parse_all(texts: Sequence[str], kind: str, choices: Sequence[str] | None) -> int:
    return sum(parse(text, kind, choices, cut_off=False).answer is not None for text in texts)


def slowest_shape() -> float:
    texts = (opening + shape * (2**20 // len(shape)) for shape in SHAPES for opening in OPENINGS)
    return max(call(partial(parse_all, [text], *kind), repeats=1).seconds for text in texts for kind in KINDS)


def math_turns() -> list[tuple[str, str, bool]]:
    """Real completions on MATH, each with its gold and its source's verdict."""

    def rows(pattern: str) -> Iterator[dict]:
        for file in sorted((DATA / "completions").glob(pattern)):
            yield from map(json.loads, filter(None, file.read_text(encoding="utf-8").split("\n")))

    return [
        (row["final_solution"], row["ground_truth_answer"], row["correctness"] == "Correct")
        for row in rows("cumulative_reasoning/*.jsonl")
    ] + [
        (text, row["answer"], verdict)
        for row in rows("qwen_math/*.jsonl")
        for text, verdict in zip(row["code"], row["score"], strict=True)
    ]


def mmlu_pro() -> list[tuple[str, str, list[str]]]:
    with zipfile.ZipFile(next((DATA / "completions" / "mmlu_pro").iterdir())) as archive:
        rows = json.loads(archive.read(archive.namelist()[0]))
    return [(row["generated_text"], row["answer"], row["options"]) for row in rows]


# Each side grades in a process of its own, so that no cache is warm. Imports are timed on no side.
OURS = """
import sympy
from mad_store.generators.answers import is_correct, parse, read_gold
def grade(text, gold, choices):
    kind, key = read_gold(gold, choices)
    return is_correct(parse(text, kind, choices, cut_off=False).answer, key, kind)
"""
MATH_VERIFY = """
from math_verify import parse, verify
def grade(text, gold, choices):
    return verify(parse(f"${gold}$"), parse(text))
"""
TIMER = """
import json, sys, time
turns = json.load(sys.stdin)
for _ in range(int(sys.argv[1])):
    start = time.process_time()
    verdicts = [grade(*turn) for turn in turns]
print(json.dumps([time.process_time() - start, verdicts]))
"""


def graded(
    grader: str, turns: Sequence[object], tree: Path = ROOT, repeats: int = 3, *, warm: bool = False
) -> tuple[float, list[bool]]:
    command = [sys.executable, "-c", grader + TIMER, str(1 + warm)]
    run = partial(subprocess.check_output, command, input=json.dumps(turns), text=True, cwd=tree)
    return min(tuple(json.loads(run())) for _ in range(repeats))


def released() -> Path:
    archive = subprocess.check_output(["git", "archive", RELEASED], cwd=ROOT)
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(WORK / RELEASED, filter="data")
    return WORK / RELEASED


def run() -> Iterator[Row]:
    real = math_turns()
    turns = [(text, gold, None) for text, gold, _ in real]
    (ours, verdicts), (theirs, checks) = graded(OURS, turns), graded(MATH_VERIFY, turns, repeats=1)
    yield Row(f"read and grade {len(turns):,} MATH completions", ours, "Math-Verify", theirs, faster=20)
    agreed = [
        mine == check for mine, check, turn in zip(verdicts, checks, real, strict=True) if check == turn[2]
    ]
    work = f"our verdict, on the {len(agreed):,} where it and the source's grader agree"
    yield Row(work, sum(agreed), "99.5% of them", 0.995 * len(agreed), unit="turns")
    old = released()
    for work, turns in {
        "numeric debate turns of 2 KB": [(text, "18", None) for text in completions("gsm")],
        "multiple-choice debate turns of 2 KB": [(text, "B", OPTIONS) for text in completions("mmlu")],
        "MMLU-Pro completions": mmlu_pro(),
    }.items():
        for warm in (False, True):  # We compile patterns on first use, and 0.2.0 on import.
            now, then = (graded(OURS, turns, tree, warm=warm)[0] for tree in (ROOT, old))
            yield Row(f"{len(turns):,} {work}{', second pass' * warm}", now, "0.2.0", then, within=1.2)
    yield Row("parse the slowest 1 MB completion", slowest_shape(), "the target", 1.0, within=1)
