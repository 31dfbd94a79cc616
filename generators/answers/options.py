"""The option that a statement names, by its label or by its text."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from operator import itemgetter
from string import ascii_uppercase

from mad_store.generators.answers.extents import formula_end
from mad_store.generators.answers.formulas import lone_number
from mad_store.generators.answers.languages import LETTER, any_of
from mad_store.generators.answers.markup import tidied
from mad_store.generators.answers.prose import (
    FILLER,
    LEAD,
    MARKUP,
    NO_ANSWER,
    REACH,
    Found,
    Statement,
    line_end,
    pattern,
    plain,
    sentence_end,
    skip,
)

Choices = Sequence[str] | None

_PLACEHOLDER = r"x\)(?:[ *]*+(?:is|=))?"
_BEFORE = pattern(
    rf"{LEAD}(?:(?:{FILLER}|(?:the )?{any_of('option', 'option', 'options', 'choice', 'letter', 'answer')}"
    r"|both(?= \(?(?-i:[A-Z])\)? and)"
    rf"|{_PLACEHOLDER}){LEAD}){{0,5}}+"
)
# `A` and `I` before a word are the article and the pronoun, unless that word cannot follow them.
_NOT_A_WORD = r"(?![ ][a-z])|(?= (?:because|since|as|is|and|or|which|seems|for|with|given|due|based|here)\b)"
_WORD = rf"[{LETTER}\d_]"
_STANDS_ALONE = rf"(?!['’]?{_WORD}|(?:/| ?\+ ?){_WORD}|[-.](?![A-Z][a-z]){_WORD})"
_LETTER = rf"(?:[B-HJ-Z]|[AI](?:{_NOT_A_WORD})){_STANDS_ALONE}"
_LABEL = re.compile(rf"{_LETTER}|[a-z](?=[)\]}}]| because|, [a-z]\b|[*\"'`$.]*+(?:[ \t]*+\n|\Z|</))")
_MARKS = (" (", " ( ", " [", "*(", "$(", "{(", "**", "option ", "choice ", "answer ", "letter ")
_HEDGE = rf"(?P<hedge>{any_of('or', 'or', 'and/or')}|/)"
ALTERNATIVE = pattern(
    rf"{MARKUP}(?:,? ?(?:{_HEDGE}|{any_of('and', 'and', '&')})|[,，;]){MARKUP}"
    rf"(?:(?:option|maybe|perhaps|possibly){MARKUP})?"
    r"|(?:\) ?\(| )(?=(?-i:[A-Z](?:[ ()]+[A-Z])*)[)*. ]*(?:\n|\Z))"
)
_CLAUSE_GOES_ON = pattern(rf"{MARKUP}(?!(?:or|and|for|because|since|as|are)\b|です)[^\W\d]{{2}}")
_FAULTED = pattern(r"\)? are (?!(?:all |both |the )?(?:correct|right|true))")
_ARTICLE = re.compile(r"(?:the|an?) (?!and |or |only)(?=\w\w)")
_UP_TO_RIVAL = re.compile(r"[).] ([^\n]{1,100}?)(?=,? (?:or|and) \(?[A-Z][).])")
_TOGETHER = re.compile(rf"[A-Z]{{2,6}}(?!{_WORD}| [a-zA-Z])|[A-Z](?: ?/ ?[A-Z])+\b")
_RUNS_ON = re.compile(r",? (?:or|[-+*/×=]|(?:is|are|has|was)(?! the| correct| right)) ")
_NEGATION = pattern(r"(?:\b(?:not|no|never|neither|nor|except|unlike|than|instead of|rules? out)|n['’]t)\b")
FAULT = pattern(r"\b(?:incorrect|wrong|false|mistake|eliminat|ruled out|cannot)")


@cache
def mentions(labels: str = ascii_uppercase) -> re.Pattern[str]:
    """Finds these labels. It starts with a plain set of characters, which `re` scans for fastest."""
    return re.compile(
        rf"[{labels}](?![a-z]){_STANDS_ALONE}(?<![{LETTER}\d_'’°\\^/.-].)(?:(?<![AI])|{_NOT_A_WORD})"
    )


def all_labels(choices: Choices) -> str:
    """Unknown options may have any label but `X`."""
    return ascii_uppercase[: len(choices)] if choices else ascii_uppercase.replace("X", "")


def label_of(letter: str, choices: Choices) -> str | None:
    """The letter as a label, if the problem has such an option."""
    return label if (label := letter.upper()) in all_labels(choices) else None


def labels_of(letters: Iterable[str], choices: Choices) -> str | None:
    """The key of a set of options."""
    labels = {label_of(letter, choices) or "" for letter in letters}
    return None if "" in labels else ", ".join(sorted(labels))


def _words(text: str) -> str:
    words = plain(text).replace(" %", "%")
    return words[article.end() :] if (article := _ARTICLE.match(words)) else words


@lru_cache(maxsize=1024)
def _texts(choices: tuple[str, ...]) -> dict[str, str | None]:
    """Each option's plain text and its label, longest first. A text that two options share picks neither."""
    labels: dict[str, str | None] = {}
    for label, text in zip(ascii_uppercase, map(_words, choices), strict=False):
        labels[text] = None if text in labels else label
    return {text: labels[text] for text in sorted(labels, key=len, reverse=True) if text}


