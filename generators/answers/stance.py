"""Whether a writer holds an answer. Debaters quote each other, and try answers out."""

import re
from typing import Literal

from mad_store.generators.answers.prose import MARKUP, TRIES, pattern, sentence_start

# A bare "the solution" or "the model" is the writer's own.
_OTHERS = (
    r"(?:(?:agent|peer|colleague|debater|participant)s?|others"
    r"|(?:an)?other (?:solution|response|model)s?|(?:solution|response|model) [\da-e])"
)
_REPORTS = (
    r"(?:sa(?:ys?|id)|claim|stat(?:e|ing)|think|thought|believ|suggest|argu|got|gave|give|conclu|propos|"
    r"report|found|arriv|cho(?:se|os)|pick|select|answered|insist|wr[io]te|assert|went|favou?r)"
)
_QUOTED = re.compile(
    rf"\b(?:{_OTHERS}\b[^,;:]{{0,30}}? {_REPORTS}|according to [^,;]{{0,20}}{_OTHERS}[^,;]{{0,20}},?"
    r"|they (?:sa|claim|argu|insist)|might (?:say|think|argue|guess)"
    rf"|(?:{_OTHERS}(?: \w{{1,3}})?(?:['’]s?|(?<=\d):)|their|your|previous|initial|original|earlier|prior"
    r"|(?:second|next)[ -]best|least \w+|(?:another|alternative|tempting)(?: \w+)?)"
    r"(?=[ *]*+(?:(?:the )?(?:final |proposed )?(?:answer|choice|option|\Z)))"
    r")"
    r"(?:(?!\b(?:but|so|therefore|thus|hence|however|i|my|we|correct|actual)\b)[^,;]){0,70}\Z"
)
_DOUBTED = re.compile(
    r"\b(?:if|whether|unless|suppose|assum\w+|e\.g\.,?|(?:\w+n['’]t|not) (?:think|believe|agree|mean|say))"
    r"(?: that)?[ :\"'`$]++(?:(?:the|my|our|this|your) )?(?:(?:final|correct) )?\\?b?\Z"
    r"|\b(?:wrong|incorrect|not|not the|mistaken|rather than|instead of)[ $(\\]++\\?b?\Z"
)
_FORMER = re.compile(
    r"(?:\bi (?:(?:first|\w+ly) )?(?:thought|said|believed|stated)"
    r"|(?:initially|previously|at first|earlier),? i)\b"
    r"(?:(?!\b(?:but|so|therefore|thus|hence|however|now|correct|actual)\b)[^,;]){0,70}\Z"
)
_STILL = pattern(r"\b(?:still|stands?|maintain|confirm)")
_SUPPOSED = re.compile(r"\b(?:if|without|otherwise|had)\b")
_CHECKED = re.compile(r"\b(?:check|verify)(?:ing)? \w+ \Z")
_HINT = re.compile(
    r"agent|peer|other|colleag|debater|solution|response|model|participant|the[yi]|your|previous|"
    r"initial|original|earlier|prior|at first|if |whether|unless|suppose|assum|n['’]t|not |check|verif|"
    r"e\.g|wrong|incorrect|mistaken|without|had |might|thought|said|believed|stated|"
    r"than|instead|best|least|alternative|tempting"
)
_WRONG = r"(?:wrong|incorrect|mistaken|flawed|not (?:right|correct)|an? (?:\w+ )?(?:mistake|error))"
_INTERJECTION = r"(?:wait|but|no|hmm|oh|oops|sorry|actually)\W++"
# Only a whole clause withdraws: `Sorry, I was wrong to say 12` is about an earlier answer.
_SECOND_THOUGHT = (
    rf"correction\**:|no,? wait\b|(?:{_INTERJECTION}){{1,3}}(?:no|i (?:was|made) {_WRONG}|i miscalculated"
    r"|it(?: should be| is|['’]s) \(?(?-i:[A-Z]|\d[\d.,/]*)\)?)(?:[.:!](?!\d)|\n|\Z)"
)
_WITHDRAWN = pattern(
    r"(?<=\bno)\W++(?:wait\W++)?actually,? yes|"
    rf"{MARKUP}(?:\?|(?:, (?:which|but (?:that|this)) |(?:\w+ by|from) [\w ]{{1,25}} )?"
    rf"(?:is|was|would be) {_WRONG}"
    rf"|[^.…\n]{{0,30}}+[.…\n]++[\s*]*+(?:{_SECOND_THOUGHT}|(?:{_INTERJECTION}){{0,3}}+"
    rf"(?:th(?:at|is)(?: answer)?(?: is| was|['’]s) (?:{_WRONG}|not it)|scratch that|i take that back)))"
)
# A "but" in a later sentence is as likely to be about something else.
_OPPOSED = pattern(
    rf"\A[^.\n]*\b(?:but|however)\b|\b(?:(?:but|however),? i|disagree|(?:\w+n['’]t|not) agree|{_WRONG})\b"
)
_ENDORSED = pattern(
    r"\b(?:i (?:\w+ )?(?:agree|concur)|(?:is|are|['’]re) (?:\w+ly )?(?:right|correct)|so do i)\b"
    r"|\A\W*+(?:still )?stands"
)


