"""The option that a text clearly picks without stating an answer."""

import re
from collections.abc import Container, Iterator

from mad_store.generators.answers.languages import words
from mad_store.generators.answers.options import (
    ALTERNATIVE,
    FAULT,
    Choices,
    all_labels,
    in_a_list,
    is_marked,
    label_of,
    leading,
    mentions,
    named,
    rivals,
    stated_option,
)
from mad_store.generators.answers.prose import (
    MARKUP,
    REACH,
    TRIES,
    Found,
    Statement,
    line_end,
    pattern,
    sentence_end,
    sentence_start,
)
from mad_store.generators.answers.stance import stance

_SMALL_LABEL = re.compile(r"\((?<![^ \n]\()[a-j]\)")
_VERBS = (
    "choose,chose,choosing,select,selecting,pick,picking,go with,going with,stick with,stay with,agree with,"
    "vote for,stand by,switch to,change to,corresponds to,matches,matching,would say,i'd say,it is,it's,it’s,"
    "my vote,it must be,which is,that is,this is,closest is"
)
_PICKS = tuple(f"{gap}{verb}" for gap in " \n" for verb in _VERBS.split(",")) + tuple(words("picks"))
_OPTION = tuple(sorted(words("option", "option", "choice"), key=len, reverse=True))
_PRAISED = re.compile(rf"\)? ?(?:{'|'.join(words('praise'))})")
_EDGES = " \n,:*_$\"'([{"
_INFERENCES = tuple(f"{gap}{word}" for gap in " \n" for word in ("therefore", "thus", "so", "hence"))
_PRAISE = re.compile(
    r" (?:is|seems|appears to be|would be) (?:therefore |indeed )?(?:the )?"
    r"(?:correct|right|best|closest|most (?:\w+ )?(?:likely|accurate|appropriate|suitable|plausible))"
)
_SUBJECT = pattern(rf"{MARKUP}[^.\n()]*")
_UNSURE = pattern(r"(?:\b(?:not|if|whether|could|might|or)|n['’]t)\b[^,;]{0,30}\Z")


def _is_picked(text: str, mention: re.Match[str]) -> bool:
    """Whether a verb of choosing leads up to a label, or praise follows it."""
    start, stop = mention.span()
    before = " " + text[max(0, start - 40) : start].lower().rstrip(_EDGES)
    lead = before
    if before.endswith(_OPTION):
        lead = before.removesuffix(next(filter(before.endswith, _OPTION))).rstrip(_EDGES)
    last = len(text) - stop < 4
    if lead.endswith(_PICKS) or (last and lead.endswith(" is")) or _PRAISED.match(text, stop):
        return True
    if lead.endswith(_INFERENCES) and (last or text[start - 1] == "("):
        return True
    if not (praise := _PRAISE.search(text, stop, stop + 130)):
        return False
    return praise.start() == stop or bool(
        _SUBJECT.fullmatch(text, stop, praise.start()) and is_marked(text, mention)
    )


def _pick(text: str, choices: Choices, ignored: Container[int]) -> Found | None:
    """The last label that the writer picks in so many words."""
    found = mentions(all_labels(choices)).finditer(text, max(0, len(text) - 8 * REACH))
    for mention in [*found][: -TRIES - 1 : -1]:
        if mention.start() not in ignored and _is_picked(text, mention):
            start, stop = mention.span()
            unsure = _UNSURE.search(text, sentence_start(text, start), start)
            if not unsure and not rivals(text, mention, choices) and stance(text, start, stop) == "own":
                return Found(mention[0], start, stop)
    return None


def picked_options(
    text: str, choices: Choices, ignored: Container[int]
) -> Iterator[tuple[str, Found | None]]:
    """What a text with no explicit answer picks, by each sign in turn from the clearest."""
    text = _SMALL_LABEL.sub(lambda label: label[0].upper(), text)
    if "(X)" in text:
        place = text.rfind("(X)") + len("(X)")
        filled = Statement("placeholder", place, place, line_end(text, place), enclosed=False)
        yield "placeholder", stated_option(text, filled, choices, cut_off=False)
    yield "pick", _pick(text, choices, ignored)
    text = text.removesuffix("(X)").rstrip()
    last_line = text.rfind("\n") + 1
    yield "last line", _opening(text, last_line, choices)
    yield "first line", _opening(text, 0, choices)
    sentences = {
        "last sentence": (last_line, sentence_start(text, len(text) - 1, REACH // 2), len(text)),
        "first sentence": (0, 0, sentence_end(text, 0, line_end(text, 0))),
    }
    for how, (line, start, stop) in sentences.items():
        if not _OPENS.match(text, line):  # Such a line has just been judged.
            found = named(text, start, stop, choices, opening=stop < len(text) - 1)
            if found and found.start not in ignored and stance(text, found.start, found.stop) == "own":
                yield how, found


_OPENS = re.compile(
    r"[\s*_#>]{0,20}+(?:(?:Option|Choice) )?(?:[(\[][\[ *]{0,4})?([A-Za-z])"
    r"(?:[ *]*[)\]]|[.:]\**(?!\S)|\**(?:\n|\Z))"
)


def _opening(text: str, start: int, choices: Choices) -> Found | None:
    """The label that a line opens with, unless the line is one of a list of options or faults its own."""
    opens = _OPENS.match(text, start)
    if not opens or not (label := label_of(opens[1], choices)):
        return None
    if in_a_list(text, label, opens.start(1)):
        return None
    rest = text[opens.end() : sentence_end(text, opens.end(), line_end(text, start + 1))]
    option, _ = leading(rest, choices)
    if option != label and (FAULT.search(rest) or ALTERNATIVE.match(rest) or rest.startswith(" is not")):
        return None
    return Found(label, *opens.span(1))
