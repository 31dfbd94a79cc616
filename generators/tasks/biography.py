"""The claims that a biography makes."""

import re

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
