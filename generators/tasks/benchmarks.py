"""The benchmarks, as their makers ship them. To add one, copy an entry of `_LAYOUTS`."""

from collections.abc import Callable, Sequence
from string import ascii_uppercase

from mad_store.generators.inputs.cells import stripped
from mad_store.generators.questions import split_options, subject, unlabelled, without_filler
from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks import table
from mad_store.generators.tasks.base import Layout, Row, lot, meta, options


def _columns(
    id: str | None,
    gold: str,
    kept: Sequence[str] = (),
    tidy: Callable[[tuple[str, ...]], tuple[str, ...]] | None = None,
) -> Callable[[Row, int], Problem]:
    """Reads a question, its gold and the columns `kept` as meta. With `tidy`, also its `options`."""
    return lambda row, _seed: Problem(
        id=stripped(row[id]) if id else "",
        question=stripped(row["question"]),
        choices=tidy(options(row["options"])) if tidy else None,
        gold=stripped(row[gold]),
        meta=meta(row, *kept),
    )


def _symbolic(row: Row, _seed: int) -> Problem:
    return Problem(
        id=f"{stripped(row['id'])}-{stripped(row['instance'])}",
        question=stripped(row["question"]),
        gold=stripped(row["answer"]),
        meta={"template": stripped(row["id"])} | meta(row, "original_id"),
    )


def _flat(row: Row) -> Row:
    """The makers of ARC and CommonsenseQA nest what the hub keeps in columns."""
    nested = isinstance(row["question"], dict)
    return {**row, **row["question"], "question": row["question"]["stem"]} if nested else row


def _keyed(row: Row, _seed: int) -> Problem:
    """The gold is the label that the row gives one of its options."""
    row = _flat(row)
    listed, gold = row["choices"], stripped(row["answerkey"])
    if isinstance(listed, dict):
        labels = listed.get("label", ())
    else:
        labels = [option.get("label") for option in listed if isinstance(option, dict)]
    return Problem(
        id=stripped(row["id"]),
        question=stripped(row["question"]),
        choices=options(listed),
        gold=dict(zip(map(stripped, labels), ascii_uppercase, strict=False)).get(gold, gold),
        meta=meta(row, "question_concept"),
    )


_GPQA_OPTIONS = ("correct_answer", "incorrect_answer_1", "incorrect_answer_2", "incorrect_answer_3")


def _gpqa(row: Row, seed: int) -> Problem:
    """The file gives the right option first, so the problem seed shuffles the four."""
    question = stripped(row["question"])
    order = sorted(_GPQA_OPTIONS, key=lambda column: lot(seed, question, column))
    return Problem(
        id=stripped(row.get("record_id")),
        question=question,
        choices=tuple(stripped(row[column]) for column in order),
        gold="ABCD"[order.index("correct_answer")],
        meta=meta(row, "high-level_domain", "subdomain"),
    )


def _competition(row: Row, _seed: int) -> Problem:
    return Problem(
        id=stripped(row.get("unique_id", row.get("id"))),
        question=stripped(row["problem"]),
        gold=stripped(row.get("answer", row.get("solution"))),  # MATH itself has only the solution.
        kind="math",  # Asking for a number wherever the gold is one would give that away.
        meta=meta(row, "subject", "type", "level", "year"),
    )


def _bbh(row: Row, _seed: int) -> Problem:
    question, gold = stripped(row["input"]), stripped(row["target"])
    bare, choices = split_options(question) or (question, ())
    # A few of the makers' rows have options that were split wrongly, and a gold that is none of them.
    if gold in [f"({label})" for label in ascii_uppercase[: len(choices)]]:
        return Problem(id="", question=bare, choices=choices, gold=gold)
    return Problem(id="", question=question, gold=gold)


def _biography(row: Row, _seed: int) -> Problem:
    name = stripped(row["name"])
    # Du et al. ask without Wikipedia's "(computer scientist)", and their debates must pair with ours.
    return Problem(id=name, question=subject(name), reference=stripped(row["reference"]))


_WORD_PROBLEMS = (
    "You are a careful mathematician. You solve word problems step by step and check each calculation."
)
_COMPETITIONS = (
    "You are a competition mathematician. You work exactly, and give each result in its simplest form."
)