def by_text(text: str, choices: Choices) -> str | None:
    """The option whose whole text this is, or else whose value."""
    if choices and choices.count(text) == 1:  # `Aa` is not `AA`.
        return ascii_uppercase[choices.index(text)]
    return _texts(tuple(choices or ())).get(_words(text)) or _by_value(lone_number(tidied(text)), choices)


def _by_value(number: str | None, choices: Choices) -> str | None:
    pairs = zip(ascii_uppercase, choices or (), strict=False)
    equal = [label for label, choice in pairs if number and lone_number(tidied(choice)) == number]
    return equal[0] if len(equal) == 1 else None


def _whole(words: str, start: int, stop: int) -> bool:
    """Whether a stretch is no part of a longer word, number or expression."""
    before, after = words[max(0, start - 1) : start], words[stop : stop + 2]
    return not (re.match(r"[\w./^-]", before) or re.match(r"[\w/^]|[.,]\d|['’]s", after))


def leading(text: str, choices: Choices) -> tuple[str | None, int]:
    """The longest option that a text starts with, and its length."""
    words = _words(text)
    for option, label in _texts(tuple(choices or ())).items():
        if words.startswith(option) and _whole(words, 0, len(option)):
            return (None, 0) if _RUNS_ON.match(words, len(option)) else (label, len(option))
    return None, 0


def named(text: str, start: int, stop: int, choices: Choices, *, opening: bool = False) -> Found | None:
    """The one option that a sentence names, if it names no other, and neither asks nor denies."""
    marked = [mention for mention in mentions().finditer(text, start, stop) if is_marked(text, mention)]
    labels = {label_of(mention[0], choices) for mention in marked}
    words = _words(text[start:stop])
    for option, label in _texts(tuple(choices or ())).items():
        place = words.rfind(option)
        if place >= 0 and _whole(words, place, place + len(option)) and (len(option) > 1 or option.isdigit()):
            # A number, or a word that a text opens with, is often just the question's own, restated.
            in_passing = (opening or not option.islower()) and len(words) - place - len(option) > 20
            if not marked:
                labels.add(None if in_passing else label)
            words = words.replace(option, "…")  # So that `I only` is not found again in `II and I only`.
    if len(labels) != 1 or None in labels:
        return None
    main = re.split(r" (?:because|since|as)\b", words, maxsplit=1)[0]
    if _NEGATION.search(main) or FAULT.search(main):
        return None
    asks = "?" in text[stop - 1 : stop + 1]
    return None if asks else Found(labels.pop(), *(marked[-1].span() if marked else (start, stop)))


def is_marked(text: str, mention: re.Match[str]) -> bool:
    """Whether a letter is set off as a label, and so is no variable or initial."""
    before = " " + text[max(0, mention.start() - 12) : mention.start()].lower().replace("\n", " ")
    return before.endswith(_MARKS) or (before.endswith(" ") and text.startswith(")", mention.end()))