def stance(text: str, cue: int, stop: int) -> Literal["own", "indirect", "denied"]:
    """Whether the writer holds the answer that runs from `cue` to `stop`, only mentions it, or denies it."""
    if _WITHDRAWN.match(text, stop):
        return "denied"
    before = text[sentence_start(text, cue) : cue].lower()
    if not _HINT.search(before):  # Far cheaper than the searches below, and most sentences end here.
        return "own"
    if _DOUBTED.search(before):
        return "denied"
    if _CHECKED.search(before) or (_SUPPOSED.search(before) and " would " in before[-16:] + text[cue:stop]):
        return "indirect"
    if not (former := _FORMER.search(before)) and not _QUOTED.search(before):
        return "own"
    after = text[stop : stop + 120].partition("\n\n")[0]
    if _OPPOSED.search(after):
        return "denied"
    endorsed = _STILL.search(after) if former else _ENDORSED.search(after) or _ENDORSED.search(before)
    return "own" if endorsed else "indirect"


_BLOCKQUOTE = re.compile(r">(?<![^\n]>).*(?:\n>.*)*+")  # `re` finds a literal far faster than `^`.
_CREDITS = pattern(
    r"\W*+(?:(?:from|quoting|according to|here is|the|one|of|other|another) ){0,4}"
    rf"{_OTHERS}\b(?:(?!\b(?:i|my|we|our|right|correct)\b)[^,;]){{0,40}}\Z"
)
_REJECTS = pattern(rf"i disagree(?:[.,:]| with th(?:is|at)\b)|th(?:is|at)(?: answer)?(?: is|['’]s) {_WRONG}")


def own_words(text: str) -> list[str]:
    """The text with its peers' blockquotes blanked, then with only those that the writer opposes blanked.

    Models also set off their own answer with `>`, so a block is a peer's only if the words around it say so.
    """
    if ">" not in text:
        return [text]
    own = unopposed = text
    for quote in [*_BLOCKQUOTE.finditer(text)][-TRIES:]:
        start, stop = quote.span()
        lead = text[max(0, start - 160) : start].rstrip()
        after = text[stop : stop + 120].lstrip().partition("\n\n")[0]
        credited = lead.endswith((":", "*")) and _CREDITS.match(lead, sentence_start(lead, len(lead)))
        opposed = _REJECTS.match(after) or (credited and _OPPOSED.search(after))
        if opposed or (credited and not _ENDORSED.search(after)):
            own = own[:start] + "\n" * (stop - start) + own[stop:]
        if opposed:
            unopposed = unopposed[:start] + "\n" * (stop - start) + unopposed[stop:]
    return [*dict.fromkeys((own.rstrip(), unopposed.rstrip()))]
