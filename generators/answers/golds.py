"""The keys of golds, and of answers that someone else found."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from mad_store.generators.answers.finding import parse, stated
from mad_store.generators.answers.formulas import lone_number
from mad_store.generators.answers.kinds import KINDS, is_maths, meaning
from mad_store.generators.answers.markup import tidied
from mad_store.generators.answers.numerals import plain_number, rational
from mad_store.generators.answers.options import Choices, by_text, label_of, labels_of
from mad_store.generators.answers.prose import REACH, Statement
from mad_store.schemas.errors import MadError

_LETTER = re.compile(r"[(\[]?([A-Za-z])[)\].]?")


def bare_gold(gold: str | None) -> str | None:
    """A gold as it was written, without the worked solution that may lead up to it."""
    gold = re.sub(r"\A(?s:.*)(?:####|\nA: )|\A\s*# (?=-?\d)", "", gold or "").strip()
    if re.search(r"\\(?:boxed|fbox)", gold) and (span := parse(gold, "exact", None, cut_off=False).span):
        return gold[slice(*span)].strip()
    return gold or None


def read_gold(gold: str | None, choices: Choices, kind: str | None = None) -> tuple[str, str | None]:
    """A problem's kind, unless it is declared, and its gold's key. The caller adds the place to an error."""
    if choices:
        return "choice", _gold_option(gold.strip(), choices) if gold and gold.strip() else None
    if gold and gold.isdigit() and not kind:
        return "number", meaning(gold)
    if not (gold := bare_gold(gold)):
        return kind or "text", None
    if re.fullmatch(r"#(DIV/0|VALUE|REF|NUM|NAME)[!?]", gold):
        raise MadError(f'The gold "{gold}" is a spreadsheet\'s error. Correct the cell or leave it blank.')
    key = KINDS[kind or "text"](gold)
    if kind and key is None:
        raise MadError(
            f'The gold "{gold[:60]}" is no answer of the kind {kind}. Correct the one or the other.'
        )
    if kind:
        return kind, key
    # `e`, `i` and `n` are mathematics.
    if key and re.fullmatch(r"[A-WYZ](, [A-Z])*", key) and not re.fullmatch(r"\W*[e-z]\W*(?<!\))", gold):
        return "choice", key
    # Only a bare number is asked for as one: with a unit or a sign of any sort, it is mathematics.
    bare = tidied(gold).strip("()[]")
    if (
        re.search(r"\d", bare)
        and rational(key) is not None
        and (plain_number(bare) is not None or re.fullmatch(r"\d+\^\{?-?\d+\}?", bare))
    ):
        return "number", key
    return "math" if is_maths(gold) else "text", key


def _gold_option(gold: str, choices: Sequence[str]) -> str:
    if len(choices) > len(ascii_uppercase):
        raise MadError(f"The problem has {len(choices):,} options, and letters end at Z. Keep at most 26.")
    if label := (len(gold) == 1 and label_of(gold, choices)) or _option(gold, choices):
        return label
    if (labelled := re.match(r"\(?([A-Za-z])[).:] ", gold)) and (label := label_of(labelled[1], choices)):
        return label
    last = ascii_uppercase[len(choices) - 1]
    # Only the two ends show whether an index counts from 0 or from 1.
    if label := {"0": "A", str(len(choices)): last}.get(index := lone_number(gold) or ""):
        return label
    unsure = index in map(str, range(len(choices)))
    cause = "may count the options from 0 or from 1" if unsure else "is not exactly one of the options"
    raise MadError(f'The gold "{gold[:60]}" {cause}. Give a letter from A to {last}, or an option\'s text.')


def _option(text: str, choices: Choices) -> str | None:
    """A label, else an option's text, else several labels."""
    if (letter := _LETTER.fullmatch(text) or _LETTER.fullmatch(tidied(text))) and (
        label := label_of(letter[1], choices)
    ):
        return label
    several = re.fullmatch(r"\W*[A-Z](?:(?:\W| and )*[A-Z])+\W*", text)
    return by_text(text, choices) or (labels_of(re.findall("[A-Z]", text), choices) if several else None)


def canonical(answer: str | None, kind: str, choices: Choices) -> str | None:
    """The key of an answer that someone else extracted. None if it is no answer to this kind of problem."""
    answer = (answer or "").strip()
    if not answer or kind == "essay" or len(answer) > REACH:
        return None
    if kind == "choice" and choices and (label := _option(answer, choices)):
        return label
    found = stated(answer, Statement("boxed", 0, 0, len(answer), enclosed=True), kind, choices, cut_off=False)
    return found.answer if found else None
