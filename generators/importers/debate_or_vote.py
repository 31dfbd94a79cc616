"""debate-or-vote's histories: a line per problem, `{"0": {responses, final_answers, answer}, "1": …}`."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from mad_store.generators.importers.base import SOURCE, Claim, Format, Source, Transcript, Turn
from mad_store.generators.importers.logs import (
    build_log,
    has_keys,
    shaped,
    without_path,
)
from mad_store.generators.inputs import cells
from mad_store.generators.inputs.files import json_records
from mad_store.generators.recording.events import Problem
from mad_store.schemas.events import Event, TurnRef

_SCORE = re.compile(
    r"\n\nUncertainty score \(Average Negative Log Likelihood\) for this response: (\d+\.\d+)\s*\Z"
)
_AGENT = re.compile(r"(?P<task>.+?)_\d+__(?P<model>.+)__(?P<persona>.+)__Agent\d+")


class _Tokens(Struct):
    input_tokens: float | None = None
    output_tokens: float | None = None


class _Round(Struct):
    responses: dict[str, str | None]
    final_answers: list[Any] = []
    answer: Any = None
    token_stats: list[_Tokens] | None = None


def recognises(path: Path, start: bytes) -> bool:
    return has_keys(start[:4096], "0", "responses")


def read(source: Source) -> Iterator[Event]:
    transcripts: list[Transcript] = []
    agents: dict[str, int] = {}
    for position, (number, record) in enumerate(json_records(source.path)):
        rounds = shaped(record, dict[Annotated[int, Meta(ge=0)], _Round], f"{source.path}, row {number}")
        turns = [turn for at in sorted(rounds) for turn in _turns(source, at + 1, rounds[at], agents)]
        gold = cells.text(rounds[min(rounds)].answer) if turns else None
        transcripts.append(Transcript(Problem(id=str(position), gold=gold), turns))
    if len(agents) > 1:
        for _, turns in transcripts:
            for turn in turns:
                turn.facts["saw"] = _saw(source.path.name, turn, len(agents))
    if "_CENTRAL" in source.path.name:
        source.notes.warn(
            "its own accuracy for a centralised debate is seat 0's alone. Votes count all seats."
        )
    named = _AGENT.fullmatch(next(iter(agents), ""))
    source.notes.say("the file has no questions, so its problems pair with others by task and row only.")
    # It rounds golds and answers to one decimal, so an exact answer can differ from its gold.
    rounded = any(re.fullmatch(r"-?\d+\.\d", problem.gold or "") for problem, _ in transcripts)
    task = named and named["task"]
    return build_log(source, transcripts, task=task, unrepeatable=rounded, source="debate-or-vote")


def _turns(source: Source, round: int, found: _Round, agents: dict[str, int]) -> Iterator[Turn]:
    # Some of its parsers drop a missing answer from the list, and then no entry says whose it is.
    aligned = len(found.final_answers) == len(found.responses)
    if not aligned:
        source.notes.warn("left out its own answers for {n round}, as it does not list one per agent.")
    tokens = (
        found.token_stats if found.token_stats and len(found.token_stats) == len(found.responses) else None
    )
    for place, (name, response) in enumerate(found.responses.items()):
        facts: dict[str, Any] = {}
        completion = response or ""
        if score := _SCORE.search(completion):  # A fork's addition, not the model's text.
            completion, facts["confidence"] = completion[: score.start()], math.exp(-float(score[1]))
        if named := _AGENT.fullmatch(name):
            facts["model"] = without_path(named["model"])
            facts["persona"] = None if named["persona"] == "None" else named["persona"]
        if tokens:
            facts["prompt_tokens"] = cells.tokens(tokens[place].input_tokens)
            facts["completion_tokens"] = cells.tokens(tokens[place].output_tokens)
        claims = {SOURCE: Claim(cells.text(found.final_answers[place]) or "")} if aligned else {}
        yield Turn(agents.setdefault(name, len(agents)), round, completion, facts, claims=claims)


def _saw(file: str, turn: Turn, agents: int) -> tuple[TurnRef, ...] | None:
    """A prompt holds the last round alone, and only the file's name says of which peers."""
    if turn.round == 1:
        return ()
    # With M=, a fork lets a model choose them. A file that was renamed no longer says.
    if "_M=" in file or not re.search("_N=|_SPARSE|_CENTRAL", file):
        return None
    peers = set(range(agents))
    if "_SPARSE" in file:
        peers = {(turn.agent + step) % agents for step in (-1, 0, 1)}
    elif "_CENTRAL" in file and turn.agent:
        peers = {0, turn.agent}
    return tuple(TurnRef(peer, turn.round - 1) for peer in sorted(peers))


FORMAT = Format("a debate-or-vote history", recognises, read)
