"""Biographies, judged against Du et al.'s reference file: one JSON object, from a name to its bullets."""

import re

from mad_store.generators.questions import subject
from mad_store.generators.recording.events import Problem
from mad_store.generators.tasks.base import Layout, Row, text

ROLE = (
    "You write short, accurate biographies. Given a person's name, you list their life and main "
    "contributions as bullet points, one fact to a bullet, and leave out what you are unsure of."
)

_BULLET = re.compile(r"(?:[•◦▪●‣·]|[-–—](?![-–—\d])|[*+](?=\s)|\**\d{1,2}[.)](?!\d))\s*")
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Dr|Mr|Ms|St|Jr|Sr|Co|Sc|No)\.)(?<!\b(?:Mrs|Inc|Ltd)\.)(?<!\bProf\.)"
    r"(?<!\bPh\.)\s+(?=[A-Z\"“])"
)
_HEADING = re.compile(r"#.*|.{0,200}:[*_]{0,4}|(\*\*|__)[^*_.]{0,50}\1")


def split_claims(text: str) -> list[str]:
    """A text's bullets, without headings or the talk around them. With no bullets, its sentences."""
    lines = [line.strip() for line in text.splitlines()]
    claims: list[list[str]] = []
    unfinished = False
    for line in lines:
        if bullet := _BULLET.match(line):
            claims.append([line[bullet.end() :]])
        elif unfinished and line and (line[0].islower() or claims[-1][-1].endswith((":", "**"))):
            claims[-1].append(line)  # A wrapped line, or the text under a bullet's title.
        else:
            line = ""
        unfinished = bool(line)
    found = [" ".join(parts) for parts in claims] or [
        sentence for line in lines if not _HEADING.fullmatch(line) for sentence in _SENTENCE_END.split(line)
    ]
    return [
        " ".join(claim.replace("**", "").split())
        for claim in found
        if any(map(str.isalpha, claim)) and not _HEADING.fullmatch(claim)
    ]


def _read(row: Row, _seed: int) -> Problem:
    name = text(row["name"])
    # Du et al. ask without Wikipedia's "(computer scientist)", and their debates must pair with ours.
    return Problem(id=name, question=subject(name), reference=text(row["reference"]))


BIOGRAPHY = Layout("biography", ROLE, {"name", "reference"}, _read)
