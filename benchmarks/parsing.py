"""Reading and grading answers: against Math-Verify and the last release, and on hostile texts."""

import json
import math
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module

from benchmarks import grid
from benchmarks.inputs import DATA, DEBATES, RELEASE, released, size
from benchmarks.measure import Timed, apart, call, in_turn
from benchmarks.rows import Row
from mad_store.generators import answers
from mad_store.schemas.events import ProblemPosed

SIZE = 2048
COUNT = size(20_000, 200)
MEGABYTE = size(2**20, 2**11)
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
    for text in grid.real_turns([path for path in DEBATES if path.name.startswith(f"{task}_")]):
        tail = f"{tail}\n{answers.visible(text)}"[-SIZE:]
        texts.append(tail)
    texts = [text for text in texts if len(text) == SIZE]
    return (texts * (COUNT // len(texts) + 1))[:COUNT]


def parse_all(texts: Sequence[str], kind: str, choices: Sequence[str] | None) -> int:
    return sum(answers.parse(text, kind, choices, cut_off=False).answer is not None for text in texts)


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


def by_us(text: str, gold: str, choices: Sequence[str] | None) -> bool:
    kind, key = answers.read_gold(gold, choices)
    names = {"run": "", "problem": "", "problem_key": "", "position": 0}
    problem = ProblemPosed(**names, kind=kind, gold=key, gold_text=gold, choices=choices)
    return answers.read(text, problem, cut_off=False)[1]


def by_the_release(text: str, gold: str, choices: Sequence[str] | None) -> bool:
    kind, key = answers.read_gold(gold, choices)
    return answers.is_correct(answers.parse(text, kind, choices, cut_off=False).answer, key, kind)


def by_math_verify(text: str, gold: str, _: None) -> bool:
    from math_verify import parse, verify

    return verify(parse(f"${gold}$"), parse(text))


def graded(grader: Callable[..., bool], turns: Sequence[tuple], library: str = "sympy") -> Timed:
    """Each side grades in a process of its own, so that no cache is warm. Imports are timed on no side."""
    import_module(library)
    start = time.process_time()
    return Timed([grader(*turn) for turn in turns], time.process_time() - start)


def maths() -> Iterator[Row]:
    real = math_turns()[: size(None, 100)]
    turns = [(text, gold, None) for text, gold, _ in real]
    ours, theirs = in_turn(
        apart(graded, by_us, turns), apart(graded, by_math_verify, turns, "math_verify"), passes=2
    )
    yield Row(f"read and grade {len(turns):,} real MATH completions", ours, "Math-Verify", theirs, faster=20)
    verdicts = zip(ours.result, theirs.result, real, strict=True)
    agreed = [mine == check for mine, check, turn in verdicts if check == turn[2]]
    work = f"our verdict is theirs, of the {len(agreed):,} on which Math-Verify and the source's grader agree"
    yield Row(work, sum(agreed), least=math.ceil(0.995 * len(agreed)), unit="turns")


def plain_answers() -> Iterator[Row]:
    for work, turns in {
        "numeric debate turns of 2 KB": [(text, "18", None) for text in completions("gsm")],
        "multiple-choice debate turns of 2 KB": [(text, "B", OPTIONS) for text in completions("mmlu")],
        "MMLU-Pro completions": mmlu_pro()[:COUNT],
    }.items():
        now, then = in_turn(
            apart(graded, by_us, turns), apart(graded, by_the_release, turns, tree=released())
        )
        yield Row(f"read and grade {len(turns):,} {work}", now, RELEASE, then, within=1.2)


def rate() -> Iterator[Row]:
    for task, (kind, choices) in zip(("gsm", "mmlu"), KINDS, strict=False):
        [timed] = in_turn(call(parse_all, completions(task), kind, choices))
        assert timed.result > COUNT / 2
        yield Row(f"read turns of 2 KB for a {kind}", COUNT / timed.seconds, least=20_000, unit="a second")


def hostile() -> Iterator[Row]:
    texts = (opening + shape * (MEGABYTE // len(shape)) for shape in SHAPES for opening in OPENINGS)
    seconds = [call(parse_all, [text], *kind)().seconds for text in texts for kind in KINDS]
    yield Row(f"the slowest of {len(seconds):,} readings of hostile 1 MB completions", max(seconds), most=1)


PARTS = (maths, plain_answers, rate, hostile)
