"""A run's turns with all that a reader needs beside them, and the problems worth reading."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import ibis
from ibis import Table

from mad_store.schemas.errors import DamageError
from mad_store.schemas.events import JUDGE
from mad_store.schemas.prompts import place, prompt_hash, unpack

Scope = Any

_OF_TURN = (
    *("run", "problem", "agent", "round", "step", "role", "ballot", "model", "persona"),
    *("answer", "correct", "parser", "how", "overflow", "truncated", "finish_reason"),
    *("prompt_tokens", "completion_tokens", "origin", "edited"),
)
_OF_PROBLEM = ("problem_key", "position", "kind", "gold", "question", "choices")
_OF_VOTE = ("vote", "vote_correct", "tie", "final")
TEXT = ("saw", "reasoning", "completion")
PROMPT = ("prompt", "prompt_hash")


def among(rows: Table, problems: Sequence[str] | None) -> Table:
    """The rows of some problems. Filter before any join, so that no other text is read."""
    return rows if problems is None else rows.filter(rows.problem.isin(problems) if problems else False)


def transcript(
    scope: Scope,
    problems: Sequence[str] | None,
    columns: Sequence[str] = (),
    votes: Table | None = None,
    labels: Mapping[str, str | None] = {},
) -> Table:
    """One run's turns in order, each with its problem, further `columns`, and its round's vote.

    `labels` has each label to add, with the model that made it.
    """
    [run] = scope.rows(scope.runs.select("rounds", "settings"))
    taken = {*_OF_PROBLEM, *_OF_VOTE, "forked", "ended", "labels", "messages"}
    named = {f"label_{name}" if name.lower() in taken else name: name for name in labels}
    turns = among(scope.turns, problems)
    forked = ibis.cases((turns.edited, "edited"), (turns.origin.notnull(), "copied"), else_="new")
    makers = ibis.literal(
        {shown: labels[name] for shown, name in named.items()} or None, "map<string, string>"
    )
    rows = turns.select(
        *_OF_TURN,
        *columns,
        **{shown: turns[name] for shown, name in named.items()},
        forked=forked if "parent" in run["settings"] else ibis.null("string"),
        labels=makers,
    )
    endings = scope.endings.filter(scope.endings["round"] < run["rounds"]).select("problem", ended="round")
    rows = rows.join(among(scope.problems, problems).select("problem", *_OF_PROBLEM), "problem")
    rows = rows.left_join(endings, "problem", rname="{name}_ended")
    if votes is not None:
        rows = rows.left_join(among(votes, problems), ["problem", "round"], rname="{name}_voted")
    names = [*_OF_TURN, "forked", *_OF_PROBLEM, "ended", *columns, *named, "labels"]
    order = ("position", "round", ibis._.role == JUDGE, "step", "agent")
    return rows.order_by(*order).select(*names, *(() if votes is None else _OF_VOTE))


def holding(scope: Scope, search: str) -> Table:
    """The problems whose question, options or turns hold a text, in any letter case."""

    def has(text: ibis.Value) -> ibis.Value:
        return text.lower().contains(ibis.literal(search).lower())

    problems, turns = scope.problems, scope.turns
    said = turns.filter(has(turns.completion) | has(turns.reasoning))
    asked = has(problems.question) | has(problems.choices.join("\n"))
    return problems.filter(asked | problems.problem.isin(said.problem))


FILTERS: dict[str, tuple[str, Callable[[Table], Table]]] = {
    "wrong": ("votes", lambda votes: votes.filter(votes.final, ~votes.vote_correct)),
    "right": ("votes", lambda votes: votes.filter(votes.final, votes.vote_correct)),
    "ties": ("votes", lambda votes: votes.filter(votes.final, votes.tie)),
    "harmful": ("flips", lambda flips: flips.filter(flips.kind == "harmful")),
    "corrective": ("flips", lambda flips: flips.filter(flips.kind == "corrective")),
    "overflow": ("turns", lambda turns: turns.filter(turns.overflow)),
    "truncated": ("turns", lambda turns: turns.filter(turns.truncated)),
    "unparsed": (
        "turns",
        lambda turns: turns.filter(turns.answer.isnull(), turns.ballot | (turns.role == JUDGE)),
    ),
}
"""Each filter's source, and the rows of it that put a problem on show."""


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