def stated_option(text: str, statement: Statement, choices: Choices, *, cut_off: bool) -> Found | None:
    """The option that a statement starts with, or else the only one that its sentence names."""
    start = skip(_BEFORE, text, statement.start)
    stop = statement.stop if statement.enclosed else line_end(text, start)
    if start >= stop:
        return None
    label = _LABEL.match(text, start, stop + 2)
    bracketed = label and (label.end() == stop or text[label.end()] in ")]}")
    if not bracketed and not (cut_off and stop == len(text)):
        # An option such as `B cells` starts like a label, and one such as `about 3` like filler.
        openings = dict.fromkeys((text[statement.start : stop].lstrip(" \n:*"), text[start:stop]))
        option, length = max((leading(opening, choices) for opening in openings), key=itemgetter(1))
        with_own_text = label and leading(text[start + 2 : stop], choices)[0] == label[0]
        if option and length > bool(label) and not with_own_text:
            return Found(option, start, stop)
        if choices and (whole := text[start:stop].strip("*. ")) in choices and not label:
            return Found(by_text(whole, choices), start, stop)
        if together := _TOGETHER.match(text, start, stop):
            several = "/" not in together[0] and labels_of(together[0], choices or "ABCDE")
            if several or "/" in together[0]:
                return Found(several or None, *together.span())
    if label and (label[0] not in "Xx" or label_of("X", choices)):
        return _labelled(text, statement, label, choices)
    if NO_ANSWER.match(text, start):
        return Found(None, start, stop)
    end = stop if statement.enclosed else sentence_end(text, start, stop)
    if cut_off and (end == len(text) or statement.how == "answer:"):
        return None
    if (value := formula_end(text, start, end)) and not mentions().search(text, start, end):
        number = lone_number(tidied(text[start:value].rpartition("=")[2]))
        if option := _by_value(number, choices):
            return Found(option, start, value)
    heads = statement.how == "answer:" and len(text) - end > 2  # What follows may be a whole solution.
    found = None if heads else named(text, start, end, choices)
    return found._replace(how="sentence") if found and statement.how == "answer is" else found


def _labelled(text: str, statement: Statement, label: re.Match[str], choices: Choices) -> Found | None:
    answer = label_of(label[0], choices)
    if others := rivals(text, label, choices):
        hedged = any(joint["hedge"] for joint, _ in others)
        letters = [label[0], *(other[0] for _, other in others)]
        return Found(None if hedged else labels_of(letters, choices), label.start(), others[-1][1].end())
    if "\n" in text[statement.start : label.start()] and in_a_list(text, label[0].upper(), label.start()):
        return None
    # A letter outside the options that runs on, as in `P = 3`, is a symbol and ends nothing.
    if answer is None and not re.match(r"[)\]}*.\n]|\Z", text[label.end() : label.end() + 1]):
        return None
    return Found(answer, *label.span())


def rivals(text: str, label: re.Match[str], choices: Choices) -> list[tuple[re.Match[str], re.Match[str]]]:
    """The labels that stand beside this one, each after its joint. One that starts a clause does not."""
    found: list[tuple[re.Match[str], re.Match[str]]] = []
    end = label.end()
    if (own := _UP_TO_RIVAL.match(text, end)) and by_text(own[1], choices) == label[0]:
        end = own.end()  # `(A) Venus or (C) Earth`
    while (
        len(found) < 26
        and (joint := ALTERNATIVE.match(text, end))
        and (other := _LABEL.match(text, joint.end()))
    ):
        if not label_of(other[0], choices) or other[0] == label[0]:
            break
        with_text = (
            leading(text[other.end() + 1 : other.end() + 200], choices)[0] == other[0] and end != label.end()
        )
        if not joint["hedge"] and not with_text and _CLAUSE_GOES_ON.match(text, other.end()):
            break
        if found and "and" not in found[0][0][0] and _FAULTED.match(text, other.end()):
            return []  # `B, A and C are wrong`
        found.append((joint, other))
        end = other.end()
    return found


_LISTED = re.compile(r"\n[-* ]{0,6}+(?:Option )?\(?([A-Z])[).:]")
_THE_REST = pattern(r"(?:other|wrong|incorrect|why not)[^\n]{0,40}:\W*\n")


def in_a_list(text: str, label: str, place: int) -> bool:
    """Whether a line's label only opens or closes a review of all the options."""
    if label != "A":
        ends = len(text) - line_end(text, place) < 2
        return ends and chr(ord(label) - 1) in _LISTED.findall("\n" + text[max(0, place - 4 * REACH) : place])
    following = _LISTED.search(text, place, place + REACH)
    return bool(following and following[1] == "B" and not _THE_REST.search(text, place, following.end()))