# A file has the first layout that fits it, so the more particular come first.
_LAYOUTS = (
    Layout(
        "gsm-symbolic",
        _WORD_PROBLEMS,
        "id instance question answer original_id",
        _symbolic,
        ("apple/GSM-Symbolic", "main/test.jsonl"),
    ),
    Layout(
        "gsm8k",
        _WORD_PROBLEMS,
        "question answer",
        table.read,
        ("openai/gsm8k", "main/test-00000-of-00001.parquet"),
        sign=lambda row: "####" in stripped(row["answer"]),
    ),
    Layout(
        "mmlu-pro",
        "You are a specialist in the question's discipline. You reason first, then look at the options.",
        "question_id question options answer answer_index",
        _columns("question_id", "answer", ("category", "src"), tidy=without_filler),
        ("TIGER-Lab/MMLU-Pro", "data/test-00000-of-00001.parquet"),
    ),
    Layout(
        "mmlu",
        "You are a scholar of the sciences, the humanities and the professions. You weigh every option.",
        "question subject choices answer",
        table.read,
        ("cais/mmlu", "all/test-00000-of-00001.parquet"),
    ),
    Layout(
        "arc",
        "You teach science at school. You find the principle that a question tests, "
        "and try each option by it.",
        "id question answerkey",
        _keyed,
        ("allenai/ai2_arc", "ARC-Challenge/test-00000-of-00001.parquet"),
        sign=lambda row: (
            "question_concept" not in _flat(row) and len(options(_flat(row).get("choices"))) == 4
        ),
    ),
    Layout(
        "commonsenseqa",
        "You know how everyday life works. You choose the option that most people "
        "would find the most natural.",
        "id question answerkey",
        _keyed,
        ("tau/commonsense_qa", "data/validation-00000-of-00001.parquet"),  # Its test split has no golds.
        sign=lambda row: "choices" in _flat(row),
    ),
    Layout(
        "gpqa-diamond",
        "You are a research scientist in biology, physics and chemistry. You argue from first principles.",
        " ".join(("question", *_GPQA_OPTIONS)),
        _gpqa,
        ("Idavidrein/gpqa", "gpqa_diamond.csv"),
    ),
    Layout(
        "supergpqa",
        "You hold a graduate degree in the question's field. You recall what it turns on, "
        "then test each option.",
        "uuid question options answer_letter",
        _columns("uuid", "answer_letter", ("discipline", "field", "subfield", "difficulty"), tidy=tuple),
        ("m-a-p/SuperGPQA", "SuperGPQA-all.jsonl"),
    ),
    Layout(
        "aqua-rat",
        "You teach algebra. You turn a problem into equations, solve them, and find the matching option.",
        "question options rationale correct",
        _columns(None, "correct", tidy=unlabelled),
        ("deepmind/aqua_rat", "raw/test-00000-of-00001.parquet"),
    ),
    Layout(
        "math-500",
        _COMPETITIONS,
        "problem solution level",
        _competition,
        ("HuggingFaceH4/MATH-500", "test.jsonl"),
    ),
    Layout(
        "aime",
        _COMPETITIONS,
        "id problem solution answer",
        _competition,
        ("HuggingFaceH4/aime_2024", "data/train-00000-of-00001.parquet"),
        sign=lambda row: "AIME" in stripped(row.get("url")) or "-I" in stripped(row["id"]),
    ),
    Layout(
        "strategyqa",
        "You answer questions with yes or no. You work out which facts one turns on, and combine them.",
        "qid term question answer",
        _columns("qid", "answer", ("term",)),
        ("ChilleD/StrategyQA", "data/test-00000-of-00001-bae602f3ee37f4ca.parquet"),
    ),
    Layout(
        "bbh",
        "You solve puzzles of logic and language. You follow the instructions exactly, one step at a time.",
        "input target",
        _bbh,
        ("lukaemon/bbh", "*/test-00000-of-00001.parquet"),
        sign=lambda row: len(row) == 2,
    ),
    Layout(
        "biography",
        "You write short, accurate biographies. Given a person's name, you list their life and main "
        "contributions as bullet points, one fact to a bullet, and leave out what you are unsure of.",
        "name reference",
        _biography,
    ),
)
BENCHMARKS = {layout.name: layout for layout in _LAYOUTS}

ALIASES = {"csqa": "commonsenseqa", "aqua": "aqua-rat", "gpqa": "gpqa-diamond"}
ALIASES |= {"aime24": "aime", "aime2024": "aime", "arcchallenge": "arc", "bigbenchhard": "bbh"}
