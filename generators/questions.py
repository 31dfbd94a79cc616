"""The bare question and its options, out of whatever a prompt wrapped around them.

Each pattern is an instruction that says how to answer, never what is asked.
"""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from unicodedata import normalize

_LEAD = re.compile(
    r"""(?: (?:can\ you\ |please\ )?(?:solve|answer)\ (?:the\ following|this)
            (?:\ [\w-]+){0,3}?\ (?:problem|question)
            (?:,?\ (?:and|as|accurately|possible|step[ -]by[ -]step|\w+ly)){0,6}[.?:]
          | the\ following\ (?:are|is\ a)\ multiple[ -]choice\ questions?\b[^.:\n]{0,80}[.:]
          | (?:the\ entire\ content|the\ last\ line)\ of\ your\ response\ [^\n]{0,300}\n
          | (?:let's\ )?think\ step[ -]by[ -]step\b[^.\n]{0,150}[.:]
          | (?:question|problem|q):
        )\s*""",
    re.IGNORECASE | re.VERBOSE,
)
_TAIL = re.compile(
    r"""\s(?: answer\ in\ english\ only\.
            | explain\ your\ (?:reasoning\.\ your|answer,\ putting)
            | your\ final\ answer\ should\ be
            | make\ sure\ to\ state\ your\ (?:final\ )?answer
            | (?:remember\ to\ )?put\ your\ (?:final\ )?answer\ (?:in|on|within)
              \ (?:\\boxed|the\ form\ \(X|its\ own\ line)
            | (?:please\ reason|let's\ think)\ step[ -]by[ -]step
            | (?<=\n)(?:answer|solution|reasoning|a):(?=\s*(?:$|let's))
          )""",
    re.IGNORECASE | re.VERBOSE,
)
_TAIL_WITHIN = 400
_EXAMPLE = re.compile(r"\n\n(?:Question|Problem|Q):")
_ANSWERED = re.compile(r"\n(?:Answer|Solution|A): *\S")
_SUM = re.compile(r"(?:What is (?:the result of )?)?(\d+(?: ?[-+*/] ?\d+)+)\??")
_LABEL = re.compile(r"^\(?([A-Za-z])(?:\)|[.:]\s)\s*(?=\S)")
_LABELLED = re.compile(r"\(?[A-Za-z](?:[).:]|$)")
_HOW_TO_ANSWER = re.compile(
    r"\b(?:your (?:final )?(?:answer|response)|the letter|answer with)\b", re.IGNORECASE
)
_SECOND_LABEL = re.compile(r"B[).:\]] ")
_HEADING = re.compile(r"\s(?:answer choices|choices|options):$", re.IGNORECASE)

# What stands before the first option, what stands before each later one, and how a label is written.
_LAYOUTS = [
    (": ", ", ", "{}) "),
    *(("\n", "\n", label) for label in ("{}) ", "({}) ", "{}. ", "{}: ", "[{}] ")),
    (" ", " ", "({}) "),
    (" ", ", ", "{}) "),
    (" ", " ", "{}) "),
]


def split_options(text: str) -> tuple[str, tuple[str, ...]] | None:
    for first, later, label in _LAYOUTS if _SECOND_LABEL.search(text) else ():
        question, found, rest = text.rpartition(first + label.format("A"))
        options = []
        for letter in ascii_uppercase[1:] if found else ():
            option, more, after = rest.partition(later + label.format(letter))
            if not more:
                break
            options.append(option.strip())
            rest = after
        if options and question.strip():
            last, _, after = rest.partition("\n")
            if first == "\n" and _HOW_TO_ANSWER.search(after):
                rest = last
            return _HEADING.sub("", question.rstrip()).rstrip(), (*options, rest.strip())
    return None


def unwrap(
    text: str, choices: Sequence[str] | None = None, *, gold: str | None = None
) -> tuple[str, tuple[str, ...] | None]:
    """Take off instructions and worked examples, and split off the options.

    A `gold` that names no option shows that the labelled items are part of the question.
    """
    question = text.strip()
    examples = list(_EXAMPLE.finditer(question))
    if examples and _ANSWERED.search(question, 0, examples[-1].start()):
        question = question[examples[-1].end() :].lstrip()
    start = 0
    while lead := _LEAD.match(question, start):
        start = lead.end()
    tail = _TAIL.search(question, max(start, len(question) - _TAIL_WITHIN))
    question = question[start : tail.start() if tail else None].rstrip() or question
    split = split_options(question)
    if choices:
        repeated = split and split[1] == tuple(choice.strip() for choice in choices)
        return split[0] if split and repeated else question, tuple(choices)
    if split and (not gold or _LABELLED.match(gold.strip()) or gold.strip() in split[1]):
        return split
    return question, None


def unlabelled(choices: tuple[str, ...]) -> tuple[str, ...]:
    """Drop `A)`, `(B)` or `C. ` from options that all carry their own label."""
    labels = [_LABEL.match(option) for option in choices]
    if choices and "".join(label[1].upper() for label in labels if label) == ascii_uppercase[: len(choices)]:
        return unlabelled(tuple(_LABEL.sub("", option) for option in choices))
    return choices


def without_filler(choices: tuple[str, ...]) -> tuple[str, ...]:
    """`N/A` fills MMLU-Pro's options up to ten, and the makers' own evaluation drops it too."""
    while choices[-1:] == ("N/A",):
        choices = choices[:-1]
    return choices


def plain_sum(question: str) -> str:
    """A question that is only an expression, as the arithmetic task words it."""
    found = _SUM.fullmatch(question)
    return "What is " + re.sub(r" ?([-+*/]) ?", r" \1 ", found[1]) + "?" if found else question


def identity(question: str, choices: Sequence[str] | None, passage: str | None = None) -> list[str]:
    """What makes two problems the same: the passage, bare question and options, whatever their spacing."""
    bare, options = unwrap(question, choices)
    bare = f"{passage} {bare}" if passage else bare
    return [" ".join(normalize("NFC", text).split()) for text in (plain_sum(bare), *(options or ()))]


def subject(name: str) -> str:
    """Whom a biography is of. Du et al.'s debates drop the parenthesis that their references have."""
    return " ".join(name.partition("(")[0].split())
