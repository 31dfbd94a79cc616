"""What a judge is asked, and how its text and a biography's are read."""

import re
from typing import NamedTuple

from mad_store.generators import answers
from mad_store.generators.tasks.biography import split_claims
from mad_store.schemas.prompts import Message

# The statement comes last, so that an engine's prefix cache holds all that precedes it.
PROMPT = """\
Check one statement against a source text. Go by the source alone, not by what you know.
- supported: the source says or clearly implies it.
- contradicted: the source says something that rules it out.
- unverifiable: the source does not settle it.

Subject: {subject}

Source:
{source}

Statement: {claim}

Give your reason briefly. End with a line that has "Verdict:" and the one label that fits."""

_LABEL = r"(?:supported|contradicted|unverifiable)"
_FILLER = r"(?:(?!only)(?:\w{1,12}ly|be|been|well|yet|is|it|said|to|considered) )"
_STATED = re.compile(
    rf"(?P<menu>{_LABEL}(?:(?: ?[,/|] ?(?:or )?| or ){_LABEL}){{2}})"
    rf"|(?P<negated>(?:\b(?:not|cannot|never|neither|nor|than)|n['’]t) {_FILLER}{{0,4}}|\b(?:un|non) ?)?"
    rf"(?P<labels>(?:{_LABEL}|verifiable)(?: n?or {_LABEL})?)(?![a-z])"
)
_DECLINES = re.compile(
    r"\bI(?:['’]m| am) (?:sorry|afraid|unable|not (?:able|aware|familiar|sure who))|\bI apologi[sz]e"
    r"|\bI (?:do not|don['’]t) (?:have|know)|\bI (?:cannot|can['’]t|could not|couldn['’]t|have no)\b"
    r"|\bno (?:\w+ ){0,2}information (?:is )?(?:available|about|on)\b",
    re.IGNORECASE,
)
_ASKS = re.compile(
    r"\b(?:you|please) (?:\w+ ){0,2}(?:provide|give|share|clarify|specify|tell)\b", re.IGNORECASE
)
_QUOTED = re.compile(r'["“][^"“”\n]*["”]')
_ASIDES = 2  # Sentences that a refusal may add, such as an offer of other help.


class Question(NamedTuple):
    """All that a judge is told. Equal questions share one verdict."""

    subject: str
    source: str
    claim: str

    def messages(self) -> list[Message]:
        return [{"role": "user", "content": PROMPT.format(**self._asdict())}]


def read_label(completion: str, claim: str, *, cut_off: bool) -> str | None:
    """The last label stated outside reasoning. A text that was cut off may have been about to change it."""
    if cut_off:
        return None
    label = None
    text = answers.visible(completion)
    if " " in claim and re.search(_LABEL, claim):  # To quote "She supported the war" is to state no label.
        text = text.replace(claim.rstrip("."), "")
    # A hyphen joins words, but a dash between spaces ends a clause.
    plain = re.sub(r"(?:[ \t*_`\"]|(?<! )-|\n(?=[a-z]))+", " ", text)
    for stated in _STATED.finditer(plain.lower()):
        labels = stated["labels"] or ""
        if not stated["negated"]:
            label = labels if re.fullmatch(_LABEL, labels) else label
        elif stated["negated"] != "than " and re.search(r"supported|\bverifiable", labels):
            label = "unverifiable"
    return label


def read_essay(completion: str) -> tuple[str, list[str], bool]:
    """A biography's visible text, its claims, and whether it is a refusal, which has none."""
    text = answers.visible(completion)
    claims = split_claims(text)
    if not claims:
        return text, [], _declines(text)
    refused = _declines(claims[0]) and sum(not _declines(claim) for claim in claims) <= _ASIDES
    # Bullets under a refusal are no claims if they list what the model wants to be told.
    lead = text.replace("**", "").partition(claims[0])[0]
    last_line = lead.rstrip(" \n-*•1.)").rpartition("\n")[2]
    asks = _ASKS.match(claims[0]) or (last_line.endswith(":") and _ASKS.search(last_line))
    refused = refused or (_declines(lead) and bool(asks))
    return text, [] if refused else claims, refused


def _declines(text: str) -> bool:
    return bool(_DECLINES.search(_QUOTED.sub("", text)))  # A title may be "I Have No Mouth".
