"""A run's turns with all that a reader needs beside them, and the problems worth reading."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from ibis import Table

from mad_store.analysis.outcomes import outcomes
from mad_store.analysis.scope import Scope
from mad_store.analysis.sql import identifier, literal
from mad_store.schemas.errors import DamageError
from mad_store.schemas.events import JUDGE
from mad_store.schemas.prompts import place, prompt_hash, unpack

_OF_TURN = (
    *("run", "problem", "agent", "round", "step", "role", "ballot", "model", "persona"),
    *("answer", "correct", "parser", "how", "overflow", "truncated", "finish_reason"),
    *("prompt_tokens", "completion_tokens", "origin", "edited"),
)
_OF_PROBLEM = ("problem_key", "position", "kind", "gold", "passage", "question", "choices")
_OF_VOTE = ("vote", "vote_correct", "tie", "final")
TEXT = ("saw", "reasoning", "completion")
PROMPT = ("prompt", "prompt_hash")

FILTERS = {
    "wrong": "votes WHERE final AND NOT vote_correct",
    "right": "votes WHERE final AND vote_correct",
    "ties": "votes WHERE final AND tie",
    "harmful": "flips WHERE kind = 'harmful'",
    "corrective": "flips WHERE kind = 'corrective'",
    "overflow": "turns WHERE overflow",
    "truncated": "turns WHERE truncated",
    "unparsed": "turns WHERE answer IS NULL",
}
"""For each filter, the rows that put a problem on show."""


def votes(scope: Scope) -> Table:
    """Each round's vote. The `final` one is that of the round asked for, or the last before it."""
    each = outcomes(scope, "last", "answer", "correct", "tie", round="each")
    voted = scope.voted_round()
    final = f"round = least({voted}, last) AND bool_or(round = {voted}) OVER (PARTITION BY problem)"
    return scope.sql(
        f"SELECT problem, round, answer AS vote, correct AS vote_correct, tie, {final} AS final FROM cast_",
        cast_=each,
    )


def passing(scope: Scope, only: Sequence[str], search: str | None, **sources: Table) -> Table:
    """The problems that have turns, pass the filters and hold the text, in order."""

    def holds(*texts: str) -> str:
        return " OR ".join(f"contains(lower({text}), lower({literal(search or '')}))" for text in texts)

    tests = [f"problem IN (SELECT problem FROM {rows})" for rows in ["turns", *map(FILTERS.get, only)]]
    if search:
        asked = holds("passage", "question", "array_to_string(choices, chr(10))")
        tests.append(
            f"({asked} OR problem IN (SELECT problem FROM turns WHERE {holds('completion', 'reasoning')}))"
        )
    return scope.sql(
        f"SELECT run, problem FROM problems WHERE {' AND '.join(tests)} ORDER BY position", **sources
    )


def transcript(scope: Scope, columns: Sequence[str] = (), votes: Table | None = None) -> Table:
    """Turns in order, each with its problem, labels and further `columns`, and one run's with its `votes`."""
    holders = {one for run, facts in scope.facts.items() for one in facts.lenders or [run]}
    taken = {*_OF_PROBLEM, *_OF_VOTE, "forked", "ended", "labels", "messages"}
    labels = {
        "label_" * (name.lower() in taken) + name: label
        for name, label in scope.source.snapshot.labels.items()
        if not holders.isdisjoint(label.runs)
    }
    makers = (
        f"{literal(name)}: {literal(one.model) if one.model else 'NULL'}" for name, one in labels.items()
    )
    forked = "CASE WHEN t.edited THEN 'edited' WHEN t.origin IS NULL THEN 'new' ELSE 'copied' END"
    selected = [
        *(f"t.{name}" for name in _OF_TURN),
        f"if(r.parent IS NULL, NULL, {forked}) AS forked",
        *(f"p.{name}" for name in _OF_PROBLEM),
        "nullif(e.round, r.rounds) AS ended",
        *(f"t.{name}" for name in columns),
        *(f"t.{identifier(label.name)} AS {identifier(name)}" for name, label in labels.items()),
        f"MAP {{{', '.join(makers)}}}::MAP(VARCHAR, VARCHAR) AS labels",
        *(f"v.{name}" for name in _OF_VOTE if votes is not None),
    ]
    voted = "" if votes is None else "LEFT JOIN votes AS v ON v.problem = t.problem AND v.round = t.round"
    return scope.sql(
        f"""SELECT {", ".join(selected)} FROM turns AS t JOIN runs AS r USING (run)
        JOIN problems AS p USING (run, problem) LEFT JOIN endings AS e USING (run, problem) {voted}
        ORDER BY t.run, p.position, t.round, t.role = '{JUDGE}', t.step, t.agent""",
        **{} if votes is None else {"votes": votes},
    )


def with_messages(turns: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Rebuild each prompt from the turns that it quotes, and check it against the hash of what was sent."""
    for _, group in groupby(turns, itemgetter("problem")):
        problem = list(group)
        completions = {
            place(turn["agent"], turn["round"], turn["step"]): turn["completion"] for turn in problem
        }
        for turn in problem:
            prompt, sent = (turn.pop(name) for name in PROMPT)
            try:
                messages = None if prompt is None else unpack(prompt, turn["question"], completions)
            except KeyError as missing:
                agent, round, *_ = missing.args[0]
                raise _damaged(
                    turn, f"quotes the turn of agent {agent} in round {round}, which is missing"
                ) from None
            if messages is not None and prompt_hash(messages) != sent:
                raise _damaged(turn, "does not match the hash of the one that was sent")
            yield turn | {"messages": messages}


def _damaged(turn: dict[str, Any], cause: str) -> DamageError:
    return DamageError(
        f'Run "{turn["run"]}", problem "{turn["problem"]}", agent {turn["agent"]}, round {turn["round"]}: '
        f"the rebuilt prompt {cause}. Run `mad verify`; without --prompts the turns still show."
    )
