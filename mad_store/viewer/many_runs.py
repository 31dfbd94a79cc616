"""The runs of a store, with their accuracy."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from mad_store.db.handle import fetch_all
from mad_store.display import listing
from mad_store.display.marked import Piece, paragraph
from mad_store.schemas.spelling import NULL, counted, percent
from mad_store.viewer.choices import Choices
from mad_store.viewer.columns import Column
from mad_store.viewer.source import Listing, Source

Row = Mapping[str, Any]
VOTE = ("rule", "round", "parser", "where")
_ASIDES = {"ties": "tied", "undecided": "undecided", "left_out": "left out", "no_gold": "without gold"}


def score(vote: Row) -> list[Piece]:
    """A row of `Store.vote` in words."""
    asides = "".join(f" · {vote[name]:,} {words}" for name, words in _ASIDES.items() if vote[name])
    if vote["accuracy"] is None:
        return [(f"no accuracy{asides}", "")]
    scored = counted(vote["problems"] - vote["no_gold"], "problem")
    interval = (
        f" ({percent(vote['ci_low'])} to {percent(vote['ci_high'])})" if vote["ci_low"] is not None else ""
    )
    return [(percent(vote["accuracy"]), "bold"), (f"{interval} of {scored} by {vote['rule']}{asides}", "")]


class ManyRuns(Source):
    OPTIONS = ("runs", *VOTE)

    voting = False
    """The first list comes without votes, which take longer."""

    def under(self, choices: Choices, *, fresh: bool = False) -> Self:
        source = super().under(choices, fresh=fresh)
        source.voting = self.voting
        return source

    @cached_property
    def _runs(self) -> list[dict[str, Any]]:
        return fetch_all(self.store.runs(self.options.get("runs")).select(*listing.COLUMNS))

    @cached_property
    def _votes(self) -> dict[str, Row]:
        return {row["run"]: row for row in fetch_all(self.store.vote(**self.options))}

    def heading(self, width: int) -> Iterator[str]:
        yield from paragraph(
            [(self.store.path.name, "heading"), (f"  {listing.overview(self._runs)}", "")], width
        )

    def listing(self) -> Listing:
        runs = self._runs
        votes = [self._votes.get(run["run"]) if self.voting else None for run in runs]

        def column(name: str, texts: Sequence[str | None], style: str = "", **fit: Any) -> Column:
            return Column(name, [(text or "", style) for text in texts], **fit)

        accuracies = [
            vote and (NULL if vote["accuracy"] is None else percent(vote["accuracy"])) for vote in votes
        ]
        scored = [vote and f"{vote['problems'] - vote['no_gold']:,}" for vote in votes]
        columns = [
            column("run", [run["run"] for run in runs], least=44),
            column("accuracy", [text or "…" for text in accuracies], "bold", right=True),
            column("scored", [text or "…" for text in scored], right=True),
            column("status", [listing.status(run) * (run["status"] != "complete") for run in runs], "yellow"),
            column("size", [f"{run['agents']}×{run['rounds']}" for run in runs], right=True),
            column("protocol", [run["protocol"] for run in runs], least=12),
            column("task", [run["task"] for run in runs], least=16),
            column("model", [run["model"] for run in runs], "dim", least=30),
        ]
        return Listing([run["run"] for run in runs], columns)

    def preview(self, names: Sequence[str], place: int, width: int) -> Iterator[str]:
        run = next(run for run in self._runs if run["run"] == names[place])
        size = f"{counted(run['agents'], 'agent')} × {counted(run['rounds'], 'round')}"
        facts = " · ".join(filter(None, (run["task"], run["protocol"], size, run["model"])))
        vote = self._votes.get(run["run"]) if self.voting else None
        fork = f"fork of {run['parent']}: {run['change']}" if run["parent"] else ""
        lines = [[(run["run"], "bold")], score(vote) if vote else [("…", "")], [(facts, "")], [(fork, "")]]
        for pieces in (*lines, [(listing.tags(run), "dim")]):
            yield from paragraph(pieces, width) if pieces[0][0] else ()

    def command(self, choices: Choices, problem: str | None = None) -> str:
        options = dict(self.options)
        return self._command("vote", options.pop("runs", ()), **options)
